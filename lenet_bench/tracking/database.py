"""Opening MLflow's store without harming it, and telling which runs in it are the workspace's.

MLflow migrates an older database as soon as it opens it, after which the MLflow that wrote it
cannot. `mlflow.db` is its default name, so that file may be the user's. We therefore look first.
"""

import hashlib
import json
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import mlflow
import sqlalchemy
from alembic.script import ScriptDirectory
from mlflow.store.db import utils as schema

from lenet_bench.errors import InputError
from lenet_bench.tracking.options import DATABASE
from lenet_bench.tracking.view import VIEW_TAG

KEY_TAG = "lenet_bench.key"
"""Holds an entry's key. In a shared store, the tag's name ends with the workspace's id."""
OWN_URI = f"sqlite:///{DATABASE}"
"""Opened from inside the workspace, because a `?` or `%` in a path would change a URI's meaning."""
ID_FILE = ".mlflow-id"

_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_SECONDS_FOR_A_LOCK = 20
_ARTIFACTS = "/mlruns/lenet-bench-"
_MIRROR_TABLES = {
    *("experiments", "experiment_tags", "runs", "params", "metrics", "latest_metrics", "tags"),
    *("datasets", "inputs", "input_tags", "logged_models", "logged_model_metrics"),
    *("logged_model_params", "logged_model_tags", "alembic_version", "workspaces"),
}
_ELSEWHERE = "give `run` another workspace with --out, or another store with --tracking-uri"


class MlflowStore(NamedTuple):
    client: mlflow.MlflowClient
    key_tag: str
    """The runs that have this tag are the workspace's, and no others may be changed."""
    folder: Path | None
    """That of an SQLite database."""

    def artifact_location(self, experiment: str) -> str | None:
        """Beside an SQLite database. MLflow's default is the current folder, whatever that is."""
        name = hashlib.sha256(experiment.encode()).hexdigest()[:12]
        return self.folder.as_uri() + _ARTIFACTS + name if self.folder else None


def open_store(workspace: Path, uri: str | None) -> MlflowStore:
    """Hold the workspace's MLflow lock. Raises `InputError`, and may change the current folder."""
    file = _sqlite_file(uri) if uri else workspace / DATABASE
    is_own = file is not None and file.resolve() == (workspace / DATABASE).resolve()
    if is_own or not uri:
        os.chdir(workspace)
        uri = OWN_URI
    key_tag = KEY_TAG if is_own else f"{KEY_TAG}.{_workspace_id(workspace)}"
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
    if uri.partition(":")[0].partition("+")[0] in _DATABASES:
        _check_database(uri, key_tag)
    mlflow.set_tracking_uri(uri)
    client = mlflow.MlflowClient()
    if is_own:
        _follow_move(client, workspace)
    return MlflowStore(client, key_tag, file.parent if file else None)


def _sqlite_file(uri: str) -> Path | None:
    name = sqlalchemy.make_url(uri).database if uri.startswith("sqlite") else None
    return Path(name).absolute() if name else None


def _workspace_id(workspace: Path) -> str:
    """A random name that moves with the workspace. A copy gets its own if the original is there."""
    identity, last_place = _read_id(workspace)
    if last_place != str(workspace):
        is_still_there = _read_id(Path(last_place))[0] == identity
        if not identity or (is_still_there and not workspace.samefile(last_place)):
            identity = uuid4().hex[:12]
        (workspace / ID_FILE).write_text(json.dumps([identity, str(workspace)]))
    return identity


def _read_id(workspace: Path) -> tuple[str, str]:
    """The id, and where the workspace was when it last used it."""
    with suppress(OSError, ValueError, TypeError):
        identity, place = json.loads((workspace / ID_FILE).read_bytes())
        return identity, place
    return "", ""


def _check_database(uri: str, key_tag: str) -> None:
    """Leave the database fit for this MLflow, or untouched with an `InputError`."""
    engine = schema.create_sqlalchemy_engine(uri)
    try:
        with engine.connect() as connection:
            _check_schema(connection, key_tag)
    except (sqlalchemy.exc.DBAPIError, sqlite3.Error) as error:
        cause = getattr(error, "orig", error)
        name = getattr(cause, "sqlite_errorname", "")
        if name.startswith("SQLITE_BUSY"):
            raise InputError("another program has locked it; try again when that is done") from None
        if name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            raise InputError(
                f"it is damaged, or is no database ({cause}); rename the file, and "
                "`lenet-bench report STUDY` logs a study again from its records"
            ) from None
        raise
    finally:
        engine.dispose()


def _check_schema(connection: sqlalchemy.Connection, key_tag: str) -> None:
    database = connection.connection.driver_connection
    is_sqlite = isinstance(database, sqlite3.Connection)
    if is_sqlite:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * _SECONDS_FOR_A_LOCK}")
    tables = sqlalchemy.inspect(connection).get_table_names()
    if not tables:
        if is_sqlite:
            _build_tables(database)
        return
    if "alembic_version" not in tables or "experiments" not in tables:
        raise InputError(f"it is another program's database, so it is left as it is; {_ELSEWHERE}")
    version = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    scripts = ScriptDirectory.from_config(schema._get_alembic_config(""))
    if version == scripts.get_current_head():
        return
    if version not in {script.revision for script in scripts.walk_revisions()}:
        raise InputError(
            f"an MLflow newer than {mlflow.__version__} wrote it, so it is left as it is; "
            f"upgrade MLflow, or {_ELSEWHERE}"
        )
    if not (is_sqlite and _holds_only_our_mirror(database, tables, key_tag)):
        raise InputError(
            f"an MLflow older than {mlflow.__version__} wrote it, and it may hold other work than "
            f"this workspace's, so it is left as it is; {_ELSEWHERE}. Or back it up and run "
            "`mlflow db upgrade` on it, after which the older MLflow cannot open it"
        )
    _build_tables(database)


def _holds_only_our_mirror(database: sqlite3.Connection, tables: list[str], key_tag: str) -> bool:
    def has(rows: str, *values: str) -> bool:
        return database.execute(f"SELECT 1 FROM {rows} LIMIT 1", values).fetchone() is not None

    our_experiments = "SELECT experiment_id FROM experiment_tags WHERE key = ?"
    our_runs = "SELECT run_uuid FROM tags WHERE key IN (?, ?)"
    other_tables = (name.replace('"', '""') for name in tables if name not in _MIRROR_TABLES)
    return has(f"({our_experiments})", VIEW_TAG) and not (
        has(f"experiments WHERE experiment_id NOT IN ({our_experiments} UNION SELECT 0)", VIEW_TAG)
        or has(f"runs WHERE run_uuid NOT IN ({our_runs})", KEY_TAG, key_tag)
        or has("logged_models WHERE coalesce(source_run_id, '') = ''")
        or any(has(f'"{name}"') for name in other_tables)
    )


def _build_tables(database: sqlite3.Connection) -> None:
    """Create or migrate them in a copy: MLflow can never open a database left half way."""
    with closing(sqlite3.connect("")) as copy:
        database.backup(copy)
        schema._initialize_tables(sqlalchemy.create_engine("sqlite://", creator=lambda: copy))
        copy.backup(database)


def _follow_move(client: mlflow.MlflowClient, workspace: Path) -> None:
    """If the workspace has moved, point our artifacts at it. MLflow's client has no such call."""
    experiments = client.search_experiments(mlflow.entities.ViewType.ALL)
    places = [experiment.artifact_location.rpartition(_ARTIFACTS)[0] for experiment in experiments]
    for place in set(places) - {"", workspace.as_uri()}:
        paths = (place + _ARTIFACTS, workspace.as_uri() + _ARTIFACTS)
        with closing(sqlite3.connect(workspace / DATABASE, _SECONDS_FOR_A_LOCK)) as database:
            for table, column in (
                ("experiments", "artifact_location"),
                ("runs", "artifact_uri"),
                ("logged_models", "artifact_location"),
            ):
                database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", paths)
            database.commit()
