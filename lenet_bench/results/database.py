"""The workspace's own MLflow store: `mlflow.db`, with artifacts under `mlruns/`."""

import hashlib
import shutil
import sqlite3
import tempfile
from contextlib import chdir, closing, suppress
from pathlib import Path

from lenet_bench.data.cache import cache_folder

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


def connect(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(path, timeout=20))


def create_database(workspace: Path) -> None:
    """Make it aside and move it in: one that is left half made can never be opened.

    MLflow takes seconds to build its tables, so an empty store is kept in the cache folder.
    """
    import mlflow

    empty = cache_folder() / f"mlflow-{mlflow.__version__}.db"
    staged = workspace / f"{DATABASE}.new"
    try:
        _adopt(empty, staged)
    except (OSError, sqlite3.Error):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
            mlflow.MlflowClient("sqlite:///empty.db").search_experiments()
            _adopt(Path("empty.db"), staged)
            with suppress(OSError):
                empty.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy("empty.db", draft := empty.with_suffix(f".{Path(folder).name}"))
                draft.replace(empty)
    (workspace / f"{DATABASE}-journal").unlink(missing_ok=True)  # of a deleted database
    staged.replace(workspace / DATABASE)


def _adopt(empty: Path, copy: Path) -> None:
    """Copy an empty store, whose default experiment then keeps its artifacts beside the copy."""
    shutil.copyfile(empty, copy)
    with connect(copy) as database, database:
        location = str(copy.parent / "mlruns" / "0")
        database.execute("UPDATE experiments SET artifact_location = ?", [location])


def artifact_location(workspace: Path, experiment: str) -> str:
    return workspace.as_uri() + _MARKER + hashlib.sha256(experiment.encode()).hexdigest()[:12]


def follow_move(workspace: Path) -> None:
    """Point our artifacts at where the workspace is now; MLflow has no call for that."""
    with connect(workspace / DATABASE) as database, database:
        for table, column in _LOCATIONS.items():
            moved = f":root || substr({column}, instr({column}, :marker))"
            database.execute(
                f"UPDATE {table} SET {column} = {moved} "
                f"WHERE instr({column}, :marker) AND {column} != {moved}",
                {"root": workspace.as_uri(), "marker": _MARKER},
            )


def state(workspace: Path) -> str:
    """A word that changes whenever the database is written, replaced or moved; "" without one."""
    path = workspace / DATABASE
    try:
        with path.open("rb") as file:
            header = file.read(100)  # in which SQLite counts its commits
        facts = (str(path), path.stat().st_mtime_ns, header)
    except OSError:
        return ""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:20]
