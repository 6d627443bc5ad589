"""Batch normalisation: the only kernels through which a batch's samples affect each other.

`moments` has four rows: each map's mean and 1 / deviation, then the batch's gradients of its weight
and of its bias.
"""

from typing import Any

from lenet_bench.engines.native.operations import Pointer, alike, operation
from lenet_bench.engines.native.vectors import LANES, Vector, fma, kernel, load, splat, sqrt, store


def _reach(o: Any, samples: int, stride: int) -> dict[str, int]:
    states = alike("x y dx dy", (samples - 1) * stride + o.size)
    return states | alike("mean variance weight bias", o.pitch) | {"moments": 4 * o.pitch}


@kernel
def _normalised(x: Pointer, i: int, moments: Pointer, lane: int, pitch: int) -> Vector:
    return (load(x, i) - load(moments, lane)) * load(moments, pitch + lane)


@operation(lambda o: _reach(o, o.samples, o.stride))
def batch_moments(
    moments: Pointer,
    x: Pointer,
    mean: Pointer,
    variance: Pointer,
    samples: int,
    stride: int,
    size: int,
    pitch: int,
    training: bool,
    momentum: float,
    epsilon: float,
) -> None:
    """Take the batch's moments or the running ones, and clear the gradients."""
    count = samples * (size // pitch)
    for lane in range(0, pitch, LANES):
        centre, spread = load(mean, lane), load(variance, lane)
        if training:
            sums, squares = splat(0), splat(0)
            for start in range(lane, samples * stride, stride):
                part = splat(0)
                for i in range(start, start + size, pitch):
                    part = part + load(x, i)
                sums = sums + part
            batch_centre = sums / count
            for start in range(lane, samples * stride, stride):
                part = splat(0)
                for i in range(start, start + size, pitch):
                    part = fma(load(x, i) - batch_centre, load(x, i) - batch_centre, part)
                squares = squares + part
            store(mean, lane, fma(momentum, batch_centre - centre, centre))
            store(variance, lane, fma(momentum, squares / max(count - 1, 1) - spread, spread))
            centre, spread = batch_centre, squares / count
        store(moments, lane, centre)
        store(moments, pitch + lane, 1 / sqrt(spread + epsilon))
        store(moments, 2 * pitch + lane, splat(0))
        store(moments, 3 * pitch + lane, splat(0))


@operation(lambda o: _reach(o, 1, 0))
def batch_norm(
    y: Pointer, x: Pointer, moments: Pointer, weight: Pointer, bias: Pointer, size: int, pitch: int
) -> None:
    for lane in range(0, pitch, LANES):
        for i in range(lane, size, pitch):
            normal = _normalised(x, i, moments, lane, pitch)
            store(y, i, fma(normal, load(weight, lane), load(bias, lane)))


@operation(lambda o: _reach(o, 1, 0))
def batch_norm_sums(
    moments: Pointer, dy: Pointer, x: Pointer, size: int, pitch: int, squared: bool
) -> None:
    """Add one sample's part of the gradients."""
    for lane in range(0, pitch, LANES):
        weight_part, bias_part = splat(0), splat(0)
        for i in range(lane, size, pitch):
            normal = _normalised(x, i, moments, lane, pitch)
            weight_part = fma(load(dy, i), normal * normal if squared else normal, weight_part)
            bias_part = bias_part + load(dy, i)
        store(moments, 2 * pitch + lane, load(moments, 2 * pitch + lane) + weight_part)
        store(moments, 3 * pitch + lane, load(moments, 3 * pitch + lane) + bias_part)


@operation(lambda o: _reach(o, 1, 0))
def batch_norm_backward(
    dx: Pointer,
    dy: Pointer,
    x: Pointer,
    moments: Pointer,
    weight: Pointer,
    samples: int,
    size: int,
    pitch: int,
    squared: bool,
) -> None:
    """Curvature takes the moments as constants."""
    count = samples * (size // pitch)
    for lane in range(0, pitch, LANES):
        gain = load(weight, lane) * load(moments, pitch + lane)
        weight_mean = load(moments, 2 * pitch + lane) / count
        bias_mean = load(moments, 3 * pitch + lane) / count
        for i in range(lane, size, pitch):
            shared = fma(_normalised(x, i, moments, lane, pitch), weight_mean, bias_mean)
            store(dx, i, gain * (gain * load(dy, i) if squared else load(dy, i) - shared))
