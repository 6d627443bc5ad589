"""The walk's logic, against a made-up objective whose best rate is known."""

from itertools import pairwise
from math import log2

import pytest

from lenet_bench.data.sources import DataOptions
from lenet_bench.errors import InputError
from lenet_bench.studies.planning import plan_again, plan_study
from lenet_bench.studies.tuning import Tuning
from tests.studies.tuned import Trainer, result, tune

TWO = {"grid": {"activation": ["relu", "tanh"]}}
BEST_RATE = {"relu": 1e-3, "tanh": 2}


def planned(study=TWO, **flags):
    return plan_study(study, data=DataOptions(), **flags)


def valley(run, best=BEST_RATE):
    """Nothing is learned four doublings below the best rate, and two above it a run diverges."""
    distance = log2(run.recipe.lr / best[run.recipe.activation])
    if distance > 2:
        return result(status="diverged")
    return result([90 if distance < -4 else 5 + abs(distance)], loss=2.3 if distance < -4 else 1)


def rates(trials, label, seed):
    return [t.settings["lr"] for t in trials if (t.variant, t.run.seed) == (label, seed)]


def test_every_seed_keeps_the_rung_nearest_to_its_best_rate_even_if_that_is_far_from_the_presets():
    plan, trials = tune(planned(seeds=40), Trainer(valley))
    assert plan.warnings == ()
    for variant in plan.variants:
        kept = [variant.run(seed).recipe.lr for seed in plan.seeds]
        distances = [log2(lr / BEST_RATE[variant.recipe.activation]) for lr in kept]
        assert -0.51 < min(distances) < -0.4 and 0.4 < max(distances) < 0.51
        for seed, lr in enumerate(kept):
            ladder = sorted(rates(trials, variant.label, seed))
            assert ladder[0] < lr < ladder[-1]
            assert all(b / a == pytest.approx(2, rel=0.01) for a, b in pairwise(ladder))
    assert len(trials) <= 4 * 2 * 40


def test_pilots_have_seeds_that_count_for_nothing_and_no_test_images():
    plan, trials = tune(planned(TWO | {"seeds": [0, 1_000_001]}), Trainer(valley))
    pilots = {t.run.seed for t in trials if t.run.kind == "trial"}
    assert len(pilots) == 3 and pilots.isdisjoint(plan.seeds)
    assert {t.run.seed for t in trials if t.run.kind == "network"} == set(plan.seeds)


def test_more_seeds_leave_the_first_ones_as_they_were_whether_they_come_at_once_or_in_rounds():
    few, _ = tune(planned(seeds=13), Trainer(valley))
    many, trials = tune(planned(seeds=40), Trainer(valley))
    assert [run.id for run in few.runs()] == [run.id for run in many.runs()][:26]
    tuning = Tuning(Trainer(valley))
    for current in planned(TWO | {"max_seeds": 40}, seeds="auto").rounds():
        tuning.tune(current)
    assert [t.run_id for t in tuning.trials] == [t.run_id for t in trials]


def test_later_rounds_start_where_the_earlier_seeds_ended_and_not_where_the_pilots_did():
    def outcome(run):
        return valley(run, {"relu": 1e-4 if run.kind == "trial" else 1e-3})

    _, trials = tune(planned({"tune": True}, seeds=20), Trainer(outcome))
    assert min(len(rates(trials, "base", seed)) for seed in range(10)) >= 5
    assert max(len(rates(trials, "base", seed)) for seed in range(10, 20)) <= 4


def test_tuning_that_is_stopped_anywhere_keeps_only_finished_walks_and_resumes_to_the_same_trials():
    plan, trainer = planned(seeds=12), Trainer(valley)
    whole, expected = tune(plan, Trainer(valley))
    for trainer.budget in range(0, len(expected), 17):
        stopped, _ = tune(plan, trainer)
        results = {run.id for run in stopped.runs()} & trainer.records.keys()
        assert results <= {run.id for run in whole.runs()}
    assert results
    trainer.budget = len(expected) + len(whole.runs())
    assert [t.run_id for t in tune(plan, trainer)[1]] == [t.run_id for t in expected]


def test_the_loss_breaks_a_tie_and_where_the_rate_changes_nothing_a_walk_stays_put():
    def by_loss(run):
        return result([0], loss=abs(log2(run.recipe.lr / 0.1)))

    plan, _ = tune(planned(seeds=3), Trainer(by_loss))
    assert all(0.07 < run.recipe.lr < 0.15 for run in plan.runs())
    plan, trials = tune(planned(seeds=3), Trainer(lambda _: result([5])))
    assert (len(trials), plan.warnings) == (2 * (3 + 3) * 3, ())


def test_pilots_leave_a_plateau_on_which_an_untrained_net_is_lucky():
    def outcome(run):
        if run.recipe.lr > 0.1:
            return valley(run, {"relu": 0.5})
        return result([70 + abs(log2(run.recipe.lr / 1e-3))], loss=2.3 - run.recipe.lr)

    plan, _ = tune(planned({"tune": True}, seeds=3), Trainer(outcome))
    assert all(0.3 < run.recipe.lr < 0.8 for run in plan.runs())


def test_a_net_that_never_learns_costs_three_runs_a_seed_and_is_said_to_have_learned_nothing():
    plan, trials = tune(planned({"tune": True}), Trainer(lambda _: result([90])))
    assert len(trials) == 3 * 17 + 10 * 3
    low, high = (end(t.settings["lr"] for t in trials) for end in (min, max))
    assert low < 1e-7 and high > 10
    assert plan.warnings == (
        f'on 10 of 10 seeds of "base", no trial learned, at lr {low:g} to {high:g}',
    )


@pytest.mark.parametrize("start", [1e-300, 1e-3, 1e12])
def test_a_walk_that_always_gains_ends_at_its_bound_and_says_so(start):
    def outcome(run):
        return result([40 - log2(run.recipe.lr) / 10])

    plan, trials = tune(planned({"tune": True, "set": {"lr": start}}, seeds=2), Trainer(outcome))
    assert len(trials) == 3 * 10 + 2 * 7
    assert 'on 2 of 2 seeds of "base", the best rate is as far as' in plan.warnings[0]


def test_a_crash_at_a_high_rate_ends_the_walk_on_that_side_and_is_named():
    def outcome(run):
        return result(status="failed") if run.recipe.lr > 1e-3 else valley(run)

    plan, _ = tune(planned({"tune": True}, seeds=2), Trainer(outcome))
    assert all(5e-4 <= run.recipe.lr <= 1e-3 for run in plan.runs())
    assert "a trial crashed" in plan.warnings[0]
    _, trials = tune(planned({"tune": True}, seeds=2), Trainer(lambda _: result(status="failed")))
    assert len(trials) == (3 + 2) * 3


def test_a_winner_that_dies_when_it_is_trained_again_gives_way_to_the_next_best():
    whole, _ = tune(planned({"tune": True}, seeds=1), Trainer(valley))
    (winner,) = whole.runs()
    trainer = Trainer(lambda run: result([90]) if run.id == winner.id else valley(run))
    plan, trials = tune(planned({"tune": True}, seeds=1), trainer)
    (kept,) = (trial for trial in trials if trial.best)
    assert kept.learned and plan.runs() == [kept.run] and kept.run.kind == "network"
    assert abs(log2(kept.run.recipe.lr / winner.recipe.lr)) == pytest.approx(1, abs=0.02)


def test_only_the_leader_and_the_latest_batch_of_a_walk_keep_their_snapshots():
    sizes = []

    def train(runs, title, sequel):
        due = list(runs)
        while due:
            run = due.pop()
            if run.kind == "candidate":
                sequel.candidates[run.tested.id] = "its outcome"
            assert run.kind == "trial" or run.tested.id in sequel.candidates
            sizes.append(len(sequel.candidates))
            record = result([40 - log2(run.recipe.lr) / 10])
            record.id = run.id
            due += sequel.after(record)
        assert not sequel.candidates

    _, trials = tune(planned({"tune": True}, seeds=4), train)
    assert (len(trials), max(sizes)) == (3 * 10 + 4 * 7, 3)


def test_variants_that_are_one_recipe_share_their_trials():
    trainer = Trainer(valley)
    _, trials = tune(planned({"grid": {"momentum": [0.5, 0.9]}}), trainer)
    assert len(trials) == 2 * (len(trainer.records) - 10)  # each seed's winner is also tested


RATE = {"set": {"lr": 0.01}}
SEARCH = {"search": {"space": {"dropout": [0, 0.5]}}}


@pytest.mark.parametrize(
    ("study", "flags", "walks"),
    [
        (TWO, {}, True),
        ({"seeds": 2}, {}, False),
        (TWO | RATE, {}, False),
        (TWO, {"overrides": {"lr": 0.01}}, False),
        ({"variants": {"a": {}, "b": {"optimizer": "sgd", "lr": 0.1}}}, {}, False),
        (TWO | SEARCH, {}, False),
        (TWO | {"tune": False}, {}, False),
        (TWO | {"tune": True}, {"tune": False}, False),
        (TWO | RATE, {"tune": True}, True),
        (TWO, {"former": True}, False),
    ],
)
def test_a_comparison_that_names_no_rate_is_tuned_and_its_stored_study_says_which(
    study, flags, walks
):
    plan = planned(study, **flags)
    assert plan.walks is plan_again(plan.resolved, plan.data).walks is walks


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"grid": {"lr": [0.1, 0.2]}}, '"lr=0.1" and "lr=0.2" differ only in lr'),
        ({"ablate": {"lr": 0.1}}, '"base" and "lr=0.1" differ only in lr'),
        (TWO | SEARCH, "search already tunes this study"),
        ({"set": {"train_size": 1}}, "holds out all 1 training images"),
        (TWO | {"seeds": 20_000}, "make 148,028 runs"),
    ],
)
def test_tuning_that_cannot_be_done_is_refused(study, message):
    with pytest.raises(InputError, match=message):
        planned(study, tune=True)


@pytest.mark.parametrize(
    ("study", "shares"),
    [
        (TWO, {(0, 0.1)}),
        (TWO | {"set": {"validation": 0.25}}, {(0, 0.25)}),
        (TWO | {"set": {"validation": 0.25}, "metric": "validation_error"}, {(0.25, 0.1)}),
        ({"ablate": {"keep_epoch": "best"}, "tune": False}, {(0, 0.1)}),
        ({"set": {"keep_epoch": "best"}, "metric": "validation_error"}, {(0.1, 0.1)}),
        ({"grid": {"validation": [0, 0.5]}}, {(0, 0.1), (0.5, 0.1)}),
    ],
)
def test_a_seed_holds_out_the_validation_share_unless_the_study_needs_that_itself(study, shares):
    recipes = [variant.recipe for variant in planned(study).variants]
    assert {(recipe.validation, recipe.seed_validation) for recipe in recipes} == shares
