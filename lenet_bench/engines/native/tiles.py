"""The tiles that `contraction` keeps in registers, and the cheapest of them for a product.

With few maps, each value of `a` would feed one multiply-add, and loads would set the pace. Sliding
tiles serve that case: where rows and terms both step along a row of the image, row r of term t
reads the same pixel as row r + 1 of term t − 1, so it is loaded once for all.
"""

from functools import cache
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_bench.engines.native.vectors import ARM, FEATURES, LANES


class _Core(NamedTuple):
    registers: int
    lanes: int
    """Floats in a register."""
    rows: int
    """The most in a tile, where each row's pointer takes an integer register."""
    multiply_adds: int
    loads: int
    """Of registers in a cycle, as are the multiply-adds."""


_AVX512 = "+avx512f" in FEATURES.split(",")
_NEON = _Core(32, 4, 14, 4, 3)  # Apple's and Neoverse V's four pipes; two need no other tiles
_CORE = _NEON if ARM else _Core(32, 16, 10, 2, 2) if _AVX512 else _Core(16, 8, 10, 2, 2)
_CACHED = 32_768
"""Floats of one operand that stay in a second-level cache beside the others."""


def pieces(width: int) -> list[tuple[int, int]]:
    """A tile row's registers, as (first lane, lanes)."""
    return [(first, min(_CORE.lanes, width - first)) for first in range(0, width, _CORE.lanes)]


class Tile(NamedTuple):
    rows: int
    width: int
    run: int = 1
    """Terms taken at a time; more than one makes it a sliding tile."""
    span: int = 1
    """Rows at a time that lie along one row of the image."""
    steps: tuple[int, int] = (1, 1)
    """Floats of `a` from one row of a span to the next, and from one term of a run."""
    banks: int = 1
    """Sets of sums that take turns, where one set is too few to hide the latency."""
    paired: Literal["rows", "terms"] | None = None
    """Neighbours that share a register of 16 floats, in its even and odd lanes."""
    lanewise: bool = False


_PLAIN = [
    Tile(rows, width)
    for width in range(LANES, 6 * LANES, LANES)
    for rows in range(1, _CORE.rows + 1)
    if (rows + 1) * len(pieces(width)) + 1 <= _CORE.registers
]
"""Those whose sums fit in registers, beside a row of b and one value of a."""
# For the 5×5 kernels of LeNet-5 and LeNet-1: first the forward pass, then the weights' gradient,
# then the input's. Other shapes take plain tiles.
_ON_IMAGES = (
    [
        Tile(28, 8, run=5, span=28, paired="rows"),
        Tile(24, 8, run=5, span=24, paired="rows"),
        Tile(25, 8, run=2, span=5, banks=2, paired="terms"),
    ]
    if _AVX512
    else [Tile(7, 8, run=5, span=7), Tile(8, 8, run=5, span=8), Tile(5, 8, run=4, span=5, banks=2)]
)
_ON_MAPS = [
    Tile(10, 16, run=5, span=10, steps=(8, 8)),
    Tile(8, 16, run=5, span=8, steps=(8, 8)),
    Tile(10, 16, run=5, span=5, steps=(8, 8)),
    Tile(10, 16, run=4, span=5, steps=(8, 8)),
    Tile(10, 32, run=4, span=10, steps=(16, 1)),
    Tile(8, 24, run=4, span=8, steps=(16, 1)),
]
_SLIDING = _ON_IMAGES + (_ON_MAPS if _AVX512 else [])
_LANEWISE = [t._replace(lanewise=True) for t in _PLAIN if t.width <= 16 and t.rows in (1, 2, 5, 9)]
TILES = _PLAIN + _SLIDING + _LANEWISE


def _cycles(rows: int, width: int) -> float:
    """One term of a tile, on a core whose multiply-adds have a latency of four."""
    registers = len(pieces(width))
    return (
        max(rows * registers / _CORE.multiply_adds, (rows + registers + 2) / _CORE.loads, 4) + 0.5
    )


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


def is_far(rows: int, terms: int, width: int) -> bool:
    """Whether a product's b or out is too large to stay in the second-level cache."""
    return max(rows, terms) * width > _CACHED


def blocks(rows: int, terms: int, width: int) -> list[tuple[slice, slice]]:
    """Split a product's rows and terms, so that what a part reads again is still in the cache."""
    some = max(_CACHED // width, 128) if terms * width > 2 * _CACHED else terms
    block = max(_CACHED // width, 120) // 60 * 60 if rows * width > 2 * _CACHED else rows
    starts = product(range(0, terms, some), range(0, rows, block))
    return [(slice(row, row + block), slice(term, term + some)) for term, row in starts]


def tiling(
    a_rows: NDArray, terms: NDArray, width: int, lanewise: bool = False
) -> list[tuple[Tile, range, range]]:
    """Cover a product with blocks of equal tiles: (tile, rows, lanes) for each."""
    a_terms, b_terms = terms.T
    for tile in () if lanewise else _SLIDING:
        if (
            width == tile.width
            and len(a_rows) % tile.rows == 0
            and _in_runs(a_rows, tile.span, tile.steps[0])
            and _in_runs(a_terms, tile.run, tile.steps[1])
            and _in_runs(b_terms, tile.run, b_terms[1] - b_terms[0])
        ):
            return [(tile, range(len(a_rows)), range(width))]
    return _plain_tiling(len(a_rows), width, lanewise)


def _in_runs(offsets: NDArray, run: int, step: int) -> bool:
    return len(offsets) % run == 0 and bool((np.diff(offsets.reshape(-1, run)) == step).all())


@cache
def _plain_tiling(rows: int, width: int, lanewise: bool) -> list[tuple[Tile, range, range]]:
    tiles = _LANEWISE if lanewise else _PLAIN
    strips = {
        w: _cheapest_cover(rows, {t.rows: _cycles(t.rows, w) for t in tiles if t.width == w})
        for w in sorted({tile.width for tile in tiles})
    }
    parts, lane = [], 0
    _, columns = _cheapest_cover(width, {w: cost for w, (cost, _) in strips.items()})
    for w, across in columns.items():
        row = 0
        for r, down in strips[w][1].items():
            tile = Tile(r, w, lanewise=lanewise)
            parts.append((tile, range(row, row + r * down), range(lane, lane + w * across)))
            row += r * down
        lane += w * across
    return parts
