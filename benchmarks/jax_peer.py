"""The same square chains in JAX, in the forms between which XLA's speed on a CPU differs most."""

from types import SimpleNamespace
from typing import Any

import jax
import numpy as np
from jax import lax
from jax import numpy as jnp
from numpy.typing import NDArray

from benchmarks.peers import ACTIVATIONS, batches, pooled_first, start
from benchmarks.timing import Loop
from lenet_bench.networks.layers import RBF, Convolution, Dense, Layer, Network, Pooling
from lenet_bench.recipes.recipe import Recipe

_LIBRARY = SimpleNamespace(tanh=jnp.tanh, relu=jax.nn.relu)


def jax_loop(
    network: Network,
    recipe: Recipe,
    images: NDArray,
    labels: NDArray,
    scan: bool = True,
    unfolded: bool = False,
) -> Loop:
    """A pass over the images, channels-last: one compiled `lax.scan`, or a compiled call a batch.

    An `unfolded` convolution gathers its patches and takes a matrix product.
    """
    fixed = [{k: _channels_last(v) for k, v in own.items()} for own in start(network, recipe)]

    def loss(weights: list[dict[str, Any]], x: Any, y: Any) -> Any:
        for layer, own, rest in zip(pooled_first(network).layers, weights, fixed, strict=True):
            x = ACTIVATIONS[layer.activation](_LIBRARY, _sums(layer, rest | own, x, unfolded))
        if recipe.loss == "cross-entropy":
            return -jnp.take_along_axis(jax.nn.log_softmax(x), y[:, None], 1).mean()
        if recipe.head == "rbf":
            return jnp.take_along_axis(x, y[:, None], 1).mean() / 2
        return ((x - y) ** 2).mean()

    def step(state: Any, batch: Any) -> Any:
        weights, first, second, t = state
        pull = jax.grad(loss)(weights, *batch)
        if recipe.weight_decay:
            pull = jax.tree.map(lambda g, w: g + recipe.weight_decay * w, pull, weights)
        if recipe.optimizer == "momentum":
            pull = first = jax.tree.map(lambda m, g: recipe.momentum * m + g, first, pull)
        if recipe.optimizer == "adam":
            first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, pull)
            second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, pull)
            pull = jax.tree.map(
                lambda m, v: m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8), first, second
            )
        weights = jax.tree.map(lambda w, g: w - recipe.lr * g, weights, pull)
        return (weights, first, second, t + 1), None

    weights = [
        {k: jnp.array(v) for k, v in own.items() if k in ("weight", "bias")} for own in fixed
    ]
    state = (weights, *(jax.tree.map(jnp.zeros_like, weights) for _ in range(2)), jnp.float32(1))
    x, y = batches(network, recipe, images, labels)
    x, y = jnp.asarray(np.moveaxis(x, 2, -1)), jnp.asarray(y)
    whole = (lambda state, data: lax.scan(step, state, data)) if scan else step
    compiled, calls = (
        jax.jit(whole, donate_argnums=0),
        [(x, y)] if scan else [*zip(x, y, strict=True)],
    )

    def loop() -> float:
        nonlocal state
        for data in calls:
            state, _ = compiled(state, data)
        jax.block_until_ready(state)
        return len(x) * recipe.batch_size

    return loop


def _channels_last(values: NDArray) -> NDArray:
    """Outputs go last. Inputs are left in any order that has the right shape."""
    return np.ascontiguousarray(values.T)


def _sums(layer: Layer, own: dict[str, Any], x: Any, unfolded: bool) -> Any:
    weight = own["weight"] * own["mask"] if "mask" in own else own.get("weight")
    match layer:
        case Convolution():
            border = [(side, side) for side in (0, *layer.padding, 0)]
            x = jnp.pad(x, border, constant_values=layer.padding_value) if any(layer.padding) else x
            if not unfolded:
                order, strides = ("NHWC", "HWIO", "NHWC"), layer.stride
                sums = lax.conv_general_dilated(
                    x, weight, strides, "VALID", dimension_numbers=order
                )
                return sums + own["bias"]
            corners = layer.stride[0] * np.arange(layer.output[1])
            reach = corners[:, None] + np.arange(layer.kernel[0])
            patches = x[:, reach[:, None, :, None], reach[None, :, None, :]]
            return jnp.tensordot(patches, weight, 3) + own["bias"]
        case Dense():
            return x.reshape(len(x), -1) @ weight + own["bias"]
        case Pooling():
            maps, height, width = layer.output
            blocks = x.reshape(len(x), height, 2, width, 2, maps)
            is_max = layer.kind == "max"
            return blocks.max((2, 4)) if is_max else blocks.sum((2, 4)) * weight + own["bias"]
        case RBF():
            return ((x[:, :, None] - own["prototypes"]) ** 2).sum(1)
    raise NotImplementedError(layer.name)
