"""Validation error against the learning rate, and the rates that the seeds kept."""

from collections.abc import Iterator

import numpy as np

from lenet_bench.reports.document import Picture
from lenet_bench.reports.study.figures.context import FigureContext
from lenet_bench.reports.style import LINE, chart, picture, scale_axis

_BEYOND = 10
"""Dead trials are shown up to this factor beyond the rates that learned."""
_FEWEST = 3
"""Trials for a point of a line, given as many seeds."""


def rates(context: FigureContext) -> Iterator[Picture]:
    plan, trials = context.findings.plan, context.findings.tables.trials
    trials = trials[trials["variant"].isin(context.coloured) & trials["state"].ne("failed")]
    trials = trials[trials["state"].ne("pruned")]
    if not plan.tunes_each_rate or trials.empty:
        return
    dead = trials["at_chance"] | trials["state"].eq("diverged")
    if not dead.all():  # pilots that find nothing go very far
        living = trials.loc[~dead, "lr"]
        near = trials["lr"].between(living.min() / _BEYOND, living.max() * _BEYOND)
        trials, dead = trials[near], dead[near]
    strip = 0.7 * LINE * (len(context.coloured) + 1)
    heights = [strip] * bool(dead.any()) + [2.1, strip]
    figure, panels = chart(0.5 + sum(heights), 1, len(heights), sharex=True, height_ratios=heights)
    *above, axes, below = panels
    for row, label in enumerate(context.coloured):
        look, own = context.look(label), trials["variant"].eq(label)
        living, kept = trials[own & ~dead], trials[own & ~dead & trials["best"]]
        dots = {"color": look["color"], "linestyle": "", "markeredgewidth": 0}
        axes.plot(living["lr"], living["validation_error"], ".", alpha=0.3, **dots)
        octaves = living.groupby(np.log2(living["lr"].astype(float)).round())
        line = octaves[["lr", "validation_error"]].median()
        line = line[octaves.size() >= min(_FEWEST, len(plan.seeds))]
        axes.plot(line["lr"], line["validation_error"], markeredgewidth=0, zorder=3, **look)
        below.plot(kept["lr"], [row] * len(kept), marker=look["marker"], alpha=0.6, **dots)
        if crosses := list(trials.loc[own & dead, "lr"]):
            above[0].plot(crosses, [row] * len(crosses), "x", c=look["color"], markeredgewidth=0.7)
    scale_axis(axes.yaxis, trials.loc[~dead, "validation_error"], 4, label="Validation error (%)")
    scale_axis(below.xaxis, trials["lr"], ratio=1, ticks=8, label="Learning rate")
    for panel, name in zip((below, *above), ("Kept", "Dead"), strict=False):
        panel.set(yticks=[], ylim=(len(context.coloured) - 0.3, -0.7), ylabel=name)
    context.legend(figure, context.coloured)
    caption = (
        "Validation error against the learning rate. A dot is a trial, and a line joins the "
        "medians of trials at about one rate. Below are the rates that the seeds kept."
    )
    if dead.any():
        caption += " Above are the trials that diverged or stayed at chance."
    yield picture(figure, "rates", caption + context.selection_note(context.coloured))
