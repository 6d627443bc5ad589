"""The matrix product for an `a` that is mostly zeros: a page of ink, or a gradient below a maximum.

    out[out_row[i] + j] += Σ_t a[a_row[i] + a_term[t]] × b[b_term[t] + move + j]

Each row's non-zero terms are listed first. Lanes then go a chunk at a time: a few vectors whose
sums stay in registers, and which may start at different lanes of `out` and `b`.

Below max pooling, `a` is the pooled gradient and `b` the convolution's input. The `move` leads from
a window's corner to its winner, and `out` is the weights' gradient.
"""

from functools import partial
from typing import Any

from numba import int32, uint32
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros

from lenet_bench.engines.native import vectors
from lenet_bench.engines.native.operations import Offsets, Pointer, alike, count, operation
from lenet_bench.engines.native.vectors import (
    INT,
    LANES,
    at,
    emit_call,
    emit_load,
    emit_store,
    fma,
    if_greater,
    load,
    splat,
    store,
)

LONGEST_CHUNK = 12
"""In vectors."""
_BITS = 63


def _reach(o: Any) -> dict[str, int]:
    return alike("a winners", o.rows[1] + o.terms[0] + 1) | dict(
        out=o.rows[0] + o.chunks[0] + LANES,
        b=o.terms[1] + o.moves[0] + o.chunks[1] + LANES,
        lists=list_size(o.rows_count, o.terms_count),
    )


def list_size(rows: int, terms: int) -> int:
    return rows + 2 * rows * terms


@operation(_reach)
def sparse_product(
    out: Pointer,
    a: Pointer,
    b: Pointer,
    winners: Pointer,
    lists: Pointer,
    rows: Offsets,
    terms: Offsets,
    moves: Offsets,
    chunks: Offsets,
) -> None:
    """`rows` lists (out_row, a_row), and `terms` (a_term, b_term). `winners` is laid out as `a` is,
    and indexes `moves`. `chunks` lists the last vector's lane in out and in b, and the count of
    vectors."""
    vectors.keep_loops_rolled()
    ends, entries = vectors.as_integers(lists), at(lists, count(rows))
    places, end, last_move = vectors.as_integers(entries), 0, uint32(count(moves) - 1)
    for i in range(count(rows)):
        values, won = at(a, rows[2 * i + 1]), at(winners, rows[2 * i + 1])
        bits = vectors.as_integers(values)
        for start in range(0, count(terms), _BITS):
            # Marking the terms first leaves no branch to mispredict, and no load behind a store.
            marks = 0
            for t in range(min(start + _BITS, count(terms)) - 1, start - 1, -1):
                marks = 2 * marks + (bits[terms[2 * t]] & 0x7FFFFFFF != 0)
            while marks:
                t = start + trailing_zeros(marks)
                term, place = terms[2 * t], terms[2 * t + 1]
                if last_move:
                    place += moves[min(uint32(int32(won[term])), last_move)]
                entries[end], places[end + 1] = values[term], place
                marks, end = marks & (marks - 1), end + 2
        ends[i] = end
    for chunk in range(count(chunks)):
        last = chunks[3 * chunk + 2] - 1
        starts = (
            at(out, chunks[3 * chunk] - last * LANES),
            at(b, chunks[3 * chunk + 1] - last * LANES),
        )
        _sweep(last, (*starts, entries, ends, rows, count(rows)))


@operation(
    lambda o: dict(
        alike("dy winners places", o.corners_count * vectors.padded(o.maps)),
        out=o.taps_count * o.maps * 5 * LANES,
        x=o.corners[0] + o.right + o.down + max(o.taps) + LANES,
    )
)
def sum_at_winners(
    out: Pointer,
    dy: Pointer,
    x: Pointer,
    winners: Pointer,
    places: Pointer,
    corners: Offsets,
    right: int,
    down: int,
    taps: Offsets,
    maps: int,
) -> None:
    """The weights' gradient below 2×2 max pooling, for kernels too small to repay making lists.

    `places` gets each winner's offset in x: its window's corner, plus `right`, `down` or both. A
    row of `taps` names five vectors from there on, and `out` has their sums for each map in turn.
    """
    vectors.keep_loops_rolled()
    pitch = -(-maps // LANES) * LANES
    for lane in range(0, pitch, LANES):
        for n in range(count(corners)):
            winner = load(winners, n * pitch + lane)
            below = if_greater(winner, 2, down + right, down)
            move = if_greater(winner, 1, below, if_greater(winner, 0, right, 0))
            store(places, n * pitch + lane, vectors.integer_bits(move + corners[n]))
    for i in range(0, 5 * count(taps), 5):
        x0, x1, x2 = at(x, taps[i]), at(x, taps[i + 1]), at(x, taps[i + 2])
        x3, x4 = at(x, taps[i + 3]), at(x, taps[i + 4])
        for lane in range(maps):
            a = b = c = d = e = splat(0)
            for n in range(count(corners)):
                delta, j = dy[n * pitch + lane], vectors.as_integers(places)[n * pitch + lane]
                a, b = fma(delta, load(x0, j), a), fma(delta, load(x1, j), b)
                c, d = fma(delta, load(x2, j), c), fma(delta, load(x3, j), d)
                e = fma(delta, load(x4, j), e)
            for part in (a, b, c, d, e):
                store(out, 0, load(out, 0) + part)
                out = at(out, LANES)


def _emit_sweep(size: int, builder: Any, *arguments: Any) -> None:
    out, b, entries, ends, rows, row_count = arguments
    number = row_count.type
    moved, integer = partial(vectors.emit_moved, builder), partial(vectors.emit_integer, builder)
    begin = cgutils.alloca_once_value(builder, number(0))
    with cgutils.for_range(builder, row_count) as i:
        row, end = integer(moved(rows, i.index, i.index)), integer(moved(ends, i.index))
        zero = vectors.emit_splat(builder, vectors.FLOAT(0))
        sums = [cgutils.alloca_once_value(builder, zero) for _ in range(size)]
        with cgutils.for_range_slice(builder, builder.load(begin), end, number(2)) as (entry, _):
            value = vectors.emit_splat(builder, builder.load(moved(entries, entry)))
            place = integer(builder.bitcast(moved(entries, entry, 1), INT.as_pointer()))
            for k, cell in enumerate(sums):
                term = emit_load(builder, moved(b, place, k * LANES))
                builder.store(emit_call(builder, "fmuladd", value, term, builder.load(cell)), cell)
        builder.store(end, begin)
        for k, cell in enumerate(sums):
            lane = moved(out, row, k * LANES)
            emit_store(builder, lane, builder.fadd(emit_load(builder, lane), builder.load(cell)))


_sweep = vectors.one_of([partial(_emit_sweep, size + 1) for size in range(LONGEST_CHUNK)])
