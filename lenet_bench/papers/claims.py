"""The papers' claims as data: tables of rows, each a classifier with its published figures."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import sqrt
from typing import Any, Literal

from lenet_bench.recipes.presets import PRESETS, make_recipe
from lenet_bench.recipes.recipe import Recipe

Verdict = Literal["reproduced", "better", "worse", "inconclusive", "not-comparable", "not-run"]

METRICS = {
    "test_error": "Test error, %",
    "train_error": "Training error, %",
    "running_error": "Training error counted during a pass, %",
    "test_mse": "Test MSE per output",
    "train_mse": "Training MSE per output",
    "test_half_mse": "Half the test MSE per output",
    "train_half_mse": "Half the training MSE per output",
    "rejected_for_1": "Rejected for 1% error, %",
    "rejected_for_0.5": "Rejected for 0.5% error, %",
    "rejected_for_1_by_three": "Rejected for 1% error by three thresholds, %",
    "multiply_adds": "Multiply-adds a digit, thousands",
    "memory": "Stored variables, thousands",
    "misranked_pairs": "Pairs of rows out of the published order",
}
"""What each metric is called. Lower is better in all of them."""


@dataclass(frozen=True)
class Claim:
    """One published figure, with the tolerance that was fixed before anything was run."""

    metric: str
    paper: float | None
    """None in a row that is there to be set beside the others."""
    where: str
    """Its place in the source."""
    tolerance: float | None = None
    epoch: int | None = None
    """The pass after which it was measured, if not the last."""
    incomparable: str = ""
    """Why ours cannot be held to it, if so."""

    def verdict(self, measured: float, low: float, high: float) -> Verdict:
        """`low` and `high` are the ends of our interval: NaN if there is none."""
        if self.paper is None or self.tolerance is None or self.incomparable:
            return "not-comparable"
        # Rounded, since 1.05 − 0.95 exceeds 0.1 in binary.
        if round(abs(measured - self.paper), 9) <= self.tolerance:
            return "reproduced"
        return "better" if high < self.paper else "worse" if low > self.paper else "inconclusive"


def share(metric: str, percent: float, where: str, examples: int, **more: Any) -> Claim:
    """A percentage of so many examples, held to its 95% binomial margin."""
    return Claim(metric, percent, where, 1.96 * sqrt(percent * (100 - percent) / examples), **more)


def amount(metric: str, value: float, where: str, **more: Any) -> Claim:
    """A loss or a count, which has no binomial margin: it is held to a tenth of itself."""
    return Claim(metric, value, where, value / 10, **more)


UNPUBLISHED = (Claim("test_error", None, "no published figure"),)


@dataclass(frozen=True, eq=False)
class Row:
    """A classifier: a network, or a `method` that may build on the runs of a `parent` row."""

    id: str
    label: str
    claims: tuple[Claim, ...]
    seconds: float
    """Roughly what one run takes on one core."""
    preset: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    method: Mapping[str, Any] | None = None
    parent: "Row | None" = None
    seeds: int | None = 3
    """None for a method that draws nothing at random, and so is run once."""
    notes: tuple[str, ...] = ()
    """Departures and guesses, beyond those of its preset, its parent and its table."""
    rereads: str = ""
    """The row whose published figures this one shares, as another reading of the source."""
    overrules: tuple[str, ...] = ()
    """The opening words of its preset's departures and guesses that its settings make untrue."""

    def recipe(self, dataset: str) -> Recipe:
        if self.parent:
            return self.parent.recipe(dataset)
        settings = {**self.settings, "dataset": dataset}
        if self.preset:
            return make_recipe(self.preset, **settings)
        return Recipe(architecture="mlp", head="squashed").with_settings(settings)

    def departures(self) -> tuple[str, ...]:
        """Every departure from the source, and every guess at what it leaves open."""
        if self.parent:
            return (*self.notes, *self.parent.departures())
        if self.preset:
            preset = PRESETS[self.preset]
            lines = (*preset.departures, *preset.unspecified)
            return (*self.notes, *(line for line in lines if not line.startswith(self.overrules)))
        return self.notes


@dataclass(frozen=True, eq=False)
class PaperTable:
    name: str
    description: str
    source: str
    dataset: str
    examples: tuple[int, int]
    """How many training and test images the data set should have."""
    rows: tuple[Row, ...]
    notes: tuple[str, ...] = ()
    """Departures and guesses that all its rows share."""
    ranking: str = ""
    """Where the source ranks the rows from worst to best, if that ranking is itself a claim."""
    pictured: str = ""
    """The row whose mistakes and filters the scorecard shows."""

    @property
    def seconds(self) -> float:
        """Roughly what it takes on one core. Claims on one pass read another row's runs."""
        return sum(row.seconds * (row.seeds or 1) for row in self.rows if not row.claims[0].epoch)
