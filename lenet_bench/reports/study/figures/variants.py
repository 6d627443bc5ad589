"""Where each variant ends: seed by seed, and against its size."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.lines import Line2D

from lenet_bench.reports.document import Picture
from lenet_bench.reports.study.figures.cast import Cast
from lenet_bench.reports.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    VERMILION,
    legend_below,
    new_figure,
    picture,
    row_figure,
    scale_axis,
)

_FATES = {
    "finished": (BLUE, "o"),
    "diverged": (VERMILION, "X"),
    "at chance": (ORANGE, "^"),
    "missed the target": (PURPLE, ">"),
}
_SIZES = {"parameters": "Parameters", "multiply_adds": "Multiply-adds per image"}


def seeds(cast: Cast) -> Iterator[Picture]:
    findings = cast.findings
    plan, runs = findings.plan, findings.tables.runs
    runs = runs[runs["variant"].isin(cast.rows) & (runs["status"] != "failed")]
    value = runs[plan.metric].astype(float)
    if not np.isfinite(value).any():
        return
    figure, axes, rows = row_figure([cast.names[label] for label in cast.rows])
    spread = 0.085 if len(rows) <= 12 else 0.05
    offsets = np.linspace(-spread, spread, len(plan.seeds)) * (len(plan.seeds) > 1)
    missed = runs.get("missed_target", False)
    signs = [runs["status"] == "diverged", runs["at_chance"], missed]
    dots = pd.DataFrame(
        {
            "value": value,
            "row": runs["variant"].map(dict(zip(cast.rows, rows, strict=True)))
            + runs["seed"].map(dict(zip(plan.seeds, offsets, strict=True))),
            "fate": np.select([np.asarray(s, bool) for s in signs], list(_FATES)[1:], "finished"),
        }
    )[np.isfinite(value)]
    for fate, group in dots.groupby("fate"):
        colour, marker = _FATES[fate]
        sns.scatterplot(
            group,
            x="value",
            y="row",
            ax=axes,
            color=colour,
            marker=marker,
            s=16,
            alpha=0.75,
            zorder=4,
            linewidth=0,
        )
    logarithmic = scale_axis(axes.xaxis, dots["value"], ticks=5)
    summary = findings.tables.summary.set_index("variant").loc[cast.rows]
    # An interval over a few seeds can be far wider than the seeds, which are what matters here.
    low, high = axes.get_xlim()
    reach = 0 if logarithmic else (high - low) / 2
    ends = (
        summary["ci_low"].clip(lower=max(low - reach, min(low, 0))),
        summary["ci_high"].clip(upper=high + reach),
    )
    axes.hlines(rows, *ends, INK, linewidth=0.9, zorder=3)
    axes.vlines(summary["mean"], rows - spread - 0.02, rows + spread + 0.02, INK, linewidth=1.5)
    if findings.baseline in cast.rows and np.isfinite(mean := summary["mean"][findings.baseline]):
        axes.axvline(mean, color=GREY, linewidth=0.6, linestyle="--", zorder=1)
    axes.set(xlabel=findings.scale.heading + ", log scale" * logarithmic, ylabel=None)
    fates = [fate for fate in _FATES if fate in set(dots["fate"])]
    if fates != ["finished"]:
        handles = [Line2D([], [], color=_FATES[f][0], marker=_FATES[f][1], ls="") for f in fates]
        legend_below(figure, handles, fates)
    caption = "Every seed is a dot, with the mean and its 95% interval in black."
    caption += " The dashed line is the baseline's mean." * (findings.baseline in cast.rows)
    caption += " Losses that are not finite cannot be drawn." * (len(dots) < len(runs))
    yield picture(figure, "seeds", caption + cast.selection(cast.rows))


def cost(cast: Cast) -> Iterator[Picture | str]:
    findings = cast.findings
    sizes = findings.tables.runs.groupby("variant")[list(_SIZES)].max().loc[findings.ranking]
    known = [name for name in _SIZES if (sizes[name] > 0).any()]  # a user's module has no count
    if (sizes.nunique() <= 1).all():
        counts = [f"{sizes[name].iloc[0]:,.0f} {_SIZES[name].lower()}" for name in known]
        yield f"{'Every variant' if len(sizes) > 1 else 'The network'} has {' and '.join(counts)}."
        return
    points = sizes.join(findings.tables.summary.set_index("variant"))
    points = points[np.isfinite(points["mean"])]
    if points.empty:
        return
    figure = new_figure(2.6)
    panels = figure.subplots(1, len(known), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, known, strict=True):
        counted = points[points[name] > 0]
        others = counted.drop(cast.leads, errors="ignore")
        axes.plot(others[name], others["mean"], linestyle="", **cast.look(""))
        for label in (label for label in cast.leads if label in counted.index):
            point = counted.loc[label]
            axes.plot(point[name], point["mean"], markersize=5, zorder=3, **cast.look(label))
            axes.vlines(
                point[name],
                point["ci_low"],
                point["ci_high"],
                cast.look(label)["color"],
                linewidth=0.8,
            )
        if not (logarithmic := scale_axis(axes.xaxis, counted[name], ticks=4)):
            axes.set_xlim(0, 1.1 * counted[name].max())
        axes.set_xlabel(_SIZES[name] + ", log" * logarithmic)
        axes.grid()
    if logarithmic := scale_axis(panels[0].yaxis, points["mean"]):
        panels[0].set_ylim(points["mean"].min() / 1.4, points["mean"].max() * 1.4)
    panels[0].set_ylabel(findings.scale.heading + ", log scale" * logarithmic)
    cast.legend(figure, [*cast.leads, *points.index.difference(cast.leads)], line="")
    caption = "Each variant's mean and 95% interval against its size and the work of one image."
    yield picture(figure, "cost", caption + cast.selection(cast.leads, "In colour"))
