import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

from lenet_bench.analysis.intervals import estimate, t_interval


@pytest.mark.parametrize("n", [2, 3, 10, 30])
def test_the_interval_over_seeds_is_scipys_paired_t(n):
    a, b = np.random.default_rng(n).normal(2, 0.3, (2, n))
    expected = stats.ttest_rel(a, b)

    assert t_interval(a - b) == pytest.approx(tuple(expected.confidence_interval()))
    assert t_interval(a - b, 0.9) == pytest.approx(tuple(expected.confidence_interval(0.9)))
    assert estimate(a - b).p == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("values", [[], [1.5], [1, np.inf, 2]])
def test_too_few_or_infinite_values_give_no_interval(values):
    assert np.isnan(t_interval(values)).all()


def test_the_wide_interval_follows_from_statsmodels_two_way_anova():
    rng = np.random.default_rng(0)
    n, m = 8, 40
    table = rng.normal(0.3, 0.6, (n, 1)) + rng.normal(0, 1, m) + rng.normal(0, 1, (n, m))
    long = pd.DataFrame([(i, j, x) for (i, j), x in np.ndenumerate(table)], columns=list("sex"))
    anova = anova_lm(ols("x ~ C(s) + C(e)", long).fit())
    seed, example, residual = anova["mean_sq"]
    combined = seed + example - residual
    df = combined**2 / (anova["mean_sq"] ** 2 / anova["df"]).sum()
    error = np.sqrt(combined / (n * m))

    result = estimate(table.mean(axis=1), [table])

    assert result.wide_interval() == pytest.approx(stats.t.interval(0.95, df, table.mean(), error))
    assert result.p == pytest.approx(2 * stats.t.sf(abs(table.mean()) / error, df))


def test_seeds_that_all_agree_are_left_with_the_luck_of_the_test_set():
    row = np.repeat([1.0, -1.0, 0.0], [10, 10, 980]) + 0.004
    expected = stats.ttest_1samp(row, 0)

    result = estimate(np.full(5, row.mean()), [np.tile(row, (5, 1))])

    assert result.interval() == pytest.approx((0.004, 0.004))
    assert result.wide_interval() == pytest.approx(tuple(expected.confidence_interval()))
    assert result.p == pytest.approx(expected.pvalue)


def test_seeds_that_tie_by_luck_are_not_taken_for_certainty():
    table = np.zeros((4, 2000))
    for seed, row in enumerate(table):  # each seed mends four images and spoils three others
        row[7 * seed : 7 * seed + 7] = [-1, -1, -1, -1, 1, 1, 1]
    table[:, -2:] = [1, -1]

    result = estimate(table.mean(axis=1), [table])

    assert result.sd == 0
    assert result.wide_error == pytest.approx(np.sqrt(7 / 4 + 2) / 2000, rel=0.01)
    assert result.p > 0.5


def test_the_wide_interval_holds_those_over_seeds_and_over_examples_and_agrees_with_p():
    rng = np.random.default_rng(1)
    for _ in range(100):
        table = rng.normal(0.2, 0.2, (3, 1)) + rng.normal(0, 1, 50) + rng.normal(0, 1, (3, 50))
        result = estimate(table.mean(axis=1), [table], step=4)
        low, high = result.wide_interval()
        over_examples = stats.t.interval(0.95, 49, table.mean(), stats.sem(table.mean(axis=0)))

        for narrow in (result.interval(), over_examples):
            assert low - 1e-12 <= narrow[0] < narrow[1] <= high + 1e-12
        assert (result.p < 0.05) == (low > 0 or high < 0)


@pytest.mark.parametrize("count", [0, 1, 3, 20])
def test_the_far_end_of_a_few_disagreements_is_wilsons(count):
    row = 100.0 * (np.arange(2000) < count)
    wilson = stats.binomtest(count, 2000).proportion_ci(method="wilson")

    result = estimate([row.mean()] * 2, [np.tile(row, (2, 1))], step=100)

    assert result.wide_interval()[1] == pytest.approx(100 * wilson.high, rel=0.01)


@pytest.mark.parametrize("n", [2, 3, 6, 10])
def test_with_no_variance_p_is_the_sign_tests(n):
    differences = np.linspace(2.3, 7.1, n) - np.linspace(2.1, 6.9, n)  # 0.2, but for rounding

    result = estimate(differences)

    assert result.sd == 0
    assert result.p == pytest.approx(stats.binomtest(n, n).pvalue)


def test_the_detectable_effect_is_found_about_four_times_in_five():
    values = np.random.default_rng(2).normal(0, 1, 10)
    result = estimate(values)
    critical = stats.t.ppf(0.975, 9)

    power = stats.nct.sf(critical, 9, result.detectable(0.05) / stats.sem(values))

    assert power == pytest.approx(0.8, abs=0.01)


def test_copies_of_every_example_leave_the_interval_as_it_was_if_they_are_grouped():
    table = 100.0 * np.random.default_rng(0).integers(-1, 2, (5, 60))
    alone = estimate(table.mean(axis=1), [table], 100)
    copied, groups = table.repeat(4, axis=1), np.arange(60).repeat(4)
    grouped = estimate(table.mean(axis=1), [copied], 100, [groups])
    assert grouped.wide_interval() == pytest.approx(alone.wide_interval())


def test_the_interval_holds_the_truth_where_a_few_large_groups_lie_among_stray_examples():
    rng, groups = np.random.default_rng(0), np.r_[np.arange(8).repeat(50), np.arange(8, 58)]
    held = {True: 0, False: 0}
    for _ in range(300):
        table = rng.normal(0, 1, 58)[groups] + rng.normal(0, 1, (5, len(groups)))
        for grouped in held:
            result = estimate(table.mean(axis=1), [table], 0, [groups if grouped else None])
            low, high = result.wide_interval()
            held[grouped] += low < 0 < high
    assert held[True] > 0.92 * 300 and held[False] < 0.5 * 300
