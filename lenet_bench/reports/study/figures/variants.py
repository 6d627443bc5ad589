"""Where each variant ends: seed by seed, and against its size."""

from collections.abc import Iterator

import numpy as np

from lenet_bench.reports.document import Picture
from lenet_bench.reports.study.figures.cast import Cast
from lenet_bench.reports.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    VERMILION,
    chart,
    key_below,
    picture,
    row_figure,
    scale_axis,
)

_FATES = {
    "finished": {"color": BLUE, "marker": "o"},
    "diverged": {"color": VERMILION, "marker": "X"},
    "at chance": {"color": ORANGE, "marker": "^"},
    "missed the target": {"color": PURPLE, "marker": ">"},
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
    fate = np.select([np.asarray(s, bool) for s in signs], list(_FATES)[1:], "finished")
    height = runs["variant"].map(dict(zip(cast.rows, rows, strict=True)))
    height += runs["seed"].map(dict(zip(plan.seeds, offsets, strict=True)))
    fates = {name: look for name, look in _FATES.items() if name in fate[np.isfinite(value)]}
    for name, look in fates.items():
        axes.plot(value[fate == name], height[fate == name], ls="", alpha=0.75, mew=0, **look)
    logarithmic = scale_axis(axes.xaxis, value, ticks=5, label=findings.scale.heading)
    summary = findings.tables.summary.set_index("variant").loc[cast.rows]
    # An interval over a few seeds can be far wider than the seeds, which are what matters here.
    low, high = axes.get_xlim()
    reach = 0 if logarithmic else (high - low) / 2
    ends = (
        summary["ci_low"].clip(lower=max(low - reach, min(low, 0))),
        summary["ci_high"].clip(upper=high + reach),
    )
    axes.hlines(rows, *ends, INK, linewidth=0.9, zorder=1.5)
    axes.vlines(summary["mean"], rows - spread - 0.02, rows + spread + 0.02, INK, linewidth=1.5)
    if findings.baseline in cast.rows and np.isfinite(mean := summary["mean"][findings.baseline]):
        axes.axvline(mean, color=GREY, linewidth=0.6, linestyle="--", zorder=1)
    if list(fates) != ["finished"]:
        key_below(figure, fates, linestyle="")
    caption = "Every seed is a dot, with the mean and its 95% interval in black."
    caption += " The dashed line is the baseline's mean." * (findings.baseline in cast.rows)
    caption += " Losses that are not finite cannot be drawn." * (not np.isfinite(value).all())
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
    figure, panels = chart(2.6, len(known), sharey=True)
    for axes, name in zip(panels, known, strict=True):
        counted = points[points[name] > 0]
        others = counted.drop(cast.leads, errors="ignore")
        axes.plot(others[name], others["mean"], linestyle="", **cast.look(""))
        for label, point in counted.drop(others.index).iterrows():
            x, look = point[name], cast.look(str(label))
            axes.plot(x, point["mean"], markersize=5, zorder=3, **look)
            axes.plot([x, x], [point.ci_low, point.ci_high], color=look["color"], linewidth=0.8)
        if not scale_axis(axes.xaxis, counted[name], ticks=4, label=_SIZES[name]):
            axes.set_xlim(0, 1.1 * counted[name].max())
    if scale_axis(panels[0].yaxis, points["mean"], label=findings.scale.heading):
        panels[0].set_ylim(points["mean"].min() / 1.4, points["mean"].max() * 1.4)
    cast.legend(figure, [*cast.leads, *points.index.difference(cast.leads)], line="")
    caption = "Each variant's mean and 95% interval against its size and the work of one image."
    yield picture(figure, "cost", caption + cast.selection(cast.leads, "In colour"))
