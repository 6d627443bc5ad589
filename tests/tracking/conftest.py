"""MLflow's side of the tracker runs in this process, which saves an import for each test."""

import logging
import os
import shutil
import sqlite3
import warnings
from pathlib import Path
from unittest.mock import Mock

import pytest

from lenet_bench.tracking import tracker

FORMAT_1 = Path(__file__).parents[1] / "cli/format_1"


class InProcess:
    """Stands in for the tracker's child."""

    def __init__(self, _environment):
        tracker._open_mirror.cache_clear()

    def call(self, function, *arguments):
        try:
            return function(*arguments)
        except Exception as error:
            raise RuntimeError(f"{type(error).__name__}: {error}") from error

    def close(self):
        pass


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A workspace with two small studies and their records, but no `mlflow.db`."""
    import mlflow

    folder = shutil.copytree(FORMAT_1, tmp_path / "workspace")
    # MLflow keeps its connections by URI, so each test's is spelt in full.
    monkeypatch.setattr("lenet_bench.tracking.database.OWN_URI", f"sqlite:///{folder}/mlflow.db")
    monkeypatch.setattr(tracker, "Child", InProcess)
    monkeypatch.setattr(tracker, "gc", Mock())
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.chdir(folder)
    with warnings.catch_warnings():
        yield folder
    logging.disable(logging.NOTSET)
    mlflow.set_tracking_uri(None)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """MLflow takes over a second to build its tables."""
    from lenet_bench.tracking.database import _build_tables

    path = tmp_path_factory.mktemp("mlflow") / "empty.db"
    with sqlite3.connect(path) as database:
        _build_tables(database)
    return path


@pytest.fixture
def workspace(bare, empty_database):
    shutil.copy(empty_database, bare / "mlflow.db")
    return bare
