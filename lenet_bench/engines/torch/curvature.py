"""The diagonal Gauss-Newton curvature of LeCun et al. 1998, appendix C, equations 23 to 27.

It is back-propagation with every weight, input and slope squared, so autograd does the work:
differentiating a weighted sum at squared weights and inputs gives both equation 25 and the sum in
equation 27. `d2` is the loss's second derivative in the states at hand.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from math import ceil

import torch
from torch import Tensor

from lenet_bench.engines.torch import layers
from lenet_bench.engines.torch.layers import Parts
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
)
from lenet_bench.recipes.recipe import Recipe

# A plugin's pooling windows may overlap. Outputs this far apart are taken to share no input,
# which holds for windows up to twice as wide.
_APART = 4


@torch.no_grad()
def summed_curvature(
    network: Network, recipe: Recipe, weights: Mapping[str, Parts], x: Tensor, labels: Tensor
) -> dict[str, Tensor]:
    """Each weight's h, summed over the examples."""
    visited = []
    for layer in network.layers:
        a = layers.weighted_sums(layer, weights[layer.name], x)
        visited.append((layer, x, a))
        x = layers.activate(layer, weights[layer.name], a)

    curvature: dict[str, Tensor] = {}
    d2 = torch.full_like(x, recipe.loss_scale)
    if recipe.loss == "cross-entropy":
        p = layers.scores_of(network.layers[-1], x).softmax(2).view_as(x)
        d2 = d2 * p * (1 - p)
    elif recipe.loss not in ("mse", "map"):
        raise NotImplementedError(f"curvature of loss {recipe.loss}")
    for layer, x, a in reversed(visited):
        if isinstance(layer, RBF) and recipe.loss != "cross-entropy":
            d2, parts = _from_equation_8(layer, recipe.loss_scale, x, labels)
        else:
            d2 = _squared_slopes(partial(layers.activate, layer, weights[layer.name]), a, d2)
            d2, parts = _through(layer, weights[layer.name], x, d2)
        curvature |= {f"{layer.name}.{part}": h for part, h in parts.items()}
    return curvature


def _from_equation_8(layer: RBF, scale: float, x: Tensor, labels: Tensor) -> tuple[Tensor, Parts]:
    classes = torch.arange(layer.units, device=x.device)
    counts = (labels.unsqueeze(2) == classes).sum(1).to(x.dtype)
    prototypes = scale * counts.unsqueeze(2).expand(-1, -1, x[0, 0].numel())
    return torch.full_like(x, scale), {"prototypes": prototypes}


def _through(layer: Layer, parts: Parts, x: Tensor, d2: Tensor) -> tuple[Tensor, Parts]:
    """From `d2` in the layer's weighted sums, `d2` in its inputs and h of its weights."""
    match layer:
        case Convolution() | Dense():
            return _squared_sums(replace(layer, padding_value=layer.padding_value**2), parts, x, d2)
        case Pooling(kind="subsample"):
            return _squared_sums(layer, parts, x, d2)
        case Pooling():
            copies = layers.copied(layer, x)
            overlaps = (ceil(a / b) for a, b in zip(layer.size, layer.stride, strict=True))
            step = _APART if "pooling" in parts else max(overlaps)
            below = torch.zeros_like(copies)
            for row, column in product(range(step), repeat=2):
                some = torch.zeros_like(d2)
                some[..., row::step, column::step] = 1
                below += _squared_slopes(partial(layers.pool, layer, parts), copies, d2, some)
            return below.unflatten(2, (-1, layer.copies)).sum(3), {}
        case BatchNorm():
            inputs = layers.standardised(layer, parts, x).square()
            gain = parts["weight"].square() / (parts["variance"] + layer.epsilon)
            h = {"weight": (d2 * inputs).sum((1, 3, 4)), "bias": d2.sum((1, 3, 4))}
            return d2 * layers.per_map(gain), h
        case RBF():
            terms = d2.flatten(3) * (2 * layers.offsets(parts, x)).square()
            return terms.sum(2).view_as(x), {"prototypes": terms.sum(1)}
        case Dropout() | Merge(sources=[_]):
            return d2, {}
    raise NotImplementedError(f"curvature of {type(layer).__name__}")


@torch.enable_grad()
def _squared_sums(layer: Layer, parts: Parts, x: Tensor, d2: Tensor) -> tuple[Tensor, Parts]:
    names = [name for name in ("weight", "bias") if name in parts]
    x, *own = (v.detach().square().requires_grad_() for v in (x, *(parts[n] for n in names)))
    sums = layers.weighted_sums(layer, dict(zip(names, own, strict=True)), x)
    below, *h = torch.autograd.grad(sums, (x, *own), d2)
    return below, dict(zip(names, h, strict=True))


@torch.enable_grad()
def _squared_slopes(
    function: Callable[[Tensor], Tensor], x: Tensor, d2: Tensor, outputs: Tensor | None = None
) -> Tensor:
    """`d2` times the squared slope, where each input reaches at most one of the `outputs`."""
    outputs = torch.ones_like(d2) if outputs is None else outputs
    x = x.detach().requires_grad_()
    y = function(x)
    (slope,) = torch.autograd.grad(y, x, outputs, retain_graph=True)
    (sloped,) = torch.autograd.grad(y, x, outputs * d2)
    return slope * sloped
