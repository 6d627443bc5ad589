from dataclasses import replace

import numpy as np
import pytest

from lenet_bench.data.dataset import take
from lenet_bench.data.prepare import prepare, seed_split
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.engines.protocol import Member
from lenet_bench.networks.effective import effective_settings, inert_settings
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.training import loop
from lenet_bench.training.loop import epoch_order, train
from lenet_bench.training.schedules import epoch_rates
from tests.engines.cases import BUILT_IN


def run(recipe, seed=0, **options):
    data = prepare(load_dataset("mnist-5k", DataOptions()), recipe)
    return train([(recipe, seed)], data, **options)[0]


def test_lenet5_learns_real_digits_and_counts_its_work():
    outcome = run(make_recipe("lenet5", epochs=2, validation=0.25, schedule="constant"))
    assert outcome.status == "finished"
    assert outcome.metrics["test_error"] < 12
    assert (outcome.metrics["samples"], outcome.metrics["updates"]) == (6000, 6000)
    assert outcome.curves[1]["running_loss"] < outcome.curves[0]["running_loss"]
    wrong = outcome.arrays["test_predictions"] != outcome.arrays["test_labels"]
    assert outcome.metrics["test_error"] == pytest.approx(100 * wrong.mean())


def test_the_printed_recipe_starts_at_the_papers_ceiling_of_step_sizes():
    outcome = run(make_recipe("lenet5-as-printed", epochs=1, train_size=100))
    assert outcome.curves[0]["largest_step"] == pytest.approx(5e-4 / 0.02, rel=1e-3)


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_a_diverged_run_stops_and_its_outputs_count_as_errors(engine):
    recipe = make_recipe("net2", activation="none", head="linear", optimizer="sgd", lr=1e6)
    outcome = run(recipe.with_settings({"train_size": 50}), engine=engine)
    assert (outcome.status, len(outcome.curves)) == ("diverged", 1)
    assert outcome.metrics["test_error"] == 100


def test_pruning_really_stops_training():
    recipe = make_recipe("net2", train_size=50)
    outcome = run(recipe, should_prune=lambda _, curve: len(curve) == 2)
    assert (outcome.status, outcome.metrics["samples"]) == ("pruned", 100)


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_a_seed_trains_as_if_its_own_validation_images_had_been_cut_out(engine):
    recipe = make_recipe("net2", train_size=100, epochs=2, seed_validation=0.2, batch_size=8)
    data = prepare(load_dataset("mnist-5k", DataOptions()), recipe)
    plain = recipe.with_settings({"seed_validation": 0})
    stack = train([(recipe, 3), (recipe, 4)], data, engine=engine)
    splits = [seed_split(data.train, recipe, seed) for seed in (3, 4)]
    assert set(splits[0][1]) != set(splits[1][1])
    for seed, (kept, held), outcome in zip((3, 4), splits, stack, strict=True):
        assert sorted([*kept, *held]) == list(range(100))
        assert list(np.bincount(data.train.labels[held])) == [2] * 10
        cut = replace(data, train=take(data.train, kept), validation=take(data.train, held))
        (expected,) = train([(plain, seed)], cut, engine=engine)
        for name in ("train_loss", "validation_loss", "test_loss", "samples"):
            assert outcome.metrics[name] == pytest.approx(expected.metrics[name], rel=1e-4)
        assert outcome.provenance["examples"] == {"train": 80, "validation": 20, "test": 1000}


def test_a_seeds_own_images_are_apart_from_the_validation_images_of_all_seeds():
    outcome = run(make_recipe("net2", train_size=100, validation=0.2, seed_validation=0.1))
    sizes = {"train": 72, "tuning": 8, "validation": 20, "test": 1000}
    assert outcome.provenance["examples"] == sizes


def test_presentations_that_fill_whole_epochs_train_as_those_epochs_do():
    recipe = make_recipe("net2", train_size=50, batch_size=8, schedule="cosine", epochs=3)
    budgeted = run(recipe.with_settings({"presentations": 150, "epochs": 9}))
    assert budgeted.metrics["test_loss"] == run(recipe).metrics["test_loss"]


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_presentations_are_spent_exactly_and_measured_at_most_twenty_times(engine):
    recipe = make_recipe("net2", train_size=20, batch_size=8, presentations=829, schedule="lenet5")
    outcome = run(recipe, engine=engine)
    assert (outcome.metrics["samples"], outcome.metrics["updates"]) == (829, 41 * 3 + 2)
    assert [point["epoch"] for point in outcome.curves] == list(range(3, 43, 3))


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_the_best_epoch_is_that_of_the_lowest_validation_error_and_its_weights_are_kept(engine):
    noisy = {"train_size": 60, "label_noise": 0.3, "seed_validation": 0.3, "batch_norm": True}
    recipe = make_recipe(
        "net2", optimizer="adam", lr=0.03, schedule="constant", batch_size=7, **noisy
    )
    data = prepare(load_dataset("mnist-5k", DataOptions()), recipe)
    keeping = recipe.with_settings({"keep_epoch": "best", "epochs": 16})
    outcomes = train([(keeping, 0), (keeping, 1)], data, engine=engine)
    assert min(outcome.metrics["kept_epoch"] for outcome in outcomes) < 16
    for seed, outcome in enumerate(outcomes):
        best = min(outcome.curves, key=lambda x: (x["validation_error"], x["validation_loss"]))
        assert outcome.metrics["kept_epoch"] == best["epoch"]
        assert outcome.metrics["test_loss"] == pytest.approx(best["test_loss"], rel=1e-5)
        if engine == "native":
            (stopped,) = train([(recipe.with_settings({"epochs": best["epoch"]}), seed)], data)
            np.testing.assert_equal(outcome.weights, stopped.weights)


def untimed(outcome):
    def numbers(named):
        return {name: x for name, x in named.items() if not name.endswith("seconds")}

    figures = [numbers(named) for named in (outcome.metrics, *outcome.curves)]
    sizes = list(outcome.provenance["examples"].items())
    return outcome.status, figures, outcome.arrays, outcome.weights, sizes


@pytest.mark.parametrize("engine", ["native", "torch"])
@pytest.mark.parametrize(
    "settings",
    [{"batch_norm": True, "keep_epoch": "best"}, {"validation": 0.2, "presentations": 100}],
    ids=["best epoch", "presentations"],
)
def test_candidates_that_are_tested_later_give_the_bits_of_runs_tested_as_they_train(
    engine, settings
):
    small = {"train_size": 40, "seed_validation": 0.25, "epochs": 4, "batch_size": 8}
    recipe = make_recipe("net2", optimizer="sgd", activation="none", **small, **settings)
    data = prepare(load_dataset("mnist-5k", DataOptions()), recipe)
    data = replace(data, test=take(data.test, np.arange(50)))
    runs = [(recipe.with_settings({"lr": lr}), 0) for lr in (0.03, 0.1, 1e12)]
    options = {"engine": engine, "should_prune": lambda run, curve: (run, len(curve)) == (1, 2)}
    candidates = train(runs, data, kind="candidate", **options)
    for x in candidates:
        names = [*x.metrics, *x.curves[0], *x.arrays]
        assert not [name for name in names if name.startswith(("test", "train_e", "train_l"))]
    tested = train(runs, data, candidates=candidates, engine=engine)
    assert len(tested[0].curves) > len(tested[1].curves) == 2
    expected = train(runs, data, **options)
    np.testing.assert_equal(list(map(untimed, tested)), list(map(untimed, expected)))


def test_a_candidate_whose_snapshots_would_be_too_large_is_tested_as_it_trains(monkeypatch):
    recipe = make_recipe("net2", train_size=20, seed_validation=0.5, epochs=2)
    small = run(recipe, kind="candidate")
    monkeypatch.setattr(loop, "SNAPSHOT_BYTES", 2 * 4 * small.metrics["parameters"] - 1)
    large = run(recipe, kind="candidate")
    assert (len(small.snapshots), len(large.snapshots)) == (2, 0)
    assert run(recipe, candidates=[large]) is large
    np.testing.assert_equal(untimed(large), untimed(run(recipe)))


OTHER_VALUES = {name: values[:2] for name, values in BUILT_IN.items()} | {
    "hidden": [[7]],
    "batch_norm": [True],
    "nesterov": [True],
    "norms": [False],
    "dropouts": [False],
    "skips": [False],
    "width": [1],
    "kernel": [5],
    "step_epochs": [1],
    "split_seed": [5],
    "curvature_samples": [3],
}


@pytest.mark.parametrize("preset", ["net1", "net2", "net3", "lenet5", "tutorial-linear"])
def test_settings_left_out_of_an_id_really_have_no_effect(preset):
    recipe = make_recipe(preset, train_size=30, epochs=1, batch_size=2)
    changes = {
        name: next(v for v in OTHER_VALUES.get(name, [0.7]) if v != getattr(recipe, name))
        for name in inert_settings(recipe)
    }
    if preset == "net3":
        del changes["kernel"]  # its two differ, so only unset changes neither
    changed = recipe.with_settings(changes)
    assert effective_settings(changed) == effective_settings(recipe)
    np.testing.assert_array_equal(
        run(changed).arrays["test_scores"], run(recipe).arrays["test_scores"]
    )


@pytest.mark.parametrize(
    ("order", "shuffles", "repeats"),
    [("stored", False, True), ("shuffled-once", True, True), ("shuffled", True, False)],
)
def test_each_order_presents_every_example_once(order, shuffles, repeats):
    member, labels = Member(Recipe(order=order), 0, {}), np.arange(50) % 3
    first, second = (epoch_order(member, epoch, labels) for epoch in (0, 1))
    assert sorted(first) == sorted(second) == list(range(50))
    assert (list(first) != list(range(50))) == shuffles
    assert (list(first) == list(second)) == repeats


def test_a_balanced_epoch_presents_the_classes_equally_often_and_their_examples_in_turn():
    labels = np.repeat([0, 1, 3], [80, 18, 3])
    first, again, later, other = (
        epoch_order(Member(Recipe(order="balanced"), seed, {}), epoch, labels)
        for seed, epoch in ((0, 0), (0, 0), (0, 1), (1, 0))
    )
    assert sorted(np.bincount(labels[first])) == [0, 33, 34, 34]
    times = np.bincount(first, minlength=101)
    assert [set(times[labels == label]) for label in (0, 1)] == [{0, 1}, {1, 2}]
    assert list(first) == list(again)
    assert set(later) != set(first) != set(other)


def test_balanced_order_teaches_a_rare_class():
    recipe = make_recipe("net2", epochs=2)
    data = prepare(load_dataset("mnist-5k", DataOptions()), recipe)
    fours, nines = (np.flatnonzero(data.train.labels == digit) for digit in (4, 9))
    uneven = replace(data, train=take(data.train, np.sort([*fours, *nines[:8]])))
    found = {}
    for order in ("shuffled", "balanced"):
        (outcome,) = train([(recipe.with_settings({"order": order}), 0)], uneven)
        found[order] = np.mean(outcome.arrays["test_predictions"][data.test.labels == 9] == 9)
    assert found["shuffled"] < 0.1 and found["balanced"] > 0.3


def test_seeds_that_hold_out_groups_of_different_sizes_train_as_they_would_alone():
    recipe = make_recipe("net2", train_size=100, epochs=3, seed_validation=0.1)
    data = prepare(load_dataset("mnist-5k", DataOptions()), recipe)
    groups = np.repeat(np.arange(5), [18, 19, 20, 21, 22])
    data = replace(data, train=replace(data.train, groups=groups))
    runs, progress = [(recipe, seed) for seed in range(6)], []
    stack = train(runs, data, should_prune=lambda run, _: run == 4, on_progress=progress.append)
    sizes = {outcome.provenance["examples"]["validation"] for outcome in stack}
    assert len(sizes) > 1 and sizes <= {18, 19, 20, 21, 22}
    assert [outcome.status == "pruned" for outcome in stack] == [seed == 4 for seed in range(6)]
    for place in (0, 1, 2, 3, 5):
        (alone,) = train([runs[place]], data)
        assert stack[place].metrics["validation_loss"] == alone.metrics["validation_loss"]
    assert progress == sorted(progress) and progress[0] > 0


PRINTED_ETA = [5e-4] * 2 + [2e-4] * 3 + [1e-4] * 3 + [5e-5] * 4 + [1e-5] * 8


@pytest.mark.parametrize(
    ("settings", "updates", "expected"),
    [
        ({"schedule": "lenet5", "lr": 5e-4, "epochs": 20}, 3, np.repeat(PRINTED_ETA, 3)),
        ({"schedule": "lenet5", "lr": 5e-4, "epochs": 2}, 10, PRINTED_ETA),
        ({"schedule": "constant"}, 2, [1, 1, 1, 1]),
        ({"schedule": "linear", "final_lr_ratio": 0.2}, 2, [1, 0.8, 0.6, 0.4]),
        ({"schedule": "cosine", "epochs": 3}, 1, [1, 0.75, 0.25]),
        ({"schedule": "step", "epochs": 3}, 2, [1, 1, 0.3, 0.3, 0.09, 0.09]),
        ({"schedule": "step", "epochs": 3, "step_epochs": 2, "step_factor": 0.5}, 1, [1, 1, 0.5]),
        ({"schedule": "inverse"}, 1, [1, 1.0001**-0.75]),
        ({"warmup": 0.5}, 4, [0.25, 0.5, 0.75, 1, 1, 1, 1, 1]),
        ({"warmup": 0.5, "schedule": "linear"}, 2, [0.5, 0.75, 0.5, 0.25]),
    ],
)
def test_schedules_give_the_stated_rates(settings, updates, expected):
    recipe = Recipe(**{"lr": 1, "epochs": 2} | settings)
    rates = [
        epoch_rates(recipe, epoch, updates, updates * recipe.epochs)
        for epoch in range(recipe.epochs)
    ]
    np.testing.assert_allclose(np.concatenate(rates), expected)


@pytest.mark.parametrize("engine", ["native", "torch"])
@pytest.mark.parametrize(
    "setting", sorted(BUILT_IN.keys() - {"architecture", "dataset", "module_weights"})
)
def test_a_choice_that_nothing_implements_is_an_error_and_not_another_choice(setting, engine):
    head = "rbf" if setting == "prototypes" else "linear"
    recipe = make_recipe("lenet5", head=head, image_size=20, train_size=10, epochs=1)
    with pytest.raises((KeyError, ValueError, NotImplementedError), match="novel"):
        run(recipe.model_copy(update={setting: "novel"}), engine=engine)
