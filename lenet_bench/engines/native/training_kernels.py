"""Inputs, losses and optimizers, as `engines.protocol` defines them."""

from enum import IntEnum
from math import exp, log

from numba import float32, float64

from lenet_bench.engines.native.operations import Pointer, Turn, alike, operation
from lenet_bench.engines.native.vectors import (
    LINE,
    as_floats,
    fma,
    load_line,
    padded,
    splat_line,
    sqrt,
    store,
)

_optimizer = operation(lambda o: alike("w gradient steps first second", padded(o.size, LINE)))


class Loss(IntEnum):
    SQUARED = 0
    DISTANCE = 1
    MAP = 2
    CROSS_ENTROPY = 3


@operation(lambda o: dict(y=o.size))
def read_pixels(
    y: Pointer, size: int, background: float, gain: float, distorted: bool, turn: Turn
) -> None:
    """Pixels are bytes, or floats if they are `distorted`."""
    floats = as_floats(turn.pixels)
    for i in range(size):
        pixel = floats[i] if distorted else float32(turn.pixels[i])
        y[i] = float32(background) + float32(gain) * pixel


@operation(lambda o: alike("dy scores", o.classes))
def loss(
    dy: Pointer,
    scores: Pointer,
    kind: int,
    classes: int,
    batch: int,
    scale: float,
    off_target: float,
    rubbish: float,
    smoothing: float,
    squared: bool,
    turn: Turn,
) -> None:
    """One example's loss. dy gets its share of the batch's derivative in each score."""
    label = turn.label
    for i in range(classes):
        turn.scores[i] = scores[i]
    share = scale / batch
    if kind == Loss.SQUARED:
        squares = 0.0
        for i in range(classes):
            miss = scores[i] - (1.0 if i == label else off_target)
            squares += miss * miss
            dy[i] = share if squared else share * miss
        turn.loss[0] = scale * squares / 2
        return

    top, mass = 0.0, 1.0
    if kind != Loss.DISTANCE:
        top = float64(rubbish if kind == Loss.MAP else scores[0])
        for i in range(classes):
            top = max(top, scores[i])
        mass = exp(rubbish - top) if kind == Loss.MAP else 0.0
        for i in range(classes):
            mass += exp(scores[i] - top)
    half = 1.0 if kind == Loss.CROSS_ENTROPY else 0.5
    aim = 0.0
    for i in range(classes):
        target = (1 - smoothing) * (i == label) + smoothing / classes
        aim += target * scores[i]
        p = 0.0 if kind == Loss.DISTANCE else exp(scores[i] - top) / mass
        if not squared:
            dy[i] = share * half * (p - target)
        else:
            dy[i] = share * (p * (1 - p) if kind == Loss.CROSS_ENTROPY else float64(i == label))
    turn.loss[0] = scale * half * (top - aim + log(mass))


@_optimizer
def descend(
    w: Pointer, gradient: Pointer, steps: Pointer, size: int, decay: float, turn: Turn
) -> None:
    """SGD, or equation 18. Like the other optimizers, it clears the gradient."""
    for i in range(0, size, LINE):
        pull = fma(decay, load_line(w, i), load_line(gradient, i))
        store(w, i, fma(-turn.rate * load_line(steps, i), pull, load_line(w, i)))
        store(gradient, i, splat_line(0))


@_optimizer
def momentum(
    w: Pointer,
    gradient: Pointer,
    steps: Pointer,
    first: Pointer,
    size: int,
    decay: float,
    memory: float,
    nesterov: bool,
    turn: Turn,
) -> None:
    for i in range(0, size, LINE):
        pull = fma(decay, load_line(w, i), load_line(gradient, i))
        velocity = fma(memory, load_line(first, i), pull)
        store(first, i, velocity)
        direction = fma(memory, velocity, pull) if nesterov else velocity
        store(w, i, fma(-turn.rate * load_line(steps, i), direction, load_line(w, i)))
        store(gradient, i, splat_line(0))


@_optimizer
def adam(
    w: Pointer,
    gradient: Pointer,
    steps: Pointer,
    first: Pointer,
    second: Pointer,
    size: int,
    decay: float,
    decoupled: bool,
    beta1: float,
    beta2: float,
    epsilon: float,
    corrected: bool,
    turn: Turn,
) -> None:
    """RMSprop too: it has β₁ = 0, and its mean square is not `corrected` for starting at zero."""
    penalty = splat_line(0.0 if decoupled else decay)
    shrink = splat_line(1 - turn.rate * float32(decay) if decoupled else 1.0)
    stride = splat_line(-turn.rate / (1 - beta1 ** float64(turn.update)))
    unbias = splat_line((1 - beta2 ** float64(turn.update)) ** -0.5 if corrected else 1.0)
    for i in range(0, size, LINE):
        g = fma(penalty, load_line(w, i), load_line(gradient, i))
        mean = fma(beta1, load_line(first, i), (1 - beta1) * g)
        square = fma(beta2, load_line(second, i), (1 - beta2) * g * g)
        store(first, i, mean)
        store(second, i, square)
        direction = mean / fma(sqrt(square), unbias, epsilon)
        store(w, i, fma(stride * load_line(steps, i), direction, shrink * load_line(w, i)))
        store(gradient, i, splat_line(0))
