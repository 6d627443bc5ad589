"""A 3×3 convolution with half the multiplications: Winograd's F(4, 3), down the columns.

Six rows of x are mixed into six phases. Each phase is convolved with one row of three weights,
itself a mix of the kernel's rows, and the results are mixed into four rows of y. A mix is a
matrix product whose lanes are a whole row of the image, so no further kernel is needed.
"""

import numpy as np
from numpy.typing import NDArray

from lenet_bench.engines.native import layer_kernels as kernels
from lenet_bench.engines.native.memory import Index, Layout, Memory, Place, States, odd_lines
from lenet_bench.engines.native.program import Writer
from lenet_bench.engines.native.weighted_nodes import ConvolutionNode
from lenet_bench.networks.layers import Convolution

_POINTS = np.array([0, 1, -1, 2, -1 / 2])
"""A phase evaluates polynomials at one of these points, or the last phase at infinity."""


def _powers(count: int) -> NDArray:
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


_OF_X, _OF_KERNEL, _OF_Y = np.linalg.inv(_powers(6)).T.round(12), _powers(3), _powers(4)
"""Each has a row for each phase."""


class _Mix:
    """Between the `rows` of an array and the `phases` of its bands, which begin four rows apart."""

    def __init__(
        self, memory: Memory, band: NDArray, rows: Index, phases: Index, width: int
    ) -> None:
        bands = phases.shape[1]
        matrix = np.zeros((bands, 6, 4 * bands + 2))
        for i in range(bands):
            matrix[i, :, 4 * i :][:, : band.shape[1]] = band
        self.matrix = matrix.reshape(6 * bands, -1)[:, : len(rows)]
        self.constants, self.zeros = memory.constants(self.matrix), memory.reserve(width)
        self.rows, self.phases, self.width = rows, phases.T.ravel(), width

    def to_phases(self, code: Writer, out: Place, source: Place) -> None:
        self._apply(code, (out, self.phases), (source, self.rows), transposed=False)

    def to_rows(self, code: Writer, out: Place, source: Place) -> None:
        self._apply(code, (out, self.rows), (source, self.phases), transposed=True)

    def _apply(
        self, code: Writer, out: tuple[Place, Index], source: tuple[Place, Index], transposed: bool
    ) -> None:
        index = np.arange(self.matrix.size).reshape(self.matrix.shape)
        index, step = (index.T, 4) if transposed else (index, 6)
        for first in range(0, len(index), step):
            band = index[first : first + step]
            terms = self.matrix.take(band).any(axis=0)
            code.product(
                out=(out[0], out[1][first : first + step]),
                base=(self.zeros, 0),
                a=(self.constants, band[:, 0], index[0, terms]),
                b=(source[0], source[1][terms]),
                width=self.width,
                each=bool(out[0].stride or source[0].stride),
            )


class WinogradNode(ConvolutionNode):
    packs = False

    @staticmethod
    def serves(layer: Convolution, x: States) -> bool:
        """With fewer maps or rows, mixing costs what it saves."""
        plain = (layer.kernel, layer.stride, layer.dilation) == ((3, 3), (1, 1), (1, 1))
        large = min(x.layout.pitch, layer.output[0]) >= 16 and layer.output[1] >= 7
        return plain and large and x.learns and not layer.per_unit_bias

    def __init__(self, memory: Memory, layer: Convolution, x: States, y: States) -> None:
        super().__init__(memory, layer, x, y)
        bands = -(-layer.output[1] // 4)
        self.x_phases, self.mix_x = _phases(memory, x.layout, bands, _OF_X, border=0, kept=True)
        self.y_phases, self.mix_y = _phases(memory, y.layout, bands, _OF_Y, border=2, kept=False)
        self.in_x, self.in_y = self.x_phases.layout.index, self.y_phases.layout.index
        rows = self.span * self.width * np.arange(6)
        self.mix_kernel = _Mix(memory, _OF_KERNEL, rows[:3], rows[:, None], rows[1])
        self.kernels, self.d_kernels = (memory.reserve(6 * rows[1]) for _ in range(2))
        self.pitch = odd_lines(6 * self.span)
        self.transposed = memory.reserve(self.pitch * self.width)
        self.taps = np.add.outer(x.layout.pitch * np.arange(3), x.layout.lanes)
        self.tap_rows = np.add.outer(rows, self.width * self.taps)

    def begin(self, code: Writer) -> None:
        self.mix_kernel.to_phases(code, self.kernels, self.weight.value)

    def forward(self, code: Writer) -> None:
        x, y = self.x_phases.value, self.y_phases.value
        self.mix_x.to_phases(code, x, self.x.value)
        for phase in range(6):
            in_every_row = (_OF_Y[phase] == 1).all()
            code.product(
                out=(y, self.in_y[phase, :, 2:-2]),
                base=(self.bias.value if in_every_row else self.mix_y.zeros, 0),
                a=(x, self.in_x[phase, :, :-2], self.taps),
                b=(self.kernels, self.tap_rows[phase]),
                width=self.width,
                each=True,
            )
        self.mix_y.to_rows(code, self.y.value, y)

    def prepare(self, code: Writer) -> None:
        shape = dict(rows=6 * self.span, columns=self.width, y_pitch=self.pitch, x_pitch=self.width)
        code.once(kernels.transpose, y=self.transposed, x=self.kernels, **shape)
        code.once(kernels.clear, y=self.d_kernels, size=6 * self.span * self.width)

    def backward(self, code: Writer) -> None:
        dx, dy, pitch = self.x_phases.gradient, self.y_phases.gradient, self.x.layout.pitch
        self.bias.backward(code.each, self.y.gradient, self.y.layout.positions.size, self.width)
        self.mix_y.to_phases(code, dy, self.y.gradient)
        column, maps = np.ix_(np.arange(3), self.y.layout.lanes)
        inside = slice(self.layer.padding[1], -self.layer.padding[1] or None)
        for phase in range(6):
            gradient = (self.d_kernels, self.tap_rows[phase])
            code.product(
                out=gradient,
                base=gradient,
                a=(self.x_phases.value, self.taps, self.in_x[phase, :, :-2]),
                b=(dy, self.in_y[phase, :, 2:-2]),
                width=self.width,
                each=True,
            )
            code.product(
                out=(dx, self.in_x[phase, :, inside]),
                base=(self.mix_x.zeros, 0),
                a=(dy, self.in_y[phase, :, :-2][:, inside], (2 - column) * self.width + maps),
                b=(self.transposed, phase * self.span + column * pitch + self.pitch * maps),
                width=pitch,
                each=True,
            )
        self.mix_x.to_rows(code, self.x.gradient, dx)

    def finish(self, code: Writer) -> None:
        self.mix_kernel.to_rows(code, self.weight.gradient, self.d_kernels)


def _phases(
    memory: Memory, of: Layout, bands: int, band: NDArray, border: int, kept: bool
) -> tuple[States, _Mix]:
    """Their layout's index is by phase, band and column, with `border` zeros on each side.

    Values that are `kept` for the backward pass have a copy for each sample.
    """
    columns = of.positions.shape[1]
    index = of.pitch * np.arange(6 * bands * (columns + 2 * border)).reshape(6, bands, -1)
    layout = Layout(index, index.size * of.pitch, of.pitch)
    value, gradient = memory.reserve(layout.size, per_sample=kept), memory.reserve(layout.size)
    states = States(layout, value, gradient, learns=True)
    return states, _Mix(memory, band, of.positions[:, 0], index[..., border], columns * of.pitch)
