"""A study's metric in words and digits."""

from dataclasses import dataclass
from math import floor, isfinite, isnan, log10

import numpy as np

from lenet_bench.analysis.metrics import metric_named
from lenet_bench.analysis.tables import Tables
from lenet_bench.studies.plan import Plan


@dataclass(frozen=True)
class Scale:
    noun: str
    """As in "lowers …"."""
    name: str
    """For a column or an axis."""
    unit: str
    """Of a difference."""
    whose: str
    """Says a variant's value, which goes in its braces."""
    digits: int

    @property
    def percent(self) -> bool:
        return self.unit == "points"

    @property
    def heading(self) -> str:
        return f"{self.name} (%)" if self.percent else self.name

    @property
    def difference_heading(self) -> str:
        return "Difference (points)" if self.percent else "Difference"

    def number(self, x: float, sign: str = "") -> str:
        """Empty for NaN. `sign` is "+" to show one."""
        if isnan(x):
            return ""
        form = f",.{self.digits}f" if abs(x) < 1e10 else ".1e"
        text = format(x, sign + form) if round(x, self.digits) else format(0, form)
        return text.replace("inf", "∞").replace("-", "−")

    def span(self, low: float, high: float, sign: str = "") -> str:
        """An end that is NaN is open."""
        ends = [self.number(end, sign) for end in (low, high) if not isnan(end)]
        if len(ends) == 1:
            return f"at {'most' if isnan(low) else 'least'} {ends[0]}"
        return " to ".join(ends)

    def value(self, x: float) -> str:
        return self.number(x) + "%" * self.percent

    def with_unit(self, number: str) -> str:
        return f"{number} {self.unit}".strip()


def scale_of(plan: Plan, tables: Tables) -> Scale:
    metric = metric_named(plan.metric)
    noun, title = (words.format(target=plan.target) for words in (metric.noun, metric.title))
    whose = metric.whose.format(noun=noun, value="{}", target=plan.target)
    least = min((x for x in np.abs(tables.summary["mean"]) if isfinite(x) and x), default=1)
    digits = min(max(3 - floor(log10(least)), 1), 8) if metric.digits is None else metric.digits
    return Scale(noun, title or noun.capitalize(), metric.unit, whose, digits)


def p_text(p: float) -> str:
    return "" if isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"
