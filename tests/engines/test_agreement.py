"""The float32 native engine against the float64 PyTorch engine.

A tolerance is a share of the largest value in the array compared, above a floor of `NOISE` × the
largest value in any of the network's arrays. Batch normalisation makes gradients sum to zero over
the batch, leaving only the rounding of much larger terms, so there the floor is `CANCELLED`.
"""

import numpy as np
import pytest

from lenet_bench.engines.native.lowering import Lowered
from lenet_bench.engines.native.sparse_nodes import FewWeightsNode, InkNode, WinnersNode
from lenet_bench.engines.native.support import SUPPORTED
from lenet_bench.engines.native.winograd import WinogradNode
from lenet_bench.networks.layers import BatchNorm
from lenet_bench.recipes.presets import PRESETS, make_recipe
from tests.engines.cases import (
    BUILT_IN,
    DRAWN,
    SMOOTH,
    Case,
    assert_all_close,
    assert_close,
    draw_graph,
    draw_layers,
    draw_recipe,
)

OUTPUTS = 2e-5
DERIVATIVES = 2e-4
STEPS = 2e-3
NOISE = 2e-6
CANCELLED = 2e-4

ARCHITECTURES = BUILT_IN["architecture"]
RECIPES = [
    draw_recipe(draw, architecture=[name], optimizer=["sdlm"])
    for draw, name in enumerate(6 * ARCHITECTURES)
]
ALIVE = np.array([True])


def largest(arrays):
    return max(np.abs(values).max() for values in arrays.values())


def floor(case, arrays):
    normalised = any(isinstance(layer, BatchNorm) for layer in case.network.layers)
    return (CANCELLED if normalised else NOISE) * largest(arrays)


def assert_passes_agree(case):
    native, reference = case.engines()
    ours, theirs = native.evaluate(case.data), reference.evaluate(case.data)
    assert_close(ours.scores, theirs.scores, OUTPUTS, 1e-7)
    assert_close(ours.losses, theirs.losses, OUTPUTS, OUTPUTS * np.abs(theirs.scores).max())

    batch = np.arange(case.recipe.batch_size)[::-1].copy()
    expected = reference.gradients(0, batch)
    assert_all_close(native.gradients(0, batch), expected, DERIVATIVES, floor(case, expected))

    if case.recipe.optimizer != "sdlm":
        return
    for engine in (native, reference):
        engine.estimate_curvature(np.array([[4, 0, 7]]))
    expected = reference.curvature(0)
    assert_all_close(native.curvature(0), expected, DERIVATIVES, NOISE * largest(expected))


def test_the_native_engine_declares_every_choice_and_the_draws_try_each():
    assert {name: set(BUILT_IN[name]) for name in SUPPORTED} == SUPPORTED
    recipes = [*RECIPES, *(draw_graph(draw).recipe for draw in range(10))]
    for name in DRAWN.keys() - {"optimizer"}:  # which has tests of its own
        assert {getattr(recipe, name) for recipe in recipes} >= set(DRAWN[name]), name


@pytest.mark.parametrize("draw", range(len(RECIPES)))
def test_outputs_gradients_and_curvature_agree_for_any_recipe(draw):
    recipe = RECIPES[draw]
    classes = 10 if recipe.prototypes == "bitmap" else (10, 3, 17, 10, 2)[draw % 5]
    assert_passes_agree(Case(recipe, channels=3 if draw % 7 == 0 else 1, classes=classes))


@pytest.mark.parametrize("draw", range(80))
def test_outputs_gradients_and_curvature_agree_for_any_layers(draw):
    recipe = draw_layers(draw, optimizer=["sdlm"])
    plane = [(9, 9), (9, 14), (12, 10)][draw % 3]
    assert_passes_agree(Case(recipe, channels=3 if draw % 4 == 0 else 1, plane=plane))


@pytest.mark.parametrize("draw", range(60))
def test_outputs_gradients_and_curvature_agree_for_any_kernels_and_windows(draw):
    assert_passes_agree(draw_graph(draw, branches=False))


@pytest.mark.parametrize("draw", range(100))
def test_outputs_and_gradients_agree_for_any_graph(draw):
    assert_passes_agree(draw_graph(draw))


@pytest.mark.parametrize("preset", list(PRESETS))
def test_every_preset_agrees(preset):
    recipe = make_recipe(preset, optimizer="sdlm")
    assert_passes_agree(Case(recipe, count=max(recipe.batch_size, 8)))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {
            "weight_decay": 0.1,
            "nesterov": True,
            "adam_beta1": 0.5,
            "adam_beta2": 0.8,
            "adam_epsilon": 1e-3,
        },
    ],
)
@pytest.mark.parametrize("optimizer", BUILT_IN["optimizer"])
def test_optimizers_take_the_same_steps_on_identical_gradients(optimizer, settings):
    recipe = make_recipe("lenet5", optimizer=optimizer, prototypes="learned", **settings)
    case = Case(recipe)
    native, reference = case.engines()
    for engine in (native, reference) if optimizer == "sdlm" else ():
        engine.estimate_curvature(np.array([[1, 2]]))
    for step in range(4):
        gradients = native.gradients(0, np.array([step]))
        for engine in (native, reference):
            engine.apply_gradients(0, gradients, 1e-3 / (1 + step))
    assert_moved_alike(case, native, reference, 1e-4)


def assert_moved_alike(case, native, reference, tolerance):
    ours, theirs = (
        {name: values - case.weights[name] for name, values in engine.weights(0).items()}
        for engine in (native, reference)
    )
    assert largest(theirs) > 0
    for name, start in case.weights.items():
        rounding = 1e-6 * np.abs(start).max() + floor(case, theirs)
        assert_close(ours[name], theirs[name], tolerance, rounding, name)


def assert_training_agrees(case, rate):
    native, reference = case.engines()
    count = len(case.data)
    order = np.random.default_rng(0).permutation(count)[None]
    rates = rate * np.linspace(1, 0.5, -(-count // case.recipe.batch_size))[None]
    for epoch in range(2):
        tallies = []
        for engine in (native, reference):
            if case.recipe.optimizer == "sdlm":
                engine.estimate_curvature(order[:, :3])
            tallies.append(engine.train_epoch(epoch, order, rates, ALIVE))
        assert_close(tallies[0].loss, tallies[1].loss, STEPS)
        assert abs(tallies[0].mistakes - tallies[1].mistakes) <= 1  # a near tie may fall either way
    assert_moved_alike(case, native, reference, STEPS)


# Adam divides by the gradient's size, which turns a gradient of pure rounding into a full step.
@pytest.mark.parametrize("draw", range(20))
@pytest.mark.parametrize("drawn", [draw_recipe, draw_layers])
def test_smooth_recipes_agree_over_several_steps(drawn, draw):
    optimizers, inits = ["sgd", "momentum", "sdlm"], ["lush", "paper", "xavier"]
    recipe = drawn(draw, **SMOOTH, optimizer=optimizers, init=inits)
    assert_training_agrees(Case(recipe, count=8), 1e-5)


@pytest.mark.parametrize("draw", range(20))
@pytest.mark.parametrize("branches", [False, True])
def test_smooth_graphs_agree_over_several_steps(branches, draw):
    assert_training_agrees(draw_graph(draw, branches, **SMOOTH, init=["lush", "xavier"]), 1e-5)


@pytest.mark.parametrize("draw", range(12))
@pytest.mark.parametrize("name", ["native", "torch"])
def test_a_stack_of_graphs_trains_as_its_runs_do_alone(name, draw):
    case = draw_graph(draw, **SMOOTH, init=["lush", "xavier"])
    count = len(case.data)

    def trained(*seeds):
        engine = case.engine(name, seeds)
        order = np.stack([np.random.default_rng(seed).permutation(count) for seed in seeds])
        rates = np.full((len(seeds), -(-count // case.recipe.batch_size)), 1e-4)
        engine.train_epoch(0, order, rates, np.ones(len(seeds), bool))
        return engine

    stack = trained(0, 1)
    for seed in (0, 1):
        tolerance = 0 if name == "native" else 1e-6
        assert_all_close(stack.weights(seed), trained(seed).weights(0), tolerance, tolerance * 1e-6)


@pytest.mark.parametrize("batch_size", [1, 70])
@pytest.mark.parametrize("optimizer", BUILT_IN["optimizer"])
def test_each_optimizer_agrees_per_sample_and_in_large_ragged_batches(optimizer, batch_size):
    recipe = make_recipe("net5", optimizer=optimizer, batch_size=batch_size, init="lecun")
    assert_training_agrees(Case(recipe, count=4 * batch_size + 3), 1e-3)


def has(node, case):
    return any(isinstance(n, node) for n in Lowered(case.network, case.recipe, 5, ink=0.2).nodes)


@pytest.mark.parametrize("batch_size", [1, 67])
@pytest.mark.parametrize(
    "layers",
    [
        "conv 30 2x2, conv 9 3x3, pool",
        "conv 11 1x1, dropout 0.25, conv 17 5x5 pad 2, pool 3x3 stride 2, full 5",
        "conv 44 1x1, conv 6 3x2 pad 1x0 dilation 2x3 groups 2 no-bias, pool 2x3 stride 2",
        "conv 65 1x1 tanh, conv 3 2x2 pad 1 stride 2 none, pool stride 3 gelu",
    ],
)
def test_wide_convolutions_agree_when_they_follow_the_winners_of_max_pooling(layers, batch_size):
    settings = {"architecture": "mlp", "layers": layers, "batch_size": batch_size}
    case = Case(
        make_recipe("lenet5-modern", optimizer="sdlm", **settings),
        70,
        plane=(9, 70 // batch_size + 9),
    )
    assert has(WinnersNode, case)
    assert_passes_agree(case)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "layers",
    [
        "conv 6 5x5, pool, conv 16 5x5 pad 1, pool",
        "conv 9 5x5 pad 2 stride 2x1 no-bias, pool stride 3x2, conv 3 5x5 pad 2 groups 3, pool",
    ],
)
def test_small_convolutions_agree_when_they_follow_the_winners_of_max_pooling(layers, channels):
    settings = {"architecture": "mlp", "layers": layers, "batch_size": 67}
    case = Case(
        make_recipe("lenet5-modern", optimizer="sdlm", **settings), 70, channels, plane=(17, 20)
    )
    assert has(FewWeightsNode, case)
    assert_passes_agree(case)


@pytest.mark.parametrize("batch_size", [1, 67])
@pytest.mark.parametrize("plane", [(7, 9), (8, 5), (13, 3), (14, 14)])
@pytest.mark.parametrize(
    "layers",
    [
        "conv 16 1x1, add(conv 16 3x3 pad 1, conv 16 3x3 pad 1 no-bias | same)",
        "conv 12 1x1, join(conv 21 3x3 pad 1x0 groups 3 | conv 40 3x3 pad 3x4)",
    ],
)
def test_wide_3x3_convolutions_agree_by_winograds_method(layers, plane, batch_size):
    settings = {"architecture": "mlp", "layers": layers, "batch_size": batch_size}
    smooth = {"activation": "tanh", "optimizer": "sgd", "padding_value": 0.5}
    case = Case(make_recipe("lenet5-modern", **settings, **smooth), batch_size + 3, plane=plane)
    assert has(WinogradNode, case)
    assert_passes_agree(case)
    assert_training_agrees(case, 1e-3)


@pytest.mark.parametrize("background", [0, -0.1, -1])
@pytest.mark.parametrize(("optimizer", "batch_size"), [("sgd", 1), ("sdlm", 1), ("sdlm", 70)])
def test_a_full_layer_agrees_when_it_skips_blank_pixels(optimizer, batch_size, background):
    settings = {"optimizer": optimizer, "batch_size": batch_size, "background": background}
    recipe = make_recipe("lenet5", architecture="mlp", hidden=100, head="squashed", **settings)
    case = Case(recipe, count=batch_size + 9, plane=(17, 17), ink=0.2)
    assert has(InkNode, case)
    assert_training_agrees(case, 1e-3)


def test_a_full_layer_too_large_for_the_caches_agrees_in_blocks():
    settings = {"layers": "conv 8 1x1, full 150, full 500", "image_size": 8, "batch_size": 7}
    assert_passes_agree(Case(make_recipe("lenet5-modern", optimizer="sdlm", **settings)))


@pytest.mark.parametrize("engine", ["native", "torch"])
@pytest.mark.parametrize("tied", [(0, 1, 2, 3), (1, 2, 3), (1, 3), (2, 3), (0, 2)])
def test_a_tie_in_max_pooling_goes_to_the_first_index(engine, tied):
    recipe = make_recipe("lenet1", pooling="max", activation="none", biases="per-unit")
    case = Case(recipe)
    block = np.isin(np.arange(4), tied).reshape(2, 2)
    case.weights["H1.weight"][:] = 0
    case.weights["H1.bias"][:] = np.tile(block, (12, 12))
    gradient = case.engine(engine).gradients(0, np.array([0]))["H1.bias"]
    reached = np.abs(gradient).reshape(4, 12, 2, 12, 2).sum(axis=(0, 1, 3)).ravel() > 0
    assert np.flatnonzero(reached).tolist() == [tied[0]]
