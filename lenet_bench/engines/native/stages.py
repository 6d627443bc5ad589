"""Each kind of layer as a stage: its places in memory, and the instructions of its two passes."""

import numpy as np

from lenet_bench.engines.native.memory import Layout, Memory, Parameter, Place, Tensor, padded
from lenet_bench.engines.native.program import Op, Writer
from lenet_bench.engines.protocol import SCALED_TANH
from lenet_bench.networks.layers import RBF, BatchNorm, Convolution, Dense, Pooling

# A, S and B in A tanh(S a) + B.
_SQUASHES = {"scaled-tanh": (*SCALED_TANH, 0), "tanh": (1, 1, 0), "sigmoid": (0.5, 0.5, 0.5)}


class Stage:
    """Reads the tensor x and writes y."""

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self.x, self.y = x, y

    def prepare(self, code: Writer) -> None:
        """What the backward pass needs done once a batch."""

    def forward(self, code: Writer) -> None:
        raise NotImplementedError

    def backward(self, code: Writer) -> None:
        raise NotImplementedError


class ActivationStage(Stage):
    """Works in place: every slope can be had from the output."""

    def __init__(self, memory: Memory, name: str, x: Tensor) -> None:
        super().__init__(x, x)
        self.constants = None if name == "relu" else memory.constants(_SQUASHES[name])

    def forward(self, code: Writer) -> None:
        if self.constants:
            code.each(Op.SQUASH, [self.y.value, self.constants], self.y.layout.size)
        else:
            code.each(Op.RELU, [self.y.value], self.y.layout.size)

    def backward(self, code: Writer) -> None:
        places, size = [self.y.gradient, self.y.value], self.y.layout.size
        if self.constants:
            code.each(Op.SQUASH_BACKWARD, [*places, self.constants], size, code.squared)
        else:
            code.each(Op.RELU_BACKWARD, places, size)


class PaddingStage(Stage):
    """Copies x into the middle of a plane whose border is filled once."""

    def __init__(self, memory: Memory, layer: Convolution | Dense, x: Tensor) -> None:
        maps, height, width = layer.input
        border = layer.padding
        shape = (maps, height + 2 * border, width + 2 * border)
        by_map = x.layout.pitch == 1
        layout = Layout.map_by_map(shape) if by_map else Layout.channels_last(shape, x.layout.lanes)
        value, gradient = (memory.reserve(layout.size, per_sample=True) for _ in range(2))
        memory.fill(value, layout.index, layer.padding_value)
        super().__init__(x, Tensor(layout, value, gradient, x.learns))
        planes = slice(maps if by_map else 1)
        self.inner = layout.index[planes, border:-border, border]
        self.outer = x.layout.index[planes, :, 0]
        self.length = width * layout.pitch

    def forward(self, code: Writer) -> None:
        rows = code.table(self.inner, self.outer)
        code.each(Op.COPY_ROWS, [self.y.value, self.x.value], *rows, self.length)

    def backward(self, code: Writer) -> None:
        if self.x.learns:
            rows = code.table(self.outer, self.inner)
            code.each(Op.COPY_ROWS, [self.x.gradient, self.y.gradient], *rows, self.length)


class _WeightedStage(Stage):
    """A stage with a (rows, width) weight matrix."""

    weight: Parameter

    def __init__(self, memory: Memory, x: Tensor, y: Tensor, rows: int, width: int) -> None:
        super().__init__(x, y)
        self.rows, self.width = rows, width
        self.transposed = memory.reserve(rows * width)
        self.x_squared = memory.reserve(x.layout.size, per_sample=True)

    def prepare(self, code: Writer) -> None:
        if self.x.learns:
            code.once(Op.TRANSPOSE, [self.transposed, self.weight.value], self.rows, self.width)
            if code.squared:
                code.once(Op.MULTIPLY, [self.transposed] * 3, self.weight.size)

    def inputs_for_gradient(self, code: Writer) -> Place:
        if not code.squared:
            return self.x.value
        code.each(Op.MULTIPLY, [self.x_squared, self.x.value, self.x.value], self.x.layout.size)
        return self.x_squared


class ConvolutionStage(_WeightedStage):
    """The weights have a row for each (kernel row, kernel column, input lane)."""

    def __init__(self, memory: Memory, layer: Convolution, x: Tensor, y: Tensor) -> None:
        side, maps = layer.kernel, np.arange(layer.output[0])
        lanes = x.layout.lanes if x.learns else np.arange(layer.input[0])
        pitch = x.layout.pitch if x.learns else len(lanes)
        super().__init__(memory, x, y, side * side * pitch, y.layout.pitch)
        self.layer = layer
        rows = self.width * (
            pitch * np.arange(side * side).reshape(side, side) + lanes[:, None, None]
        )
        self.weight = memory.parameter(
            f"{layer.name}.weight", np.add.outer(maps, rows), self.rows * self.width, layer.mask
        )
        bias = y.layout if layer.per_unit_bias else Layout.channels_last((len(maps), 1, 1))
        index = bias.index.reshape(layer.bias_shape)
        self.bias = memory.parameter(f"{layer.name}.bias", index, bias.size)
        # A tap is one weight of a kernel: where it reads x, from a corner, and its row of weights.
        self.taps = x.layout.index[:, :side, :side].transpose(1, 2, 0)
        self.tap_rows = rows.transpose(1, 2, 0)
        _, height, width = layer.output
        self.corners = x.layout.positions[:: layer.stride, :: layer.stride][:height, :width]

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
        copies = self.y.layout.size // size
        code.each(Op.ADD_ROWS, [self.bias.gradient, self.y.gradient], copies, size, size)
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
        """dx, one row at a time. A kernel row's inputs are adjacent, so they form the lanes."""
        layer, positions = self.layer, self.y.layout.positions
        maps, span = self.y.layout.lanes, self.rows // layer.kernel
        code.each(Op.CLEAR, [self.x.gradient], self.x.layout.size)
        for row in range(layer.padding, layer.padding + layer.input[1]):
            kernel_rows = row - layer.stride * np.arange(len(positions))
            reads = (kernel_rows >= 0) & (kernel_rows < layer.kernel)
            if reads.any():
                dx = (self.x.gradient.plus(self.x.layout.positions[row, 0]), self.corners[0])
                code.product(
                    out=dx,
                    base=dx,
                    a=(self.y.gradient, positions[0], positions[reads, :1] + maps),
                    b=(self.transposed, span * kernel_rows[reads, None] + self.rows * maps),
                    width=span,
                    each=True,
                )


class DenseStage(_WeightedStage):
    def __init__(self, memory: Memory, layer: Dense, x: Tensor, y: Tensor) -> None:
        super().__init__(memory, x, y, x.layout.size, y.layout.size)
        self.inputs, self.outputs = x.layout.index.ravel(), y.layout.index.ravel()
        index = self.outputs[:, None] + self.width * self.inputs
        size = self.rows * self.width
        self.weight = memory.parameter(f"{layer.name}.weight", index, size, layer.wiring)
        self.bias = memory.parameter(f"{layer.name}.bias", self.outputs, self.width)
        self.zeros = memory.reserve(self.rows)
        self.is_wired = layer.wiring is not None
        self.inputs = np.sort(self.inputs)

    def prepare(self, code: Writer) -> None:
        if not code.fused:
            super().prepare(code)

    def forward(self, code: Writer) -> None:
        x, y, samples = self.x.value, self.y.value, np.arange(code.samples)
        if code.batch == 1:
            code.once(Op.DENSE, [y, x, self.weight.value, self.bias.value], self.rows, self.width)
            return
        code.product(
            out=(y, y.stride * samples),
            base=(self.bias.value, 0),
            a=(x, x.stride * samples, self.inputs),
            b=(self.weight.value, self.width * self.inputs),
            width=self.width,
            each=False,
        )

    def backward(self, code: Writer) -> None:
        dx, dy, samples = self.x.gradient, self.y.gradient, np.arange(code.samples)
        code.once(Op.ADD_ROWS, [self.bias.gradient, dy], code.samples, dy.stride, self.width)
        if code.fused:
            places = [dx, dy, self.x.value, self.weight.value, self.weight.steps]
            has_steps = self.is_wired or code.fused == "sdlm"
            rows = code.table(self.inputs)
            code.once(Op.DENSE_DESCEND, places, *rows, self.width, has_steps, self.x.learns)
            return
        x = self.inputs_for_gradient(code)
        gradient = (self.weight.gradient, self.width * self.inputs)
        code.product(
            out=gradient,
            base=gradient,
            a=(x, self.inputs, x.stride * samples),
            b=(dy, dy.stride * samples),
            width=self.width,
            each=False,
        )
        if self.x.learns:
            code.product(
                out=(dx, dx.stride * samples),
                base=(self.zeros, 0),
                a=(dy, dy.stride * samples, self.outputs),
                b=(self.transposed, self.rows * self.outputs),
                width=self.rows,
                each=False,
            )


def pooled_layout(layer: Pooling) -> Layout:
    """Each copy of the input's maps takes a run of whole vectors."""
    source, copy = np.divmod(np.arange(layer.output[0]), layer.copies)
    return Layout.channels_last(layer.output, source + copy * padded(layer.input[0]))


class _PoolingStage(Stage):
    def __init__(self, layer: Pooling, x: Tensor, y: Tensor) -> None:
        super().__init__(x, y)
        self.copies = range(0, y.layout.pitch, x.layout.pitch)
        """The first lane of each."""
        self.corners = x.layout.positions[::2, ::2][: layer.output[1], : layer.output[2]]

    def geometry(self, code: Writer) -> tuple[int, ...]:
        units = code.table(self.y.layout.positions, self.corners)
        return *units, self.x.layout.pitch, int(self.x.layout.positions[1, 0])


class SubsamplingStage(_PoolingStage):
    """Average pooling too: its coefficient is a quarter, and its gradients go unread."""

    def __init__(self, memory: Memory, layer: Pooling, x: Tensor, y: Tensor) -> None:
        super().__init__(layer, x, y)
        lanes, pitch = y.layout.lanes, y.layout.pitch
        if layer.kind == "subsample":
            both = [memory.parameter(f"{layer.name}.{p}", lanes, pitch) for p in ("weight", "bias")]
            self.weight, self.bias = (p.value for p in both)
            self.gradients = [p.gradient for p in both]
        else:
            self.weight, self.bias = memory.constants([0.25] * pitch), memory.reserve(pitch)
            self.gradients = [memory.reserve(pitch)] * 2

    def forward(self, code: Writer) -> None:
        for lane in self.copies:
            y, weight, bias = (p.plus(lane) for p in (self.y.value, self.weight, self.bias))
            code.each(Op.SUBSAMPLE, [y, self.x.value, weight, bias], *self.geometry(code))

    def backward(self, code: Writer) -> None:
        for lane in self.copies:
            dy, *weights = (p.plus(lane) for p in (self.y.gradient, self.weight, *self.gradients))
            places = [self.x.gradient, dy, self.x.value, *weights]
            code.each(Op.SUBSAMPLE_BACKWARD, places, *self.geometry(code), lane > 0, code.squared)


class MaxPoolingStage(_PoolingStage):
    def __init__(self, memory: Memory, layer: Pooling, x: Tensor, y: Tensor) -> None:
        super().__init__(layer, x, y)
        self.winners = memory.reserve(y.layout.size, per_sample=True)

    def forward(self, code: Writer) -> None:
        for lane in self.copies:
            places = [self.y.value.plus(lane), self.x.value, self.winners.plus(lane)]
            code.each(Op.MAX_POOL, places, *self.geometry(code))

    def backward(self, code: Writer) -> None:
        for lane in self.copies:
            places = [self.x.gradient, self.y.gradient.plus(lane), self.winners.plus(lane)]
            code.each(Op.MAX_POOL_BACKWARD, places, *self.geometry(code), lane > 0)


class BatchNormStage(Stage):
    def __init__(self, memory: Memory, layer: BatchNorm, x: Tensor, y: Tensor) -> None:
        super().__init__(x, y)
        self.weight, self.bias, self.mean, self.variance = (
            memory.parameter(f"{layer.name}.{part}", y.layout.lanes, y.layout.pitch, trained=i < 2)
            for i, part in enumerate(("weight", "bias", "mean", "variance"))
        )
        self.moments = memory.reserve(2 * y.layout.pitch)
        self.extent = y.layout.size, y.layout.pitch

    def forward(self, code: Writer) -> None:
        x = self.x.value
        places = [self.moments, x, self.mean.value, self.variance.value]
        code.once(Op.BATCH_MOMENTS, places, code.samples, x.stride, *self.extent, code.training)
        places = [self.y.value, x, self.moments, self.weight.value, self.bias.value]
        code.each(Op.BATCH_NORM, places, *self.extent)

    def backward(self, code: Writer) -> None:
        x = self.x.value
        weights = [self.weight.value, self.weight.gradient, self.bias.gradient]
        places = [self.x.gradient, self.y.gradient, x, self.moments, *weights]
        code.once(
            Op.BATCH_NORM_BACKWARD, places, code.samples, x.stride, *self.extent, code.squared
        )


class DropoutStage(Stage):
    def __init__(self, memory: Memory, rate: float, x: Tensor, y: Tensor) -> None:
        super().__init__(x, y)
        self.rate = memory.constants(rate)
        self.mask = memory.reserve(x.layout.size, per_sample=True)
        self.ones = memory.constants(np.ones(x.layout.size))

    def forward(self, code: Writer) -> None:
        if code.training:
            code.each(Op.DROPOUT_MASK, [self.mask, self.rate], *code.table(self.x.layout.index))
        self._apply(code, self.y.value, self.x.value)

    def backward(self, code: Writer) -> None:
        self._apply(code, self.x.gradient, self.y.gradient)

    def _apply(self, code: Writer, to: Place, source: Place) -> None:
        mask = self.mask if code.training else self.ones
        code.each(Op.MULTIPLY, [to, source, mask], self.x.layout.size)


class RBFStage(Stage):
    """The prototypes have a row for each class, laid out like x."""

    def __init__(self, memory: Memory, layer: RBF, x: Tensor, y: Tensor, softmax: bool) -> None:
        super().__init__(x, y)
        self.extent = classes, size = layer.units, x.layout.size
        index = size * np.arange(classes)[:, None] + x.layout.index.ravel()
        self.prototypes = memory.parameter(
            f"{layer.name}.prototypes", index, classes * size, trained=layer.learned
        )
        self.real = memory.reserve(size)
        memory.fill(self.real, x.layout.index, 1)
        self.curvature_power = 2 if softmax else 0

    def forward(self, code: Writer) -> None:
        places = [self.y.value, self.x.value, self.prototypes.value, self.real]
        code.each(Op.RBF, places, *self.extent)

    def backward(self, code: Writer) -> None:
        weights = [self.prototypes.value, self.real, self.prototypes.gradient]
        places = [self.x.gradient, self.y.gradient, self.x.value, *weights]
        power = self.curvature_power if code.squared else 1
        code.each(Op.RBF_BACKWARD, places, *self.extent, power)
