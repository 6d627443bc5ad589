"""Data as the engines see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Examples:
    images: NDArray[np.uint8]
    """(count, channels, height, width), 0 for background and 255 for full ink. May be read-only."""
    labels: NDArray[np.int64]
    groups: NDArray[np.int64] | None = None
    """Equal for images that no split may part. None if every image stands alone."""
    sources: NDArray[np.str_] | None = None
    """Where each image is in the user's data: `cat/3.png`, `train.csv:17` or `x_test[16]`."""
    columns: Mapping[str, NDArray[np.int64]] = field(default_factory=dict)
    """The other columns of the user's data, with a number for each value and −1 for a blank."""

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True, eq=False)
class Splits:
    """A data set prepared for one recipe: subsets drawn, images centred in the input plane."""

    train: Examples
    validation: Examples | None
    test: Examples | None
    """None in a search trial, which must not see it."""
    classes: tuple[str, ...]
