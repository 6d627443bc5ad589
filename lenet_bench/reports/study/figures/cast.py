"""Which variants the figures show, and under what names and colours."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from matplotlib.figure import Figure

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.sources import load_dataset
from lenet_bench.errors import InputError
from lenet_bench.reports.fonts import can_draw
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.style import COLOURS, MARKERS, PALE, key_below, shorten

MOST_ROWS = 64
_SURELY_WHOLE = 60


@dataclass(frozen=True, eq=False)
class Cast:
    """Use it within `plot_style`, whose fonts decide what can be drawn."""

    findings: Findings

    @cached_property
    def names(self) -> dict[str, str]:
        """By label. If any might be cut or lack a font, all get their number in the summary."""
        labels = list(self.findings.variants)
        if all(shorten(label, _SURELY_WHOLE) == label for label in labels) and can_draw(
            "".join(labels)
        ):
            return {label: label for label in labels}
        return {label: f"{i}. {label}" for i, label in enumerate(labels, 1)}

    @cached_property
    def rows(self) -> list[str]:
        """The variants of a figure that gives each a row."""
        return self._leading(MOST_ROWS)

    @cached_property
    def leads(self) -> list[str]:
        """The variants that get a colour of their own."""
        return self._leading(len(COLOURS))

    @cached_property
    def datasets(self) -> dict[str, Dataset]:
        """By label, for the variants whose data is still at hand."""
        found = {}
        for label, variant in self.findings.variants.items():
            with suppress(InputError):
                found[label] = load_dataset(variant.recipe.dataset, self.findings.plan.data)
        return found

    def look(self, label: str) -> dict[str, Any]:
        """Colour and marker, so that neither must be told apart alone."""
        if label not in self.leads:
            return {"color": PALE, "marker": "o"}
        place = self.leads.index(label)
        return {"color": COLOURS[place], "marker": MARKERS[place]}

    def legend(self, figure: Figure, labels: Sequence[str], line: Literal["-", ""] = "-") -> None:
        looks = {self.names[label]: self.look(label) for label in labels if label in self.leads}
        if others := [label for label in labels if label not in self.leads]:
            name = f"{len(others)} more" if others[1:] else self.names[others[0]]
            looks[name] = {"color": PALE, "marker": "" if line else "o"}
        if len(self.names) > 1:
            key_below(figure, looks, linestyle=line)

    def selection(self, shown: Sequence[str], verb: str = "Shown") -> str:
        """A sentence for a caption, if some variants are not among `shown`."""
        if len(shown) >= len(self.findings.ranking):
            return ""
        reference = self.findings.baseline in shown
        best = f"the {len(shown) - reference} with the lowest means"
        return f" {verb} are {'the baseline and ' * reference}{best}."

    def _leading(self, count: int) -> list[str]:
        """The baseline and the best, in the study's order but for the baseline, which is first."""
        findings = self.findings
        ranking = findings.ranking or list(findings.variants)  # a search can have trials only
        chosen = set(sorted(ranking, key=lambda label: label != findings.baseline)[:count])
        ordered = [label for label in findings.variants if label in chosen]
        return sorted(ordered, key=lambda label: label != findings.baseline)
