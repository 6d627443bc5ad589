"""A study's tables, from its plan and whatever records there are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lenet_bench.analysis import contrasts
from lenet_bench.analysis.differences import COLUMNS, judge
from lenet_bench.analysis.intervals import estimate
from lenet_bench.analysis.measurements import Sample, measure
from lenet_bench.analysis.metrics import at_chance, metric_named
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.results.record import Record
from lenet_bench.studies.plan import Plan
from lenet_bench.studies.search import Trial, importances
from lenet_bench.studies.values import show

_SCORES = (
    "test_error",
    "train_error",
    "validation_error",
    "test_loss",
    "train_loss",
    "validation_loss",
)
_COUNTS = ("parameters", "multiply_adds", "updates", "samples")
_CURVES = (
    *("epoch", "samples", "train_seconds", "lr", "running_error", "running_loss"),
    *("validation_error", "validation_loss", "test_error", "test_loss"),
    *("smallest_step", "largest_step"),
)


@dataclass(frozen=True, eq=False)
class Tables:
    """Errors are in percent, and a difference is the variant minus its baseline."""

    runs: pd.DataFrame
    """One row for each variant and seed that has a record."""
    curves: pd.DataFrame
    """One row for each run and epoch."""
    summary: pd.DataFrame
    """One row for each variant."""
    comparisons: pd.DataFrame
    """One row for each variant that has a baseline."""
    effects: pd.DataFrame
    """Shapley shares, main effects and interactions."""
    totals: pd.DataFrame
    """All of a ladder's or attribution's changes against none, in each cell of the grid."""
    trials: pd.DataFrame
    """One row for each search trial."""
    importances: pd.DataFrame
    """How much each searched setting mattered to each variant."""


def tabulate(plan: Plan, records: Mapping[str, Record], trials: Sequence[Trial] = ()) -> Tables:
    samples = measure(plan, records)
    comparisons = judge(plan, contrasts.comparisons(plan), samples)
    effects = judge(plan, contrasts.effects(plan), samples)
    totals = judge(plan, contrasts.totals(plan), samples)

    # A total that is also a comparison must not come with a second verdict.
    pairs = {
        pair: i for i, pair in enumerate(zip(comparisons.label, comparisons.baseline, strict=True))
    }
    for row, pair in enumerate(zip(totals.label, totals.baseline, strict=True)):
        if pair in pairs:
            for column in ("p_holm", "verdict", "detectable", "seeds_needed", "supported_margin"):
                totals.loc[row, column] = comparisons.loc[pairs[pair], column]

    runs = _runs(plan, samples)
    return Tables(
        runs=runs,
        curves=_curves(samples),
        summary=pd.DataFrame([_summary(plan, v, s, runs) for v, s in samples.items()]),
        comparisons=comparisons[["label", *COLUMNS]].rename(columns={"label": "variant"}),
        effects=effects.rename(columns={"label": "effect"}),
        totals=totals.drop(columns="kind").rename(columns={"label": "variant"}),
        trials=_trials(trials),
        importances=_importances(plan, trials),
    )


def portable(value: Any) -> Any:
    """Settings or a study with each absolute path cut to its last part, as reports get shared."""
    if isinstance(value, Mapping):
        return {key: x if key == "question" else portable(x) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [portable(item) for item in value]
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def _runs(plan: Plan, samples: Mapping[str, Sample]) -> pd.DataFrame:
    to_target = (plan.metric, "missed_target") if metric_named(plan.metric).needs_target else ()
    rows = []
    for variant in plan.variants:
        label, sample = variant.label, samples[variant.label]
        settings = portable(variant.recipe.settings())
        settings["hidden"] = show(settings["hidden"])
        for record in sample.records:
            row = {
                **record.metrics,
                **settings,
                "run_id": record.id,
                "variant": label,
                "seed": record.seed,
                "status": record.status,
                "engine": record.provenance.get("engine"),
                "multiply_adds": record.metrics.get("connections"),
                "at_chance": at_chance(record),
            }
            if to_target and (reading := sample.readings.get(record.seed)):
                row |= {plan.metric: reading.value, "missed_target": reading.censored}
            rows.append(row)
    names = ("run_id", "variant", "seed", "status", "engine", "at_chance", *to_target)
    columns = [*names, *_SCORES, *_COUNTS, "train_seconds", *Recipe.model_fields]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(_SCORES, float))


def _curves(samples: Mapping[str, Sample]) -> pd.DataFrame:
    rows = [
        (record.id, label, record.seed, *(point.get(name, nan) for name in _CURVES))
        for label, sample in samples.items()
        for record in sample.records
        for point in record.curves
    ]
    return pd.DataFrame(rows, columns=["run_id", "variant", "seed", *_CURVES])


def _summary(plan: Plan, label: str, sample: Sample, runs: pd.DataFrame) -> dict[str, Any]:
    own = runs[runs["variant"] == label]
    values = [reading.value for reading in sample.readings.values()]
    missed = sum(reading.censored for reading in sample.readings.values())
    result = estimate(values)
    low, high = np.clip(result.interval(), *metric_named(plan.metric).bounds)
    return {
        "variant": label,
        "n": result.n,
        "mean": result.mean,
        "median": float(np.median(values)) if values else nan,
        "sd": result.sd,
        "ci_low": low,
        "ci_high": nan if missed else high,
        "diverged": int(own["status"].eq("diverged").sum()),
        "at_chance": int(own["at_chance"].sum()),
        "missed_target": missed,
        "failed": len(own) - len(values),
        "missing": sample.missing,
        "metric": plan.metric,
        "images": sample.images or nan,
    }


def _trials(trials: Sequence[Trial]) -> pd.DataFrame:
    searched = list(dict.fromkeys(name for trial in trials for name in trial.settings))
    rows = [
        {
            "variant": trial.variant,
            "trial": trial.number,
            "state": trial.state,
            "validation_error": trial.validation_error,
            **{name: show(x) if name == "hidden" else x for name, x in trial.settings.items()},
            "best": trial.best,
            "run_id": trial.run_id,
        }
        for trial in trials
    ]
    columns = ["variant", "trial", "state", "validation_error", *searched, "best", "run_id"]
    return pd.DataFrame(rows, columns=columns).astype({"validation_error": float, "best": bool})


def _importances(plan: Plan, trials: Sequence[Trial]) -> pd.DataFrame:
    rows = [
        (label, setting, share)
        for label, shares in importances(plan, trials).items()
        for setting, share in shares.items()
    ]
    return pd.DataFrame(rows, columns=["variant", "setting", "importance"])
