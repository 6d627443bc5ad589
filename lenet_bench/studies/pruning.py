"""When a trial stops early, decided before it starts.

Optuna's pruners ask the study after every epoch, so their answers depend on which trials happen to
have finished. These draw on earlier batches only and give one threshold an epoch, which travels
with the trial. They differ from Optuna's in judging the current epoch, not the best so far.
"""

from collections.abc import Sequence
from math import ceil
from statistics import median

from lenet_bench.studies.plan import Pruner

Errors = Sequence[float]
"""A trial's validation error after each epoch that it ran."""

_EVIDENCE = 3
"""The fewest earlier trials that can set a threshold."""
_WARM_UP = 0.25
"""The share of its epochs before which the median rule stops no trial."""
_REDUCTION = 3
"""Hyperband's η: each rung is this much longer than the last, and keeps one trial in as many."""


def thresholds(
    pruner: Pruner, number: int, epochs: int, complete: Sequence[Errors], pruned: Sequence[Errors]
) -> tuple[float | None, ...]:
    """For each epoch, the validation error above which trial `number` stops, if any."""
    limits: dict[int, float] = {}
    if pruner == "median":
        for epoch in range(ceil(epochs * _WARM_UP), epochs):
            if errors := _errors_at(epoch, complete):
                limits[epoch] = median(errors)
    elif pruner == "hyperband":
        for epoch in _rungs(number, epochs):
            if errors := _errors_at(epoch, [*complete, *pruned]):
                limits[epoch] = errors[ceil(len(errors) / _REDUCTION) - 1]
    return tuple(limits.get(epoch) for epoch in range(1, max(limits, default=0) + 1))


def _errors_at(epoch: int, curves: Sequence[Errors]) -> list[float]:
    errors = sorted(curve[epoch - 1] for curve in curves if len(curve) >= epoch)
    return errors if len(errors) >= _EVIDENCE else []


def _rungs(number: int, epochs: int) -> list[int]:
    """The epochs at which a trial is judged (Li et al. 2018, Hyperband).

    Trials take the brackets in turn. Each bracket skips one more of the early rungs, and the last
    skips them all, so a slow starter has its chance. Brackets have the sizes of the paper.
    """
    rungs: list[int] = []
    while epochs > 1:
        epochs = max(round(epochs / _REDUCTION), 1)
        rungs.insert(0, epochs)
    count = len(rungs)
    turns = sorted(
        (turn / size, skipped)
        for skipped in range(count + 1)
        for size in [ceil((count + 1) * _REDUCTION ** (count - skipped) / (count - skipped + 1))]
        for turn in range(size)
    )
    return rungs[turns[number % len(turns)][1] :]
