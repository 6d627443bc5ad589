"""Batch normalisation: the only kernels that see a whole batch at once."""

from typing import Any

from lenet_bench.engines.native.operations import Pointer, alike, operation
from lenet_bench.engines.native.vectors import LANES, Vector, fma, kernel, load, splat, sqrt, store


def _reach(o: Any, samples: int, stride: int) -> dict[str, int]:
    states = alike("x y dx dy", (samples - 1) * stride + o.size)
    return (
        states
        | alike("mean variance weight bias d_weight d_bias", o.pitch)
        | {"moments": 2 * o.pitch}
    )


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
    """Set `moments` to each map's mean, then its 1 / deviation: the batch's or the running ones."""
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


@operation(lambda o: _reach(o, 1, 0))
def batch_norm(
    y: Pointer, x: Pointer, moments: Pointer, weight: Pointer, bias: Pointer, size: int, pitch: int
) -> None:
    for lane in range(0, pitch, LANES):
        for i in range(lane, size, pitch):
            normal = _normalised(x, i, moments, lane, pitch)
            store(y, i, fma(normal, load(weight, lane), load(bias, lane)))


@operation(lambda o: _reach(o, o.samples, o.stride))
def batch_norm_backward(
    dx: Pointer,
    dy: Pointer,
    x: Pointer,
    moments: Pointer,
    weight: Pointer,
    d_weight: Pointer,
    d_bias: Pointer,
    samples: int,
    stride: int,
    size: int,
    pitch: int,
    squared: bool,
) -> None:
    """For the whole batch. Curvature takes the moments as constants."""
    count = samples * (size // pitch)
    for lane in range(0, pitch, LANES):
        weight_sum, bias_sum = splat(0), splat(0)
        for start in range(lane, samples * stride, stride):
            weight_part, bias_part = splat(0), splat(0)
            for i in range(start, start + size, pitch):
                normal = _normalised(x, i, moments, lane, pitch)
                weight_part = fma(load(dy, i), normal * normal if squared else normal, weight_part)
                bias_part = bias_part + load(dy, i)
            weight_sum, bias_sum = weight_sum + weight_part, bias_sum + bias_part
        store(d_weight, lane, load(d_weight, lane) + weight_sum)
        store(d_bias, lane, load(d_bias, lane) + bias_sum)

        gain = load(weight, lane) * load(moments, pitch + lane)
        weight_mean, bias_mean = weight_sum / count, bias_sum / count
        for start in range(lane, samples * stride, stride):
            for i in range(start, start + size, pitch):
                shared = fma(_normalised(x, i, moments, lane, pitch), weight_mean, bias_mean)
                store(dx, i, gain * (gain * load(dy, i) if squared else load(dy, i) - shared))
