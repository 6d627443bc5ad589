"""Layer specs: shapes, wiring and counts, with no arithmetic of their own.

A shape is (maps, height, width), and a plain vector of n units is (n, 1, 1). Weights are named
`<layer>.<part>` and laid out as PyTorch lays them out. A weight that a table leaves unconnected
is stored as a zero and stays zero.
"""

from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, int, int]
Mask = NDArray[np.bool_]
Weights = dict[str, NDArray[np.float32]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer:
    """What all layers share. `activation` is applied to the layer's output."""

    name: str
    input: Shape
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
    """`weight` is (maps, input maps, kernel, kernel); `bias` is (maps,) or the output's shape."""

    kernel: int
    stride: int
    padding: int
    padding_value: float
    table: Mask
    """(maps, input maps): which kernels exist."""
    per_unit_bias: bool

    @property
    def mask(self) -> Mask:
        return np.tile(self.table[:, :, None, None], (1, 1, self.kernel, self.kernel))

    @property
    def bias_shape(self) -> tuple[int, ...]:
        return self.output if self.per_unit_bias else self.output[:1]

    @property
    def parameters(self) -> int:
        return int(self.table.sum()) * self.kernel**2 + prod(self.bias_shape)

    @property
    def connections(self) -> int:
        return int(self.table.sum()) * self.kernel**2 * prod(self.output[1:]) + self.units


@dataclass(frozen=True, eq=False, kw_only=True)
class Dense(Layer):
    """`weight` is (units, padded inputs), both flattened map by map; `bias` is (units,).

    With `wiring` it is a locally connected layer: unshared weights on a part of the input.
    """

    padding: int = 0
    padding_value: float = 0.0
    wiring: Mask | None = None

    @property
    def inputs(self) -> int:
        maps, height, width = self.input
        return maps * (height + 2 * self.padding) * (width + 2 * self.padding)

    @property
    def mask(self) -> Mask:
        return np.ones((self.units, self.inputs), bool) if self.wiring is None else self.wiring

    @property
    def bias_shape(self) -> tuple[int, ...]:
        return (self.units,)

    @property
    def parameters(self) -> int:
        weights = self.units * self.inputs if self.wiring is None else int(self.wiring.sum())
        return weights + self.units

    @property
    def connections(self) -> int:
        return self.parameters


@dataclass(frozen=True, eq=False, kw_only=True)
class Pooling(Layer):
    """Sums up each `size` × `size` window. Rows and columns that fill no window are dropped.

    Output map m reads input map m // `copies`. Only `subsample` has weights: `weight` and `bias`,
    both (maps,).
    """

    kind: str
    size: int = 2
    stride: int = 2

    @property
    def copies(self) -> int:
        return self.output[0] // self.input[0]

    @property
    def parameters(self) -> int:
        return 2 * self.output[0] if self.kind == "subsample" else 0

    @property
    def connections(self) -> int:
        return (self.size**2 + 1) * self.units if self.kind == "subsample" else 0


@dataclass(frozen=True, eq=False, kw_only=True)
class BatchNorm(Layer):
    """`weight` and `bias` are trained, `mean` and `variance` are running averages; all (maps,).

    The running variance takes the unbiased estimate, or zero from a single value.
    """

    EPSILON = 1e-5
    MOMENTUM = 0.1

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
