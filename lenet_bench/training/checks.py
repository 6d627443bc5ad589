"""What can be known at planning about whether a network will train."""

import json
import re
from math import prod

import psutil

from lenet_bench.engines.choice import network_counts, without_kernel
from lenet_bench.engines.torch.devices import CHUNK
from lenet_bench.errors import InputError, SettingError
from lenet_bench.networks.layers import BatchNorm, Network, UserModule
from lenet_bench.recipes.recipe import Recipe

GIB = 2**30
MAX_MEMORY = 16 * GIB
"""For one run. A machine with less sets the limit itself."""

_trials: dict[str, tuple[list[str], int, int]] = {}
"""What trying each module gave, since a study asks once for every variant and search corner."""


def check_trainable(
    recipe: Recipe, network: Network, images: int, engine: str = "auto"
) -> list[str]:
    """Warnings about training on that many images. Raises `SettingError` if it would fail."""
    _check_memory(recipe, network, images, engine)
    if recipe.optimizer == "sdlm" and network_counts(network, recipe)[0] > network.parameters:
        raise SettingError(
            "sdlm cannot find the curvature of an activation or pooling that learns; use another "
            "optimizer",
            *("optimizer", "activation", "dense_activation", "pooling", "layers"),
        )
    if isinstance(network.layers[0], UserModule):
        return _tried(recipe, network)[0]
    if recipe.layers and not re.search(",|conv|full", recipe.layers):
        return [f'layers is only "{recipe.layers}"; in a [list], put each net\'s layers in quotes']
    return []


def memory_needed(recipe: Recipe, network: Network, images: int, engine: str = "auto") -> int:
    """An estimate in bytes: weights with their optimizer's state, and one batch's states.

    The native engine takes a large batch in parts, unless a norm needs all of it at once.
    PyTorch always takes all of it.
    """
    whole = any(isinstance(layer, BatchNorm) for layer in network.layers) or without_kernel(recipe)
    held = max(CHUNK, min(recipe.batch_size, images) if whole or engine == "torch" else 0)
    parameters, states = network.parameters, sum(layer.units for layer in network.layers)
    if isinstance(network.layers[0], UserModule):
        _, parameters, states = _tried(recipe, network)
        states //= 2  # it has counted those before and after each activation
    return 4 * (8 * parameters + 3 * held * (prod(network.input) + states))


def _check_memory(recipe: Recipe, network: Network, images: int, engine: str) -> None:
    needed = memory_needed(recipe, network, images, engine)
    limit = min(MAX_MEMORY, psutil.virtual_memory().total)
    if needed <= limit:
        return
    fitting = (
        size
        for size in (2**power for power in range(16, 0, -1))
        if memory_needed(recipe, network, min(size, images), engine) <= limit
    )
    size = next(fitting, None)
    advice = f"lower batch_size to {size} or less" if size else "use a smaller network or image"
    raise SettingError(
        f"batch_size {recipe.batch_size} on this network needs about {needed / GIB:.1f} GiB of "
        f"memory a run; the limit here is {limit / GIB:.1f} GiB, so {advice}",
        *("batch_size", "width", "layers", "image_size"),
    )


def _tried(recipe: Recipe, network: Network) -> tuple[list[str], int, int]:
    """Warnings about a module that trains whole, its parameters, and one example's states."""
    from lenet_bench.engines.torch.user_modules import WholeModule

    name, digest = recipe.architecture, recipe.plugin_choices()["architecture"].digest
    shapes = network.input, network.classes, min(recipe.batch_size, 2), recipe.skips
    key = json.dumps([name, digest, recipe.arguments("architecture", name), shapes])
    if key not in _trials:
        try:
            whole = WholeModule(network.layers[0], recipe, 0)
            _trials[key] = whole.advice(recipe.batch_size), whole.parameters(), whole.states()
        except InputError as error:
            suspects = ["skips"] * (not recipe.skips) + ["image_size", "architecture", "batch_size"]
            raise SettingError(str(error), *suspects) from None
    return _trials[key]
