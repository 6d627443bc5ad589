"""Contrasts, measured and judged: the rows of comparisons.csv and effects.csv."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import isfinite, nan
from typing import Any

import numpy as np
import pandas as pd

from lenet_bench.analysis.contrasts import Contrast
from lenet_bench.analysis.intervals import Estimate, censored, estimate
from lenet_bench.analysis.measurements import Sample
from lenet_bench.analysis.verdicts import (
    ALPHA,
    holm,
    next_level,
    seeds_needed,
    supported_margin,
    verdict,
)
from lenet_bench.studies.plan import Plan

_INTERVALS = ("difference", "ci_low", "ci_high", "wide_low", "wide_high")
_OUTLOOK = ("seeds_needed", "supported_margin")
_JUDGEMENT = ("p", "p_holm", "verdict", "detectable", "note")
COLUMNS = ("baseline", "n", *_INTERVALS, *_JUDGEMENT, "images", *_OUTLOOK)

UNPAIRED = "measured on different examples, so not paired by example"
NO_SPREAD = "no variance, so p is from the sign test"
INFINITE = "a loss is not finite, so p is from the sign test"
UNLIKE = "the losses are defined differently, so they do not compare"
CENSORED = "some runs never reached the target"


@dataclass(frozen=True)
class Difference:
    estimate: Estimate
    identical: bool
    limit: float
    """The largest size that it can have."""
    images: int | None
    """Where its sides have different images, the fewest."""
    notes: tuple[str, ...]

    @property
    def tested(self) -> bool:
        return not self.identical and UNLIKE not in self.notes


def judge(plan: Plan, contrasts: Sequence[Contrast], samples: Mapping[str, Sample]) -> pd.DataFrame:
    """One row for each contrast."""
    return judged(contrasts, [difference(c, samples) for c in contrasts], plan.margin)


def judged(
    contrasts: Sequence[Contrast], differences: Sequence[Difference], margin: float
) -> pd.DataFrame:
    """Together the rows are one family for Holm's correction."""
    p_values = [d.estimate.p if d.tested else nan for d in differences]
    adjusted = holm(p_values)
    strictest = ALPHA / max(sum(map(isfinite, p_values)), 1)
    alpha = next_level(adjusted)
    rows = []
    for contrast, d, p, p_holm in zip(contrasts, differences, p_values, adjusted, strict=True):
        result, notes = d.estimate, "; ".join(d.notes)
        if UNLIKE in d.notes:
            rows.append({**vars(contrast), "n": result.n, "note": notes, "images": d.images})
            continue
        ends = np.clip([*result.interval(), *result.wide_interval()], -d.limit, d.limit)
        row = {
            **vars(contrast),
            **dict(zip(_INTERVALS, (result.size, *ends), strict=True)),
            "n": result.n,
            "p": p,
            "p_holm": p_holm,
            "verdict": "identical" if d.identical else verdict(result, p_holm, margin),
            "detectable": result.detectable(strictest),
            "note": notes,
            "images": d.images,
        }
        if row["verdict"] == "inconclusive":
            row["seeds_needed"] = seeds_needed(result, alpha, margin)
            row["supported_margin"] = supported_margin(result, alpha)
        rows.append(row)
    table = pd.DataFrame(rows, columns=["label", *COLUMNS, "kind", "cell"])
    numbers = (*_INTERVALS, "p", "p_holm", "detectable", "images", *_OUTLOOK)
    return table.astype({"n": int, "verdict": object, **dict.fromkeys(numbers, float)})


def with_verdicts(table: pd.DataFrame) -> list[Any]:
    """The rows that have two seeds or more, and a verdict."""
    return list(table[(table["n"] > 1) & table["verdict"].notna()].itertuples())


def level(sample: Sample) -> tuple[Estimate, float, float]:
    """A variant's own mean, and the ends of its interval over seeds."""
    result = estimate([reading.value for reading in sample.readings.values()])
    low, high = np.clip(result.interval(), *sample.metric.bounds)
    return result, low, nan if any(r.censored for r in sample.readings.values()) else high


def difference(contrast: Contrast, samples: Mapping[str, Sample]) -> Difference:
    """A contrast's value on each seed that all its variants have."""
    involved = {label: samples[label] for label in contrast.weights}
    first, *others = involved.values()
    metric = first.metric
    seeds = [seed for seed in first.readings if all(seed in s.readings for s in others)]
    net: dict[tuple, Fraction] = defaultdict(Fraction)
    for label, sample in involved.items():
        net[sample.identity] += contrast.weights[label]
    recipes = {sample.identity: sample for sample in involved.values() if net[sample.identity]}

    by_seed = np.zeros(len(seeds))
    lower, higher = np.zeros((2, len(seeds)), bool)
    tables: dict[tuple, np.ndarray] = {}
    balance: dict[tuple, Fraction] = defaultdict(Fraction)
    for identity, sample in recipes.items():
        weight = float(net[identity])
        balance[sample.examples] += net[identity]
        for row, seed in enumerate(seeds):
            value, by_example, missed, _ = sample.readings[seed]
            (higher if weight > 0 else lower)[row] |= missed
            by_seed[row] = float(by_seed[row]) + weight * value
            if by_example is not None and isfinite(value):
                if sample.examples not in tables:
                    tables[sample.examples] = np.zeros((len(seeds), len(by_example)))
                tables[sample.examples][row] += weight * by_example

    scale = float(sum(weight for weight in net.values() if weight > 0))
    if missed := bool(lower.any() or higher.any()):
        result = censored(by_seed, lower, higher)
    else:
        groups = {sample.examples: sample.groups for sample in recipes.values()}
        step = scale * _step(list(recipes.values()))
        result = estimate(by_seed, tables.values(), step, [groups[key] for key in tables])
    notes = {
        UNLIKE: bool(metric.unlike(sample.recipe for sample in recipes.values())),
        UNPAIRED: any(balance.values()),
        NO_SPREAD: result.sd == 0 and bool(result.signs and recipes) and not missed,
        INFINITE: result.n > 1 and not isfinite(result.mean),
        CENSORED: missed,
    }
    limit = (scale or 1) * (metric.bounds[1] - metric.bounds[0])
    images = min(sample.images or 0 for sample in involved.values()) or None
    return Difference(result, not recipes, limit, images, tuple(n for n in notes if notes[n]))


def _step(samples: Sequence[Sample]) -> float:
    if samples and (step := samples[0].metric.step) is not None:
        return step * max((r.weight for s in samples for r in s.readings.values()), default=1)
    seen = [r.by_example for s in samples for r in s.readings.values() if isfinite(r.value)]
    ends = [end for values in seen if values is not None for end in (values.min(), values.max())]
    return float(np.ptp(ends or 0))
