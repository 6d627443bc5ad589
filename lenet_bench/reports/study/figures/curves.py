"""Learning curves, by epoch and by training time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from lenet_bench.reports.document import Picture
from lenet_bench.reports.study.figures.cast import Cast
from lenet_bench.reports.style import GREY, PALE, chart, count_axis, picture, scale_axis


def learning_curves(cast: Cast) -> Iterator[Picture]:
    plan, curves = cast.findings.plan, cast.findings.tables.curves
    column = cast.findings.metric.curve or "test_error"
    by_variant = curves[curves["variant"].isin(cast.rows)].groupby("variant")
    means = {label: _over_seeds(points, column) for label, points in by_variant}
    values = [x for curve in means.values() for x in curve["mean"]]
    if np.isnan(values).all():
        return
    figure, (by_epoch, by_time) = chart(2.9, 2, sharey=True)
    for axes, x in ((by_epoch, "epoch"), (by_time, "seconds")):
        for label, curve in means.items():
            if label not in cast.leads:
                axes.plot(curve[x], curve["mean"], color=PALE, linewidth=0.7, zorder=1)
                continue
            look, marks = cast.look(label), slice(None, None, -max(len(curve) // 6, 1))
            axes.fill_between(curve[x], curve.low, curve.high, fc=look["color"], alpha=0.15)
            axes.plot(curve[x], curve["mean"], markevery=marks, markeredgewidth=0, **look)
        if plan.target is not None:
            axes.axhline(plan.target, color=GREY, linestyle="--", linewidth=0.8)
    count_axis(by_epoch.xaxis, "Epoch")
    # A variant that diverged stopped early, and says nothing of how long training takes.
    epochs = {label: cast.findings.variants[label].recipe.epochs for label in means}
    ends = [x["seconds"].iloc[-1] for label, x in means.items() if len(x) == epochs[label]]
    scale_axis(by_time.xaxis, ends, 5, ticks=4, label="Training time (s)")
    name = column.replace("_", " ").capitalize() + " (%)" * column.endswith("error")
    scale_axis(by_epoch.yaxis, values, ratio=4, label=name)
    cast.legend(figure, cast.rows)

    caption = (
        "Learning curves: the mean over seeds after each epoch. The band is its 95% interval, cut "
        "to the range of the seeds. Times leave out evaluation, and vary with the machine's load."
    )
    caption += " The dashed line is the target." * (plan.target is not None)
    if cast.findings.tables.summary["diverged"].any():
        caption += " A run that diverged keeps its last value."
    yield picture(figure, "curves", caption + cast.selection(cast.leads, "In colour"))


def _over_seeds(points: pd.DataFrame, column: str) -> pd.DataFrame:
    """One variant's mean and band at each epoch."""
    values = points.assign(value=points[column].fillna(np.inf))
    table = values.pivot(index="epoch", columns="seed", values="value").ffill()
    table = table.where(np.isfinite(table))
    count = table.shape[1]
    mean = table.mean(axis=1, skipna=False)
    reach = stdtrit(count - 1, 0.975) * table.std(axis=1) / np.sqrt(count)
    return pd.DataFrame(
        {
            "mean": mean,
            "low": (mean - reach).clip(lower=table.min(axis=1)),
            "high": (mean + reach).clip(upper=table.max(axis=1)),
            "seconds": points.groupby("epoch")["train_seconds"].median(),
        }
    ).reset_index()
