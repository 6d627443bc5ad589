"""Telling which form a path holds, and reading it through the cache."""

import re
from functools import partial
from pathlib import Path

from lenet_bench.data.cache import cached
from lenet_bench.data.dataset import Dataset
from lenet_bench.data.own.arrays import from_arrays, read_idx_files, read_npz
from lenet_bench.data.own.folders import list_images, read_folders, subfolders
from lenet_bench.data.own.parts import class_name, part_named
from lenet_bench.data.own.table import read_tables
from lenet_bench.errors import InputError

_TABLE = re.compile(r"\.(csv|tsv|txt)(\.gz)?$", re.IGNORECASE)
_FORMS = "a folder of images for each class, an .npz, a CSV, or a folder of IDX files"


def read_own(path: Path) -> Dataset:
    """The data set in a file or folder, named for it. Raises `InputError`."""
    name = class_name(path.resolve().name)
    try:
        if path.is_dir():
            return _read_folder(name, path)
        if path.is_file() and path.suffix.lower() == ".npz":
            return read_npz(name, path)
        if path.is_file() and _TABLE.search(path.name):
            return cached(name, path, [path], partial(read_tables, name, [path]))
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}") from None
    raise InputError(f"{path} is no data set; give {_FORMS}")


def _read_folder(name: str, folder: Path) -> Dataset:
    if arrays := read_idx_files(folder):
        return from_arrays(name, arrays)
    children = subfolders(folder)
    if len(children) == 1 and (subfolders(children[0]) or read_idx_files(children[0])):
        # As an archive unpacks, or as torchvision keeps MNIST/raw.
        return _read_folder(name, children[0])
    listing, notes = list_images(folder)
    if listing:
        return cached(name, folder, list(listing), partial(read_folders, name, listing, notes))
    tables = sorted(p for p in folder.glob("[!.]*") if _TABLE.search(p.name) and p.is_file())
    if any(part_named(table.name) == "train" for table in tables):
        tables = [table for table in tables if part_named(table.name)]
        return cached(name, folder, tables, partial(read_tables, name, tables))
    raise InputError(f"{folder} holds no data set; give {_FORMS}")
