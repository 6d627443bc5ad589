"""Finding the images that are copies or near copies of each other.

Two images are near copies if their thumbnails differ little at every pixel. Noise and recompression
spread a small difference over the whole image, while two drawings differ greatly somewhere.

The result decides splits, so every step is on whole numbers and gives the same on every machine.
"""

import hashlib
from collections.abc import Iterator
from math import prod

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.geometry import Images, resized
from lenet_bench.data.subsets import Numbers, shuffled_order

_SIDE = 14
"""Of a thumbnail. With 9, MNIST's different digits are as close as its noisy copies."""
_TOLERANCE = 16
"""In percent of what two images of a class usually differ by. 18 merges 1% of MNIST."""
_SAMPLE, _FEWEST = 200, 10
"""The images by which a class's usual difference is measured."""
_TREES, _LEAF = 10, 32


def copy_pairs(images: Images, labels: Numbers) -> tuple[Numbers, Numbers]:
    """(2, count) indices of exact copies, and of near copies: enough to connect all of a kind.

    Blank images are no copies. They give nothing away, and would join unrelated subjects.
    """
    seen: dict[bytes, int] = {}
    hashes = (hashlib.sha256(image.tobytes()).digest() for image in images)
    first = np.array([seen.setdefault(digest, at) for at, digest in enumerate(hashes)])
    marked = np.ptp(images, axis=(2, 3)).any(axis=1)
    original = first == np.arange(len(images))
    exact, distinct = np.flatnonzero(marked & ~original), np.flatnonzero(marked & original)
    near = _near_pairs(_thumbnails(images)[distinct], labels[distinct])
    return np.stack([first[exact], exact]), distinct[near]


def _thumbnails(images: Images) -> NDArray[np.uint8]:
    height, width = (min(side, _SIDE) for side in images.shape[2:])
    step = max(2**18 // prod(images.shape[1:]), 1)
    chunks = (images[start : start + step] for start in range(0, len(images), step))
    small = np.concatenate([resized(chunk, height, width, "area") for chunk in chunks])
    return small.reshape(len(images), -1)


def _near_pairs(thumbnails: NDArray[np.uint8], labels: Numbers) -> Numbers:
    from scipy.spatial.distance import cdist

    pairs = [np.empty((2, 0), np.int64)]
    if len(labels) < 2:
        return pairs[0]
    tolerances = _tolerances(thumbnails, labels)
    # An image that is all but blank would be near every other such image.
    tolerances[np.ptp(thumbnails, axis=1) <= tolerances] = -1
    for leaf in _leaves(thumbnails):
        points, allowed = thumbnails[leaf].astype(np.float64), tolerances[leaf]
        near = cdist(points, points, "chebyshev") <= np.minimum.outer(allowed, allowed)
        pairs.append(leaf[np.argwhere(np.triu(near, 1)).T])
    return np.concatenate(pairs, axis=1)


def _tolerances(thumbnails: NDArray[np.uint8], labels: Numbers) -> Numbers:
    """By how many grey levels a pixel of each image's near copy may differ.

    It goes by class, so that a class whose images are all much alike is not taken for one image.
    """

    def usual_difference(chosen: Numbers) -> int:
        steps = np.diff(thumbnails[chosen[:_SAMPLE]].astype(np.int64), axis=0)
        return int(np.percentile(np.abs(steps).max(axis=1), 75, method="lower"))

    order = shuffled_order(len(labels), "pairs")
    usual = np.full(len(labels), usual_difference(order))
    for label in np.flatnonzero(np.bincount(labels) >= _FEWEST):
        members = order[labels[order] == label]
        usual[members] = usual_difference(members)
    return usual * _TOLERANCE // 100


def _leaves(thumbnails: NDArray[np.uint8]) -> Iterator[Numbers]:
    """Small sets of like images, from trees that halve all images along random directions.

    Only these are compared, so the time grows with the count and not with its square. A pair that
    one tree parts meets in another.
    """
    count, pixels = thumbnails.shape
    depth = ((count - 1) // _LEAF).bit_length()
    points = thumbnails.astype(np.float32)  # whole sums below 2²⁴ are exact in any order
    for tree in range(_TREES if depth else 1):
        signs = shuffled_order(depth * pixels, f"tree {tree}").reshape(depth, pixels) % 2 * 2 - 1
        sets = [np.arange(count)]
        for heights in signs.astype(np.float32) @ points.T:
            ranked = (chosen[np.argsort(heights[chosen], kind="stable")] for chosen in sets)
            sets = [half for r in ranked for half in (r[: len(r) // 2], r[len(r) // 2 :])]
        yield from sets
