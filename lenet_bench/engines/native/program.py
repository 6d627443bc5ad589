"""A program: one batch's work as a table of kernel calls.

Sizes are data in that table, so the kernels are compiled once and serve every network.
"""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenet_bench.engines.native.memory import Place
from lenet_bench.engines.native.tiles import TILES, tiling

PLACES, NUMBERS = 7, 6
"""The most that an instruction has of each."""


class Op(IntEnum):
    """Each calls the kernel of the same name."""

    CONTRACT = auto()
    SQUASH = auto()
    SQUASH_BACKWARD = auto()
    RELU = auto()
    RELU_BACKWARD = auto()
    SUBSAMPLE = auto()
    SUBSAMPLE_BACKWARD = auto()
    MAX_POOL = auto()
    MAX_POOL_BACKWARD = auto()
    DENSE = auto()
    DENSE_DESCEND = auto()
    BATCH_MOMENTS = auto()
    BATCH_NORM = auto()
    BATCH_NORM_BACKWARD = auto()
    DROPOUT_MASK = auto()
    RBF = auto()
    RBF_BACKWARD = auto()
    CLEAR = auto()
    MULTIPLY = auto()
    COPY_ROWS = auto()
    ADD_ROWS = auto()
    TRANSPOSE = auto()
    READ_PIXELS = auto()
    LOSS = auto()
    DESCEND = auto()
    MOMENTUM = auto()
    ADAM = auto()


class Program(NamedTuple):
    instructions: NDArray[np.int64]
    """Rows of: the op, `NUMBERS` numbers, then `PLACES` pairs of offset and stride."""
    loops: NDArray[np.int64]
    """Rows of: first and end instruction, samples to repeat them for, and the first's place in
    the batch."""
    tables: NDArray[np.int32]
    """The tables of offsets, end to end; an instruction names one by where it starts."""


def _side_by_side(*columns: ArrayLike) -> NDArray[np.int32]:
    return np.stack([np.ravel(c) for c in np.broadcast_arrays(*columns)], 1).astype(np.int32)


class Writer:
    """Collects a program's instructions, for one group of a batch's samples at a time."""

    def __init__(self, batch: int, *, training: bool, squared: bool, fused: str | None) -> None:
        self.batch = batch
        self.training = training
        self.squared = squared
        """The backward pass carries SDLM's second derivatives."""
        self.fused = fused
        """The optimizer, if full layers take its step during their backward pass."""
        self.group = range(batch)
        self._instructions: list[list[int]] = []
        self._loops: list[list[int]] = []
        self._tables: dict[bytes, int] = {}
        self._table_size = 0

    @property
    def samples(self) -> int:
        return len(self.group)

    def each(self, op: Op, places: list[Place], *numbers: int) -> None:
        """Run for each sample. Neighbouring calls share a loop, so a sample stays in the cache."""
        self._add(op, places, numbers, self.samples)

    def once(self, op: Op, places: list[Place], *numbers: int) -> None:
        self._add(op, places, numbers, 1)

    def table(self, *columns: ArrayLike) -> tuple[int, int]:
        """Store a table of offsets, and give its start and its count of rows."""
        rows = _side_by_side(*columns)
        if (key := rows.tobytes()) not in self._tables:
            self._tables[key] = self._table_size
            self._table_size += rows.size
        return self._tables[key], len(rows)

    def product(
        self,
        out: tuple[Place, ArrayLike],
        base: tuple[Place, ArrayLike],
        a: tuple[Place, ArrayLike, ArrayLike],
        b: tuple[Place, ArrayLike],
        width: int,
        *,
        each: bool,
    ) -> None:
        """`contraction`'s product: out and base with their rows, a with rows and terms, b with
        its terms."""
        rows, _ = self.table(out[1], base[1], a[1])
        terms = self.table(a[2], b[1])
        for tile, down, across in tiling(np.ravel(a[1]), _side_by_side(a[2], b[1]), width):
            lane = across.start
            places = [out[0].plus(lane), base[0].plus(lane), a[0], b[0].plus(lane)]
            numbers = (rows + 3 * down.start, len(down), *terms, len(across), TILES.index(tile))
            self._add(Op.CONTRACT, places, numbers, self.samples if each else 1)

    def finish(self) -> Program:
        tables = np.frombuffer(b"".join(self._tables), np.int32).copy()
        return Program(np.array(self._instructions, np.int64), np.array(self._loops), tables)

    def _add(self, op: Op, places: list[Place], numbers: tuple[int, ...], repeats: int) -> None:
        at = len(self._instructions)
        if not self._loops or self._loops[-1][2:] != [repeats, self.group.start]:
            self._loops.append([at, at, repeats, self.group.start])
        self._loops[-1][1] = at + 1
        pairs = [n for place in places + [Place(0)] * (PLACES - len(places)) for n in place]
        self._instructions.append([op, *numbers, *[0] * (NUMBERS - len(numbers)), *pairs])
