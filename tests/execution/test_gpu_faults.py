"""Cards that fail, simulated: `cpu:0` and `cpu:1` take the path of a GPU, and workers are fakes."""

import threading
from types import SimpleNamespace

import pytest

from lenet_bench.engines.torch.devices import Graphs
from lenet_bench.errors import InputError
from lenet_bench.execution import executors, runner, worker
from lenet_bench.execution.runner import Runner, RunnerOptions
from lenet_bench.processes import ProcessLost
from tests.execution.test_runner import network


class Ended(BaseException):
    """Stands for `os._exit`."""


class Machine:
    """`mishap(task, process)` comes before each training, and may spoil the process."""

    def __init__(self, monkeypatch, cards, mishap, broken=()):
        self.ended, self.process, self.tasks = 0, None, []
        machine, results, one_at_a_time = self, worker._results, threading.Lock()

        class Child:
            def __init__(self):
                self.process = SimpleNamespace(stuck=False, graphs=Graphs())

            def call(self, function, *arguments, listen=None):
                with one_at_a_time:
                    machine.process = self.process
                    monkeypatch.setattr(worker, "GRAPHS", self.process.graphs)
                    try:
                        return function(*arguments, *([listen] if listen else []))
                    except Ended:
                        machine.ended += 1
                        self.__init__()
                        raise ProcessLost("the process ended") from None

            def close(self):
                pass

        def end(status):
            raise Ended

        def fault(device):
            return "CUDA error" if device in broken or self.process.stuck else None

        def trained(task, *more):
            self.tasks.append(task)
            mishap(task, self.process)
            if fault(task.device):
                raise RuntimeError("CUDA error: an illegal memory access was encountered")
            return results(task, *more)

        monkeypatch.setattr(executors, "Child", Child)
        monkeypatch.setattr(runner, "choose_gpus", lambda *_: cards)
        monkeypatch.setattr(worker, "os", SimpleNamespace(_exit=end))
        monkeypatch.setattr(worker, "_results", trained)
        monkeypatch.setattr(worker, "_one_thread", lambda engine: None)
        for module in (executors, worker):
            monkeypatch.setattr(module, "device_fault", fault)

    def run(self, folder, device="auto"):
        """Three stacks of two runs."""
        shapes = [{"batch_size": size, "train_size": 20, "epochs": 1} for size in (8, 9, 10)]
        runs = [network(seed, **shape) for shape in shapes for seed in range(2)]
        with Runner(folder, RunnerOptions(workers=1, device=device)) as running:
            return list(running.run(runs, "faults").values())


def statuses(records):
    return {record.status for record in records}


def test_a_sticky_error_replaces_the_process_and_loses_no_run(monkeypatch, tmp_path):
    def mishap(task, process):
        process.stuck |= not machine.ended

    machine = Machine(monkeypatch, ["cpu:0"], mishap)
    assert statuses(machine.run(tmp_path)) == {"finished"} and machine.ended == 1


@pytest.mark.parametrize("then_raises", [False, True])
def test_a_process_that_failed_a_capture_takes_no_other_task(monkeypatch, tmp_path, then_raises):
    def mishap(task, process):
        assert not process.graphs.failed
        process.graphs.failed = task.graphs
        if then_raises and task.graphs:
            raise RuntimeError("Offset increment outside graph capture encountered unexpectedly")

    machine = Machine(monkeypatch, ["cpu:0"], mishap)
    assert statuses(machine.run(tmp_path)) == {"finished"} and machine.ended == 3


def test_a_runs_own_error_costs_neither_the_process_nor_the_card(monkeypatch, tmp_path):
    def mishap(task, process):
        if task.runs[0].recipe.batch_size == 8:
            raise ValueError("mine")

    machine = Machine(monkeypatch, ["cpu:0"], mishap)
    assert [r.status for r in machine.run(tmp_path)] == ["failed"] * 2 + ["finished"] * 4
    assert not machine.ended


def test_a_bad_card_is_dropped_and_the_other_takes_its_runs(monkeypatch, tmp_path, capsys):
    machine = Machine(monkeypatch, ["cpu:0", "cpu:1"], lambda *_: None, broken=["cpu:0"])
    assert statuses(machine.run(tmp_path)) == {"finished"}
    assert [task.device for task in machine.tasks].count("cpu:0") == 1
    assert "cpu:0 does not work (CUDA error)" in capsys.readouterr().err


def test_with_no_card_left_auto_takes_the_cpu_and_a_named_device_stops(monkeypatch, tmp_path):
    cards = ["cpu:0", "cpu:1"]
    machine = Machine(monkeypatch, cards, lambda *_: None, broken=cards)
    with pytest.raises(InputError, match="--device cpu:0 does not work"):
        machine.run(tmp_path, "cpu:0")
    records = machine.run(tmp_path)
    assert {(r.status, r.provenance["engine"]) for r in records} == {("finished", "native")}
