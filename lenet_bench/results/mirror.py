"""One MLflow experiment, brought into line with records. This runs in the tracker's process.

Each of our runs carries a `key`, which says what it mirrors, and a `version`, which hashes what it
holds. Runs without a key are the user's, and are never touched. Filters see hashes only, since
MLflow cannot quote a label.
"""

import logging
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
from mlflow.entities import Metric

from lenet_bench.results import database, entries
from lenet_bench.results.record import Record
from lenet_bench.results.store import workspace_lock
from lenet_bench.results.tracking import Experiment, Group, ModelLoader, digest
from lenet_bench.results.view import rounded, saved_view

KEY = "lenet_bench.key"
VERSION = "lenet_bench.version"
MODEL = "lenet_bench.model"
REPORT = "lenet_bench.report"
_NOTE = "mlflow.note.content"
_VIEW = f"mlflow.sharedViewState.{database.VIEW}"
_MARKUP = re.compile(r"[\\`*_\[\]|#~<>&]")

_Maker = Callable[[Mapping[str, Any]], entries.Entry]


@dataclass
class _Mirrored:
    """A run as MLflow has it."""

    id: str
    tags: dict[str, str]
    params: set[str]
    metrics: dict[str, float]


class Mirror:
    """Call its methods during a `turn`: another command may be logging the same runs."""

    def __init__(self, experiment: Experiment) -> None:
        logging.disable(logging.CRITICAL)  # what matters is raised, and the tracker reports it
        warnings.simplefilter("ignore")
        self._workspace = workspace = experiment.workspace
        self._lock = workspace_lock(workspace, "mlflow")
        self._known: dict[str, _Mirrored] = {}
        self._parents: dict[str, _Mirrored] = {}
        self._children: dict[str, dict[str, _Mirrored]] = defaultdict(dict)
        self._columns: Counter[str] = Counter()
        self._alone = not experiment.uri
        """Whether nobody else can have written since we learnt what is there."""
        with self._lock:
            self._first_state = database.state(workspace)
            location = None
            if not experiment.uri:
                os.chdir(workspace)
                if not self._first_state:
                    database.create_database(workspace)
                database.follow_move(workspace)
                location = database.artifact_location(workspace, experiment.name)
            mlflow.set_tracking_uri(experiment.uri or database.RELATIVE_URI)
            self._client = mlflow.MlflowClient()
            self._experiment = self._open(experiment, location)
            self._writer = (
                entries.ClientWriter(self._client, self._experiment)
                if experiment.uri
                else entries.RowWriter(self._client, self._experiment, workspace)
            )
            # Restoring an experiment revives replaced runs too. The last logged is the one to keep.
            for run in self._closed_runs(f"tags.`{KEY}` != ''"):
                if earlier := self._known.get(run.tags[KEY]):
                    self._client.delete_run(earlier.id)
                self._known[run.tags[KEY]] = run
            self._state = database.state(workspace)

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._lock:
            self._alone = self._alone and self._state == database.state(self._workspace)
            yield
            self._state = database.state(self._workspace)

    def states(self) -> tuple[str, str]:
        """The database's state before our first write and now; empty if others wrote between."""
        return (self._first_state, self._state) if self._alone else ("", "")

    def log(self, group: Group, record: Record, name: str, load_model: ModelLoader | None) -> None:
        run = self._child(group, record, name)
        if load_model and MODEL not in run.tags:
            from lenet_bench.results.logged_model import log_model

            self._tag((run, {MODEL: log_model(run.id, load_model(record))}))

    def add_metrics(self, group: Group, record: Record, metrics: Mapping[str, float]) -> None:
        run = self._child(group, record, group.name_of(record))
        self._measure(run, metrics, entries.last_epoch(record))

    def summarise(self, group: Group, metrics: dict[str, float], tags: dict[str, str]) -> None:
        run = self._parent(group)
        self._measure(run, metrics, 0)
        figures = entries.as_text(rounded(metrics))
        averaged = [name.removesuffix("_mean") for name in figures if name.endswith("_mean")]
        seeds = [
            (child, rounded({k: child.metrics[k] for k in averaged if k in child.metrics}))
            for child in self._children[run.id].values()
        ]
        self._tag((run, tags | figures), *seeds)
        self._columns.update(dict.fromkeys((name for _, own in seeds for name in own), 1))
        self._columns.update([*figures, *(name for name in tags if name.endswith("verdict"))])

    def attach_report(self, group: Group, folder: Path, content: str) -> None:
        holder = self._parent(group)
        if holder.tags.get(REPORT) != content or not self._client.list_artifacts(holder.id):
            with workspace_lock(self._workspace, "report"):
                self._client.log_artifacts(holder.id, str(folder), "report")
            self._tag((holder, {REPORT: content}))
        page = f"#/experiments/{self._experiment}/runs/{holder.id}/artifacts/report/index.html"
        self._tag(*((run, {_NOTE: f"[The report]({page})"}) for run in self._parents.values()))
        view = saved_view((run.tags["variant"] for run in self._parents.values()), self._columns)
        if self._client.get_experiment(self._experiment).tags.get(_VIEW) != view:
            self._client.set_experiment_tag(self._experiment, _VIEW, view)

    def _open(self, experiment: Experiment, location: str | None) -> str:
        found = self._client.get_experiment_by_name(experiment.name)
        if found is None:
            tags = {"mlflow.experimentKind": "custom_model_development", _VIEW: "{}"}
            experiment_id = self._client.create_experiment(experiment.name, location, tags)
        else:
            experiment_id = found.experiment_id
            if found.lifecycle_stage != "active":  # it keeps its name, so there can be no other
                self._client.restore_experiment(experiment_id)
        if experiment.description and not (found and _NOTE in found.tags):
            as_text = _MARKUP.sub(lambda mark: f"&#{ord(mark[0])};", experiment.description)
            self._client.set_experiment_tag(experiment_id, _NOTE, as_text[:5000])
        return experiment_id

    def _parent(self, group: Group) -> _Mirrored:
        key = digest("parent", group.label, group.identity)
        entry = partial(entries.entry_of, group.label, {"variant": group.label})
        self._parents[key] = self._ensure(key, (), group.params, entry)
        return self._parents[key]

    def _child(self, group: Group, record: Record, name: str) -> _Mirrored:
        parent = self._parent(group).id
        params: dict[str, Any] = {**record.settings, **group.params, "seed": record.seed}
        params |= {f"method.{k}": value for k, value in (record.method or {}).items()}
        tags = {"mlflow.parentRunId": parent, "variant": group.label}
        entry = partial(entries.entry_of, name, tags, record=record)
        key = digest(group.label, record.id)
        self._children[parent][key] = self._ensure(key, (parent, record.checksum), params, entry)
        return self._children[parent][key]

    def _ensure(
        self, key: str, source: tuple[str, ...], params: Mapping[str, Any], make: _Maker
    ) -> _Mirrored:
        """The one run with this key, which is replaced if its `source` or params have changed.

        A setting that is newer than the run is no change, so an upgrade replaces nothing.
        """

        def current(run: _Mirrored) -> bool:
            held = {k: value for k, value in params.items() if entries.legal(k) in run.params}
            return run.tags[VERSION] == digest(*source, held)

        known = [self._known[key]] if key in self._known else []
        if known and current(known[0]):
            return known[0]
        for run in known if self._alone else self._closed_runs(f"tags.`{KEY}` = '{key}'"):
            if current(run):
                self._known[key] = run
                return run
            self._client.delete_run(run.id)
        entry = make(params)
        entry.tags.update({KEY: key, VERSION: digest(*source, dict(params))})
        final = {metric.key: metric.value for metric in entry.metrics}
        run_id = self._writer.create(entry)
        self._known[key] = _Mirrored(run_id, entry.tags, set(entry.params), final)
        return self._known[key]

    def _measure(self, run: _Mirrored, metrics: Mapping[str, float], step: int) -> None:
        changed = {
            key: value
            for key, value in zip(map(entries.legal, metrics), metrics.values(), strict=True)
            if key not in run.metrics or not _same(value, run.metrics[key])
        }
        if changed:
            now = entries.milliseconds()
            self._writer.add(run.id, [Metric(k, v, now, step) for k, v in changed.items()])
            run.metrics |= changed

    def _tag(self, *changes: tuple[_Mirrored, Mapping[str, str]]) -> None:
        news = {}
        for run, tags in changes:
            if changed := dict(entries.as_text(tags).items() - run.tags.items()):
                news[run.id] = changed
                run.tags |= changed
        self._writer.tag(news)

    def _closed_runs(self, condition: str) -> Iterator[_Mirrored]:
        """The closed runs that match, oldest first. Open ones were cut short, and are removed."""
        runs, token = [], None
        while True:
            page = self._client.search_runs(
                [self._experiment], condition, order_by=["start_time"], page_token=token
            )
            runs += [
                (run.info, run.data.tags, set(run.data.params), run.data.metrics) for run in page
            ]
            if not (token := page.token):
                break
        for info, tags, params, metrics in runs:
            run_id = info.run_id
            if info.status == "RUNNING":
                self._client.set_tag(run_id, VERSION, "cut short")
                self._client.set_terminated(run_id, "KILLED")
                self._client.delete_run(run_id)
            else:
                yield _Mirrored(run_id, tags, params, metrics)


def _same(ours: float, logged: float) -> bool:
    """MLflow gives infinity back as the largest float."""
    ours, logged = np.nan_to_num([ours, logged], nan=np.nan)
    return np.array_equal(ours, logged, equal_nan=True)
