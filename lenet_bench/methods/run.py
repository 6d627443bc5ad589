"""Runs that are no network's training. Importing this loads none of the methods."""

from collections.abc import Sequence

from lenet_bench.data.splits import Splits
from lenet_bench.methods.classifier import ParentResult
from lenet_bench.results.run import Run
from lenet_bench.training.outcome import Outcome


class MethodRun(Run):
    """A classical method or a combination, named by `method`. Subclasses compute otherwise."""

    def compute(self, data: Splits, parents: Sequence[ParentResult], engine: str) -> Outcome:
        """Called in a worker. Only then are the methods imported, with scikit-learn and Numba."""
        from lenet_bench.methods.compute import compute

        return compute(self, data, parents)
