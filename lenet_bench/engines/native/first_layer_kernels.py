"""LeNet's first two layers as one kernel, for images that are mostly blank.

It convolves one map with up to eight 5×5 kernels, and pools 2×2 windows. All blank windows give one
result, which is worked out once. Every sum is in the order of the separate kernels, so the bits are
theirs.
"""

from typing import Any

from numba import float32
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from lenet_bench.engines.native.activation_kernels import squashed
from lenet_bench.engines.native.operations import Pointer, alike, operation
from lenet_bench.engines.native.vectors import (
    LANES,
    LINE,
    Vector,
    at,
    fma,
    if_greater,
    inlined,
    lanes_other_than,
    load,
    load_line,
    splat,
    store,
)

WIDTHS = range(LINE, 2 * LINE + 1, 2)
"""Of the images that it takes."""
_KERNEL_ROW = LANES * LANES
"""Floats from one row of the kernels to the next."""


@inlined
def _inked_columns(x: Pointer, width: int, blank: float) -> tuple[int, int]:
    """The range of output columns that see any ink in six rows of x. It starts with a window."""
    marks = 0
    for row in range(6):
        for left in (0, width - LINE):
            marks |= lanes_other_than(load_line(x, row * width + left), float32(blank)) << left
    return max(trailing_zeros(marks) - 4, 0) & ~1, min(64 - leading_zeros(marks), width - 4)


@inlined
def _plus_kernel_row(sums: Any, x: Pointer, weight: Pointer) -> tuple[Vector, ...]:
    """For four neighbouring positions."""
    a, b, c, d = sums
    for i in range(5):
        w = load(weight, i * LANES)
        a, b, c, d = fma(x[i], w, a), fma(x[i + 1], w, b), fma(x[i + 2], w, c), fma(x[i + 3], w, d)
    return a, b, c, d


@inlined
def _pooled(a: Vector, b: Vector, c: Vector, d: Vector, rule: Any) -> tuple[Vector, Vector]:
    """A window's output and its winner, from its four sums in reading order."""
    bias, is_max, constants, coefficient, pool_bias = rule
    a, b, c, d = bias + a, bias + b, bias + c, bias + d
    if not is_max:
        upper = squashed(a, constants) + squashed(b, constants)
        lower = squashed(c, constants) + squashed(d, constants)
        return fma(coefficient, upper + lower, pool_bias), splat(0)
    best, winner = if_greater(b, a, b, a), if_greater(b, a, 1, 0)
    best, winner = if_greater(c, best, c, best), if_greater(c, best, 2, winner)
    return if_greater(d, best, d, best), if_greater(d, best, 3, winner)


@inlined
def _write(y: Pointer, winners: Pointer, unit: int, pooled: tuple[Vector, Vector]) -> None:
    store(y, unit, pooled[0])
    store(winners, unit, pooled[1])


@operation(
    lambda o: (
        dict(x=o.height * o.width, weight=5 * _KERNEL_ROW, constants=13)
        | alike("y winners", (o.height - 4) // 2 * (o.width - 4) // 2 * LANES)
        | alike("bias coefficient pool_bias", LANES)
    )
)
def convolve_and_pool(
    y: Pointer,
    winners: Pointer,
    x: Pointer,
    weight: Pointer,
    bias: Pointer,
    height: int,
    width: int,
    blank: float,
    is_max: bool,
    constants: Pointer,
    coefficient: Pointer,
    pool_bias: Pointer,
) -> None:
    """Unless it `is_max`, it applies `squash` with these `constants`, and then `subsample`."""
    rule = load(bias, 0), is_max, constants, load(coefficient, 0), load(pool_bias, 0)
    sums, down = splat(0), (width - 4) // 2 * LANES
    for tap in range(25):
        sums = fma(blank, load(weight, tap // 5 * _KERNEL_ROW + tap % 5 * LANES), sums)
    on_blank = _pooled(sums, sums, sums, sums, rule)
    for top in range(0, height - 5, 2):
        for unit in range(top // 2 * down, (top // 2 + 1) * down, LANES):
            _write(y, winners, unit, on_blank)
        first, end = _inked_columns(at(x, top * width), width, blank)
        for column in range(first, end, 4):
            left = min(column, width - 8)
            upper = lower = splat(0), splat(0), splat(0), splat(0)
            for row in range(5):
                pixels, w = at(x, (top + row) * width + left), at(weight, row * _KERNEL_ROW)
                upper = _plus_kernel_row(upper, pixels, w)
                lower = _plus_kernel_row(lower, at(pixels, width), w)
            unit = top // 2 * down + left // 2 * LANES
            _write(y, winners, unit, _pooled(upper[0], upper[1], lower[0], lower[1], rule))
            _write(y, winners, unit + LANES, _pooled(upper[2], upper[3], lower[2], lower[3], rule))
