"""The small study of the commands' tests, and ways to look into a workspace."""

import sqlite3
from contextlib import closing

import pandas as pd

LABELS = ("it's 50%_x", '<script>a|b "=1+1"')
SEEDS = 4
STUDY = f"""
question: Is <b>more</b> better?
base: net2
set: {{train_size: 1000, epochs: 3}}
variants:
  "{LABELS[0]}": {{}}
  '{LABELS[1]}': {{architecture: mlp, hidden: 600, image_size: 16, optimizer: sgd}}
seeds: {SEEDS}
tune: false
"""


def table(workspace, name="runs", study="small"):
    return pd.read_csv(workspace / "reports" / study / f"{name}.csv")


def assert_same_tables(workspace, other):
    for name in ("runs", "summary", "comparisons"):
        ours, theirs = (table(w, name).filter(regex="^(?!.*seconds)") for w in (workspace, other))
        pd.testing.assert_frame_equal(ours, theirs)


def stored(workspace):
    """Each record's JSON by run id. It holds times, so it changes if the run is trained again."""
    return {p.parent.name: p.read_bytes() for p in workspace.glob("runs/[!.]*/record.json")}


def files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def client(workspace):
    """MLflow keeps its connections by URI, so each look is at a copy of the database."""
    from mlflow import MlflowClient

    copy = workspace.parent / f"look-{len(list(workspace.parent.glob('look-*')))}.db"
    with closing(sqlite3.connect(workspace / "mlflow.db")) as source:
        source.execute("VACUUM INTO ?", [str(copy)])
    return MlflowClient(f"sqlite:///{copy}")


def logged(workspace, study="small"):
    """MLflow's parent runs by name, and its child runs."""
    mlflow = client(workspace)
    experiment = mlflow.get_experiment_by_name(study)
    assert experiment.lifecycle_stage == "active"
    runs = mlflow.search_runs([experiment.experiment_id])
    children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
    parents = {run.info.run_name: run for run in runs if "mlflow.parentRunId" not in run.data.tags}
    assert len(parents) + len(children) == len(runs), "two parents have one name"
    return parents, children


def assert_mirrored(workspace, server=None, study="small"):
    """Each of the report's runs is in MLflow once, under its variant, and none is left running."""
    parents, children = logged(server or workspace, study)
    names = {run.info.run_id: name for name, run in parents.items()}
    rows = table(workspace, study=study).astype({"run_id": str})
    assert sorted(
        (names[r.data.tags["mlflow.parentRunId"]], r.data.tags["run_id"], r.data.metrics["samples"])
        for r in children
    ) == sorted(zip(rows.variant, rows.run_id, rows.samples, strict=True))
    assert parents.keys() == set(rows.variant)
    assert {run.info.status for run in (*parents.values(), *children)} == {"FINISHED"}
    assert all(run.inputs.dataset_inputs for run in children)


def runs_in_database(workspace):
    """How many MLflow runs there are, cheaply enough to watch while a command is logging."""
    if not (workspace / "mlflow.db").exists():
        return 0
    with closing(sqlite3.connect(workspace / "mlflow.db", timeout=60)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            return 0
        return database.execute("SELECT count(*) FROM runs").fetchone()[0]
