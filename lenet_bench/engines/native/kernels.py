"""The compiled loop that runs a program over batch after batch, with no allocation."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numba import types
from numba.core import event, sigutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from lenet_bench.compiled import cached
from lenet_bench.engines.native import (
    activation_kernels,
    batch_norm_kernels,
    contraction,
    first_layer_kernels,
    ink_kernels,
    layer_kernels,
    pooling_kernels,
    sparse_product,
    training_kernels,
)
from lenet_bench.engines.native.operations import Offsets, Operation, Pointer, Turn
from lenet_bench.engines.native.vectors import FLUSH_DENORMALS, at, start_of, swap_float_mode

OPERATIONS = [
    value
    for module in (
        activation_kernels,
        batch_norm_kernels,
        contraction,
        first_layer_kernels,
        ink_kernels,
        layer_kernels,
        pooling_kernels,
        sparse_product,
        training_kernels,
    )
    for value in vars(module).values()
    if isinstance(value, Operation)
]
"""An instruction is a place in this list, then two integers for each operand."""

_ARGUMENTS, _ = sigutils.normalize_signature(
    "i8[:, ::1], i8[:, ::1], i4[::1], f4[::1], u1[:, ::1], i8[::1], i8[::1], f8[::1], i8, i8, "
    "f4[:, ::1], f4[::1]"
)
"""Those of `run_program`, in the form under which a first call would look it up in the cache."""


@intrinsic
def _perform(
    typing: Any, instruction: Any, memory: Any, tables: Any, sample: Any, turn: Any
) -> Any:
    """Call the instruction's operation, with each operand read as its annotation says."""
    kinds = {Pointer: memory, Offsets: tables, Turn: turn}
    kinds |= {int: types.int64, bool: types.boolean, float: types.float64}

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        instruction, memory, tables, sample, turn = values
        number = sample.type

        def word(column: int) -> Any:
            return builder.load(builder.gep(instruction, [number(column)]))

        def place(column: int) -> Any:
            return builder.add(word(column), builder.mul(sample, word(column + 1)))

        readers = {
            Pointer: lambda column: builder.gep(memory, [place(column)]),
            Offsets: lambda column: builder.gep(tables, [word(column)]),
            Turn: lambda column: turn,
            int: word,
            bool: lambda column: builder.icmp_signed("!=", word(column), number(0)),
            float: lambda column: builder.bitcast(word(column), context.get_value_type(types.f8)),
        }
        done = builder.append_basic_block("done")
        switch = builder.switch(word(0), done)
        for code, (compiled, operands, _, usual) in enumerate(OPERATIONS):
            case = builder.append_basic_block(compiled.__name__)
            switch.add_case(number(code), case)
            builder.position_at_end(case)
            callee = types.Dispatcher(compiled)
            call = typing.resolve_function_type(callee, [kinds[k] for k in operands.values()], {})
            given = {
                name: readers[kind](1 + 2 * i) for i, (name, kind) in enumerate(operands.items())
            }
            if fixed := {name: number(value) for name, value in usual.items()}:
                equal = (builder.icmp_signed("==", given[name], fixed[name]) for name in fixed)
                with builder.if_then(reduce(builder.and_, equal)):
                    context.get_function(callee, call)(builder, list((given | fixed).values()))
                    builder.branch(done)
            context.get_function(callee, call)(builder, list(given.values()))
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(instruction, memory, tables, types.int64, turn), generate


@cached
def run_program(
    instructions: NDArray,
    loops: NDArray,
    tables: NDArray,
    block: NDArray,
    pixels: NDArray,
    labels: NDArray,
    examples: NDArray,
    rates: NDArray,
    updates_done: int,
    dropout_key: int,
    scores: NDArray,
    losses: NDArray,
) -> None:
    """Run once for each rate, on equal batches, and fill `scores` and `losses`."""
    mode = swap_float_mode(FLUSH_DENORMALS)
    batch = len(labels) // len(rates)
    for update in range(len(rates)):
        for loop in range(len(loops)):
            for sample in range(loops[loop, 2]):
                row = update * batch + loops[loop, 3] + sample
                turn = Turn(
                    pixels=at(start_of(pixels), row * pixels.shape[1]),
                    label=labels[row],
                    example=examples[row],
                    dropout_key=dropout_key,
                    rate=np.float32(rates[update]),  # type: ignore[arg-type]
                    update=updates_done + update + 1,
                    is_first=update == 0,
                    is_last=update == len(rates) - 1,
                    scores=at(start_of(scores), row * scores.shape[1]),
                    loss=at(start_of(losses), row),
                )
                for line in range(loops[loop, 0], loops[loop, 1]):
                    instruction = at(start_of(instructions), line * instructions.shape[1])
                    _perform(instruction, start_of(block), start_of(tables), sample, turn)
    swap_float_mode(mode)


class _Announcer(event.Listener):
    """Announces that Numba has started to compile. Loading from its cache is silent."""

    def __init__(self, announce: Callable[[str], None]) -> None:
        self._announce = announce

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] is not run_program:
            return
        if run_program.stats.cache_path:
            self._announce("Compiling the native kernels. This happens once on a machine.")
        else:
            self._announce(
                "Compiling the native kernels. No cache folder can be written, so every process "
                "does this again; set NUMBA_CACHE_DIR to a folder that you can write."
            )

    def on_end(self, _: Any) -> None:
        pass


def ensure_compiled(announce: Callable[[str], None]) -> None:
    """Load the kernels from Numba's cache, or say so and compile them."""
    with event.install_listener("numba:compile", _Announcer(announce)):
        run_program.compile(_ARGUMENTS)
