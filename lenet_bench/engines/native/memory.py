"""Where things lie in a run's one block of float32 memory.

Maps lie channels-last: each position holds `pitch` floats, one lane a map, padded to whole
vectors. Images and the outputs of full layers lie map by map, padded at the end. A weight matrix
has one row for each float that its layer reads and one lane for each output. Padding weights are
zero and never move, so any finite value that a padding lane holds has no effect.
"""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenet_bench.engines.native.vectors import LINE, padded
from lenet_bench.networks.layers import Mask, Shape
from lenet_bench.recipes.layer_specs import Sides

Index = NDArray[np.int64]


def odd_lines(floats: int) -> int:
    """An odd number of cache lines keeps neighbours out of each other's cache sets."""
    return padded(floats, LINE) | LINE


class Place(NamedTuple):
    """An offset in memory. Sample s of a group has its copy `s × stride` further on."""

    offset: int
    stride: int = 0

    def plus(self, floats: int) -> "Place":
        return Place(self.offset + int(floats), self.stride)


@dataclass(frozen=True, eq=False)
class Layout:
    """Where each unit of a (maps, height, width) array lies."""

    index: Index
    size: int
    pitch: int
    """Floats from one position to the next."""

    @classmethod
    def map_by_map(cls, shape: Shape) -> "Layout":
        return cls(np.arange(prod(shape)).reshape(shape), padded(prod(shape)), 1)

    @classmethod
    def channels_last(cls, shape: Shape, lanes: Index | None = None) -> "Layout":
        lanes = np.arange(shape[0]) if lanes is None else lanes
        pitch = padded(int(lanes.max()) + 1)
        positions = pitch * np.arange(prod(shape[1:])).reshape(shape[1:])
        return cls(lanes[:, None, None] + positions, positions.size * pitch, pitch)

    @property
    def lanes(self) -> Index:
        return self.index[:, 0, 0]

    @property
    def positions(self) -> Index:
        return self.index[0]

    def corners(self, stride: Sides, output: Shape) -> Index:
        """Where the kernel or window of each of a layer's positions begins."""
        return self.positions[:: stride[0], :: stride[1]][: output[1], : output[2]]


@dataclass(frozen=True, eq=False)
class States:
    """A layer's outputs, for each sample of a group."""

    layout: Layout
    value: Place
    gradient: Place
    """The loss's first derivative or, in SDLM's pass, its second."""
    learns: bool
    """False below the first trained layer, where nothing needs a gradient."""


@dataclass(frozen=True, eq=False)
class Parameter:
    """One named array of weights, with the optimizer's arrays in the same layout."""

    index: Index
    """Each weight's offset, in the shape that the array has outside this engine."""
    mask: Mask
    size: int
    trained: bool
    value: Place
    gradient: Place
    steps: Place
    """Multiplies each update: 1 / (μ + h) under SDLM, else 1; and 0 where there is no weight."""
    first_moment: Place
    second_moment: Place


class Memory:
    """Hands out places for groups of up to `capacity` samples, then makes the blocks."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.parameters: dict[str, Parameter] = {}
        self.starts = [0]
        """Where each array starts, and last where the block ends."""
        self._contents: list[tuple[Place, Index, NDArray]] = []

    def reserve(self, floats: int, per_sample: bool = False) -> Place:
        stride = odd_lines(floats)
        place = Place(self.starts[-1], stride if per_sample else 0)
        self.starts.append(place.offset + stride * (self.capacity if per_sample else 1))
        if self.starts[-1] - place.offset >= 2**31:  # tables of offsets have 32 bits
            raise MemoryError("a layer's states take over 8 GiB; use a smaller batch_size")
        return place

    def fill(self, place: Place, index: Index, values: ArrayLike) -> None:
        """Have every block start with `values` at `index`, in each sample's copy."""
        self._contents.append((place, index.ravel(), np.ravel(values)))

    def constants(self, values: ArrayLike) -> Place:
        place = self.reserve(np.size(values))
        self.fill(place, np.arange(np.size(values)), values)
        return place

    def states(self, layout: Layout, learns: bool) -> States:
        value, gradient = (self.reserve(layout.size, per_sample=True) for _ in range(2))
        return States(layout, value, gradient, learns)

    def parameter(
        self, name: str, index: Index, size: int, mask: Mask | None = None, trained: bool = True
    ) -> Parameter:
        mask = np.ones(index.shape, bool) if mask is None else mask
        places = [self.reserve(size) for _ in range(5)]
        self.parameters[name] = Parameter(index, mask, size, trained, *places)
        return self.parameters[name]

    def block(self) -> NDArray[np.float32]:
        """Fresh memory for one run, aligned to a cache line."""
        raw = np.zeros(self.starts[-1] + LINE, np.float32)
        block = raw[-raw.ctypes.data // raw.itemsize % LINE :]
        for (offset, stride), index, values in self._contents:
            copies = block[offset:][: stride * self.capacity or None]
            copies.reshape(self.capacity if stride else 1, -1)[:, index] = values
        return block
