"""Recipes drawn across all settings, and both engines set up alike on small random data."""

import random

import numpy as np
import torch

from lenet_bench.data.splits import Examples
from lenet_bench.engines.native.engine import NativeEngine
from lenet_bench.engines.protocol import Member
from lenet_bench.engines.torch.engine import TorchEngine
from lenet_bench.networks.build import build_network
from lenet_bench.networks.weights import initial_weights
from lenet_bench.recipes import choices
from lenet_bench.recipes.recipe import Recipe
from tests.networks.drawn import GraphDrawer, random_layers

BUILT_IN = {setting: list(values) for setting, values in choices.CHOICES.items()}
BUILT_IN["dense_activation"] = BUILT_IN["activation"]
OUTSIDE_ENGINES = ("dataset", "resample", "order", "schedule", "keep_epoch", "module_weights")
DRAWN = {
    name: v for name, v in BUILT_IN.items() if name in Recipe.model_fields.keys() - OUTSIDE_ENGINES
}
"""Every choice that can reach an engine."""
SMOOTH = {
    "activation": ["scaled-tanh", "tanh", "sigmoid", "gelu", "silu", "elu", "none"],
    "dense_activation": [None, "tanh"],
    "pooling": ["subsample", "average", "stride"],
}


def draw_recipe(draw, **allowed):
    """The valid recipe numbered `draw`, uniform in each setting; `allowed` narrows some."""
    rng = random.Random(draw)
    values = DRAWN | {
        "head": [head for head in DRAWN["head"] if head != "none"],  # which needs fitting layers
        "dense_activation": [None, *BUILT_IN["activation"]],
        "hidden": [(), (13,), (20, 84)],
        "batch_size": [1, 2, 5],
        "batch_norm": [False, False, True],
        "dropout": [0, 0, 0.25],
        "weight_decay": [0, 0, 0.1],
        "nesterov": [False, True],
        "label_smoothing": [0, 0.1],
        "loss_scale": [1, 0.2, 2],
        "map_j": [1, 50],
        "background": [0, -1, -0.1],
        "padding_value": [None, 0.5],
    }
    chosen = {name: rng.choice(v) for name, v in (values | allowed).items()}
    if chosen["loss"] == "map":
        chosen["head"] = "rbf"
    if chosen["batch_norm"] or "norm" in chosen.get("layers", ""):
        chosen["batch_size"] = 5
    shallow = (chosen["architecture"], chosen["hidden"]) == ("mlp", ())
    if shallow or chosen["architecture"] == "net1" or "layers" in chosen:
        chosen["prototypes"] = "learned"
    if chosen["prototypes"] == "bitmap" and chosen["architecture"] != "lenet5":
        chosen["prototypes"] = "random"
    return Recipe(**chosen)


def draw_layers(draw, **allowed):
    """The same with random `layers`, which fit images of 9×9 or more."""
    values = DRAWN | allowed
    poolings = [kind for kind in values["pooling"] if kind != "stride"]
    layers = random_layers(random.Random(draw), 9, values["activation"], poolings)
    fixed = {"architecture": ["mlp"], "batch_norm": [False]}  # the layers have their own norms
    return draw_recipe(draw, **allowed | fixed | {"layers": [layers], "pooling": poolings})


def draw_graph(draw, branches=True, **allowed):
    """A `Case` of random `layers` of any kind. Only those without `branches` can have SDLM."""
    rng, values = random.Random(draw), DRAWN | allowed
    poolings = [kind for kind in values["pooling"] if kind != "stride"]
    channels, plane = rng.choice([1, 1, 3]), rng.choice([(9, 9), (7, 12), (11, 6)])
    headless = rng.random() < 0.3
    drawer = GraphDrawer(rng, values["activation"], poolings, branches)
    fixed = {
        "architecture": ["mlp"],
        "layers": [drawer.network((channels, *plane), headless)],
        "batch_norm": [False],
        "pooling": poolings,
        "optimizer": ["sgd", "momentum"] if branches else ["sdlm"],
        "skips": [True, True, True, False],
        "norms": [True, True, True, False],
    }
    if headless:
        fixed |= {"head": ["none"], "loss": ["mse", "cross-entropy"]}
    return Case(draw_recipe(draw, **allowed | fixed), channels=channels, plane=plane)


class Case:
    def __init__(self, recipe, count=12, channels=1, classes=10, seed=3, plane=(9, 9), ink=1):
        rng = np.random.default_rng(seed)
        self.recipe = recipe
        self.network = build_network(recipe, (channels, *plane), classes)
        images = rng.integers(0, 256, (count, *self.network.input), dtype=np.uint8)
        if ink < 1:
            images *= rng.random(images.shape) < ink
        self.data = Examples(images, rng.integers(0, classes, count))
        self.weights = initial_weights(self.network, recipe, seed)
        self.seed = seed

    def engine(self, name, seeds=()):
        """Of this case's one run, or of a stack of `seeds`."""
        starts = {seed: initial_weights(self.network, self.recipe, seed) for seed in seeds}
        starts = starts or {self.seed: self.weights}
        members = [Member(self.recipe, seed, weights) for seed, weights in starts.items()]
        if name == "native":
            return NativeEngine(self.network, members, self.data)
        return TorchEngine(self.network, members, self.data, "cpu", dtype=torch.float64)

    def engines(self):
        return self.engine("native"), self.engine("torch")


def assert_close(actual, expected, tolerance, floor=0.0, name=""):
    """No element is further off than `tolerance` × the largest expected value, plus `floor`."""
    assert np.shape(actual) == np.shape(expected), name
    assert np.isfinite(expected).all(), name
    limit = tolerance * np.abs(expected).max() + floor
    error = np.abs(actual - expected).max()
    assert error <= limit, f"{name} is off by {error:.2g}, above {limit:.2g}"


def assert_all_close(actual, expected, tolerance, floor=0.0):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_close(actual[name], expected[name], tolerance, floor, name)
