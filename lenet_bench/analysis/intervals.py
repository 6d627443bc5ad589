"""Student's t intervals: over seeds alone, and over seeds and test examples together.

More seeds do not remove the luck of one test set. A table of paired differences, seeds by
examples, is a two-way random-effects layout, whose mean has the variance
(MS_seed + max(MS_example − MS_residual, 0)) / (seeds × examples). A few seeds or a few
disagreements can make that far too small, so the wide interval also holds the one over seeds alone
and the one over examples alone, and p is the largest of the three tests'.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from math import exp, inf, isfinite, log, nan, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtr, stdtr, stdtrit

_POWER = 0.8
_ROUNDING = 1e-9


class _Luck(NamedTuple):
    """What the choice of examples does to a mean."""

    variance: float = 0
    """Over examples alone: MS_example / (seeds × examples)."""
    residual: float = 0
    """The part of that which more seeds would average away."""
    df: float = inf
    skew: float = 0
    """The third cumulant."""
    step: float = 0
    """How far one example can move the mean."""


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, and how sure it is. What cannot be known is NaN."""

    n: int
    mean: float
    sd: float
    """Between seeds."""
    luck: _Luck = field(default_factory=_Luck)
    signs: tuple[int, int] | None = None
    """Where t does not apply: how many seeds count as below zero, and as above it."""
    bounded: tuple[bool, bool] = (True, True)
    """Whether the true values can be no lower, and no higher, than those that were seen."""

    @cached_property
    def wide_error(self) -> float:
        """The standard error over seeds and examples."""
        return sqrt(max(self._tests(1)[1][0], self.luck.variance))

    @property
    def size(self) -> float:
        """The mean, unless the true one could be nearer to zero or beyond it."""
        sure = all(self.bounded) or (self.sign * self.mean > 0 and self.bounded[self.mean < 0])
        return self.mean if sure else nan

    @property
    def sign(self) -> int:
        """The side of zero on which the seeds lie."""
        return int(np.sign(self.signs[1] - self.signs[0] if self.signs else self.mean))

    @cached_property
    def p(self) -> float:
        """Two-sided, against a mean of zero."""
        if self.n < 2:
            return nan
        if self.signs:
            return min(2 * float(bdtr(min(self.signs), sum(self.signs), 0.5)), 1)
        size = abs(self.mean)
        tails = [
            float(stdtr(df, -size / sqrt(variance + growth * size)))
            for variance, df, growth in self._tests(-self.sign)
            if variance + growth * size
        ]
        unseen = exp(-size / self.luck.step) if self.luck.step else 0
        return min(2 * max(unseen, *tails, 0), 1)

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The t interval over seeds."""
        reach = _distance(confidence, *self._tests(1)[0])
        return self._ends(reach, reach)

    def wide_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The interval over seeds and examples."""
        return self._ends(self.reach(confidence, -1), self.reach(confidence, 1))

    def within(self, margin: float, confidence: float) -> bool:
        low, high = self.wide_interval(confidence)
        return -margin < low and high < margin

    def with_seeds(self, n: int) -> "Estimate":
        """What `n` seeds would give, if the mean and the variances stayed as they are."""
        luck, share = self.luck, self.n / n
        variance = max(luck.variance - luck.residual, 0) + luck.residual * share
        skew = luck.skew * min(variance / luck.variance, 1) if luck.variance else 0
        luck = luck._replace(variance=variance, residual=luck.residual * share, skew=skew)
        signs = self.signs and (round(self.signs[0] / share), round(self.signs[1] / share))
        return replace(self, n=n, luck=luck, signs=signs)

    def reach(self, confidence: float, side: int) -> float:
        """From the mean to the wide interval's lower (−1) or upper (1) end."""
        unseen = -log((1 - confidence) / 2) * self.luck.step  # the rule of three
        return max(*(_distance(confidence, *test) for test in self._tests(side)), unseen)

    def detectable(self, alpha: float) -> float:
        """The true effect that a test at level `alpha` would have found four times in five."""
        if not all(self.bounded):
            return nan
        reach = min(self.reach(1 - alpha, side) for side in (-1, 1))
        return reach + float(stdtrit(self._tests(1)[1][1], _POWER)) * self.wide_error or nan

    def _ends(self, down: float, up: float) -> tuple[float, float]:
        low, high = self.bounded
        return self.mean - down if low else nan, self.mean + up if high else nan

    def _tests(self, side: int) -> list[tuple[float, float, float]]:
        """Over seeds, both and examples: the variance, its degrees of freedom, and its growth.

        A count's variance rises with its mean, so as in Wilson's interval the variance over
        examples grows with the distance towards `side`: by the skew, with one example to spare.
        """
        luck, seeds, df = self.luck, self.sd**2 / max(self.n, 1), max(self.n - 1, 1)
        both, unsureness = seeds, seeds**2 / df
        if luck.variance > luck.residual:
            both += luck.variance - luck.residual
            unsureness += (luck.variance**2 + luck.residual**2 / df) / luck.df
        growth = max(side * luck.skew + luck.step**3, 0) / (luck.variance + luck.step**2 or 1)
        satterthwaite = max(both**2 / unsureness, df) if unsureness else inf
        return [(seeds, df, 0), (both, satterthwaite, 0), (luck.variance, luck.df, growth)]


def _distance(confidence: float, variance: float, df: float, growth: float) -> float:
    square = float(stdtrit(df, (1 + confidence) / 2)) ** 2
    lean = square * growth / 2
    return lean + sqrt(lean**2 + square * variance)


def t_interval(values: ArrayLike, confidence: float = 0.95) -> tuple[float, float]:
    """(low, high) for the mean of `values`; NaN for fewer than two, or if one is not finite."""
    return estimate(values).interval(confidence)


def estimate(
    by_seed: ArrayLike,
    by_example: Iterable[NDArray] = (),
    step: float = 0,
    groups: Iterable[NDArray | None] = (),
) -> Estimate:
    """The mean of one value for each seed.

    `by_example` has a table, seeds by examples, for each separate set of examples; the tables' row
    means add up to `by_seed`. `step` is the most that an example which was not drawn could hold.
    `groups` may give each table's examples a group, which then counts as one example.
    """
    values = np.asarray(by_seed, np.float64)
    n = len(values)
    with np.errstate(invalid="ignore"):
        mean = float(values.mean()) if n else nan
    if n < 2 or not isfinite(mean):
        return Estimate(n, mean, nan, signs=(int((values < 0).sum()), int((values > 0).sum())))
    noise = _ROUNDING * max(float(np.abs(values).max()), 1e-3)
    mean = mean if abs(mean) > noise else 0.0
    sd = float(values.std(ddof=1)) if np.ptp(values) > noise else 0.0
    luck = _luck((_by_group(*x) for x in zip_longest(by_example, groups)), step)
    if sd or luck.step or sqrt(luck.variance) > noise:
        return Estimate(n, mean, sd, luck)
    return Estimate(n, mean, 0.0, signs=(n * (mean < 0), n * (mean > 0)))


def censored(by_seed: ArrayLike, lower: ArrayLike, higher: ArrayLike) -> Estimate:
    """As `estimate`, where some seeds' true values may be `lower` or `higher` than those given.

    Such values can only understate a difference on their own side of zero. Any other difference
    is left to the sign test, in which a seed of unknown sign counts against it.
    """
    values, lower, higher = np.asarray(by_seed), np.asarray(lower, bool), np.asarray(higher, bool)
    seen, bounded = estimate(values), (not lower.any(), not higher.any())
    if (seen.mean > 0 and bounded[0]) or (seen.mean < 0 and bounded[1]):
        return replace(seen, bounded=bounded)
    below = int((~higher & ((values < 0) | (lower & (values == 0)))).sum())
    above = int((~lower & ((values > 0) | (higher & (values == 0)))).sum())
    n, most = seen.n, max(below, above)
    signs = (0, 0) if 2 * most <= n else (most, n - most) if below > above else (n - most, most)
    return replace(seen, signs=signs, bounded=bounded)


def _by_group(table: NDArray, groups: NDArray | None) -> tuple[NDArray, float]:
    """A column for each group, with the same row means; and how many equal groups they are worth.

    The count is Kish's: a few large groups are few, however many stray images lie beside them.
    """
    if groups is None:
        return table, table.shape[1]
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = table.mean(axis=1, keepdims=True)
    sums = np.stack([np.bincount(group, row) for row in table - means])
    return means + sums / sizes.mean(), sizes.sum() ** 2 / np.square(sizes).sum()


def _luck(tables: Iterable[tuple[NDArray, float]], step: float) -> _Luck:
    variance = residual = unsureness = skew = largest = 0.0
    for table, count in tables:
        n, m = table.shape
        largest = max(largest, step / count)
        if count < 2:
            continue
        seeds = table.mean(axis=1)
        examples = table.mean(axis=0) - seeds.mean()
        spread = float(np.square(examples).sum())
        rest = float(np.einsum("ij,ij", table, table) - m * np.square(seeds).sum() - n * spread)
        divisor = m * m * (count - 1) / count
        variance += spread / divisor
        residual += max(rest, 0) / ((n - 1) * n * divisor)
        unsureness += (spread / divisor) ** 2 / (count - 1)
        skew += float((np.square(examples) * examples).sum()) / m**3
    return _Luck(variance, residual, variance**2 / unsureness if unsureness else inf, skew, largest)
