"""Contrasts, measured and judged: the rows of comparisons.csv and effects.csv."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import isfinite, nan

import numpy as np
import pandas as pd

from lenet_bench.analysis.contrasts import Contrast
from lenet_bench.analysis.intervals import Estimate, censored, estimate
from lenet_bench.analysis.measurements import Sample
from lenet_bench.analysis.metrics import metric_named
from lenet_bench.analysis.verdicts import ALPHA, holm, verdict
from lenet_bench.studies.plan import Plan

NUMBERS = ("difference", "ci_low", "ci_high", "wide_low", "wide_high", "p", "p_holm", "detectable")
COLUMNS = ("baseline", "n", *NUMBERS[:-1], "verdict", "detectable", "note")

UNPAIRED = "measured on different examples, so not paired by example"
NO_SPREAD = "no variance, so p is from the sign test"
INFINITE = "a loss is not finite, so p is from the sign test"
CENSORED = "some runs never reached the target"


@dataclass(frozen=True)
class _Measured:
    estimate: Estimate
    identical: bool
    limit: float
    """The largest size that it can have."""
    notes: tuple[str, ...]


def judge(plan: Plan, contrasts: Sequence[Contrast], samples: Mapping[str, Sample]) -> pd.DataFrame:
    """One row for each contrast. Together they are one family for Holm's correction."""
    measured = [_measure(plan, contrast, samples) for contrast in contrasts]
    p_values = [nan if m.identical else m.estimate.p for m in measured]
    strictest = ALPHA / max(sum(map(isfinite, p_values)), 1)
    rows = [
        (
            contrast.label,
            contrast.baseline,
            m.estimate.n,
            m.estimate.size,
            *np.clip([*m.estimate.interval(), *m.estimate.wide_interval()], -m.limit, m.limit),
            p,
            p_holm,
            "identical" if m.identical else verdict(m.estimate, p_holm, plan.margin),
            m.estimate.detectable(strictest),
            "; ".join(m.notes),
            contrast.kind,
            contrast.cell,
        )
        for contrast, m, p, p_holm in zip(
            contrasts, measured, p_values, holm(p_values), strict=True
        )
    ]
    table = pd.DataFrame(rows, columns=["label", *COLUMNS, "kind", "cell"])
    return table.astype({"n": int, **dict.fromkeys(NUMBERS, float)})


def _measure(plan: Plan, contrast: Contrast, samples: Mapping[str, Sample]) -> _Measured:
    """A contrast's value on each seed that all its variants have."""
    metric = metric_named(plan.metric)
    involved = {label: samples[label] for label in contrast.weights}
    seeds = [seed for seed in plan.seeds if all(seed in s.readings for s in involved.values())]
    net: dict[str, Fraction] = defaultdict(Fraction)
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
            value, by_example, missed = sample.readings[seed]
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
        result = estimate(by_seed, tables.values(), scale * metric.step)
    notes = {
        UNPAIRED: any(balance.values()),
        NO_SPREAD: result.sd == 0 and bool(result.signs and recipes) and not missed,
        INFINITE: result.n > 1 and not isfinite(result.mean),
        CENSORED: missed,
    }
    limit = (scale or 1) * (metric.bounds[1] - metric.bounds[0])
    return _Measured(result, not recipes, limit, tuple(note for note, due in notes.items() if due))
