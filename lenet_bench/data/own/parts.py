"""What every reader hands over, and how that becomes a data set."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.dataset import Dataset, in_fold, mixed, parted
from lenet_bench.data.limits import MAX_CLASSES, check_size
from lenet_bench.data.splits import Examples
from lenet_bench.errors import InputError

_PART_WORDS = {
    "train": ("train", "training", "tra"),
    "test": ("test", "testing", "tes", "t10k"),
    "validation": ("val", "valid", "validation"),
}
_UNKNOWN = {"nan", "na", "n/a", "#n/a", "<na>", "null", "none", "unknown", "-", "?"}
Locate = Callable[[int], str]
"""Names the place of the example with this index, for a message."""


class Part(NamedTuple):
    images: NDArray
    """(count, channels, height, width)"""
    labels: NDArray[np.str_]
    """Each image's class, by name."""
    sources: NDArray[np.str_]
    columns: Mapping[str, Sequence[object] | NDArray]
    """What else is given of each image, such as its patient, by a name in lower case."""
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


def printable(text: str) -> str:
    """A file's name may hold bytes that are no text."""
    return text.encode(errors="replace").decode()


def class_name(text: str) -> str:
    """One spelling for a name, as file systems and spreadsheets store accents differently."""
    return " ".join(unicodedata.normalize("NFC", printable(text)).split())


def places_of(files: Sequence[Path]) -> dict[Path, str]:
    """Each file's path from the folder that holds them all."""
    top = os.path.commonpath([file.parent for file in files])
    return {file: printable(file.relative_to(top).as_posix()) for file in files}


def numbered_rows(place: str, count: int) -> NDArray[np.str_]:
    """The sources of an array's images."""
    return np.array([f"{place}[{at}]" for at in range(count)])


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

    columns = _numbered_columns(given)
    examples = mixed(_numbered(name, train, classes, columns[0]))
    sizes = np.bincount(examples.labels)
    if lone := [f'"{classes[label]}"' for label in np.flatnonzero(sizes == 1)[:5]]:
        notes.append(f"{name} has only one training image of {', '.join(lone)}.")
    if test is None:
        if len(examples) == np.count_nonzero(sizes):
            raise InputError(f"{name} has one image a class, which leaves none to test on")
        held = in_fold(examples)
        return Dataset(name, classes, *parted(examples, held), notes=tuple(notes), held=held)
    if train.images.shape[1:] != test.images.shape[1:]:
        shapes = ["×".join(map(str, part.images.shape[1:])) for part in given]
        raise InputError(f"{name} has training images of {', but test images of '.join(shapes)}")
    tested = _numbered(name, test, classes, columns[1])
    return Dataset(name, classes, examples, tested, notes=tuple(notes))


def _numbered_columns(parts: Sequence[Part]) -> list[dict[str, NDArray[np.int64]]]:
    """Each part's columns, in which a value has the same number in all parts."""
    numbered: list[dict[str, NDArray[np.int64]]] = [{} for _ in parts]
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        numbers = {"": -1}
        for part, columns in zip(parts, numbered, strict=True):
            values = map(_value_name, part.columns.get(name, [""] * len(part.labels)))
            columns[name] = np.array([numbers.setdefault(v, len(numbers)) for v in values])
    return numbered


def _value_name(value: object) -> str:
    """One spelling for P7 and p7, and for 7, 07 and 7.0. A missing value is empty."""
    text = class_name(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
    text = text.casefold().rstrip("\0")
    return "" if text in _UNKNOWN else re.sub(r"^0*([0-9]+)([.,]0+)?$", r"\1", text)


def _numbered(
    name: str, part: Part, classes: tuple[str, ...], columns: Mapping[str, NDArray[np.int64]]
) -> Examples:
    present, places = np.unique(part.labels, return_inverse=True)
    if strangers := [label for label in present.tolist() if label not in classes]:
        raise InputError(f'{name} has test images of "{strangers[0]}", but no training images')
    numbers = np.array([classes.index(label) for label in present.tolist()], np.int64)
    return Examples(np.ascontiguousarray(part.images), numbers[places], None, part.sources, columns)


def _natural(name: str) -> tuple[list[str], str]:
    """Orders 2 before 10, and a before B."""
    pieces = re.split("([0-9]+)", name.casefold())
    return [piece.zfill(20) if at % 2 else piece for at, piece in enumerate(pieces)], name
