"""The architectures as data, under the layer names that their papers use."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from lenet_bench.networks.layers import OUTPUT
from lenet_bench.recipes.layer_specs import ConnectionTable, LayerSpec, Specs, each_layer
from lenet_bench.recipes.recipe import Recipe


@dataclass(frozen=True)
class Architecture:
    plane: int | None
    """The side of the input; None takes the images as they come."""
    layers: Specs = ()


def architecture_of(recipe: Recipe) -> Architecture:
    """The recipe's input and hidden layers, before `width` and `kernel`.

    A plugin's module has no layers that we know of.
    """
    if recipe.architecture == "mlp":
        hidden = (_full(f"F{i}", units) for i, units in enumerate(recipe.hidden, 1))
        named = Architecture(None, tuple(hidden))
    elif recipe.architecture in ARCHITECTURES:
        named = ARCHITECTURES[recipe.architecture]
    else:
        return Architecture(None)
    if not recipe.layers:
        return named
    layers = numbered(recipe.layer_specs(), recipe.head == "none")
    return Architecture(recipe.image_size or named.plane, layers)


@lru_cache(maxsize=1024)
def numbered(specs: Specs, headless: bool) -> Specs:
    """C1, S2 and so on. Weights are drawn by name, so the other layers are not counted with these.

    If the network is `headless`, its last convolution or full layer is its output layer.
    """
    letters, counts = {"conv": "C", "pool": "S", "full": "F"}, Counter[str]()

    def with_name(spec: LayerSpec) -> LayerSpec:
        counted = spec.word if spec.branches else ""
        if not (spec.numbered or counted):
            return spec
        counts[counted] += 1
        return replace(spec, name=f"{counted or letters[spec.word]}{counts[counted]}")

    named = list(each_layer(specs, with_name))
    if headless and (weighted := [at for at, spec in enumerate(named) if spec.count]):
        last = named[weighted[-1]]
        named[weighted[-1]] = replace(last, name=OUTPUT, activation=last.activation or "none")
    return tuple(named)


def _halved(
    name: str, pool: str, maps: int, size: int = 5, copies: int = 1, padding: int = 0, **more: Any
) -> tuple[LayerSpec, LayerSpec]:
    """A convolution and the halving of its maps, by pooling or by stride."""
    return (
        LayerSpec("conv", maps, (size, size), (padding, padding), name=name, **more),
        LayerSpec("pool", size=(2, 2), stride=(2, 2), name=pool, copies=copies),
    )


def _full(name: str, units: int, table: ConnectionTable | None = None) -> LayerSpec:
    return LayerSpec("full", units, dense=True, name=name, table=table)


def _run(first: int, count: int, maps: int) -> tuple[int, ...]:
    return tuple((first + step) % maps for step in range(count))


# The 1989 paper says 8 of 12 maps and not which: these are Karpathy's blocks.
H2_TABLE: ConnectionTable = tuple(_run(4 * (m // 4), 8, 12) for m in range(12))

# Table 1 of the 1990 paper: the same pattern on each pair of H2 maps.
LENET1_TABLE: ConnectionTable = tuple(
    tuple(pair + m for m in maps)
    for pair in (0, 2)
    for maps in ((0,), (0, 1), (0, 1), (1,), (0, 1), (0, 1))
)

# Table I of the 1998 paper: runs of three, runs of four, split fours, then all six.
TABLE_I: ConnectionTable = (
    *(_run(m, 3, 6) for m in range(6)),
    *(_run(m, 4, 6) for m in range(6)),
    *(_run(m, 2, 6) + _run(m + 3, 2, 6) for m in range(3)),
    _run(0, 6, 6),
)

# Both are guesses, fitted to the paper's totals of 17,000 parameters and 260,000 connections.
LENET4_C3_TABLE: ConnectionTable = tuple(_run(m, 4 if m < 12 else 3, 8) for m in range(16))
LENET4_F5_TABLE: ConnectionTable = tuple(
    _run(unit, 5 if unit < 80 else 4, 16) for unit in range(120)
)

_NET3_H1 = _halved("H1", "P1", 1, 3, padding=1, shared=False)
_NET3_H2 = _halved("H2", "P2", 1, padding=2, shared=False)
_NET4_H1 = _halved("H1", "P1", 2, 3, padding=1)

ARCHITECTURES = {
    "net1": Architecture(16),
    "net2": Architecture(16, (_full("H1", 12),)),
    "net3": Architecture(16, _NET3_H1 + _NET3_H2),
    "net4": Architecture(16, _NET4_H1 + _NET3_H2),
    "net5": Architecture(16, _NET4_H1 + _halved("H2", "P2", 4, padding=2)),
    "lenet1989": Architecture(
        16,
        (
            *_halved("H1", "P1", 12, padding=2),
            *_halved("H2", "P2", 12, padding=2, table=H2_TABLE),
            _full("H3", 30),
        ),
    ),
    "lenet1": Architecture(
        28, _halved("H1", "H2", 4) + _halved("H3", "H4", 12, table=LENET1_TABLE)
    ),
    "lenet4": Architecture(
        32,
        (
            *_halved("C1", "S2", 4, copies=2),
            *_halved("C3", "S4", 16, table=LENET4_C3_TABLE),
            _full("F5", 120, LENET4_F5_TABLE),
        ),
    ),
    "lenet5": Architecture(
        32,
        (
            *_halved("C1", "S2", 6),
            *_halved("C3", "S4", 16, table=TABLE_I),
            _full("C5", 120),  # its 5×5 kernels cover its whole input
            _full("F6", 84),
        ),
    ),
    "caffe": Architecture(
        28, (*_halved("conv1", "pool1", 20), *_halved("conv2", "pool2", 50), _full("ip1", 500))
    ),
    "simard": Architecture(
        29, (*_halved("C1", "P1", 5), *_halved("C2", "P2", 50), _full("F3", 100))
    ),
}
