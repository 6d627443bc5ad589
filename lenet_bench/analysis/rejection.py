"""Error against rejection: how much less often a classifier errs if it may refuse to answer."""

import numpy as np
from numpy.typing import NDArray

from lenet_bench.training.outcome import predictions


def rejection_curve(scores: NDArray, labels: NDArray) -> tuple[NDArray, NDArray]:
    """(percent refused, percent wrong among the rest) for every threshold, from refusing none.

    As in the papers, an example is refused when the gap between its top two scores is small.
    Examples with equal gaps go together, as no threshold can part them.
    """
    guesses = predictions(scores)
    with np.errstate(invalid="ignore"):
        second, first = np.sort(scores.astype(np.float64), axis=1)[:, -2:].T
        gaps = np.where(guesses < 0, -1.0, first - second)
    order = np.argsort(gaps)
    still_wrong = np.cumsum((guesses != labels)[order][::-1])[::-1]
    _, refused = np.unique(gaps[order], return_index=True)
    return 100 * refused / len(labels), 100 * still_wrong[refused] / (len(labels) - refused)


def rejection_for_error(scores: NDArray, labels: NDArray, error: float) -> float:
    """The least percentage to refuse for at most `error` percent wrong among the rest."""
    refused, errors = rejection_curve(scores, labels)
    enough = refused[errors <= error]
    return float(enough[0]) if len(enough) else 100.0
