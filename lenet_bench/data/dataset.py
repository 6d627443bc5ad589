"""A loaded data set, whatever it came from."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.profile import measure_profile
from lenet_bench.data.splits import Examples
from lenet_bench.data.subsets import leading_groups, shuffled_order, stratified_order
from lenet_bench.networks.layers import Shape

DIGITS = tuple("0123456789")
FOLDS = 5
"""Data that comes in one piece is cut into this many parts, one of which is the test part."""


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    classes: tuple[str, ...]
    train: Examples
    test: Examples
    margin: int = 0
    """The pixels on each side that `crop` cuts off."""
    notes: tuple[str, ...] = ()
    """What was decided for the user in loading it, as sentences."""
    held: NDArray[np.bool_] | None = None
    """If the user's data came in one piece, which of its images are in `test`."""
    from_matlab: bool = False
    """Whether its images came as flat rows in a MATLAB file."""
    origin: "Dataset | None" = None
    """The data set as it was loaded, if this one is `arranged` from it."""
    group_notes: tuple[str, ...] = ()
    """What groups were found in arranging it, as sentences."""

    def __post_init__(self) -> None:
        # One copy serves every run of a process.
        for part in (self.train, self.test):
            part.images.flags.writeable = part.labels.flags.writeable = False

    @property
    def shape(self) -> Shape:
        channels, height, width = self.train.images.shape[1:]
        return channels, height, width

    @property
    def own(self) -> bool:
        """Whether it is the user's or a plugin's, and not built in."""
        return self.train.sources is not None

    @property
    def in_one_piece(self) -> bool:
        """Whether it is the user's and came with no test part, so that it has folds."""
        return self.held is not None

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content and its groups, which neither names nor the file format enter."""
        layout = [self.classes, self.shape, len(self.train), len(self.test), self.margin]
        layout += [p.groups.tolist() for p in (self.train, self.test) if p.groups is not None]
        return _digest(layout, self.train, self.test)

    @cached_property
    def test_fingerprint(self) -> str:
        """Equal for data sets that have the same test examples, whatever they train on."""
        return _digest(self.shape, self.test)

    @cached_property
    def profile(self) -> dict[str, Any]:
        """The `Profile` of the training images as plain JSON, for a record to keep."""
        return asdict(measure_profile(self.train.images, self.margin))


def _digest(layout: object, *parts: Examples) -> str:
    digest = hashlib.sha256(json.dumps(layout).encode())
    for part in parts:
        digest.update(np.ascontiguousarray(part.images).data)
        digest.update(part.labels.astype("<i8").data)
    return digest.hexdigest()[:16]


def take(examples: Examples, indices: NDArray) -> Examples:
    groups, sources = (x if x is None else x[indices] for x in (examples.groups, examples.sources))
    columns = {name: values[indices] for name, values in examples.columns.items()}
    return Examples(examples.images[indices], examples.labels[indices], groups, sources, columns)


def mixed(examples: Examples) -> Examples:
    """Examples that arrive class by class, shuffled once; any others in the order they came."""
    labels = examples.labels
    if np.count_nonzero(np.diff(labels)) >= len(np.unique(labels)):
        return examples
    return take(examples, shuffled_order(len(labels), "load"))


def in_fold(examples: Examples, fold: int = 0) -> NDArray[np.bool_]:
    """Which examples are in one of the fixed, stratified folds.

    Each fold leaves a group for every later one, so none is empty if there are enough groups.
    """
    labels, groups = examples.labels, examples.groups
    left = stratified_order(labels, "test", groups)[::-1]
    for later in range(FOLDS - 1, FOLDS - 2 - fold, -1):
        size = max(round(len(left) / (later + 1)), 1)
        chosen = leading_groups(left, size, labels, groups, spare=later)
        left = left[~np.isin(left, chosen)]
    return np.isin(np.arange(len(labels)), chosen)


def parted(examples: Examples, held: NDArray[np.bool_]) -> tuple[Examples, Examples]:
    """The examples that are not `held`, and those that are."""
    return take(examples, ~held), take(examples, held)
