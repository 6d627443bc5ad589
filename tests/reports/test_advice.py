"""As in test_answer.py, every seed misses the first so many of 1,000 images."""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import pytest

from lenet_bench.analysis.tables import tabulate
from lenet_bench.reports.study.advice import advice as worded
from lenet_bench.reports.study.answer import answer, numbers
from lenet_bench.reports.study.cautions import cautions
from lenet_bench.reports.study.findings import Findings
from lenet_bench.studies.command import Command
from lenet_bench.studies.trials import Trial
from tests.analysis.made_up import by_label, evaluated, first, planned, record, records_of

COMMAND = "lenet-bench run 'my study.yaml' --seeds 3"
STEM = "lenet-bench run 'my study.yaml'"
CHANGES = {"a": {"epochs": 3}, "b": {"activation": "tanh"}, "c": {"pooling": "average"}}
KEEP = "Keep “base”, as nothing has clearly beaten it"
WITHIN = "to within 0.5 percentage points"
DONE = "Nothing is left undecided."


class Advice(NamedTuple):
    pick: str
    probes: str
    doubts: str
    step: str
    command: str | None


def advice(findings):
    points, command = worded(findings, Command("my study.yaml", flags={"seeds": 3}))
    headings = ("What to use", "Under the probes", "How sure", "Next step")
    return Advice(*(points.get(heading, "") for heading in headings), command and str(command))


def found(make, probed=lambda *_: first(50), **study):
    plan = planned(**{"seeds": 3} | study)
    records = records_of(plan, make) | evaluated(plan, probed)
    return Findings(plan, tabulate(plan, records))


def among(mistakes, **study):
    """A count of mistakes for each variant, or one for each of its seeds."""

    def make(variant, run):
        own = mistakes[variant.label]
        return first(own[run.seed] if isinstance(own, list) else own)

    return found(make, variants=by_label(mistakes)[1], **study)


@pytest.mark.parametrize(
    ("mistakes", "pick"),
    [
        ({"base": 50, "a": 20, "b": 80}, "Use “a”."),
        ({"base": 50, "a": 80}, f"{KEEP}."),
        (
            {"base": 50, "a": 50, "b": 80},
            f"{KEEP}. You would do as well with “a”, {WITHIN}.",
        ),
        (
            {"base": 80, "a": 40, "b": 30},
            "Use “b”. It was not tested against “a”, which also beat “base”.",
        ),
    ],
)
def test_a_decided_study_names_its_pick(mistakes, pick):
    told = advice(among(mistakes, margin=0.5))

    assert (told.pick, told.step, told.command) == (pick, "", None)
    assert told.doubts.startswith(DONE)


def test_a_lower_mean_without_a_verdict_is_not_picked_and_gets_the_seeds_that_it_needs():
    told = advice(among({"base": 100, "a": [100, 40, 70]}))

    assert told.pick.startswith("Keep “base” for now") and told.doubts.startswith("Not sure yet.")
    assert told.doubts.endswith(
        "For “a” the result is inconclusive: about 10 seeds would settle it."
    )
    assert told.command == f"{STEM} --seeds 10"
    # 2 variants × 7 new seeds × 3.7 rates; a made-up run takes 0.3 s an epoch
    assert told.step == "Train more seeds. That takes about 52 more training runs of 6 s each."


def test_where_the_images_are_the_limit_it_says_so_with_the_margin_that_they_support():
    *_, doubts, step, command = advice(findings := among({"base": 50, "a": 52}))

    assert "1,000 test images are too few to settle it, and more seeds will not help" in doubts
    # 2 variants × (3 pilots × 4.5 rates + 10 to 160 seeds × 3.7 rates)
    assert "12 MB download" in step and "about 100 to 1,200 more training runs" in step
    # 0.37 to win, by the rule of three, and 0.40 to tie, by Wilson's interval for 2 of 1,000
    assert findings.tables.comparisons.supported_margin[0] == pytest.approx(0.77, abs=0.005)
    assert (
        command
        == f"{STEM} --set dataset=mnist --set train_size=4000 --seeds auto --test-images all"
    )


def test_unused_images_are_offered_once():
    study = {"set": {"train_size": 3000}}

    *_, step, command = advice(among({"base": 50, "a": 52}, **study))
    later = advice(among({"base": 50, "a": 52}, test_images="all", **study))

    assert step.endswith("1,000 images that training left unused. That needs no more training.")
    assert command == f"{COMMAND} --test-images all"
    assert "unused" not in later.step
    assert later.command == f"{STEM} --set dataset=mnist --seeds auto --test-images all"


def test_a_ladder_picks_the_last_rung_that_pays():
    findings = found(lambda v, _: first([90, 60, 30, 60][len(v.changes)]), ladder=CHANGES)

    assert advice(findings).pick == "Use the steps up to “b”."


@pytest.mark.parametrize(
    ("both", "pick"),
    [
        (59, "Use “a”. It was not tested against “a + b”, which also beat “base”."),
        (5, "Use “a + b”. It beats “base”, although on average it hurts to use “b”."),
    ],
)
def test_a_change_that_hurts_is_picked_only_where_it_clearly_leads_and_then_says_so(both, pick):
    mistakes = {"base": 160, "a": 60, "b": 400, "a + b": both}
    findings = found(
        lambda v, _: first(mistakes[v.label]), attribute=dict(islice(CHANGES.items(), 2))
    )

    assert "“b” hurts" in answer(findings)
    assert advice(findings).pick.startswith(pick)


@pytest.mark.parametrize(
    "mistakes",
    [{"base": 900, "a": 850, "b": [990, 990, 700]}, {"base": 880, "a": [990, 990, 700]}],
)
def test_a_variant_that_never_learned_is_not_picked(mistakes):
    assert not advice(among(mistakes)).pick


@pytest.mark.parametrize(("middle", "pick"), [(59, "Keep “base”"), (10, "Use the steps up to “b”")])
def test_a_rung_above_a_setback_is_picked_only_if_it_surely_makes_up_for_it(middle, pick):
    findings = found(lambda v, _: first([60, 90, middle, 90][len(v.changes)]), ladder=CHANGES)

    assert advice(findings).pick.startswith(pick)


def test_changes_that_help_only_on_average_are_picked_together():
    def make(variant, run):  # “a” alone is not clear, as each variant has luck of its own
        luck = 12 * (-1) ** (len(variant.changes) + run.seed)
        return first(100 - 20 * ("a" in variant.changes) + 30 * ("c" in variant.changes) + luck)

    findings = found(make, attribute=CHANGES, seeds=4)

    assert "better" not in set(findings.tables.comparisons.query("variant == 'a'")["verdict"])
    assert "“a” helps" in answer(findings)
    assert advice(findings).pick.startswith("Use “a”")


def test_each_cell_of_a_grid_gets_its_own_pick():
    def picked(helps):
        def make(variant, _):
            return first(20 if variant.arm != "base" and variant.recipe.batch_size in helps else 50)

        grid = {"batch_size": [1, 2]}
        return advice(found(make, ablate={"pooling": ["average"]}, grid=grid, margin=1)).pick

    assert picked({1, 2}) == "Use “pooling=average” throughout the grid."
    assert picked({2}) == (
        "Keep “base” with “batch_size=1”; use “pooling=average” with “batch_size=2”."
    )


def test_variants_on_different_test_sets_get_no_pick():
    plan = planned(grid={"pooling": ["max", "average"]}, seeds=3)
    other = replace(plan.variants[1], test_fingerprint="x")
    plan = replace(plan, variants=(plan.variants[0], other))
    records = records_of(plan, lambda v, _: first(20 if v is other else 200))

    assert not advice(Findings(plan, tabulate(plan, records))).pick


def test_a_target_that_is_out_of_reach_is_named_as_the_obstacle():
    findings = among({"base": 50, "a": 60}, metric="samples_to_target", target=1)

    assert advice(findings).doubts.endswith("train for longer or set an easier one.")


def test_one_seed_leads_to_more():
    assert advice(among({"base": 50, "a": 10}, seeds=1)).command == f"{STEM} --seeds auto"


def test_a_half_finished_round_is_unfinished_and_gets_no_pick():
    def make(variant, run):
        return first(30 + 50 * (variant.baseline is None)) if run.seed < 7 else None

    findings = found(make, grid={"pooling": ["max", "average"]}, seeds="auto")

    told = advice(findings)
    assert (told.pick, told.doubts) == ("", "The study is unfinished, so this may change.")
    assert told.step.startswith("Finish the study.") and told.command == COMMAND
    assert "6 of 20 runs still to train in its round of 10 seeds" in cautions(findings)[0]


def test_the_report_names_the_images_that_were_judged():
    everything = among({"base": 30, "a": 90}, set={"train_size": 3000}, test_images="all")
    no_more = among({"base": 30, "a": 90}, test_images="all")

    assert "error on all images is 4.00%" in numbers(everything)
    assert "judged on 2,000 images: the official test set and" in cautions(everything)[0]
    assert everything.official == {"base": 3, "a": 9}
    assert "test error is 3.00%" in numbers(no_more)
    assert cautions(no_more) == [
        "No training image is unused, so only the official test set is judged."
    ]


@pytest.mark.parametrize(
    ("plain", "warning"),
    [
        (10, "Beware that under “shifted”, “a” is worse than “base”."),
        (90, "Beware that under “noisy”, “base” is worse than “a”."),
    ],
)
def test_the_probes_name_the_best_under_each_and_where_the_pick_does_harm(plain, warning):
    def probed(variant, _, probe):
        return first(
            100 + {"shifted": 60, "noisy": -60, "turned": -1}[probe] * (variant.label == "a")
        )

    probes = {"shifted": {"shift": 3}, "noisy": {"noise": 0.1}, "turned": {"rotate": 9}}

    findings = among({"base": 50, "a": plain}, probed=probed, probes=probes)

    assert answer(findings).endswith("on some altered images, “a” does better.")
    assert advice(findings).probes.endswith(
        "Under “shifted”, the lowest error is that of “base”. "
        "Under “noisy”, the lowest error is that of “a”. "
        f"Under “turned”, the lowest error is that of “a”, though that may be luck. {warning}"
    )


def test_trials_that_the_validation_images_cannot_tell_apart_are_counted():
    plan = planned(seeds=2)
    trials = [
        Trial(
            "base",
            i,
            {},
            replace(plan.variants[0].run(0), pruning=(i,)),
            "complete",
            error,
            best=not i,
        )
        for i, error in enumerate([4.0, 5.0, 6.0])  # at 400 images, 1.96 errors are 2.03 and 2.14
    ]

    def noted(images):
        own = [replace(trial, validation_images=images) for trial in trials]
        return cautions(Findings(plan, tabulate(plan, records_of(plan, lambda *_: 3), own)))

    assert "within noise of each other (3 for “base”)" in noted(400)[0]
    assert "within noise of each other (2 for “base”)" in noted(1000)[0]
    assert noted(10_000) == []


POOLING = {"pooling": ["max", "average"]}
ONCE = {"once": True, "space": {"lr": [0.1, 0.2]}}


def clear(variant, _run):
    return first(100 if variant.baseline else 30)


@pytest.mark.parametrize(
    ("study", "scope", "step"),
    [
        ({}, "each at its own best learning rate, judged after 20", None),
        (
            {"set": {"lr": 0.003, "presentations": 9000}},
            "at a learning rate of 0.003, judged after 9,000 presentations.",
            "--tune",
        ),
        (
            {"search": ONCE},
            "at the settings that one search found",
            "next.yaml",
        ),
        (
            {"search": {"space": {"dropout": [0, 0.5]}}},
            "at a learning rate of 0.001, judged after 20 epochs.",
            "next.yaml",
        ),
        (
            {"search": ONCE | {"once": False}},
            "each at its own best learning rate, judged after 20 epochs.",
            None,
        ),
    ],
)
def test_an_answer_says_what_it_covers_and_only_tuned_seeds_leave_nothing_undecided(
    study, scope, step
):
    findings = found(clear, grid=POOLING, **study)
    *_, doubts, _, command = advice(findings)
    assert scope in doubts and (DONE in doubts) == (not step)
    assert command.endswith(step) if step else command is None


@pytest.mark.parametrize(
    ("space", "walks"), [({"lr": [0.1, 0.2]}, True), ({"dropout": [0, 0.5]}, False)]
)
def test_the_step_after_one_search_walks_if_that_was_over_the_rate_and_else_searches_each_seed(
    space, walks
):
    findings = found(clear, grid=POOLING, search={"runoff": 2, "space": space})
    plan = planned(**findings.next_step.applied_to(findings.plan))
    assert plan.tunes_each_rate and plan.walks is walks


def test_a_study_of_rates_is_not_told_to_tune_them_and_is_never_called_done():
    told = advice(found(clear, grid={"lr": [0.001, 0.002]}))
    assert told.pick.startswith("Keep “lr=0.001”,") and not told.command and DONE not in told.doubts


def test_a_variant_that_never_learned_gets_no_confident_sentence_and_swamps_no_effect():
    def make(variant, _run):
        return first(900 if variant.label == "pooling=average, init=he" else 30)

    findings = found(make, grid=POOLING | {"init": ["torch", "he"]})
    assert "87.00" not in numbers(findings) and "depends on" not in answer(findings)
    assert "init=he” learned nothing" in answer(findings)
    assert DONE not in advice(findings).doubts


def test_a_learning_curve_compares_the_nets_at_each_size_and_picks_no_size():
    def make(variant, _run):
        small = variant.recipe.train_size == 50
        return first({"lenet5": (30, 400), "mlp": (90, 300)}[variant.recipe.architecture][small])

    findings = found(make, grid={"architecture": ["lenet5", "mlp"], "train_size": [50, 2000]})
    rows = findings.tables.comparisons
    assert list(zip(rows.baseline, rows.verdict, strict=True)) == [
        ("architecture=lenet5, train_size=50", "better"),
        ("architecture=lenet5, train_size=2000", "worse"),
    ]
    assert advice(findings).pick.startswith(
        "Use “architecture=mlp” with “train_size=50”; keep “architecture=lenet5” with"
    )
    assert "set presentations" in cautions(findings)[0]
    assert not advice(found(make, grid={"train_size": [50, 2000]})).pick


def test_times_from_different_engines_are_said_not_to_compare():
    def make(variant, run):
        made = record(run, first(30))
        made.provenance["engine"] = "torch" if variant.baseline else "native"
        return made

    assert cautions(found(make, grid={"pooling": ["max", "average"]})) == [
        "Training times do not compare, as the engines differ: "
        "native for “pooling=max”; torch for “pooling=average”."
    ]


@pytest.mark.parametrize(("x", "text"), [(-0.004, "−0.004"), (-1e-9, "0.00"), (-0.006, "−0.01")])
def test_no_number_reads_as_minus_zero(x, text):
    assert among({"base": 50}, seeds=1).scale.number(x, "+") == text


def test_a_grid_whose_effects_no_seeds_settle_still_names_those_that_settle_its_variants():
    grid = {"pooling": ["max", "average"], "activation": ["relu", "tanh"]}
    findings = found(lambda variant, run: first(50 + run.seed * len(variant.label) % 3), grid=grid)
    unknown = dict.fromkeys(("seeds_needed", "supported_margin"), float("nan"))
    tables = replace(
        findings.tables,
        comparisons=findings.tables.comparisons.assign(seeds_needed=[5, 20, float("nan")]),
        effects=findings.tables.effects.assign(
            verdict="inconclusive", wide_low=-0.5, wide_high=0.25, **unknown
        ),
    )
    findings = Findings(findings.plan, tables)
    assert advice(findings).command == f"{STEM} --seeds 20"
