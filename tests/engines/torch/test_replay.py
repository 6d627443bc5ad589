"""A tape of PyTorch's operations stands in for a CUDA graph. Like a graph, it repeats them on the
same memory with the same constants, runs no Python of ours, and refuses to read a value back."""

from unittest.mock import MagicMock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lenet_bench.engines.torch import replay
from lenet_bench.engines.torch.devices import Graphs, free_memory
from lenet_bench.engines.torch.engine import block_steps
from lenet_bench.engines.torch.replay import CHECKS, Replay
from tests.engines.torch.stacked import (
    RECIPES,
    assert_same_weights,
    engine_of,
    images_for,
    one_epoch,
)


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if torch.Tag.data_dependent_output in function.tags:
            raise RuntimeError("operation not permitted when stream is capturing")
        result = function(*args, **(kwargs or {}))
        if not function.is_view:
            self.operations.append((function, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for function, args, kwargs, result in self.operations:
            again = function(*args, **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(again), strict=True):
                if old is not new:
                    old.copy_(new)


def taped(work):
    with Tape() as tape:
        work()
    return tape.replay


def trained(recipe, device="cpu", stack=2, **options):
    """Two epochs of two whole blocks and a short batch, so the last block is only replayed."""
    runs = [(recipe, seed) for seed in range(stack)]
    count = 2 * block_steps(recipe.batch_size) * recipe.batch_size + 1
    engine = engine_of(runs, images_for(recipe, count), device, torch.float32, **options)
    tallies = [one_epoch(engine, runs, count, epoch) for epoch in range(2)]
    return engine, [(t.loss.tolist(), t.mistakes.tolist()) for t in tallies]


@pytest.mark.parametrize("name", RECIPES)
def test_replayed_training_equals_eager_training(name, capsys):
    replayed, tallies = trained(RECIPES[name], capture=taped)
    eager, eager_tallies = trained(RECIPES[name])
    assert replayed.replay.trusted and not capsys.readouterr().err
    assert tallies == eager_tallies
    for place in range(2):
        assert_same_weights(replayed.weights(place), eager.weights(place))


@pytest.mark.gpu
@pytest.mark.parametrize("stack", [1, 3])
@pytest.mark.parametrize("name", RECIPES)
def test_a_real_cuda_graph_is_trusted_and_equals_eager_training(name, stack, capsys):
    replayed, _ = trained(RECIPES[name], "cuda", stack)
    assert replayed.replay.trusted, capsys.readouterr().err
    eager, _ = trained(RECIPES[name], "cuda", stack, capture=lambda work: work)
    assert_same_weights(replayed.weights(stack - 1), eager.weights(stack - 1), 1e-6)


def sums(capture, block, start=(0.0, 0.0)):
    """Add 1 to 6 to two runs' totals, a block at a time."""
    total = torch.tensor(start)
    replayer = Replay([total], capture)
    for value in range(1, 7):
        replayer.run(lambda x: block(total, x), torch.full((2,), float(value)))
    return total.tolist(), replayer.trusted


def test_a_trusted_graph_runs_in_place_of_the_python_step():
    calls = []
    assert sums(taped, lambda total, x: calls.append(total.add_(x))) == ([21, 21], True)
    assert len(calls) == 1 + CHECKS


def test_a_graph_that_does_nothing_gives_a_warning_and_the_eager_result(capsys):
    assert sums(lambda work: lambda: None, torch.Tensor.add_) == ([21, 21], False)
    assert capsys.readouterr().err.count("the CUDA graph did not match eager steps") == 1


def test_a_graph_that_has_frozen_a_changing_value_is_caught_on_a_later_block(capsys):
    values = iter([1, 1, 2, 3, 4, 5, 6])  # the first is the capture's
    assert sums(taped, lambda total, x: total.add_(next(values))) == ([21, 21], False)
    assert "did not match" in capsys.readouterr().err


def test_a_step_that_cannot_be_captured_gives_a_warning_and_the_eager_result(capsys):
    def block(total, x):
        total.add_(x / 2).add_(x[0].item() / 2)

    assert sums(taped, block) == ([21, 21], False)
    assert "could not be captured as a CUDA graph (operation not" in capsys.readouterr().err


def test_a_diverged_run_does_not_discredit_a_graph_but_a_graphs_own_nan_does(capsys):
    (first, _), trusted = sums(taped, torch.Tensor.add_, (0.0, torch.nan))
    assert (first, trusted) == (21, True)
    total = torch.zeros(2)
    Replay([total], lambda work: lambda: total.fill_(torch.nan)).run(total.add_, torch.ones(2))
    assert total.tolist() == [1, 1] and "did not match" in capsys.readouterr().err


@pytest.fixture
def cuda(monkeypatch):
    """A mock of `torch.cuda`, in a process that has captured nothing."""
    mock = MagicMock()
    monkeypatch.setattr(replay, "torch", MagicMock(cuda=mock))
    monkeypatch.setattr(replay, "GRAPHS", Graphs())
    yield mock
    replay._capture_stream.cache_clear()


def test_all_captures_on_a_card_share_one_stream(cuda):
    for card in (0, 0, 1, 0, 1):
        cuda.current_device.return_value = card
        replay.capture_cuda_graph(lambda: None)
    assert [call.args for call in cuda.Stream.call_args_list] == [(0,), (1,)]
    assert not replay.GRAPHS.failed


def test_a_failed_capture_marks_the_process(cuda):
    cuda.graph.side_effect = RuntimeError("operation not permitted when stream is capturing")
    with pytest.raises(RuntimeError):
        replay.capture_cuda_graph(lambda: None)
    assert replay.GRAPHS.failed


@pytest.mark.gpu
def test_memory_does_not_grow_from_stack_to_stack():
    held = []
    for _ in range(4):
        trained(RECIPES["adam"], "cuda")
        free_memory("cuda")
        held.append(torch.cuda.memory_allocated())
    assert held[3] <= held[1]


def test_running_out_of_memory_in_capture_is_left_to_shrink_the_stack():
    def capture(work):
        raise torch.OutOfMemoryError("CUDA out of memory")

    with pytest.raises(torch.OutOfMemoryError):
        sums(capture, torch.Tensor.add_)


@pytest.mark.parametrize("stack", [1, 3])
@pytest.mark.parametrize("name", RECIPES)
def test_a_block_of_steps_reads_nothing_back_and_uses_no_cpu_tensor(name, stack):
    """Meta tensors have no values, so a host synchronisation raises."""
    recipe = RECIPES[name]
    engine = engine_of([(recipe, 0)] * stack, images_for(recipe, 2), "meta", torch.float32)
    factors = {"adam": 2, "adamw": 3}.get(name, 1)
    with Tape() as tape:
        engine.train_block(
            torch.zeros(stack, recipe.batch_size, dtype=torch.int64, device="meta"),
            torch.zeros(1, factors, stack, 1, device="meta"),
            torch.zeros(2, stack, dtype=torch.int64, device="meta"),
        )
    tensors = [x for x in tree_leaves(tape.operations) if isinstance(x, torch.Tensor)]
    assert {tensor.device.type for tensor in tensors} == {"meta"}


def test_a_step_takes_as_many_operations_for_many_runs_as_for_two():
    def operations(stack):
        runs = [(RECIPES["sdlm"], 0)] * stack
        engine = engine_of(runs, images_for(RECIPES["sdlm"], 2))
        zeros = torch.zeros(2, stack, dtype=torch.int64)
        with Tape() as tape:
            engine.train_block(zeros.view(stack, 2), torch.zeros(2, 1, stack, 1), zeros)
        return [function for function, *_ in tape.operations]

    assert operations(2) == operations(9)
