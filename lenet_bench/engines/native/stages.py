"""A layer as a stage: its places in memory, and the instructions of its two passes."""

import numpy as np

from lenet_bench.engines.native.layer_kernels import squash_constants
from lenet_bench.engines.native.memory import (
    Layout,
    Memory,
    Place,
    Tensor,
    padded,
)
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
        self.constants = (
            None if name == "relu" else memory.constants(squash_constants(*_SQUASHES[name]))
        )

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
