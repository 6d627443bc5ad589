"""A layer as a node: its places in memory, and the instructions of its two passes."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, prod

import numpy as np

from lenet_bench.engines.native import activation_kernels as activations
from lenet_bench.engines.native import batch_norm_kernels as norms
from lenet_bench.engines.native import layer_kernels as kernels
from lenet_bench.engines.native import pooling_kernels as pools
from lenet_bench.engines.native.memory import Index, Layout, Memory, Place, States
from lenet_bench.engines.native.program import Writer, table
from lenet_bench.engines.native.vectors import padded
from lenet_bench.engines.protocol import LEAKY_SLOPE, SCALED_TANH
from lenet_bench.networks.layers import RBF, BatchNorm, Dropout, Pooling
from lenet_bench.recipes.layer_specs import Sides

SQUASHES = {"scaled-tanh": (*SCALED_TANH, 0), "tanh": (1, 1, 0), "sigmoid": (0.5, 0.5, 0.5)}
"""A, S and B in A tanh(S a) + B."""
CEILINGS = {"relu": inf, "relu6": 6}
WITH_SLOPES = {
    "leaky-relu": (activations.leaky_relu, {"leak": LEAKY_SLOPE}),
    "elu": (activations.elu, {}),
    "gelu": (activations.gelu, {}),
    "silu": (activations.silu, {}),
}


class Node:
    """Reads the states x and writes y."""

    def __init__(self, x: States, y: States) -> None:
        self.x, self.y = x, y

    def begin(self, code: Writer) -> None:
        """What the forward pass needs done once a batch."""

    def prepare(self, code: Writer) -> None:
        """What the backward pass needs done once a batch."""

    def forward(self, code: Writer) -> None:
        raise NotImplementedError

    def backward(self, code: Writer) -> None:
        raise NotImplementedError

    def finish(self, code: Writer) -> None:
        """What it leaves to be done once a batch."""


class SquashNode(Node):
    """Works in place, like the other activations."""

    def __init__(self, memory: Memory, name: str, x: States) -> None:
        super().__init__(x, x)
        self.constants = memory.constants(activations.squash_constants(*SQUASHES[name]))
        self.operands = dict(y=x.value, constants=self.constants, size=x.layout.size)

    def forward(self, code: Writer) -> None:
        code.each(activations.squash, **self.operands)

    def backward(self, code: Writer) -> None:
        dy = self.y.gradient
        code.each(activations.squash_backward, dy=dy, squared=code.squared, **self.operands)


class ReLUNode(Node):
    def __init__(self, name: str, x: States) -> None:
        super().__init__(x, x)
        self.operands = dict(y=x.value, size=x.layout.size, ceiling=CEILINGS[name])

    def forward(self, code: Writer) -> None:
        code.each(activations.relu, **self.operands)

    def backward(self, code: Writer) -> None:
        code.each(activations.relu_backward, dy=self.y.gradient, **self.operands)


class SlopeNode(Node):
    """An activation that stores its slopes on the way up."""

    def __init__(self, memory: Memory, name: str, x: States) -> None:
        super().__init__(x, x)
        self.operation, self.constants = WITH_SLOPES[name]
        self.size = x.layout.size
        self.slopes = memory.reserve(self.size, per_sample=True)

    def forward(self, code: Writer) -> None:
        code.each(
            self.operation, y=self.y.value, slopes=self.slopes, size=self.size, **self.constants
        )

    def backward(self, code: Writer) -> None:
        dy = self.y.gradient
        for _ in range(2 if code.squared else 1):
            code.each(kernels.multiply, y=dy, a=dy, b=self.slopes, size=self.size)


class CopyNode(Node):
    """Copies x to the offsets `inner` of y: into another layout, a border or a join."""

    def __init__(self, x: States, y: States, inner: Index) -> None:
        super().__init__(x, y)
        outer, pitch = x.layout.index, x.layout.pitch
        maps, _, width = outer.shape
        starts: tuple[slice | int, ...]
        if pitch == y.layout.pitch == 1:
            starts, self.length = np.s_[:, :, 0], width
        elif pitch == y.layout.pitch and maps == len(y.layout.index):
            starts, self.length = np.s_[:1, :, 0], width * pitch
        elif (np.diff(inner, axis=0) == 1).all() and (np.diff(outer, axis=0) == 1).all():
            starts, self.length = np.s_[:1, :, :], maps
        else:
            starts, self.length = np.s_[:, :, :], 1
        self.inner, self.outer = inner[starts], outer[starts]

    def forward(self, code: Writer) -> None:
        rows = table(self.inner, self.outer)
        code.each(kernels.copy_rows, y=self.y.value, x=self.x.value, rows=rows, length=self.length)

    def backward(self, code: Writer) -> None:
        dx, dy, rows = self.x.gradient, self.y.gradient, table(self.outer, self.inner)
        code.each(kernels.copy_rows, y=dx, x=dy, rows=rows, length=self.length)


def bordered(memory: Memory, x: States, border: Sides, outside: float, by_map: bool) -> CopyNode:
    """A copy of x amid a border, which is filled once."""
    maps, height, width = x.layout.index.shape
    shape = (maps, height + 2 * border[0], width + 2 * border[1])
    lanes = x.layout.lanes if x.layout.pitch > 1 else None
    layout = Layout.map_by_map(shape) if by_map else Layout.channels_last(shape, lanes)
    y = memory.states(layout, x.learns)
    memory.fill(y.value, layout.index, outside)
    return CopyNode(x, y, layout.index[:, border[0] :, border[1] :][:, :height, :width])


class ForkNode(Node):
    """Gives each reader of x a gradient of its own, since a backward pass overwrites dx."""

    def __init__(self, memory: Memory, x: States, readers: int) -> None:
        super().__init__(x, x)
        gradients = (memory.reserve(x.layout.size, per_sample=True) for _ in range(readers))
        self.branches = [replace(x, gradient=gradient) for gradient in gradients]

    def forward(self, code: Writer) -> None:
        pass

    def backward(self, code: Writer) -> None:
        _sum(code, self.x.gradient, [x.gradient for x in self.branches], self.x.layout.size)


class AddNode(Node):
    """All its sources are laid out as y is."""

    def __init__(self, sources: Sequence[States], y: States) -> None:
        super().__init__(sources[0], y)
        self.sources = sources

    def forward(self, code: Writer) -> None:
        _sum(code, self.y.value, [x.value for x in self.sources], self.y.layout.size)

    def backward(self, code: Writer) -> None:
        for x in self.sources:
            _sum(code, x.gradient, [self.y.gradient], self.y.layout.size)


def _sum(code: Writer, to: Place, parts: Sequence[Place], size: int) -> None:
    if len(parts) == 1:
        code.each(kernels.copy_rows, y=to, x=parts[0], rows=table(0, 0), length=size)
    for i, part in enumerate(parts[1:]):
        code.each(kernels.add, y=to, a=to if i else parts[0], b=part, size=size)


def pooled_layout(layer: Pooling) -> Layout:
    """Each copy of the input's maps takes a run of whole vectors."""
    source, copy = np.divmod(np.arange(layer.output[0]), layer.copies)
    return Layout.channels_last(layer.output, source + copy * padded(layer.input[0]))


class _PoolingNode(Node):
    def __init__(self, layer: Pooling, x: States, y: States) -> None:
        super().__init__(x, y)
        self.copies = range(0, y.layout.pitch, x.layout.pitch)
        """The first lane of each."""
        self.layer, pitch = layer, x.layout.pitch
        self.windows = dict(
            units=table(y.layout.positions, x.layout.corners(layer.stride, layer.output)),
            rows=layer.size[0],
            columns=layer.size[1],
            pitch=pitch,
            down=pitch * x.layout.positions.shape[1],
        )
        self.overlaps = np.less(layer.stride, layer.size).any()

    def adds(self, code: Writer, lane: int) -> bool:
        """Whether a copy adds to dx, which is cleared first if need be. An input outside every
        window is never written, and stays zero."""
        if self.overlaps and not lane:
            code.each(kernels.clear, y=self.x.gradient, size=self.x.layout.size)
        return bool(self.overlaps or lane)


class SubsamplingNode(_PoolingNode):
    """Average pooling too: its coefficient is fixed, and its gradients go unread."""

    def __init__(self, memory: Memory, layer: Pooling, x: States, y: States) -> None:
        super().__init__(layer, x, y)
        lanes, pitch = y.layout.lanes, y.layout.pitch
        if layer.kind == "subsample":
            both = [memory.parameter(f"{layer.name}.{p}", lanes, pitch) for p in ("weight", "bias")]
            self.weight, self.bias = (p.value for p in both)
            self.gradients = [p.gradient for p in both]
        else:
            self.weight, self.bias = (
                memory.constants([1 / prod(layer.size)] * pitch),
                memory.reserve(pitch),
            )
            self.gradients = [memory.reserve(pitch)] * 2

    def forward(self, code: Writer) -> None:
        for lane in self.copies:
            y, weight, bias = (p.plus(lane) for p in (self.y.value, self.weight, self.bias))
            code.each(
                pools.subsample, y=y, x=self.x.value, weight=weight, bias=bias, **self.windows
            )

    def backward(self, code: Writer) -> None:
        for lane in self.copies:
            code.each(
                pools.subsample_backward,
                dx=self.x.gradient,
                dy=self.y.gradient.plus(lane),
                x=self.x.value,
                weight=self.weight.plus(lane),
                d_weight=self.gradients[0].plus(lane),
                d_bias=self.gradients[1].plus(lane),
                add=self.adds(code, lane),
                squared=code.squared,
                **self.windows,
            )


class MaxPoolingNode(_PoolingNode):
    def __init__(self, memory: Memory, layer: Pooling, x: States, y: States) -> None:
        super().__init__(layer, x, y)
        self.winners = memory.reserve(y.layout.size, per_sample=True)

    def forward(self, code: Writer) -> None:
        for lane in self.copies:
            y, winners = self.y.value.plus(lane), self.winners.plus(lane)
            code.each(pools.max_pool, y=y, x=self.x.value, winners=winners, **self.windows)

    def backward(self, code: Writer) -> None:
        for lane in self.copies:
            dy, winners = self.y.gradient.plus(lane), self.winners.plus(lane)
            operands = dict(self.windows, dx=self.x.gradient, dy=dy, winners=winners)
            code.each(pools.max_pool_backward, add=self.adds(code, lane), **operands)


class BatchNormNode(Node):
    def __init__(self, memory: Memory, layer: BatchNorm, x: States, y: States) -> None:
        super().__init__(x, y)
        self.weight, self.bias, self.mean, self.variance = (
            memory.parameter(f"{layer.name}.{part}", y.layout.lanes, y.layout.pitch, trained=i < 2)
            for i, part in enumerate(("weight", "bias", "mean", "variance"))
        )
        self.layer = layer
        self.moments = memory.reserve(4 * y.layout.pitch)
        self.shared = dict(
            x=x.value, moments=self.moments, size=y.layout.size, pitch=y.layout.pitch
        )

    def forward(self, code: Writer) -> None:
        code.once(
            norms.batch_moments,
            mean=self.mean.value,
            variance=self.variance.value,
            samples=code.samples,
            stride=self.x.value.stride,
            training=code.training,
            momentum=self.layer.momentum,
            epsilon=self.layer.epsilon,
            **self.shared,
        )
        weight, bias = self.weight.value, self.bias.value
        code.each(norms.batch_norm, y=self.y.value, weight=weight, bias=bias, **self.shared)

    def backward(self, code: Writer) -> None:
        pitch, shared = self.y.layout.pitch, dict(self.shared, dy=self.y.gradient)
        code.each(norms.batch_norm_sums, squared=code.squared, **shared)
        for row, p in ((2, self.weight), (3, self.bias)):
            sums = self.moments.plus(row * pitch)
            code.once(kernels.add, y=p.gradient, a=p.gradient, b=sums, size=pitch)
        code.each(
            norms.batch_norm_backward,
            dx=self.x.gradient,
            weight=self.weight.value,
            samples=code.samples,
            squared=code.squared,
            **shared,
        )


class DropoutNode(Node):
    def __init__(self, memory: Memory, layer: Dropout, x: States, y: States) -> None:
        super().__init__(x, y)
        self.rate = layer.rate
        self.units = table(x.layout.index, layer.elements)
        self.mask = memory.reserve(x.layout.size, per_sample=True)
        self.ones = memory.constants(np.ones(x.layout.size))

    def forward(self, code: Writer) -> None:
        if code.training:
            code.each(kernels.dropout_mask, mask=self.mask, units=self.units, rate=self.rate)
        self._apply(code, self.y.value, self.x.value)

    def backward(self, code: Writer) -> None:
        self._apply(code, self.x.gradient, self.y.gradient)

    def _apply(self, code: Writer, to: Place, source: Place) -> None:
        mask = self.mask if code.training else self.ones
        code.each(kernels.multiply, y=to, a=source, b=mask, size=self.x.layout.size)


class RBFNode(Node):
    """The prototypes have a row for each class, laid out like x."""

    def __init__(self, memory: Memory, layer: RBF, x: States, y: States, softmax: bool) -> None:
        super().__init__(x, y)
        classes, size = layer.units, x.layout.size
        index = size * np.arange(classes)[:, None] + x.layout.index.ravel()
        name = f"{layer.name}.prototypes"
        self.prototypes = memory.parameter(name, index, classes * size, trained=layer.learned)
        real = memory.reserve(size)
        memory.fill(real, x.layout.index, 1)
        centres = self.prototypes.value
        self.shared = dict(x=x.value, prototypes=centres, real=real, classes=classes, size=size)
        self.curvature_power = 2 if softmax else 0

    def forward(self, code: Writer) -> None:
        code.each(kernels.rbf, y=self.y.value, **self.shared)

    def backward(self, code: Writer) -> None:
        slopes = dict(dx=self.x.gradient, dy=self.y.gradient, d_prototypes=self.prototypes.gradient)
        power = self.curvature_power if code.squared else 1
        code.each(kernels.rbf_backward, power=power, **slopes, **self.shared)
