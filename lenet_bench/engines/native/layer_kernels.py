"""The layers' arithmetic, apart from the matrix product. `memory` describes the layouts.

x is a layer's input, y its output, and dx and dy the loss's derivatives in them. With `squared`,
a backward kernel carries second derivatives instead (equations 25 and 27 of the 1998 paper).
Gradients of weights are added to what is there.
"""

from numba import float32, int64

from lenet_bench.engines.native import vectors
from lenet_bench.engines.native.operations import Offsets, Pointer, Turn, alike, count, operation
from lenet_bench.engines.native.vectors import LANES, LINE, at, fma, load, load_line, splat, store
from lenet_bench.randomness import NOISE_RANGE, noise

_noise = vectors.kernel(noise)


@operation(lambda o: dict(y=o.width, x=o.rows, weight=o.rows * o.width, bias=o.width))
def dense(y: Pointer, x: Pointer, weight: Pointer, bias: Pointer, rows: int, width: int) -> None:
    """One sample's y = x W + b, reading W once, in order."""
    vectors.keep_loops_rolled()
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


@operation(
    lambda o: (
        dict(alike("weight steps", (o.rows[0] + 1) * o.width), dy=o.width)
        | alike("x dx", o.rows[0] + 1)
    )
)
def dense_descend(
    dx: Pointer,
    dy: Pointer,
    x: Pointer,
    weight: Pointer,
    steps: Pointer,
    rows: Offsets,
    width: int,
    has_steps: bool,
    needs_dx: bool,
    turn: Turn,
) -> None:
    """One sample's backward pass and its descent step, in one sweep over W."""
    vectors.keep_loops_rolled()
    for n in range(count(rows)):
        i = rows[n]
        w, step = at(weight, i * width), at(steps, i * width)
        pull, through = vectors.splat_line(-turn.rate * x[i]), vectors.splat_line(0)
        if not needs_dx and x[i] == 0:
            continue
        if has_steps:
            for j in range(0, width, LINE):
                old, delta = load_line(w, j), load_line(dy, j)
                through = fma(old, delta, through)
                store(w, j, fma(pull, delta * load_line(step, j), old))
        else:
            for j in range(0, width, LINE):
                old, delta = load_line(w, j), load_line(dy, j)
                through = fma(old, delta, through)
                store(w, j, fma(pull, delta, old))
        if needs_dx:
            dx[i] = vectors.total(through)


@operation(lambda o: dict(mask=o.units[0] + 1))
def dropout_mask(mask: Pointer, units: Offsets, rate: float, turn: Turn) -> None:
    """`units` lists each unit's offset and its element of the noise."""
    kept, limit = float32(1) / (float32(1) - float32(rate)), float32(rate) * NOISE_RANGE
    for i in range(count(units)):
        dropped = _noise(turn.dropout_key, turn.example, int64(units[2 * i + 1])) < limit
        mask[units[2 * i]] = float32(0) if dropped else kept


@operation(lambda o: dict(y=o.classes, x=o.size, prototypes=o.classes * o.size, real=o.size))
def rbf(
    y: Pointer, x: Pointer, prototypes: Pointer, real: Pointer, classes: int, size: int
) -> None:
    """Equation 7, negated. `real` is 1 on the units of x and 0 on its padding."""
    for i in range(classes):
        distance = splat(0)
        for j in range(0, size, LANES):
            gap = (load(x, j) - load(prototypes, i * size + j)) * load(real, j)
            distance = fma(gap, gap, distance)
        y[i] = -vectors.total(distance)


@operation(
    lambda o: (
        dict(alike("dx x real", o.size), dy=o.classes)
        | alike("prototypes d_prototypes", o.classes * o.size)
    )
)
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
    for j in range(0, size, LANES):
        store(dx, j, splat(0))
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


@operation(lambda o: dict(y=vectors.padded(o.size)))
def clear(y: Pointer, size: int) -> None:
    for i in range(0, size, LANES):
        store(y, i, splat(0))


@operation(lambda o: alike("y a b", o.size))
def multiply(y: Pointer, a: Pointer, b: Pointer, size: int) -> None:
    for i in range(0, size, LANES):
        store(y, i, load(a, i) * load(b, i))


@operation(lambda o: alike("y a b", o.size))
def add(y: Pointer, a: Pointer, b: Pointer, size: int) -> None:
    for i in range(0, size, LANES):
        store(y, i, load(a, i) + load(b, i))


@operation(lambda o: dict(y=o.rows[0] + o.length, x=o.rows[1] + o.length))
def copy_rows(y: Pointer, x: Pointer, rows: Offsets, length: int) -> None:
    """`rows` lists each row's offsets in y and in x."""
    vectors.keep_loops_rolled()
    whole = length - length % LANES
    for i in range(count(rows)):
        to, source = at(y, rows[2 * i]), at(x, rows[2 * i + 1])
        for j in range(0, whole, LANES):
            store(to, j, load(source, j))
        for j in range(whole, length):
            to[j] = source[j]


@operation(lambda o: dict(y=o.width, x=(o.rows - 1) * o.stride + o.width))
def add_rows(y: Pointer, x: Pointer, rows: int, stride: int, width: int) -> None:
    """y += the sum of x's rows: a bias's gradient."""
    vectors.keep_loops_rolled()
    for j in range(0, width, LANES):
        running, whole = load(y, j), rows - rows % 4
        for row in range(0, whole, 4):
            i = row * stride + j
            first = load(x, i) + load(x, i + stride)
            running = running + (first + (load(x, i + 2 * stride) + load(x, i + 3 * stride)))
        for i in range(whole, rows):
            running = running + load(x, i * stride + j)
        store(y, j, running)


@operation(lambda o: dict(y=o.columns * o.y_pitch, x=o.rows * o.x_pitch))
def transpose(y: Pointer, x: Pointer, rows: int, columns: int, y_pitch: int, x_pitch: int) -> None:
    vectors.keep_loops_rolled()
    for i in range(0, rows, LANES):
        for j in range(0, columns, LANES):
            vectors.transpose_block(
                at(y, j * y_pitch + i), y_pitch, at(x, i * x_pitch + j), x_pitch
            )
