"""What a run holds in MLflow, and the two ways to write it there.

MLflow's client spends nine commits on a run, which is slower than a small network trains. So a run
goes into the workspace's own database as rows, in one commit. A test holds the two ways together.
"""

import hashlib
import json
import re
import sqlite3
import sys
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

from lenet_bench.results import database
from lenet_bench.results.record import Record

_STATUS = {"failed": "FAILED", "pruned": "KILLED"}
_CONTEXT = ("mlflow.data.context", "training")
_LONGEST_VALUE = 5000
_LARGEST = sys.float_info.max


class Entry(NamedTuple):
    name: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: Sequence[Metric]
    dataset: Dataset | None
    status: str
    started: int
    ended: int


def entry_of(
    name: str, tags: Mapping[str, str], params: Mapping[str, Any], record: Record | None = None
) -> Entry:
    """A parent run, or with `record` the run that mirrors it."""
    facts = record.provenance if record else {}
    started, ended = milliseconds(facts.get("started")), milliseconds(facts.get("ended"))
    tags = {**tags, "mlflow.source.name": "lenet-bench", "mlflow.runName": name[:250]}
    return Entry(
        name[:250],
        as_text(tags | (_tags(record) if record else {})),
        as_text(params),
        _metrics(record, ended) if record else [],
        _dataset(record) if record else None,
        _STATUS.get(record.status if record else "", "FINISHED"),
        started,
        ended,
    )


@cache
def legal(name: str) -> str:
    """A name that MLflow takes on every system. Names that differ stay different."""
    plain = re.sub(r"[^\w.\- ]", "_", name)[:200]
    return name if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:4]}"


def as_text(values: Mapping[str, Any]) -> dict[str, str]:
    return {legal(name): str(value)[:_LONGEST_VALUE] for name, value in values.items()}


def milliseconds(moment: str | None = None) -> int:
    return round(1000 * (datetime.fromisoformat(moment).timestamp() if moment else time.time()))


def last_epoch(record: Record) -> int:
    return max((int(point["epoch"]) for point in record.curves), default=0)


def _metrics(record: Record, ended: int) -> list[Metric]:
    """Each curve by epoch, then the final figures, at the last epoch so that MLflow shows them."""
    points = {int(point["epoch"]): dict(point) for point in record.curves}
    last = last_epoch(record)
    points[last] = points.get(last, {}) | record.metrics
    return [
        Metric(legal(name), float(value), ended, epoch)
        for epoch, point in points.items()
        for name, value in point.items()
        if name != "epoch"
    ]


def _tags(record: Record) -> dict[str, str]:
    facts = record.provenance
    tags = {"run_id": record.id, "kind": record.kind, "status": record.status}
    tags |= {name: facts.get(name, "") for name in ("engine", "device", "hardware", "platform")}
    tags |= {f"version.{name}": number for name, number in facts.get("versions", {}).items()}
    tags |= {"parents": " ".join(record.parents), "error": record.error or ""}
    return {name: value for name, value in tags.items() if value}


def _dataset(record: Record) -> Dataset:
    facts = record.provenance
    source = json.dumps({"tags": {"dataset": facts["dataset"]}})
    profile = json.dumps({**facts["examples"], "classes": len(record.classes)})
    return Dataset(facts["dataset"], facts["fingerprint"], "code", source, profile=profile)


class ClientWriter:
    """For any store. A run is closed last, so one that is still open was cut short."""

    def __init__(self, client: MlflowClient, experiment: str) -> None:
        self._client = client
        self._experiment = experiment

    def create(self, entry: Entry) -> str:
        run = self._client.create_run(self._experiment, entry.started, entry.tags).info.run_id
        self._client.log_batch(run, entry.metrics, [Param(*p) for p in entry.params.items()])
        if entry.dataset:
            self._client.log_inputs(run, [DatasetInput(entry.dataset, [InputTag(*_CONTEXT)])])
        self._client.set_terminated(run, entry.status, entry.ended)
        return run

    def add(self, run: str, metrics: Sequence[Metric]) -> None:
        self._client.log_batch(run, metrics)

    def tag(self, tags_by_run: Mapping[str, Mapping[str, str]]) -> None:
        for run, tags in tags_by_run.items():
            self._client.log_batch(run, tags=[RunTag(*tag) for tag in tags.items()])


class RowWriter(ClientWriter):
    """For the workspace's database. If a later MLflow refuses the rows, its client writes."""

    def __init__(self, client: MlflowClient, experiment: str, workspace: Path) -> None:
        super().__init__(client, experiment)
        self._artifacts = client.get_experiment(experiment).artifact_location
        self._database = sqlite3.connect(workspace / database.DATABASE, timeout=20)

    def create(self, entry: Entry) -> str:
        run = uuid4().hex
        try:
            with self._database:
                self._insert_run(run, entry)
                self._insert_metrics(run, entry.metrics)
                if entry.dataset:
                    self._insert_dataset(run, entry.dataset)
        except sqlite3.Error:
            return super().create(entry)
        return run

    def add(self, run: str, metrics: Sequence[Metric]) -> None:
        try:
            with self._database:
                self._insert_metrics(run, metrics)
        except sqlite3.Error:
            super().add(run, metrics)

    def tag(self, tags_by_run: Mapping[str, Mapping[str, str]]) -> None:
        rows = [(run, *tag) for run, tags in tags_by_run.items() for tag in tags.items()]
        try:
            with self._database:
                self._insert("tags", "run_uuid, key, value", rows, "REPLACE")
        except sqlite3.Error:
            super().tag(tags_by_run)

    def _insert_run(self, run: str, entry: Entry) -> None:
        row = {
            "run_uuid": run,
            "experiment_id": self._experiment,
            "name": entry.name,
            "status": entry.status,
            "start_time": entry.started,
            "end_time": entry.ended,
            "artifact_uri": f"{self._artifacts}/{run}/artifacts",
            "lifecycle_stage": "active",
            "user_id": "unknown",
            "source_type": "UNKNOWN",
        } | dict.fromkeys(("source_name", "entry_point_name", "source_version"), "")
        self._insert("runs", ", ".join(row), [tuple(row.values())])
        for table, values in (("tags", entry.tags), ("params", entry.params)):
            self._insert(table, "run_uuid, key, value", [(run, *pair) for pair in values.items()])

    def _insert_metrics(self, run: str, metrics: Sequence[Metric]) -> None:
        """As MLflow stores them: NaN is a flagged 0, and infinity the largest float."""
        columns = "run_uuid, key, timestamp, step, is_nan, value"
        rows = [
            (run, m.key, m.timestamp, m.step)
            + ((True, 0) if isnan(m.value) else (False, max(-_LARGEST, min(m.value, _LARGEST))))
            for m in sorted(metrics, key=lambda m: m.step)
        ]
        self._insert("metrics", columns, rows)
        self._insert("latest_metrics", columns, list({r[1]: r for r in rows}.values()), "REPLACE")

    def _insert_dataset(self, run: str, dataset: Dataset) -> None:
        identity = (self._experiment, dataset.name, dataset.digest)
        found = self._database.execute(
            "SELECT dataset_uuid FROM datasets WHERE (experiment_id, name, digest) = (?, ?, ?)",
            identity,
        ).fetchone()
        source, link = found[0] if found else uuid4().hex, uuid4().hex
        if not found:
            self._insert(
                "datasets",
                "dataset_uuid, experiment_id, name, digest, "
                "dataset_source_type, dataset_source, dataset_profile",
                [(source, *identity, dataset.source_type, dataset.source, dataset.profile)],
            )
        self._insert(
            "inputs",
            "input_uuid, source_type, source_id, destination_type, destination_id",
            [(link, "DATASET", source, "RUN", run)],
        )
        self._insert("input_tags", "input_uuid, name, value", [(link, *_CONTEXT)])

    def _insert(self, table: str, columns: str, rows: list[tuple], verb: str = "INSERT") -> None:
        places = ", ".join("?" for _ in columns.split(","))
        self._database.executemany(f"{verb} INTO {table} ({columns}) VALUES ({places})", rows)
