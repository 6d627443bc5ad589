"""Convolutions and full layers, as tables of offsets for the one matrix product."""

from collections import defaultdict
from collections.abc import Callable
from itertools import product
from math import prod

import numpy as np

from lenet_bench.engines.native import layer_kernels as kernels
from lenet_bench.engines.native.memory import (
    Index,
    Layout,
    Memory,
    Parameter,
    Place,
    States,
    odd_lines,
)
from lenet_bench.engines.native.nodes import Node
from lenet_bench.engines.native.program import Writer, table
from lenet_bench.engines.native.vectors import LANES, LINE, padded
from lenet_bench.networks.layers import Convolution, Dense


class WeightedNode(Node):
    """A node with a (rows, width) weight matrix."""

    weight: Parameter

    def __init__(self, memory: Memory, x: States, y: States, rows: int, width: int) -> None:
        super().__init__(x, y)
        self.rows, self.width = rows, width
        self.pitch = odd_lines(rows)
        """Of the transposed weights, which have a row for each output."""
        self.transposed = memory.reserve(self.pitch * width)
        self.x_squared = memory.reserve(x.layout.size, per_sample=True)

    def prepare(self, code: Writer) -> None:
        if self.x.learns:
            w, wt = self.weight.value, self.transposed
            code.once(
                kernels.transpose,
                y=wt,
                x=w,
                rows=self.rows,
                columns=self.width,
                y_pitch=self.pitch,
                x_pitch=self.width,
            )
            if code.squared:
                code.once(kernels.multiply, y=wt, a=wt, b=wt, size=self.pitch * self.width)

    def inputs_for_gradient(self, code: Writer) -> Place:
        if not code.squared:
            return self.x.value
        x = self.x.value
        code.each(kernels.multiply, y=self.x_squared, a=x, b=x, size=self.x.layout.size)
        return self.x_squared


class Bias:
    """A layer's biases, or zeros if it has none."""

    def __init__(self, memory: Memory, layer: Convolution | Dense, index: Index, size: int) -> None:
        self.size = size
        self.trained = memory.parameter(f"{layer.name}.bias", index, size) if layer.biased else None
        self.value = self.trained.value if self.trained else memory.reserve(size)

    def backward(self, call: Callable[..., None], dy: Place, rows: int, stride: int) -> None:
        if self.trained:
            gradient = self.trained.gradient
            call(kernels.add_rows, y=gradient, x=dy, rows=rows, stride=stride, width=self.size)


class ConvolutionNode(WeightedNode):
    """The weights have a row for each (kernel row, kernel column, input lane).

    Each kernel row's are padded to whole vectors, its `span`. The columns that dilation leaps over
    have rows too, and weights between different groups are zeros.
    """

    packs = True
    """Whether the input's padding lanes are left out of those rows."""
    lanewise = False

    def __init__(self, memory: Memory, layer: Convolution, x: States, y: States) -> None:
        maps, (down, across) = np.arange(layer.output[0]), _kernel_reach(layer)
        lanes = x.layout.lanes if x.learns else np.arange(layer.input[0])
        self.packed_pitch = int(lanes.max()) + 1 if self.packs else x.layout.pitch
        self.span = padded((int(across[-1]) + 1) * self.packed_pitch)
        super().__init__(memory, x, y, len(down) * self.span, y.layout.pitch)
        self.layer = layer
        source, row, column = np.ix_(lanes, np.arange(len(down)), across)
        rows = self.width * (row * self.span + column * self.packed_pitch + source)
        groups = rows.reshape(layer.groups, -1, *layer.kernel)
        index = maps[:, None, None, None] + groups.repeat(len(maps) // layer.groups, axis=0)
        size = self.rows * self.width
        self.weight = memory.parameter(f"{layer.name}.weight", index, size, layer.mask)
        self.bias = _map_biases(memory, layer, y)
        # A tap is one weight of a kernel: where it reads x, from a corner, and its row of weights.
        self.taps = x.layout.index[:, down[:, None], across].swapaxes(0, 1)
        self.tap_rows = rows.swapaxes(0, 1)
        self.corners = x.layout.corners(layer.stride, layer.output)
        self.packed_dx = memory.reserve(x.layout.size + LANES)

    def forward(self, code: Writer) -> None:
        positions = self.y.layout.positions
        code.product(
            out=(self.y.value, positions),
            base=(self.bias.value, positions if self.layer.per_unit_bias else 0),
            a=(self.x.value, self.corners, self.taps),
            b=(self.weight.value, self.tap_rows),
            width=self.width,
            each=True,
            lanewise=self.lanewise,
        )

    def backward(self, code: Writer) -> None:
        size = self.bias.size
        self.bias.backward(code.each, self.y.gradient, self.y.layout.size // size, size)
        gradient = (self.weight.gradient, self.tap_rows)
        code.product(
            out=gradient,
            base=gradient,
            a=(self.inputs_for_gradient(code), self.taps, self.corners),
            b=(self.y.gradient, self.y.layout.positions),
            width=self.width,
            each=True,
            lanewise=self.lanewise,
        )
        if self.x.learns:
            self._input_gradient(code)

    def _input_gradient(self, code: Writer) -> None:
        """dx, one row at a time. With no gaps between positions, all the inputs of one kernel row
        are adjacent, and form the lanes."""
        layer, positions, maps = self.layer, self.y.layout.positions, self.y.layout.lanes
        pitch = self.x.layout.pitch
        packed = self.x.layout.positions // pitch * self.packed_pitch
        dx = self.x.gradient if self.packed_pitch == pitch else self.packed_dx
        spill = 0 if self.packed_pitch == pitch else LANES
        code.each(kernels.clear, y=dx, size=self.packed_pitch * packed.size + spill)
        columns = packed[0, :: layer.stride[1]][: layer.output[2]]
        for row, (reads, kernel_rows) in _readers(layer, 0).items():
            if len(reads):
                out = (dx.plus(packed[row, 0]), columns)
                code.product(
                    out=out,
                    base=out,
                    a=(self.y.gradient, positions[0], positions[reads, :1] + maps),
                    b=(self.transposed, self.span * kernel_rows[:, None] + self.pitch * maps),
                    width=self.span,
                    each=True,
                )
        if spill:
            inside = tuple(slice(border, -border or None) for border in layer.padding)
            rows = table(self.x.layout.positions[inside], packed[inside])
            code.each(kernels.copy_rows, y=self.x.gradient, x=dx, rows=rows, length=pitch)


class DepthwiseNode(ConvolutionNode):
    """Each map reads the input map in its own lane. The weights have a row for each tap."""

    lanewise = True

    def __init__(self, memory: Memory, layer: Convolution, x: States, y: States) -> None:
        WeightedNode.__init__(self, memory, x, y, prod(layer.kernel), y.layout.pitch)
        self.layer, self.bias = layer, _map_biases(memory, layer, y)
        self.taps = x.layout.positions[np.ix_(*_kernel_reach(layer))]
        self.tap_rows = self.width * np.arange(self.rows).reshape(layer.kernel)
        self.corners = x.layout.corners(layer.stride, layer.output)
        index = np.add.outer(y.layout.lanes[:, None], self.tap_rows)
        self.weight = memory.parameter(f"{layer.name}.weight", index, self.rows * self.width)
        self.zeros = memory.reserve(self.width)

    def prepare(self, code: Writer) -> None:
        if code.squared:
            w = self.weight.value
            code.once(kernels.multiply, y=self.transposed, a=w, b=w, size=self.weight.size)

    def _input_gradient(self, code: Writer) -> None:
        """One product for all the inputs that the same taps read. If none does, dx stays zero."""
        inputs, outputs = self.x.layout.positions, self.y.layout.positions
        alike = product(_by_taps(self.layer, 0).items(), _by_taps(self.layer, 1).items())
        for (tap_rows, rows), (tap_columns, columns) in alike:
            firsts = outputs[np.ix_(rows[:, 1], columns[:, 1])]
            readers = outputs[np.ix_(rows[0, 1:], columns[0, 1:])]
            code.product(
                out=(self.x.gradient, inputs[np.ix_(rows[:, 0], columns[:, 0])]),
                base=(self.zeros, 0),
                a=(self.y.gradient, firsts, readers - readers[0, 0]),
                b=(
                    self.transposed if code.squared else self.weight.value,
                    self.tap_rows[np.ix_(tap_rows, tap_columns)],
                ),
                width=self.width,
                each=True,
                lanewise=True,
            )


def _map_biases(memory: Memory, layer: Convolution, y: States) -> Bias:
    layout = y.layout if layer.per_unit_bias else Layout.channels_last((layer.output[0], 1, 1))
    return Bias(memory, layer, layout.index.reshape(layer.bias_shape), layout.size)


def _kernel_reach(layer: Convolution) -> list[Index]:
    """The input rows, and the columns, that a kernel reads, counted from its corner."""
    return [
        apart * np.arange(side) for apart, side in zip(layer.dilation, layer.kernel, strict=True)
    ]


def _readers(layer: Convolution, axis: int) -> dict[int, tuple[Index, ...]]:
    """For each input row inside the border, the output rows that read it and their kernel rows.

    With an `axis` of 1 it is the same for columns.
    """
    corners = layer.stride[axis] * np.arange(layer.output[1 + axis])
    read = np.add.outer(corners, _kernel_reach(layer)[axis])
    inside = layer.padding[axis] + np.arange(layer.input[1 + axis])
    return {int(row): np.nonzero(read == row) for row in inside}


def _by_taps(layer: Convolution, axis: int) -> dict[tuple[int, ...], Index]:
    """For each set of kernel rows, a table: an input row that they read, then its readers."""
    alike = defaultdict(list)
    for row, (reads, taps) in _readers(layer, axis).items():
        alike[tuple(taps)].append([row, *reads])
    return {taps: np.array(rows) for taps, rows in alike.items() if taps}


class DenseNode(WeightedNode):
    def __init__(self, memory: Memory, layer: Dense, x: States, y: States) -> None:
        super().__init__(memory, x, y, x.layout.size, padded(y.layout.size, LINE))
        inputs, self.outputs = x.layout.index.ravel(), y.layout.index.ravel()
        index = self.outputs[:, None] + self.width * inputs
        size = self.rows * self.width
        self.weight = memory.parameter(f"{layer.name}.weight", index, size, layer.wiring)
        self.bias = Bias(memory, layer, self.outputs, self.width)
        self.zeros = memory.reserve(self.rows)
        self.is_wired = layer.wiring is not None
        self.inputs = np.sort(inputs)

    def prepare(self, code: Writer) -> None:
        if not code.fused:
            super().prepare(code)

    def forward(self, code: Writer) -> None:
        x, y, samples = self.x.value, self.y.value, np.arange(code.samples)
        if code.batch == 1:
            weights = dict(weight=self.weight.value, bias=self.bias.value)
            code.once(kernels.dense, y=y, x=x, rows=self.rows, width=self.width, **weights)
            return
        code.product(
            out=(y, y.stride * samples),
            base=(self.bias.value, 0),
            a=(x, x.stride * samples, self.inputs),
            b=(self.weight.value, self.width * self.inputs),
            width=self.y.layout.size,
            each=False,
        )

    def backward(self, code: Writer) -> None:
        dx, dy, samples = self.x.gradient, self.y.gradient, np.arange(code.samples)
        self.bias.backward(code.once, dy, code.samples, dy.stride)
        if code.fused:
            self._descend(code)
            return
        self._weight_gradient(code)
        if self.x.learns:
            code.product(
                out=(dx, dx.stride * samples),
                base=(self.zeros, 0),
                a=(dy, dy.stride * samples, self.outputs),
                b=(self.transposed, self.pitch * self.outputs),
                width=self.rows,
                each=False,
            )

    def _descend(self, code: Writer) -> None:
        code.once(
            kernels.dense_descend,
            dx=self.x.gradient,
            dy=self.y.gradient,
            x=self.x.value,
            weight=self.weight.value,
            steps=self.weight.steps,
            rows=table(self.inputs),
            width=self.width,
            has_steps=self.is_wired or code.fused == "sdlm",
            needs_dx=self.x.learns,
        )

    def _weight_gradient(self, code: Writer) -> None:
        x, dy, samples = self.inputs_for_gradient(code), self.y.gradient, np.arange(code.samples)
        gradient = (self.weight.gradient, self.width * self.inputs)
        code.product(
            out=gradient,
            base=gradient,
            a=(x, self.inputs, x.stride * samples),
            b=(dy, dy.stride * samples),
            width=self.y.layout.size,
            each=False,
        )
