"""The layers as functions over a leading run axis.

States are (runs, examples, maps, height, width), and every weight has the run axis first. No
function mixes runs, and none reads a value back from the device.
"""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet_bench.engines.protocol import LEAKY_SLOPE, SCALED_TANH
from lenet_bench.engines.torch.user_code import called
from lenet_bench.networks.layers import (
    RBF,
    BatchNorm,
    Convolution,
    Dense,
    Dropout,
    Layer,
    Merge,
    Pooling,
)

Parts = Mapping[str, Any]
"""One layer's weights, by the part of their name after the dot, and its `layer_functions`."""

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "scaled-tanh": lambda a: SCALED_TANH[0] * torch.tanh(SCALED_TANH[1] * a),
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
    "relu6": F.relu6,
    "leaky-relu": lambda a: F.leaky_relu(a, LEAKY_SLOPE),
    "elu": F.elu,
    "gelu": F.gelu,
    "silu": F.silu,
    "none": lambda a: a,
}
_POOLINGS: dict[str, Callable[..., Tensor]] = {
    "max": F.max_pool2d,
    "average": F.avg_pool2d,
    "subsample": F.avg_pool2d,
}


def merged(layer: Layer, sources: list[Tensor]) -> Tensor:
    """A layer's one input, from the states of its sources."""
    first, *others = sources
    if isinstance(layer, Merge) and layer.kind == "join":
        return _as_output(layer, torch.cat([x.flatten(2) for x in sources], 2), first)
    return sum(others, first)


def weighted_sums(
    layer: Layer, parts: Parts, x: Tensor, training: bool = False, kept: Tensor | None = None
) -> Tensor:
    """The layer's output before its activation.

    `kept` is what dropout multiplies its inputs by in training; without it, PyTorch draws that.
    """
    match layer:
        case Convolution():
            return _convolve(layer, parts, _padded(layer, x))
        case Dense():
            inputs = _padded(layer, x).flatten(2)
            # Weights on the left, so that their gradient comes out in their own layout.
            factors = parts["weight"], inputs.transpose(1, 2)
            if layer.biased:
                sums = torch.baddbmm(parts["bias"].unsqueeze(2), *factors)
            else:
                sums = torch.bmm(*factors)
            return _as_output(layer, sums.transpose(1, 2), x)
        case Pooling(kind="subsample"):
            sums = pool(layer, parts, copied(layer, x))
            return torch.addcmul(per_map(parts["bias"]), per_map(parts["weight"]), sums)
        case Pooling():
            return pool(layer, parts, copied(layer, x))
        case BatchNorm():
            standard = standardised(layer, parts, x, training)
            return torch.addcmul(per_map(parts["bias"]), per_map(parts["weight"]), standard)
        case Dropout() if kept is not None:
            return x * kept
        case Dropout(whole_maps=True):
            return F.dropout2d(x.flatten(0, 1), layer.rate, training).view_as(x)
        case Dropout():
            return F.dropout(x, layer.rate, training)
        case Merge():
            return x
        case RBF():
            return _as_output(layer, offsets(parts, x).square().sum(3), x)
    raise TypeError(f"no function for {type(layer).__name__}")


def activate(layer: Layer, parts: Parts, a: Tensor) -> Tensor:
    if "activation" in parts:
        return called(parts["activation"], f'activation "{layer.activation}"', layer.output, a)
    return _ACTIVATIONS[layer.activation](a)


def scores_of(head: Layer, outputs: Tensor) -> Tensor:
    """(runs, examples, classes), of which the largest wins."""
    return -outputs.flatten(2) if isinstance(head, RBF) else outputs.flatten(2)


def pool(layer: Pooling, parts: Parts, x: Tensor) -> Tensor:
    """Subsampling's coefficient and bias come after this sum."""
    if "pooling" in parts:
        return called(parts["pooling"], f'pooling "{layer.kind}"', layer.output, x)
    windows = layer.size, layer.stride, layer.padding
    pooled = _as_output(layer, _POOLINGS[layer.kind](x.flatten(0, 1), *windows), x)
    # Not by divisor_override, which ONNX's exporter drops in silence.
    return pooled * prod(layer.size) if layer.kind == "subsample" else pooled


def copied(layer: Pooling, x: Tensor) -> Tensor:
    return x if layer.copies == 1 else x.repeat_interleave(layer.copies, dim=2)


def standardised(layer: BatchNorm, parts: Parts, x: Tensor, training: bool = False) -> Tensor:
    """In training by the batch's own statistics, which then move the running ones."""
    variance, mean = parts["variance"], parts["mean"]
    if training:
        variance, mean = torch.var_mean(x, (1, 3, 4), correction=0)
        count = x.shape[1] * x.shape[3] * x.shape[4]
        parts["mean"].lerp_(mean.detach(), layer.momentum)
        parts["variance"].lerp_(variance.detach() * (count / max(count - 1, 1)), layer.momentum)
    return (x - per_map(mean)) * per_map(torch.rsqrt(variance + layer.epsilon))


def offsets(parts: Parts, x: Tensor) -> Tensor:
    """Equation 7's x_j − w_ij, as (runs, examples, classes, inputs)."""
    return x.flatten(2).unsqueeze(2) - parts["prototypes"].unsqueeze(1)


def per_map(values: Tensor) -> Tensor:
    """(runs, maps), shaped to broadcast over states."""
    return values.view(values.shape[0], 1, -1, 1, 1)


def _as_output(layer: Layer, values: Tensor, x: Tensor) -> Tensor:
    """Not by `unflatten`, at which ONNX's older exporter fixes the size of the batch."""
    return values.reshape(x.shape[0], -1, *layer.output)


def _padded(layer: Convolution | Dense, x: Tensor) -> Tensor:
    rows, columns = layer.padding
    border = columns, columns, rows, rows
    return F.pad(x, border, value=layer.padding_value) if rows or columns else x


def _convolve(layer: Convolution, parts: Parts, x: Tensor) -> Tensor:
    runs, examples = x.shape[:2]
    weight, bias = parts["weight"], parts["bias"] if layer.biased else None
    if runs == 1:
        shared = None if bias is None or layer.per_unit_bias else bias.squeeze(0)
        steps = layer.stride, 0, layer.dilation, layer.groups
        sums = F.conv2d(x.squeeze(0), weight.squeeze(0), shared, *steps).unsqueeze(0)
        return sums + bias if bias is not None and layer.per_unit_bias else sums
    # CUDA unfolds with one kernel for each image, so all maps go as the channels of one image.
    patches = F.unfold(x.flatten(0, 2).unsqueeze(0), layer.kernel, layer.dilation, 0, layer.stride)
    patches = patches.view(runs, examples, layer.groups, -1, patches.shape[2])
    kernels = weight.flatten(2).unflatten(1, (layer.groups, -1)).unsqueeze(1)
    sums = _as_output(layer, kernels @ patches, x)
    if bias is None:
        return sums
    return sums + (bias.unsqueeze(1) if layer.per_unit_bias else per_map(bias))
