"""Inputs, losses and optimizers, as `engines.protocol` defines them."""

from enum import IntEnum
from math import exp, isfinite, log

from numba import float64

from lenet_bench.engines.native.memory import LINE
from lenet_bench.engines.native.vectors import (
    Pointer,
    fma,
    kernel,
    load_line,
    splat_line,
    sqrt,
    store,
)
from lenet_bench.engines.protocol import ADAM_BETAS, ADAM_EPSILON


class Loss(IntEnum):
    SQUARED = 0
    DISTANCE = 1
    MAP = 2
    CROSS_ENTROPY = 3


@kernel
def read_pixels(y: Pointer, pixels: Pointer, constants: Pointer, size: int) -> None:
    background, gain = constants[0], constants[1]
    for i in range(size):
        y[i] = background + gain * pixels[i]


@kernel
def is_mistake(scores: Pointer, classes: int, label: int) -> bool:
    best = 0
    for i in range(classes):
        if not isfinite(scores[i]):
            return True
        if scores[i] > scores[best]:
            best = i
    return best != label


@kernel
def loss(
    dy: Pointer,
    scores: Pointer,
    constants: Pointer,
    kind: int,
    classes: int,
    batch: int,
    label: int,
    squared: bool,
) -> float:
    """One example's loss. dy gets its share of the batch's derivative in each score."""
    scale, off_target, rubbish = float64(constants[0]), float64(constants[1]), -constants[2]
    share = scale / batch
    if kind == Loss.SQUARED:
        squares = 0.0
        for i in range(classes):
            miss = scores[i] - (1.0 if i == label else off_target)
            squares += miss * miss
            dy[i] = share if squared else share * miss
        return scale * squares / 2

    top, mass = 0.0, 1.0
    if kind != Loss.DISTANCE:
        top = float64(rubbish if kind == Loss.MAP else scores[0])
        for i in range(classes):
            top = max(top, scores[i])
        mass = exp(rubbish - top) if kind == Loss.MAP else 0.0
        for i in range(classes):
            mass += exp(scores[i] - top)
    half = 1.0 if kind == Loss.CROSS_ENTROPY else 0.5
    for i in range(classes):
        p = 0.0 if kind == Loss.DISTANCE else exp(scores[i] - top) / mass
        if not squared:
            dy[i] = share * half * (p - (i == label))
        else:
            dy[i] = share * (p * (1 - p) if kind == Loss.CROSS_ENTROPY else float64(i == label))
    return scale * half * (top - scores[label] + log(mass))


@kernel
def descend(
    w: Pointer, gradient: Pointer, steps: Pointer, constants: Pointer, size: int, rate: float
) -> None:
    """SGD, or equation 18. Like the other optimizers, it clears the gradient."""
    decay = constants[0]
    for i in range(0, size, LINE):
        pull = fma(decay, load_line(w, i), load_line(gradient, i))
        store(w, i, fma(-rate * load_line(steps, i), pull, load_line(w, i)))
        store(gradient, i, splat_line(0))


@kernel
def momentum(
    w: Pointer,
    gradient: Pointer,
    steps: Pointer,
    constants: Pointer,
    velocity: Pointer,
    size: int,
    rate: float,
) -> None:
    decay, memory = constants[0], constants[1]
    for i in range(0, size, LINE):
        speed = fma(
            memory, load_line(velocity, i), fma(decay, load_line(w, i), load_line(gradient, i))
        )
        store(velocity, i, speed)
        store(w, i, fma(-rate * load_line(steps, i), speed, load_line(w, i)))
        store(gradient, i, splat_line(0))


@kernel
def adam(
    w: Pointer,
    gradient: Pointer,
    steps: Pointer,
    constants: Pointer,
    first: Pointer,
    second: Pointer,
    size: int,
    decoupled: bool,
    rate: float,
    update: int,
) -> None:
    """`update` counts from 1."""
    beta1, beta2 = ADAM_BETAS
    decay = splat_line(0.0 if decoupled else constants[0])
    shrink = splat_line(1 - rate * constants[0] if decoupled else 1.0)
    stride = splat_line(-rate / (1 - beta1 ** float64(update)))
    unbias = splat_line((1 - beta2 ** float64(update)) ** -0.5)
    for i in range(0, size, LINE):
        g = fma(decay, load_line(w, i), load_line(gradient, i))
        mean = fma(beta1, load_line(first, i), (1 - beta1) * g)
        square = fma(beta2, load_line(second, i), (1 - beta2) * g * g)
        store(first, i, mean)
        store(second, i, square)
        direction = mean / fma(sqrt(square), unbias, ADAM_EPSILON)
        store(w, i, fma(stride * load_line(steps, i), direction, shrink * load_line(w, i)))
        store(gradient, i, splat_line(0))
