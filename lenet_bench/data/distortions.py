"""Random distortions of training images, as compiled CPU loops.

`affine` is that of LeCun et al. 1998, which gives no magnitudes; `elastic` is that of Simard,
Steinkraus and Platt 2003. Each says where a new pixel reads the old image, which is sampled
bilinearly and is blank outside its plane. With u₀, u₁, ... the example's draws, uniform in ±1,
and x, y measured from the plane's centre:

    shift     x + round(u₀ (strength + ½)),  y + round(u₁ (strength + ½))
    affine    x e^(SCALE u₂ + SQUEEZE u₃) + SHEAR u₄ y + shift u₀,
              y e^(SCALE u₂ − SQUEEZE u₃) + shift u₁,      with each u times `strength`
    elastic   x, y + `strength` × α × a plane of draws each, blurred by a Gaussian of deviation σ
    flip      −x if u₀ > 0

`cutout` blanks a square of `strength` × CUTOUT of the plane's longer side, whose middle is at
(u₀ × width, u₁ × height) / 2.

`engines/torch/distortions.py` does the same on a device, from the same draws.
"""

from functools import cache
from math import exp, floor, pi, sqrt

import numpy as np
from numba import njit
from numpy.typing import NDArray

from lenet_bench.compiled import cached
from lenet_bench.randomness import NOISE_RANGE, noise

SCALE = 0.15
SQUEEZE = 0.1
SHEAR = 0.2
CUTOUT = 0.25

_OWN_KEYS = {"flip": 3, "cutout": 4}

Floats = NDArray[np.float32]

_kernel = njit(error_model="numpy")
_noise = njit(noise)


def affine_shift(side: int) -> float:
    """The largest shift in pixels: 2 in LeNet-5's plane, 1 in a 16×16 one."""
    return side / 16


def elastic_sigma_alpha(side: int) -> tuple[float, float]:
    """Simard's 4 and 34 in his 29×29 plane; in another, the same warp at that scale.

    α grows with the square because a wider blur also averages more draws away.
    """
    scale = side / 29
    return 4 * scale, 34 * scale**2


def steps_of(augment: str) -> list[tuple[str, int]]:
    """Each distortion in `flip + shift`, with what is added to the key for its own draws.

    The first of the three warps has the key itself, with or without the others.
    """
    names = [] if augment == "none" else augment.split(" + ")
    warps = [name for name in names if name not in _OWN_KEYS]
    return [(name, _OWN_KEYS.get(name) or warps.index(name)) for name in names]


def distort(
    images: NDArray[np.uint8], examples: NDArray[np.int64], augment: str, strength: float, key: int
) -> Floats:
    """`images[examples]` distorted, in 0 to 255. Draws depend on the example and `key` alone."""
    batch = images[examples].astype(np.float32, order="C")
    for name, offset in steps_of(augment):
        batch = _step(batch, np.array(examples, np.int64), name, strength, int(key) + offset)
    return batch


def _step(
    batch: Floats, examples: NDArray[np.int64], name: str, strength: float, key: int
) -> Floats:
    height, width = batch.shape[2:]
    side, out = max(height, width), np.empty_like(batch)
    if name == "shift":
        _shift(batch, examples, key, np.float32(strength + 0.5), out)
    elif name == "affine":
        _affine(batch, examples, key, float(strength), affine_shift(side), out)
    elif name == "elastic":
        sigma, alpha = elastic_sigma_alpha(side)
        down, across = np.float32(strength * alpha) * _blur(height, sigma), _blur(width, sigma)
        _elastic(batch, examples, key, down, across, out)
    elif name == "flip":
        out = np.where(_draws(key, examples, 0) > 0, batch[..., ::-1], batch)
    elif name == "cutout":
        x, y = np.arange(width) - (width - 1) / 2, np.arange(height)[:, None] - (height - 1) / 2
        across, down = (_draws(key, examples, i) * n / 2 for i, n in enumerate((width, height)))
        out = batch * (np.maximum(abs(x - across), abs(y - down)) > strength * CUTOUT * side / 2)
    else:
        raise ValueError(f'no distortion is called "{name}"')
    return out


def _draws(key: int, examples: NDArray[np.int64], element: int) -> NDArray[np.float64]:
    """As `_draw`, for each image of a batch."""
    return (2 * noise(key, examples.reshape(-1, 1, 1, 1), element) + 1) / NOISE_RANGE - 1


def warm_up() -> None:
    """Compile every distortion, or load it from Numba's cache, so that no epoch pays for that."""
    for augment in ("shift", "affine", "elastic"):
        distort(np.zeros((1, 1, 4, 4), np.uint8), np.zeros(1, np.int64), augment, 1.0, 0)


@cache
def _blur(size: int, sigma: float) -> Floats:
    """The symmetric matrix of a Gaussian blur along one axis."""
    distance = np.subtract.outer(np.arange(size), np.arange(size))
    return (np.exp(-0.5 * (distance / sigma) ** 2) / (sigma * sqrt(2 * pi))).astype(np.float32)


@_kernel
def _draw(key: int, example: int, element: int) -> np.float32:
    odd = 2 * _noise(key, example, element) + 1 - NOISE_RANGE
    return np.float32(np.int32(odd)) * np.float32(1 / NOISE_RANGE)


@_kernel
def _framed(position: np.float32, size: int) -> tuple[np.uint32, np.float32]:
    """A position in a line with one blank pixel before it and two after: pixel and remainder.

    The index is unsigned, which spares Numba's test for a negative one.
    """
    inside = min(max(position + np.float32(1), np.float32(0)), np.float32(size + 1))
    pixel = np.int32(inside)
    return np.uint32(pixel), inside - np.float32(pixel)


@cached
def _shift(images: NDArray, examples: NDArray, key: int, reach: np.float32, out: Floats) -> None:
    _, channels, height, width = images.shape
    for at, example in enumerate(examples):
        dx = int(np.rint(_draw(key, example, 0) * reach))
        dy = int(np.rint(_draw(key, example, 1) * reach))
        for channel in range(channels):
            old, new = images[at, channel], out[at, channel]
            for y in range(height):
                for x in range(width):
                    inside = 0 <= y + dy < height and 0 <= x + dx < width
                    new[y, x] = old[np.uint32(y + dy), np.uint32(x + dx)] if inside else 0


@cached
def _affine(
    images: NDArray, examples: NDArray, key: int, strength: float, shift: float, out: Floats
) -> None:
    """There is no rotation, so a new row blends two old rows and then samples along that line."""
    _, channels, height, width = images.shape
    middle_x, middle_y = (width - 1) / 2, (height - 1) / 2
    line = np.zeros(width + 3, np.float32)
    pixels, shares = np.empty(width, np.uint32), np.empty(width, np.float32)
    for at, example in enumerate(examples):
        dx = strength * shift * _draw(key, example, 0)
        dy = strength * shift * _draw(key, example, 1)
        scale = strength * SCALE * _draw(key, example, 2)
        squeeze = strength * SQUEEZE * _draw(key, example, 3)
        shear = strength * SHEAR * _draw(key, example, 4)
        step_x, step_y = np.float32(exp(scale + squeeze)), exp(scale - squeeze)
        for y in range(height):
            source_y = middle_y + (y - middle_y) * step_y + dy
            row = floor(source_y)
            above = np.float32(row + 1 - source_y if 0 <= row < height else 0.0)
            below = np.float32(source_y - row if 0 <= row + 1 < height else 0.0)
            upper, lower = min(max(row, 0), height - 1), min(max(row + 1, 0), height - 1)
            start = np.float32(middle_x - middle_x * step_x + (y - middle_y) * shear + dx)
            for x in range(width):
                pixels[x], shares[x] = _framed(start + step_x * np.float32(np.int32(x)), width)
            for channel in range(channels):
                old = images[at, channel]
                for x in range(width):
                    line[x + 1] = above * old[upper, x] + below * old[lower, x]
                for x in range(width):
                    left, right = line[pixels[x]], line[pixels[x] + 1]
                    out[at, channel, y, x] = left + shares[x] * (right - left)


@cached
def _elastic(
    images: NDArray, examples: NDArray, key: int, down: Floats, across: Floats, out: Floats
) -> None:
    """`down` and `across` blur the draws; `down` also carries the factor α."""
    _, channels, height, width = images.shape
    frame = np.zeros((height + 3, width + 3), np.float32)
    draws = np.empty(2 * height * width, np.float32)
    half_blurred = np.empty((2 * height, width), np.float32)
    moves_x, moves_y = np.empty((height, width), np.float32), np.empty((height, width), np.float32)
    for at, example in enumerate(examples):
        for element in range(len(draws)):
            draws[element] = _draw(key, example, element)
        np.dot(draws.reshape(2 * height, width), across, half_blurred)
        np.dot(down, half_blurred[:height], moves_x)
        np.dot(down, half_blurred[height:], moves_y)
        for channel in range(channels):
            for y in range(height):
                for x in range(width):
                    frame[y + 1, x + 1] = images[at, channel, y, x]
            for y in range(height):
                for x in range(width):
                    column, right = _framed(np.float32(x) + moves_x[y, x], width)
                    row, lower = _framed(np.float32(y) + moves_y[y, x], height)
                    a, b = frame[row, column], frame[row, column + 1]
                    c, d = frame[row + 1, column], frame[row + 1, column + 1]
                    top, bottom = a + right * (b - a), c + right * (d - c)
                    out[at, channel, y, x] = top + lower * (bottom - top)
