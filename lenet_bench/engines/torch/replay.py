"""Replaying a block of steps as one CUDA graph, once the graph has shown that it does the same."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

from lenet_bench.engines.torch.devices import GRAPHS, out_of_memory
from lenet_bench.notices import warn

Capture = Callable[[Callable[[], None]], Callable[[], None]]
"""Records what a function does on the device, and gives a function that does it again."""

CHECKS = 3
"""Blocks, each with other inputs, on which a graph must match eager steps."""
TOLERANCE = 1e-3
"""How far a run may end from the eager result, as a share of how far the block moved it."""


@cache
def _capture_stream(device: int) -> torch.cuda.Stream:
    """One for good, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)


def capture_cuda_graph(work: Callable[[], None]) -> Callable[[], None]:
    stream = _capture_stream(torch.cuda.current_device())
    stream.wait_stream(torch.cuda.current_stream())
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.stream(stream):
            work()  # libraries set themselves up at a first call on a stream, which capture forbids
            try:
                with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    work()
            except RuntimeError:
                GRAPHS.failed = True
                raise
    finally:
        torch.cuda.current_stream().wait_stream(stream)
    return graph.replay


class Replay:
    """Stands in for a `block(*inputs)` that changes only `state`, in place.

    Inputs keep their shapes from call to call, and every state has the run axis first.
    """

    def __init__(self, state: Sequence[Tensor], capture: Capture) -> None:
        self._state = state
        self._capture: Capture | None = capture
        self._graph: Callable[[], None] | None = None
        self._inputs: list[Tensor] = []
        self._checked = 0

    @property
    def trusted(self) -> bool:
        return self._checked == CHECKS

    def run(self, block: Callable[..., None], *inputs: Tensor) -> None:
        if self.trusted:
            self._replay(inputs)
            return
        before = self._snapshot() if self._capture else []
        replayed = self._try_graph(block, inputs, before)
        block(*inputs)
        if replayed is None:
            return
        if all(map(_agree, before, replayed, self._state)):
            self._checked += 1
        else:
            self._give_up("the CUDA graph did not match eager steps")

    def _try_graph(
        self, block: Callable[..., None], inputs: Sequence[Tensor], before: list[Tensor]
    ) -> list[Tensor] | None:
        """The state that the graph leads to. The real one is left as it was."""
        if not self._capture:
            return None
        try:
            if not self._graph:
                self._inputs = [value.clone() for value in inputs]
                self._graph = self._capture(lambda: block(*self._inputs))
                self._restore(before)
            self._replay(inputs)
            return self._snapshot()
        except RuntimeError as error:
            if out_of_memory(error):
                raise
            reason = str(error).partition("\n")[0]
            self._give_up(f"the step could not be captured as a CUDA graph ({reason})")
            return None
        finally:
            self._restore(before)

    def _replay(self, inputs: Sequence[Tensor]) -> None:
        assert self._graph
        for static, value in zip(self._inputs, inputs, strict=True):
            static.copy_(value)
        self._graph()

    def _snapshot(self) -> list[Tensor]:
        return [value.clone() for value in self._state]

    def _restore(self, snapshot: list[Tensor]) -> None:
        for value, saved in zip(self._state, snapshot, strict=True):
            value.copy_(saved)

    def _give_up(self, reason: str) -> None:
        self._capture = self._graph = None
        warn(f"{reason}; training without it, which is slower")


def _agree(before: Tensor, replayed: Tensor, eager: Tensor) -> bool:
    """Run by run, leaving out those that have diverged."""
    moved, apart = (
        (eager - other).reshape(len(eager), -1).abs().amax(1) for other in (before, replayed)
    )
    return bool(((apart <= TOLERANCE * moved) | ~moved.isfinite()).all())
