"""What a data set's images look like, so that a new picture can be made to look the same."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Profile:
    """Kept in each record, so that `predict` needs no data set."""

    channels: int
    height: int
    width: int
    margin: int


def measure_profile(images: NDArray[np.uint8], margin: int) -> Profile:
    channels, height, width = images.shape[1:]
    return Profile(channels, height, width, margin)
