"""Error against each probe, beside examples of what the probe does."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lenet_bench.analysis.intervals import t_interval
from lenet_bench.reports.document import Picture
from lenet_bench.reports.specimens import as_tiles, mosaic
from lenet_bench.reports.study.figures.context import FigureContext
from lenet_bench.reports.style import (
    GREY,
    VERDICT_COLOURS,
    chart,
    label_right,
    picture,
    scale_axis,
    shorten,
)

_EXAMPLES = 4
_FRAME = 0.8
_MOST_PROBES = 12
_UNALTERED = ""


def probe_figures(context: FigureContext) -> Iterator[Picture]:
    findings, plan = context.findings, context.findings.plan
    table = findings.tables.probes.dropna(subset="mean")
    table = table[table["variant"].isin(context.coloured)]
    if table.empty:
        return
    names = [_UNALTERED, *table["probe"].unique()[:_MOST_PROBES]]
    table = pd.concat([_unaltered(context), table[table["probe"].isin(names)]])
    height = max(0.13 * len(context.coloured), 0.42) + 0.3
    figure, panels = chart(
        height * len(names) + 0.35, 2, len(names), sharex="col", width_ratios=(1, 2)
    )
    for name, left, axes in zip(names, panels[::2], panels[1::2], strict=True):
        images = plan.probe_images(findings.variants[context.coloured[0]], name or None, _EXAMPLES)
        gap = max(images.shape[3] // 28, 1)
        pixels = mosaic(as_tiles(images), _EXAMPLES, gap, _FRAME)
        pixels = np.pad(pixels, [(0, gap), (gap, 0), (0, 0)], constant_values=_FRAME)
        left.imshow(pixels, extent=(0, 1, 0, len(pixels) / pixels.shape[1]), interpolation="none")
        left.set_axis_off()
        for row in table[table["probe"] == name].itertuples():
            y, look = context.coloured.index(row.variant), context.look(row.variant)
            axes.plot(row.mean, y, zorder=3, **look)
            axes.hlines(y, row.mean_low, row.mean_high, look["color"], linewidth=0.9)
            if isinstance(row.verdict, str):
                label_right(axes, y, row.verdict, VERDICT_COLOURS.get(row.verdict, GREY), size=7)
        about = str(plan.probes[name]) if name else "the official test set, unaltered"
        title = about if name in (about, _UNALTERED) else f"{name}: {about}"
        axes.set(title=shorten(title, 56), yticks=[], ylim=(len(context.coloured) - 0.4, -0.6))
        axes.spines["left"].set_visible(False)
    if scale_axis(panels[-1].xaxis, table["mean"], label=findings.probe_scale.heading):
        panels[-1].set_xlim(table["mean"].min() / 1.3, min(table["mean"].max() * 1.3, 105))
    context.legend(figure, context.coloured, line="")
    caption = (
        "Each variant's mean error under each probe, with its 95% interval over seeds and its "
        "verdict against its baseline. Every variant and seed sees the same images."
    )
    if len(plan.probes) > _MOST_PROBES:
        caption += f" The table has all {len(plan.probes)} probes."
    yield picture(figure, "probes", caption + context.selection_note(context.coloured))


def _unaltered(context: FigureContext) -> pd.DataFrame:
    runs = context.findings.tables.runs.dropna(subset="test_error")
    rows = [
        (_UNALTERED, label, errors.mean(), *np.clip(t_interval(errors), 0, 100))
        for label, errors in runs.groupby("variant")["test_error"]
        if label in context.coloured
    ]
    return pd.DataFrame(rows, columns=["probe", "variant", "mean", "mean_low", "mean_high"])
