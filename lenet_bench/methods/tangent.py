"""The tangent distance classifier of Simard, LeCun and Denker.

The source prefilters at several resolutions; here one Euclidean pass picks the candidates.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from sklearn.neighbors import NearestNeighbors

from lenet_bench.data.splits import Splits
from lenet_bench.methods.classifier import Classifier, Images, Matrix, blockwise, pixels
from lenet_bench.methods.neighbours import vote

_TANGENTS = 7
_JITTER = 1e-4
"""Keeps the equations solvable where two planes share a direction."""


def tangent_neighbours(data: Splits, *, k: int, smoothing: float, candidates: int) -> Classifier:
    """A vote of the k training images whose tangent planes come closest to the pattern's."""
    stored = blockwise(lambda images: tangent_planes(images, smoothing), data.train.images, 2048)
    count, _, width = stored.shape
    index = NearestNeighbors(algorithm="brute").fit(stored[:, 0])

    def scores(images: Images) -> NDArray:
        planes = tangent_planes(images, smoothing)
        nearest = index.kneighbors(planes[:, 0], candidates, return_distance=False)
        pairs = zip(planes, nearest, strict=True)
        distances = np.stack([tangent_distances(plane, stored[near]) for plane, near in pairs])
        order = distances.argsort(axis=1)
        labels = data.train.labels[np.take_along_axis(nearest, order, axis=1)]
        return vote(np.sort(distances, axis=1), labels, k, len(data.classes))

    return Classifier(
        lambda images: blockwise(scores, images, 1024),
        multiply_adds=(count + candidates * (1 + _TANGENTS) ** 2) * width,
        memory=stored.size,
    )


def tangent_planes(images: Images, smoothing: float) -> Matrix:
    """(count, 8, pixels): each smoothed image, then an orthonormal basis of its tangents."""
    framed = np.pad(images[:, 0].astype(np.float32), ((0, 0), (1, 1), (1, 1)))
    smooth = gaussian_filter(framed, smoothing, mode="constant", axes=(1, 2))
    dy, dx = (slope[:, 1:-1, 1:-1] for slope in np.gradient(smooth, axis=(1, 2)))
    y, x = (axis - axis.mean() for axis in np.indices(images.shape[2:], np.float32))
    tangents = (
        dx,  # the two translations
        dy,
        x * dx + y * dy,  # scaling
        x * dx - y * dy,  # squeezing
        y * dx + x * dy,  # skewing
        y * dx - x * dy,  # rotation
        np.hypot(dx, dy),  # stroke thickness
    )
    basis = np.linalg.qr(np.stack([pixels(t) for t in tangents], axis=2)).Q
    return np.concatenate([pixels(smooth[:, 1:-1, 1:-1])[:, None], basis.mT], axis=1)


def tangent_distances(plane: Matrix, others: Matrix) -> NDArray:
    """The least distance between one tangent plane and each of the others."""
    own, theirs = plane[1:], others[:, 1:]
    gaps = others[:, 0] - plane[0]
    gaps -= gaps @ own.T @ own
    # What is left of each gap lies outside the first plane. So project it on what is left of the
    # other's basis there, whose Gram matrix is I − C Cᵀ for the overlap C between the bases.
    products = others.reshape(-1, plane.shape[1]) @ own.T
    overlap = products.reshape(len(others), -1, _TANGENTS)[:, 1:]
    gram = (1 + _JITTER) * np.eye(_TANGENTS) - overlap @ overlap.mT
    along = theirs @ gaps[:, :, None]
    closed = (along * np.linalg.solve(gram, along)).sum(axis=(1, 2))
    return np.sqrt(np.maximum((gaps * gaps).sum(axis=1) - closed, 0))
