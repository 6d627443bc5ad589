"""From estimates to verdicts, with Holm's correction for the number of questions asked."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenet_bench.analysis.intervals import Estimate

ALPHA = 0.05


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's step-down adjustment. A NaN is no test: it stays NaN and costs the others nothing."""
    p = np.asarray(p_values, np.float64)
    tests = int(np.isfinite(p).sum())
    order = np.argsort(p)[:tests]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(tests, 0, -1)), 1)
    return adjusted


def verdict(difference: Estimate, p_holm: float, margin: float) -> str | None:
    """What a difference between two unlike recipes shows. Less is better, for every metric."""
    if difference.n < 2:
        return None
    if p_holm < ALPHA:
        return "better" if difference.sign < 0 else "worse"
    low, high = difference.wide_interval(1 - 2 * ALPHA)
    return "equivalent" if -margin < low and high < margin else "inconclusive"
