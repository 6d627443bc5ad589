"""A study's results, with the look-ups that its sentences, tables and figures share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from lenet_bench.analysis.metrics import Metric, metric_named
from lenet_bench.analysis.tables import Tables
from lenet_bench.notices import counted
from lenet_bench.reports.escaping import one_line
from lenet_bench.reports.study.scale import Scale, scale_of
from lenet_bench.studies.plan import Plan, Variant

TROUBLES = {
    "diverged": "diverged",
    "at_chance": "stayed at chance",
    "missed_target": "missed the target",
}
"""Summary columns that count seeds which stay in the mean, and what each seed did."""


@dataclass(frozen=True, eq=False)
class Findings:
    plan: Plan
    tables: Tables

    @cached_property
    def metric(self) -> Metric:
        return metric_named(self.plan.metric)

    @cached_property
    def scale(self) -> Scale:
        return scale_of(self.plan, self.tables)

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
        """Whether the study varies two things or more, so that main effects tell something new."""
        axes = sum(len(values) > 1 for values in self.plan.grid.values())
        return axes + (self.plan.design != "base") > 1

    def effects(self, kind: str) -> pd.DataFrame:
        return self.tables.effects[self.tables.effects["kind"] == kind]

    def trouble(self, label: str) -> str:
        """Such as "2 of 10 seeds diverged", or nothing."""
        row = self.summary[label]
        counts = {verb: getattr(row, column) for column, verb in TROUBLES.items()}
        if row.missed_target <= row.diverged + row.at_chance:
            del counts[TROUBLES["missed_target"]]
        parts = [(count, verb) for verb, count in counts.items() if count]
        return listed(
            [
                f"{count} {verb}" if i else f"{count} of {counted(row.n, 'seed')} {verb}"
                for i, (count, verb) in enumerate(parts)
            ]
        )


def quoted(label: str) -> str:
    return f"“{one_line(label)}”"


def listed(items: Sequence[str], most: int | None = None) -> str:
    """ "a, b and c", or past `most` items, "a, b and 5 more"."""
    if most is not None and len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))
