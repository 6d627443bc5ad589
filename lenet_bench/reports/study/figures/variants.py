"""Each variant's final result: seed by seed, and against its size."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from lenet_bench.analysis.tables import value_column
from lenet_bench.reports.document import Picture
from lenet_bench.reports.study.figures.context import FigureContext
from lenet_bench.reports.study.findings import quoted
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

_ENDINGS: dict[str, dict[str, Any]] = {
    "finished": {"color": BLUE, "marker": "o"},
    "diverged": {"color": VERMILION, "marker": "X"},
    "at chance": {"color": ORANGE, "marker": "^"},
    "missed the target": {"color": PURPLE, "marker": ">"},
}
_SIZES = {"parameters": "Parameters", "multiply_adds": "Multiply-adds per image"}


def seeds(context: FigureContext) -> Iterator[Picture]:
    findings = context.findings
    plan, runs = findings.plan, findings.tables.runs
    runs = runs[runs["variant"].isin(context.rows) & (runs["status"] != "failed")]
    value = runs[value_column(plan)].astype(float)
    if not np.isfinite(value).any():
        return
    figure, axes, rows = row_figure([context.names[label] for label in context.rows])
    spread = 0.085 if len(rows) <= 12 else 0.05
    offsets = np.linspace(-spread, spread, len(plan.seeds)) * (len(plan.seeds) > 1)
    missed = runs.get("missed_target", False)
    signs = [runs["status"] == "diverged", runs["at_chance"], missed]
    ending = np.select([np.asarray(s, bool) for s in signs], list(_ENDINGS)[1:], "finished")
    height = runs["variant"].map(dict(zip(context.rows, rows, strict=True)))
    height += runs["seed"].map(dict(zip(plan.seeds, offsets, strict=True)))
    looks = {name: look for name, look in _ENDINGS.items() if name in ending[np.isfinite(value)]}
    for name, look in looks.items():
        axes.plot(value[ending == name], height[ending == name], ls="", alpha=0.75, mew=0, **look)
    logarithmic = scale_axis(axes.xaxis, value, ticks=7, label=findings.scale.heading)
    summary = findings.tables.summary.set_index("variant").loc[context.rows]
    # An interval over a few seeds can be far wider than the seeds, which are what matters here.
    low, high = axes.get_xlim()
    reach = 0 if logarithmic else (high - low) / 2
    ends = (
        summary["ci_low"].clip(lower=max(low - reach, min(low, 0))),
        summary["ci_high"].clip(upper=high + reach),
    )
    axes.hlines(rows, *ends, INK, linewidth=0.9, zorder=1.5)
    axes.vlines(summary["mean"], rows - spread - 0.02, rows + spread + 0.02, INK, linewidth=1.5)
    if list(looks) != ["finished"]:
        key_below(figure, looks, linestyle="")
    caption = "Every seed is a dot, with the mean and its 95% interval as a cross."
    if findings.baseline in context.rows:
        axes.axvline(summary["mean"][findings.baseline], color=GREY, lw=0.6, ls="--", zorder=1)
        caption += " The dashed line is the baseline's mean."
    if not np.isfinite(value).all():
        caption += " Losses that are not finite cannot be drawn."
    yield picture(figure, "seeds", caption + context.selection_note(context.rows))


def cost(context: FigureContext) -> Iterator[Picture | str]:
    findings = context.findings
    points = findings.tables.summary.set_index("variant").loc[findings.ranking]
    sizes = points[list(_SIZES)]
    known = [name for name in _SIZES if (sizes[name] > 0).any()]  # release 1 left a module's at 0
    varied = [name for name in known if sizes[name].max() > 1.02 * sizes[name].min()]
    if not varied:
        counts = [f"{sizes[name].iloc[0]:,.0f} {_SIZES[name].lower()}" for name in known]
        subject = "Every variant has" if len(sizes) > 1 else "The network has"
        about = ", to within 2%" if (sizes.nunique() > 1).any() else ""
        yield f"{subject} {' and '.join(counts)}{about}."
        return
    points = points[np.isfinite(points["mean"])]
    if points.empty:
        return
    figure, panels = chart(2.6, len(varied), sharey=True)
    for axes, name in zip(panels, varied, strict=True):
        counted = points[points[name] > 0]
        ordered = counted.sort_values([name, "mean"]) if findings.scale.comparable else counted[:0]
        for _, own in ordered.groupby(lambda label: findings.variants[label].test_fingerprint):
            best = own[own["mean"] == own["mean"].cummin()]
            axes.step(best[name], best["mean"], where="post", color=GREY, linewidth=0.6, ls="--")
            for label, point in best.drop(context.coloured, errors="ignore").iterrows():
                number = f" {list(findings.variants).index(str(label)) + 1}"
                axes.text(point[name], point["mean"], number, size=7, va="bottom")
        others = counted.drop(context.coloured, errors="ignore")
        axes.plot(others[name], others["mean"], linestyle="", **context.look(""))
        for label, point in counted.drop(others.index).iterrows():
            x, look = point[name], context.look(str(label))
            axes.plot(x, point["mean"], markersize=5, zorder=3, **look)
            axes.plot([x, x], [point.ci_low, point.ci_high], color=look["color"], linewidth=0.8)
        if not scale_axis(axes.xaxis, counted[name], ticks=4, label=_SIZES[name]):
            axes.set_xlim(0, 1.1 * counted[name].max())
    if scale_axis(panels[0].yaxis, points["mean"], label=findings.scale.heading):
        panels[0].set_ylim(points["mean"].min() / 1.4, points["mean"].max() * 1.4)
    context.legend(figure, [*context.coloured, *points.index.difference(context.coloured)], line="")
    caption = "Each variant's mean and 95% interval against its cost."
    if findings.scale.comparable:
        caption += " The dashed line is the lowest mean to be had at each cost."
    for name in set(known) - set(varied):
        ends = dict.fromkeys(f"{size:,.0f}" for size in (sizes[name].min(), sizes[name].max()))
        caption += f" All have {' to '.join(ends)} {_SIZES[name].lower()}."
    if len(points) > len(context.coloured):
        caption += " Numbers refer to the rows of the table."
    yield picture(figure, "cost", caption + context.selection_note(context.coloured, "In colour"))
    yield from _smallest(context, sizes["parameters"])


def _smallest(context: FigureContext, parameters: pd.Series) -> Iterator[str]:
    """The answer to "how small can it be?", where some variant is much smaller than the rest."""
    base, table = context.findings.baseline, context.findings.tables.comparisons
    if base not in parameters or parameters.min() > 0.8 * parameters[base]:
        return
    if table["verdict"].isna().all():
        return
    sound = table.loc[table["verdict"].isin(("equivalent", "better")), "variant"]
    shares = parameters[sound] / parameters[base]
    if shares.empty or shares.min() >= 1:
        yield f"No smaller variant is shown to be as good as {quoted(str(base))}."
    else:
        yield (
            f"The smallest variant that is shown to be as good as {quoted(str(base))} is "
            f"{quoted(str(shares.idxmin()))}, with {shares.min():.0%} of its parameters."
        )
