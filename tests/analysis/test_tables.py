from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from lenet_bench.analysis.tables import tabulate
from tests.analysis.made_up import first, planned, record, records_of, tabulated

POOLINGS = {"pooling": ["max", "average"]}


def is_max(variant):
    return variant.recipe.pooling == "max"


def test_summary_and_comparisons_agree_with_scipy_and_statsmodels():
    errors = {"max": 3, "average": 4, "stride": 3.2}
    _, tables = tabulated(lambda v, _: errors[v.recipe.pooling], grid={"pooling": list(errors)})
    runs = tables.runs.pivot(index="seed", columns="pooling", values="test_error")

    for row, pooling in zip(tables.summary.itertuples(), errors, strict=True):
        values = runs[pooling]
        interval = stats.ttest_1samp(values, 0).confidence_interval()
        expected = (10, values.mean(), values.median(), values.std(), *interval)
        assert (row.n, row.mean, row.median, row.sd, row.ci_low, row.ci_high) == pytest.approx(
            expected
        )
    for row, pooling in zip(tables.comparisons.itertuples(), ["average", "stride"], strict=True):
        interval = stats.ttest_rel(runs[pooling], runs["max"]).confidence_interval()
        assert row.baseline == "pooling=max"
        assert row.difference == pytest.approx(runs[pooling].mean() - runs["max"].mean())
        assert (row.ci_low, row.ci_high) == pytest.approx(tuple(interval))
    adjusted = multipletests(tables.comparisons["p"], method="holm")[1]
    assert list(tables.comparisons["p_holm"]) == pytest.approx(adjusted)
    assert tables.comparisons["verdict"][0] == "worse"


def test_two_more_mistakes_on_every_seed_are_not_a_verdict():
    _, tables = tabulated(lambda v, _: first(30 if is_max(v) else 32), grid=POOLINGS, seeds=30)
    (row,) = tables.comparisons.itertuples()

    assert (row.ci_low, row.ci_high) == pytest.approx((0.2, 0.2))
    wilson = stats.binomtest(2, 1000).proportion_ci(method="wilson")
    assert row.wide_high == pytest.approx(100 * wilson.high, rel=0.01)
    assert row.verdict == "inconclusive"


def test_one_seed_gives_a_difference_but_no_interval_and_no_verdict():
    _, tables = tabulated(lambda v, _: first(30 if is_max(v) else 90), grid=POOLINGS, seeds=1)

    assert tables.comparisons["difference"].item() == pytest.approx(6)
    assert tables.comparisons[["ci_low", "wide_high", "p_holm", "verdict"]].isna().all(axis=None)
    assert tables.summary[["sd", "ci_low", "ci_high"]].isna().all(axis=None)


def test_variants_that_are_one_recipe_are_identical():
    _, tables = tabulated(lambda *_: 3, grid={"targets": ["plus-minus", "one-hot"]})
    (row,) = tables.comparisons.itertuples()

    assert (row.verdict, row.difference, row.n) == ("identical", 0, 10)
    assert len(tables.runs) == 20


def test_diverged_and_at_chance_seeds_stay_in_the_mean_and_are_counted():
    def make(_, run):
        if run.seed == 0:
            return record(run, first(1000), status="diverged")
        return first([811, 810, 30, 20][run.seed - 1])  # chance is 90%, and 0.9 of that is 81%

    (row,) = tabulated(make, seeds=5)[1].summary.itertuples()

    assert (row.n, row.diverged, row.at_chance) == (5, 1, 1)
    assert (row.mean, row.median) == pytest.approx(((100 + 81.1 + 81 + 3 + 2) / 5, 81))


def test_a_comparison_uses_the_seeds_that_both_sides_finished():
    def make(variant, run):
        if is_max(variant):
            return None if run.seed == 0 else first(10 * run.seed)
        return record(run, first(11 * run.seed), status="failed" if run.seed == 4 else "finished")

    _, tables = tabulated(make, grid=POOLINGS, seeds=5)

    assert tables.summary[["n", "failed", "missing"]].values.tolist() == [[4, 0, 1], [4, 1, 0]]
    assert tables.comparisons["n"].item() == 3
    assert tables.comparisons["difference"].item() == pytest.approx(0.2)
    assert list(tables.runs["status"]).count("failed") == 1


def test_a_study_with_no_records_has_its_rows_and_no_numbers():
    _, tables = tabulated(lambda *_: None, grid=POOLINGS)

    assert tables.runs.empty and tables.curves.empty
    assert list(tables.summary["n"]) == [0, 0]
    assert tables.comparisons[["difference", "verdict"]].isna().all(axis=None)


def test_different_test_sets_are_compared_as_independent_samples():
    plan = planned(grid=POOLINGS)
    elsewhere = replace(plan.variants[1], test_fingerprint="another test set")
    plan = replace(plan, variants=(plan.variants[0], elsewhere))
    welch = stats.ttest_ind(100.0 * first(40), 100.0 * first(30), equal_var=False)

    tables = tabulate(plan, records_of(plan, lambda v, _: first(30 if is_max(v) else 40)))

    (row,) = tables.comparisons.itertuples()
    assert (row.wide_low, row.wide_high) == pytest.approx(tuple(welch.confidence_interval()), 0.01)
    assert row.verdict == "inconclusive"
    assert "not paired by example" in row.note


def test_two_data_sets_with_one_test_set_are_paired():
    plan = planned(grid=POOLINGS, seeds=2)
    plan = replace(plan, variants=(plan.variants[0], replace(plan.variants[1], fingerprint="x")))

    tables = tabulate(plan, records_of(plan, lambda v, _: first(30 if is_max(v) else 40)))

    assert tables.comparisons[["verdict", "note"]].values.tolist() == [["worse", ""]]


def test_validation_error_is_paired_only_on_one_split():
    ablate = {"split_seed": [1], "pooling": ["average"]}
    _, tables = tabulated(lambda *_: 3, ablate=ablate, metric="validation_error")

    assert ["not paired" in note for note in tables.comparisons["note"]] == [True, False]


def test_the_wide_interval_of_a_loss_uses_each_examples_loss():
    _, tables = tabulated(lambda v, _: first(30 * is_max(v)), grid=POOLINGS, metric="test_loss")
    expected = stats.ttest_1samp(-1.99 * first(30), 0).confidence_interval()

    (row,) = tables.comparisons.itertuples()
    assert row.wide_low < expected.low  # the losses are skewed that way
    assert row.wide_high == pytest.approx(expected.high)


def test_a_loss_that_is_not_finite_counts_as_the_worst():
    def make(variant, run):
        return 3 if is_max(variant) else record(run, first(1000), status="diverged", loss=np.nan)

    _, tables = tabulated(make, grid=POOLINGS, metric="test_loss")

    assert tables.summary["mean"][1] == np.inf
    assert tables.comparisons["verdict"].item() == "worse"
    assert tables.comparisons["p"].item() == pytest.approx(2 / 2**10)


def raced(curves, **study):
    """`curves` gives each variant's curve, or one for each seed. The target is 5%."""

    def make(variant, run):
        own = curves[variant.label]
        return record(run, first(40), curve=own[run.seed] if isinstance(own[0], list) else own)

    variants = {
        label: {"epochs": np.shape(own)[-1], "lr": 0.1 + i}
        for i, (label, own) in enumerate(curves.items())
    }
    return tabulated(make, variants=variants, metric="samples_to_target", target=5, **study)[1]


def test_a_miss_is_known_only_to_exceed_that_runs_own_training():
    tables = raced({"long": [9, 6, 5, 7, 4], "short": [9, 6]})

    assert list(tables.summary["mean"]) == [3 * 4000, 2 * 4000]
    assert list(tables.summary["missed_target"]) == [0, 10]
    assert np.isnan(tables.summary["ci_high"][1])
    (row,) = tables.comparisons.itertuples()
    assert (row.verdict, row.wide_low) == ("inconclusive", -4000)
    assert np.isnan([row.difference, row.wide_high]).all()


@pytest.mark.parametrize("order", [1, -1])
def test_a_miss_after_longer_than_the_other_needed_is_a_loss(order):
    curves = [("quick", [9, 5]), ("slow", [9, 9, 9])][::order]

    (row,) = raced(dict(curves)).comparisons.itertuples()

    assert (row.verdict, row.difference) == (("worse", 4000) if order > 0 else ("better", -4000))


@pytest.mark.parametrize("order", [1, -1])
def test_two_variants_that_never_reach_the_target_cannot_be_ranked(order):
    (row,) = raced(dict([("long", [9] * 20), ("short", [9] * 2)][::order])).comparisons.itertuples()

    assert (row.verdict, row.p) == ("inconclusive", 1)
    assert np.isnan([row.difference, row.wide_low, row.wide_high]).all()


def test_where_both_sides_miss_a_seed_of_unknown_sign_counts_against_the_winner():
    tables = raced({"slow": [9, 9], "quick": [[9, 9]] + [[9, 5]] * 9})

    assert tables.comparisons["p"].item() == pytest.approx(stats.binomtest(9, 10).pvalue)
    assert tables.comparisons["verdict"].item() == "better"


def test_intervals_of_errors_stay_within_what_an_error_can_be():
    _, tables = tabulated(
        lambda v, run: first(800 if run.seed == is_max(v) else 300), grid=POOLINGS, seeds=2
    )

    assert tables.summary[["ci_low", "ci_high"]].values.tolist() == [[0, 100]] * 2
    assert tables.comparisons[["wide_low", "wide_high"]].values.tolist() == [[-100, 100]]


def test_agreement_on_every_image_still_allows_three_in_that_many():
    def verdict(margin):
        return tabulated(lambda *_: first(30), grid=POOLINGS, seeds=2, margin=margin)[1].comparisons

    assert verdict(0.29)["verdict"].item() == "inconclusive"
    assert verdict(0.31)["verdict"].item() == "equivalent"


def test_variants_that_both_miss_the_target_are_not_equivalent():
    study = {"metric": "samples_to_target", "target": 1, "margin": 1000}

    _, tables = tabulated(lambda *_: 5, grid=POOLINGS, **study)

    assert tables.comparisons["verdict"].item() == "inconclusive"


def test_the_summary_gives_each_variants_size_and_the_mean_seconds_of_a_run():
    def make(variant, run):
        made = record(run, first(30), parameters=1000 * variant.recipe.width)
        made.metrics["train_seconds"] = variant.recipe.width + run.seed
        return made

    summary = tabulated(make, grid={"width": [1, 2]}, seeds=3)[1].summary

    costs = summary[["parameters", "multiply_adds", "train_seconds"]]
    assert costs.values.tolist() == [[1000, 6000, 2], [2000, 12_000, 3]]
