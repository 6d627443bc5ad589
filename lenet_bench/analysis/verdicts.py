"""From estimates to verdicts, with Holm's correction for the number of questions asked."""

from math import nan, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from lenet_bench.analysis.intervals import Estimate

ALPHA = 0.05
_SEED_COUNTS = (5, 10, 20, 40, 80, 160, 320, 640)


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's step-down adjustment. A NaN is no test: it stays NaN and costs the others nothing."""
    p = np.asarray(p_values, np.float64)
    tests = int(np.isfinite(p).sum())
    order = np.argsort(p)[:tests]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(tests, 0, -1)), 1)
    return adjusted


def next_level(adjusted: NDArray[np.float64]) -> float:
    """The p-value below which one more of these tests would pass Holm's correction."""
    return ALPHA / max(int((adjusted >= ALPHA).sum()), 1)


def verdict(difference: Estimate, p_holm: float, margin: float) -> str | None:
    """What a difference between two unlike recipes shows. Less is better, for every metric."""
    if difference.n < 2:
        return None
    if p_holm < ALPHA:
        return "better" if difference.sign < 0 else "worse"
    return "equivalent" if difference.within(margin, 1 - 2 * ALPHA) else "inconclusive"


def seeds_needed(difference: Estimate, alpha: float, margin: float) -> float:
    """How many seeds in all would give a verdict two times in three; NaN if none would."""
    counts = (n for n in _SEED_COUNTS if n >= 1.5 * difference.n)
    return next(
        (n for n in counts if chance_of_verdict(difference, n, alpha, margin) >= 2 / 3), nan
    )


def supported_margin(difference: Estimate, alpha: float) -> float:
    """The least margin at which, given seeds enough, these examples would decide any difference.

    NaN if the seeds would even then be the greater doubt.
    """
    then = difference.with_seeds(max(_SEED_COUNTS[-1], difference.n))
    if not 2 * then.sd**2 / then.n < max(then.wide_error, then.luck.step) ** 2:
        return nan
    return sum(_reaches(then, alpha))


def chance_of_verdict(now: Estimate, seeds: int, alpha: float, margin: float) -> float:
    """With so many seeds in all, allowing for how far the further ones may move the mean."""
    then = now.with_seeds(seeds)
    if now.signs or not all(now.bounded):
        return float(then.p < alpha)
    to_win, to_tie = _reaches(then, alpha)
    drift = max(now.sd * sqrt(1 / now.n - 1 / seeds), 1e-12)
    gap = np.array([min(max(margin - to_tie, 0), to_win), to_win])
    undecided = np.diff(ndtr((gap - now.mean) / drift) + ndtr((gap + now.mean) / drift))
    return 1 - undecided.item()


def _reaches(difference: Estimate, alpha: float) -> tuple[float, float]:
    """How far a mean must lie from zero to win, and from the margin to tie."""
    side = difference.sign or 1
    return difference.reach(1 - alpha, -side), difference.reach(1 - 2 * ALPHA, side)
