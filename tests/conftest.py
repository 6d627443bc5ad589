"""Fixtures for the whole suite."""

import os
from pathlib import Path

import pytest

from tests.plugged import forget_plugins

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_DISABLE_AGENT_HINT"] = "1"
# Nothing listens on port 9, so a test that forgets its own mirror fails on loopback.
os.environ["LENET_BENCH_MIRROR"] = "http://127.0.0.1:9/"

GPU_TESTS = Path(__file__).parent / "engines" / "torch"


def pytest_configure(config):
    """`-m gpu` needs few packages. Any other selection sees no GPU, as on a machine without."""
    if config.option.markexpr == "gpu":
        return
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded",
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


def pytest_ignore_collect(collection_path, config):
    """Under `-m gpu`, only files with such tests are imported."""
    if config.option.markexpr != "gpu" or collection_path in (GPU_TESTS, *GPU_TESTS.parents):
        return None
    return collection_path.is_dir() or b"mark.gpu" not in collection_path.read_bytes()


@pytest.fixture(autouse=True, scope="module")
def no_plugins_left_behind():
    yield
    forget_plugins()


@pytest.fixture(autouse=True, scope="module")
def kept_workers(request):
    """The tests of execution start their own, and so does a command in a process of its own."""
    from tests.workers import KeptWorker

    with pytest.MonkeyPatch.context() as patch:
        if not {"execution", "engines"} & set(request.path.parent.parts[-2:]):
            patch.setattr("lenet_bench.execution.executors.Child", KeptWorker)
        yield


@pytest.fixture(scope="session")
def real_data():
    """The torchvision root that holds the real MNIST and USPS."""
    root = Path(os.environ.get("LENET_BENCH_DATA", "no-data"))
    if not (root / "MNIST").is_dir() or not (root / "usps.bz2").is_file():
        pytest.skip("set LENET_BENCH_DATA to a folder that holds MNIST and USPS")
    return root


@pytest.fixture
def no_figures(monkeypatch):
    """Spares `invoke` the seconds that drawing takes. The report keeps its tables."""

    from lenet_bench.reports.files import csv_bytes
    from lenet_bench.reports.study.bundle import bundle

    def tables_alone(findings, command):
        names = ("runs", "summary", "comparisons")
        files = {f"{name}.csv": csv_bytes(getattr(findings.tables, name)) for name in names}
        page = {"index.html": findings.plan.name.encode()}
        return bundle(findings.plan, findings.next_step).files | files | page

    monkeypatch.setattr("lenet_bench.reports.study.page.report_files", tables_alone)
