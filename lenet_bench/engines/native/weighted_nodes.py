"""Convolutions and full layers, as tables of offsets for the one matrix product."""

import numpy as np

from lenet_bench.engines.native import layer_kernels as kernels
from lenet_bench.engines.native.memory import (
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


class ConvolutionNode(WeightedNode):
    """The weights have a row for each (kernel row, kernel column, input lane).

    Each kernel row's are padded to whole vectors, its `span`.
    """

    packs = True
    """Whether the input's padding lanes are left out of those rows."""

    def __init__(self, memory: Memory, layer: Convolution, x: States, y: States) -> None:
        side, maps = layer.kernel[0], np.arange(layer.output[0])
        lanes = x.layout.lanes if x.learns else np.arange(layer.input[0])
        self.packed_pitch = int(lanes.max()) + 1 if self.packs else x.layout.pitch
        self.span = padded(side * self.packed_pitch)
        super().__init__(memory, x, y, side * self.span, y.layout.pitch)
        self.layer = layer
        source, row, column = np.indices((len(lanes), side, side))
        rows = self.width * (row * self.span + column * self.packed_pitch + lanes[source])
        self.weight = memory.parameter(
            f"{layer.name}.weight", np.add.outer(maps, rows), self.rows * self.width, layer.mask
        )
        bias = y.layout if layer.per_unit_bias else Layout.channels_last((len(maps), 1, 1))
        index = bias.index.reshape(layer.bias_shape)
        self.bias = memory.parameter(f"{layer.name}.bias", index, bias.size)
        # A tap is one weight of a kernel: where it reads x, from a corner, and its row of weights.
        self.taps = x.layout.index[:, :side, :side].swapaxes(0, 1)
        self.tap_rows = rows.swapaxes(0, 1)
        _, height, width = layer.output
        self.corners = x.layout.positions[:: layer.stride[0], :: layer.stride[0]][:height, :width]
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
        )

    def backward(self, code: Writer) -> None:
        size = self.bias.size
        extent = dict(rows=self.y.layout.size // size, stride=size, width=size)
        code.each(kernels.add_rows, y=self.bias.gradient, x=self.y.gradient, **extent)
        gradient = (self.weight.gradient, self.tap_rows)
        code.product(
            out=gradient,
            base=gradient,
            a=(self.inputs_for_gradient(code), self.taps, self.corners),
            b=(self.y.gradient, self.y.layout.positions),
            width=self.width,
            each=True,
        )
        if self.x.learns:
            self._scatter(code)

    def _scatter(self, code: Writer) -> None:
        """dx, one row at a time. With no gaps between positions, all the inputs of one kernel row
        are adjacent, and form the lanes."""
        layer, positions, maps = self.layer, self.y.layout.positions, self.y.layout.lanes
        height, width = self.x.layout.positions.shape
        packed = self.packed_pitch * np.arange(height * width).reshape(height, width)
        columns = np.arange(layer.output[2])
        code.each(kernels.clear, y=self.packed_dx, size=self.packed_pitch * packed.size + LANES)
        inside = slice(layer.padding[0], -layer.padding[0] or None)
        for row in range(height)[inside]:
            kernel_rows = row - layer.stride[0] * np.arange(len(positions))
            reads = (kernel_rows >= 0) & (kernel_rows < layer.kernel[0])
            if reads.any():
                dx = (self.packed_dx.plus(packed[row, 0]), packed[0, layer.stride[0] * columns])
                code.product(
                    out=dx,
                    base=dx,
                    a=(self.y.gradient, positions[0], positions[reads, :1] + maps),
                    b=(self.transposed, self.span * kernel_rows[reads, None] + self.pitch * maps),
                    width=self.span,
                    each=True,
                )
        rows = table(self.x.layout.positions[inside, inside], packed[inside, inside])
        pitch = self.x.layout.pitch
        code.each(kernels.copy_rows, y=self.x.gradient, x=self.packed_dx, rows=rows, length=pitch)


class DenseNode(WeightedNode):
    def __init__(self, memory: Memory, layer: Dense, x: States, y: States) -> None:
        super().__init__(memory, x, y, x.layout.size, padded(y.layout.size, LINE))
        inputs, self.outputs = x.layout.index.ravel(), y.layout.index.ravel()
        index = self.outputs[:, None] + self.width * inputs
        size = self.rows * self.width
        self.weight = memory.parameter(f"{layer.name}.weight", index, size, layer.wiring)
        self.bias = memory.parameter(f"{layer.name}.bias", self.outputs, self.width)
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
        extent = dict(rows=code.samples, stride=dy.stride, width=self.width)
        code.once(kernels.add_rows, y=self.bias.gradient, x=dy, **extent)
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
