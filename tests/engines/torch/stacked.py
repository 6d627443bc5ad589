"""Small stacks on random images, and recipes that between them reach every operation."""

from math import ceil

import numpy as np
import pytest
import torch

from lenet_bench.data.splits import Examples
from lenet_bench.engines.protocol import Member
from lenet_bench.engines.torch.engine import TorchEngine
from lenet_bench.networks.build import build_network
from lenet_bench.networks.weights import initial_weights
from lenet_bench.recipes.presets import make_recipe

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]

RECIPES = {
    "sdlm": make_recipe("lenet5", augment="affine"),
    "sgd": make_recipe("karpathy-1989", augment="elastic", weight_decay=0.01),
    "momentum": make_recipe(
        "lenet4",
        optimizer="momentum",
        pooling="average",
        activation="sigmoid",
        head="rbf",
        prototypes="learned",
        loss="map",
        batch_size=2,
    ),
    "adam": make_recipe("lenet5-modern", batch_size=3, dropout=0.3, augment="shift"),
    "layers": make_recipe(
        "lenet5",
        layers="dropout 0.1, conv 3 3x3, dropout-maps 0.3, conv 4 2x2 stride 2, pool 3x3 stride 2",
        image_size=12,
        head="linear",
        loss="cross-entropy",
        label_smoothing=0.1,
        batch_size=8,
    ),
    "graph": make_recipe(
        "lenet5-modern",
        layers="conv 4 3x1, add(conv 4 3x3 pad 2 dilation 2 groups 2 no-bias, norm none | same), "
        "join(pool 3x3 pad 1 stride 1 | same), conv 10 1x1, pool global average",
        head="none",
        image_size=8,
        optimizer="momentum",
        batch_size=4,
    ),
    "adamw": make_recipe(
        "net3", optimizer="adamw", weight_decay=0.1, batch_norm=True, batch_size=4
    ),
}


def images_for(recipe, count):
    rng = np.random.default_rng(0)
    shape = build_network(recipe).input
    return Examples(rng.integers(0, 256, (count, *shape), np.uint8), rng.integers(0, 10, count))


def engine_of(runs, data, device="cpu", dtype=torch.float64, **options):
    """`runs` are (recipe, seed)."""
    network = build_network(runs[0][0])
    members = [Member(r, seed, initial_weights(network, r, seed)) for r, seed in runs]
    return TorchEngine(network, members, data, device, dtype, **options)


def one_epoch(engine, runs, count, epoch=0, alive=None):
    """Each run has an order of its own, and a rate that falls from step to step."""
    recipe = runs[0][0]
    order = np.stack([np.random.default_rng([s, epoch]).permutation(count) for _, s in runs])
    falling = np.linspace(1, 0.5, ceil(count / recipe.batch_size))
    if recipe.optimizer == "sdlm":
        engine.estimate_curvature(order[:, :4])
    alive = np.ones(len(runs), bool) if alive is None else np.array(alive)
    return engine.train_epoch(epoch, order, np.outer([r.lr for r, _ in runs], falling), alive)


def assert_same_weights(ours, theirs, tolerance=0.0):
    assert ours.keys() == theirs.keys()
    for name in ours:
        assert np.isfinite(ours[name]).all(), name
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=tolerance, err_msg=name)
