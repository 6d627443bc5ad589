"""The one matrix product behind every pass of convolutions and of batched full layers.

    out[out_row[i] + j] = base[base_row[i] + j] + Σ_t a[a_row[i] + a_term[t]] × b[b_term[t] + j]

Tables of offsets stand in for unfolding the image. A tile of rows i and lanes j stays in
registers while t runs. Rows are written one after the other, so with `out` as `base` they may
overlap, which is how a convolution's gradient is scattered back onto its input.

A `lanewise` tile adds j to the offset in `a` too, which makes a convolution depthwise.
"""

from functools import partial
from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from lenet_bench.engines.native.operations import Offsets, Pointer, count, operation
from lenet_bench.engines.native.tiles import TILES, Tile, pieces
from lenet_bench.engines.native.vectors import (
    FLOAT,
    LANES,
    LINE,
    emit_call,
    emit_integer,
    emit_load,
    emit_moved,
    emit_prefetch,
    emit_shuffle,
    emit_splat,
    emit_store,
    one_of,
)

_EVEN, _ODD = [*range(0, 2 * LANES, 2)], [*range(1, 2 * LANES, 2)]
_INTERLEAVED = [lane + half for lane in range(LANES) for half in (0, LANES)]


@operation(
    lambda o: dict(
        out=o.rows[0] + o.width,
        base=o.rows[1] + o.width,
        a=o.rows[2] + o.terms[0] + (o.width if TILES[o.tile].lanewise else 1),
        b=o.terms[1] + o.width,
    )
)
def contract(
    out: Pointer,
    base: Pointer,
    a: Pointer,
    b: Pointer,
    rows: Offsets,
    terms: Offsets,
    width: int,
    tile: int,
    ahead: int,
) -> None:
    """One block of `tiling`. `rows` lists (out_row, base_row, a_row); `terms`, (a_term, b_term).

    With `ahead`, each tile asks for its rows of `base`, and for so many terms of b's next lanes.
    """
    _switch_tile(tile, (out, base, a, b, rows, count(rows), terms, count(terms), width, ahead))


def _emit_tiles(tile: Tile, builder: Any, *arguments: Any) -> None:
    out, base, a, b, rows, row_count, terms, term_count, width, ahead = arguments
    number = width.type
    row_step, term_step = (2 if tile.paired == axis else 1 for axis in ("rows", "terms"))
    own_rows, own_terms = range(0, tile.rows, row_step), range(0, tile.run, term_step)
    banks = range(0, tile.banks, term_step)
    registers = [(0, 2 * LANES)] if tile.paired else pieces(tile.width)
    reads = sorted(
        (r - r % tile.span, r % tile.span * tile.steps[0] + u * tile.steps[1], r, u)
        for r, u in product(own_rows, own_terms)
    )

    moved = partial(emit_moved, builder)

    def entry(table: Any, columns: int, row: Any, column: int) -> Any:
        return emit_integer(builder, moved(table, builder.mul(row, number(columns)), column))

    def steps(stop: Any, step: int) -> Any:
        return cgutils.for_range_slice(builder, number(0), stop, number(step))

    def read_a(pointer: Any, first: int, lanes: int) -> Any:
        if tile.lanewise:
            return emit_load(builder, moved(pointer, j, first), lanes)
        if not tile.paired:
            return emit_splat(builder, builder.load(pointer), lanes)
        pair = emit_load(builder, pointer, 2)
        return emit_shuffle(builder, pair, pair, [0, 1] * LANES)

    def read_b(u: int, offset: Any, first: int, lanes: int) -> Any:
        if not tile.paired:
            return emit_load(builder, moved(b_run[u], offset, first), lanes)
        even, odd = (emit_load(builder, moved(b_run[v], offset)) for v in (u, u + term_step - 1))
        return emit_shuffle(builder, even, odd, _INTERLEAVED)

    def results(r: int, first: int) -> list[Any]:
        """Row r's sums, one a bank."""
        whole = [builder.load(sums[bank, r - r % row_step, first]) for bank in banks]
        if not tile.paired:
            return whole
        halves = [emit_shuffle(builder, whole[0], whole[0], lanes) for lanes in (_EVEN, _ODD)]
        return [halves[r % 2]] if tile.paired == "rows" else halves

    def prefetch(i: Any, j: Any) -> None:
        def lines(row: Any) -> None:
            for first in range(0, tile.width, LINE):
                emit_prefetch(builder, moved(row, j, first))

        for r in range(tile.rows):
            lines(moved(base, entry(rows, 3, i, 3 * r + 1)))
        done = builder.mul(builder.udiv(i, number(tile.rows)), ahead)
        with steps(ahead, 1) as (t, _):
            t = builder.add(done, t)
            with builder.if_then(builder.icmp_signed("<", t, term_count)):
                lines(moved(b, entry(terms, 2, t, 1), tile.width))

    start = entry(terms, 2, number(0), 1)
    b_run = [moved(b, builder.sub(entry(terms, 2, number(u), 1), start)) for u in range(tile.run)]
    with steps(width, tile.width) as (j, _), steps(row_count, tile.rows) as (i, _):
        with builder.if_then(builder.icmp_signed("!=", ahead, number(0))):
            prefetch(i, j)
        sums = {
            (bank, r, first): cgutils.alloca_once_value(builder, ir.VectorType(FLOAT, lanes)(None))
            for bank, r, (first, lanes) in product(banks, own_rows, registers)
        }
        spans = {r: moved(a, entry(rows, 3, i, 3 * r + 2)) for r in range(0, tile.rows, tile.span)}

        with steps(term_count, tile.run) as (t, _):
            a_term, b_term = (entry(terms, 2, t, column) for column in (0, 1))
            b_rows = {
                (u, first): read_b(u, builder.add(j, b_term), first, lanes)
                for u, (first, lanes) in product(own_terms, registers)
            }
            # Pixel by pixel, so that LLVM merges the loads of each.
            for top, pixel, r, u in reads:
                for first, lanes in registers:
                    x = read_a(moved(spans[top], a_term, pixel), first, lanes)
                    cell = sums[u % tile.banks, r, first]
                    operands = x, b_rows[u, first], builder.load(cell)
                    builder.store(emit_call(builder, "fmuladd", *operands), cell)

        # A load stalls on a recent store that it overlaps in part, so neighbours go far apart.
        order = sorted(range(tile.rows), key=lambda r: r % 3)
        # The table is read before any store: some systems let no load pass an unknown address.
        starts = [[entry(rows, 3, i, 3 * r + column) for column in (0, 1)] for r in order]
        for r, (out_start, base_start) in zip(order, starts, strict=True):
            out_row, base_row = moved(out, j, out_start), moved(base, j, base_start)
            for first, lanes in pieces(tile.width):
                value = emit_load(builder, moved(base_row, first), lanes)
                for part in results(r, first):
                    value = builder.fadd(value, part)
                emit_store(builder, moved(out_row, first), value)


_switch_tile = one_of([partial(_emit_tiles, tile) for tile in TILES])
