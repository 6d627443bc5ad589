"""The layers' arithmetic, apart from the matrix product. `memory` describes the layouts.

x is a layer's input, y its output, and dx and dy the loss's derivatives in them. With `squared`,
a backward kernel carries second derivatives instead (equations 25 and 27 of the 1998 paper).
Gradients of weights are added to what is there.
"""

from numba import float32

from lenet_bench.engines.native.memory import LANES, LINE
from lenet_bench.engines.native.vectors import (
    Pointer,
    Vector,
    at,
    fma,
    if_greater,
    kernel,
    load,
    load_line,
    splat,
    splat_line,
    store,
    total,
    transpose_block,
)
from lenet_bench.randomness import NOISE_RANGE, noise

# tanh(a) = a P(a²) / Q(a²): a minimax fit, up to where float32 rounds tanh to 1.
_TANH_LIMIT = 8.7
_P = (1, 0.134032058, 0.00352192755, 2.10435738e-05, 1.39618115e-08)
_Q = (1, 0.467365304, 0.0259771832, 0.000332873852, 8.02378628e-07)

_noise = kernel(noise)


def squash_constants(amplitude: float, steepness: float, centre: float) -> list[float]:
    """For f(a) = A tanh(S a) + B, which covers the logistic function too.

    S is folded into the polynomials, which are then made monic: that saves three multiplications.
    """
    p, q = ([c * steepness ** (2 * i) for i, c in enumerate(cs)] for cs in (_P, _Q))
    gain = amplitude * steepness * p[4] / q[4]
    slope = [amplitude * steepness, -steepness / amplitude]
    monic = [c / cs[4] for cs in (p, q) for c in cs[:4]]
    return [centre, *slope, _TANH_LIMIT / steepness, gain, *monic]


@kernel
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


@kernel
def squash_backward(dy: Pointer, y: Pointer, constants: Pointer, size: int, squared: bool) -> None:
    centre, steepest, bend = constants[0], constants[1], constants[2]
    for i in range(0, size, LINE):
        swing = load_line(y, i) - centre
        slope = fma(swing * swing, bend, steepest)
        store(dy, i, load_line(dy, i) * (slope * slope if squared else slope))


@kernel
def relu(y: Pointer, size: int) -> None:
    for i in range(0, size, LINE):
        store(y, i, if_greater(0, load_line(y, i), 0, load_line(y, i)))


@kernel
def relu_backward(dy: Pointer, y: Pointer, size: int) -> None:
    for i in range(0, size, LINE):
        store(dy, i, if_greater(load_line(y, i), 0, load_line(dy, i), 0))


@kernel
def _block(x: Pointer, corner: int, right: int, down: int) -> tuple[Vector, ...]:
    """The four inputs of a pooling unit, in reading order."""
    below = corner + down
    return load(x, corner), load(x, corner + right), load(x, below), load(x, below + right)


@kernel
def _spread(dx: Pointer, corner: int, right: int, down: int, values: Vector, add: bool) -> None:
    a, b, c, d = values
    if add:
        old = _block(dx, corner, right, down)
        a, b, c, d = a + old[0], b + old[1], c + old[2], d + old[3]
    store(dx, corner, a)
    store(dx, corner + right, b)
    store(dx, corner + down, c)
    store(dx, corner + down + right, d)


@kernel
def subsample(
    y: Pointer,
    x: Pointer,
    weight: Pointer,
    bias: Pointer,
    units: Pointer,
    count: int,
    pitch: int,
    down: int,
) -> None:
    """`units` lists each position's offset in y and its block's corner in x."""
    for lane in range(0, pitch, LANES):
        coefficient, offset = load(weight, lane), load(bias, lane)
        for i in range(count):
            a, b, c, d = _block(x, units[2 * i + 1] + lane, pitch, down)
            store(y, units[2 * i] + lane, fma(coefficient, (a + b) + (c + d), offset))


@kernel
def subsample_backward(
    dx: Pointer,
    dy: Pointer,
    x: Pointer,
    weight: Pointer,
    d_weight: Pointer,
    d_bias: Pointer,
    units: Pointer,
    count: int,
    pitch: int,
    down: int,
    add: bool,
    squared: bool,
) -> None:
    for lane in range(0, pitch, LANES):
        coefficient = load(weight, lane) * (load(weight, lane) if squared else splat(1))
        weight_sum, bias_sum = splat(0), splat(0)
        for i in range(count):
            corner, delta = units[2 * i + 1] + lane, load(dy, units[2 * i] + lane)
            a, b, c, d = _block(x, corner, pitch, down)
            if squared:
                a, b, c, d = a * a, b * b, c * c, d * d
            weight_sum = fma(delta, (a + b) + (c + d), weight_sum)
            bias_sum = bias_sum + delta
            share = coefficient * delta
            _spread(dx, corner, pitch, down, (share, share, share, share), add)
        store(d_weight, lane, load(d_weight, lane) + weight_sum)
        store(d_bias, lane, load(d_bias, lane) + bias_sum)


@kernel
def max_pool(
    y: Pointer, x: Pointer, winners: Pointer, units: Pointer, count: int, pitch: int, down: int
) -> None:
    """`winners` gets each maximum's place in its block, 0 to 3; a tie goes to the first."""
    for lane in range(0, pitch, LANES):
        for i in range(count):
            a, b, c, d = _block(x, units[2 * i + 1] + lane, pitch, down)
            top, bottom = if_greater(b, a, b, a), if_greater(d, c, d, c)
            winner = if_greater(bottom, top, if_greater(d, c, 3, 2), if_greater(b, a, 1, 0))
            store(y, units[2 * i] + lane, if_greater(bottom, top, bottom, top))
            store(winners, units[2 * i] + lane, winner)


@kernel
def max_pool_backward(
    dx: Pointer,
    dy: Pointer,
    winners: Pointer,
    units: Pointer,
    count: int,
    pitch: int,
    down: int,
    add: bool,
) -> None:
    for lane in range(0, pitch, LANES):
        for i in range(count):
            delta, winner = load(dy, units[2 * i] + lane), load(winners, units[2 * i] + lane)
            top, bottom = if_greater(winner, 1, 0, delta), if_greater(winner, 1, delta, 0)
            shares = (
                if_greater(winner, 0, 0, top),
                if_greater(winner, 0, top, 0),
                if_greater(winner, 2, 0, bottom),
                if_greater(winner, 2, bottom, 0),
            )
            _spread(dx, units[2 * i + 1] + lane, pitch, down, shares, add)


@kernel
def dense(y: Pointer, x: Pointer, weight: Pointer, bias: Pointer, rows: int, width: int) -> None:
    """One sample's y = x W + b, reading W once, in order."""
    for j in range(0, width, LINE):
        store(y, j, load_line(bias, j))
    for i in range(0, rows, 4):
        x0, x1, x2, x3 = x[i], x[i + 1], x[i + 2], x[i + 3]
        if x0 == 0 and x1 == 0 and x2 == 0 and x3 == 0:
            continue
        w = at(weight, i * width)
        for j in range(0, width, LINE):
            first = fma(x1, load_line(w, width + j), x0 * load_line(w, j))
            second = fma(x3, load_line(w, 3 * width + j), x2 * load_line(w, 2 * width + j))
            store(y, j, load_line(y, j) + (first + second))


@kernel
def dense_descend(
    dx: Pointer,
    dy: Pointer,
    x: Pointer,
    weight: Pointer,
    steps: Pointer,
    rows: Pointer,
    count: int,
    width: int,
    has_steps: bool,
    needs_dx: bool,
    rate: float,
) -> None:
    """One sample's backward pass and its descent step, in one sweep over W."""
    for n in range(count):
        i = rows[n]
        w, step = at(weight, i * width), at(steps, i * width)
        pull, through = splat_line(-rate * x[i]), splat_line(0)
        if x[i] == 0 and not needs_dx:
            continue
        for j in range(0, width, LINE):
            old, delta = load_line(w, j), load_line(dy, j)
            through = fma(old, delta, through)
            store(w, j, fma(pull, delta * load_line(step, j) if has_steps else delta, old))
        if needs_dx:
            dx[i] = total(through)


@kernel
def dropout_mask(
    mask: Pointer, rate: Pointer, units: Pointer, count: int, key: int, example: int
) -> None:
    kept = float32(1) / (float32(1) - rate[0])
    for element in range(count):
        dropped = _noise(key, example, element) < rate[0] * NOISE_RANGE
        mask[units[element]] = float32(0) if dropped else kept


@kernel
def rbf(
    y: Pointer, x: Pointer, prototypes: Pointer, real: Pointer, classes: int, size: int
) -> None:
    """Equation 7, negated. `real` is 1 on the units of x and 0 on its padding."""
    for i in range(classes):
        distance = splat(0)
        for j in range(0, size, LANES):
            gap = (load(x, j) - load(prototypes, i * size + j)) * load(real, j)
            distance = fma(gap, gap, distance)
        y[i] = -total(distance)


@kernel
def rbf_backward(
    dx: Pointer,
    dy: Pointer,
    x: Pointer,
    prototypes: Pointer,
    real: Pointer,
    d_prototypes: Pointer,
    classes: int,
    size: int,
    power: int,
) -> None:
    """Each class passes on dy × its slope to the `power`: 1 for gradients, 2 for curvature.

    Equation 8's curvature does not depend on the slope, and takes power 0.
    """
    clear(dx, size)
    for i in range(classes):
        if dy[i] == 0:
            continue
        for j in range(0, size, LANES):
            k = i * size + j
            slope = 2 * (load(prototypes, k) - load(x, j))
            factor = slope if power == 1 else slope * slope if power == 2 else splat(1)
            share = dy[i] * factor * load(real, j)
            store(dx, j, load(dx, j) + share)
            store(d_prototypes, k, fma(-1 if power == 1 else 1, share, load(d_prototypes, k)))


@kernel
def clear(y: Pointer, size: int) -> None:
    for i in range(0, size, LANES):
        store(y, i, splat(0))


@kernel
def multiply(y: Pointer, a: Pointer, b: Pointer, size: int) -> None:
    for i in range(0, size, LANES):
        store(y, i, load(a, i) * load(b, i))


@kernel
def copy_rows(y: Pointer, x: Pointer, rows: Pointer, count: int, length: int) -> None:
    """`rows` lists each row's offsets in y and in x."""
    whole = length - length % LANES
    for i in range(count):
        to, source = at(y, rows[2 * i]), at(x, rows[2 * i + 1])
        for j in range(0, whole, LANES):
            store(to, j, load(source, j))
        for j in range(whole, length):
            to[j] = source[j]


@kernel
def add_rows(y: Pointer, x: Pointer, count: int, stride: int, width: int) -> None:
    """y += the sum of x's rows: a bias's gradient."""
    for j in range(0, width, LANES):
        running, whole = load(y, j), count - count % 4
        for i in range(0, whole, 4):
            a, b, c, d = _block(x, i * stride + j, stride, 2 * stride)
            running = running + ((a + b) + (c + d))
        for i in range(whole, count):
            running = running + load(x, i * stride + j)
        store(y, j, running)


@kernel
def transpose(y: Pointer, x: Pointer, rows: int, columns: int) -> None:
    for i in range(0, rows, LANES):
        for j in range(0, columns, LANES):
            transpose_block(at(y, j * rows + i), rows, at(x, i * columns + j), columns)
