"""Memory-based methods: nearest neighbours, and a linear fit to each pattern's neighbours."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors

from lenet_bench.data.splits import Splits
from lenet_bench.methods.classifier import (
    Classifier,
    Images,
    Matrix,
    blockwise,
    pixels,
    plus_minus,
)

Features = Callable[[Images], Matrix]

_RIVALS = 30
"""The neighbours among which the nearest of another class is sought, to rank rejections."""


def nearest_neighbours(data: Splits, *, k: int, features: Features = pixels) -> Classifier:
    """A vote of the k nearest training patterns, by Euclidean distance."""
    stored = features(data.train.images)
    index = NearestNeighbors(algorithm="brute").fit(stored)

    def scores(images: Images) -> NDArray:
        distances, nearest = index.kneighbors(features(images), min(max(k, _RIVALS), len(stored)))
        return vote(distances, data.train.labels[nearest], k, len(data.classes))

    return Classifier(scores, stored.size, stored.size)


def vote(distances: NDArray, labels: NDArray, k: int, classes: int) -> NDArray:
    """Scores from each pattern's neighbours, given nearest first.

    A class scores its votes among the first k, plus the ratio of the nearest distance of all to
    its own nearest. The ratio is at most 1, so it only breaks ties and ranks rejections.
    """
    is_class = labels[:, :, None] == np.arange(classes)
    distances = distances + 1e-6
    own = np.where(is_class, distances[:, :, None], distances[:, -1:, None]).min(axis=1)
    return is_class[:, :k].sum(axis=1) + distances[:, :1] / own


def local_linear(data: Splits, *, k: int, ridge: float, features: Features) -> Classifier:
    """Local learning: for each pattern, a ridge regression on its k nearest training patterns."""
    stored = features(data.train.images)
    targets = plus_minus(data.train.labels, len(data.classes))
    index = NearestNeighbors(algorithm="brute").fit(stored)
    width = stored.shape[1]

    def fit_and_score(rows: Matrix) -> NDArray:
        nearest = index.kneighbors(rows, k, return_distance=False)
        near, wanted = stored[nearest], targets[nearest]
        centre = near.mean(axis=1, keepdims=True)
        near = near - centre
        moments = near.mT @ near + ridge * np.eye(width, dtype=np.float32)
        influence = near @ np.linalg.solve(moments, (rows[:, None] - centre).mT) + 1 / k
        return (influence * wanted).sum(axis=1)

    return Classifier(
        lambda images: blockwise(fit_and_score, features(images), 256),
        multiply_adds=stored.size + k * width**2 + width**3 / 3,
        memory=stored.size,
    )
