"""Telling which form a path holds, and reading it through the cache."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from lenet_bench.data.cache import Arrays, parsed
from lenet_bench.data.dataset import Dataset
from lenet_bench.data.limits import check_size
from lenet_bench.data.own.arrays import idx_files, read_idx_folder, read_npz
from lenet_bench.data.own.folders import list_images, read_folders, subfolders
from lenet_bench.data.own.parts import class_name, part_named
from lenet_bench.data.own.table import is_table, read_tables
from lenet_bench.data.splits import Examples
from lenet_bench.errors import InputError

_FORMS = "a folder of images for each class, an .npz, a CSV, or a folder of IDX files"


def read_own(path: Path) -> Dataset:
    """The data set in a file or folder, named for it. Raises `InputError`."""
    name = class_name(path.resolve().name)
    try:
        if path.is_dir():
            return _read_folder(name, path)
        if path.is_file() and path.suffix.lower() == ".npz":
            return read_npz(name, path)
        if path.is_file() and is_table(path):
            return _read_tables(name, path, [path])
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}") from None
    raise InputError(f"{path} is no data set; give {_FORMS}")


def _read_folder(name: str, folder: Path) -> Dataset:
    if files := idx_files(folder):
        return read_idx_folder(name, files)
    children = subfolders(folder)
    if len(children) == 1 and (subfolders(children[0]) or idx_files(children[0])):
        # As an archive unpacks, or as torchvision keeps MNIST/raw.
        return _read_folder(name, children[0])
    listing, notes = list_images(folder)
    if listing:
        return _cached(name, folder, list(listing), partial(read_folders, name, listing, notes))
    tables = sorted(path for path in folder.glob("[!.]*") if is_table(path) and path.is_file())
    if any(part_named(table.name) == "train" for table in tables):
        return _read_tables(name, folder, [table for table in tables if part_named(table.name)])
    raise InputError(f"{folder} holds no data set; give {_FORMS}")


def _read_tables(name: str, source: Path, tables: list[Path]) -> Dataset:
    check_size(source, 0, sum(table.stat().st_size for table in tables))
    return _cached(name, source, tables, partial(read_tables, name, tables))


def _cached(name: str, source: Path, files: Sequence[Path], read: Callable[[], Dataset]) -> Dataset:
    def parse() -> Arrays:
        dataset = read()
        return {
            "classes": np.array(dataset.classes),
            "notes": np.array(dataset.notes, str),
            **{f"train_{field}": values for field, values in vars(dataset.train).items()},
            **{f"test_{field}": values for field, values in vars(dataset.test).items()},
        }

    arrays = parsed(source.absolute(), files, parse)
    train, test = (
        Examples(arrays[f"{p}_images"], arrays[f"{p}_labels"]) for p in ("train", "test")
    )
    classes, notes = (tuple(arrays[key].tolist()) for key in ("classes", "notes"))
    return Dataset(name, classes, train, test, notes=notes)
