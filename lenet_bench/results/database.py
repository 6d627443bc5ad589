"""The workspace's own MLflow store: `mlflow.db`, with artifacts under `mlruns/`."""

import hashlib
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

DATABASE = "mlflow.db"
RELATIVE_URI = f"sqlite:///{DATABASE}"
"""Opened from inside the workspace, because a `?` or `%` in a path would change a URI's meaning."""

MLFLOW_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
"""For every process that imports MLflow: it is to be quiet, and to contact nobody."""

VIEW = "results"
"""The name of each experiment's saved view, since by default the UI shows no metric."""

_MARKER = "/mlruns/lenet-bench-"
_LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
}


def create_database(workspace: Path) -> None:
    """Build the schema aside and move it in: one that is left half made can never be opened."""
    from mlflow import MlflowClient

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        MlflowClient(f"sqlite:///{Path(folder, DATABASE).as_posix()}").search_experiments()
        staged = Path(shutil.copy(Path(folder, DATABASE), workspace / f"{DATABASE}.new"))
    (workspace / f"{DATABASE}-journal").unlink(missing_ok=True)  # of a deleted database
    staged.replace(workspace / DATABASE)


def artifact_location(workspace: Path, experiment: str) -> str:
    return workspace.as_uri() + _MARKER + hashlib.sha256(experiment.encode()).hexdigest()[:12]


def follow_move(workspace: Path) -> None:
    """Point our artifacts at where the workspace is now; MLflow has no call for that."""
    with closing(sqlite3.connect(workspace / DATABASE, timeout=20)) as database, database:
        for table, column in _LOCATIONS.items():
            moved = f":root || substr({column}, instr({column}, :marker))"
            database.execute(
                f"UPDATE {table} SET {column} = {moved} "
                f"WHERE instr({column}, :marker) AND {column} != {moved}",
                {"root": workspace.as_uri(), "marker": _MARKER},
            )
