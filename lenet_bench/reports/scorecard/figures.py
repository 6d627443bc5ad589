"""The papers' figures, drawn again with ours beside theirs."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.patches import Patch
from numpy.typing import NDArray

from lenet_bench.analysis.rejection import rejection_curve
from lenet_bench.analysis.scorecard import Score, Scorecard
from lenet_bench.papers.claims import METRICS
from lenet_bench.papers.tables.lecun1998 import STEP_SIZES
from lenet_bench.reports import style
from lenet_bench.reports.document import Picture
from lenet_bench.reports.scorecard.listings import number
from lenet_bench.reports.specimens import Strip, as_tiles, mistake_note, sheet
from lenet_bench.results.record import Record

_BARS_LEGEND = ("paper", "reproduced", "better", "worse", "inconclusive", "not-comparable")
_PARTS = {"test_error": ("test", style.BLUE), "running_error": ("training", style.ORANGE)}
_ACROSS = 14


def bars(scores: Sequence[Score], name: str) -> Picture:
    """One metric as paired bars, in the manner of Figures 9 to 12 of the 1998 paper."""
    metric = scores[0].claim.metric
    figure = style.new_figure(0.26 * len(scores) + 0.6)
    axes = figure.subplots()
    papers = [score.claim.paper for score in scores if score.claim.paper]
    ours = [score.measured for score in scores if isfinite(score.measured)]
    if metric in ("multiply_adds", "memory"):
        style.scale_axis(axes.xaxis, papers + ours, ticks=5)
        axes.set_xlim(1, 4 * max(papers + ours))
    else:
        # A run at chance would flatten every other bar, so its own is cut off.
        axes.set_xlim(0, 1.12 * max(x for x in papers + ours if x <= 3 * max(papers)))
    end = axes.get_xlim()[1]

    def bar(y: float, value: float, label: str, colour: str, reach: float = 0) -> None:
        axes.barh(y, min(value, end), 0.4, color=colour)
        text: dict[str, Any] = {"fontsize": 6, "va": "center", "textcoords": "offset points"}
        if value > end:
            axes.annotate(f"{label} →", (end, y), (-2, -0.3), ha="right", color="white", **text)
        else:
            axes.annotate(label, (min(max(value, reach), end), y), (2, -0.3), **text)

    for y, score in enumerate(scores):
        if score.claim.paper is not None:
            bar(y - 0.2, score.claim.paper, f"{score.claim.paper:,g}", style.PALE)
        if isfinite(score.measured):
            colour = _colour(score.verdict)
            bar(y + 0.2, score.measured, number(score.measured), colour, score.interval[1])
            axes.plot(score.interval, [y + 0.2] * 2, color=style.INK, linewidth=0.7)
    axes.set_yticks(range(len(scores)), [style.fold(s.row.label, 40, 2) for s in scores])
    axes.set(ylim=(len(scores) - 0.4, -0.6), xlabel=METRICS[metric])
    axes.tick_params(axis="y", length=0, labelsize=7)
    axes.grid(axis="x")
    kinds = [k for k in _BARS_LEGEND if k == "paper" or any(s.verdict == k for s in scores)]
    labels = [kind if kind == "paper" else f"ours: {kind}" for kind in kinds]
    style.legend_below(figure, [Patch(color=_colour(kind)) for kind in kinds], labels)
    caption = (
        f"{METRICS[metric]}: the published figure above, ours below. A line is the 95% interval "
        "of our mean over seeds."
    )
    return style.picture(figure, name, caption)


def error_by_pass(scores: Sequence[Score], records: Sequence[Record]) -> Picture:
    """Figure 5 of the 1998 paper."""
    figure, (axes,) = style.chart(2.8)
    curves = pd.DataFrame([point | {"seed": r.seed} for r in records for point in r.curves])
    for metric, (_, colour) in _PARTS.items():
        look: dict[str, Any] = {"color": colour, "linewidth": 0.8, "alpha": 0.7}
        sns.lineplot(curves, x="epoch", y=metric, units="seed", estimator=None, ax=axes, **look)
    papers = [score.claim.paper or 0 for score in scores]
    axes.plot([score.claim.epoch or 0 for score in scores], papers, "o", color=style.INK)
    axes.set(ylabel="Error, %", ylim=(0, 1.6 * max(papers)))
    style.count_axis(axes.xaxis, "Passes")
    ours = {f"ours: {part}": {"color": colour} for part, colour in _PARTS.values()}
    style.key_below(figure, {"paper: test": {"color": style.INK, "marker": "o", "ls": ""}, **ours})
    caption = "Figure 5 of the paper: error by pass, with a line for each of our seeds."
    return style.picture(figure, "error-by-pass", caption)


def error_by_size(scores: Sequence[Score], card: Scorecard) -> Picture:
    """Figure 6 of the 1998 paper."""
    figure, (axes,) = style.chart(2.8)
    for metric, (part, colour) in _PARTS.items():
        own = [score for score in scores if score.claim.metric == metric]
        sizes = [s.row.settings["train_size"] or card.table.examples[0] for s in own]
        papers = [score.claim.paper or 0 for score in own]
        axes.plot(sizes, papers, "o:", color=colour, mfc="white", label=f"paper: {part}")
        axes.plot(sizes, [s.measured for s in own], "s-", color=colour, label=f"ours: {part}")
        axes.vlines(sizes, *zip(*(score.interval for score in own), strict=True), color=colour)
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.set(xlabel="Training images", ylabel="Error, %", ylim=(0, None))
    style.legend_below(figure, *axes.get_legend_handles_labels())
    caption = (
        "Figure 6 of the paper: error by training size, with the 95% interval of our mean. "
        "Training error is counted during the last pass."
    )
    return style.picture(figure, "error-by-size", caption)


def rejection(scores: Sequence[Score], card: Scorecard) -> Picture:
    """Each seed's error against the share refused, and the paper's one point on that curve."""
    figure, (axes,) = style.chart(2.6)
    looks = {}
    for score, colour in zip(scores, style.COLOURS[1:], strict=False):
        for record in card.records[score.row.id]:
            arrays = record.arrays()
            refused, wrong = rejection_curve(arrays["test_scores"], arrays["test_labels"])
            axes.plot(refused, wrong, color=colour, linewidth=0.6, alpha=0.6)
        axes.plot(score.claim.paper or 0, 1, "o", color=colour, mec=style.INK, markersize=6)
        looks[score.row.label] = {"color": colour}
    end = 1.6 * max(score.claim.paper or 0 for score in scores)
    axes.set(xlabel="Rejected, %", ylabel="Error among the rest, %", xlim=(0, end), ylim=(0, None))
    style.key_below(figure, looks)
    caption = (
        "Error against rejection by the gap between the top two outputs, with a line for each "
        "seed. A dot is the paper's figure for 1% error."
    )
    return style.picture(figure, "rejection", caption)


def step_sizes(runs: dict[str, Record]) -> Picture:
    """The range of equation 21's steps in each pass, and the error, for one run of each label."""
    figure, (steps, errors) = style.chart(2.5, 2)
    looks = ((style.BLUE, -0.2), (style.VERMILION, 0.2))
    for (label, record), (colour, aside) in zip(runs.items(), looks, strict=False):
        curve = pd.DataFrame(record.curves)
        ends = [curve["smallest_step"], curve["largest_step"]]
        steps.plot([curve["epoch"] + aside] * 2, ends, "o-", color=colour, linewidth=0.8, ms=2)
        errors.plot(curve["epoch"], curve["test_error"], color=colour, label=label)
    handles = steps.plot([0, 0], STEP_SIZES, "o-", color=style.INK, label="the paper's first pass")
    for axes, title in ((steps, "Step sizes, smallest to largest"), (errors, "Test error, %")):
        style.scale_axis(axes.yaxis, axes.dataLim.intervaly)
        style.count_axis(axes.xaxis, "Passes")
        axes.set_title(title)
    handles = [*errors.lines, *handles]
    style.legend_below(figure, handles, [str(handle.get_label()) for handle in handles])
    caption = "The step sizes η / (μ + h) of equation 21 in each pass, and the error, for seed 0."
    return style.picture(figure, "step-sizes", caption)


def mistakes(label: str, record: Record, images: NDArray) -> Picture:
    """As Figure 8 of the 1998 paper shows them."""
    arrays = record.arrays()
    labels, guesses = arrays["test_labels"], arrays["test_predictions"]
    wrong = np.flatnonzero(labels != guesses)
    shown = wrong[: 10 * _ACROSS]
    notes = [mistake_note(record.classes, labels[i], guesses[i]) for i in shown]
    some = f"The first {len(shown)} of the" if len(shown) < len(wrong) else "The"
    caption = (
        f"{some} {len(wrong):,} test digits that seed {record.seed} of {label} gets wrong. "
        "Under each are its label and the answer."
    )
    figure = sheet([Strip("", as_tiles(images[shown]), notes)], _ACROSS)
    return style.picture(figure, "mistakes", caption)


def _colour(kind: str) -> str:
    colours = {"paper": style.PALE, "inconclusive": style.PURPLE, **style.VERDICT_COLOURS}
    return colours.get(kind, style.GREY)
