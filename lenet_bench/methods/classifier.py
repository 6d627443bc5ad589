"""What a method is given and what it returns, and the helpers that all methods share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_bench.networks.layers import Weights

Images = NDArray[np.uint8]
"""(count, 1, height, width)"""
Matrix = NDArray[np.float32]


class ParentResult(NamedTuple):
    """What a run is given of each run that it builds on."""

    settings: dict[str, Any]
    seed: int
    weights: Weights
    checksum: str = ""


@dataclass(frozen=True, eq=False)
class Classifier:
    """A fitted method, with its costs as Figures 11 and 12 count them."""

    scores: Callable[[Images], NDArray]
    """(count, classes). The largest wins, and its lead over the second is the confidence."""
    multiply_adds: float
    """To classify one image."""
    memory: int
    """Stored variables."""
    weights: dict[str, NDArray] = field(default_factory=dict)
    """What another method needs to build on this one."""


def pixels(images: NDArray) -> Matrix:
    """One row an image, from 0 for background to 1 for ink."""
    return images.reshape(len(images), -1).astype(np.float32) / np.float32(255)


def plus_minus(labels: NDArray, classes: int) -> Matrix:
    """Targets of +1 for the class and −1 elsewhere."""
    return (2 * np.eye(classes, dtype=np.float32) - 1)[labels]


def blockwise(function: Callable[[NDArray], NDArray], rows: NDArray, size: int) -> NDArray:
    """`function(rows)`, a block at a time so that its intermediate arrays stay small."""
    return np.concatenate([function(rows[at : at + size]) for at in range(0, len(rows), size)])
