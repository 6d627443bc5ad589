"""An operation is a kernel that a program can call. Its parameters are its operands, by name."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from lenet_bench.engines.native.vectors import kernel

Pointer = Annotated[Any, "to floats"]
Offsets = Annotated[Any, "a table, row after row"]
"""Just before it lie its counts of columns and of rows."""


class Turn(NamedTuple):
    """What no program can know: the example at hand, and the update that it is part of."""

    pixels: Pointer
    label: int
    example: int
    dropout_key: int
    rate: float
    update: int
    """Counts from 1."""
    is_first: bool
    is_last: bool
    """Of the updates in this call of the compiled loop."""
    scores: Pointer
    loss: Pointer


class Operation(NamedTuple):
    compiled: Any
    operands: dict[str, Any]
    """The kind of each: `Pointer`, `Offsets`, `int`, `bool`, `float` or `Turn`."""
    reach: Callable[[Any], dict[str, int]]
    """From the operands, how many floats it may touch from each pointer on. There a table stands
    for the largest offset in each of its columns, and `<table>_count` for its rows."""
    usual: dict[str, int]
    """Values of operands for which it is compiled a second time, with them as constants."""


def operation(reach: Callable[[Any], dict[str, int]], **usual: int) -> Callable[[Any], Operation]:
    def define(function: Any) -> Operation:
        kinds = {name: kind for name, kind in function.__annotations__.items() if name != "return"}
        return Operation(kernel(function, inline=bool(usual)), kinds, reach, usual)

    return define


def alike(names: str, floats: int) -> dict[str, int]:
    """The same reach from several pointers."""
    return dict.fromkeys(names.split(), floats)


@kernel
def count(table: Offsets) -> int:
    return table[-1] + 0  # widened to 64 bits
