"""Methods that end in a linear layer fitted by regularised least squares to ±1 targets."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import PolynomialFeatures

from lenet_bench.data.splits import Splits
from lenet_bench.methods.classifier import Classifier, Images, pixels, plus_minus


def linear(data: Splits, *, ridge: float) -> Classifier:
    """One weighted sum of the pixels for each class."""
    layer = _output_layer(pixels(data.train.images), data, ridge)
    size = _size(layer)
    return Classifier(lambda images: layer.predict(pixels(images)), size, size)


def pairwise(data: Splits, *, ridge: float, gain: float) -> Classifier:
    """One unit for each pair of classes, which sees no other class.

    Each unit is squashed by tanh(gain × sum). Without that, the units of one class would add up
    to a single linear unit.
    """
    inputs, labels = pixels(data.train.images), data.train.labels
    pairs = list(combinations(range(len(data.classes)), 2))
    units = []
    votes = np.zeros((len(pairs), len(data.classes)))
    for row, (first, second) in enumerate(pairs):
        seen = (labels == first) | (labels == second)
        units.append(Ridge(ridge).fit(inputs[seen], np.where(labels[seen] == first, 1, -1)))
        votes[row, [first, second]] = 1, -1

    def scores(images: Images) -> NDArray:
        rows = pixels(images)
        return np.tanh(gain * np.column_stack([unit.predict(rows) for unit in units])) @ votes

    size = sum(map(_size, units))
    return Classifier(scores, size, size)


def pca_quadratic(data: Splits, *, components: int, lowest_degree: int, ridge: float) -> Classifier:
    """A linear layer on the pairwise products of the leading principal components.

    With a `lowest_degree` of 1 it also reads the components themselves.
    """
    pca = PCA(components, svd_solver="covariance_eigh").fit(pixels(data.train.images))
    products = PolynomialFeatures((lowest_degree, 2), include_bias=False)

    def features(images: Images) -> NDArray:
        return products.fit_transform(pca.transform(pixels(images)))

    layer = _output_layer(features(data.train.images), data, ridge)
    size = pca.components_.size + _size(layer)
    return Classifier(
        lambda images: layer.predict(features(images)),
        multiply_adds=size + layer.n_features_in_,
        memory=size + pca.mean_.size,
    )


def rbf_network(
    data: Splits, *, seed: int, per_class: int, width: float, ridge: float
) -> Classifier:
    """Gaussian units of one `width`, placed on each class by online K-means."""
    inputs = pixels(data.train.images)
    means = MiniBatchKMeans(per_class, init="random", n_init=1, random_state=seed)
    centres = np.concatenate(
        [
            means.fit(inputs[data.train.labels == label]).cluster_centers_
            for label in range(len(data.classes))
        ]
    )

    def units(rows: NDArray) -> NDArray:
        squares = euclidean_distances(rows, centres, squared=True).astype(np.float64)
        return np.exp(-squares / (2 * width**2))

    layer = _output_layer(units(inputs), data, ridge)
    size = centres.size + _size(layer)
    return Classifier(lambda images: layer.predict(units(pixels(images))), size, size)


def _output_layer(features: NDArray, data: Splits, ridge: float) -> Ridge:
    return Ridge(ridge).fit(features, plus_minus(data.train.labels, len(data.classes)))


def _size(layer: Ridge) -> int:
    return layer.coef_.size + np.size(layer.intercept_)
