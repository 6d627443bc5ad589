"""What every reader hands over, and how that becomes a data set."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.dataset import TEST_SHARE, Dataset, hold_out_test, mixed
from lenet_bench.data.limits import MAX_CLASSES, check_size
from lenet_bench.data.splits import Examples
from lenet_bench.errors import InputError

_PART_WORDS = {
    "train": ("train", "training", "tra"),
    "test": ("test", "testing", "tes", "t10k"),
    "validation": ("val", "valid", "validation"),
}
Locate = Callable[[int], str]
"""Names the place of the example with this index, for a message."""


class Part(NamedTuple):
    images: NDArray
    """(count, channels, height, width)"""
    labels: NDArray[np.str_]
    """Each image's class, by name."""
    locate: Locate = str


def words(name: str) -> list[str]:
    """The words of a file's or an array's name: x_train, trainX and Xtrain have the same two."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])|[0-9]+x[0-9]+", " ", name)
    joined = (
        "(?:[xy](?=(?:train|test|val)(?![a-z])))|(?:train|test|val)(?=(?:[xy]|set|data)(?![a-z]))"
    )
    return re.findall(f"t10k|{joined}|[a-z]+", spaced.lower())


def part_named(name: str) -> str | None:
    """`train`, `test` or `validation`, if a name says which part it holds."""
    found = [part for part, known in _PART_WORDS.items() if set(known) & set(words(name))]
    return found[0] if len(found) == 1 else None


def class_name(text: str) -> str:
    """One spelling for a name, as file systems and spreadsheets store accents differently."""
    return " ".join(unicodedata.normalize("NFC", text.encode(errors="replace").decode()).split())


def assemble(
    name: str, parts: Mapping[str, Part], notes: Iterable[str] = (), classes: Sequence[str] = ()
) -> Dataset:
    """A data set from its `train` part and any `test` and `validation` parts."""
    notes = list(notes)
    if "train" not in parts:
        raise InputError(f"{name} has no training part, only {' and '.join(parts)}")
    train, test = parts["train"], parts.get("test", parts.get("validation"))
    if "validation" in parts:
        use = "is left out" if "test" in parts else "serves as the test part"
        notes.append(f"The validation part of {name} {use}; `validation:` holds out its own.")
    given = [train] if test is None else [train, test]
    check_size(name, sum(len(p.labels) for p in given), sum(p.images.nbytes for p in given))
    classes = tuple(classes or sorted(np.unique(train.labels).tolist(), key=_natural))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(f"{name} needs from 2 to {MAX_CLASSES:,} classes, and has {len(classes)}")

    examples = mixed(_numbered(name, train, classes))
    sizes = np.bincount(examples.labels)
    if lone := [f'"{classes[label]}"' for label in np.flatnonzero(sizes == 1)[:5]]:
        notes.append(f"{name} has only one training image of {', '.join(lone)}.")
    if test is None:
        if len(examples) == np.count_nonzero(sizes):
            raise InputError(f"{name} has one image a class, which leaves none to test on")
        kept, held = hold_out_test(examples)
        notes.append(
            f"{name} has no test part, so a fixed, seeded, stratified {TEST_SHARE:.0%} is held "
            f"out: {len(kept):,} images train and {len(held):,} test."
        )
        return Dataset(name, classes, kept, held, notes=tuple(notes))
    if train.images.shape[1:] != test.images.shape[1:]:
        shapes = ["×".join(map(str, part.images.shape[1:])) for part in given]
        raise InputError(f"{name} has training images of {', but test images of '.join(shapes)}")
    return Dataset(name, classes, examples, _numbered(name, test, classes), notes=tuple(notes))


def _numbered(name: str, part: Part, classes: tuple[str, ...]) -> Examples:
    present, places = np.unique(part.labels, return_inverse=True)
    if strangers := [label for label in present.tolist() if label not in classes]:
        raise InputError(f'{name} has test images of "{strangers[0]}", but no training images')
    numbers = np.array([classes.index(label) for label in present.tolist()], np.int64)
    return Examples(np.ascontiguousarray(part.images), numbers[places])


def _natural(name: str) -> tuple[list[str], str]:
    """Orders 2 before 10, and a before B."""
    pieces = re.split("([0-9]+)", name.casefold())
    return [piece.zfill(20) if at % 2 else piece for at, piece in enumerate(pieces)], name
