"""Which variants the figures show, and under what names and colours."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from matplotlib.figure import Figure

from lenet_bench.data.dataset import Dataset
from lenet_bench.errors import InputError
from lenet_bench.reports.fonts import can_draw
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.style import COLOURS, MARKERS, PALE, key_below, shorten

MOST_ROWS = 64
_LONGEST_LABEL = 60


@dataclass(frozen=True, eq=False)
class FigureContext:
    """What all of a study's figures share, so that a variant looks the same in each.

    Use it within `plot_style`, whose fonts decide which labels can be drawn.
    """

    findings: Findings

    @cached_property
    def names(self) -> dict[str, str]:
        """Each label as it is drawn.

        If any label is very long or has no font, all get their number in the summary table.
        """
        labels = list(self.findings.variants)
        short = all(shorten(label, _LONGEST_LABEL) == label for label in labels)
        if short and can_draw("".join(labels)):
            return {label: label for label in labels}
        return {label: f"{i}. {label}" for i, label in enumerate(labels, 1)}

    @cached_property
    def rows(self) -> list[str]:
        """The variants of a figure that gives each a row."""
        return self._baseline_and_best(MOST_ROWS)

    @cached_property
    def coloured(self) -> list[str]:
        """The variants that get a colour of their own."""
        return self._baseline_and_best(len(COLOURS))

    @cached_property
    def datasets(self) -> dict[str, Dataset]:
        """By label, for the variants whose data is still at hand."""
        found = {}
        for label, variant in self.findings.variants.items():
            with suppress(InputError):
                found[label] = self.findings.plan.dataset(variant)
        return found

    def look(self, label: str) -> dict[str, Any]:
        """A variant's colour and marker, as keywords for `plot`."""
        if label not in self.coloured:
            return {"color": PALE, "marker": "o"}
        place = self.coloured.index(label)
        return {"color": COLOURS[place], "marker": MARKERS[place]}

    def legend(self, figure: Figure, labels: Sequence[str], line: Literal["-", ""] = "-") -> None:
        looks = {self.names[label]: self.look(label) for label in labels if label in self.coloured}
        if others := [label for label in labels if label not in self.coloured]:
            name = f"{len(others)} more" if others[1:] else self.names[others[0]]
            looks[name] = {"color": PALE, "marker": "" if line else "o"}
        if len(self.names) > 1:
            key_below(figure, looks, linestyle=line)

    def selection_note(self, shown: Sequence[str], verb: str = "Shown") -> str:
        """A sentence for a caption, if some variants are not among `shown`."""
        if len(shown) >= len(self.findings.ranking):
            return ""
        if self.findings.baseline in shown:
            return f" {verb} are the baseline and the {len(shown) - 1} with the lowest means."
        return f" {verb} are the {len(shown)} with the lowest means."

    def _baseline_and_best(self, count: int) -> list[str]:
        """The baseline, then the variants with the lowest means, in the study's order."""
        findings = self.findings
        ranking = findings.ranking or list(findings.variants)  # a search can have trials only
        chosen = set(sorted(ranking, key=lambda label: label != findings.baseline)[:count])
        ordered = [label for label in findings.variants if label in chosen]
        return sorted(ordered, key=lambda label: label != findings.baseline)
