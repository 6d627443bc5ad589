"""A program: one batch's work as a table of kernel calls, and the proof that it stays in bounds.

Sizes are data in that table, so the kernels are compiled once and serve every network.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenet_bench.engines.native.contraction import contract
from lenet_bench.engines.native.kernels import OPERATIONS
from lenet_bench.engines.native.memory import Place
from lenet_bench.engines.native.operations import Offsets, Operation, Pointer, Turn
from lenet_bench.engines.native.tiles import TILES, blocks, is_far, tiling

_WORDS = 1 + 2 * max(len(operation.operands) for operation in OPERATIONS)


class Program(NamedTuple):
    instructions: NDArray[np.int64]
    loops: NDArray[np.int64]
    """Rows of: first and end instruction, samples to repeat them for, and the first's place in
    the batch."""
    tables: NDArray[np.int32]
    """The tables of offsets, end to end; an instruction names one by where it starts."""

    def spans(self, line: int) -> Iterator[tuple[str, Place, int]]:
        """Each pointer of an instruction: its name, its place and how many floats it reaches."""
        code, *words = self.instructions[line].tolist()
        operation, operands = OPERATIONS[code], dict[str, Any]()
        for i, (name, kind) in enumerate(operation.operands.items()):
            operands[name] = word = words[2 * i]
            if kind is Pointer:
                operands[name] = Place(word, words[2 * i + 1])
            elif kind is Offsets:
                columns, rows = self.tables[word - 2 : word].tolist()
                # Read as unsigned, a negative offset reaches past any block.
                offsets = self.tables[word : word + rows * columns].view(np.uint32)
                operands[name] = [int(offsets[c::columns].max()) for c in range(columns)]
                operands[f"{name}_count"] = rows
        reach = operation.reach(SimpleNamespace(**operands))
        for name, place in operands.items():
            if isinstance(place, Place):
                yield f"{name} of {operation.compiled.__name__}", place, reach[name]

    def share_copies(self, starts: list[int]) -> None:
        """Where only one loop uses an array, let a group's samples take turns with its first copy.

        That copy stays in the cache, and the others are never touched.
        """
        pointers = defaultdict(list)
        for first, end, _, group in self.loops.tolist():
            for words in self.instructions[first:end]:
                for i, kind in enumerate(OPERATIONS[words[0]].operands.values()):
                    if kind is Pointer:
                        place = words[1 + 2 * i :]
                        pointers[group, bisect_right(starts, place[0])].append((first, place))
        for uses in pointers.values():
            if len({loop for loop, _ in uses}) == 1:
                for _, place in uses:
                    place[1] = 0

    def check(self, starts: list[int]) -> None:
        """Prove that no pointer leaves the array in which it begins. Raises `IndexError`."""
        for first, end, samples in np.unique(self.loops[:, :3], axis=0).tolist():
            for name, place, floats in (s for i in range(first, end) for s in self.spans(i)):
                following = bisect_right(starts, place.offset)
                last = place.offset + (samples - 1) * place.stride + floats
                if not 0 < following < len(starts) or not place.offset <= last <= starts[following]:
                    raise IndexError(f"{name} leaves its array: {place.offset} to {last}")


def table(*columns: ArrayLike) -> NDArray[np.int32]:
    rows = np.empty((*np.broadcast(*columns).shape, len(columns)), np.int32)
    for i, column in enumerate(columns):
        rows[..., i] = column
    return rows.reshape(-1, len(columns))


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
        self._closed = 0
        """Loops that take no further instructions."""
        self._tables: dict[bytes, int] = {}
        self._table_size = 0

    @property
    def samples(self) -> int:
        return len(self.group)

    def groups(self, capacity: int) -> Iterator[None]:
        """Split the batch, and yield for a group's instructions unless the last group's serve."""
        loops: list[list[int]] = []
        for first in range(0, self.batch, capacity):
            self.group = range(first, min(first + capacity, self.batch))
            if first and self.samples == capacity:
                self._loops += [[*loop[:3], first] for loop in loops]
            else:
                self._closed = len(self._loops)
                yield
                loops = self._loops[self._closed :]
        self._closed = len(self._loops)

    def each(self, operation: Operation, /, **operands: Any) -> None:
        """Run for each sample. Neighbouring calls share a loop, so a sample stays in the cache."""
        self._add(operation, operands, self.samples)

    def once(self, operation: Operation, /, **operands: Any) -> None:
        self._add(operation, operands, 1)

    def product(
        self,
        out: tuple[Place, ArrayLike],
        base: tuple[Place, ArrayLike],
        a: tuple[Place, ArrayLike, ArrayLike],
        b: tuple[Place, ArrayLike],
        width: int,
        *,
        each: bool,
        lanewise: bool = False,
    ) -> None:
        """`contraction`'s product: out and base with their rows, a with rows and terms, b with
        its terms."""
        rows, terms = table(out[1], base[1], a[1]), table(a[2], b[1])
        far = is_far(len(rows), len(terms), width)
        for block, some in blocks(len(rows), len(terms), width):
            if some.start:  # later terms add to the earlier ones' sums
                base, rows[:, 1] = out, rows[:, 0]
            for tile, down, across in tiling(rows[block, 2], terms[some], width, lanewise):
                (self.each if each else self.once)(
                    contract,
                    out=out[0].plus(across.start),
                    base=base[0].plus(across.start),
                    a=a[0].plus(across.start * lanewise),
                    b=b[0].plus(across.start),
                    rows=rows[block][down.start : down.stop],
                    terms=terms[some],
                    width=len(across),
                    tile=TILES.index(tile),
                    ahead=-(-len(terms[some]) * tile.rows // len(down)) if far else 0,
                )

    def finish(self) -> Program:
        tables = np.frombuffer(b"".join(self._tables), np.int32).copy()
        return Program(np.array(self._instructions, np.int64), np.array(self._loops), tables)

    def _add(self, operation: Operation, operands: dict[str, Any], repeats: int) -> None:
        at = len(self._instructions)
        if len(self._loops) == self._closed or self._loops[-1][2] != repeats:
            self._loops.append([at, at, repeats, self.group.start])
        self._loops[-1][1] = at + 1
        words = [OPERATIONS.index(operation)]
        for name, kind in operation.operands.items():
            words += (0, 0) if kind is Turn else self._words(kind, operands.pop(name))
        if operands:
            raise TypeError(f"{operation.compiled.__name__} has no {', '.join(operands)}")
        self._instructions.append(words + [0] * (_WORDS - len(words)))

    def _words(self, kind: Any, value: Any) -> tuple[int, int]:
        if kind is Pointer:
            return value.offset, value.stride
        if kind is Offsets:
            key = np.array(value.shape[::-1], np.int32).tobytes() + value.tobytes()
            if key not in self._tables:
                self._tables[key] = self._table_size + 2
                self._table_size += value.size + 2
            return self._tables[key], 0
        return int(np.float64(value).view(np.int64) if kind is float else value), 0
