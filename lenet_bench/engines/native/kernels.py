"""The compiled loop that runs a program over batch after batch, with no allocation."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.core import event
from numpy.typing import NDArray

from lenet_bench.engines.native import batch_norm_kernels as norms
from lenet_bench.engines.native import layer_kernels as layers
from lenet_bench.engines.native import training_kernels as training
from lenet_bench.engines.native.contraction import contract
from lenet_bench.engines.native.program import NUMBERS, Op
from lenet_bench.engines.native.vectors import (
    FLUSH_DENORMALS,
    Pointer,
    at,
    kernel,
    start_of,
    swap_float_mode,
)

_SIGNATURE = (
    "i8(i8[:, ::1], i8[:, ::1], i4[::1], f4[::1], f4[:, ::1], i8[::1], i8[::1], f8[::1], i8, i8, "
    "f4[:, ::1], f4[::1])"
)


@kernel
def _place(memory: Pointer, instruction: Pointer, number: int, sample: int) -> Pointer:
    pair = at(instruction, 1 + NUMBERS + 2 * number)
    return at(memory, pair[0] + sample * pair[1])


def _define(sources: str) -> Any:
    # Numba's cache watches only this file, but keys on what a function closes over. Closing over
    # a hash of all the kernels' sources makes a change to any of them compile anew.
    @njit(cache=True, nogil=True, error_model="numpy")
    def run_program(
        instructions: NDArray,
        loops: NDArray,
        offsets: NDArray,
        block: NDArray,
        pixels: NDArray,
        labels: NDArray,
        examples: NDArray,
        rates: NDArray,
        updates_done: int,
        dropout_key: int,
        scores: NDArray,
        losses: NDArray,
    ) -> int:
        """Run once for each rate, on equal batches. Fills scores and losses; counts mistakes."""
        _ = sources
        mode = swap_float_mode(FLUSH_DENORMALS)
        memory, tables = start_of(block), start_of(offsets)
        batch = len(labels) // len(rates)
        mistakes = 0
        for update in range(len(rates)):
            rate = np.float32(rates[update])
            for loop in range(len(loops)):
                for sample in range(loops[loop, 2]):
                    row = update * batch + loops[loop, 3] + sample
                    for line in range(loops[loop, 0], loops[loop, 1]):
                        code = at(start_of(instructions), line * instructions.shape[1])
                        op = code[0]
                        i, j, k, m, n, o = code[1], code[2], code[3], code[4], code[5], code[6]
                        a, b = _place(memory, code, 0, sample), _place(memory, code, 1, sample)
                        c, d = _place(memory, code, 2, sample), _place(memory, code, 3, sample)
                        if op == Op.CONTRACT:
                            contract(a, b, c, d, at(tables, i), j, at(tables, k), m, n, o)
                        elif op == Op.READ_PIXELS:
                            image = at(start_of(pixels), row * pixels.shape[1])
                            training.read_pixels(a, image, b, pixels.shape[1])
                        elif op == Op.DROPOUT_MASK:
                            layers.dropout_mask(a, b, at(tables, i), j, dropout_key, examples[row])
                        elif op == Op.LOSS:
                            losses[row] = training.loss(a, b, c, i, j, k, labels[row], m > 0)
                            mistakes += training.is_mistake(b, j, labels[row])
                            for score in range(j):
                                scores[row, score] = b[score]
                        else:
                            _call(memory, tables, code, sample, rate, updates_done + update + 1)
        swap_float_mode(mode)
        return mistakes

    return run_program


@kernel
def _call(
    memory: Pointer, tables: Pointer, code: Pointer, sample: int, rate: float, update: int
) -> None:
    """Call a kernel that needs nothing but memory: places a to g, then numbers i to o."""
    op, i, j, k, m, n, o = code[0], code[1], code[2], code[3], code[4], code[5], code[6]
    a, b = _place(memory, code, 0, sample), _place(memory, code, 1, sample)
    c, d = _place(memory, code, 2, sample), _place(memory, code, 3, sample)
    e, f = _place(memory, code, 4, sample), _place(memory, code, 5, sample)
    g, table = _place(memory, code, 6, sample), at(tables, i)
    if op == Op.SQUASH:
        layers.squash(a, b, i)
    elif op == Op.SQUASH_BACKWARD:
        layers.squash_backward(a, b, c, i, j > 0)
    elif op == Op.RELU:
        layers.relu(a, i)
    elif op == Op.RELU_BACKWARD:
        layers.relu_backward(a, b, i)
    elif op == Op.SUBSAMPLE:
        layers.subsample(a, b, c, d, table, j, k, m)
    elif op == Op.SUBSAMPLE_BACKWARD:
        layers.subsample_backward(a, b, c, d, e, f, table, j, k, m, n > 0, o > 0)
    elif op == Op.MAX_POOL:
        layers.max_pool(a, b, c, table, j, k, m)
    elif op == Op.MAX_POOL_BACKWARD:
        layers.max_pool_backward(a, b, c, table, j, k, m, n > 0)
    elif op == Op.DENSE:
        layers.dense(a, b, c, d, i, j)
    elif op == Op.DENSE_DESCEND:
        layers.dense_descend(a, b, c, d, e, table, j, k, m > 0, n > 0, rate)
    elif op == Op.BATCH_MOMENTS:
        norms.batch_moments(a, b, c, d, i, j, k, m, n > 0)
    elif op == Op.BATCH_NORM:
        norms.batch_norm(a, b, c, d, e, i, j)
    elif op == Op.BATCH_NORM_BACKWARD:
        norms.batch_norm_backward(a, b, c, d, e, f, g, i, j, k, m, n > 0)
    elif op == Op.RBF:
        layers.rbf(a, b, c, d, i, j)
    elif op == Op.RBF_BACKWARD:
        layers.rbf_backward(a, b, c, d, e, f, i, j, k)
    elif op == Op.CLEAR:
        layers.clear(a, i)
    elif op == Op.MULTIPLY:
        layers.multiply(a, b, c, i)
    elif op == Op.COPY_ROWS:
        layers.copy_rows(a, b, table, j, k)
    elif op == Op.ADD_ROWS:
        layers.add_rows(a, b, i, j, k)
    elif op == Op.TRANSPOSE:
        layers.transpose(a, b, i, j)
    elif op == Op.DESCEND:
        training.descend(a, b, c, d, i, rate)
    elif op == Op.MOMENTUM:
        training.momentum(a, b, c, d, e, i, rate)
    elif op == Op.ADAM:
        training.adam(a, b, c, d, e, f, i, j > 0, rate, update)


def _source_hash() -> str:
    package = Path(__file__).parents[2]
    constants = ("randomness.py", "engines/protocol.py", "networks/layers.py")
    files = [*sorted(Path(__file__).parent.glob("*.py")), *(package / name for name in constants)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


run_program = _define(_source_hash())


class _Announcer(event.Listener):
    """Speaks when Numba starts to compile, which it does not when it finds its cache."""

    def __init__(self, announce: Callable[[str], None]) -> None:
        self._announce = announce
        self._spoken = False

    def on_start(self, _: Any) -> None:
        if not self._spoken:
            self._spoken = True
            self._announce("Compiling the native kernels. This happens once on a machine.")

    def on_end(self, _: Any) -> None:
        pass


def ensure_compiled(announce: Callable[[str], None]) -> None:
    """Load the kernels from Numba's cache, or say so and compile them."""
    with event.install_listener("numba:compile", _Announcer(announce)):
        run_program.compile(_SIGNATURE)
