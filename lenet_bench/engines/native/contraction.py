"""The one matrix product behind every pass of convolutions and of batched full layers.

    out[out_row[i] + j] = base[base_row[i] + j] + Σ_t a[a_row[i] + a_term[t]] × b[b_term[t] + j]

Tables of offsets stand in for unfolding the image. A tile of rows i and lanes j stays in
registers while t runs. Rows are written one after the other, so with `out` as `base` they may
overlap, which is how a convolution's gradient is scattered back onto its input.
"""

from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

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


TILES = [
    (rows, width)
    for width in range(LANES, 6 * LANES, LANES)
    for rows in range(1, _MOST_ROWS + 1)
    if (rows + 1) * len(_pieces(width)) + 1 <= _REGISTERS
]
"""The (rows, lanes) whose sums fit in registers, beside a row of b and one value of a."""


def _cycles(rows: int, width: int) -> float:
    """One term of a tile: two multiply-adds and two loads a cycle, and a latency of four."""
    registers = len(_pieces(width))
    return max(rows * registers / 2, (rows + registers + 1) / 2, 4) + 0.5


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


@cache
def tiling(rows: int, width: int) -> list[tuple[int, range, range]]:
    """Cover a product with blocks of equal tiles: (index in TILES, rows, lanes) for each."""
    strips = {
        w: _cheapest_cover(rows, {r: _cycles(r, w) for r, tile_width in TILES if tile_width == w})
        for _, w in TILES
    }
    blocks, lane = [], 0
    for w, across in _cheapest_cover(width, {w: cost for w, (cost, _) in strips.items()})[
        1
    ].items():
        row = 0
        for r, down in strips[w][1].items():
            blocks.append(
                (TILES.index((r, w)), range(row, row + r * down), range(lane, lane + w * across))
            )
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
            function = ir.Function(builder.module, kind, "contract_{}x{}".format(*shape))
            function.linkage = "internal"
            function.attributes.add("noinline")
            _emit_tiles(ir.IRBuilder(function.append_basic_block()), shape, *function.args)
            builder.call(function, arguments)
            builder.branch(done)
        builder.position_at_end(done)

    count = types.int64
    return types.void(out, base, a, b, rows, count, terms, count, count, count), generate


def _emit_tiles(builder: Any, shape: tuple[int, int], *arguments: Any) -> None:
    out, base, a, b, rows, row_count, terms, term_count, width = arguments
    height, lanes = shape
    pieces = _pieces(lanes)
    number = width.type

    def moved(pointer: Any, *offsets: Any) -> Any:
        for offset in offsets:
            pointer = builder.gep(pointer, [number(offset) if isinstance(offset, int) else offset])
        return pointer

    def entry(table: Any, columns: int, row: Any, column: int) -> Any:
        cell = moved(table, builder.mul(row, number(columns)), column)
        return builder.sext(builder.load(cell), number)

    with (
        cgutils.for_range_slice(builder, number(0), width, number(lanes)) as (j, _),
        cgutils.for_range_slice(builder, number(0), row_count, number(height)) as (i, _),
    ):
        sums = {}
        for r in range(height):
            for first, count in pieces:
                zero = ir.VectorType(FLOAT, count)(None)
                sums[r, first] = cgutils.alloca_once_value(builder, zero)
        a_rows = [moved(a, entry(rows, 3, i, 3 * r + 2)) for r in range(height)]

        with cgutils.for_range(builder, term_count) as loop:
            a_term, b_term = (entry(terms, 2, loop.index, column) for column in (0, 1))
            b_row = [emit_load(builder, moved(b, j, b_term, first), n) for first, n in pieces]
            for r, a_row in enumerate(a_rows):
                scalar = builder.load(moved(a_row, a_term))
                for (first, count), b_piece in zip(pieces, b_row, strict=True):
                    factors = emit_splat(builder, scalar, count), b_piece
                    cell = sums[r, first]
                    builder.store(emit_call(builder, "fmuladd", *factors, builder.load(cell)), cell)

        for r in range(height):
            out_row = moved(out, j, entry(rows, 3, i, 3 * r))
            base_row = moved(base, j, entry(rows, 3, i, 3 * r + 1))
            for first, count in pieces:
                start = emit_load(builder, moved(base_row, first), count)
                value = builder.fadd(start, builder.load(sums[r, first]))
                emit_store(builder, moved(out_row, first), value)
    builder.ret_void()
