"""A study's tables, from its plan and whatever records there are."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lenet_bench.analysis import contrasts
from lenet_bench.analysis.classes import class_table
from lenet_bench.analysis.differences import COLUMNS, judge, level
from lenet_bench.analysis.measurements import Sample, measure
from lenet_bench.analysis.metrics import METRICS, TEST_ERROR, at_chance
from lenet_bench.analysis.probes import probe_table
from lenet_bench.recipes.recipe import Recipe, setting_names
from lenet_bench.results.record import Record
from lenet_bench.studies.plan import Plan, Variant
from lenet_bench.studies.search import importances
from lenet_bench.studies.trials import Trial, within_noise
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
_NAMES = ("run_id", "variant", "seed", "status", "engine", "at_chance")
_CURVES = (
    *("epoch", "samples", "train_seconds", "lr", "running_error", "running_loss"),
    *("validation_error", "validation_loss", "test_error", "test_loss"),
    *("smallest_step", "largest_step"),
)


@dataclass(frozen=True, eq=False)
class Tables:
    """Errors are in percent, and a difference is the variant minus its baseline."""

    runs: pd.DataFrame
    """One row for each variant, seed and fold that has a record."""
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
    """One row for each trial of a walk or a search."""
    importances: pd.DataFrame
    """How much each searched setting mattered to each variant."""
    probes: pd.DataFrame
    """One row for each probe and variant."""
    classes: pd.DataFrame
    """One row for each variant and class."""

    @property
    def learned(self) -> bool:
        """Whether any run neither diverged nor stayed at chance."""
        return len(self.never_learned) < (self.summary["n"] > 0).sum()

    @property
    def never_learned(self) -> list[str]:
        """The variants that have results, but whose every run diverged or stayed at chance."""
        runs, summary = self.runs, self.summary
        living = runs.loc[
            runs["status"].eq("finished") & ~runs["at_chance"].astype(bool), "variant"
        ]
        return list(summary.loc[(summary["n"] > 0) & ~summary["variant"].isin(living), "variant"])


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

    settings = _settings(plan)
    runs = _runs(plan, records, samples, settings)
    summary = pd.DataFrame([_summary(plan, label, s, runs) for label, s in samples.items()])
    comparisons = comparisons[["label", *COLUMNS]].rename(columns={"label": "variant"})
    varied = _varied(plan, settings)
    return Tables(
        runs=runs,
        curves=_curves(plan, records),
        summary=summary.merge(varied, how="left", on="variant", suffixes=("", "_setting")),
        comparisons=comparisons.merge(varied, how="left", on="variant", suffixes=("", "_setting")),
        effects=effects.rename(columns={"label": "effect"}),
        totals=totals.drop(columns="kind").rename(columns={"label": "variant"}),
        trials=_trials(plan, trials),
        importances=_importances(plan, trials),
        probes=probe_table(plan, records),
        classes=class_table(samples),
    )


def value_column(plan: Plan) -> str:
    """The column of `runs` that holds the values on which the study is judged."""
    name = f"all_{plan.metric.removeprefix('test_')}" if plan.test_images == "all" else plan.metric
    taken = (*_NAMES, *_SCORES, *_COUNTS, "train_seconds", "all_error")
    is_plugin = plan.measured_by not in METRICS.values()
    return (
        f"{name}_metric" if is_plugin and name in (*taken, *setting_names(plan.registry)) else name
    )


def portable(value: Any) -> Any:
    """Settings or a study with each absolute path cut to its last part, as reports get shared."""
    if isinstance(value, Mapping):
        return {key: x if key == "question" else portable(x) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [portable(item) for item in value]
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def _settings(plan: Plan) -> dict[str, dict[str, Any]]:
    """Each variant's settings, as cells of a table. A plugin's parameters come last.

    One that each seed chooses is empty.
    """
    given = {v.label: v.recipe.settings() for v in plan.variants}
    chosen = {v.label: dict.fromkeys(plan.chosen_by_seed(v)) for v in plan.variants}
    names = dict.fromkeys(chain(Recipe.model_fields, *given.values(), *chosen.values()))
    cells = {}
    for v in plan.variants:
        values = portable({n: getattr(v.recipe, n, None) for n in names} | given[v.label])
        cells[v.label] = _cells(values) | chosen[v.label]
    return cells


def _cells(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: show(x) if isinstance(x, list | tuple) else x for name, x in settings.items()}


def _varied(plan: Plan, settings: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    rows = [{"base": portable(v.preset), **settings[v.label]} for v in plan.variants]
    table = pd.DataFrame(rows, index=list(settings))
    return table.loc[:, table.nunique(dropna=False) > 1].reset_index(names="variant")


def _records(plan: Plan, records: Mapping[str, Record]) -> Iterator[tuple[Variant, Record]]:
    for variant in plan.folds:
        ids = (variant.run(seed).id for seed in plan.seeds)
        yield from ((variant, records[run]) for run in ids if run in records)


def _runs(
    plan: Plan,
    records: Mapping[str, Record],
    samples: Mapping[str, Sample],
    settings: Mapping[str, Mapping[str, Any]],
) -> pd.DataFrame:
    metric, column = plan.measured_by, value_column(plan)
    measured = {column: samples}
    if plan.test_images == "all" and metric is not TEST_ERROR:
        measured["all_error"] = measure(plan, records, TEST_ERROR)
    rows = []
    for variant, record in _records(plan, records):
        row = {
            **record.metrics,
            **settings[variant.label],
            **_cells(
                {x: record.settings[x] for x in (*plan.chosen_by_seed(variant), *variant.tuned)}
            ),
            "fold": variant.recipe.fold,
            "run_id": record.id,
            "variant": variant.label,
            "seed": record.seed,
            "status": record.status,
            "engine": record.provenance.get("engine"),
            "multiply_adds": record.metrics.get("connections"),
            "at_chance": at_chance(record),
        }
        for name, by_label in measured.items():
            if reading := by_label[variant.label].readings.get(record.seed):
                row = {name: reading.value, "missed_target": reading.censored} | row
        rows.append(row)
    own = [column] * (column not in (*_SCORES, "all_error"))
    own += ["missed_target"] * metric.needs_target
    own += ["kept_epoch"] * any("kept_epoch" in row for row in rows)
    columns = [*_NAMES, *own, *_SCORES, *_COUNTS, "train_seconds", *next(iter(settings.values()))]
    table = pd.DataFrame(rows, columns=[*columns, "all_error"])
    return table.astype(dict.fromkeys((*_SCORES, "all_error"), float))


def _curves(plan: Plan, records: Mapping[str, Record]) -> pd.DataFrame:
    rows = [
        (record.id, variant.label, record.seed, *(point.get(name, nan) for name in _CURVES))
        for variant, record in _records(plan, records)
        for point in record.curves
    ]
    return pd.DataFrame(rows, columns=["run_id", "variant", "seed", *_CURVES])


def _summary(plan: Plan, label: str, sample: Sample, runs: pd.DataFrame) -> dict[str, Any]:
    own = runs[runs["variant"].eq(label) & runs["seed"].isin(sample.readings)]
    diverged = set(own.loc[own["status"].eq("diverged"), "seed"])  # on any fold
    values = [reading.value for reading in sample.readings.values()]
    result, low, high = level(sample)
    return {
        "variant": label,
        "n": result.n,
        "mean": result.mean,
        "median": float(np.median(values)) if values else nan,
        "sd": result.sd,
        "ci_low": low,
        "ci_high": high,
        "diverged": len(diverged),
        "at_chance": len(set(own.loc[own["at_chance"].astype(bool), "seed"]) - diverged),
        "missed_target": sum(reading.censored for reading in sample.readings.values()),
        "failed": sample.failed,
        "missing": sample.missing,
        "metric": plan.metric,
        "images": sample.images or nan,
        "groups": nan if sample.groups is None else len(np.unique(sample.groups)),
        "parameters": own["parameters"].astype(float).max(),
        "multiply_adds": own["multiply_adds"].astype(float).max(),
        "train_seconds": own["train_seconds"].astype(float).mean(),
    }


def _trials(plan: Plan, trials: Sequence[Trial]) -> pd.DataFrame:
    by_tuner = groupby(trials, lambda trial: (trial.variant, trial.run.seed, trial.run.recipe.fold))
    close = {trial for _, own in by_tuner for trial in within_noise(list(own))}
    searched = list(dict.fromkeys(name for trial in trials for name in trial.settings))
    rows = [
        {
            "variant": trial.variant,
            "trial": trial.number,
            "state": trial.state,
            "validation_error": trial.validation_error,
            **_cells(trial.settings),
            "best": trial.best,
            "run_id": trial.run_id,
            "within_noise": trial in close,
            "runoff_error": trial.runoff_error,
            "runoff_ids": " ".join(repeat.run_id for repeat in trial.runoff),
            "seed": trial.run.seed,
            "fold": trial.run.recipe.fold,
            "pilot": plan.walks and trial.run.kind == "trial",
            "at_chance": trial.at_chance,
            "validation_loss": trial.validation_loss if trial.curve else None,
        }
        for trial in trials
    ]
    columns = ["variant", "trial", "state", "validation_error", *searched, "best", "run_id"]
    columns += ["within_noise", "runoff_error", "runoff_ids", "seed", "fold", "pilot", "at_chance"]
    kinds = dict.fromkeys(("validation_error", "validation_loss", "runoff_error"), "float64")
    kinds |= dict.fromkeys(("best", "within_noise", "pilot", "at_chance"), "bool")
    return pd.DataFrame(rows, columns=[*columns, "validation_loss"]).astype(kinds)


def _importances(plan: Plan, trials: Sequence[Trial]) -> pd.DataFrame:
    rows = [
        (label, setting, share)
        for label, shares in importances(plan, trials).items()
        for setting, share in shares.items()
    ]
    return pd.DataFrame(rows, columns=["variant", "setting", "importance"])
