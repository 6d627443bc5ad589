"""The same networks as people write them: a plain PyTorch loop, and JAX with one `lax.scan`.

Neither has SDLM, so those recipes get plain SGD, which is less work. Nor do they distort images.
"""

from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.timing import Loop
from lenet_bench.networks.layers import RBF, Convolution, Dense, Dropout, Layer, Network, Pooling
from lenet_bench.networks.weights import initial_weights
from lenet_bench.recipes.recipe import Recipe

TORCH_STEPS = 16
_ACTIVATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "scaled-tanh": lambda library, a: 1.7159 * library.tanh(a * (2 / 3)),
    "tanh": lambda library, a: library.tanh(a),
    "relu": lambda library, a: library.relu(a),
    "none": lambda library, a: a,
}


def _start(network: Network, recipe: Recipe) -> list[dict[str, NDArray]]:
    """Each layer's initial weights, shaped to broadcast, with a `mask` if it is sparse."""
    weights = initial_weights(network, recipe, 0)
    layers = []
    for layer in network.layers:
        own = {k.split(".")[1]: v for k, v in weights.items() if k.split(".")[0] == layer.name}
        if isinstance(layer, Pooling):
            own = {part: values[:, None, None] for part, values in own.items()}
        if isinstance(layer, Convolution | Dense) and not layer.mask.all():
            own["mask"] = layer.mask.astype(np.float32)
        layers.append(own)
    return layers


class _TorchLayer(nn.Module):
    def __init__(self, layer: Layer, arrays: dict[str, NDArray]) -> None:
        super().__init__()
        self.layer, self.sparse = layer, "mask" in arrays
        for part, values in arrays.items():
            if part in ("mask", "prototypes"):
                self.register_buffer(part, torch.tensor(values))
            else:
                self.register_parameter(part, nn.Parameter(torch.tensor(values)))

    def forward(self, x: Tensor) -> Tensor:
        layer = self.layer
        if isinstance(layer, Convolution | Dense):
            weight = self.weight * self.mask if self.sparse else self.weight
            if layer.padding:
                x = functional.pad(x, [layer.padding] * 4, value=layer.padding_value)
        match layer:
            case Convolution(per_unit_bias=True):
                x = functional.conv2d(x, weight, stride=layer.stride) + self.bias
            case Convolution():
                x = functional.conv2d(x, weight, self.bias, layer.stride)
            case Dense():
                x = functional.linear(x.flatten(1), weight, self.bias)
                x = x if layer.output[1] == 1 else x.view(-1, *layer.output)
            case Pooling(kind="max"):
                x = functional.max_pool2d(x, 2)
            case Pooling():
                x = functional.avg_pool2d(x, 2, divisor_override=1)
                x = x if layer.copies == 1 else x.repeat_interleave(layer.copies, 1)
                x = x * self.weight + self.bias
            case Dropout():
                x = functional.dropout(x, layer.rate)
            case RBF():
                x = (x[:, None] - self.prototypes).square().sum(-1)
        return _ACTIVATIONS[layer.activation](torch, x)


def plain_pytorch(
    network: Network,
    recipe: Recipe,
    images: NDArray,
    labels: NDArray,
    device: str = "cpu",
    compiled: bool = False,
) -> Loop:
    """A few steps of the usual loop, on tensors that are already on the device."""
    model = nn.Sequential(*map(_TorchLayer, network.layers, _start(network, recipe))).to(device)
    make = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}.get(recipe.optimizer)
    momentum = recipe.momentum if recipe.optimizer == "momentum" else 0
    options = {"lr": recipe.lr, "weight_decay": recipe.weight_decay}
    optimizer = (
        make(model.parameters(), **options)
        if make
        else torch.optim.SGD(model.parameters(), momentum=momentum, **options)
    )
    x, y = (torch.tensor(a, device=device) for a in _batches(network, recipe, images, labels))
    batches = cycle(list(zip(x, y, strict=True)))

    def loss(x: Tensor, y: Tensor) -> Tensor:
        if recipe.loss == "cross-entropy":
            return functional.cross_entropy(model(x), y)
        if recipe.head == "rbf":
            return functional.nll_loss(model(x), y) * -0.5
        return functional.mse_loss(model(x), y)

    objective = torch.compile(loss) if compiled else loss

    def loop() -> float:
        for _ in range(TORCH_STEPS):
            optimizer.zero_grad()
            last = objective(*next(batches))
            last.backward()
            optimizer.step()
        last.item()  # waits for the device
        return TORCH_STEPS * recipe.batch_size

    return loop


def _batches(
    network: Network, recipe: Recipe, images: NDArray, labels: NDArray
) -> tuple[NDArray, NDArray]:
    """Whole batches of inputs, and of labels or ±1 targets."""
    count = len(labels) - len(labels) % recipe.batch_size
    x = recipe.background + (recipe.ink - recipe.background) * images[:count] / 255
    y = labels[:count]
    if recipe.loss == "mse" and recipe.head != "rbf":
        y = 2 * np.eye(network.classes, dtype=np.float32)[y] - 1
    x, y = (a.reshape(-1, recipe.batch_size, *a.shape[1:]) for a in (x.astype(np.float32), y))
    return x, y


def jax_scan(network: Network, recipe: Recipe, images: NDArray, labels: NDArray) -> Loop:
    """One epoch over the images as one compiled scan, with SGD or Adam."""
    import jax
    from jax import lax
    from jax import numpy as jnp

    start = _start(network, recipe)
    library = type("Library", (), {"tanh": jnp.tanh, "relu": jax.nn.relu})

    def loss(weights: list[dict[str, Any]], x: Any, y: Any) -> Any:
        for layer, own, fixed in zip(network.layers, weights, start, strict=True):
            weight = own["weight"] * fixed["mask"] if "mask" in fixed else own.get("weight")
            match layer:
                case Convolution():
                    border = [(0, 0)] * 2 + [(layer.padding,) * 2] * 2
                    x = jnp.pad(x, border, constant_values=layer.padding_value)
                    bias = own["bias"] if layer.per_unit_bias else own["bias"][:, None, None]
                    x = lax.conv(x, weight, (layer.stride,) * 2, "VALID") + bias
                case Dense():
                    x = x.reshape(len(x), -1) @ weight.T + own["bias"]
                case Pooling():
                    maps, height, width = layer.output
                    blocks = x.reshape(len(x), maps, height, 2, width, 2)
                    is_max = layer.kind == "max"
                    x = blocks.max((3, 5)) if is_max else blocks.sum((3, 5)) * weight + own["bias"]
                case RBF():
                    x = ((x[:, None] - fixed["prototypes"]) ** 2).sum(-1)
            x = _ACTIVATIONS[layer.activation](library, x)
        if recipe.loss == "cross-entropy":
            return -jnp.take_along_axis(jax.nn.log_softmax(x), y[:, None], 1).mean()
        if recipe.head == "rbf":
            return jnp.take_along_axis(x, y[:, None], 1).mean() / 2
        return ((x - y) ** 2).mean()

    def step(state: Any, batch: Any) -> Any:
        weights, first, second, t = state
        pull = jax.grad(loss)(weights, *batch)
        if recipe.optimizer == "adam":
            first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, pull)
            second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, pull)
            pull = jax.tree.map(
                lambda m, v: m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8), first, second
            )
        weights = jax.tree.map(lambda w, g: w - recipe.lr * g, weights, pull)
        return (weights, first, second, t + 1), None

    epoch = jax.jit(lambda state, batches: lax.scan(step, state, batches)[0])
    weights = [
        {k: jnp.asarray(v) for k, v in own.items() if k in ("weight", "bias")} for own in start
    ]
    zeros = jax.tree.map(jnp.zeros_like, weights)
    state = (weights, zeros, zeros, jnp.float32(1))
    batches = tuple(map(jnp.asarray, _batches(network, recipe, images, labels)))

    def loop() -> float:
        nonlocal state
        state = jax.block_until_ready(epoch(state, batches))
        return len(batches[0]) * recipe.batch_size

    return loop
