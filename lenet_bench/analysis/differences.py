"""Contrasts, measured and judged: the rows of comparisons.csv and effects.csv."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import isfinite, nan

import numpy as np
import pandas as pd

from lenet_bench.analysis.contrasts import Contrast
from lenet_bench.analysis.intervals import Estimate, estimate
from lenet_bench.analysis.measurements import Sample, example_set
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
    notes: tuple[str, ...]


def judge(plan: Plan, contrasts: Sequence[Contrast], samples: Mapping[str, Sample]) -> pd.DataFrame:
    """One row for each contrast. Together they are one family for Holm's correction."""
    measured = [_measure(plan, contrast, samples) for contrast in contrasts]
    p_values = [nan if m.identical else m.estimate.p for m in measured]
    strictest = ALPHA / max(sum(map(isfinite, p_values)), 1)
    rows = []
    for contrast, m, p, p_holm in zip(contrasts, measured, p_values, holm(p_values), strict=True):
        # A run that never reached the target has no known value to be equivalent with.
        margin = 0 if CENSORED in m.notes else plan.margin
        rows.append(
            (
                contrast.label,
                contrast.baseline,
                m.estimate.n,
                m.estimate.mean,
                *m.estimate.interval(),
                *m.estimate.wide_interval(),
                p,
                p_holm,
                "identical" if m.identical else verdict(m.estimate, p_holm, margin),
                m.estimate.detectable(strictest),
                "; ".join(m.notes),
                contrast.kind,
                contrast.cell,
            )
        )
    table = pd.DataFrame(rows, columns=["label", *COLUMNS, "kind", "cell"])
    return table.astype({"n": int, **dict.fromkeys(NUMBERS, float)})


def _measure(plan: Plan, contrast: Contrast, samples: Mapping[str, Sample]) -> _Measured:
    """A contrast's value on each seed that all its variants have."""
    involved = [samples[label] for label in contrast.weights]
    seeds = [seed for seed in plan.seeds if all(seed in s.measured for s in involved)]
    net: dict[str, Fraction] = defaultdict(Fraction)
    for sample in involved:
        net[sample.identity] += contrast.weights[sample.variant.label]
    recipes = {sample.identity: sample for sample in involved if net[sample.identity]}

    by_seed = np.zeros(len(seeds))
    tables: dict[tuple, np.ndarray] = {}
    balance: dict[tuple, Fraction] = defaultdict(Fraction)
    censored = False
    for identity, sample in recipes.items():
        weight = float(net[identity])
        examples = example_set(plan, sample.variant)
        balance[examples] += net[identity]
        for row, seed in enumerate(seeds):
            run = sample.measured[seed]
            censored |= run.missed_target
            by_seed[row] = float(by_seed[row]) + weight * run.value
            if run.by_example is not None and isfinite(run.value):
                if examples not in tables:
                    tables[examples] = np.zeros((len(seeds), len(run.by_example)))
                tables[examples][row] += weight * run.weight * run.by_example

    result = estimate(by_seed, tables.values())
    notes = {
        UNPAIRED: any(balance.values()),
        NO_SPREAD: result.wide_error == 0 and bool(recipes),
        INFINITE: result.n > 1 and not isfinite(result.mean),
        CENSORED: censored,
    }
    return _Measured(result, not recipes, tuple(note for note, due in notes.items() if due))
