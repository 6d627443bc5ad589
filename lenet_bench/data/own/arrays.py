"""Data sets that come as named arrays: an .npz, a folder of IDX files, or a plugin's result."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.files import decoding, read_idx
from lenet_bench.data.limits import check_size
from lenet_bench.data.own.parts import Part, part_named, words
from lenet_bench.data.own.values import as_images, as_labels, from_stored
from lenet_bench.errors import InputError

_ROLE_WORDS = {
    "classes": {"classes", "names"},
    "labels": {"y", "label", "labels", "target", "targets"},
    "images": {"x", "image", "images", "imgs", "data"},
}
_UNNAMED = {"arr_0": "images", "arr_1": "labels"}


def read_npz(name: str, path: Path) -> Dataset:
    with decoding(path, "is not an .npz of plain numbers and text"), ZipFile(path) as archive:
        check_size(path, 0, sum(member.file_size for member in archive.infolist()))
        with np.load(path) as stored:
            arrays = {key: np.asarray(stored[key] if _role(key) else ()) for key in stored}
    return from_arrays(name, arrays)


def read_idx_files(folder: Path) -> dict[str, NDArray]:
    """The arrays in a folder's IDX files, without the archives of those that are unpacked too."""
    pattern = re.compile(r"[^.].*(ubyte|[-.]idx[0-9]?(-\w+)?)(\.gz)?", re.IGNORECASE)
    found = sorted(path for path in folder.iterdir() if pattern.fullmatch(path.name))
    wanted = (path for path in found if path.suffix != ".gz" or path.with_suffix("") not in found)
    return {path.name: read_idx(path) for path in wanted if path.is_file()}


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
    with decoding(f"the data set {name}", "returned something that is no array"):
        arrays = {str(key): np.asarray(values) for key, values in arrays.items()}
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
    classes, source = [], f"the list of classes in {name}"
    if ("classes", "train") in keys:
        classes = as_labels(arrays[keys["classes", "train"]], source).tolist()
    if len(set(classes)) < len(classes):
        raise InputError(f"{source} repeats a name")
    parts = {}
    for part in dict.fromkeys(part for role, part in keys if role != "classes"):
        for role in ("images", "labels"):
            if (role, part) not in keys:
                raise InputError(f"{name} has no {role} for its {part} part")
        parts[part] = _part(name, arrays, keys["images", part], keys["labels", part], classes)
    return from_stored(name, parts, (), classes)


def _role(key: str) -> str | None:
    roles = (role for role, known in _ROLE_WORDS.items() if known & set(words(key)))
    return next(roles, _UNNAMED.get(key))


def _part(name: str, arrays: Mapping[str, NDArray], x: str, y: str, classes: list[str]) -> Part:
    images = as_images(arrays[x], f"{x} in {name}")
    if arrays[y].shape[:1] != images.shape[:1]:
        raise InputError(
            f"{x} holds {len(images):,} images, but {y} in {name} has shape {arrays[y].shape}"
        )
    labels = as_labels(arrays[y], f"{y} in {name}")
    if classes and not set(labels) <= set(classes):
        if strangers := sorted(set(labels) - set(map(str, range(len(classes))))):
            raise InputError(
                f'{y} in {name} has the label "{strangers[0]}", but the listed classes are '
                f"numbered 0 to {len(classes) - 1}"
            )
        labels = np.array(classes)[labels.astype(int)]
    return Part(images, labels, lambda at: f"image {at} of {x} in {name}")
