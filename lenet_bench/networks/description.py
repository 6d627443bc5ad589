"""A network layer by layer, in the terms of the papers' tables."""

from typing import Any

from lenet_bench.networks.layers import (
    RBF,
    BatchNorm,
    Convolution,
    Dense,
    Dropout,
    Layer,
    Network,
    Pooling,
    UserModule,
)


def describe_layers(network: Network) -> list[dict[str, Any]]:
    """One row of plain values for each layer."""
    return [
        {
            "name": layer.name,
            "shape": list(layer.output),
            "wiring": _wiring(layer),
            "activation": layer.activation,
            "units": layer.units,
            "parameters": layer.parameters,
            "connections": layer.connections,
        }
        for layer in network.layers
    ]


def _wiring(layer: Layer) -> str:
    match layer:
        case Convolution():
            parts = [f"{layer.kernel}×{layer.kernel}"]
            if layer.stride > 1:
                parts.append(f"stride {layer.stride}")
            if not layer.table.all():
                parts.append(f"{layer.table.sum()} of {layer.table.size} kernels")
            if layer.padding:
                parts.append(f"padded with {layer.padding_value:g}")
            if layer.per_unit_bias:
                parts.append("per-unit biases")
            return ", ".join(parts)
        case Dense():
            return "full" if layer.wiring is None else "local, unshared"
        case Pooling():
            stride = f", stride {layer.stride}" if layer.stride != layer.size else ""
            return f"{layer.size}×{layer.size} {layer.kind}{stride}"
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
