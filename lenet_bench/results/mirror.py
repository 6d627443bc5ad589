"""One MLflow experiment, brought into line with records. This runs in the tracker's process.

Each of our runs carries a `key`, which says what it mirrors, and a `version`, which hashes what it
holds. It is closed last, so one that is still open was cut short. Runs without a key are the
user's, and are never touched. Filters see hashes only, since MLflow cannot quote a label.
"""

import hashlib
import json
import logging
import os
import re
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import mlflow
import numpy as np
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

from lenet_bench.results import database
from lenet_bench.results.record import Record
from lenet_bench.results.store import workspace_lock
from lenet_bench.results.tracking import Experiment, Group, ModelLoader

KEY = "lenet_bench.key"
VERSION = "lenet_bench.version"
MODEL = "lenet_bench.model"
_NOTE = "mlflow.note.content"
_VIEW = f"mlflow.sharedViewState.{database.VIEW}"
_DETAILS = ("_n", "_median", "_ci_low", "_ci_high")
"""Left out of the view, so that the means fit on a screen."""
_MOST_COLUMNS = 24
_MARKUP = re.compile(r"[\\`*_\[\]|#~<>&]")
_STATUS = {"failed": "FAILED", "pruned": "KILLED"}


class _Mirrored(NamedTuple):
    id: str
    version: str
    has_model: bool = False


class Mirror:
    """Call its methods while holding `lock`: another command may be logging the same runs."""

    def __init__(self, experiment: Experiment) -> None:
        logging.disable(logging.CRITICAL)  # what matters is raised, and the tracker reports it
        warnings.simplefilter("ignore")
        workspace = experiment.workspace
        self.lock = workspace_lock(workspace, "mlflow")
        self._report_lock = workspace_lock(workspace, "report")
        self._known: dict[str, _Mirrored] = {}
        self._parents: set[str] = set()
        self._columns: set[str] = set()
        with self.lock:
            location = None
            if not experiment.uri:
                os.chdir(workspace)
                if not (workspace / database.DATABASE).exists():
                    database.create_database(workspace)
                database.follow_move(workspace)
                location = database.artifact_location(workspace, experiment.name)
            mlflow.set_tracking_uri(experiment.uri or database.RELATIVE_URI)
            self._client = mlflow.MlflowClient()
            self._experiment = self._open(experiment, location)

    def tidy(self) -> None:
        """Learn what is there, and remove the runs that were cut short."""
        found: dict[str, list[_Mirrored]] = {}
        for key, run in self._closed_runs(f"tags.`{KEY}` != ''"):
            found.setdefault(key, []).append(run)
        # Restoring an experiment revives replaced runs too. The last logged is the one to keep.
        for key, runs in found.items():
            self._known[key] = runs.pop()
            for run in runs:
                self._client.delete_run(run.id)

    def log(self, group: Group, record: Record, name: str, load_model: ModelLoader | None) -> None:
        parent = self._parent(group)
        params = {**record.settings, **group.params, "seed": record.seed}
        params |= {f"method.{k}": value for k, value in (record.method or {}).items()}
        tags = {
            "mlflow.parentRunId": parent,
            "variant": group.label,
            "run_id": record.id,
            "kind": record.kind,
            "status": record.status,
            **_provenance_tags(record),
        }

        def fill(run_id: str) -> None:
            self._client.log_batch(run_id, _metrics(record), _params(params))
            self._client.log_inputs(run_id, [_dataset(record)])
            if load_model:
                _log_model(run_id, record, load_model)

        self._ensure(
            key=_hash(group.label, record.id),
            version=_hash(parent, record.checksum, params),
            name=name,
            tags=tags,
            fill=fill,
            record=record,
            needs_model=load_model is not None,
        )

    def summarise(self, group: Group, metrics: dict[str, float], tags: dict[str, str]) -> None:
        run_id = self._parent(group)
        shown = [name for name in metrics if not name.endswith(_DETAILS)]
        self._columns |= {f"metrics.`{n}`" for m in shown for n in (m, m.removesuffix("_mean"))}
        self._columns |= {f"tags.`{name}`" for name in tags if name.endswith("verdict")}
        logged = self._client.get_run(run_id).data
        changed = [
            Metric(name, value, _milliseconds(None), 0)
            for name, value in metrics.items()
            if not np.array_equal(value, logged.metrics.get(name, np.nan), equal_nan=True)
        ]
        self._client.log_batch(run_id, changed, tags=[RunTag(*tag) for tag in tags.items()])

    def attach_report(self, group: Group, folder: Path) -> None:
        holder = self._parent(group)
        with self._report_lock:
            self._client.log_artifacts(holder, str(folder), "report")
        page = f"#/experiments/{self._experiment}/runs/{holder}/artifacts/report/index.html"
        for run_id in self._parents:
            self._client.set_tag(run_id, _NOTE, f"[The report]({page})")
        self._client.set_experiment_tag(self._experiment, _VIEW, self._view())

    def _view(self) -> str:
        return json.dumps({"selectedColumns": sorted(self._columns)[:_MOST_COLUMNS]})

    def _open(self, experiment: Experiment, location: str | None) -> str:
        found = self._client.get_experiment_by_name(experiment.name)
        if found is None:
            tags = {"mlflow.experimentKind": "custom_model_development", _VIEW: self._view()}
            experiment_id = self._client.create_experiment(experiment.name, location, tags)
        else:
            experiment_id = found.experiment_id
            if found.lifecycle_stage != "active":  # it keeps its name, so there can be no other
                self._client.restore_experiment(experiment_id)
        if experiment.description and not (found and _NOTE in found.tags):
            as_text = _MARKUP.sub(lambda mark: f"&#{ord(mark[0])};", experiment.description)
            self._client.set_experiment_tag(experiment_id, _NOTE, as_text[:5000])
        return experiment_id

    def _parent(self, group: Group) -> str:
        run_id = self._ensure(
            key=_hash("parent", group.label, group.identity),
            version=_hash(dict(group.params)),
            name=group.label,
            tags={"variant": group.label},
            fill=lambda run_id: self._client.log_batch(run_id, params=_params(group.params)),
        )
        self._parents.add(run_id)
        return run_id

    def _ensure(
        self,
        *,
        key: str,
        version: str,
        name: str,
        tags: Mapping[str, str],
        fill: Callable[[str], None],
        record: Record | None = None,
        needs_model: bool = False,
    ) -> str:
        """The id of the one run with this key, which is replaced unless it is up to date."""

        def current(run: _Mirrored) -> bool:
            return run.version == version and (run.has_model or not needs_model)

        if key in self._known and current(self._known[key]):
            return self._known[key].id
        for _, run in self._closed_runs(f"tags.`{KEY}` = '{key}'"):
            if current(run):
                self._known[key] = run
                return run.id
            self._client.delete_run(run.id)
        times = record.provenance if record else {}
        run_id = self._client.create_run(
            self._experiment,
            start_time=_milliseconds(times.get("started")),
            tags={**tags, KEY: key, VERSION: version, "mlflow.source.name": "lenet-bench"},
            run_name=name[:250],
        ).info.run_id
        fill(run_id)
        status = _STATUS.get(record.status if record else "", "FINISHED")
        self._client.set_terminated(run_id, status, _milliseconds(times.get("ended")))
        self._known[key] = _Mirrored(run_id, version, needs_model)
        return run_id

    def _closed_runs(self, condition: str) -> Iterator[tuple[str, _Mirrored]]:
        """The closed runs that match, oldest first, with their keys. Open ones are removed."""
        runs, token = [], None
        while True:
            page = self._client.search_runs(
                [self._experiment], condition, order_by=["start_time"], page_token=token
            )
            runs += [(run.info.run_id, run.info.status, run.data.tags) for run in page]
            if not (token := page.token):
                break
        for run_id, status, tags in runs:
            if status == "RUNNING":
                self._client.set_tag(run_id, VERSION, "cut short")
                self._client.set_terminated(run_id, "KILLED")
                self._client.delete_run(run_id)
            else:
                yield tags[KEY], _Mirrored(run_id, tags[VERSION], MODEL in tags)


def _hash(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def _milliseconds(moment: str | None) -> int:
    return round(1000 * (datetime.fromisoformat(moment).timestamp() if moment else time.time()))


def _params(params: Mapping[str, Any]) -> list[Param]:
    return [Param(name, str(value)) for name, value in params.items()]


def _metrics(record: Record) -> list[Metric]:
    """Each curve by epoch, then the final figures, at the last epoch so that MLflow shows them."""
    points = {int(point["epoch"]): dict(point) for point in record.curves}
    last = max(points, default=0)
    points[last] = points.get(last, {}) | record.metrics
    ended = _milliseconds(record.provenance.get("ended"))
    return [
        Metric(name, float(value), ended, epoch)
        for epoch, point in points.items()
        for name, value in point.items()
        if name != "epoch"
    ]


def _provenance_tags(record: Record) -> dict[str, str]:
    facts = record.provenance
    tags = {name: facts.get(name) for name in ("engine", "device", "hardware", "platform")}
    tags |= {f"version.{name}": number for name, number in facts.get("versions", {}).items()}
    tags |= {"parents": " ".join(record.parents), "error": (record.error or "")[:5000]}
    return {name: value for name, value in tags.items() if value}


def _dataset(record: Record) -> DatasetInput:
    facts = record.provenance
    source = json.dumps({"tags": {"dataset": facts["dataset"]}})
    profile = json.dumps({**facts["examples"], "classes": len(record.classes)})
    dataset = Dataset(facts["dataset"], facts["fingerprint"], "code", source, profile=profile)
    return DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])


def _log_model(run_id: str, record: Record, load_model: ModelLoader) -> None:
    import torch

    example = np.zeros((2, *record.input_shape), np.float32)
    mlflow.start_run(run_id)
    model = mlflow.pytorch.log_model(
        load_model(record),
        name="model",
        input_example=example,
        pip_requirements=[f"torch=={torch.__version__.partition('+')[0]}"],
    )
    mlflow.set_tag(MODEL, model.model_uri)
    mlflow.end_run()
