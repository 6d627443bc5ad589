"""Seeded orders of examples, from which every split and subset is cut.

They come from a standard hash and not from NumPy's generators, whose streams may change between
releases: a split is part of a data set's fingerprint, and so of every run's id. scikit-learn's
splitters promise no such thing either, and their subsets are not nested.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


def shuffled_order(count: int, key: str) -> Numbers:
    """The permutation of `count` examples that `key` names."""
    draws = np.frombuffer(hashlib.shake_128(key.encode()).digest(8 * count), "<u8")
    return np.argsort(draws, kind="stable")


def stratified_order(labels: Numbers, key: str, groups: Numbers | None = None) -> Numbers:
    """A random order in which every stretch has the classes in their proportions.

    Its prefixes are therefore subsets that are both stratified and nested. Each class comes one
    group after another, so that a prefix draws on few groups.
    """
    order = shuffled_order(len(labels), key)
    if groups is not None:
        # A group takes the place of its first image, which is as random for a large one as a small.
        _, first, group = np.unique(groups, return_index=True, return_inverse=True)
        order = order[np.argsort(np.argsort(order)[first][group[order]], kind="stable")]
    shuffled = labels[order]
    sizes = np.bincount(labels)
    rank_in_class = np.empty(len(labels))
    rank_in_class[np.argsort(shuffled, kind="stable")] = np.concatenate(
        [np.arange(size) for size in sizes]
    )
    return order[np.argsort((rank_in_class + 0.5) / sizes[shuffled], kind="stable")]


def leading_groups(
    order: Numbers, size: int, labels: Numbers, groups: Numbers | None, spare: int = 1
) -> Numbers:
    """About `size` examples from the start of `order`, in whole groups.

    One group is always taken, and `spare` groups are left if possible.
    """
    if groups is None or not len(order):
        return order[:size]
    _, group, sizes = np.unique(groups[order], return_inverse=True, return_counts=True)
    # A group of several classes stands where its rare ones do, so that those are spread evenly.
    rarity = 1 / np.bincount(labels)[labels[order]]
    places = np.bincount(group, rarity * np.arange(len(order))) / np.bincount(group, rarity)
    ranked = np.argsort(places, kind="stable")
    taken = ranked[_filling(sizes[ranked].tolist(), size, max(len(sizes) - spare, 1))]
    return order[np.isin(group, taken)]


def with_more_classes(
    held: NDArray[np.bool_], labels: Numbers, groups: Numbers
) -> NDArray[np.bool_]:
    """`held`, with a further group for each class that it lacks and that training can spare.

    On a few subjects of one class, a net that always gives that answer would be perfect. So a
    second class is always added, and others while at most a third of the images are held out.
    """
    for label in dict.fromkeys(labels.tolist()):
        if label not in labels[held]:
            more = held | (groups == groups[np.argmax(labels == label)])
            spared = np.isin(labels[more & ~held], labels[~more]).all()
            if spared and (np.ptp(labels[held]) == 0 or 3 * more.sum() <= len(labels)):
                held = more
    return held


def _filling(sizes: list[int], goal: int, most: int) -> list[int]:
    """The places of at least one and at most `most` early sizes whose sum is near `goal`.

    Where it can the sum is exact, so that the seeds of a stack keep equally many images.
    """
    taken, passed, lack = list[int](), [], goal
    for at, size in enumerate(sizes):
        if size <= lack and len(taken) < most:
            taken.append(at)
            lack -= size
        else:
            passed.append(at)
    # One large group serves better than a few stray images, unless it is most of the data.
    total = sum(sizes)
    large = [at for at in passed if goal <= 2 * sizes[at] <= total]
    if large and 2 * lack > goal:
        least = min(sizes[at] for at in large)
        return [next(at for at in large if sizes[at] <= 2 * least)]
    if passed and len(taken) < most:
        smallest = min(passed, key=sizes.__getitem__)
        if not taken or sizes[smallest] < 2 * lack:
            taken.append(smallest)
    return taken
