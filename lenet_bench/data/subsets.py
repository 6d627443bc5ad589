"""Seeded orders of examples, from which every split and subset is cut.

They come from a standard hash and not from NumPy's generators, whose streams may change between
releases: a split is part of a data set's fingerprint, and so of every run's id.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray


def shuffled_order(count: int, key: str) -> NDArray[np.int64]:
    """The permutation of `count` examples that `key` names."""
    draws = np.frombuffer(hashlib.shake_128(key.encode()).digest(8 * count), "<u8")
    return np.argsort(draws, kind="stable")


def stratified_order(labels: NDArray[np.int64], key: str) -> NDArray[np.int64]:
    """A random order in which every stretch has the classes in their proportions.

    Its prefixes are therefore subsets that are both stratified and nested.
    """
    order = shuffled_order(len(labels), key)
    shuffled = labels[order]
    sizes = np.bincount(labels)
    rank_in_class = np.empty(len(labels))
    rank_in_class[np.argsort(shuffled, kind="stable")] = np.concatenate(
        [np.arange(size) for size in sizes]
    )
    return order[np.argsort((rank_in_class + 0.5) / sizes[shuffled], kind="stable")]
