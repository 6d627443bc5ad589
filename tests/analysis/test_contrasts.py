from itertools import permutations

import numpy as np
import pytest
from scipy import stats
from statsmodels.formula.api import ols

from tests.analysis.made_up import first, tabulated

CHANGES = {"a": {"epochs": 3}, "b": {"activation": "tanh"}, "c": {"pooling": "average"}}
GRID = {"pooling": ["max", "average", "stride"], "activation": ["relu", "tanh"]}


def arbitrary(variant, run):
    return first(20 + int(run.id, 16) % 60)


def by_effect(tables):
    return dict(zip(tables.effects["effect"], tables.effects["difference"], strict=True))


def test_shapley_shares_are_the_mean_gain_over_all_orders_and_add_up_to_the_total():
    plan, tables = tabulated(arbitrary, attribute=CHANGES, seeds=4)
    runs = tables.runs.pivot(index="seed", columns="variant", values="test_error")
    value = {frozenset(v.changes): runs[v.label] for v in plan.variants}

    assert list(tables.effects["effect"]) == list(CHANGES)
    for row in tables.effects.itertuples():
        before = [frozenset(order[: order.index(row.effect)]) for order in permutations(CHANGES)]
        share = np.mean([value[s | {row.effect}] - value[s] for s in before], axis=0)
        interval = stats.ttest_1samp(share, 0).confidence_interval()
        assert (row.difference, row.ci_low, row.ci_high) == pytest.approx((share.mean(), *interval))
    total = (runs["a + b + c"] - runs["base"]).mean()
    assert tables.effects["difference"].sum() == pytest.approx(total)
    assert tables.totals["difference"].item() == pytest.approx(total)
    assert tables.totals["p_holm"].item() == tables.comparisons["p_holm"].iloc[-1]


def test_an_inert_change_has_no_share():
    changes = {"a": {"epochs": 3}, "inert": {"targets": "one-hot"}}

    row = tabulated(arbitrary, attribute=changes, seeds=3)[1].effects.iloc[1]

    assert (row["difference"], row["verdict"]) == (0, "identical")


def test_main_effects_are_marginal_means_and_interactions_are_the_regressions():
    _, tables = tabulated(arbitrary, grid=GRID, seeds=3)
    runs = tables.runs
    pooling, activation = (runs.groupby(name)["test_error"].mean() for name in GRID)
    fit = ols("test_error ~ C(pooling, Treatment('max')) * activation", runs).fit().params

    assert by_effect(tables) == pytest.approx(
        {
            "pooling=average": pooling["average"] - pooling["max"],
            "pooling=stride": pooling["stride"] - pooling["max"],
            "activation=tanh": activation["tanh"] - activation["relu"],
            "pooling=average × activation=tanh": fit.iloc[-2],
            "pooling=stride × activation=tanh": fit.iloc[-1],
        }
    )


def test_an_excluded_cell_does_not_bias_a_main_effect():
    def additive(variant, _):
        pooling = {"max": 20, "average": 30, "stride": 200}[variant.recipe.pooling]
        return first(pooling + 5 * (variant.recipe.activation == "tanh"))

    exclude = [{"pooling": "stride", "activation": "tanh"}]

    _, tables = tabulated(additive, grid=GRID, exclude=exclude, seeds=2)

    assert by_effect(tables) == pytest.approx(
        {
            "pooling=average": 1,
            "pooling=stride": 18,
            "activation=tanh": 0.5,
            "pooling=average × activation=tanh": 0,
        }
    )


def test_a_ladder_across_a_grid_steps_within_each_cell():
    def make(variant, _):
        return first([90, 70, 40][len(variant.changes)] * variant.recipe.batch_size)

    ladder = {name: CHANGES[name] for name in "ab"}

    _, tables = tabulated(make, ladder=ladder, grid={"batch_size": [1, 2]}, seeds=2)

    assert list(tables.comparisons["difference"]) == pytest.approx([-2, -3, -4, -6])
    assert list(tables.totals["difference"]) == pytest.approx([-5, -10])
    assert by_effect(tables) == pytest.approx(
        {"batch_size=2": 20 / 3, "a": -3, "b": -4.5, "batch_size=2 × a": -2, "batch_size=2 × b": -3}
    )


def test_shares_across_a_grid_add_up_within_each_cell():
    changes = {name: CHANGES[name] for name in "ab"}

    _, tables = tabulated(arbitrary, attribute=changes, grid={"batch_size": [1, 2]}, seeds=2)

    shares = tables.effects.query("kind == 'share'").groupby("cell")["difference"].sum()
    assert list(shares.index) == ["batch_size=1", "batch_size=2"]
    assert list(shares) == pytest.approx(list(tables.totals["difference"]))
