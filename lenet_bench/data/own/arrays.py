"""Data sets that come as named arrays: NumPy, MATLAB and IDX files, or a plugin's result."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.files import decoding, read_idx
from lenet_bench.data.groups import subject_word
from lenet_bench.data.limits import check_size
from lenet_bench.data.own.parts import Part, numbered_rows, part_named, places_of, words
from lenet_bench.data.own.values import TURNED_UPRIGHT, as_images, as_labels, from_stored, upright
from lenet_bench.errors import InputError

IDX = re.compile(r"(ubyte|[-.]idx[0-9]?(-\w+)?)(\.gz)?$", re.IGNORECASE)
_ROLE_WORDS = {
    "classes": {"classes", "names"},
    "labels": {"y", "label", "labels", "target", "targets", "gnd"},
    "images": {"x", "image", "images", "imgs", "data", "fea"},
}
_FORMAT_WORDS = {"idx", "ubyte", "int", "gz"}


def read_array_files(name: str, files: Sequence[Path]) -> Dataset:
    """Where there are several, their names and their folders' say what their arrays' do not."""
    arrays = {}
    for file, place in places_of(files).items():
        if file.suffix == ".gz" and file.with_suffix("") in files:
            continue  # it is unpacked too
        held = _arrays_in(file)
        if len(held) == 1 and (_role(file.name) or file.name in held):
            arrays[place] = held.popitem()[1]
        arrays |= {f"{place}/{key}" if len(files) > 1 else key: held[key] for key in held}
    flat = any(_role(key) == "images" and values.ndim == 2 for key, values in arrays.items())
    dataset = from_arrays(name, arrays)
    matlab = flat and files[0].suffix.lower() == ".mat"
    return replace(dataset, from_matlab=matlab and TURNED_UPRIGHT not in dataset.notes)


def companions(file: Path) -> list[Path]:
    """The files beside one whose names differ from its own only in saying what they hold."""

    def others(path: Path) -> set[str]:
        return {w for w in words(path.name) if not _role(w) and not part_named(w)} - _FORMAT_WORDS

    def has_subjects(path: Path) -> bool:
        rest = [word for word in words(path.name) if word in others(path) - others(file)]
        return others(path) > others(file) and bool(subject_word("".join(rest)))

    beside = sorted(path for path in file.parent.glob("[!.]*") if path.is_file())
    return [
        path
        for path in beside
        if path == file
        or (_role(path.name) and others(path) == others(file))
        or (path.suffix == ".npy" and has_subjects(path))
    ]


def _arrays_in(path: Path) -> dict[str, NDArray]:
    suffix = path.suffix.lower()
    if suffix == ".mat":
        from scipy.io import loadmat

        check_size(path, 0, path.stat().st_size)
        with decoding(path, "cannot be read (in MATLAB, save it with '-v7')"):
            return dict(_fields(loadmat(path, simplify_cells=True)))
    with decoding(path, f"is not an {suffix} of plain numbers and text"):
        if suffix == ".npy":
            check_size(path, 0, path.stat().st_size)
            return {path.name: np.load(path)}
        if suffix == ".npz":
            with ZipFile(path) as archive, np.load(path) as stored:
                check_size(path, 0, sum(member.file_size for member in archive.infolist()))
                wanted = [key for key in stored if _role(key) or key.startswith("arr_")]
                held = {key: np.asarray(stored[key] if key in wanted else ()) for key in stored}
                for key in held.keys() - wanted:
                    with suppress(Exception):  # the data set can do without a pickled or broken one
                        held[key] = np.asarray(stored[key])
            unnamed = [
                held.pop(key) for key in wanted if key.startswith("arr_") and len(wanted) > 1
            ]
            return held | _named(path, unnamed) if unnamed else held
    return {path.name: read_idx(path)}


def _fields(struct: dict[str, Any]) -> Iterator[tuple[str, NDArray]]:
    """The arrays in a MATLAB file, whose structs may be nested."""
    for key, value in struct.items():
        if isinstance(value, dict):
            yield from ((f"{key}/{field}", values) for field, values in _fields(value))
        elif not key.startswith("__"):
            yield key, np.asarray(value)


def _named(source: object, arrays: Sequence[NDArray]) -> dict[str, NDArray]:
    """Names for arrays that came in a row. Four are in Keras's order, or in scikit-learn's."""
    shapes = [array.shape for array in arrays]
    if len(arrays) < 3 or (len(arrays) == 3 and len(shapes[2]) < 2):
        return dict(zip(("images", "labels", "the third array"), arrays, strict=False))
    for order in ("x_train y_train x_test y_test", "x_train x_test y_train y_test"):
        shape = dict(zip(order.split(), shapes, strict=False))
        paired = len(arrays) == 4 and shape["x_train"][:1] == shape["y_train"][:1]
        if paired and shape["x_train"][1:] == shape["x_test"][1:]:
            return dict(zip(order.split(), arrays, strict=True))
    raise InputError(
        f"{source} holds {len(arrays)} arrays with no names, whose shapes do not show which is "
        "which; name them x_train, y_train, x_test and y_test"
    )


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
            slot = (role, _part_of(key))
            if keys.setdefault(slot, key) != key:
                advice = "; give the file that you mean as the data set" * (
                    "." in key or "idx" in key
                )
                raise InputError(
                    f"{name} has {slot[1]} {role} twice: {keys[slot]} and {key}{advice}"
                )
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
    parts, notes, others = {}, [], [key for key in arrays if not _role(key)]
    for part in dict.fromkeys(part for role, part in keys if role != "classes"):
        if part != "train" and ("labels", part) not in keys:
            notes.append(f"{keys['images', part]} has no labels, so it is left out.")
            continue
        for role in ("images", "labels"):
            if (role, part) not in keys:
                raise InputError(f"{name} has no {role} for its {part} part")
        x, y = keys["images", part], keys["labels", part]
        parts[part] = _part(name, arrays, x, y, classes)
        count = len(parts[part].labels)
        beside = [
            k for k in others if _part_of(k) == part and arrays[k].squeeze().shape == (count,)
        ]
        others = [key for key in others if key not in beside]
        parts[part] = parts[part]._replace(columns={_column(k): arrays[k].ravel() for k in beside})
        if IDX.search(x) or name.endswith(".mat"):
            parts[part] = upright(parts[part], f"{name}/{x}", notes)
    if others:
        notes.append(f"Left out of {name}, as neither images nor labels: {', '.join(others)}.")
    for key in others:
        if subject_word(_column(key)) and _part_of(key) in parts:
            notes.append(
                f"{key} cannot keep each subject's images together, since it does not hold a plain "
                f"number or text for each {_part_of(key)} image. If it is pickled, save it again "
                "after astype(str)."
            )
    return from_stored(name, parts, notes, classes)


def _part_of(key: str) -> str:
    return next(filter(None, map(part_named, key.split("/")[::-1])), "train")


def _column(key: str) -> str:
    """What `group_by` calls an array: site for site_train and for test_site.npy."""
    name = key.rpartition("/")[2].removesuffix(".npy")
    return (
        "_".join(w for w in words(name) if not part_named(w)) if part_named(name) else name.lower()
    )


def _role(key: str) -> str | None:
    steps = (set(words(step)) for step in key.split("/")[::-1])
    return next((role for step in steps for role in _ROLE_WORDS if _ROLE_WORDS[role] & step), None)


def _part(name: str, arrays: Mapping[str, NDArray], x: str, y: str, classes: list[str]) -> Part:
    images, labels = arrays[x], arrays[y]
    if images.shape[:1] != labels.shape[:1] and images.shape[-1:] == labels.shape[-1:]:
        images, labels = np.moveaxis(images, -1, 0), labels.T  # as MATLAB counts, along the last
    images = as_images(images, f"{x} in {name}")
    if labels.shape[:1] != images.shape[:1]:
        raise InputError(
            f"{x} holds {len(images):,} images, but {y} in {name} has shape {labels.shape}"
        )
    labels = as_labels(labels, f"{y} in {name}")
    if classes and not set(labels) <= set(classes):
        if strangers := sorted(set(labels) - set(map(str, range(len(classes))))):
            raise InputError(
                f'{y} in {name} has the label "{strangers[0]}", but the listed classes are '
                f"numbered 0 to {len(classes) - 1}"
            )
        labels = np.array(classes)[labels.astype(int)]
    sources = numbered_rows(x, len(labels))
    return Part(images, labels, sources, {}, lambda at: f"image {at} of {x} in {name}")
