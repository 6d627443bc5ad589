"""Data sets that come as named arrays: an .npz, a folder of IDX files, or a plugin's result."""

import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.idx import read_idx
from lenet_bench.data.limits import check_size
from lenet_bench.data.own.parts import Part, assemble, part_named, words
from lenet_bench.data.own.values import as_bytes, as_images, as_labels, pixel_range
from lenet_bench.errors import InputError

_ROLE_WORDS = {
    "classes": {"classes", "names"},
    "labels": {"y", "label", "labels", "target", "targets"},
    "images": {"x", "image", "images", "imgs", "data"},
}
_UNNAMED = {"arr_0": "images", "arr_1": "labels"}
# What NumPy and zipfile raise on a damaged archive or an absurd header.
_DAMAGE = (
    *(OSError, EOFError, BadZipFile, zlib.error, RuntimeError),
    *(ValueError, TypeError, SyntaxError, TokenError, OverflowError, MemoryError),
)


def read_npz(name: str, path: Path) -> Dataset:
    try:
        with ZipFile(path) as archive:
            check_size(path, 0, sum(member.file_size for member in archive.infolist()))
        with np.load(path) as stored:
            arrays = {key: np.asarray(stored[key] if _role(key) else ()) for key in stored}
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is not an .npz of plain numbers and text: {error}") from None
    return from_arrays(name, arrays)


def idx_files(folder: Path) -> list[Path]:
    """A folder's IDX files, without the archives of those that are unpacked too."""
    found = {
        path
        for path in folder.iterdir()
        if re.fullmatch(r"[^.].*(ubyte|[-.]idx[0-9]?(-\w+)?)(\.gz)?", path.name, re.IGNORECASE)
        and path.is_file()
    }
    return sorted(
        path for path in found if path.suffix != ".gz" or path.with_suffix("") not in found
    )


def read_idx_folder(name: str, files: Sequence[Path]) -> Dataset:
    return from_arrays(name, {file.name: read_idx(file) for file in files})


def read_plugin_result(name: str, result: Any) -> Dataset:
    """(images, labels), a pair of those for training and test, or arrays named as in an .npz."""
    match result:
        case Mapping():
            arrays = result
        case [tuple([x_train, y_train]), tuple([x_test, y_test])]:
            arrays = {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test}
        case [images, labels]:
            arrays = {"images": images, "labels": labels}
        case _:
            raise InputError(
                f"the data set {name} returned {type(result).__name__}, not (images, labels) or "
                "((images, labels), (test_images, test_labels))"
            )
    try:
        arrays = {str(key): np.asarray(values) for key, values in arrays.items()}
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"the data set {name} returned something that is no array: {error}"
        ) from None
    return from_arrays(name, arrays)


def from_arrays(name: str, arrays: Mapping[str, NDArray]) -> Dataset:
    """Each array's name says what it is, and of which part: x_train, test_labels, classes."""
    keys: dict[tuple[str, str], str] = {}
    for key in arrays:
        if role := _role(key):
            slot = (role, part_named(key) or "train")
            if keys.setdefault(slot, key) != key:
                raise InputError(f"{name} has {slot[1]} {role} twice: {keys[slot]} and {key}")
    if ("images", "train") not in keys:
        raise InputError(
            f"{name} holds {', '.join(arrays) or 'nothing'}; it needs images and labels, or "
            "x_train, y_train, x_test and y_test"
        )
    names = _class_names(name, arrays[key]) if (key := keys.get(("classes", "train"), "")) else []
    train_key = keys["images", "train"]
    span = pixel_range(as_images(arrays[train_key], f"{train_key} in {name}"))
    parts = {}
    for part in dict.fromkeys(part for role, part in keys if role != "classes"):
        for role in ("images", "labels"):
            if (role, part) not in keys:
                raise InputError(f"{name} has no {role} for its {part} part")
        sources = [
            (f"{keys[r, part]} in {name}", arrays[keys[r, part]]) for r in ("images", "labels")
        ]
        parts[part] = _part(*sources[0], *sources[1], span, names)
    notes = [] if span == (0, 255) else [f"The pixels of {name} run from {span[0]} to {span[1]}."]
    return assemble(name, parts, notes, names)


def _role(key: str) -> str | None:
    roles = (role for role, known in _ROLE_WORDS.items() if known & set(words(key)))
    return next(roles, _UNNAMED.get(key))


def _class_names(name: str, values: NDArray) -> list[str]:
    source = f"the list of classes in {name}"
    names: list[str] = as_labels(values, source, lambda at: f"entry {at} of {source}").tolist()
    if len(set(names)) < len(names):
        raise InputError(f"{source} repeats a name")
    return names


def _part(
    images_source: str,
    images: NDArray,
    labels_source: str,
    labels: NDArray,
    span: tuple[int, int],
    classes: list[str],
) -> Part:
    images = as_images(images, images_source)
    if labels.shape[:1] != images.shape[:1]:
        raise InputError(
            f"{images_source} holds {len(images):,} images, but {labels_source} has shape "
            f"{labels.shape}"
        )
    named = as_labels(labels, labels_source, lambda at: f"entry {at} of {labels_source}")
    if classes and not set(named.tolist()) <= set(classes):
        by_number = {str(number): label for number, label in enumerate(classes)}
        if strangers := sorted(set(named.tolist()) - by_number.keys()):
            raise InputError(
                f'{labels_source} has the label "{strangers[0]}", but the listed classes are '
                f"numbered 0 to {len(classes) - 1}"
            )
        named = np.array([by_number[number] for number in named.tolist()])
    return Part(as_bytes(images, span, lambda at: f"image {at} of {images_source}"), named)
