"""The one matrix product behind every pass of convolutions and of batched full layers.

    out[out_row[i] + j] = base[base_row[i] + j] + Σ_t a[a_row[i] + a_term[t]] × b[b_term[t] + j]

Tables of offsets stand in for unfolding the image. A tile of rows i and lanes j stays in
registers while t runs. Rows are written one after the other, so with `out` as `base` they may
overlap, which is how a convolution's gradient is scattered back onto its input.

With eight maps or fewer, each value of `a` would feed one multiply-add, and loads would set the
pace. Sliding tiles serve that case: where rows and terms both step along a row of the image,
row r of term t reads the same pixel as row r + 1 of term t − 1, so it is loaded once for all.
"""

from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy.typing import NDArray

from lenet_bench.engines.native.memory import LANES
from lenet_bench.engines.native.vectors import (
    FLOAT,
    emit_call,
    emit_load,
    emit_splat,
    emit_store,
)

_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")
# NEON's 32 registers of four floats count as 16 of eight, like AVX2's.
_REGISTERS, _WIDEST = (32, 16) if _AVX512 else (16, 8)
_MOST_ROWS = 10  # each row's pointer takes an integer register


def _pieces(width: int) -> list[tuple[int, int]]:
    """A tile row's registers, as (first lane, lanes)."""
    return [(first, min(_WIDEST, width - first)) for first in range(0, width, _WIDEST)]


class Tile(NamedTuple):
    rows: int
    width: int
    run: int = 1
    """Terms taken at a time; more than one makes it a sliding tile."""
    banks: int = 1
    """Sets of sums that take turns, where one set is too few to hide the latency."""


_PLAIN = [
    Tile(rows, width)
    for width in range(LANES, 6 * LANES, LANES)
    for rows in range(1, _MOST_ROWS + 1)
    if (rows + 1) * len(_pieces(width)) + 1 <= _REGISTERS
]
"""Those whose sums fit in registers, beside a row of b and one value of a."""
_SLIDING = [Tile(7, LANES, 5), Tile(8, LANES, 5), Tile(5, LANES, 4, banks=2)]
"""For 5×5 kernels: the forward pass on maps 28 and 24 wide, and the weights' gradient."""
TILES = _PLAIN + _SLIDING


def _cycles(rows: int, width: int) -> float:
    """One term of a tile: two multiply-adds and two loads a cycle, and a latency of four."""
    registers = len(_pieces(width))
    return max(rows * registers / 2, (rows + registers + 2) / 2, 4) + 0.5


def _cheapest_cover(length: int, costs: dict[int, float]) -> tuple[float, dict[int, int]]:
    """The cost, and how many parts of each size, of the cheapest way to make up `length`."""
    bulk = min(costs, key=lambda size: costs[size] / size)
    repeats = max(length // bulk - 4, 0)
    best: dict[int, tuple[float, list[int]]] = {0: (repeats * costs[bulk], [])}
    for n in range(1, length - repeats * bulk + 1):
        options = [
            (best[n - size][0] + cost, [*best[n - size][1], size])
            for size, cost in costs.items()
            if n - size in best
        ]
        if options:
            best[n] = min(options)
    cost, sizes = best[length - repeats * bulk]
    sizes += [bulk] * repeats
    return cost, {size: sizes.count(size) for size in sorted(set(sizes), reverse=True)}


def tiling(a_rows: NDArray, terms: NDArray, width: int) -> list[tuple[Tile, range, range]]:
    """Cover a product with blocks of equal tiles: (tile, rows, lanes) for each."""

    def in_runs(offsets: NDArray, run: int, step: int) -> bool:
        return len(offsets) % run == 0 and bool((np.diff(offsets.reshape(-1, run)) == step).all())

    for tile in _SLIDING if width == LANES else ():
        adjacent = in_runs(a_rows, tile.rows, 1) and in_runs(terms[:, 0], tile.run, 1)
        if adjacent and in_runs(terms[:, 1], tile.run, LANES):
            return [(tile, range(len(a_rows)), range(width))]
    return _plain_tiling(len(a_rows), width)


@cache
def _plain_tiling(rows: int, width: int) -> list[tuple[Tile, range, range]]:
    strips = {
        w: _cheapest_cover(rows, {t.rows: _cycles(t.rows, w) for t in _PLAIN if t.width == w})
        for w in sorted({tile.width for tile in _PLAIN})
    }
    blocks, lane = [], 0
    for w, across in _cheapest_cover(width, {w: cost for w, (cost, _) in strips.items()})[
        1
    ].items():
        row = 0
        for r, down in strips[w][1].items():
            blocks.append((Tile(r, w), range(row, row + r * down), range(lane, lane + w * across)))
            row += r * down
        lane += w * across
    return blocks


@intrinsic
def contract(
    _: Any,
    out: Any,
    base: Any,
    a: Any,
    b: Any,
    rows: Any,
    row_count: Any,
    terms: Any,
    term_count: Any,
    width: Any,
    tile: Any,
) -> Any:
    """One block of `tiling`. `rows` lists (out_row, base_row, a_row); `terms`, (a_term, b_term)."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        *arguments, tile = values
        done = builder.append_basic_block("done")
        switch = builder.switch(tile, done)
        for number, shape in enumerate(TILES):
            case = builder.append_basic_block("tile")
            switch.add_case(tile.type(number), case)
            builder.position_at_end(case)
            kind = ir.FunctionType(ir.VoidType(), [value.type for value in arguments])
            function = ir.Function(builder.module, kind, "contract_{}x{}x{}".format(*shape))
            function.linkage = "internal"
            function.attributes.add("noinline")
            _emit_tiles(ir.IRBuilder(function.append_basic_block()), shape, *function.args)
            builder.call(function, arguments)
            builder.branch(done)
        builder.position_at_end(done)

    count = types.int64
    return types.void(out, base, a, b, rows, count, terms, count, count, count), generate


def _emit_tiles(builder: Any, tile: Tile, *arguments: Any) -> None:
    out, base, a, b, rows, row_count, terms, term_count, width = arguments
    pieces = _pieces(tile.width)
    number = width.type

    def moved(pointer: Any, *offsets: Any) -> Any:
        for offset in offsets:
            pointer = builder.gep(pointer, [number(offset) if isinstance(offset, int) else offset])
        return pointer

    def entry(table: Any, columns: int, row: Any, column: int) -> Any:
        cell = moved(table, builder.mul(row, number(columns)), column)
        return builder.sext(builder.load(cell), number)

    def steps(stop: Any, step: int) -> Any:
        return cgutils.for_range_slice(builder, number(0), stop, number(step))

    with steps(width, tile.width) as (j, _), steps(row_count, tile.rows) as (i, _):
        sums = {
            (bank, r, first): cgutils.alloca_once_value(builder, ir.VectorType(FLOAT, lanes)(None))
            for bank, r, (first, lanes) in product(range(tile.banks), range(tile.rows), pieces)
        }
        a_rows = [moved(a, entry(rows, 3, i, 3 * r + 2)) for r in range(tile.rows)]
        if tile.run > 1:
            a_rows = [moved(a_rows[0], r) for r in range(tile.rows + tile.run - 1)]

        with steps(term_count, tile.run) as (t, _):
            a_term, b_term = (entry(terms, 2, t, column) for column in (0, 1))
            b_rows = {
                (u, first): emit_load(builder, moved(b, j, b_term, u * LANES + first), lanes)
                for u, (first, lanes) in product(range(tile.run), pieces)
            }
            for k, a_row in enumerate(a_rows):
                scalar = builder.load(moved(a_row, a_term))
                for (u, first), b_row in b_rows.items():
                    if cell := sums.get((u % tile.banks, k - u, first)):
                        operands = (
                            emit_splat(builder, scalar, b_row.type.count),
                            b_row,
                            builder.load(cell),
                        )
                        builder.store(emit_call(builder, "fmuladd", *operands), cell)

        for r in range(tile.rows):
            out_row = moved(out, j, entry(rows, 3, i, 3 * r))
            base_row = moved(base, j, entry(rows, 3, i, 3 * r + 1))
            for first, lanes in pieces:
                value = emit_load(builder, moved(base_row, first), lanes)
                for bank in range(tile.banks):
                    value = builder.fadd(value, builder.load(sums[bank, r, first]))
                emit_store(builder, moved(out_row, first), value)
    builder.ret_void()
