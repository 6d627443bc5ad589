"""One small study, run once without mishap, for the commands' tests to copy and compare with."""

import os
import pickle
import shutil

import pytest
from filelock import FileLock

from tests.cli.workspaces import STUDY
from tests.commands import lenet_bench


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The finished command, with its workspace as `folder`. Tests leave that as it is."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "unbroken"
    done = folder.with_suffix(".pickle")
    with FileLock(folder.with_suffix(".lock")):  # once for all of pytest's processes
        if not done.exists():
            folder.mkdir(exist_ok=True)
            (folder / "small.yaml").write_text(STUDY)
            done.write_bytes(pickle.dumps(lenet_bench("run", folder / "small.yaml", cwd=folder)))
    process = pickle.loads(done.read_bytes())
    process.folder = folder
    return process


@pytest.fixture
def finished(unbroken, tmp_path):
    """A copy of that workspace."""
    return shutil.copytree(unbroken.folder, tmp_path / "finished")


@pytest.fixture
def fresh(tmp_path):
    """A workspace with the study file alone."""
    (tmp_path / "fresh").mkdir()
    (tmp_path / "fresh/small.yaml").write_text(STUDY)
    return tmp_path / "fresh"
