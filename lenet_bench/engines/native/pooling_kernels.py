"""Pooling over windows of any size. See `layer_kernels` for the names.

`units` lists each position's offset in y and its window's corner in x, where a row lies `down`
floats below the last. Backward kernels `add` to dx where an input feeds several units.
"""

from typing import Any

from lenet_bench.engines.native.operations import Offsets, Pointer, alike, count, operation
from lenet_bench.engines.native.vectors import LANES, fma, if_greater, load, splat, store


def _reach(o: Any) -> dict[str, int]:
    inputs = alike("x dx", o.units[1] + (o.rows - 1) * o.down + o.columns * o.pitch)
    outputs = alike("y dy winners", o.units[0] + o.pitch)
    return inputs | outputs | alike("weight bias d_weight d_bias", o.pitch)


@operation(_reach, rows=2, columns=2)
def subsample(
    y: Pointer,
    x: Pointer,
    weight: Pointer,
    bias: Pointer,
    units: Offsets,
    rows: int,
    columns: int,
    pitch: int,
    down: int,
) -> None:
    for lane in range(0, pitch, LANES):
        for i in range(count(units)):
            corner, window = units[2 * i + 1] + lane, splat(0)
            for row in range(rows):
                part = splat(0)
                for column in range(columns):
                    part = part + load(x, corner + row * down + column * pitch)
                window = window + part
            store(y, units[2 * i] + lane, fma(load(weight, lane), window, load(bias, lane)))


@operation(_reach, rows=2, columns=2)
def subsample_backward(
    dx: Pointer,
    dy: Pointer,
    x: Pointer,
    weight: Pointer,
    d_weight: Pointer,
    d_bias: Pointer,
    units: Offsets,
    rows: int,
    columns: int,
    pitch: int,
    down: int,
    add: bool,
    squared: bool,
) -> None:
    for lane in range(0, pitch, LANES):
        coefficient = load(weight, lane) * (load(weight, lane) if squared else splat(1))
        weight_sum, bias_sum = splat(0), splat(0)
        for i in range(count(units)):
            delta, window = load(dy, units[2 * i] + lane), splat(0)
            corner, share = units[2 * i + 1] + lane, coefficient * delta
            for row in range(rows):
                part = splat(0)
                for column in range(columns):
                    j = corner + row * down + column * pitch
                    part = part + (load(x, j) * load(x, j) if squared else load(x, j))
                    store(dx, j, load(dx, j) + share if add else share)
                window = window + part
            weight_sum, bias_sum = fma(delta, window, weight_sum), bias_sum + delta
        store(d_weight, lane, load(d_weight, lane) + weight_sum)
        store(d_bias, lane, load(d_bias, lane) + bias_sum)


@operation(_reach, rows=2, columns=2)
def max_pool(
    y: Pointer,
    x: Pointer,
    winners: Pointer,
    units: Offsets,
    rows: int,
    columns: int,
    pitch: int,
    down: int,
) -> None:
    """`winners` gets each maximum's place in its window, in reading order; a tie goes first."""
    for i in range(count(units)):
        for lane in range(0, pitch, LANES):
            unit, corner = units[2 * i] + lane, units[2 * i + 1] + lane
            best, winner, place = load(x, corner), splat(0), splat(0)
            for row in range(rows):
                for column in range(columns):
                    value = load(x, corner + row * down + column * pitch)
                    winner = if_greater(value, best, place, winner)
                    best, place = if_greater(value, best, value, best), place + 1
            store(y, unit, best)
            store(winners, unit, winner)


@operation(_reach, rows=2, columns=2)
def max_pool_backward(
    dx: Pointer,
    dy: Pointer,
    winners: Pointer,
    units: Offsets,
    rows: int,
    columns: int,
    pitch: int,
    down: int,
    add: bool,
) -> None:
    for i in range(count(units)):
        for lane in range(0, pitch, LANES):
            delta, away = load(dy, units[2 * i] + lane), load(winners, units[2 * i] + lane)
            corner = units[2 * i + 1] + lane
            for row in range(rows):
                for column in range(columns):
                    j = corner + row * down + column * pitch
                    share, away = if_greater(away * away, 0, 0, delta), away - 1
                    store(dx, j, load(dx, j) + share if add else share)
