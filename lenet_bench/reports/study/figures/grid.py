"""A grid at a glance: a heat map of its cells, and the response along a numeric axis."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.patches import Rectangle

from lenet_bench.reports.document import Picture
from lenet_bench.reports.study.figures.context import MOST_ROWS, FigureContext
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.study.listings import label_without
from lenet_bench.reports.style import (
    COLOURS,
    INK,
    LINE,
    MARKERS,
    chart,
    fold,
    key_below,
    label_columns,
    new_figure,
    picture,
    plain_number,
    scale_axis,
    shorten,
)
from lenet_bench.studies.values import show

_MOST_COLUMNS = 16


def heat_map(context: FigureContext) -> Iterator[Picture]:
    findings, scale = context.findings, context.findings.scale
    if not findings.factorial:
        return
    grid = findings.plan.grid
    axis = max(
        (name for name in reversed(list(grid)) if len(grid[name]) > 1),
        key=lambda name: len(grid[name]) if len(grid[name]) <= 8 else -len(grid[name]),
    )
    cells = _cells(findings, axis)
    rows, columns = list(cells["rest"].unique()), [show(value) for value in grid[axis]]
    table = cells.assign(x=cells["x"].map(show)).pivot(index="rest", columns="x").loc[rows]
    means = table["mean"].reindex(columns=columns).to_numpy(float)
    stars = table["trouble"].reindex(columns=columns).eq(True)
    finite = means[np.isfinite(means)]
    if not len(finite) or len(rows) > MOST_ROWS or len(columns) > _MOST_COLUMNS:
        return

    import seaborn as sns  # slow to import, and most reports have no heat map

    labels = [fold(row, 28, 2) for row in rows]
    lines = max(label.count("\n") + 1 for label in labels)
    figure = new_figure(len(rows) * (0.42 if len(rows) < 9 else LINE * lines + 0.08) + 0.8)
    axes = figure.subplots()
    sns.heatmap(
        np.minimum(means, finite.max()),
        annot=np.vectorize(scale.number)(means) + np.where(stars, "*", ""),
        annot_kws={"size": min(8.5, 55 / len(columns))},
        fmt="",
        cmap="Blues",
        norm=LogNorm() if 0 < 8 * finite.min() < finite.max() else None,
        cbar=False,
        linewidths=1,
        ax=axes,
    )
    label_columns(axes, np.arange(len(columns)) + 0.5, [shorten(c, 18) for c in columns], room=40)
    axes.set_yticks(np.arange(len(rows)) + 0.5, labels, rotation=0)
    axes.set(xlabel=axis, title=scale.heading)
    axes.tick_params(length=0)
    caption = "The mean of each cell of the grid."
    if scale.comparable and not findings.plan.repeats:
        caption += " Paler is better, and the lowest is framed."
        for i, j in np.argwhere(means == finite.min()):
            axes.add_patch(Rectangle((j, i), 1, 1, fill=False, color=INK, clip_on=False))
    if cells["trouble"].any():
        caption += " A star marks seeds that diverged, stayed at chance or missed the target."
    yield picture(figure, "heat-map", caption)


def response(context: FigureContext) -> Iterator[Picture]:
    findings = context.findings
    numeric = [
        (len(values), name)
        for name, values in findings.plan.grid.items()
        if len(values) > 2 and all(isinstance(value, int | float) for value in values)
    ]
    if not numeric:
        return
    _, axis = max(numeric)
    cells = _cells(findings, axis)
    cells = cells[np.isfinite(cells["mean"])].astype({"x": float})
    if not 0 < cells["rest"].nunique() <= len(COLOURS):
        return
    figure, (axes,) = chart(2.7)
    lines = zip(cells["rest"].unique(), COLOURS, MARKERS, strict=False)
    looks: dict[str, Any] = {
        rest: {"color": colour, "marker": marker} for rest, colour, marker in lines
    }
    for rest, line in cells.sort_values("x").groupby("rest"):
        axes.plot(line["x"], line["mean"], **looks[rest])
        axes.vlines(line["x"], line["ci_low"], line["ci_high"], looks[rest]["color"], linewidth=0.8)
    ticks = sorted(set(cells["x"]))
    evenly = np.ptp(np.diff(ticks)) < 1e-9 if len(ticks) > 2 else True
    wide = scale_axis(axes.xaxis, ticks, ratio=np.inf if evenly else 3, label=axis)
    if len(ticks) <= 8 and (wide or evenly):
        axes.set_xticks(ticks, map(plain_number, ticks))
    if scale_axis(axes.yaxis, cells["mean"], label=findings.scale.heading):
        axes.set_ylim(cells["mean"].min() / 1.4, cells["mean"].max() * 1.4)
    caption = f"The mean and its 95% interval along {axis}."
    if len(looks) > 1:
        key_below(figure, looks)
        caption += " Lines of unlike shape suggest an interaction."
    yield picture(figure, "interaction", caption)


def _cells(findings: Findings, axis: str) -> pd.DataFrame:
    """Each variant's result, by its value on `axis` and the rest of its label."""
    variants = findings.plan.variants
    return findings.tables.summary[["mean", "ci_low", "ci_high"]].assign(
        rest=[label_without(variant, axis) for variant in variants],
        x=pd.Series([variant.cell[axis] for variant in variants], dtype=object),
        trouble=[bool(findings.trouble(variant.label)) for variant in variants],
    )
