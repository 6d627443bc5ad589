"""Each variant's value of the study's metric, seed by seed and example by example."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf, isnan

import numpy as np
from numpy.typing import NDArray

from lenet_bench.results.record import Record
from lenet_bench.studies.plan import Plan, Variant

_CHANCE = 0.9


@dataclass(frozen=True, eq=False)
class Measurement:
    record: Record
    value: float
    by_example: NDArray | None
    """Mistakes or losses. Times `weight`, their mean is `value`."""
    weight: float
    at_chance: bool
    """It did not diverge, yet its error is above nine tenths of the majority guess's."""
    missed_target: bool
    """`value` is then the study's longest training, which it would have had to exceed."""


@dataclass(frozen=True, eq=False)
class Sample:
    """What there is of one variant."""

    variant: Variant
    ids: dict[int, str]
    """The run id of each of the study's seeds."""
    records: list[Record]
    """Failed runs too."""
    measured: dict[int, Measurement]

    @property
    def identity(self) -> str:
        """Equal for variants that are one recipe."""
        return next(iter(self.ids.values()))


def measure(plan: Plan, records: Mapping[str, Record]) -> dict[str, Sample]:
    """Each variant's sample, by label. Runs may be missing from `records`."""
    ids = {v.label: {seed: v.run(seed).id for seed in plan.seeds} for v in plan.variants}
    found = {
        label: [records[run] for run in runs.values() if run in records]
        for label, runs in ids.items()
    }
    budget = max(
        (
            r.curves[0]["samples"] * r.settings["epochs"]
            for rs in found.values()
            for r in rs
            if r.curves
        ),
        default=0,
    )
    samples = {}
    for variant in plan.variants:
        own = found[variant.label]
        measured = {r.seed: _measure(plan, r, budget) for r in own if r.status != "failed"}
        samples[variant.label] = Sample(variant, ids[variant.label], own, measured)
    return samples


def example_set(plan: Plan, variant: Variant) -> tuple:
    """Equal for variants whose metric is measured on the same examples."""
    if plan.metric.startswith("test"):
        return (variant.fingerprint,)
    recipe = variant.recipe
    return (variant.fingerprint, recipe.train_size, recipe.validation, recipe.split_seed)


def _measure(plan: Plan, record: Record, budget: float) -> Measurement:
    arrays = record.arrays()
    labels = arrays["test_labels"]
    majority_error = 100 * (1 - np.bincount(labels).max() / len(labels))
    at_chance = record.status == "finished" and bool(
        record.metrics["test_error"] > _CHANCE * majority_error
    )
    if plan.metric == "samples_to_target":
        assert plan.target is not None
        hits = [p["samples"] for p in record.curves if p["validation_error"] <= plan.target]
        return Measurement(record, hits[0] if hits else budget, None, 1, at_chance, not hits)

    value = record.metrics[plan.metric]
    if plan.metric == "test_loss":
        value = inf if isnan(value) else value
        return Measurement(record, value, arrays.get("test_losses"), 1, at_chance, False)
    part = plan.metric.removesuffix("_error")
    mistakes = arrays[f"{part}_predictions"] != arrays[f"{part}_labels"]
    return Measurement(record, value, mistakes, 100, at_chance, False)
