"""Convolutions and full layers that skip zeros: below a maximum, and on a blank page."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenet_bench.engines.native import ink_kernels
from lenet_bench.engines.native import layer_kernels as kernels
from lenet_bench.engines.native.memory import Memory, Place, States
from lenet_bench.engines.native.nodes import MaxPoolingNode
from lenet_bench.engines.native.program import Writer, table
from lenet_bench.engines.native.sparse_product import LONGEST_CHUNK, list_size, sparse_product
from lenet_bench.engines.native.vectors import LANES
from lenet_bench.engines.native.weighted_nodes import ConvolutionNode, DenseNode
from lenet_bench.networks.layers import Convolution, Dense, Layer, Pooling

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


class WinnersNode(ConvolutionNode):
    """A convolution below max pooling, where one unit of each window has a gradient.

    It calls the pooling's backward pass itself, since only the input's gradient needs that.
    """

    packs = False

    @staticmethod
    def serves(layer: Convolution, following: Layer | None) -> bool:
        return (
            isinstance(following, Pooling)
            and (following.kind, following.copies, layer.activation) == ("max", 1, "none")
            and min(following.stride) > 1
            and not any(following.padding)
            and not layer.per_unit_bias
            # With fewer weights a unit, listing the winners costs what it saves.
            and layer.input[0] * prod(layer.kernel) >= 256
        )

    def read_winners(self, memory: Memory, pool: MaxPoolingNode) -> None:
        self.pool = pool
        in_x = self.x.layout.positions[:: self.layer.dilation[0], 0][: self.layer.kernel[0]]
        in_weights = self.span * np.arange(len(in_x))
        self.weight_chunks = _chunks(in_weights, in_x, self.span)
        self.input_chunks = _chunks(in_x, in_weights, self.span)
        self.d_transposed = memory.reserve(self.pitch * self.width)
        units, (down, across) = pool.y.layout.positions, pool.layer.stride
        corners = self.corners[::down, ::across][: len(units), : units.shape[1]]
        row_floats = self.x.layout.positions[0].size * self.x.layout.pitch
        band = max(_NEAR // (row_floats * down * self.layer.stride[0]), 2)
        tops = range(0, len(units), band)
        self.bands = [table(units[top:][:band], corners[top:][:band]) for top in tops]
        self.lists = memory.reserve(
            list_size(self.y.layout.positions.size, self.width) + self.width
        )

    def prepare(self, code: Writer) -> None:
        super().prepare(code)
        code.once(kernels.clear, y=self.d_transposed, size=self.pitch * self.width)

    def backward(self, code: Writer) -> None:
        pooled, maps, window = self.pool.y, self.y.layout.lanes, self.pool.layer.size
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
                moves=table(self.corners[: window[0], : window[1]]),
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
        """With more ink or fewer units, finding the ink costs about what it saves."""
        return ink < 0.35 and layer.units >= 96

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
