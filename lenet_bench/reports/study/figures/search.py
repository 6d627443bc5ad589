"""A search's history, its slices and the importance of each setting."""

from collections.abc import Iterator
from dataclasses import astuple
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lenet_bench.reports.document import Picture
from lenet_bench.reports.study.figures.context import FigureContext
from lenet_bench.reports.style import (
    PALE,
    chart,
    count_axis,
    label_columns,
    picture,
    row_figure,
    scale_axis,
    shorten,
)
from lenet_bench.studies.plan import Range
from lenet_bench.studies.values import show

_MARKS: dict[str, dict[str, Any]] = {
    "pruned": {"markerfacecolor": "none", "markeredgewidth": 0.7},
    "diverged": {"marker": "x"},
    "best": {"marker": "*", "ms": 11, "mec": "white", "mew": 0.5, "alpha": 1, "zorder": 3},
}


def search_figures(context: FigureContext) -> Iterator[Picture]:
    trials = context.findings.tables.trials.dropna(subset="validation_error")
    trials = trials[trials["variant"].isin(context.coloured)]
    if trials.empty or not context.findings.plan.search:
        return
    key = " A star is a winner." if trials["best"].any() else ""
    if trials["runoff_error"].any():
        key += " Among close trials, a run-off on more seeds chose it."
    if trials["state"].eq("pruned").any():
        key += " Hollow marks were pruned, and show where they stood then."
    if trials["state"].eq("diverged").any():
        key += " Crosses diverged."
    key += context.selection_note(context.coloured)
    yield _history(context, trials, key)
    yield _slices(context, trials, key)
    yield from _importances(context)


def _history(context: FigureContext, trials: pd.DataFrame, key: str) -> Picture:
    figure, (axes,) = chart(2.6)
    _scatter(context, axes, trials.assign(x=trials["trial"]))
    for label, own in trials.groupby("variant"):
        complete = own.assign(error=own["validation_error"].where(own["state"] == "complete"))
        by_seed = complete.pivot(index="trial", columns=["seed", "fold"], values="error")
        best = by_seed.cummin().ffill().mean(axis=1)
        axes.step(best.index, best, where="post", color=context.look(label)["color"], linewidth=1)
    count_axis(axes.xaxis, "Trial")
    _error_axis(axes, trials)
    context.legend(figure, context.coloured)
    line = "the best so far" + ", as a mean over seeds" * context.findings.plan.tunes_each_seed
    return picture(figure, "search-history", f"Every trial, with a line for {line}.{key}")


def _slices(context: FigureContext, trials: pd.DataFrame, key: str) -> Picture:
    space: dict[str, Any] = {}
    for label in context.coloured:
        for name, own in context.findings.variants[label].space.items():
            space[name] = _joined(space.get(name, own), own)
    across = min(len(space), 2)
    down = ceil(len(space) / across)
    figure, panels = chart(0.5 + 2.1 * down, across, down, sharey=True)
    for axes, (name, values) in zip(panels, space.items(), strict=False):
        tried = trials[[name in context.findings.variants[x].space for x in trials["variant"]]]
        if isinstance(values, Range):
            _scatter(context, axes, tried.assign(x=pd.to_numeric(tried.get(name), errors="coerce")))
            ratio = 1 if values.log else np.inf
            scale_axis(axes.xaxis, [values.low, values.high], ratio, ticks=8 // across)
        else:
            places = {_key(value): place for place, value in enumerate(values)}
            aside = {
                x: 0.5 * ((i + 0.5) / len(context.coloured) - 0.5)
                for i, x in enumerate(context.coloured)
            }
            x = tried.reindex(columns=[name])[name].map(_key).map(places)
            _scatter(context, axes, tried.assign(x=x + tried["variant"].map(aside)))
            names = [shorten(show(value), 14) for value in values]
            label_columns(axes, range(len(names)), names, room=56 // across)
            axes.set_xlim(-0.5, len(names) - 0.5)
        axes.set_xlabel(name)
    for axes in panels[len(space) :]:
        axes.set_visible(False)
    for axes in panels[::across]:
        _error_axis(axes, trials)
    context.legend(figure, context.coloured, line="")
    return picture(figure, "search-slices", f"Every trial, against each searched setting.{key}")


def _joined(first: Range | tuple, second: Range | tuple) -> Range | tuple:
    """One axis for two variants' ranges or lists of a setting."""
    if not isinstance(first, Range) and not isinstance(second, Range):
        return tuple(dict.fromkeys((*first, *second)))
    ends = [
        x for own in (first, second) for x in (astuple(own)[:2] if isinstance(own, Range) else own)
    ]
    ends = [x for x in ends if isinstance(x, int | float)]
    return Range(min(ends), max(ends), any(getattr(own, "log", False) for own in (first, second)))


def _importances(context: FigureContext) -> Iterator[Picture]:
    table = context.findings.tables.importances
    if table["setting"].nunique() < 2:
        return
    shares = table.pivot(index="setting", columns="variant", values="importance").fillna(0)
    means = shares.mean(axis=1).sort_values(ascending=False)
    figure, axes, rows = row_figure(list(means.index))
    axes.barh(rows, means, 0.17, color=PALE)
    shown = [label for label in context.coloured if label in shares]
    for label in shown:
        axes.plot(shares[label][means.index], rows, ls="", clip_on=False, **context.look(label))
    context.legend(figure, shown, line="")
    caption = (
        "How much each setting mattered among the best trials, by PED-ANOVA. A mark is one "
        "variant, and a bar is their mean. Other methods can rank the settings otherwise, and a "
        "few dozen trials give only a rough idea."
    )
    axes.set(xlabel="Importance", xlim=(0, 1))
    yield picture(figure, "search-importances", caption)


def _scatter(context: FigureContext, axes: Axes, trials: pd.DataFrame) -> None:
    kinds = trials["state"].mask(trials["best"], "best")
    for (label, kind), own in trials.groupby([trials["variant"], kinds]):
        look = {"linestyle": "", "alpha": 0.7, **context.look(label), **_MARKS.get(kind, {})}
        axes.plot(own["x"], own["validation_error"], **look)


def _error_axis(axes: Axes, trials: pd.DataFrame) -> None:
    scale_axis(axes.yaxis, trials["validation_error"], ratio=4, label="Validation error (%)")


def _key(value: object) -> str:
    """Equal for a choice and for what pandas made of it: None is NaN there, and 8 may be 8.0."""
    return show(None if pd.isna(value) is True else value)
