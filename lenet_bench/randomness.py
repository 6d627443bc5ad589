"""Randomness belongs to the seed, in separate streams, so that variants pair by seed."""

from enum import IntEnum
from typing import Any

import numpy as np


class Stream(IntEnum):
    WEIGHTS = 0
    ORDER = 1
    CURVATURE = 2
    DISTORTION = 3
    DROPOUT = 4


def generator(seed: int, stream: Stream, index: int = 0) -> np.random.Generator:
    """The generator of one stream of one seed; `index` is a layer or an epoch."""
    return np.random.default_rng([seed, int(stream), index])


def noise_key(seed: int, stream: Stream, epoch: int) -> int:
    """The 32-bit key of one epoch's bulk noise."""
    return int(generator(seed, stream, epoch).integers(2**32))


def noise(key: Any, example: Any, element: Any) -> Any:
    """A hash of three counters, uniform on the integers below 2**24.

    It uses only operators, on 64-bit signed integers, so NumPy, PyTorch and Numba all run this
    one function and agree. The multipliers are below 2**31, so nothing overflows.
    """
    x = key
    for counter in (example, element):
        x = (x + counter * 0x3C6EF35F) & 0xFFFFFFFF
        x = ((x ^ (x >> 16)) * 0x21F0AAAD) & 0xFFFFFFFF
        x = ((x ^ (x >> 15)) * 0x735A2D97) & 0xFFFFFFFF
        x = x ^ (x >> 15)
    return x >> 8


NOISE_RANGE = 2**24
