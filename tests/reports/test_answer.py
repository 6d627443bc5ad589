"""Every seed misses the first so many of 1,000 images, so each number can be worked by hand.

k more mistakes are k/10 points, with a standard error of √(k (1000 − k) / 999) / 10. An interval's
far end is Wilson's, and no end is nearer than 0.37 points, which 3.7 unseen images would make.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lenet_bench import register
from lenet_bench.analysis.tables import tabulate
from lenet_bench.reports.study.advice import advice
from lenet_bench.reports.study.answer import answer, numbers, question
from lenet_bench.reports.study.cautions import cautions
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.study.listings import difference_columns
from lenet_bench.studies.command import Command
from tests.analysis.made_up import by_label, first, planned, record, records_of, tabulated

UP_2 = "+2.00 points (95% interval +1.13 to +3.07)"
UP_3 = "+3.00 points (95% interval +1.94 to +4.26)"
UP_5 = "+5.00 points (95% interval +3.65 to +6.54)"
MATTERS = "The choice matters for test error:"
CHANGES = {"a": {"epochs": 3}, "b": {"activation": "tanh"}}
POOLING = {"pooling": ["max", "average"]}
GRID = POOLING | {"activation": ["relu", "tanh"]}


def found(make, **study):
    return Findings(*tabulated(make, **{"seeds": 3} | study))


def among(mistakes, **study):
    make, variants = by_label({label: first(count) for label, count in mistakes.items()})
    return found(make, variants=variants, **study)


def test_the_answer_is_one_sentence_that_names_the_clear_verdicts_and_the_numbers_follow():
    findings = among({"base": 50, "a": 30, "b": 80, "c": 50, "d": 52}, margin=0.4)

    assert answer(findings) == f"{MATTERS} compared with “base”, “a” is better, while “b” is worse."
    assert numbers(findings).startswith(
        "Each variant is compared with the baseline, “base”. For that, test error is 5.00%. "
        f"“a” has the lowest mean, 3.00%. “b”, against “base”, makes a difference of {UP_3}"
    )


def test_of_many_winners_the_largest_are_named():
    findings = among({"base": 80, "a": 60, "b": 30, "c": 55, "d": 50})

    assert answer(findings).endswith("“b”, “d” and 2 more are better.")


def test_an_inconclusive_study_says_that_it_cannot_tell_and_offers_no_interval_as_comfort():
    findings = found(
        lambda v, run: first(50 + 80 * run.seed * bool(v.baseline)), grid=POOLING, seeds=2
    )

    assert answer(findings) == (
        "This study cannot tell whether the choice of pooling matters: compared with "
        "“pooling=max”, nothing is clearly better or worse."
    )
    opening = [numbers(findings), *advice(findings, Command("study.yaml")).points.values()]
    assert "−46.82 to +54.82" in opening[0] and "not worse" not in " ".join(opening)


def test_a_choice_hardly_matters_only_if_every_variant_is_equivalent():
    assert answer(among({"base": 50, "a": 50}, margin=1)) == (
        "The choice hardly matters: compared with “base”, every difference is below "
        "1 percentage point."
    )
    assert "cannot tell" in answer(among({"base": 50, "a": 50, "b": 52}, margin=0.4))
    assert "cannot tell" in answer(among({"base": 50, "a": 50, "b": 900}, margin=1))


def test_one_seed_of_an_inert_change_still_gets_an_answer():
    findings = found(lambda *_: 3, attribute=CHANGES | {"c": {"targets": "one-hot"}}, seeds=1)

    assert answer(findings).startswith("There is no answer")


def test_identical_variants_are_called_one_recipe():
    findings = found(lambda *_: first(50), grid={"targets": ["plus-minus", "one-hot"]})

    assert question(findings) == "How does targets affect test error?"
    assert answer(findings).startswith("The choice of targets changes nothing")


def test_one_seed_gets_no_verdict():
    findings = among({"base": 50, "a": 10}, seeds=1)

    assert answer(findings).startswith("There is no answer")
    assert numbers(findings).endswith("“a” has the lowest mean, 1.00%.")


def test_a_lone_variant_gets_its_mean_and_interval():
    findings = found(lambda _, run: first(40 + 10 * run.seed))

    assert answer(findings) == "For lenet5-modern, test error is 5.00%."
    assert numbers(findings).endswith("95% interval over 3 seeds, 2.52 to 7.48.")


def test_a_lone_variant_is_named_by_the_network_that_was_trained():
    findings = found(lambda *_: 3, set={"architecture": "caffe"})

    assert "caffe" in question(findings)
    assert "caffe" in answer(findings)


def test_a_ladder_gives_its_total_and_then_its_steps():
    findings = found(lambda v, _: first([80, 30, 50][len(v.changes)]), ladder=CHANGES)

    assert answer(findings) == "Together, the changes lower test error: “a” helps, while “b” hurts."
    assert "from 8.00% to 5.00%: −3.00 points (95% interval −4.26 to −1.94)" in numbers(findings)


def test_an_attribution_gives_its_total_and_then_the_shares():
    findings = found(lambda v, _: first(30 + 50 * ("b" in v.changes)), attribute=CHANGES, margin=1)

    assert answer(findings) == "Together, the changes raise test error: on average, “b” hurts."
    assert f"every order of making the changes, makes a difference of {UP_5}" in numbers(findings)


def test_a_grid_gives_main_effects_and_says_when_they_interact():
    def make(variant, _):
        return first(90 if list(variant.cell.values()) == ["average", "tanh"] else 30)

    findings = found(make, grid=GRID)

    assert answer(findings).endswith("hurt; what one setting does depends on another.")
    assert "averaged over the rest of the grid, makes a difference of +3.00" in numbers(findings)
    assert "“pooling=average × activation=tanh”, beyond the sum" in numbers(findings)


def test_a_design_across_a_grid_names_each_variants_own_baseline():
    def make(variant, _):
        return first(30 + 20 * (variant.label == "pooling=average, activation=tanh"))

    findings = found(make, ablate={"pooling": ["average"]}, grid={"activation": GRID["activation"]})

    assert "the change, “pooling=average, activation=tanh” is worse" in answer(findings)
    assert f"against “base, activation=tanh”, makes a difference of {UP_2}" in numbers(findings)


def test_a_design_across_a_grid_also_says_what_the_grids_settings_do():
    def make(variant, _):
        return first(30 + 20 * (variant.recipe.dropout > 0) + 40 * (variant.recipe.init == "he"))

    grid = POOLING | {"init": ["torch", "he"]}
    findings = found(make, ablate={"dropout": 0.5}, grid=grid, margin=1)

    assert answer(findings).endswith(
        "the change, “dropout=0.5” is worse; on average, “init=he” hurts, while "
        "“pooling=average” hardly matters."
    )
    pick = advice(findings, Command("study.yaml")).points["What to use"]
    assert pick == "Keep “base” throughout the grid."


def test_an_open_effect_is_not_passed_off_as_decided():
    def doubts(margin):
        findings = found(make, ablate={"dropout": 0.5}, grid=POOLING, margin=margin, tune=True)
        return advice(findings, Command("study.yaml")).points["How sure"]

    def make(variant, _):
        return first(30 + 40 * (variant.recipe.dropout > 0))

    assert "Nothing is left undecided" in doubts(2) and "In any one table, luck" in doubts(2)
    assert "Nothing is left undecided" not in doubts(0.1)


def test_a_grid_over_data_sets_gives_no_verdict_between_them():
    def make(variant, _):
        return first(
            30 + 20 * (variant.recipe.activation == "tanh") + 500 * variant.cell["dataset"]
        )

    plan = planned(ablate={"activation": ["tanh"]}, grid={"batch_size": [1, 2]}, seeds=2)
    moved = [replace(v, cell={"dataset": v.recipe.batch_size - 1}) for v in plan.variants]
    plan = replace(plan, grid={"dataset": (0, 1)}, repeats=("dataset",), variants=tuple(moved))

    tables = tabulate(plan, records_of(plan, make))

    assert list(tables.effects["effect"]) == ["activation=tanh", "dataset=1 × activation=tanh"]
    assert list(tables.effects["difference"]) == [2, 0]


def test_a_miss_gives_only_a_bound():
    def make(variant, run):
        return record(run, first(10), curve=[9, 9, 9] if variant.label == "slow" else [1, 1, 1])

    variants = by_label(dict.fromkeys(["fast", "slow"]))[1]
    study = {"set": {"epochs": 3}, "metric": "samples_to_target", "target": 2, "seeds": 6}

    findings = found(make, variants=variants, **study)

    assert answer(findings).endswith("“slow” (6 of 6 seeds missed the target) is worse.")
    assert "+8,000 samples or more (95% interval at least +8,000)" in numbers(findings)


def test_a_variant_that_diverged_is_flagged_where_it_is_named():
    def make(variant, run):
        diverged = record(run, first(1000), status="diverged", loss=np.nan)
        return diverged if variant.recipe.lr == 9 else first(50)

    findings = found(make, grid={"lr": [0.001, 9]}, metric="test_loss", seeds=6)

    assert answer(findings).endswith("; “lr=9” learned nothing.")
    assert cautions(findings)[0].startswith("6 seeds of “lr=9” diverged.")


def test_a_study_in_which_nothing_learned_says_so():
    assert answer(among({"a": 900, "b": 900})).startswith("Nothing was learned")


def test_a_race_to_a_target_is_told_in_samples():
    def make(variant, run):
        return record(run, first(10), curve=[9, 9, 1] if variant.label == "slow" else [1, 1, 1])

    variants = by_label(dict.fromkeys(["slow", "fast"]))[1]

    findings = found(make, variants=variants, metric="samples_to_target", target=2, seeds=6)

    assert "samples needed for 2% validation error is 12,000." in numbers(findings)
    assert "a difference of −8,000 samples on every seed" in numbers(findings)
    assert "sign test" in cautions(findings)[0]


def test_an_unfinished_study_says_how_far_it_is():
    findings = found(lambda _, run: None if run.seed else first(30), grid=GRID)

    assert answer(findings).startswith("There is no answer")
    assert "8 of 12 runs still to train" in cautions(findings)[0]


def test_a_comparison_across_test_sets_says_that_it_is_not_paired():
    plan = planned(grid={"pooling": GRID["pooling"]}, seeds=2)
    plan = replace(
        plan, variants=(plan.variants[0], replace(plan.variants[1], test_fingerprint="x"))
    )

    findings = Findings(plan, tabulate(plan, records_of(plan, lambda *_: 3)))

    assert "not paired by example" in cautions(findings)[0]


@pytest.mark.parametrize(
    "grid",
    [
        {"loss": ["mse", "cross-entropy"]},
        {"label_smoothing": [0, 0.1]},
        {"loss_scale": [1, 2]},
        {"focal.gamma": [1, 2]},
    ],
    ids=lambda grid: next(iter(grid)),
)
def test_losses_that_do_not_compare_get_no_verdict(grid):
    register("loss", "focal")(lambda scores, labels, gamma=1: scores)
    (setting,) = grid
    own = {"loss": "focal"} if "." in setting else {}

    def make(variant, run):
        return record(run, first(30), loss=run.seed / 100 + (variant.baseline is None))

    findings = found(make, grid=grid, set=own, metric="test_loss")

    (row,) = findings.tables.comparisons.to_dict("records")
    assert pd.isna([row["verdict"], row["difference"], row["p"]]).all()
    assert answer(findings) == f"There is no answer, as losses do not compare if {setting} changes."
    assert list(advice(findings, Command("study.yaml")).points) == ["How sure"]


def test_beside_a_loss_that_does_not_compare_the_others_keep_their_verdicts():
    def make(variant, run):
        return record(run, first(30), loss=run.seed / 100 + (variant.baseline is None))

    findings = found(make, ablate={"label_smoothing": 0.1, "lr": 0.1}, metric="test_loss", seeds=8)

    assert list(findings.tables.comparisons.verdict.fillna("")) == ["", "better"]
    shown = difference_columns(findings, findings.tables.comparisons)["verdict"][2]
    assert shown == ["does not compare", "better"]
    assert "“lr=0.1” is better" in answer(findings) and "smoothing=0.1”" not in answer(findings)
