"""Plugins' functions and modules, made with their settings and called on ordinary batches."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from unittest.mock import patch

import torch
from torch import Tensor, nn

from lenet_bench.errors import InputError
from lenet_bench.networks.layers import Layer, Pooling
from lenet_bench.networks.seeding import seeded_globals
from lenet_bench.randomness import Stream, noise_key
from lenet_bench.recipes.recipe import Recipe

Function = Callable[..., Tensor]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """PyTorch's generator on the CPU, NumPy's and Python's; all put back afterwards."""
    with torch.random.fork_rng(devices=[]), seeded_globals(seed):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def own_seeds_ignored() -> Iterator[None]:
    """A constructor that fixes the seed would give every run the same weights."""
    spare = patch("torch.random.default_generator", torch.Generator())
    with spare, patch("numpy.random.seed"), patch("random.seed"):
        yield


def plugin_function(recipe: Recipe, kind: str, name: str) -> Function | None:
    """A copy of its own for the caller, if the plugin is a module. None for a built-in choice."""
    plugin = recipe.registry.plugin(kind, name)
    if plugin is None:
        return None
    implementation, arguments = plugin.implementation, recipe.arguments(kind, name)
    if isinstance(implementation, type):
        return implementation(**arguments)
    if isinstance(implementation, nn.Module):
        return deepcopy(implementation)
    return partial(implementation, **arguments)


def layer_functions(layer: Layer, recipe: Recipe, seed: int) -> dict[str, Function]:
    """The layer's `activation` and `pooling`, where they are plugins."""
    names = {"activation": layer.activation}
    if isinstance(layer, Pooling):
        names["pooling"] = layer.kind
    if not any(recipe.registry.plugin(kind, name) for kind, name in names.items()):
        return {}
    with seeded(noise_key(seed, Stream.WEIGHTS, zlib.crc32(layer.name.encode()))):
        made = {kind: plugin_function(recipe, kind, name) for kind, name in names.items()}
    return {kind: function for kind, function in made.items() if function is not None}


def called(
    function: Function, label: str, shape: tuple[int, ...], x: Tensor, *more: Tensor
) -> Tensor:
    """The plugin's result, of `shape` an example, on (runs, examples, ...) tensors.

    It sees one batch, and a copy, since it may work in place.
    """
    batch = x.flatten(0, 1).clone()
    result = function(batch, *(other.flatten(0, 1) for other in more))
    wanted = (batch.shape[0], *shape)
    if not isinstance(result, Tensor) or result.shape != wanted:
        raise InputError(
            f"{label} must turn a tensor of shape {tuple(batch.shape)} into one of shape {wanted}, "
            f"but returned {shape_or_type(result)}"
        )
    return result.unflatten(0, x.shape[:2])


def shape_or_type(result: object) -> object:
    return tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
