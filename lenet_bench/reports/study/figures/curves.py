"""Learning curves: on the training images, and on the judged ones by epoch and by time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from lenet_bench.reports.document import Picture
from lenet_bench.reports.study.figures.context import FigureContext
from lenet_bench.reports.style import GREY, PALE, chart, count_axis, picture, scale_axis


def learning_curves(context: FigureContext) -> Iterator[Picture]:
    plan, curves = context.findings.plan, context.findings.tables.curves
    column = context.findings.metric.curve or "test_error"
    running = f"running_{column.partition('_')[2]}"
    by_variant = curves[curves["variant"].isin(context.rows)].groupby("variant")
    means = {label: _over_seeds(points, column) for label, points in by_variant}
    if all(np.isnan(curve["mean"]).all() for curve in means.values()):
        return
    training = {label: _over_seeds(points, running) for label, points in by_variant}
    figure, panels = chart(2.6, 3)
    views = ((running, training, "epoch"), (column, means, "epoch"), (column, means, "seconds"))
    for axes, (name, lines, x) in zip(panels, views, strict=True):
        for label, curve in lines.items():
            if label not in context.coloured:
                axes.plot(curve[x], curve["mean"], color=PALE, linewidth=0.7, zorder=1)
                continue
            look, marks = context.look(label), slice(None, None, -max(len(curve[x]) // 5, 1))
            axes.fill_between(curve[x], curve["low"], curve["high"], fc=look["color"], alpha=0.15)
            axes.plot(curve[x], curve["mean"], markevery=marks, markeredgewidth=0, **look)
        if plan.target is not None and name == column:
            axes.axhline(plan.target, color=GREY, linestyle="--", linewidth=0.8)
        values = np.concatenate([curve["mean"] for curve in lines.values()])
        logarithmic = scale_axis(axes.yaxis, values, ratio=4, ticks=5)
        title = name.replace("running", "training").replace("_", " ").capitalize()
        title = title.replace("error", "error (%)")
        axes.set_title(f"{title},\nlog scale" if logarithmic else title)
        if x == "epoch":
            count_axis(axes.xaxis, "Epoch")
    # A variant that diverged stopped early, and says nothing of how long training takes.
    summary = context.findings.summary
    ends = [
        x["seconds"][-1] for label, x in means.items() if summary[label].diverged < summary[label].n
    ]
    logarithmic = scale_axis(panels[2].xaxis, ends, 5, ticks=3)
    panels[2].set_xlabel("Training time (s), log" if logarithmic else "Training time (s)")
    context.legend(figure, context.rows)

    caption = (
        "Learning curves: the mean over seeds after each epoch. The band is its 95% interval, cut "
        "to the range of the seeds. The training curve is counted during each epoch, with any "
        "distortion and dropout on. Times leave out evaluation, and vary with the machine's load."
    )
    if context.findings.tables.runs["engine"].nunique() > 1:
        caption += " The engines differ between runs, so the times do not compare."
    if plan.target is not None:
        caption += " The dashed line is the target."
    if context.findings.tables.summary["diverged"].any():
        caption += " A run that diverged keeps its last value."
    yield picture(figure, "curves", caption + context.selection_note(context.coloured, "In colour"))


def _over_seeds(points: pd.DataFrame, column: str) -> dict[str, NDArray]:
    """One variant's mean and band at each epoch. A run that stopped keeps its last point."""
    _, first, lengths = np.unique(points["run_id"], return_index=True, return_counts=True)
    epochs = np.arange(lengths.max())
    rows = first[:, None] + np.minimum(epochs, lengths[:, None] - 1)
    values = points[column].to_numpy(float)[rows]
    values[np.isinf(values)] = np.nan
    mean, count = values.mean(axis=0), len(values)
    reach = stdtrit(count - 1, 0.975) * values.std(axis=0) / np.sqrt(max(count - 1, 1))
    seconds = np.where(epochs < lengths[:, None], points["train_seconds"].to_numpy()[rows], np.nan)
    return {
        "epoch": points["epoch"].to_numpy()[rows[lengths.argmax()]],
        "seconds": np.nanmedian(seconds, axis=0),
        "mean": mean,
        "low": np.maximum(mean - reach, values.min(axis=0)),
        "high": np.minimum(mean + reach, values.max(axis=0)),
    }
