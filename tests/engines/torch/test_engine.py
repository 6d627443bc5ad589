from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from lenet_bench.recipes.presets import make_recipe
from tests.engines.torch.stacked import (
    DEVICES,
    RECIPES,
    assert_same_weights,
    engine_of,
    images_for,
    one_epoch,
)

OPTIMIZERS = {
    "sgd": ({"optimizer": "sgd"}, torch.optim.SGD),
    "momentum": ({"optimizer": "momentum"}, partial(torch.optim.SGD, momentum=0.8)),
    "nesterov": (
        {"optimizer": "momentum", "nesterov": True},
        partial(torch.optim.SGD, momentum=0.8, nesterov=True),
    ),
    "adam": ({}, torch.optim.Adam),
    "adamw": (
        {"optimizer": "adamw", "adam_beta1": 0.5, "adam_beta2": 0.7, "adam_epsilon": 0.01},
        partial(torch.optim.AdamW, betas=(0.5, 0.7), eps=0.01),
    ),
    "rmsprop": ({"optimizer": "rmsprop"}, torch.optim.RMSprop),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_training_equals_a_plain_loop_with_torch_nn_and_torch_optim(optimizer, device):
    settings, make = OPTIMIZERS[optimizer]
    recipe = make_recipe(
        "lenet5-modern", **settings, momentum=0.8, weight_decay=0.05, batch_size=4, lr=0.01
    )
    data = images_for(recipe, 10)
    engine = engine_of([(recipe, 0)], data, device)
    layers = {
        "C1": nn.Conv2d(1, 6, 5),
        "C3": nn.Conv2d(6, 16, 5),
        "C5": nn.Linear(400, 120),
        "F6": nn.Linear(120, 84),
        "output": nn.Linear(84, 10),
    }
    plain = nn.ModuleDict(layers).double()
    plain.load_state_dict({k: torch.tensor(v) for k, v in engine.weights(0).items()})
    rule = make(plain.parameters(), lr=0.01, weight_decay=0.05)

    for epoch in range(2):
        rates = np.array([0.01, 0.007, 0.002])
        tally = engine.train_epoch(epoch, np.arange(10)[None], rates[None], np.array([True]))
        loss, mistakes = 0, 0
        for batch, rate in zip(np.split(np.arange(10), [4, 8]), rates, strict=True):
            x, labels = torch.tensor(data.images[batch] / 255), torch.tensor(data.labels[batch])
            x = torch.max_pool2d(plain.C3(torch.max_pool2d(plain.C1(x).relu(), 2)).relu(), 2)
            scores = plain.output(plain.F6(plain.C5(x.flatten(1)).relu()).relu())
            mean = nn.functional.cross_entropy(scores, labels)
            rule.param_groups[0]["lr"] = rate
            rule.zero_grad()
            mean.backward()
            rule.step()
            loss += mean.item() * len(batch)
            mistakes += int((scores.argmax(1) != labels).sum())
        assert (tally.loss[0], tally.mistakes[0]) == (pytest.approx(loss / 10), mistakes)
    expected = {name: value.numpy() for name, value in plain.state_dict().items()}
    assert_same_weights(engine.weights(0), expected, 1e-9)


def test_layers_give_the_outputs_of_the_same_layers_in_torch_nn():
    text = "conv 4 3x3 pad 1 gelu, conv 5 4x4 stride 2 silu, pool 3x3 stride 2, norm elu, "
    text += "pool 2x2 stride 1 average, full 9 leaky-relu"
    recipe = make_recipe("lenet5-modern", layers=text, image_size=20)
    plain = nn.Sequential(
        *(nn.Conv2d(1, 4, 3, padding=1), nn.GELU(), nn.Conv2d(4, 5, 4, 2), nn.SiLU()),
        *(nn.MaxPool2d(3, 2), nn.BatchNorm2d(5), nn.ELU(), nn.AvgPool2d(2, 1), nn.Flatten()),
        *(nn.Linear(45, 9), nn.LeakyReLU(), nn.Linear(9, 10)),
    ).double()
    data = images_for(recipe, 3)
    engine = engine_of([(recipe, 0)] * 2, data)
    for parameter, values in zip(plain.parameters(), engine.stack.trained.values(), strict=True):
        parameter.data = values[0].detach()
    expected = plain.eval()(torch.tensor(data.images / 255)).detach()
    np.testing.assert_allclose(engine.evaluate(data).scores[1], expected)


def test_sdlm_steps_by_equation_21():
    recipe = make_recipe("net1", head="linear", mu=0.3, loss_scale=2, background=0)
    data = images_for(recipe, 5)
    engine = engine_of([(recipe, 0)], data)
    engine.estimate_curvature(np.arange(5)[None])
    before = engine.weights(0)
    engine.apply_gradients(0, {name: np.ones_like(w) for name, w in before.items()}, 0.1)
    h = 2 * ((data.images.reshape(5, -1) / 255) ** 2).mean(axis=0)
    expected = {
        "output.weight": before["output.weight"] - 0.1 / (0.3 + h),
        "output.bias": before["output.bias"] - 0.1 / (0.3 + 2),
    }
    assert_same_weights(engine.weights(0), expected, 1e-12)


@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        ("mse", lambda y, d: y[d] / 2),
        ("map", lambda y, d: (y[d] + np.log(np.exp(-90) + np.exp(-y).sum())) / 2),
        ("cross-entropy", lambda y, d: y[d] + np.log(np.exp(-y).sum())),
    ],
)
def test_the_rbf_heads_losses_are_equations_8_and_9(loss, formula):
    recipe = make_recipe("lenet5", loss=loss, loss_scale=3, map_j=90)
    data = images_for(recipe, 3)
    result = engine_of([(recipe, 0)], data).evaluate(data)
    expected = [3 * formula(-s, d) for s, d in zip(result.scores[0], data.labels, strict=True)]
    np.testing.assert_allclose(result.losses[0], expected)


def test_batch_normalisation_tracks_the_statistics_that_torch_nn_does():
    recipe = make_recipe("lenet5-modern", batch_norm=True, batch_size=4)
    data = images_for(recipe, 4)
    engine = engine_of([(recipe, 0)], data)
    start = {name: torch.tensor(value) for name, value in engine.weights(0).items()}
    engine.gradients(0, np.arange(4))
    one_epoch(engine, [(recipe, 0)], 4)
    norm = nn.BatchNorm2d(6).double()
    norm(torch.conv2d(torch.tensor(data.images / 255), start["C1.weight"], start["C1.bias"]))
    np.testing.assert_allclose(engine.weights(0)["C1-norm.mean"], norm.running_mean)
    np.testing.assert_allclose(engine.weights(0)["C1-norm.variance"], norm.running_var)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", RECIPES)
def test_stacked_runs_agree_with_the_same_runs_trained_alone(name, device):
    recipe = RECIPES[name]
    other = {"lr": recipe.lr / 2, "momentum": 0.5, "mu": 0.1, "weight_decay": 0.02, "init": "he"}
    runs = [(recipe, 0), (recipe.with_settings(other), 1), (recipe, 2)]
    data = images_for(recipe, 7)
    stack = engine_of(runs, data, device)
    tallies = [one_epoch(stack, runs, 7, epoch) for epoch in range(2)]
    scores = stack.evaluate(data).scores
    for place, run in enumerate(runs):
        alone = engine_of([run], data)
        for epoch, tally in enumerate(tallies):
            loss, mistakes = one_epoch(alone, [run], 7, epoch)
            assert (tally.loss[place], tally.mistakes[place]) == (pytest.approx(*loss), *mistakes)
        assert_same_weights(stack.weights(place), alone.weights(0), 1e-7)
        np.testing.assert_allclose(scores[place], alone.evaluate(data).scores[0], atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", RECIPES)
def test_a_diverged_run_leaves_its_neighbours_bit_for_bit_as_they_would_be(name, device):
    runs = [(RECIPES[name], seed) for seed in range(3)]
    data = images_for(RECIPES[name], 5)
    healthy, sick = (engine_of(runs, data, device, torch.float32) for _ in range(2))
    sick.stack.flat[1] = torch.nan
    one_epoch(healthy, runs, 5)
    tally = one_epoch(sick, runs, 5)
    assert np.isfinite(tally.loss).tolist() == [True, False, True]
    assert tally.mistakes[1] == 5
    for place in (0, 2):
        assert_same_weights(sick.weights(place), healthy.weights(place))


def test_a_stopped_run_keeps_its_weights_and_statistics_while_the_others_train():
    runs = [(RECIPES["adamw"], seed) for seed in range(2)]
    engine = engine_of(runs, images_for(RECIPES["adamw"], 8))
    before = [engine.weights(place) for place in range(2)]
    one_epoch(engine, runs, 8, alive=[False, True])
    assert_same_weights(engine.weights(0), before[0])
    assert not any(np.array_equal(w, before[1][name]) for name, w in engine.weights(1).items())


def test_table_i_keeps_its_36_missing_kernels_at_zero():
    runs = [(make_recipe("lenet5", optimizer="adam", weight_decay=0.1), 0)]
    engine = engine_of(runs, images_for(runs[0][0], 3))
    one_epoch(engine, runs, 3)
    assert (engine.weights(0)["C3.weight"] == 0).all(axis=(2, 3)).sum() == 6 * 16 - 60


def test_a_run_repeats_bit_for_bit_and_leaves_the_callers_torch_settings_alone():
    runs = [(RECIPES["adam"].with_settings({"batch_size": 32}), 0)]
    data = images_for(RECIPES["adam"], 64)
    threads, generator = torch.get_num_threads(), torch.get_rng_state()
    results = []
    try:
        for count in (1, 2):
            torch.set_num_threads(count)
            with torch.no_grad():
                engine = engine_of(runs, data, dtype=torch.float32)
                one_epoch(engine, runs, 64)
            results.append(engine.weights(0))
            assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(threads)
    assert_same_weights(*results)
    assert torch.equal(torch.get_rng_state(), generator)


@pytest.mark.gpu
def test_float32_on_cuda_is_not_tf32():
    runs = [(make_recipe("caffe"), 0)]
    data = images_for(runs[0][0], 128)
    exact = engine_of(runs, data).evaluate(data).scores
    for stack in (runs, runs * 2):
        scores = engine_of(stack, data, "cuda", torch.float32).evaluate(data).scores
        assert np.abs(scores - exact).max() < 2e-5 * np.abs(exact).max()  # TF32's unit is 5e-4
