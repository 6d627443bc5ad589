"""Activations, in place on y. See `layer_kernels` for the names."""

from lenet_bench.engines.native.operations import Pointer, alike, operation
from lenet_bench.engines.native.vectors import LINE, fma, if_greater, load_line, padded, store

# tanh(a) = a P(a²) / Q(a²): a minimax fit, up to where float32 rounds tanh to 1.
_TANH_LIMIT = 8.7
_P = (1, 0.134032058, 0.00352192755, 2.10435738e-05, 1.39618115e-08)
_Q = (1, 0.467365304, 0.0259771832, 0.000332873852, 8.02378628e-07)

_in_lines = operation(lambda o: dict(alike("y dy", padded(o.size, LINE)), constants=13))


def squash_constants(amplitude: float, steepness: float, centre: float) -> list[float]:
    """For f(a) = A tanh(S a) + B, which covers the logistic function too.

    S is folded into the polynomials, which are then made monic: that saves three multiplications.
    """
    p, q = ([c * steepness ** (2 * i) for i, c in enumerate(cs)] for cs in (_P, _Q))
    gain = amplitude * steepness * p[4] / q[4]
    slope = [amplitude * steepness, -steepness / amplitude]
    monic = [c / cs[4] for cs in (p, q) for c in cs[:4]]
    return [centre, *slope, _TANH_LIMIT / steepness, gain, *monic]


@_in_lines
def squash(y: Pointer, constants: Pointer, size: int) -> None:
    centre, limit, gain = constants[0], constants[3], constants[4]
    p0, p1, p2, p3 = constants[5], constants[6], constants[7], constants[8]
    q0, q1, q2, q3 = constants[9], constants[10], constants[11], constants[12]
    for i in range(0, size, LINE):
        a = if_greater(load_line(y, i), limit, limit, load_line(y, i))
        a = if_greater(-limit, a, -limit, a)
        z = a * a
        p = fma(fma(fma(z + p3, z, p2), z, p1), z, p0)
        q = fma(fma(fma(z + q3, z, q2), z, q1), z, q0)
        store(y, i, fma(a * gain, p / q, centre))


@_in_lines
def squash_backward(dy: Pointer, y: Pointer, constants: Pointer, size: int, squared: bool) -> None:
    centre, steepest, bend = constants[0], constants[1], constants[2]
    for i in range(0, size, LINE):
        swing = load_line(y, i) - centre
        slope = fma(swing * swing, bend, steepest)
        store(dy, i, load_line(dy, i) * (slope * slope if squared else slope))


@_in_lines
def relu(y: Pointer, size: int) -> None:
    for i in range(0, size, LINE):
        store(y, i, if_greater(0, load_line(y, i), 0, load_line(y, i)))


@_in_lines
def relu_backward(dy: Pointer, y: Pointer, size: int) -> None:
    for i in range(0, size, LINE):
        store(dy, i, if_greater(load_line(y, i), 0, load_line(dy, i), 0))
