"""The same networks in PyTorch, as people write them and at their best. `jax_peer` has JAX's.

No peer has SDLM, so those recipes get plain SGD, which is less work. Nor do they distort images.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import cycle
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.timing import Loop
from lenet_bench.networks.layers import (
    IMAGE,
    RBF,
    BatchNorm,
    Convolution,
    Dense,
    Dropout,
    Layer,
    Merge,
    Network,
    Pooling,
)
from lenet_bench.networks.weights import initial_weights
from lenet_bench.recipes.recipe import Recipe

ACTIVATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "scaled-tanh": lambda library, a: 1.7159 * library.tanh(a * (2 / 3)),
    "tanh": lambda library, a: library.tanh(a),
    "relu": lambda library, a: library.relu(a),
    "none": lambda library, a: a,
}


def start(network: Network, recipe: Recipe) -> list[dict[str, NDArray]]:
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


def pooled_first(network: Network) -> Network:
    """With each activation of a chain after the max pooling that it commutes with, as in ours."""
    layers = list(network.layers)
    for i, layer in enumerate(layers):
        if isinstance(layer, Pooling) and layer.kind == "max":
            layers[i] = replace(layer, activation=layers[i - 1].activation)
            layers[i - 1] = replace(layers[i - 1], activation="none")
    return Network(tuple(layers))


def batches(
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


class _Model(nn.Module):
    def __init__(self, network: Network, recipe: Recipe, in_place: bool) -> None:
        super().__init__()
        both = zip(network.layers, start(network, recipe), strict=True)
        self.layers = nn.ModuleList(_TorchLayer(*each, in_place) for each in both)

    def forward(self, x: Tensor) -> Tensor:
        states = {IMAGE: x}
        for module in self.layers:
            x = states[module.layer.name] = module(*[states[name] for name in module.layer.sources])
        return x


class _TorchLayer(nn.Module):
    def __init__(self, layer: Layer, arrays: dict[str, NDArray], in_place: bool) -> None:
        super().__init__()
        self.layer, self.sparse = layer, "mask" in arrays
        self.in_place = in_place and layer.activation == "relu" and not isinstance(layer, Pooling)
        if "bias" not in arrays:
            self.bias = None
        for part, values in arrays.items():
            if part in ("weight", "bias"):
                self.register_parameter(part, nn.Parameter(torch.tensor(values)))
            else:
                self.register_buffer(part, torch.tensor(values))

    def forward(self, x: Tensor, *others: Tensor) -> Tensor:
        layer = self.layer
        if isinstance(layer, Convolution | Dense):
            weight = self.weight * self.mask if self.sparse else self.weight
            down, across = zeros = layer.padding
            if any(zeros) and (layer.padding_value or isinstance(layer, Dense)):
                x = functional.pad(x, [across, across, down, down], value=layer.padding_value)
                zeros = (0, 0)
        match layer:
            case Convolution(per_unit_bias=True):
                x = functional.conv2d(x, weight, None, layer.stride, zeros) + self.bias
            case Convolution():
                spacing = layer.stride, zeros, layer.dilation, layer.groups
                x = functional.conv2d(x, weight, self.bias, *spacing)
            case Dense():
                x = functional.linear(x.flatten(1), weight, self.bias)
                x = x if layer.output[1] == 1 else x.view(-1, *layer.output)
            case Pooling(kind="max"):
                x = functional.max_pool2d(x, 2)
            case Pooling(kind="average", output=(_, 1, 1)):
                x = functional.adaptive_avg_pool2d(x, 1)
            case Pooling():
                x = functional.avg_pool2d(x, 2, divisor_override=1)
                x = x if layer.copies == 1 else x.repeat_interleave(layer.copies, 1)
                x = x * self.weight + self.bias
            case BatchNorm():
                x = functional.batch_norm(x, self.mean, self.variance, self.weight, self.bias, True)
            case Merge(kind="add"):
                x = reduce(torch.add, others, x)
            case Dropout():
                x = functional.dropout(x, layer.rate)
            case RBF():
                x = (x[:, None] - self.prototypes).square().sum(-1)
        return x.relu_() if self.in_place else ACTIVATIONS[layer.activation](torch, x)


def plain_pytorch(
    network: Network, recipe: Recipe, images: NDArray, labels: NDArray, device: str = "cpu"
) -> Loop:
    """A few steps of the usual loop, on tensors that are already on the device."""
    model = _Model(network, recipe, in_place=False).to(device)
    x, y = (torch.tensor(a, device=device) for a in batches(network, recipe, images, labels))
    optimizer = _optimizer(recipe, model)
    return _loop(recipe, _objective(recipe, model), list(zip(x, y, strict=True)), optimizer)


def tuned_pytorch(
    network: Network,
    recipe: Recipe,
    images: NDArray,
    labels: NDArray,
    channels_last: bool = False,
    onednn: bool = True,
    compiled: bool = False,
) -> Loop:
    """With a fused optimizer, or plain SGD as one call, and ReLUs in place, after max pooling."""
    form = torch.channels_last if channels_last else torch.contiguous_format
    model = _Model(pooled_first(network), recipe, in_place=True)
    model.to(memory_format=form)
    x, y = map(torch.tensor, batches(network, recipe, images, labels))
    data = [(a.clone(memory_format=form), b) for a, b in zip(x, y, strict=True)]
    objective = _objective(recipe, model)
    objective = torch.compile(objective) if compiled else objective
    plain = recipe.optimizer in ("sgd", "sdlm")
    optimizer = _Descent(model, recipe.lr) if plain else _optimizer(recipe, model, fused=True)
    loop = _loop(recipe, objective, data, optimizer)

    def with_backend() -> float:
        torch.backends.mkldnn.enabled = onednn
        try:
            return loop()
        finally:
            torch.backends.mkldnn.enabled = True

    return with_backend


class _Descent:
    """SGD without `torch.optim`'s bookkeeping."""

    def __init__(self, model: nn.Module, rate: float) -> None:
        self.weights, self.rate = list(model.parameters()), rate

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        torch._foreach_add_(self.weights, [w.grad for w in self.weights], alpha=-self.rate)


def _optimizer(recipe: Recipe, model: nn.Module, **options: Any) -> torch.optim.Optimizer:
    options |= {"lr": recipe.lr, "weight_decay": recipe.weight_decay}
    if make := {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}.get(recipe.optimizer):
        return make(model.parameters(), **options)
    momentum = recipe.momentum if recipe.optimizer == "momentum" else 0
    return torch.optim.SGD(model.parameters(), momentum=momentum, **options)


def _objective(recipe: Recipe, model: nn.Module) -> Callable[[Tensor, Tensor], Tensor]:
    def loss(x: Tensor, y: Tensor) -> Tensor:
        if recipe.loss == "cross-entropy":
            return functional.cross_entropy(model(x), y)
        if recipe.head == "rbf":
            return functional.nll_loss(model(x), y) * -0.5
        return functional.mse_loss(model(x), y)

    return loss


def _loop(recipe: Recipe, objective: Callable[..., Tensor], data: list, optimizer: Any) -> Loop:
    turns, steps = cycle(data), 16 if recipe.batch_size == 1 else 4

    def loop() -> float:
        for _ in range(steps):
            optimizer.zero_grad()
            last = objective(*next(turns))
            last.backward()
            optimizer.step()
        last.item()  # waits for the device
        return steps * recipe.batch_size

    return loop
