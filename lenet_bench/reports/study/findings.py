"""A study's results, with the look-ups that its sentences, tables and figures share."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from lenet_bench.analysis.contrasts import is_factorial
from lenet_bench.analysis.metrics import TEST_ERROR, Metric
from lenet_bench.analysis.next_step import next_step
from lenet_bench.analysis.picks import Pick, picks
from lenet_bench.analysis.tables import Tables
from lenet_bench.networks.effective import inert_settings
from lenet_bench.notices import counted
from lenet_bench.reports.escaping import one_line
from lenet_bench.reports.study.scale import Scale, scale_of
from lenet_bench.results.record import Record
from lenet_bench.studies.changes import Change
from lenet_bench.studies.plan import Plan, Variant
from lenet_bench.studies.trials import Trial
from lenet_bench.studies.values import is_numeric, show

MOST_NAMED = 3
UNEVEN = 2
"""Classes are uneven if one has this many times the images of another."""
TROUBLES = {
    "diverged": "diverged",
    "at_chance": "stayed at chance",
    "missed_target": "missed the target",
}
"""Summary columns that count seeds which stay in the mean, and what each seed did."""


@dataclass(frozen=True, eq=False)
class Findings:
    plan: Plan
    """That of its last round, with its tuning's winners."""
    tables: Tables
    records: Mapping[str, Record] = field(default_factory=dict)
    """Of its seeds, trials and evaluations, by run id."""
    trials: Sequence[Trial] = ()

    @cached_property
    def next_step(self) -> Change | None:
        return next_step(self.plan, self.tables)

    @cached_property
    def picks(self) -> list[Pick]:
        """There are none until the study is finished."""
        return [] if self.tables.summary["missing"].any() else picks(self.plan, self.tables)

    @cached_property
    def margin(self) -> str:
        """Such as "0.1 percentage points"."""
        size, scale = self.plan.margin, self.scale
        unit = "percentage point" + "s" * (size != 1) if scale.percent else scale.unit
        return f"{size:,g} {unit}".strip()

    @cached_property
    def metric(self) -> Metric:
        return self.plan.measured_by

    @cached_property
    def scale(self) -> Scale:
        return scale_of(self.metric, self.plan, self.tables, self.all_images)

    @cached_property
    def probe_scale(self) -> Scale:
        return replace(scale_of(TEST_ERROR, self.plan, self.tables), noun="error", name="Error")

    @cached_property
    def all_images(self) -> bool:
        """Whether more is judged than the official test set."""
        plan = self.plan
        return any(plan.judged(variant, plan.seeds[0])[1:] for variant in plan.variants)

    @cached_property
    def judged_on(self) -> str:
        """Such as "the 10,000 test images"."""
        counts = set(self.tables.summary["images"].dropna())
        count = f"{counts.pop():,.0f} " if len(counts) == 1 else ""
        if self.plan.cross_validates:
            return f"all {count}images, by five-fold cross-validation"
        if self.all_images:
            unused = "every training image that no variant trained or validated on"
            return f"{count and f'{count}images: '}the official test set and {unused}"
        return f"the {count}{self.metric.part} images"

    @cached_property
    def official(self) -> dict[str, float]:
        """Each variant's mean error on the official test set, if it is judged on more."""
        if not self.all_images or self.plan.cross_validates:
            return {}
        runs = self.tables.runs.dropna(subset="all_error")
        return runs.groupby("variant")["test_error"].mean().to_dict()

    @cached_property
    def other_error(self) -> dict[str, float]:
        """Where classes are uneven, each variant's balanced error.

        If that is the study's metric, it is the plain error.
        """
        table, balanced = self.tables.classes.dropna(subset="error"), self.metric.balanced
        by_variant = {str(label): own for label, own in table.groupby("variant", sort=False)}
        if all(own["images"].max() < UNEVEN * own["images"].min() for own in by_variant.values()):
            return {}
        return {
            label: np.average(own["error"], weights=own["images"] if balanced else None)
            for label, own in by_variant.items()
        }

    @cached_property
    def first_runs(self) -> dict[str, str]:
        """The id of each variant's first run that did not crash."""
        runs = self.tables.runs.query("status != 'failed'")
        return runs.groupby("variant", sort=False)["run_id"].first().to_dict()

    @cached_property
    def variants(self) -> dict[str, Variant]:
        return {variant.label: variant for variant in self.plan.variants}

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Each variant's row of the summary."""
        return {row.variant: row for row in self.tables.summary.itertuples()}

    @cached_property
    def ranking(self) -> list[str]:
        """The variants that have a result, the lowest mean first."""
        measured = (label for label, row in self.summary.items() if row.n)
        return sorted(measured, key=lambda label: self.summary[label].mean)

    @cached_property
    def baseline(self) -> str | None:
        """The one variant that all others are compared with, if there is one."""
        baselines = {v.baseline for v in self.plan.variants} - {None}
        return baselines.pop() if len(baselines) == 1 else None

    @cached_property
    def factorial(self) -> bool:
        return is_factorial(self.plan)

    @cached_property
    def shown_effects(self) -> pd.DataFrame:
        """Along one axis, main effects only repeat the comparisons."""
        return self.tables.effects if self.factorial else self.effects("share")

    @cached_property
    def chosen(self) -> dict[str, dict[str, str]]:
        """By label, what tuning chose: the median and range, if seeds or folds each chose."""
        return {label: self._chosen(variant) for label, variant in self.variants.items()}

    def _chosen(self, variant: Variant) -> dict[str, str]:
        runs = (run for fold in variant.folds for run in fold.kept.values())
        kept = [run.recipe for run in runs if run.id in self.records]
        kept += [fold.recipe for fold in variant.folds if fold.tuned]
        chosen = {}
        inert = list(map(inert_settings, kept))
        for name in (*self.plan.chosen_by_seed(variant), *variant.tuned):
            values = [
                getattr(r, name) for r, own in zip(kept, inert, strict=True) if name not in own
            ]
            if len(set(values)) > 1 and is_numeric(name, values):
                middle, low, high = (rounded(f(values)) for f in (median, min, max))
                chosen[name] = f"{middle} ({low} to {high})"
            elif values:
                usual, count = Counter(values).most_common(1)[0]
                chosen[name] = rounded(usual) + f" ({count} of {len(kept)})" * (count < len(kept))
        return chosen

    def tuned(self, label: str) -> str:
        """Such as "lr=0.003 (0.002 to 0.01), dropout=0.2"."""
        return ", ".join(map("=".join, self.chosen[label].items()))

    def effects(self, kind: str) -> pd.DataFrame:
        return self.tables.effects[self.tables.effects["kind"] == kind]

    def flagged(self, label: str) -> str:
        """A variant, with any trouble that its numbers would hide."""
        trouble = self.trouble(label)
        return quoted(label) + f" ({trouble})" * bool(trouble)

    def trouble(self, label: str) -> str:
        """Such as "2 of 10 seeds diverged", or nothing."""
        row = self.summary[label]
        counts = {column: getattr(row, column) for column in TROUBLES}
        if row.missed_target <= row.diverged + row.at_chance:
            del counts["missed_target"]
        seeds = counted(row.n, "seed")
        return listed([f"{n} of {seeds} {TROUBLES[column]}" for column, n in counts.items() if n])


def rounded(value: Any) -> str:
    """A tuned value, to three significant digits."""
    return show(float(f"{value:.3g}") if isinstance(value, float) else value)


def quoted(label: str) -> str:
    return f"“{one_line(label)}”"


def named(labels: Iterable[str], most: int | None = MOST_NAMED, joint: str = "and") -> str:
    return listed([quoted(label) for label in labels], most, joint)


def listed(items: Sequence[str], most: int | None = None, joint: str = "and") -> str:
    """ "a, b and c", or past `most` items, "a, b and 5 more"."""
    if most is not None and len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return f" {joint} ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))
