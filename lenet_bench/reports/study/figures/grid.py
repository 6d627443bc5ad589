"""A grid at a glance: a heat map of its cells, and the response along a numeric axis."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import NullLocator
from rich.cells import cell_len

from lenet_bench.reports.document import Picture
from lenet_bench.reports.study.figures.cast import MOST_ROWS, Cast
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.style import (
    COLOURS,
    INK,
    LINE,
    MARKERS,
    fold,
    label_columns,
    legend_below,
    new_figure,
    picture,
    plain_number,
    scale_axis,
)
from lenet_bench.studies.values import label_of, show

_MOST_COLUMNS = 16


def heat_map(cast: Cast) -> Iterator[Picture]:
    findings, scale = cast.findings, cast.findings.scale
    if not findings.factorial:
        return
    grid = findings.plan.grid
    axis = max(
        (name for name in reversed(list(grid)) if len(grid[name]) > 1),
        key=lambda name: len(grid[name]) if len(grid[name]) <= 8 else -len(grid[name]),
    )
    cells = _cells(findings, axis)
    columns = [show(value) for value in grid[axis]]
    table = cells.assign(x=cells["x"].map(show)).set_index(["rest", "x"])
    rows = list(dict.fromkeys(cells["rest"]))
    means = table["mean"].unstack().reindex(index=rows, columns=columns).to_numpy(float)
    finite = means[np.isfinite(means)]
    if not len(finite) or len(rows) > MOST_ROWS or len(columns) > _MOST_COLUMNS:
        return

    labels = [fold(row, 28, 2) for row in rows]
    height = max(
        LINE * max(label.count("\n") + 1 for label in labels) + 0.08, 0.42 if len(rows) < 9 else 0
    )
    slanted = max(map(cell_len, columns)) * len(columns) > 40
    figure = new_figure(height * len(rows) + 0.6 + 0.5 * slanted)
    axes = figure.subplots()
    wide = 0 < 8 * finite.min() < finite.max()
    norm = (LogNorm if wide else Normalize)(finite.min(), finite.max())
    axes.pcolormesh(
        np.ma.masked_invalid(means), cmap="Blues", norm=norm, edgecolors="white", linewidth=1
    )
    for (i, j), mean in np.ndenumerate(means):
        if mean == finite.min():
            axes.add_patch(Rectangle((j, i), 1, 1, fill=False, color=INK, clip_on=False))
        if not np.isnan(mean):
            axes.text(
                j + 0.5,
                i + 0.5,
                scale.number(mean) + "*" * bool(table["trouble"][rows[i], columns[j]]),
                ha="center",
                va="center",
                size=min(8.5, 55 / len(columns)),
                color="white" if np.isfinite(mean) and norm(mean) > 0.6 else INK,
            )
    label_columns(axes, np.arange(len(columns)) + 0.5, [fold(c, 18, 1) for c in columns], slanted)
    axes.set_yticks(np.arange(len(rows)) + 0.5, labels)
    axes.set(xlabel=axis, title=scale.heading)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    caption = "The mean of each cell of the grid. Lighter is better, and the lowest is framed."
    if cells["trouble"].any():
        caption += " A star marks seeds that diverged, stayed at chance or missed the target."
    yield picture(figure, "heat-map", caption)


def response(cast: Cast) -> Iterator[Picture]:
    findings = cast.findings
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
    figure = new_figure(2.7)
    axes = figure.subplots()
    lines: dict[str, Line2D] = {}
    for (rest, line), colour, marker in zip(
        cells.groupby("rest", sort=False), COLOURS, MARKERS, strict=False
    ):
        line = line.sort_values("x")
        (lines[rest],) = axes.plot(line["x"], line["mean"], color=colour, marker=marker)
        axes.vlines(line["x"], line["low"], line["high"], colour, linewidth=0.8)
    ticks = sorted(set(cells["x"]))
    evenly = np.ptp(np.diff(ticks)) < 1e-9 if len(ticks) > 2 else True
    wide = scale_axis(axes.xaxis, ticks, ratio=np.inf if evenly else 3)
    if len(ticks) <= 8 and (wide or evenly):
        axes.set_xticks(ticks, map(plain_number, ticks))
        axes.xaxis.set_minor_locator(NullLocator())
    if logarithmic := scale_axis(axes.yaxis, cells["mean"]):
        axes.set_ylim(cells["mean"].min() / 1.4, cells["mean"].max() * 1.4)
    axes.set(
        xlabel=axis + ", log scale" * wide,
        ylabel=findings.scale.heading + ", log scale" * logarithmic,
    )
    axes.grid()
    caption = f"The mean and its 95% interval along {axis}."
    if len(lines) > 1:
        legend_below(figure, list(lines.values()), list(lines))
        caption += " Lines of unlike shape suggest an interaction."
    yield picture(figure, "interaction", caption)


def _cells(findings: Findings, axis: str) -> pd.DataFrame:
    """Each variant's result, by its value on `axis` and the rest of its label."""
    rows = []
    for variant in findings.plan.variants:
        others = label_of({name: x for name, x in variant.cell.items() if name != axis})
        row = findings.summary[variant.label]
        rest = ", ".join(filter(None, (variant.arm, others)))
        trouble = bool(findings.trouble(variant.label))
        rows.append((rest, variant.cell[axis], row.mean, row.ci_low, row.ci_high, trouble))
    table = pd.DataFrame(
        rows, columns=["rest", "x", "mean", "low", "high", "trouble"], dtype=object
    )
    return table.astype({"mean": float, "low": float, "high": float, "trouble": bool})
