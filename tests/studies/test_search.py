"""The search's logic, against a made-up objective whose best rate is known."""

from functools import partial
from itertools import product
from math import log10

import optuna
import pytest
from optuna.samplers import RandomSampler
from optuna.storages.journal import JournalFileBackend, JournalStorage

from lenet_bench.data.sources import DataOptions
from lenet_bench.errors import InputError
from lenet_bench.studies.planning import plan_again, plan_study
from lenet_bench.studies.points import Points
from lenet_bench.studies.pruning import thresholds
from lenet_bench.studies.search import importances, journal, optuna_studies
from tests.studies import tuned
from tests.studies.tuned import result, tune

BEST_RATE = {"relu": 1e-3, "tanh": 1e-1}
RATES = {"low": 1e-5, "high": 10, "log": True}


def outcome(run):
    """Error grows with the distance from the best rate, and falls by epoch. Over 1 diverges."""
    if run.recipe.lr > 1:
        return result(status="diverged")
    final = 5 * abs(log10(run.recipe.lr / BEST_RATE[run.recipe.activation]))
    errors = [final + 10 / epoch for epoch in range(1, run.recipe.epochs + 1)]
    over = [i for i, limit in enumerate(run.pruning) if limit is not None and errors[i] > limit]
    errors = errors[: over[0] + 1] if over else errors
    return result(errors, run.recipe.dropout, "pruned" if over else "finished")


Trainer = partial(tuned.Trainer, outcome)


def planned(space=None, study=None, **search):
    search = {"trials": 12, "space": space or {"lr": RATES}, "once": True} | search
    search = {key: value for key, value in search.items() if value is not None}
    return plan_study({"set": {"epochs": 9}, "search": search} | (study or {}), data=DataOptions())


def history(trials):
    return [(t.variant, t.number, t.settings, t.run_id, t.state, t.best) for t in trials]


BOTH = {"grid": {"activation": ["relu", "tanh"]}}


def test_each_variant_finds_its_own_rate_on_an_equal_budget():
    plan, trials = tune(planned(study=BOTH, trials=32), Trainer())
    for variant in plan.variants:
        assert variant.recipe.lr == pytest.approx(BEST_RATE[variant.recipe.activation], rel=0.5)
        assert [t.number for t in trials if t.variant == variant.label] == list(range(32))
    assert plan.warnings == ()


def test_trials_hold_out_data_and_winners_get_it_back_with_fresh_seeds():
    plan, trials = tune(planned(study={"seeds": [0, 1_000_000]}), Trainer())
    assert {(t.run.kind, t.run.recipe.validation) for t in trials} == {("trial", 0.1)}
    assert not {t.run.seed for t in trials} & set(plan.seeds)
    assert plan.variants[0].recipe.validation == 0


@pytest.mark.parametrize("sampler", ["tpe", "random"])
@pytest.mark.parametrize("pruner", ["median", "hyperband"])
def test_a_search_stopped_anywhere_resumes_to_the_same_trials(sampler, pruner):
    plan = planned(sampler=sampler, pruner=pruner)
    unbroken = Trainer()
    _, expected = tune(plan, unbroken)
    assert "pruned" in {trial.state for trial in expected}
    trainer = Trainer()
    for trainer.budget in (0, 3, 4, 9):
        stopped, trials = tune(plan, trainer)
        assert len(trials) == trainer.budget
        assert f"unfinished: {trainer.budget} of 12" in stopped.warnings[-1]
    trainer.budget = 12
    assert history(tune(plan, trainer)[1]) == history(expected)


def test_raising_trials_continues_the_search():
    _, few = tune(planned(trials=6), Trainer())
    _, more = tune(planned(trials=11), Trainer())
    assert [trial.run_id for trial in more[:6]] == [trial.run_id for trial in few]


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_every_listed_point_is_tried_before_any_repeats_and_none_trains_twice(sampler):
    rates = [1e-5, 1e-4, 3e-4, 1e-3, 1e-2, 0.1, 0.5]
    trainer = Trainer()
    plan, trials = tune(planned({"lr": rates}, sampler=sampler), trainer)
    assert sorted(trial.settings["lr"] for trial in trials[:7]) == rates
    assert (len(trials), len(trainer.records)) == (12, 7)
    assert plan.variants[0].tuned == {"lr": 1e-3}


def test_a_diverged_trial_is_the_worst_score_and_never_wins():
    plan, trials = tune(planned({"lr": [5, 0.5]}, trials=2), Trainer())
    assert [(t.settings, t.validation_error) for t in trials if t.state == "diverged"] == [
        ({"lr": 5}, 100)
    ]
    assert plan.variants[0].recipe.lr == 0.5
    plan, _ = tune(planned({"lr": [5, 6]}, trials=2), Trainer())
    assert plan.warnings == ('every trial of "base" diverged or failed, so it is not tuned',)


def test_a_tie_in_error_goes_to_the_lower_loss():
    plan, _ = tune(planned({"dropout": [0.4, 0.3, 0.1, 0.2]}, trials=4), Trainer())
    assert plan.variants[0].recipe.dropout == 0.1


@pytest.mark.parametrize(
    ("space", "edge"),
    [
        ({"lr": {"low": 1e-6, "high": 1e-4, "log": True}}, "upper"),
        ({"lr": [0.01, 0.1, 0.5]}, "lower"),
        ({"lr": [1e-4, 1e-3, 0.5]}, None),
        ({"dropout": [0, 0.1, 0.2]}, None),
    ],
)
def test_a_winner_at_the_edge_gets_a_warning_if_there_is_more_beyond(space, edge):
    plan, _ = tune(planned(space, trials=24), Trainer())
    assert [f"{edge} edge" in warning for warning in plan.warnings] == ([True] if edge else [])


def test_a_winner_with_nothing_worse_on_one_side_is_not_bracketed_even_in_mid_range():
    plan, _ = tune(planned({"lr": {"low": 1e-5, "high": 0.1, "log": True}}, trials=1), Trainer())
    assert len(plan.warnings) == 2
    assert all("is not bracketed" in warning for warning in plan.warnings)
    assert tune(planned(trials=8), Trainer())[0].warnings == ()


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_the_first_four_points_cover_every_quarter_of_each_range_whatever_the_seed(sampler):
    space = {"lr": {"low": 3e-4, "high": 3e-2, "log": True}, "dropout": {"low": 0, "high": 0.8}}
    openings = set()
    for seed in range(12):
        _, trials = tune(planned(space, BOTH, trials=4, seed=seed, sampler=sampler), Trainer())
        points = [trial.settings for trial in trials]
        assert points[:4] == points[4:]
        assert {int(2 * log10(point["lr"] / 3e-4)) for point in points} == {0, 1, 2, 3}
        assert {int(point["dropout"] / 0.2) for point in points} == {0, 1, 2, 3}
        openings.add(str(points))
    assert len(openings) == 12


def test_a_variant_searches_its_own_ranges_over_the_common_ones():
    own = {"activation=tanh": {"lr": [0.1, 0.2], "dropout": [0.5]}}
    plan, trials = tune(planned(study=BOTH, trials=4, spaces=own), Trainer())
    assert plan.variants[1].tuned == {"lr": 0.1, "dropout": 0.5}
    assert {tuple(t.settings) for t in trials if t.variant == "activation=relu"} == {("lr",)}
    assert optuna_studies(plan, trials)["activation=tanh"].best_params["lr"] == 0.1
    with pytest.raises(InputError, match='did you mean "activation=tanh"'):
        planned(study=BOTH, spaces={"activation=than": {"lr": [1]}})


def test_a_setting_without_effect_on_a_variant_is_warned_of_and_not_shown_as_tuned():
    study = {"grid": {"optimizer": ["momentum", "adam"]}}
    plan, trials = tune(planned({"lr": RATES, "momentum": [0.5, 0.9]}, study), Trainer())
    assert [list(variant.tuned) for variant in plan.variants] == [["lr", "momentum"], ["lr"]]
    assert plan.warnings[0].startswith('momentum has no effect on "optimizer=adam"')
    assert "momentum" not in importances(plan, trials).get("optimizer=adam", ())


def test_the_size_of_the_training_set_cannot_be_tuned_as_it_moves_the_validation_set():
    with pytest.raises(InputError, match="train_size cannot be tuned"):
        planned({"train_size": [100, 200]})


def test_any_kind_of_setting_can_be_searched():
    space = {
        "hidden": [[30, 10], 20],
        "batch_size": {"low": 2, "high": 64, "log": True},
        "batch_norm": [True, False],
        "image_size": [None, 12],
    }
    _, trials = tune(planned(space, {"set": {"architecture": "mlp"}}), Trainer())
    assert {trial.run.recipe.hidden for trial in trials} == {(30, 10), (20,)}
    assert {trial.run.recipe.image_size for trial in trials} == {None, 12}


@pytest.mark.parametrize("space", [{"lr": RATES}, {"lr": [10.0**-n for n in range(20)]}])
def test_stored_points_find_a_searchs_trials_whatever_the_sampler_proposes_now(
    space, tmp_path, monkeypatch
):
    plan, trainer, points = planned(space, BOTH, trials=16), Trainer(), Points(tmp_path)
    _, trials = tune(plan, trainer, points)
    assert history(trials) == history(tune(plan, Trainer())[1])

    trainer.budget = 0
    monkeypatch.setattr(optuna.samplers, "TPESampler", lambda seed=0, **_: RandomSampler(seed + 1))
    assert len(tune(plan, trainer)[1]) < len(trials)
    assert history(tune(plan, trainer, points)[1]) == history(trials)


def test_optuna_gets_the_trials_in_memory_and_as_a_journal(tmp_path):
    plan, trials = tune(planned({"lr": RATES, "dropout": [0, 0.1]}, trials=24), Trainer())
    (tmp_path / "optuna.log").write_bytes(journal(plan, trials))
    storage = JournalStorage(JournalFileBackend(str(tmp_path / "optuna.log")))
    saved = optuna.load_study(study_name=None, storage=storage)
    for study in (saved, optuna_studies(plan, trials)["base"]):
        assert [t.params for t in study.trials] == [t.settings for t in trials]
        assert {t.duration.total_seconds() for t in study.trials} == {7.5}
        assert study.best_params["lr"] == plan.variants[0].recipe.lr
    shares = importances(plan, trials)["base"]
    assert shares["lr"] > shares["dropout"]


CURVES = [[9, 8, 7, 6, 5, 4, 3, 2, 1], [20] * 9, [10] * 9]


def test_the_median_rule_waits_a_quarter_of_the_epochs_and_spares_the_last():
    assert thresholds("median", 4, 9, CURVES, [[0]]) == (None, None, *[10] * 6)


def test_hyperband_keeps_a_third_at_each_rung_and_later_brackets_skip_early_rungs():
    # With R = 9 and η = 3 the paper's brackets take 9, 5 and 3 trials.
    limits = [thresholds("hyperband", n, 9, CURVES, [[30]]) for n in range(17)]
    assert {limit: limits.count(limit) for limit in limits} == {
        (10, None, 7): 9,
        (None, None, 7): 5,
        (): 3,
    }


def test_nothing_is_pruned_on_fewer_than_three_trials_or_without_a_pruner():
    assert thresholds("median", 4, 9, CURVES[:2], []) == thresholds("none", 4, 9, CURVES, []) == ()


CLOSE = {"lr": [1e-4, 1e-3, 3e-3, 1e-2, 3e-2]}


def lucky(run):
    """0.003 is best, but on the search's first seed 0.001 leads, and 0.01 diverges on one other."""
    errors = dict(zip(CLOSE["lr"], [30, 5, 5.5, 5.25, 6], strict=True))
    errors |= {} if run.seed == 1_000_000 else {1e-3: 7, 1e-2: 1}
    diverged = (run.recipe.lr, run.seed) == (1e-2, 1_000_002)
    return result([errors[run.recipe.lr]], status="diverged" if diverged else "finished")


def test_a_runoff_overturns_a_lucky_trial_by_the_mean_of_the_best_three():
    alone, _ = tune(planned(CLOSE, trials=5, pruner="none"), tuned.Trainer(lucky))
    plan, trials = tune(planned(CLOSE, trials=5, pruner="none", runoff=3), tuned.Trainer(lucky))
    assert (alone.variants[0].recipe.lr, plan.variants[0].recipe.lr) == (1e-3, 3e-3)
    means = {t.settings["lr"]: t.runoff_error for t in trials if t.runoff}
    assert means == {1e-3: (5 + 3 * 7) / 4, 3e-3: 5.5, 1e-2: (5.25 + 1 + 100 + 1) / 4}
    repeats = [repeat.run for trial in trials for repeat in trial.runoff]
    assert {(r.kind, r.recipe.validation) for r in repeats} == {("trial", 0.1)}
    assert {r.seed for r in repeats} == {1_000_001, 1_000_002, 1_000_003}
    assert plan.warnings == ()


def test_an_unfinished_runoff_chooses_nothing_and_says_so():
    plan, trials = tune(
        planned(CLOSE, trials=5, pruner="none", runoff=3), tuned.Trainer(lucky, budget=5 + 8)
    )
    assert plan.variants[0].recipe.lr == 1e-3 and not any(trial.runoff for trial in trials)
    assert "run-off" in plan.warnings[-1] and "unfinished" in plan.warnings[-1]


def test_a_clear_winner_needs_no_runoff():
    trainer = Trainer()
    tune(planned({"lr": [1e-6, 1e-3, 1]}, trials=3, runoff=3), trainer)
    assert len(trainer.records) == 3


EACH = BOTH | {"seeds": 3}


def test_in_a_comparison_every_seed_searches_points_of_its_own_and_keeps_its_best_trial():
    plan, trials = tune(planned(study=EACH, trials=8, once=None), Trainer())
    assert len(trials) == 2 * 3 * 8
    points = {}
    for variant, seed in product(plan.variants, plan.seeds):
        own = [t for t in trials if (t.variant, t.run.seed) == (variant.label, seed)]
        best = min((t for t in own if t.state == "complete"), key=lambda t: t.validation_error)
        assert variant.run(seed) is best.run and [t for t in own if t.best] == [best]
        assert (best.run.kind, best.run.recipe.seed_validation) == ("network", 0.1)
        points.setdefault(seed, set()).add(tuple(t.settings["lr"] for t in own))
    assert [len(own) for own in points.values()] == [1, 1, 1]
    assert len(set.union(*points.values())) == 3
    (study, _) = optuna_studies(plan, trials).values()
    assert [t.user_attrs["seed"] for t in study.trials] == [0] * 8 + [1] * 8 + [2] * 8


def test_a_range_that_is_too_narrow_for_most_seeds_gets_one_warning():
    narrow = {"lr": {"low": 1e-4, "high": 1e-2, "log": True}}
    plan, _ = tune(planned(narrow, EACH, trials=8, once=None), Trainer())
    (warning,) = plan.warnings
    assert warning.startswith('on 3 of 3 seeds of "activation=tanh", no lr tried above')


@pytest.mark.parametrize(
    ("study", "search", "once"),
    [({}, {}, True), (BOTH, {}, False), (BOTH, {"runoff": 1}, True), ({}, {"once": False}, False)],
)
def test_a_search_runs_once_for_one_variant_or_with_a_runoff(study, search, once):
    plan = planned(None, study, **{"once": None} | search)
    assert plan.search.once is once
    assert plan_again(plan.resolved, plan.data).search.once is once
