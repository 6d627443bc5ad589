"""A network layer by layer, in the terms of the papers' tables."""

from typing import Any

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
    UserModule,
)
from lenet_bench.recipes.layer_specs import sides_text


def describe_layers(network: Network) -> list[dict[str, Any]]:
    """One row of plain values for each layer. Its wiring names any source but the row above."""
    above = [IMAGE, *(layer.name for layer in network.layers)]
    return [
        {
            "name": layer.name,
            "shape": list(layer.output),
            "wiring": _wiring(layer) + _from(layer, previous),
            "activation": layer.activation,
            "units": layer.units,
            "parameters": layer.parameters,
            "connections": layer.connections,
        }
        for layer, previous in zip(network.layers, above, strict=False)
    ]


def _from(layer: Layer, previous: str) -> str:
    first, *others = layer.sources
    return "" if others or first == previous else f", from {first}"


def _window(layer: Convolution | Pooling) -> str:
    return "{}×{}".format(*layer.kernel if isinstance(layer, Convolution) else layer.size)


def _wiring(layer: Layer) -> str:
    match layer:
        case Convolution():
            parts = [_window(layer)]
            for name, sides in ("stride", layer.stride), ("dilation", layer.dilation):
                parts += [f"{name} {sides_text(sides, '×')}"] * (sides != (1, 1))
            if layer.groups > 1:
                parts.append(f"{layer.groups} groups")
            if not layer.table.all():
                parts.append(f"{layer.table.sum()} of {layer.table.size} kernels")
            if any(layer.padding):
                parts.append(f"padded with {layer.padding_value:g}")
            if layer.per_unit_bias:
                parts.append("per-unit biases")
            return ", ".join(parts + ["no bias"] * (not layer.biased))
        case Dense(biased=False):
            return "full, no bias"
        case Dense():
            return "full" if layer.wiring is None else "local, unshared"
        case Pooling():
            stride = f", stride {sides_text(layer.stride, '×')}" * (layer.stride != layer.size)
            return f"{_window(layer)} {layer.kind}{stride}{', padded' * any(layer.padding)}"
        case Merge(sources=[_]):
            return "activation alone"
        case Merge():
            verb = {"add": "sum", "join": "concatenation"}[layer.kind]
            return f"{verb} of {', '.join(layer.sources)}"
        case BatchNorm():
            return "batch normalisation"
        case Dropout():
            return f"dropout {layer.rate:g}{' of whole maps' if layer.whole_maps else ''}"
        case RBF():
            return f"RBF, {'learned' if layer.learned else 'fixed'} prototypes"
        case UserModule():
            return "your own module"
    raise NotImplementedError(f"wiring of {type(layer).__name__}")


def shape_text(shape: list[int]) -> str:
    """`6@28×28`, as the papers write it, or a bare count for a vector."""
    return str(shape[0]) if shape[1:] == [1, 1] else "{}@{}×{}".format(*shape)
