"""Fixtures for the whole suite."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.plugged import forget_plugins

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_DISABLE_AGENT_HINT"] = "1"
# Nothing listens on port 9, so a test that forgets its own mirror fails on loopback.
os.environ["LENET_BENCH_MIRROR"] = "http://127.0.0.1:9/"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="module")
def no_plugins_left_behind():
    yield
    forget_plugins()


@pytest.fixture(scope="session")
def real_data():
    """The torchvision root that holds the real MNIST and USPS."""
    root = Path(os.environ.get("LENET_BENCH_DATA", "no-data"))
    if not (root / "MNIST").is_dir() or not (root / "usps.bz2").is_file():
        pytest.skip("set LENET_BENCH_DATA to a folder that holds MNIST and USPS")
    return root
