import gc
import os
import shutil
import signal
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.errors import InputError
from lenet_bench.execution import progress
from lenet_bench.execution.executors import LocalExecutor
from lenet_bench.execution.placement import stacks
from lenet_bench.execution.runner import Runner, RunnerOptions
from lenet_bench.methods.run import MethodRun
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.results.run import Run
from lenet_bench.training.outcome import Outcome


def network(seed=0, **settings):
    recipe = make_recipe("net2", **{"train_size": 200, "epochs": 3, **settings})
    return Run(recipe, seed, load_dataset("mnist-5k", DataOptions()).fingerprint)


def method(name, seed=0, parents=(), kind=None, **constants):
    like = network(seed, validation=0.25)
    return StandIn(
        *(like.recipe, seed, like.fingerprint),
        kind=kind or ("combination" if parents else "method"),
        method={"name": name, **constants},
        parents=tuple(parent.id for parent in parents),
    )


class StandIn(MethodRun):
    """For a classical method. It reports from inside a worker, or misbehaves there."""

    def compute(self, data, parents, engine):
        return _outcome(self, data, parents)


def _outcome(run, data, parents):
    match run.method["name"]:
        case "crash":
            raise FileNotFoundError(2, "No such file", "/home/someone/secret folder/x.bin")
        case "die":
            deaths = Path(run.method["tally"])
            deaths.write_text(deaths.read_text() + "x")
            if len(deaths.read_text()) <= run.method["times"]:
                os.kill(os.getpid(), signal.SIGKILL)
        case "sum":
            scores = sum(parent.weights["output.bias"] for parent in parents)
            return Outcome("finished", {"seeds": sum(p.seed for p in parents)}, [], {"sum": scores})
        case "large":
            return Outcome("finished", {}, weights={"w": np.ones(250_000, np.float32)})
    facts = {
        "pid": os.getpid(),
        "torch": "torch" in sys.modules,
        "numba": "numba" in sys.modules,
        "threads": max(pool["num_threads"] for pool in threadpool_info()),
        "mapped": isinstance(data.train.images.base, np.memmap),
        "has_test": data.test is not None,
    }
    return Outcome("finished", {name: int(value) for name, value in facts.items()})


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    with Runner(tmp_path_factory.mktemp("runner"), RunnerOptions(workers=1)) as runner:
        yield runner


def one(runner, run):
    return runner.run([run], "test")[run.id]


def test_results_are_bit_identical_whatever_the_workers_and_the_other_runs(runner, tmp_path):
    runs = [network(seed) for seed in range(3)]
    alone = runner.run(runs, "alone")
    with Runner(tmp_path, RunnerOptions(workers=2)) as two:
        among_others = two.run([network(lr=0.01), *reversed(runs)], "two")
    for run in runs:
        np.testing.assert_equal(among_others[run.id].weights(), alone[run.id].weights())
        np.testing.assert_equal(among_others[run.id].arrays(), alone[run.id].arrays())
    assert len({record.metrics["test_loss"] for record in alone.values()}) == 3


def test_a_worker_stays_alive_maps_the_data_and_has_one_thread_and_no_pytorch(runner):
    before = one(runner, method("probe", 1)).metrics
    one(runner, network(7))
    after = one(runner, method("probe", 2)).metrics
    assert before["pid"] == after.pop("pid") != os.getpid()
    assert after == {"torch": 0, "numba": 1, "threads": 1, "mapped": 1, "has_test": 1}


def test_two_methods_run_at_once_and_networks_take_the_other_workers(tmp_path, monkeypatch):
    events = []
    submit = LocalExecutor.submit

    def announced(executor, task, *rest):
        events.append(task.engine)
        return submit(executor, task, *rest)

    monkeypatch.setattr(LocalExecutor, "submit", announced)
    runs = [*(method("probe", seed) for seed in range(4)), network()]
    with Runner(tmp_path, RunnerOptions(workers=4, device="cpu")) as many:
        records = many.run(runs, "test", lambda _, record: events.append(f"{record.kind} done"))
    assert events[:3] == ["method", "method", "native"]
    assert max(np.cumsum([{"method": 1, "method done": -1}.get(e, 0) for e in events])) == 2
    assert {record.status for record in records.values()} == {"finished"}


def test_a_trial_is_not_sent_the_test_set(runner):
    assert not one(runner, method("probe", kind="trial")).metrics["has_test"]
    record = one(runner, replace(network(validation=0.25), kind="trial"))
    names = [*record.metrics, *record.arrays(), *record.curves[0]]
    assert "validation_error" in names
    assert not [name for name in names if name.startswith("test")]


@pytest.mark.parametrize(
    ("limits", "status", "epochs"),
    [((None, -1.0), "pruned", 2), ((-1.0,), "pruned", 1), ((100.0,), "finished", 3)],
)
def test_a_trial_stops_at_the_first_epoch_above_its_limit(runner, limits, status, epochs):
    record = one(runner, replace(network(validation=0.25), kind="trial", pruning=limits))
    assert (record.status, record.metrics["samples"]) == (status, 150 * epochs)


def test_a_combination_waits_for_its_parents_and_gets_their_results(runner):
    parents = [network(10), network(11)]
    child = method("sum", parents=parents)
    records = runner.run([child, *parents], "test")
    first, second = (records[parent.id].weights()["output.bias"] for parent in parents)
    np.testing.assert_equal(records[child.id].arrays()["sum"], first + second)
    assert records[child.id].metrics == {"seeds": 21}


def test_a_combination_is_made_again_after_its_parent_is(runner):
    parent = network(13)
    child = method("sum", parents=[parent])
    first = runner.run([child, parent], "test")[child.id]
    with Runner(runner.store.workspace, RunnerOptions(workers=1, force=True)) as forcing:
        one(forcing, parent)
        assert runner.store.usable(child.id) is None
        forcing.options = RunnerOptions(workers=1)
        assert one(forcing, child).checksum != first.checksum
    assert runner.store.usable(child.id)
    shutil.rmtree(runner.store.folder / parent.id)
    assert Runner(runner.store.workspace).cached([child, parent]) == {}


def test_a_crash_fails_the_run_and_its_children_and_no_other(runner):
    crash, bystander = method("crash"), network(12)
    child = method("sum", parents=[crash, bystander])
    records = runner.run([crash, child, bystander], "test")
    assert [record.status for record in records.values()] == ["failed", "failed", "finished"]
    assert records[crash.id].reason == "FileNotFoundError: [Errno 2] No such file: 'x.bin'"
    assert "builds on" in records[child.id].reason
    assert runner.store.get(crash.id).status == "failed"
    assert Runner(runner.store.workspace).cached([crash, child, bystander]).keys() == {bystander.id}


@pytest.mark.parametrize(("deaths", "status", "starts"), [(1, "finished", 2), (99, "failed", 3)])
def test_a_run_whose_worker_dies_gets_three_attempts(runner, tmp_path, deaths, status, starts):
    tally = tmp_path / "tally"
    tally.touch()
    run, bystander = method("die", tally=str(tally), times=deaths), method("probe", 20 + deaths)
    records = runner.run([run, bystander], "test")
    assert (records[run.id].status, len(tally.read_text())) == (status, starts)
    assert records[bystander.id].status == "finished"


def test_the_runner_keeps_no_finished_runs_arrays(runner):
    one(runner, method("large"))
    tracemalloc.start()
    records = runner.run([method("large", seed) for seed in range(1, 21)], "test")
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert sum(record.weights()["w"].nbytes for record in records.values()) == 20_000_000
    assert kept < 2_000_000


@pytest.mark.parametrize(
    ("made", "asked", "reused"),
    [
        ({}, {}, True),
        ({}, {"engine": "native", "device": "cpu"}, True),
        ({}, {"engine": "torch"}, False),
        ({}, {"device": "cuda"}, False),
        ({}, {"force": True}, False),
        ({"engine": "torch", "device": "cuda"}, {}, True),
        ({"engine": "torch", "device": "cuda"}, {"device": "cuda:1"}, True),
        ({"engine": "torch", "device": "cuda"}, {"device": "cpu"}, False),
        ({"engine": "torch"}, {"engine": "native"}, False),
    ],
)
def test_a_record_is_reused_unless_a_flag_asks_otherwise(runner, tmp_path, made, asked, reused):
    run = network()
    record = one(runner, run)
    other = Runner(tmp_path, RunnerOptions(**asked))
    other.store.put(replace(record, provenance=record.provenance | made), {}, {})
    assert bool(other.cached([run])) == reused


def test_a_record_from_before_a_fix_to_the_numerics_is_not_reused(runner, tmp_path):
    other = Runner(tmp_path)
    other.store.put(replace(one(runner, network()), numerics=0), {}, {})
    assert other.cached([network()]) == {}


def test_a_diverged_run_is_a_result_and_is_reused(runner):
    run = network(optimizer="sgd", activation="none", head="linear", lr=1e6)
    assert one(runner, run).status == "diverged"
    assert Runner(runner.store.workspace).cached([run]).keys() == {run.id}


def test_force_trains_a_run_once_however_often_it_is_asked_for(runner):
    run = method("probe", 30)
    first = one(runner, run)
    with Runner(runner.store.workspace, RunnerOptions(force=True)) as forcing:
        second, third = one(forcing, run), one(forcing, run)
    assert first.checksum != second.checksum == third.checksum == runner.store.get(run.id).checksum


def test_data_that_changed_after_planning_is_refused(runner):
    with pytest.raises(InputError, match="mnist-5k has changed"):
        one(runner, replace(network(), fingerprint="0" * 16))


def test_runs_of_one_shape_stack_and_every_gpu_gets_some():
    alike = [network(seed, lr=lr) for seed in range(3) for lr in (0.1, 0.2)]
    others = [network(batch_size=8), method("probe"), method("probe", 1)]
    assert list(map(len, stacks([*alike, *others], gpus=1))) == [6, 1, 1, 1]
    assert list(map(len, stacks(alike, gpus=4))) == [2, 2, 1, 1]
    assert list(map(len, stacks(alike, gpus=0))) == [1] * 6
    assert list(map(len, stacks([network(seed) for seed in range(300)], gpus=1))) == [150, 150]


def test_stacked_runs_each_get_their_own_record_and_their_own_pruning(runner, tmp_path):
    """`cpu:0` takes the path of a GPU: the PyTorch engine, with runs stacked."""
    trial = replace(network(optimizer="sgd", batch_size=50, validation=0.25), kind="trial")
    runs = [trial, replace(trial, seed=1, pruning=(-1.0,)), replace(trial, seed=2)]
    with Runner(tmp_path, RunnerOptions(device="cpu:0")) as stacking:
        stacked = stacking.run(runs, "stacked")
    assert [record.status for record in stacked.values()] == ["finished", "pruned", "finished"]
    for run_id, alone in runner.run(runs, "alone").items():
        record = stacked[run_id]
        assert (record.provenance["engine"], record.provenance["stack"]) == ("torch", 3)
        losses = [x.metrics["validation_loss"] for x in (record, alone)]
        assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_piped_progress_is_one_plain_line_a_minute_with_the_time_left(monkeypatch, capsys):
    clock = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: clock[0])
    with progress.ProgressDisplay("[b]study") as display:
        for clock[0], finished in ((30, 1), (60, 2), (90, 3)):
            display.show(finished, 0.5, 6, 4.2)
    assert capsys.readouterr() == ("", "[b]study: 2 of about 10 runs, about 0:03:00 left\n")
