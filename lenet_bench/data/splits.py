"""Data as the engines see it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Examples:
    images: NDArray[np.uint8]
    """(count, channels, height, width), 0 for background and 255 for full ink. May be read-only."""
    labels: NDArray[np.int64]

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
