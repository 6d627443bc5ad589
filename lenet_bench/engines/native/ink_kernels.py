"""Per-sample descent of a full layer on images whose blank pixels hold `background`, b.

A step moves every weight, but only the rows of inked pixels need be touched. With e = x − b and
D the sum of rate × dy over the steps so far, the weights are held as V, where

    W[i, j] = V[i, j] − b × steps[i, j] × D[j].

A step then takes e × steps × rate × dy from V. `sums` holds four rows: D, the column sums of W and
of `steps`, and the sample's Σ e × steps. Between calls of the compiled loop, V is W.
"""

from numba import float32

from lenet_bench.engines.native import vectors
from lenet_bench.engines.native.operations import Offsets, Pointer, Turn, alike, count, operation
from lenet_bench.engines.native.vectors import LINE, at, fma, kernel, load_line, splat_line, store

_on_ink = operation(
    lambda o: (
        alike("weight steps", (o.rows[0] + 1) * o.width)
        | alike("y dy bias", o.width)
        | {"x": o.rows[0] + 1, "sums": 4 * o.width}
    )
)


@kernel
def _rows_of(sums: Pointer, width: int) -> tuple[Pointer, ...]:
    return sums, at(sums, width), at(sums, 2 * width), at(sums, 3 * width)


@kernel
def _settle(
    weight: Pointer, steps: Pointer, sums: Pointer, rows: Offsets, width: int, background: float
) -> None:
    """Make V equal W, and take the column sums anew."""
    vectors.keep_loops_rolled()
    owed, weight_sums, step_sums, _ = _rows_of(sums, width)
    for j in range(0, 2 * width, LINE):
        store(weight_sums, j, splat_line(0))
    for n in range(count(rows)):
        w, step = at(weight, rows[n] * width), at(steps, rows[n] * width)
        for j in range(0, width, LINE):
            store(w, j, fma(-background * load_line(owed, j), load_line(step, j), load_line(w, j)))
            store(weight_sums, j, load_line(weight_sums, j) + load_line(w, j))
            store(step_sums, j, load_line(step_sums, j) + load_line(step, j))
    for j in range(0, width, LINE):
        store(owed, j, splat_line(0))


@_on_ink
def dense_on_ink(
    y: Pointer,
    x: Pointer,
    bias: Pointer,
    weight: Pointer,
    steps: Pointer,
    sums: Pointer,
    rows: Offsets,
    width: int,
    background: float,
    turn: Turn,
) -> None:
    vectors.keep_loops_rolled()
    if turn.is_first:
        _settle(weight, steps, sums, rows, width, background)
    owed, weight_sums, _, inked = _rows_of(sums, width)
    for j in range(0, width, LINE):
        store(y, j, fma(background, load_line(weight_sums, j), load_line(bias, j)))
        store(inked, j, splat_line(0))
    for n in range(count(rows)):
        ink = x[rows[n]] - float32(background)
        if ink != 0:
            w, step = at(weight, rows[n] * width), at(steps, rows[n] * width)
            for j in range(0, width, LINE):
                store(y, j, fma(ink, load_line(w, j), load_line(y, j)))
                store(inked, j, fma(ink, load_line(step, j), load_line(inked, j)))
    for j in range(0, width, LINE):
        store(y, j, fma(-background * load_line(owed, j), load_line(inked, j), load_line(y, j)))


@_on_ink
def descend_on_ink(
    dy: Pointer,
    x: Pointer,
    weight: Pointer,
    steps: Pointer,
    sums: Pointer,
    rows: Offsets,
    width: int,
    background: float,
    turn: Turn,
) -> None:
    vectors.keep_loops_rolled()
    owed, weight_sums, step_sums, inked = _rows_of(sums, width)
    for j in range(0, width, LINE):
        pull = turn.rate * load_line(dy, j)
        reach = fma(background, load_line(step_sums, j), load_line(inked, j))
        store(weight_sums, j, load_line(weight_sums, j) - pull * reach)
        store(owed, j, load_line(owed, j) + pull)
    for n in range(count(rows) - 1, -1, -1):
        push = -turn.rate * (x[rows[n]] - float32(background))
        if push != 0:
            w, step = at(weight, rows[n] * width), at(steps, rows[n] * width)
            for j in range(0, width, LINE):
                store(w, j, fma(push, load_line(dy, j) * load_line(step, j), load_line(w, j)))
    if turn.is_last:
        _settle(weight, steps, sums, rows, width, background)
