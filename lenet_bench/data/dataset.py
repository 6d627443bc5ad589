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
from lenet_bench.data.subsets import shuffled_order, stratified_order
from lenet_bench.networks.layers import Shape

DIGITS = tuple("0123456789")
TEST_SHARE = 0.2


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

    def __post_init__(self) -> None:
        # One copy serves every run of a process.
        for part in (self.train, self.test):
            part.images.flags.writeable = part.labels.flags.writeable = False

    @property
    def shape(self) -> Shape:
        channels, height, width = self.train.images.shape[1:]
        return channels, height, width

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, which neither the name nor the file format enters."""
        layout = [self.classes, self.shape, len(self.train), len(self.test), self.margin]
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
    return Examples(examples.images[indices], examples.labels[indices])


def mixed(examples: Examples) -> Examples:
    """Examples that arrive class by class, shuffled once; any others in the order they came."""
    labels = examples.labels
    if np.count_nonzero(np.diff(labels)) >= len(np.unique(labels)):
        return examples
    return take(examples, shuffled_order(len(labels), "load"))


def hold_out_test(examples: Examples) -> tuple[Examples, Examples]:
    """The fixed, stratified training and test parts of data that comes in one piece."""
    order = stratified_order(examples.labels, "test")
    held = max(round(TEST_SHARE * len(order)), 1)
    return take(examples, np.sort(order[:-held])), take(examples, np.sort(order[-held:]))
