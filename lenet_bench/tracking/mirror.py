"""Writes entries to one MLflow experiment. This runs in the tracker's process.

MLflow can add a metric to a run, but can neither correct nor remove one. So a run that disagrees
with its entry is replaced. Replaced runs, and those that the study no longer has, are moved to
MLflow's state "deleted". They stay there as history, and come back if an edit is undone.
"""

import json
import logging
import re
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from importlib.metadata import version
from math import isclose, isnan
from pathlib import Path, PurePath
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from lenet_bench.results.record import Record
from lenet_bench.results.store import workspace_lock
from lenet_bench.tracking.database import KEY_TAG, open_store
from lenet_bench.tracking.entries import SUMMARY_NAME, Entry
from lenet_bench.tracking.view import VIEW_TAG, saved_view

CONCLUDED_TAG = "lenet_bench.concluded"
"""Of an experiment: when it was last brought up to date, in milliseconds."""
_QUESTION_TAG = "lenet_bench.question"
_MODEL_TAG = "lenet_bench.model"
_MODEL_RELEASE_TAG = "lenet_bench.model_release"
_NOTE_TAG = "mlflow.note.content"
_REPORT_LINK = re.compile(r"\[The report\]\(\S*\)")
_MARKDOWN = re.compile(r"[\\`*_\[\]|#~<>&]")


class Mirror:
    """Hold the workspace's MLflow lock for each call: another command may log the same runs."""

    def __init__(self, workspace: Path, uri: str | None, name: str) -> None:
        logging.disable(logging.CRITICAL)  # what matters is raised, and the tracker reports it
        warnings.simplefilter("ignore")
        store = open_store(workspace, uri)
        self._workspace, self._client, self._key_tag = workspace, store.client, store.key_tag
        if found := self._client.get_experiment_by_name(name):
            self._experiment = found.experiment_id
            if found.lifecycle_stage != "active":  # it keeps its name, so there can be no other
                self._client.restore_experiment(self._experiment)
        else:
            tags = {"mlflow.experimentKind": "custom_model_development", VIEW_TAG: "{}"}
            location = store.artifact_location(name)
            self._experiment = self._client.create_experiment(name, location, tags)
        active = self._search(view=ViewType.ACTIVE_ONLY)
        self._shown = {key: runs[0] for key, runs in active.items()}

    def log(self, entry: Entry) -> None:
        """See that a run and its parent are there. Their summaries wait for `conclude`."""
        if entry.parent:
            self.log(entry.parent)
        if not (entry.key in self._shown and _agrees(self._shown[entry.key], entry)):
            runs = self._search(entry.key)[entry.key]
            self._show_one(entry, runs, [run for run in runs if _agrees(run, entry)])

    def conclude(self, entries: Sequence[Entry], columns: Sequence[str], question: str) -> None:
        """Make these the workspace's only runs in view. A parent comes before its children."""
        runs_by_key = self._search()
        for entry in entries:
            runs = runs_by_key.pop(entry.key, [])
            fitting = [x for x in runs if _agrees(x, entry) and not _has_old_figures(x, entry)]
            run = self._show_one(entry, runs, fitting)
            self._add_metrics(run, entry)
            self._set_tags(run, self._tags_of(entry))
            for name in run.data.tags.keys() - entry.tags.keys():
                if _is_summary(run, name):
                    self._client.delete_tag(run.info.run_id, name)
        for runs in runs_by_key.values():
            self._retire(runs)
        self._describe(saved_view(entries, columns), question)

    def attach_report(self, parents: Sequence[str], folder: Path, files: Sequence[str]) -> None:
        """Upload these files to the first of the runs with these keys, and link them all to it."""
        runs = [self._shown[key] for key in parents]
        for run in runs:
            with suppress(MlflowException, OSError):  # there may be none, or a server may forbid it
                get_artifact_repository(run.info.artifact_uri).delete_artifacts("report")
        holder = runs[0].info
        with workspace_lock(self._workspace, "report"):
            for file in files:
                place = PurePath("report", file).parent.as_posix()
                self._client.log_artifact(holder.run_id, str(folder / file), place)
        page = f"#/experiments/{self._experiment}/runs/{holder.run_id}/artifacts/report/index.html"
        for run in runs:
            note = run.data.tags.get(_NOTE_TAG)
            if not note or _REPORT_LINK.fullmatch(note):
                self._set_tags(run, {_NOTE_TAG: f"[The report]({page})"})

    def attach_model(self, key: str, load_model: Callable[[], Any]) -> None:
        """A model is a pickle that needs its own release, so one of another is logged again."""
        run, release = self._shown[key], version("lenet-bench")
        if run.data.tags.get(_MODEL_RELEASE_TAG) != release:
            from lenet_bench.tracking.logged_model import log_model

            uri = log_model(self._experiment, run.info.run_id, load_model())
            self._set_tags(run, {_MODEL_TAG: uri, _MODEL_RELEASE_TAG: release})

    def _search(self, key: str = "", view: int = ViewType.ALL) -> dict[str, list[Run]]:
        """The workspace's runs by key, the latest first."""
        condition = f"tags.`{self._key_tag}` " + (f"= '{key}'" if key else "!= ''")
        runs, token = defaultdict(list), None
        while True:
            page = self._client.search_runs([self._experiment], condition, view, page_token=token)
            for run in page:
                runs[run.data.tags[self._key_tag]].append(run)
            if not (token := page.token):
                return runs

    def _show_one(self, entry: Entry, runs: list[Run], fitting: list[Run]) -> Run:
        """Leave one of this entry's runs in view: a fitting one if there is any, else a new one."""
        shown = next(filter(_is_active, fitting), None)
        if shown is None:
            if fitting:
                run_id = fitting[0].info.run_id
                self._client.restore_run(run_id)
            else:
                run_id = self._create(entry)
            shown = self._client.get_run(run_id)
            # The user's notes and tags move to it, unless it is of another training.
            for old in filter(_is_active, runs):
                if entry.record is None or old.info.start_time == shown.info.start_time:
                    kept = {k: x for k, x in old.data.tags.items() if not _is_summary(old, k)}
                    self._set_tags(shown, kept | self._tags_of(entry))
        self._retire([run for run in runs if run.info.run_id != shown.info.run_id])
        self._shown[entry.key] = shown
        return shown

    def _create(self, entry: Entry) -> str:
        """The run is closed last, so one that is left "RUNNING" was cut short."""
        facts = entry.record.provenance if entry.record else {}
        started, ended = (_milliseconds(facts.get(name)) for name in ("started", "ended"))
        tags = self._tags_of(entry)
        run_id = self._client.create_run(self._experiment, started, tags).info.run_id
        params = [Param(*pair) for pair in entry.params.items()]
        self._client.log_batch(run_id, _metrics(entry, entry.curves), params)
        if entry.record:
            self._client.log_inputs(run_id, [_dataset(entry.record)])
        self._client.set_terminated(run_id, entry.status, ended)
        return run_id

    def _retire(self, runs: Sequence[Run]) -> None:
        for run in filter(_is_active, runs):
            self._client.delete_run(run.info.run_id)

    def _tags_of(self, entry: Entry) -> dict[str, str]:
        tags = {"mlflow.runName": entry.name[:250], "mlflow.source.name": "lenet-bench"}
        if entry.parent:
            tags["mlflow.parentRunId"] = self._shown[entry.parent.key].info.run_id
        if self._key_tag != KEY_TAG:
            tags["workspace"] = self._workspace.name
        return entry.tags | tags | {self._key_tag: entry.key}

    def _set_tags(self, run: Run, tags: Mapping[str, str]) -> None:
        if changed := tags.items() - run.data.tags.items():
            self._client.log_batch(run.info.run_id, tags=[RunTag(*pair) for pair in changed])
            run.data.tags.update(changed)

    def _add_metrics(self, run: Run, entry: Entry) -> None:
        if missing := entry.curves.keys() - run.data.metrics.keys():
            self._client.log_batch(run.info.run_id, _metrics(entry, missing))

    def _describe(self, view: str, question: str) -> None:
        """The question is the experiment's description, unless the user has written their own."""
        old = self._client.get_experiment(self._experiment).tags
        new = {VIEW_TAG: view, CONCLUDED_TAG: str(_milliseconds())}
        note = _MARKDOWN.sub(lambda mark: f"&#{ord(mark[0])};", question)[:5000]
        if old.get(_NOTE_TAG, "") in ("", note, old.get(_QUESTION_TAG)):
            new |= {_NOTE_TAG: note, _QUESTION_TAG: note}
        for name, value in new.items():
            if old.get(name, "") != value:
                self._client.set_experiment_tag(self._experiment, name, value)


def _is_active(run: Run) -> bool:
    return run.info.lifecycle_stage == "active"


def _agrees(run: Run, entry: Entry) -> bool:
    """Whether the run says nothing against the entry. It may lack a param or a metric."""
    return (
        run.info.status == entry.status
        and all(run.data.params.get(name, x) == x for name, x in entry.params.items())
        and all(_same(run.data.metrics.get(name, x), x) for name, x in entry.metrics.items())
    )


def _has_old_figures(run: Run, entry: Entry) -> bool:
    return any(_is_summary(run, name) for name in run.data.metrics.keys() - entry.curves.keys())


def _is_summary(run: Run, name: str) -> bool:
    """Whether this metric or tag came from the analysis. A figure with a rounded copy is both."""
    is_both = name in run.data.tags and name in run.data.metrics
    return is_both or bool(SUMMARY_NAME.fullmatch(name))


def _metrics(entry: Entry, names: Iterable[str]) -> list[Metric]:
    now = _milliseconds()
    return [Metric(name, x, now, step) for name in names for step, x in entry.curves[name].items()]


def _dataset(record: Record) -> DatasetInput:
    facts = record.provenance
    source = json.dumps({"tags": {"dataset": facts["dataset"]}})
    profile = json.dumps({**facts["examples"], "classes": len(record.classes)})
    dataset = Dataset(facts["dataset"], facts["fingerprint"], "code", source, profile=profile)
    return DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])


def _milliseconds(moment: str | None = None) -> int:
    return round(1000 * (datetime.fromisoformat(moment).timestamp() if moment else time.time()))


def _same(logged: float, ours: float) -> bool:
    """MLflow gives infinity back as the largest float."""
    if isnan(logged) or isnan(ours):
        return isnan(logged) and isnan(ours)
    largest = sys.float_info.max
    return isclose(*(max(-largest, min(x, largest)) for x in (logged, ours)), rel_tol=1e-12)
