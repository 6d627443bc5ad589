"""A claim's metric, measured on one record."""

from math import nan

import numpy as np
from numpy.typing import NDArray

from lenet_bench.analysis.rejection import rejection_for_error
from lenet_bench.papers.claims import Claim
from lenet_bench.results.record import Record

_GRID = np.linspace(0, 0.2, 21)
"""The shares of patterns that each of the first two thresholds is tried at refusing."""


def measure(claim: Claim, record: Record) -> float:
    """NaN where the run has no such figure, as for a pass after it diverged."""
    if claim.epoch:
        reached = len(record.curves) >= claim.epoch
        return record.curves[claim.epoch - 1][claim.metric] if reached else nan
    match claim.metric:
        case "running_error":
            return record.curves[-1]["running_error"]
        case "test_mse" | "train_mse":
            return 2 * _half_mse(record, claim.metric)
        case "test_half_mse" | "train_half_mse":
            return _half_mse(record, claim.metric)
        case "rejected_for_1":
            return rejection_for_error(*_scored(record), 1)
        case "rejected_for_0.5":
            return rejection_for_error(*_scored(record), 0.5)
        case "rejected_for_1_by_three":
            return rejection_by_three_thresholds(*_scored(record), 1)
        case "multiply_adds":
            return record.metrics["connections"] / 1000
        case "memory":
            return record.metrics["parameters"] / 1000
    return record.metrics[claim.metric]


def rejection_by_three_thresholds(scores: NDArray, labels: NDArray, error: float) -> float:
    """The least percentage to refuse, by the 1990 paper's rule, for `error` percent wrong.

    A pattern is accepted if its top output is above t1, its second is below t2, and the gap
    between them is above td. The first two are searched on a grid, and td exactly.
    """
    second, top = np.sort(scores, axis=1)[:, -2:].T
    most_accepted = 0.0
    for t1 in np.quantile(top, _GRID):
        for t2 in np.quantile(second, 1 - _GRID):
            passed = (top >= t1) & (second <= t2)
            if passed.sum() > most_accepted:
                refused = rejection_for_error(scores[passed], labels[passed], error)
                most_accepted = max(most_accepted, passed.sum() * (1 - refused / 100))
    return 100 * (1 - most_accepted / len(labels))


def _half_mse(record: Record, metric: str) -> float:
    """The loss is `loss_scale` times half the sum of squares over the outputs."""
    loss = record.metrics[f"{metric.partition('_')[0]}_loss"]
    return loss / record.settings["loss_scale"] / len(record.classes)


def _scored(record: Record) -> tuple[NDArray, NDArray]:
    arrays = record.arrays()
    return arrays["test_scores"], arrays["test_labels"]
