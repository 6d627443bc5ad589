"""A study's metric in words and digits."""

from dataclasses import dataclass
from math import floor, isfinite, isnan, log10

import numpy as np

from lenet_bench.analysis.metrics import Metric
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
    digits: int
    comparable: bool
    """False if the variants define the metric differently, so that the lowest is not the best."""

    @property
    def percent(self) -> bool:
        return self.unit == "points"

    @property
    def heading(self) -> str:
        return f"{self.name} (%)" if self.percent else self.name

    @property
    def in_unit(self) -> str:
        """For the heading of a difference."""
        return " (points)" if self.percent else ""

    def number(self, x: float, sign: str = "") -> str:
        """Empty for NaN. `sign` is "+" to show one."""
        if isnan(x):
            return ""
        digits = self.digits
        if not round(x, digits):  # two more decimals may show what would read as −0.00
            digits = next((d for d in (digits + 1, digits + 2) if round(x, d)), digits)
        form = f",.{digits}f" if abs(x) < 1e10 else ".1e"
        text = format(x, sign + form) if round(x, digits) else format(0, form)
        return text.replace("inf", "∞").replace("-", "−")

    def span(self, low: float, high: float, sign: str = "") -> str:
        """An end that is NaN is open."""
        ends = [self.number(end, sign) for end in (low, high) if not isnan(end)]
        if len(ends) == 1:
            return f"at {'most' if isnan(low) else 'least'} {ends[0]}"
        return " to ".join(ends)

    def value(self, x: float) -> str:
        return f"{self.number(x)}%" if self.percent else self.number(x)

    def amount(self, x: float, sign: str = "") -> str:
        """A difference, with its unit."""
        return f"{self.number(x, sign)} {self.unit}".strip()


def scale_of(metric: Metric, plan: Plan, tables: Tables, all_images: bool = False) -> Scale:
    noun, title = (words.format(target=plan.target) for words in (metric.noun, metric.title))
    if all_images:
        noun = f"{noun.removeprefix('test ')} on all images"
    least = min((x for x in np.abs(tables.summary["mean"]) if isfinite(x) and x), default=1)
    digits = min(max(3 - floor(log10(least)), 1), 8) if metric.digits is None else metric.digits
    comparable = not metric.unlike(variant.recipe for variant in plan.variants)
    return Scale(noun, title or noun.capitalize(), metric.unit, digits, comparable)


def p_text(p: float) -> str:
    return "" if isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"
