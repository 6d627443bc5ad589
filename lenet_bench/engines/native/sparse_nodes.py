"""Convolutions and full layers that skip zeros: below a maximum, and on a blank page."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenet_bench.engines.native import ink_kernels
from lenet_bench.engines.native import layer_kernels as kernels
from lenet_bench.engines.native.first_layer_kernels import WIDTHS, convolve_and_pool
from lenet_bench.engines.native.memory import Layout, Memory, Place, States
from lenet_bench.engines.native.nodes import (
    CopyNode,
    MaxPoolingNode,
    Node,
    SquashNode,
    SubsamplingNode,
)
from lenet_bench.engines.native.program import Writer, table
from lenet_bench.engines.native.sparse_product import (
    LONGEST_CHUNK,
    list_size,
    sparse_product,
    sum_at_winners,
)
from lenet_bench.engines.native.vectors import LANES
from lenet_bench.engines.native.weighted_nodes import ConvolutionNode, DenseNode
from lenet_bench.networks.layers import Convolution, Dense, Pooling

LITTLE_INK = 0.35
"""The share of inked pixels above which finding them costs about what it saves."""
_NEAR = 6_144
"""Floats of b that one band of terms may touch: most of a first-level cache."""


def _chunks(in_out: ArrayLike, in_b: ArrayLike, width: int) -> NDArray[np.int32]:
    """A sparse product's lanes: `width` of them from each pair of starts."""
    vectors = np.arange(0, width, LANES)
    parts = np.array_split(vectors, -(-len(vectors) // LONGEST_CHUNK))
    last, sizes = [part[-1] for part in parts], [len(part) for part in parts]
    return table(np.add.outer(in_out, last), np.add.outer(in_b, last), sizes)


def _unmoved(a: Place) -> dict[str, Any]:
    """The operands of a sparse product that is below no pooling."""
    return dict(a=a, winners=a, moves=table(0))


class FirstLayersNode(Node):
    """The forward passes of a convolution on the image, any squashing, and a pooling."""

    def __init__(self, convolution: ConvolutionNode, blank: float, pool: Node, **rule: Any) -> None:
        super().__init__(convolution.x, pool.y)
        height, width = self.x.layout.positions.shape
        weight, bias = convolution.weight.value, convolution.bias.value
        image = dict(x=self.x.value, height=height, width=width, blank=blank)
        unread = dict.fromkeys(("constants", "coefficient", "pool_bias"), weight)
        unread["winners"] = convolution.y.value
        self.operands = unread | image | dict(rule, y=self.y.value, weight=weight, bias=bias)

    def forward(self, code: Writer) -> None:
        code.each(convolve_and_pool, **self.operands)


def with_first_layers_fused(nodes: list[Node], blank: float, learning: bool) -> list[Node]:
    """The nodes for a forward pass. In `learning`, subsampling needs its input to be stored."""
    match nodes:
        case [CopyNode() as border, *rest]:
            return [border, *with_first_layers_fused(rest, blank, learning)]
        case [ConvolutionNode() as first, MaxPoolingNode() as pool, *rest] if _fit(first, pool):
            return [FirstLayersNode(first, blank, pool, is_max=True, winners=pool.winners), *rest]
        case [ConvolutionNode() as first, SquashNode() as squash, SubsamplingNode() as pool, *rest]:
            if _fit(first, pool) and not learning:
                rule = dict(
                    constants=squash.constants, coefficient=pool.weight, pool_bias=pool.bias
                )
                return [FirstLayersNode(first, blank, pool, is_max=False, **rule), *rest]
    return nodes


def _fit(first: ConvolutionNode, pool: MaxPoolingNode | SubsamplingNode) -> bool:
    layer, window, image = first.layer, pool.layer, first.x.layout
    return (
        (layer.input[0], image.pitch, first.width) == (1, 1, LANES)
        and image.positions.shape[1] in WIDTHS
        and (layer.kernel, layer.stride, layer.dilation) == ((5, 5), (1, 1), (1, 1))
        and (window.size, window.stride, window.copies) == ((2, 2), (2, 2), 1)
        and pool.x is first.y
        and not layer.per_unit_bias
    )


class BelowMaximum(ConvolutionNode):
    """A convolution below max pooling, where one unit of each window has a gradient.

    It calls the pooling's backward pass itself, since only the input's gradient needs that.
    """

    @staticmethod
    def can_use(layer: Convolution, pool: Pooling) -> bool:
        return (
            (pool.kind, pool.copies, pool.padding) == ("max", 1, (0, 0))
            and (layer.activation, layer.per_unit_bias) == ("none", False)
            and min(pool.stride) > 1
        )

    def read_winners(self, memory: Memory, pool: MaxPoolingNode) -> None:
        self.pool = pool
        (down, across), (_, height, width) = pool.layer.stride, pool.layer.output
        self.window_corners = self.corners[::down, ::across][:height, :width]


class FewWeightsNode(BelowMaximum):
    """It visits the winners for the weights' gradient alone. The input's is the usual product.

    That gradient is summed in whole vectors of x, and copied to its own layout once a batch.
    """

    @staticmethod
    def serves(layer: Convolution, pool: Pooling, x: Layout, batch: int) -> bool:
        """x must stay in the first-level cache, and its vectors be half full or more."""
        like_lenet = (layer.kernel, layer.dilation, pool.size) == ((5, 5), (1, 1), (2, 2))
        fits = layer.output[0] <= 16 and x.size <= 2 * _NEAR and x.pitch <= 2 * layer.input[0]
        return like_lenet and fits and batch >= 8

    def read_winners(self, memory: Memory, pool: MaxPoolingNode) -> None:
        super().read_winners(memory, pool)
        starts = [0]  # of the fewest vectors that cover the taps, and read nothing past the last
        for tap in np.sort(self.taps, axis=None):
            if tap >= starts[-1] + LANES:
                starts.append(min(tap, self.taps.max() + 1 - LANES))
        self.starts = np.resize(starts, (-(-len(starts) // 5), 5)).astype(np.int32)
        vector = np.searchsorted(starts, self.taps, "right") - 1
        maps = self.y.layout.lanes[:, None, None, None]
        sums = ((vector // 5 * len(maps) + maps) * 5 + vector % 5) * LANES
        self.offsets = sums + self.taps - np.take(starts, vector), self.tap_rows + maps
        self.places = memory.reserve(pool.y.layout.size)
        self.sums = memory.reserve(self.starts.size * len(maps) * LANES)

    def prepare(self, code: Writer) -> None:
        super().prepare(code)
        rows = table(*self.offsets)
        code.once(kernels.copy_rows, y=self.sums, x=self.weight.gradient, rows=rows, length=1)

    def backward(self, code: Writer) -> None:
        pooled = self.pool.y
        self.bias.backward(code.each, pooled.gradient, pooled.layout.positions.size, self.width)
        code.each(
            sum_at_winners,
            out=self.sums,
            dy=pooled.gradient,
            x=self.inputs_for_gradient(code),
            winners=self.pool.winners,
            places=self.places,
            corners=table(self.window_corners),
            right=self.corners[0, 1],
            down=self.corners[1, 0],
            taps=self.starts,
            maps=self.layer.output[0],
        )
        if self.x.learns:
            self.pool.backward(code)
            self._input_gradient(code)

    def finish(self, code: Writer) -> None:
        rows = table(*self.offsets[::-1])
        code.once(kernels.copy_rows, y=self.weight.gradient, x=self.sums, rows=rows, length=1)


class WinnersNode(BelowMaximum):
    """It lists the winners that have a gradient, for both of its products."""

    packs = False

    @staticmethod
    def serves(layer: Convolution, x: States) -> bool:
        """With fewer weights a unit, listing the winners costs what it saves."""
        return x.learns and layer.input[0] * prod(layer.kernel) >= 256

    def read_winners(self, memory: Memory, pool: MaxPoolingNode) -> None:
        super().read_winners(memory, pool)
        in_x = self.x.layout.positions[:: self.layer.dilation[0], 0][: self.layer.kernel[0]]
        in_weights = self.span * np.arange(len(in_x))
        self.weight_chunks = _chunks(in_weights, in_x, self.span)
        self.input_chunks = _chunks(in_x, in_weights, self.span)
        self.d_transposed = memory.reserve(self.pitch * self.width)
        units, corners = pool.y.layout.positions, self.window_corners
        row_floats = self.x.layout.positions[0].size * self.x.layout.pitch
        band = max(_NEAR // (row_floats * pool.layer.stride[0] * self.layer.stride[0]), 2)
        tops = range(0, len(units), band)
        self.bands = [table(units[top:][:band], corners[top:][:band]) for top in tops]
        self.lists = memory.reserve(
            list_size(self.y.layout.positions.size, self.width) + self.width
        )

    def prepare(self, code: Writer) -> None:
        super().prepare(code)
        code.once(kernels.clear, y=self.d_transposed, size=self.pitch * self.width)

    def backward(self, code: Writer) -> None:
        pooled, maps, (rows, columns) = self.pool.y, self.y.layout.lanes, self.pool.layer.size
        self.bias.backward(code.each, pooled.gradient, pooled.layout.positions.size, self.width)
        x = self.inputs_for_gradient(code)
        for terms in self.bands:
            code.each(
                sparse_product,
                out=self.d_transposed,
                a=pooled.gradient,
                b=x,
                winners=self.pool.winners,
                lists=self.lists,
                rows=table(self.pitch * maps, maps),
                terms=terms,
                moves=table(self.corners[:rows, :columns]),
                chunks=self.weight_chunks,
            )
        self.pool.backward(code)
        code.each(kernels.clear, y=self.x.gradient, size=self.x.layout.size)
        code.each(
            sparse_product,
            out=self.x.gradient,
            b=self.transposed,
            lists=self.lists,
            rows=table(self.corners, self.y.layout.positions),
            terms=table(maps, self.pitch * maps),
            chunks=self.input_chunks,
            **_unmoved(self.y.gradient),
        )

    def finish(self, code: Writer) -> None:
        spare = self.transposed
        shape = dict(rows=self.width, columns=self.rows, y_pitch=self.width, x_pitch=self.pitch)
        code.once(kernels.transpose, y=spare, x=self.d_transposed, **shape)
        code.once(
            kernels.add_rows,
            y=self.weight.gradient,
            x=spare,
            rows=1,
            stride=0,
            width=self.weight.size,
        )


class InkNode(DenseNode):
    """A full layer on images that are mostly blank.

    Blank pixels of zero drop out of any product. Others do so in per-sample descent alone.
    """

    @staticmethod
    def serves(layer: Dense, ink: float) -> bool:
        return ink < LITTLE_INK and layer.units >= 96

    def __init__(
        self, memory: Memory, layer: Dense, x: States, y: States, background: float
    ) -> None:
        super().__init__(memory, layer, x, y)
        self.background = background
        self.lists = memory.reserve(list_size(memory.capacity, self.rows) + self.rows)
        self.chunks = _chunks(0, 0, y.layout.size)
        self.on_ink = dict(
            x=x.value,
            weight=self.weight.value,
            steps=self.weight.steps,
            sums=memory.reserve(4 * self.width),
            rows=table(self.inputs),
            width=self.width,
            background=background,
        )

    def forward(self, code: Writer) -> None:
        x, y, samples = self.x.value, self.y.value, np.arange(code.samples)
        if self.background and code.fused:
            code.once(ink_kernels.dense_on_ink, y=y, bias=self.bias.value, **self.on_ink)
        elif self.background or code.batch == 1:
            super().forward(code)
        else:
            rows = table(y.stride * samples, 0)
            code.once(kernels.copy_rows, y=y, x=self.bias.value, rows=rows, length=self.width)
            rows = table(y.stride * samples, x.stride * samples)
            terms = table(self.inputs, self.width * self.inputs)
            for band in np.array_split(terms, len(terms) // 256 + 1):
                self._product(code, y, x, self.weight.value, rows=rows, terms=band)

    def _descend(self, code: Writer) -> None:
        if self.background:
            code.once(ink_kernels.descend_on_ink, dy=self.y.gradient, **self.on_ink)
        else:
            super()._descend(code)

    def _weight_gradient(self, code: Writer) -> None:
        if self.background:
            super()._weight_gradient(code)
        else:
            x, dy = self.inputs_for_gradient(code), self.y.gradient
            samples = np.arange(code.samples)
            rows = table(self.width * self.inputs, self.inputs)
            terms = table(x.stride * samples, dy.stride * samples)
            self._product(code, self.weight.gradient, x, dy, rows=rows, terms=terms)

    def _product(self, code: Writer, out: Place, a: Place, b: Place, **tables: Any) -> None:
        shared = dict(lists=self.lists, chunks=self.chunks)
        code.once(sparse_product, out=out, b=b, **_unmoved(a), **tables, **shared)
