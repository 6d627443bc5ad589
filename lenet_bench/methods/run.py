"""Runs that are no network's training. Importing this loads none of the methods."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lenet_bench.data.splits import Splits
from lenet_bench.networks.layers import Weights
from lenet_bench.results.run import Run
from lenet_bench.training.outcome import Outcome


class ParentResult(NamedTuple):
    """What a run is given of each run that it builds on."""

    settings: dict[str, Any]
    seed: int
    weights: Weights
    checksum: str = ""


class MethodRun(Run):
    """A classical method or a combination, named by `method`. Subclasses compute otherwise."""

    def compute(self, data: Splits, parents: Sequence[ParentResult], engine: str) -> Outcome:
        """Runs in a worker."""
        from lenet_bench.methods.compute import compute

        return compute(self, data, parents)
