"""Activations, in place on y. See `layer_kernels` for the names.

The slope of a squashing function or a ReLU follows from its output. The others store theirs.
"""

from math import log, pi, sqrt
from typing import Any

from lenet_bench.engines.native.operations import Pointer, alike, operation
from lenet_bench.engines.native.vectors import (
    LINE,
    Vector,
    fma,
    if_greater,
    inlined,
    kernel,
    load_line,
    padded,
    power_of_two,
    store,
)

# tanh(a) = a P(a²) / Q(a²): a minimax fit, up to where float32 rounds tanh to 1.
_TANH_LIMIT = 8.7
_P = (1, 0.134032058, 0.00352192755, 2.10435738e-05, 1.39618115e-08)
_Q = (1, 0.467365304, 0.0259771832, 0.000332873852, 8.02378628e-07)
# erfc(a) = exp(−a²) t E(t) with t = 1 / (1 + 0.3275911 a): Abramowitz and Stegun, 7.1.26.
_E = (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)

_in_lines = operation(lambda o: dict(alike("y dy slopes", padded(o.size, LINE)), constants=13))


def squash_constants(amplitude: float, steepness: float, centre: float) -> list[float]:
    """For f(a) = A tanh(S a) + B, which covers the logistic function too.

    S is folded into the polynomials, which are then made monic: that saves three multiplications.
    """
    p, q = ([c * steepness ** (2 * i) for i, c in enumerate(cs)] for cs in (_P, _Q))
    gain = amplitude * steepness * p[4] / q[4]
    slope = [amplitude * steepness, -steepness / amplitude]
    monic = [c / cs[4] for cs in (p, q) for c in cs[:4]]
    return [centre, *slope, _TANH_LIMIT / steepness, gain, *monic]


@inlined
def squashed(a: Vector, c: Any) -> Vector:
    """`c` holds the `squash_constants`."""
    a = if_greater(a, c[3], c[3], a)
    a = if_greater(-c[3], a, -c[3], a)
    z = a * a
    p = fma(fma(fma(z + c[8], z, c[7]), z, c[6]), z, c[5])
    q = fma(fma(fma(z + c[12], z, c[11]), z, c[10]), z, c[9])
    return fma(a * c[4], p / q, c[0])


@_in_lines
def squash(y: Pointer, constants: Pointer, size: int) -> None:
    c = constants
    held = c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7], c[8], c[9], c[10], c[11], c[12]
    for i in range(0, size, LINE):
        store(y, i, squashed(load_line(y, i), held))


@_in_lines
def squash_backward(dy: Pointer, y: Pointer, constants: Pointer, size: int, squared: bool) -> None:
    centre, steepest, bend = constants[0], constants[1], constants[2]
    for i in range(0, size, LINE):
        swing = load_line(y, i) - centre
        slope = fma(swing * swing, bend, steepest)
        store(dy, i, load_line(dy, i) * (slope * slope if squared else slope))


@_in_lines
def relu(y: Pointer, size: int, ceiling: float) -> None:
    for i in range(0, size, LINE):
        a = if_greater(0, load_line(y, i), 0, load_line(y, i))
        store(y, i, if_greater(a, ceiling, ceiling, a))


@_in_lines
def relu_backward(dy: Pointer, y: Pointer, size: int, ceiling: float) -> None:
    for i in range(0, size, LINE):
        delta = if_greater(load_line(y, i), 0, load_line(dy, i), 0)
        store(dy, i, if_greater(ceiling, load_line(y, i), delta, 0))


@kernel
def _exponential(a: Vector) -> tuple[Vector, Vector]:
    """exp(a) and exp(a) − 1, for a ≤ 0; zero and −1 from about −87 down."""
    inside = if_greater(a, -87, a, -87)
    n = fma(inside, 1 / log(2), 1.5 * 2**23) - 1.5 * 2**23  # rounds to a whole number
    r = fma(n, 0.693359375 - log(2), fma(n, -0.693359375, inside))
    series = fma(fma(fma(fma(fma(r, 1 / 5040, 1 / 720), r, 1 / 120), r, 1 / 24), r, 1 / 6), r, 0.5)
    rest, scale = fma(series, r * r, r), if_greater(a, -87, power_of_two(n), 0)
    return fma(scale, rest, scale), fma(scale, rest, scale - 1)


@_in_lines
def leaky_relu(y: Pointer, slopes: Pointer, size: int, leak: float) -> None:
    for i in range(0, size, LINE):
        slope = if_greater(load_line(y, i), 0, 1, leak)
        store(y, i, load_line(y, i) * slope)
        store(slopes, i, slope)


@_in_lines
def elu(y: Pointer, slopes: Pointer, size: int) -> None:
    for i in range(0, size, LINE):
        a = load_line(y, i)
        slope, below = _exponential(if_greater(a, 0, 0, a))
        store(y, i, if_greater(0, a, below, a))
        store(slopes, i, slope)


@_in_lines
def silu(y: Pointer, slopes: Pointer, size: int) -> None:
    for i in range(0, size, LINE):
        a = load_line(y, i)
        odds, _ = _exponential(if_greater(a, 0, 0 - a, a))
        larger = 1 / (1 + odds)
        gate = if_greater(a, 0, larger, odds * larger)
        store(y, i, a * gate)
        store(slopes, i, fma(a, odds * larger * larger, gate))


@_in_lines
def gelu(y: Pointer, slopes: Pointer, size: int) -> None:
    for i in range(0, size, LINE):
        a = load_line(y, i)
        bell, _ = _exponential(-0.5 * a * a)
        t = 1 / fma(if_greater(a, 0, a, 0 - a), 0.3275911 / sqrt(2), 1)
        tail = 0.5 * t * bell * fma(fma(fma(fma(_E[4], t, _E[3]), t, _E[2]), t, _E[1]), t, _E[0])
        gate = if_greater(a, 0, 1 - tail, tail)
        store(y, i, a * gate)
        store(slopes, i, fma(a * bell, 1 / sqrt(2 * pi), gate))
