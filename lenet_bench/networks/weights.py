"""Initial weights, drawn outside the engines so that both start from the same ones."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from math import prod

import numpy as np
from numpy.typing import NDArray

from lenet_bench.networks.layers import (
    RBF,
    BatchNorm,
    Convolution,
    Dense,
    Dropout,
    Layer,
    Mask,
    Merge,
    Network,
    Pooling,
    UserModule,
    Weights,
)
from lenet_bench.networks.prototypes import BITMAPS
from lenet_bench.networks.seeding import seeded_globals
from lenet_bench.randomness import Stream, generator, noise_key
from lenet_bench.recipes.recipe import Recipe

Parts = dict[str, NDArray]
"""One layer's arrays, by the part of their names after the dot."""


def initial_weights(network: Network, recipe: Recipe, seed: int) -> Weights:
    """Each layer draws from a stream of its own, so changing one leaves the others paired."""
    weights, own = {}, {}
    plugin = recipe.registry.plugin("init", recipe.init)
    if plugin and plugin.module:
        asked = network.input, network.classes, noise_key(seed, Stream.WEIGHTS, 0)
        own = plugin.implementation(*asked, **recipe.arguments("init", recipe.init))
        recipe = recipe.with_settings({"init": "torch"})  # for what the module does not have
    for layer in network.layers:
        with layer_stream(recipe, seed, layer.name) as rng:
            parts = _layer_weights(layer, recipe, rng)
            parts |= _as_in_module(layer, parts, own, rng)
        for part, values in parts.items():
            weights[f"{layer.name}.{part}"] = np.ascontiguousarray(values, np.float32)
    if "output.bias" in weights:
        weights["output.bias"] += np.float32(recipe.output_bias)
    return weights


@contextmanager
def layer_stream(recipe: Recipe, seed: int, name: str) -> Iterator[np.random.Generator]:
    stream = seed, Stream.WEIGHTS, zlib.crc32(name.encode())
    plugin = recipe.registry.plugin("init", recipe.init)
    with seeded_globals(noise_key(*stream)) if plugin else nullcontext():
        yield generator(*stream)


def _as_in_module(
    layer: Layer, parts: Parts, own: Mapping[Layer, Parts], rng: np.random.Generator
) -> Parts:
    """The module's own values for a layer, where settings have left it in its shape.

    Otherwise they are drawn from those of that layer, or else of the module's last layer of its
    kind, and keep their size relative to 1/√F for fan-in F. A constant stays that constant.
    """
    alike = [other for other in own if type(other) is type(layer)]
    model = next((other for other in alike if other.name == layer.name), alike and alike[-1])
    if not model:
        return {}
    theirs, taken = own[model], {}
    scale = np.sqrt(theirs["weight"][0].size / parts["weight"][0].size)
    for part in (part for part in parts if part in theirs):
        values = theirs[part]
        if model.name != layer.name or values.shape != parts[part].shape:
            values = rng.choice(values.ravel(), parts[part].shape)
        taken[part] = values * scale if np.ptp(theirs[part]) else values
    return taken


def _layer_weights(layer: Layer, recipe: Recipe, rng: np.random.Generator) -> Parts:
    zeros = np.zeros(layer.output[0])
    match layer:
        case Convolution() | Dense():
            return connected(layer.mask, layer.bias_shape if layer.biased else None, recipe, rng)
        case Pooling(kind="subsample"):
            # Copies of one map start apart, since they would otherwise learn alike.
            copy = np.arange(layer.output[0]) % layer.copies
            return {"weight": recipe.subsample_init / (1 + copy), "bias": zeros}
        case BatchNorm():
            return {"weight": zeros + 1, "bias": zeros, "mean": zeros, "variance": zeros + 1}
        case RBF():
            shape = (layer.units, prod(layer.input))
            if recipe.prototypes != "random" and shape == BITMAPS.shape:
                return {"prototypes": BITMAPS.copy()}
            return {"prototypes": rng.choice([-1.0, 1.0], shape)}
        case Pooling() | Dropout() | Merge() | UserModule():
            return {}
    raise NotImplementedError(f"initial weights of {type(layer).__name__}")


def connected(
    mask: Mask, biases: tuple[int, ...] | None, recipe: Recipe, rng: np.random.Generator
) -> Parts:
    """The weights that `mask` has, and biases of that shape, as `init` and `bias_init` say."""
    fan_in = mask.reshape(len(mask), -1).sum(axis=1)  # differs between the maps of C3
    fan_out = mask.sum() / mask.shape[1]

    def draw(init: str, shape: tuple[int, ...]) -> NDArray:
        fan = fan_in.reshape(-1, *[1] * (len(shape) - 1))
        return _draw(init, rng, shape, fan, fan_out, recipe)

    weight = np.where(mask, draw(recipe.init, mask.shape), 0)
    if biases is None:
        return {"weight": weight}
    if "torch" in (recipe.init, recipe.bias_init):
        return {"weight": weight, "bias": draw("torch", biases)}
    if recipe.bias_init == "zero":
        return {"weight": weight, "bias": np.zeros(biases)}
    init = {"like-weights": recipe.init}[recipe.bias_init]
    return {"weight": weight, "bias": draw(init, biases)}


def _draw(
    init: str,
    rng: np.random.Generator,
    shape: tuple[int, ...],
    fan_in: NDArray,
    fan_out: float,
    recipe: Recipe,
) -> NDArray:
    if plugin := recipe.registry.plugin("init", init):
        arguments = recipe.arguments("init", init)
        values = plugin.implementation(rng, shape, fan_in, fan_out, **arguments)
        return np.broadcast_to(values, shape)
    if init == "he":
        return rng.standard_normal(shape) * np.sqrt(2 / fan_in)
    if init == "truncated-normal":
        values = rng.standard_normal(shape)
        while (outside := np.abs(values) > 2).any():
            values[outside] = rng.standard_normal(outside.sum())
        return values * recipe.init_sd
    bound = {
        "paper": 2.4 / fan_in,
        "paper-sqrt": 2.4 / np.sqrt(fan_in),
        "lush": 1 / np.sqrt(fan_in),
        "torch": 1 / np.sqrt(fan_in),
        "lecun": np.sqrt(3 / fan_in),
        "xavier": np.sqrt(6 / (fan_in + fan_out)),
    }[init]
    return rng.uniform(-1, 1, shape) * bound
