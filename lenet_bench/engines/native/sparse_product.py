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
from lenet_bench.engines.native.vectors import INT, LANES, at, emit_call, emit_load, emit_store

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
