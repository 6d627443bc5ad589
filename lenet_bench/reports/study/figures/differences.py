"""Forest plots of differences, and the waterfall of a ladder or of Shapley shares."""

from collections.abc import Iterator
from math import floor, isfinite, log10
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lenet_bench.analysis.contrasts import cells
from lenet_bench.reports.document import Picture
from lenet_bench.reports.study.figures.context import MOST_ROWS, FigureContext
from lenet_bench.reports.study.findings import quoted
from lenet_bench.reports.style import (
    GREEN,
    GREY,
    INK,
    PALE,
    VERDICT_COLOURS,
    label_right,
    picture,
    plain_number,
    row_figure,
    scale_axis,
)

_LINEAR_RANGE = 25
"""The ratio of largest to smallest interval end past which the axis turns logarithmic."""


def forest(context: FigureContext, table: pd.DataFrame, name: str) -> Iterator[Picture]:
    """A row for each comparison or effect in `table`, with its intervals and its verdict."""
    scale, margin = context.findings.scale, context.findings.plan.margin
    table = table[np.isfinite(table[["difference", "wide_low", "wide_high"]]).any(axis=1)]
    if table.empty:
        return
    shown = table.loc[table["p"].fillna(1).nsmallest(MOST_ROWS).index].sort_index()
    if "variant" in table:
        labels = [context.names[label] for label in shown["variant"]]
    else:
        labels = list(shown["effect"])
    colours = [VERDICT_COLOURS.get(verdict, GREY) for verdict in shown["verdict"]]
    figure, axes, rows = row_figure(labels)
    for row, verdict, colour in zip(rows, shown["verdict"].fillna(""), colours, strict=True):
        label_right(axes, row, verdict, colour)
    axes.axvspan(-margin, margin, color=GREEN, alpha=0.1, linewidth=0)
    axes.axvline(0, color=INK, linewidth=0.7)
    axes.hlines(rows, shown["wide_low"], shown["wide_high"], colours, linewidth=1.1)
    axes.hlines(rows, shown["ci_low"], shown["ci_high"], colours, linewidth=3.2)
    axes.scatter(
        shown["difference"], rows, 30, colours, edgecolors="white", linewidths=0.7, zorder=3
    )

    ends = shown[["difference", "wide_low", "wide_high"]]
    axes.update_datalim([(x, 0) for x in ends.to_numpy().flat if isfinite(x)], updatey=False)
    logarithmic = _difference_axis(axes, ends, margin)
    limits = axes.set_xlim(axes.get_xlim())
    one_sided = shown["wide_low"].isna() != shown["wide_high"].isna()
    for i in np.flatnonzero(one_sided):
        low, high = shown[["wide_low", "wide_high"]].iloc[i]
        span, head = ([high, limits[0]], "<") if np.isnan(low) else ([low, limits[1]], ">")
        axes.plot(span, rows[[i, i]], f"-{head}", c=colours[i], markevery=[1], clip_on=False)
    axes.set_xlabel(f"Difference in {scale.name.lower()}{scale.in_unit}\nLeft of zero is better")

    subject = "Main effects, each against the value in the table below, and interactions (×)"
    if "variant" in table:
        base = context.findings.baseline
        subject = f"Each variant minus {'its baseline' if base is None else quoted(base)}"
    caption = f"{subject}, paired by seed."
    if shown["wide_low"].notna().any():
        caption += " The thick bar is the 95% interval for the luck of the seeds."
    if not shown["wide_low"].equals(shown["ci_low"]):
        caption += " The thin one adds the luck of the images, and decides the verdict."
    if one_sided.any():
        caption += " An arrow is an interval with one end unknown."
    if margin > 0:
        caption += " Within the green band, a difference is too small to matter."
    if logarithmic:
        caption += " Away from zero the axis is logarithmic."
    if len(shown) < len(table):
        caption += f" Shown are the {len(shown)} clearest of {len(table):,}."
    yield picture(figure, name, caption)


def _difference_axis(axes: Axes, ends: pd.DataFrame, margin: float) -> bool:
    """Turn logarithmic away from zero if one huge difference would hide the rest, and say so."""
    sizes = ends.abs().max(axis=1).loc[lambda size: size > 0]
    logarithmic = bool(sizes.max() > _LINEAR_RANGE * max(sizes.min(), 3 * margin))
    if logarithmic:
        linear = 10.0 ** floor(log10(max(sizes.min(), sizes.max() / 1e3)) + 0.7)
        axes.set_xscale("symlog", linthresh=linear)
        axes.xaxis.set_major_formatter(lambda x, _: plain_number(x))
    else:
        scale_axis(axes.xaxis, [0], ticks=5)
    axes.autoscale(axis="x")
    return logarithmic


class _Bar(NamedTuple):
    label: str
    start: float
    end: float
    step: Any = None
    """Its row of the comparisons or effects; None for a variant's own level."""


def waterfall(context: FigureContext) -> Iterator[Picture]:
    findings, scale = context.findings, context.findings.scale
    groups = [bars for bars in _bars_by_cell(context) if all(isfinite(bar.end) for bar in bars)]
    if not groups:
        return
    kept = groups[: max(MOST_ROWS // len(groups[0]), 1)]
    bars = [bar for group in kept for bar in group]
    figure, axes, rows = row_figure([bar.label for bar in bars])
    fills = [VERDICT_COLOURS.get(bar.step.verdict, GREY) if bar.step else PALE for bar in bars]
    for row, bar, fill in zip(rows, bars, fills, strict=True):
        if bar.step:
            verdict = bar.step.verdict if isinstance(bar.step.verdict, str) else ""
            label_right(axes, row, f"{scale.number(bar.step.difference, '+')} {verdict}", fill)
        else:
            label_right(axes, row, scale.value(bar.end), INK)
    starts, ends = np.array([(bar.start, bar.end) for bar in bars]).T
    axes.use_sticky_edges = False
    axes.barh(rows, ends - starts, 0.15, starts, color=fills)
    steps = np.flatnonzero([bar.step is not None for bar in bars])
    for i in steps:
        axes.vlines([starts[i], ends[i]], rows[[i - 1, i]], rows[[i, i + 1]], GREY, linewidth=0.5)
    lows, highs = np.array([(bars[i].step.wide_low, bars[i].step.wide_high) for i in steps]).T
    axes.hlines(rows[steps], starts[steps] + lows, starts[steps] + highs, INK, linewidth=0.9)
    scale_axis(axes.xaxis, [0], ticks=5)
    axes.set_xlim(left=0)
    axes.set_xlabel(scale.heading)
    caption = (
        "Each step, added to those above it. A step's size depends on this order."
        if findings.plan.design == "ladder"
        else "Each change's Shapley share: what it adds, averaged over every order of making the "
        "changes. The shares add up to the total."
    )
    if np.isfinite(lows).any():
        caption += " Lines are 95% intervals over seeds and images."
    if len(kept) < len(groups):
        caption += f" Shown are {len(kept)} of {len(groups)} cells."
    yield picture(figure, "waterfall", caption)


def _bars_by_cell(context: FigureContext) -> Iterator[list[_Bar]]:
    """For each cell of the grid: the first variant, each step from it, and where they lead."""
    findings = context.findings
    compared = {row.variant: row for row in findings.tables.comparisons.itertuples()}
    shares = dict(list(findings.effects("share").groupby("cell")))
    for cell, variants in cells(findings.plan).items():
        if cell in shares:
            steps = [(row.effect, row) for row in shares[cell].itertuples()]
        elif all(
            v.baseline == below.label for v, below in zip(variants[1:], variants, strict=False)
        ):
            steps = [(v.arm, compared[v.label]) for v in variants[1:]]
        else:
            continue
        level = findings.summary[variants[0].label].mean
        bars = [_Bar(context.names[variants[0].label], 0, level)]
        for label, step in steps:
            bars.append(_Bar(label, level, level := level + step.difference, step))
        if steps:
            yield [*bars, _Bar("with all of them", 0, level)]
