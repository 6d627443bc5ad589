"""Learning curves, by epoch and by training time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.ticker import MaxNLocator
from scipy.special import stdtrit

from lenet_bench.reports.document import Picture
from lenet_bench.reports.study.figures.cast import Cast
from lenet_bench.reports.style import GREY, PALE, new_figure, picture, scale_axis


def learning_curves(cast: Cast) -> Iterator[Picture]:
    plan, curves = cast.findings.plan, cast.findings.tables.curves
    column = "validation_error" if plan.metric == "samples_to_target" else plan.metric
    by_variant = curves[curves["variant"].isin(cast.rows)].groupby("variant")
    means = {label: _over_seeds(points, column) for label, points in by_variant}
    if not means:
        return
    values = pd.concat(means.values())
    if values["mean"].isna().all():
        return
    name = column.replace("_", " ").capitalize() + " (%)" * column.endswith("error")

    figure = new_figure(2.9)
    panels = figure.subplots(1, 2, sharey=True)
    for axes, x in zip(panels, ("epoch", "seconds"), strict=True):
        for label, curve in means.items():
            if label not in cast.leads:
                axes.plot(curve[x], curve["mean"], color=PALE, linewidth=0.7, zorder=1)
        for label in cast.leads:
            curve, look = means[label], cast.look(label)
            if curve["mean"].isna().all():
                continue
            axes.fill_between(
                curve[x], curve["low"], curve["high"], color=look["color"], alpha=0.15, linewidth=0
            )
            sns.lineplot(
                curve,
                x=x,
                y="mean",
                ax=axes,
                estimator=None,
                markevery=slice(None, None, -max(len(curve) // 6, 1)),
                markeredgewidth=0,
                **look,
            )
        if plan.target is not None:
            axes.axhline(plan.target, color=GREY, linestyle="--", linewidth=0.8)
        axes.grid()
    panels[0].xaxis.set_major_locator(
        MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    )
    panels[0].set_xlabel("Epoch")
    # A variant that diverged stopped early, and says nothing of how long training takes.
    whole = [
        x for label, x in means.items() if len(x) == cast.findings.variants[label].recipe.epochs
    ]
    long = scale_axis(panels[1].xaxis, [curve["seconds"].iloc[-1] for curve in whole], 5, ticks=4)
    panels[1].set(xlabel="Training time (s)" + ", log scale" * long, ylabel=None)
    logarithmic = scale_axis(panels[0].yaxis, values["mean"], ratio=4)
    panels[0].set_ylabel(name + ", log scale" * logarithmic)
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
