"""A store may be the user's own, or shared with other workspaces.

`mlflow-3.9.db.xz` is what release 1.1 logged of `shapes.yaml` under MLflow 3.9.0.
"""

import lzma
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from lenet_bench.errors import InputError
from lenet_bench.tracking.server import open_experiments
from tests.released.workspace import unpack
from tests.tracking.experiments import client, every_run, ids, log, shown

OLD = lzma.decompress(Path(__file__).with_name("mlflow-3.9.db.xz").read_bytes())
OLDER = "an MLflow older than"


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def assert_refused(workspace, capsys, cause):
    """By logging to it as the workspace's own or as a named store, and by `ui`."""
    elsewhere = workspace.with_name("elsewhere")
    elsewhere.mkdir()
    shutil.copy(workspace / "shapes.npz", elsewhere)
    log(workspace, "shapes.yaml", working=False)
    log(elsewhere, "seeds: 1", working=False, uri=f"sqlite:///{workspace}/mlflow.db")
    with pytest.raises(InputError) as error:
        open_experiments(workspace)
    messages = [*capsys.readouterr().err.splitlines(), str(error.value)]
    assert [cause in text and "delete" not in text for text in messages] == [True] * 3, messages


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("INSERT INTO runs (run_uuid, experiment_id) VALUES ('mine', 0)", OLDER),
        ("INSERT INTO runs (run_uuid, experiment_id) VALUES ('beside ours', 1)", OLDER),
        ("INSERT INTO experiments (experiment_id, name) VALUES (7, 'mine')", OLDER),
        ("INSERT INTO registered_models (name) VALUES ('mine')", OLDER),
        ("UPDATE tags SET key = key || '.another' WHERE key = 'lenet_bench.key'", OLDER),
        ("UPDATE alembic_version SET version_num = 'to come'", "an MLflow newer than"),
        ("DROP TABLE alembic_version", "another program's database"),
    ],
)
def test_a_database_that_holds_more_than_our_mirror_is_never_migrated(bare, capsys, change, cause):
    path = bare / "mlflow.db"
    path.write_bytes(OLD)
    sql(path, change)
    before = path.read_bytes()
    assert_refused(bare, capsys, cause)
    assert path.read_bytes() == before


def test_a_locked_database_is_called_locked(workspace, capsys, monkeypatch):
    monkeypatch.setattr("lenet_bench.tracking.database._SECONDS_FOR_A_LOCK", 0)
    with closing(sqlite3.connect(workspace / "mlflow.db")) as database:
        database.execute("BEGIN EXCLUSIVE")
        assert_refused(workspace, capsys, "another program has locked it")


def test_a_damaged_database_is_left_as_it_is(bare, capsys):
    (bare / "mlflow.db").write_bytes(OLD[:5000])
    assert_refused(bare, capsys, "it is damaged")
    assert (bare / "mlflow.db").read_bytes() == OLD[:5000]


def test_our_mirror_from_an_older_mlflow_keeps_its_runs(bare):
    (bare / "mlflow.db").write_bytes(OLD)
    before = {run_id for (run_id,) in sql(bare / "mlflow.db", "SELECT run_uuid FROM runs")}
    log(bare, "shapes.yaml")
    assert ids(bare, "shapes") == before
    assert "test_error_mean_curve" in shown(bare, "shapes")["lr=0.03"].data.metrics


def test_the_runs_of_release_1_1_are_kept_and_ui_opens_on_the_latest_study(bare):
    unpack(bare)
    searched, module = ids(bare, "searched"), ids(bare, "module")
    log(bare, "shapes.yaml")
    log(bare, "module.yaml")
    assert (ids(bare, "searched"), ids(bare, "module")) == (searched, module)
    assert list(open_experiments(bare)) == ["module", "shapes", "searched"]
    assert client(bare).list_artifacts(shown(bare, "module")["base"].info.run_id, "report")


def test_naming_the_workspaces_own_database_doubles_nothing(workspace):
    log(workspace, "seeds: 1")
    before = ids(workspace)
    log(workspace, "seeds: 1", uri="sqlite:///mlflow.db")
    assert ids(workspace) == before


def test_in_a_shared_store_a_workspace_changes_only_its_own_runs(bare, empty_database, tmp_path):
    store = tmp_path / "shared"
    store.mkdir()
    shutil.copy(empty_database, store / "mlflow.db")

    def logged(workspace, seeds):
        log(workspace, f"seeds: {seeds}", uri=f"sqlite:///{store}/mlflow.db")
        return ids(store)

    first = logged(bare, 2)
    other = shutil.copytree(bare, tmp_path / "copy")
    both = logged(other, 1)
    assert first < both and len(both) == 3 + 2
    assert logged(bare.rename(tmp_path / "renamed"), 2) == both
    assert logged(other, 1) == both
    names = sorted(run.data.tags["workspace"] for run in every_run(store))
    assert names == ["copy"] * 2 + ["renamed"] * 3
    assert not every_run(store, deleted=True)
    assert all(run.info.artifact_uri.startswith(store.as_uri()) for run in every_run(store))
