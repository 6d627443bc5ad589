"""Layer specs: shapes, wiring and counts, with no arithmetic of their own.

A shape is (maps, height, width), and a plain vector of n units is (n, 1, 1). Weights are named
`<layer>.<part>` and laid out as PyTorch lays them out. A weight that a table leaves unconnected
is stored as a zero and stays zero.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from lenet_bench.recipes.layer_specs import NORM_EPSILON, NORM_MOMENTUM, Sides

Shape = tuple[int, int, int]
Mask = NDArray[np.bool_]
Weights = dict[str, NDArray[np.float32]]
States = TypeVar("States")

IMAGE, OUTPUT = "input", "output"
"""The names of the image, as a source, and of the layer that has one map or unit for each class."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer:
    """What all layers share. `activation` is applied to the layer's output."""

    name: str
    sources: tuple[str, ...] = (IMAGE,)
    """The layers whose outputs it reads. Only a `Merge` has several."""
    input: Shape
    """Of the first source."""
    output: Shape
    activation: str = "none"

    @property
    def units(self) -> int:
        return prod(self.output)

    @property
    def parameters(self) -> int:
        """Free, trainable parameters."""
        return 0

    @property
    def connections(self) -> int:
        """Weighted connections, with one for each unit's bias, as the papers count them."""
        return 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(Layer):
    """`weight` is (maps, input maps of a group, *kernel); `bias` is (maps,) or the output's shape.

    The maps and the input maps each fall into `groups` equal runs, and a run reads only its like.
    """

    kernel: Sides
    stride: Sides
    padding: Sides
    padding_value: float
    dilation: Sides
    groups: int
    table: Mask
    """(maps, input maps of a group): which kernels exist."""
    biased: bool
    per_unit_bias: bool

    @property
    def mask(self) -> Mask:
        return np.tile(self.table[:, :, None, None], (1, 1, *self.kernel))

    @property
    def bias_shape(self) -> tuple[int, ...]:
        return self.output if self.per_unit_bias else self.output[:1]

    @property
    def parameters(self) -> int:
        return int(self.table.sum()) * prod(self.kernel) + self.biased * prod(self.bias_shape)

    @property
    def connections(self) -> int:
        weights = int(self.table.sum()) * prod(self.kernel)
        return weights * prod(self.output[1:]) + self.biased * self.units


@dataclass(frozen=True, eq=False, kw_only=True)
class Dense(Layer):
    """`weight` is (units, padded inputs), both flattened map by map; `bias` is (units,).

    With `wiring` it is a locally connected layer: unshared weights on a part of the input.
    """

    padding: Sides = (0, 0)
    padding_value: float = 0.0
    wiring: Mask | None = None
    biased: bool = True

    @property
    def inputs(self) -> int:
        maps, height, width = self.input
        return maps * (height + 2 * self.padding[0]) * (width + 2 * self.padding[1])

    @property
    def mask(self) -> Mask:
        return np.ones((self.units, self.inputs), bool) if self.wiring is None else self.wiring

    @property
    def bias_shape(self) -> tuple[int, ...]:
        return (self.units,)

    @property
    def parameters(self) -> int:
        weights = self.units * self.inputs if self.wiring is None else int(self.wiring.sum())
        return weights + self.biased * self.units

    @property
    def connections(self) -> int:
        return self.parameters


@dataclass(frozen=True, eq=False, kw_only=True)
class Pooling(Layer):
    """Sums up each window. Rows and columns that fill no window are dropped.

    Padding never wins a maximum, and counts as zeros in a mean or a sum.
    Output map m reads input map m // `copies`. Only `subsample` has weights: `weight` and `bias`,
    both (maps,).
    """

    kind: str
    size: Sides
    stride: Sides
    padding: Sides

    @property
    def copies(self) -> int:
        return self.output[0] // self.input[0]

    @property
    def parameters(self) -> int:
        return 2 * self.output[0] if self.kind == "subsample" else 0

    @property
    def connections(self) -> int:
        return (prod(self.size) + 1) * self.units if self.kind == "subsample" else 0


@dataclass(frozen=True, eq=False, kw_only=True)
class BatchNorm(Layer):
    """`weight` and `bias` are trained, `mean` and `variance` are running averages; all (maps,).

    The running variance takes the unbiased estimate, or zero from a single value.
    """

    epsilon: float = NORM_EPSILON
    momentum: float = NORM_MOMENTUM

    @property
    def parameters(self) -> int:
        return 2 * self.output[0]


@dataclass(frozen=True, eq=False, kw_only=True)
class Dropout(Layer):
    """In training, zeroes each unit whose noise is below `rate` and scales up the others."""

    rate: float
    whole_maps: bool = False
    first_element: int = 0
    """Where this layer's noise starts, after that of the dropout below it."""

    @property
    def elements(self) -> NDArray[np.int64]:
        """Which element of an example's noise each unit reads, in the layer's shape."""
        shape = (self.output[0], 1, 1) if self.whole_maps else self.output
        drawn = self.first_element + np.arange(prod(shape), dtype=np.int64).reshape(shape)
        return np.broadcast_to(drawn, self.output)


@dataclass(frozen=True, eq=False, kw_only=True)
class Merge(Layer):
    """`add` sums its sources, so with one source it only applies its activation.

    `join` stacks their maps. If those differ in size it flattens them first, and gives a vector.
    """

    kind: str


@dataclass(frozen=True, eq=False, kw_only=True)
class RBF(Layer):
    """Equation 7: squared distances to `prototypes`, which is (classes, flattened inputs)."""

    learned: bool

    @property
    def parameters(self) -> int:
        return self.connections if self.learned else 0

    @property
    def connections(self) -> int:
        return self.units * prod(self.input)


@dataclass(frozen=True, eq=False, kw_only=True)
class UserModule(Layer):
    """A plugin's whole `nn.Module`, named for its architecture. It draws its own weights."""


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Layer, ...]
    """Each comes after its sources, and the last gives the scores."""

    def forward(self, image: States, step: Callable[[Layer, list[States]], States]) -> States:
        """The last layer's states, where `step` makes a layer's from those of its sources."""
        states = {IMAGE: image}
        last_readers = {source: layer for layer in self.layers for source in layer.sources}
        for layer in self.layers:
            states[layer.name] = step(layer, [states[source] for source in layer.sources])
            states = {k: x for k, x in states.items() if last_readers.get(k) is not layer}
        return states[self.layers[-1].name]

    @property
    def input(self) -> Shape:
        return self.layers[0].input

    @property
    def classes(self) -> int:
        return self.layers[-1].units

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @property
    def connections(self) -> int:
        """Also the multiply-adds of one forward pass."""
        return sum(layer.connections for layer in self.layers)
