"""A real scheduler and two worker processes, on loopback, each in a folder of its own."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

from lenet_bench.data.sources import DataOptions
from lenet_bench.errors import InputError
from lenet_bench.execution.runner import Runner, RunnerOptions
from lenet_bench.methods.run import MethodRun
from lenet_bench.studies.planning import plan_study
from lenet_bench.training.outcome import Outcome
from tests.commands import free_port, invoke, wait_until
from tests.studies.tuned import tune

distributed = pytest.importorskip("distributed")
cluster = import_module("lenet_bench.execution.cluster")

SMALL = {"base": "net2", "set": {"train_size": 1000, "epochs": 4}}
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
PLUGIN = """
from lenet_bench import register

@register("init")
def cluster_ramp(rng, shape, fan_in, fan_out):
    return rng.uniform(-0.5, 0.5, shape) / fan_in
"""


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """The scheduler's address, its process, and the workers' processes."""
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(*arguments):
            folder = tmp_path_factory.mktemp("dask")
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *LOOPBACK],
                cwd=folder,
                env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)},
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        scheduler = start("scheduler", "--port", str(port))
        wait_until(listening)
        workers = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=300)
        yield address, scheduler, workers


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with Runner(tmp_path_factory.mktemp("local"), RunnerOptions(workers=1)) as runner:
        yield runner


def runs_of(study):
    plan = plan_study(study, data=DataOptions())
    return [variant.run(seed) for seed in plan.seeds for variant in plan.variants]


def assert_same(records, expected):
    assert records.keys() == expected.keys()
    for run_id, record in records.items():
        assert record.status == "finished"
        np.testing.assert_equal(record.weights(), expected[run_id].weights())


def test_killing_a_worker_in_mid_study_loses_and_repeats_nothing(dask, local, tmp_path):
    address, _, workers = dask
    runs = runs_of({**SMALL, "seeds": 16})
    heard = []

    def kill_at_the_third(run, record):
        heard.append(record.id)
        if len(heard) == 3:
            workers[0].kill()

    with Runner(tmp_path, RunnerOptions(scheduler=address)) as runner:
        records = runner.run(runs, "cluster", kill_at_the_third)
    assert workers[0].wait() == -9
    on_disk = [path.name for path in (tmp_path / "runs").iterdir()]
    assert sorted(heard) == sorted(on_disk) == sorted(run.id for run in runs)
    assert_same(records, local.run(runs, "local"))


def test_a_plugin_reaches_workers_that_cannot_read_its_file(dask, local, tmp_path):
    (tmp_path / "ramp.py").write_text(PLUGIN)
    study = {**SMALL, "plugins": [str(tmp_path / "ramp.py")], "grid": {"init": ["cluster_ramp"]}}
    runs = runs_of({**study, "seeds": 1})
    (tmp_path / "ramp.py").unlink()
    with Runner(tmp_path, RunnerOptions(scheduler=dask[0])) as runner:
        assert_same(runner.run(runs, "cluster"), local.run(runs, "local"))


SEARCH = {"trials": 4, "batch": 2, "space": {"lr": {"low": 1e-4, "high": 0.1, "log": True}}}


@pytest.mark.parametrize("tuning", [{"search": SEARCH}, {"tune": True}])
def test_the_command_tunes_on_a_cluster_as_it_does_locally(
    dask, local, tmp_path, monkeypatch, tuning
):
    monkeypatch.setattr("lenet_bench.reports.study.page.report_files", lambda *_: {})
    study = {**SMALL, "seeds": 1, **tuning}
    (tmp_path / "tuned.yaml").write_text(json.dumps(study))
    invoke("run", "tuned.yaml", "--scheduler", dask[0], "--no-tracking", cwd=tmp_path)
    plan, trials = tune(plan_study(study, data=DataOptions()), local.run)
    runs = [*(trial.run for trial in trials), plan.variants[0].run(0)]
    assert len(runs) >= 5
    assert_same(Runner(tmp_path).cached(runs), local.run(runs, "local"))


def test_a_combination_gets_its_parents_weights_on_a_cluster(dask, tmp_path):
    class Negated(MethodRun):
        def compute(self, data, parents, engine):
            return Outcome("finished", {}, weights={k: -w for k, w in parents[0].weights.items()})

    parent = runs_of(SMALL)[0]
    child = Negated(
        parent.recipe, 0, parent.fingerprint, "combination", {"name": "-"}, (parent.id,)
    )
    with Runner(tmp_path, RunnerOptions(scheduler=dask[0])) as runner:
        records = runner.run([child, parent], "cluster")
    expected = {name: -weights for name, weights in records[parent.id].weights().items()}
    np.testing.assert_equal(records[child.id].weights(), expected)


def test_workers_that_lack_the_device_or_this_release_are_named(dask, monkeypatch):
    with pytest.raises(InputError, match=r"tcp://127.0.0.1:\d+: .*cuda:99"):
        cluster.ClusterExecutor(dask[0], "cuda:99")
    monkeypatch.setattr(cluster, "RELEASE", "0.1")
    with pytest.raises(InputError, match=r"tcp://127.0.0.1:\d+ needs lenet-bench 0.1 installed"):
        cluster.ClusterExecutor(dask[0], "cpu")


def test_a_scheduler_that_is_not_there_is_bad_input(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with pytest.raises(InputError, match="no Dask scheduler answers"):
        cluster.ClusterExecutor(f"tcp://127.0.0.1:{free_port()}", "cpu")


def test_losing_the_scheduler_stops_the_study_and_blames_no_run(dask, tmp_path):
    address, scheduler, _ = dask
    runs = [replace(runs_of(SMALL)[0], seed=seed) for seed in range(100, 140)]
    runner = Runner(tmp_path, RunnerOptions(scheduler=address))
    with runner, pytest.raises(OSError, match=f"lost the scheduler at {address}"):
        runner.run(runs, "cluster", lambda run, record: scheduler.kill())
    assert {record.status for record in runner.records.values()} == {"finished"}
