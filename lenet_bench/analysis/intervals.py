"""Student's t intervals: over seeds alone, and over seeds and test examples together.

More seeds do not remove the luck of one test set. A table of paired differences, seeds by
examples, is a two-way random-effects layout, whose mean has the variance
(MS_seed + max(MS_example − MS_residual, 0)) / (seeds × examples).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import isfinite, nan, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtr, stdtr, stdtrit

_POWER = 0.8
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, and how sure it is. What cannot be known is NaN."""

    n: int
    mean: float
    sd: float
    """Between seeds."""
    wide_error: float
    """The standard error over seeds and examples."""
    wide_df: float
    p: float
    """Two-sided, against a mean of zero."""
    sign: int
    """The side of zero on which the seeds lie."""

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The t interval over seeds."""
        reach = self._seed_reach(confidence)
        return self.mean - reach, self.mean + reach

    def wide_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The interval over seeds and examples. It always holds the one over seeds."""
        reach = self._wide_reach(confidence)
        return self.mean - reach, self.mean + reach

    def detectable(self, alpha: float) -> float:
        """The true effect that a test at level `alpha` would have found four times in five."""
        if not self.wide_error > 0:
            return nan
        return self._wide_reach(1 - alpha) + float(stdtrit(self.wide_df, _POWER)) * self.wide_error

    def _seed_reach(self, confidence: float) -> float:
        return float(stdtrit(self.n - 1, (1 + confidence) / 2)) * self.sd / sqrt(self.n or 1)

    def _wide_reach(self, confidence: float) -> float:
        reach = float(stdtrit(self.wide_df, (1 + confidence) / 2)) * self.wide_error
        return max(reach, self._seed_reach(confidence))


def t_interval(values: ArrayLike, confidence: float = 0.95) -> tuple[float, float]:
    """(low, high) for the mean of `values`; NaN for fewer than two, or if one is not finite."""
    return estimate(values).interval(confidence)


def estimate(by_seed: ArrayLike, by_example: Iterable[NDArray] = ()) -> Estimate:
    """The mean of one value for each seed.

    `by_example` has a table, seeds by examples, for each separate set of examples; the tables' row
    means add up to `by_seed`.
    """
    values = np.asarray(by_seed, np.float64)
    n = len(values)
    with np.errstate(invalid="ignore"):
        mean = float(values.mean()) if n else nan
    if n < 2:
        return Estimate(n, mean, nan, nan, nan, nan, 0)
    if not isfinite(mean):
        return Estimate(n, mean, nan, nan, nan, *_sign_test(values))

    noise = _ROUNDING * max(float(np.abs(values).max()), 1e-3)
    mean = mean if abs(mean) > noise else 0.0
    sd = float(values.std(ddof=1)) if np.ptp(values) > noise else 0.0
    variance = sd**2 / n
    unsureness = variance**2 / (n - 1)
    for table in by_example:
        extra, extra_unsureness = _example_variance(table, seeds_tie=not sd)
        variance += extra
        unsureness += extra_unsureness
    if sqrt(variance) <= noise:
        return Estimate(n, mean, 0.0, 0.0, n - 1, *_sign_test(np.full(n, mean)))

    # Satterthwaite's degrees of freedom soar when a few seeds happen to agree, so the seeds must
    # pass their own t test too.
    df = max(variance**2 / unsureness, n - 1) if unsureness else np.inf
    p = 2 * stdtr(df, -abs(mean) / sqrt(variance))
    if sd:
        p = max(p, 2 * stdtr(n - 1, -abs(mean) / sd * sqrt(n)))
    return Estimate(n, mean, sd, sqrt(variance), df, float(p), int(np.sign(mean)))


def _example_variance(table: NDArray, seeds_tie: bool) -> tuple[float, float]:
    """What the choice of examples adds to the variance, and to Satterthwaite's denominator."""
    n, m = table.shape
    if m < 2:
        return 0.0, 0.0
    centred = table - table.mean(axis=1, keepdims=True)
    examples = centred.mean(axis=0)
    centred -= examples
    ms_example = n * float(np.square(examples).sum()) / (m - 1)
    ms_residual = float(np.einsum("ij,ij", centred, centred)) / ((n - 1) * (m - 1))
    if seeds_tie:
        # Counts of mistakes can tie by luck. MS_seed is then 0, yet its expectation is at least
        # MS_residual's, which stands in for it.
        variance = max(ms_example, ms_residual) / (n * m)
        return variance, variance**2 / (m - 1)
    if ms_example <= ms_residual:
        return 0.0, 0.0
    unsureness = ms_example**2 / (m - 1) + ms_residual**2 / ((n - 1) * (m - 1))
    return (ms_example - ms_residual) / (n * m), unsureness / (n * m) ** 2


def _sign_test(values: NDArray) -> tuple[float, int]:
    """The exact sign test, for where t is undefined: no variance, or an infinite value."""
    above, below = int((values > 0).sum()), int((values < 0).sum())
    if above == below:
        return 1.0, 0
    return 2 * float(bdtr(min(above, below), above + below, 0.5)), 1 if above > below else -1
