"""The mirror in this process, and the tracker with a stand-in for its child."""

import json
import logging
import os
import shutil
import sqlite3
import warnings
from contextlib import closing
from dataclasses import replace
from math import inf, nan
from pathlib import Path

import mlflow
import numpy as np
import pytest

from lenet_bench.results import entries, tracking
from lenet_bench.results.mirror import KEY, VERSION, Mirror
from lenet_bench.results.store import Store
from lenet_bench.results.tracking import Group, Tracker, TrackingOptions

FORMAT_1 = Store(Path(__file__).parents[1] / "cli/format_1")
RECORDS = [FORMAT_1.find(path.name) for path in sorted(FORMAT_1.folder.iterdir())]
NETWORK = next(r for r in RECORDS if (r.kind, r.status) == ("network", "finished"))
GROUP = Group("variant", "identity", {"base": "net2"})


class InProcess:
    """Stands in for the tracker's child, and counts how often it is started."""

    starts = 0

    def __init__(self, _environment):
        self._mirror = None

    def call(self, _apply, experiment, operation, arguments):
        if self._mirror is None:
            InProcess.starts += 1
            self._mirror = Mirror(experiment)
        with self._mirror.turn():
            return getattr(self._mirror, operation)(*arguments)

    def close(self):
        pass


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """MLflow keeps its connections by URI, so each workspace's is spelt in full."""
    monkeypatch.setattr("lenet_bench.results.database.RELATIVE_URI", uri(tmp_path))
    monkeypatch.setattr(tracking, "Child", InProcess)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        yield tmp_path
    logging.disable(logging.NOTSET)
    mlflow.set_tracking_uri(None)


def uri(workspace):
    return f"sqlite:///{workspace}/mlflow.db"


def track(workspace, records, name="study", group=GROUP, server=None, mean=1.0, added=None):
    """Whether MLflow had to be started."""
    before = InProcess.starts
    with Tracker(workspace, name, TrackingOptions(uri=server)) as tracker:
        for record in records:
            tracker.log(group, record)
            if added:
                tracker.add_metrics(group, record, added)
        tracker.summarise(group, {"error_mean": mean})
    assert tracker.working
    return InProcess.starts > before


def runs(workspace, name="study"):
    """By our run id; the parent's is None."""
    client = mlflow.MlflowClient(uri(workspace))
    found = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    by_id = {run.data.tags.get("run_id"): run for run in found}
    assert len(by_id) == len(found), "a run is there twice"
    return by_id


def rows(workspace, run_id):
    """All that any table holds of a run, but for ids made at random and its parent's."""
    with closing(sqlite3.connect(workspace / "mlflow.db")) as database:
        database.row_factory = sqlite3.Row
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        random = ("run_uuid", "experiment_id", "artifact_uri", "input_uuid", "source_id")
        return sorted(
            repr((table, [row[k] for k in dict(row) if k not in random and row[k] != run_id]))
            for (table,) in tables
            for row in database.execute(f"SELECT * FROM {table}")
            if run_id in tuple(row) and dict(row).get("key") not in ("mlflow.parentRunId", VERSION)
        )


def test_rows_are_what_mlflows_client_would_have_written(workspace, monkeypatch):
    odd = replace(NETWORK, id="odd", metrics={"a": nan, "b": inf, "c": -inf}, status="failed")
    records = [odd, *RECORDS[:2]]
    with monkeypatch.context() as patch:
        patch.delattr(entries.ClientWriter, "create")
        track(workspace, records, "rows")
    track(workspace, records, "client", server=uri(workspace))
    ours, theirs = runs(workspace, "rows"), runs(workspace, "client")
    for record in records:
        mine, other = ours[record.id], theirs[record.id]
        assert rows(workspace, mine.info.run_id) == rows(workspace, other.info.run_id)
        assert mine.inputs.to_proto() == other.inputs.to_proto()
        assert mine.info.artifact_uri.endswith(f"/{mine.info.run_id}/artifacts")


def test_tables_that_refuse_the_rows_are_left_to_the_client(workspace, monkeypatch):
    def refuse(*_):
        raise sqlite3.IntegrityError("NOT NULL constraint failed")

    monkeypatch.setattr(entries.RowWriter, "_insert_dataset", refuse)
    track(workspace, [NETWORK])
    assert runs(workspace)[NETWORK.id].inputs.dataset_inputs


def test_mlflow_is_started_only_if_there_is_news(workspace):
    assert track(workspace, RECORDS[:2])
    assert track(workspace, RECORDS, "other")
    before = (workspace / "mlflow.db").read_bytes()
    assert not track(workspace, RECORDS[1::-1])
    assert not track(workspace, RECORDS, "other")
    assert (workspace / "mlflow.db").read_bytes() == before

    for mean in (2.0, 1.0):
        assert track(workspace, RECORDS[:2], mean=mean)
        assert runs(workspace)[None].data.metrics == {"error_mean": mean}
    assert track(workspace, [RECORDS[0], replace(RECORDS[1], checksum="trained again")])
    assert track(workspace, RECORDS[:2])
    mlflow.MlflowClient(uri(workspace)).delete_run(runs(workspace)[RECORDS[0].id].info.run_id)
    assert track(workspace, RECORDS[:2])
    assert len(runs(workspace)) == 3
    shutil.rmtree(workspace / "mlruns")
    assert track(workspace, RECORDS[:2])


def test_two_commands_at_once_log_a_run_once(workspace):
    experiment = tracking.Experiment(workspace, None, "study", "")
    mirrors = [Mirror(experiment), Mirror(experiment)]
    for mirror in mirrors:
        with mirror.turn():
            mirror.log(GROUP, NETWORK, "name", None)
    assert len(runs(workspace)) == 2
    assert mirrors[1].states() == ("", "")


def test_a_setting_that_is_newer_than_a_run_replaces_nothing_and_a_changed_one_does(workspace):
    def ids(params):
        track(workspace, [NETWORK], group=replace(GROUP, params=params))
        return {run.info.run_id for run in runs(workspace).values()}

    first = ids({"base": "net2"})
    assert ids({"base": "net2", "newer": None}) == first
    assert ids({"base": "net3"}).isdisjoint(first)


def test_later_metrics_join_the_run_once_under_names_that_mlflow_takes(workspace):
    track(workspace, [NETWORK])
    run_id = runs(workspace)[NETWORK.id].info.run_id
    for mean in (1.0, 2.0):
        track(workspace, [NETWORK], mean=mean, added={"all_error": 1.5, "+3": inf, "±3": nan})
    client = mlflow.MlflowClient(uri(workspace))
    added = runs(workspace)[NETWORK.id].data.metrics.keys() - NETWORK.metrics.keys()
    added -= NETWORK.curves[0].keys()
    assert [len(client.get_metric_history(run_id, name)) for name in added] == [1, 1, 1]
    assert client.get_run(run_id).data.metrics["all_error"] == 1.5
    for name in added:
        client.log_metric(run_id, name, 0)


def test_the_view_opens_with_the_mean_and_verdict_as_rounded_copies(workspace):
    (workspace / "report").mkdir()
    (workspace / "report/index.html").write_text("page")
    with Tracker(workspace, "study", TrackingOptions()) as tracker:
        tracker.log(GROUP, replace(NETWORK, metrics={"cost": 12345.678}))
        figures = {"cost_n": 3, "cost_sd": 1 / 30, "cost_mean": 7 / 3}
        tracker.summarise(GROUP, figures, {"baseline": "other", "verdict": "worse"})
        tracker.attach_report(GROUP, workspace / "report")
    parent, child = (runs(workspace)[key].data for key in (None, NETWORK.id))
    assert parent.metrics == figures
    experiment = mlflow.MlflowClient(uri(workspace)).get_experiment_by_name("study")
    seed, *columns = json.loads(experiment.tags["mlflow.sharedViewState.results"])[
        "selectedColumns"
    ]
    shown = [(parent.tags | child.tags)[column.split("`")[1]] for column in columns]
    assert (seed, shown) == ("params.`seed`", ["2.33", "worse", "12,346", "0.0333"])


def test_runs_have_the_keys_that_release_1_gave_them(workspace):
    track(workspace, [NETWORK])
    parent, child = (runs(workspace)[key].data.tags for key in (None, NETWORK.id))
    assert (parent[KEY], parent[VERSION], child[KEY]) == (
        "0eddcdc40dbc178fbed4",
        "9c151aa893be35bc79c4",
        "f06df0742cfb64f86d94",
    )


def test_a_logged_model_takes_raw_pixels_and_loads_as_a_module(workspace):
    from lenet_bench.inference.models import model_of

    with Tracker(workspace, "study", TrackingOptions()) as tracker:
        tracker.log(GROUP, NETWORK, load_model=model_of)
    run = runs(workspace)[NETWORK.id]
    assert run.info.end_time == entries.milliseconds(NETWORK.provenance["ended"])
    pixels = np.load(FORMAT_1.workspace / "shapes.npz")["x_test"]
    module = mlflow.pytorch.load_model(run.data.tags["lenet_bench.model"]).eval()
    predictor = mlflow.pyfunc.load_model(run.data.tags["lenet_bench.model"])
    prepared = module.prepare(pixels)
    expected = NETWORK.arrays()["test_scores"]
    np.testing.assert_allclose(module(prepared).detach(), expected, atol=1e-4)
    for images in (pixels, pixels[:, None], pixels.tolist(), pixels * 1.0, prepared.numpy()):
        np.testing.assert_allclose(predictor.predict(images), expected, atol=1e-4)
    with pytest.raises(ValueError, match=r"in 0\.\.255"):
        predictor.predict(pixels - 1000.0)
