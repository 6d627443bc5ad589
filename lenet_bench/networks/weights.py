"""Initial weights, drawn outside the engines so that both start from the same ones."""

import zlib
from contextlib import nullcontext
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


def initial_weights(network: Network, recipe: Recipe, seed: int) -> Weights:
    """Each layer draws from a stream of its own, so changing one leaves the others paired."""
    weights = {}
    plugin = recipe.registry.plugin("init", recipe.init)
    for layer in network.layers:
        stream = seed, Stream.WEIGHTS, zlib.crc32(layer.name.encode())
        with seeded_globals(noise_key(*stream)) if plugin else nullcontext():
            for part, values in _layer_weights(layer, recipe, generator(*stream)).items():
                weights[f"{layer.name}.{part}"] = np.ascontiguousarray(values, np.float32)
    if "output.bias" in weights:
        weights["output.bias"] += np.float32(recipe.output_bias)
    return weights


def _layer_weights(layer: Layer, recipe: Recipe, rng: np.random.Generator) -> dict[str, NDArray]:
    zeros = np.zeros(layer.output[0])
    match layer:
        case Convolution() | Dense():
            return _connected(layer, recipe, rng)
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


def _connected(
    layer: Convolution | Dense, recipe: Recipe, rng: np.random.Generator
) -> dict[str, NDArray]:
    mask = layer.mask
    fan_in = mask.reshape(len(mask), -1).sum(axis=1)  # differs between the maps of C3
    fan_out = mask.sum() / mask.shape[1]

    def draw(init: str, shape: tuple[int, ...]) -> NDArray:
        fan = fan_in.reshape(-1, *[1] * (len(shape) - 1))
        return _draw(init, rng, shape, fan, fan_out, recipe)

    weight = np.where(mask, draw(recipe.init, mask.shape), 0)
    if not layer.biased:
        return {"weight": weight}
    if "torch" in (recipe.init, recipe.bias_init):
        return {"weight": weight, "bias": draw("torch", layer.bias_shape)}
    if recipe.bias_init == "zero":
        return {"weight": weight, "bias": np.zeros(layer.bias_shape)}
    init = {"like-weights": recipe.init}[recipe.bias_init]
    return {"weight": weight, "bias": draw(init, layer.bias_shape)}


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
