"""Telling which form a path holds, and reading it through the cache."""

import re
import tarfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from lenet_bench.data.cache import cached
from lenet_bench.data.dataset import Dataset
from lenet_bench.data.files import decoding
from lenet_bench.data.limits import check_size
from lenet_bench.data.own.arrays import IDX, companions, read_array_files
from lenet_bench.data.own.folders import (
    Listing,
    files_under,
    is_picture,
    list_classes,
    read_pictures,
)
from lenet_bench.data.own.lists import NO_DATA, check_width, list_labelled, may_be_list
from lenet_bench.data.own.parquet import read_parquet
from lenet_bench.data.own.parts import class_name, part_named
from lenet_bench.data.own.table import read_tables
from lenet_bench.errors import InputError

Reader = tuple[Callable[[], Dataset], Sequence[Path]]
"""A function that reads a data set, and the files by whose content the result is cached.

Arrays load as fast as the cache does, so their readers list no files.
"""


def _suffixes(choices: str) -> re.Pattern[str]:
    """Matches a file's name by its suffix, before any that says it is compressed."""
    return re.compile(rf"\.({choices})(\.(gz|bz2|xz))?$", re.IGNORECASE)


_CSV = _suffixes("csv|tsv|txt")
_TEXT = _suffixes("csv|tsv|txt|dat|data|tra|tes|train|test")
_PARQUET = _suffixes("parquet|pq")
_NPY = _suffixes("npy")
_NAMED_ARRAYS = _suffixes("npz|mat")
_ARCHIVE = _suffixes("zip|tar|tgz")
_PICKLE = _suffixes("pkl|pickle|p|joblib|pt|pth")
_WORKBOOK = _suffixes("xlsx?|ods")
_FORMS = (
    "a folder of images for each class, pictures with a CSV of their labels, a table of pixels, "
    ".npz, .npy, .mat, .parquet or IDX files, or an archive of any of these"
)
_CONVERSION = """\
{path} is a pickle, which runs code when it is opened. If you trust it, convert it:
  import numpy as np, {library}
  data = {call}
  (x_train, y_train), *_, (x_test, y_test) = data  # or however it holds them
  np.savez("data.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)"""


def read_own(path: Path) -> Dataset:
    """The data set in a file or folder, named for it. Raises `InputError`."""
    name = class_name(path.resolve().name)
    try:
        with _blaming_wide_lists(path):
            read, files = (_folder_reader if path.is_dir() else _file_reader)(name, path)
            dataset = cached(name, path, files, read)
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}") from None
    for train, test in (("train", "test"), (".tra", ".tes")):
        other = path.parent / path.name.replace(train, test)
        if other != path and other.is_file() and not _holds_one_array(path):
            hint = f"{class_name(other.name)} is not used; to test on it, give their folder."
            return replace(dataset, notes=(*dataset.notes, hint))
    return dataset


@contextmanager
def _blaming_wide_lists(path: Path) -> Iterator[None]:
    """A list with too many columns passes for a table of pixels, whose refusal would mislead."""
    try:
        yield
    except InputError:
        root = path if path.is_dir() else path.parent
        for table in _matching(_CSV, files_under(path) if path.is_dir() else [path]):
            check_width(root, table)
        raise


def _holds_one_array(path: Path) -> bool:
    """Such a file has images or labels, and the files beside it have the rest."""
    return bool(IDX.search(path.name) or _NPY.search(path.name))


def _file_reader(name: str, path: Path) -> Reader:
    if not path.is_file() or is_picture(path):
        raise InputError(f"{path} is no data set; give {_FORMS}")
    if _holds_one_array(path):
        return partial(read_array_files, name, companions(path)), ()
    if _NAMED_ARRAYS.search(path.name):
        return partial(read_array_files, name, [path]), ()
    if _PARQUET.search(path.name):
        return partial(read_parquet, name, [path]), [path]
    if _ARCHIVE.search(path.name):
        return partial(_read_archive, name, path), [path]
    if _WORKBOOK.search(path.name):
        raise InputError(f"{path} is a workbook; save its sheet as CSV UTF-8")
    with path.open("rb") as file:
        start = file.read(512)
    if _PICKLE.search(path.name) or re.match(b"\x80[\2-\5]", start):
        library, call = {
            ".pt": ("torch", "torch.load"),
            ".pth": ("torch", "torch.load"),
            ".joblib": ("joblib", "joblib.load"),
        }.get(path.suffix.lower(), ("pandas as pd", "pd.read_pickle"))
        raise InputError(
            _CONVERSION.format(path=path, library=library, call=f"{call}({str(path)!r})")
        )
    if b"\0" in start and not _TEXT.search(path.name) and path.suffix not in (".gz", ".bz2", ".xz"):
        raise InputError(f"{path} is in no format that can be read; give {_FORMS}")
    read = partial(read_tables, name, [path])
    if may_be_list(path):  # a narrow table has tiny images, or lists the pictures around it
        try:
            read()
        except InputError:
            return _list_reader(name, path.parent, [path]) or (read, ())
    return read, [path]


def _folder_reader(name: str, folder: Path) -> Reader:
    if idx := _matching(IDX, sorted(filter(Path.is_file, folder.glob("[!.]*")))):
        return partial(read_array_files, name, idx), ()
    listing, notes = list_classes(folder)
    classes = {listed.label for listed in listing.values()}
    parts = {part_named(label) for label in classes}
    split = {"train"} < parts - {None}
    lists = _matching(_CSV, files_under(folder)) if split else []
    if lists and (reader := _list_reader(name, folder, lists)):
        return reader
    if split and None not in parts:
        advice = _list_advice(lists) or (
            "put each class in a folder of its own inside them, or list them in a CSV with a "
            "filename and a label in each row"
        )
        raise InputError(
            f"{folder} has the parts {' and '.join(sorted(classes))}, but no classes; {advice}"
        )
    if len(classes) > 1:
        for table in sorted(folder.glob("[!.]*.[ct]sv")):
            notes.append(
                f"The folders give the classes of {name}; to take them from "
                f"{class_name(table.name)}, give that file as the data set."
            )
        return partial(read_pictures, name, listing, notes), list(listing)

    files = files_under(folder)
    pictured = any(map(is_picture, files))
    if pictured and (reader := _list_reader(name, folder, _matching(_CSV, files))):
        return reader
    nearest = [file for file in _matching(_CSV, files) if file.parent == folder]
    for found in (nearest, _matching(_TEXT, files), _matching(_PARQUET, files)):
        places = {file: part_named(file.relative_to(folder).as_posix()) for file in found}
        if "train" in places.values():
            tables = [file for file in found if places[file]]
            return partial(
                read_parquet if _matching(_PARQUET, found) else read_tables, name, tables
            ), tables
    if arrays := _matching(IDX, files) or _matching(_NPY, files) or _matching(_NAMED_ARRAYS, files):
        return partial(read_array_files, name, arrays), ()
    if shards := _matching(_PARQUET, files):
        return partial(read_parquet, name, shards), shards
    tables = [file for file in _matching(_TEXT, files) if not NO_DATA.search(file.name)]
    if len(tables) == 1 and not pictured:
        return _file_reader(name, tables[0])
    cifar = [file for file in files if file.name == "data_batch_1"]  # a pickle with no suffix
    if pickles := _matching(_PICKLE, files) + cifar:
        return _file_reader(name, pickles[0])
    advice = f"give {_FORMS}"
    if packed := _matching(_ARCHIVE, files):
        advice = f"unpack {packed[0].name} first"
    elif tables and pictured:
        advice = _list_advice(tables)
    elif listing:
        return partial(read_pictures, name, listing, notes), ()
    raise InputError(f"{folder} holds no data set; {advice}")


def _matching(kind: re.Pattern[str], files: Sequence[Path]) -> list[Path]:
    return [file for file in files if kind.search(file.name)]


def _list_advice(tables: Sequence[Path]) -> str:
    """What the first table that was meant to label pictures lacks; empty if there is none."""
    meant = [table.name for table in tables if not NO_DATA.search(table.name)]
    return (
        f"{meant[0]} needs a column of the pictures' names and one of their labels" if meant else ""
    )


def _list_reader(name: str, root: Path, tables: Sequence[Path]) -> Reader | None:
    listing, notes = list_labelled(root, tables, list(filter(is_picture, files_under(root))))
    read = partial(_read_listed, name, tables, listing, notes)
    return (read, [*tables, *listing]) if listing else None


def _read_listed(name: str, tables: Sequence[Path], listing: Listing, notes: list[str]) -> Dataset:
    try:
        return read_pictures(name, listing, notes)
    except InputError as error:
        lists = " and ".join(str(table) for table in tables if not NO_DATA.search(table.name))
        raise InputError(f"{lists}: {error}") from None


def _read_archive(name: str, path: Path) -> Dataset:
    with TemporaryDirectory() as scratch:
        with decoding(path):
            if path.suffix.lower() == ".zip":
                with ZipFile(path) as zipped:
                    members = zipped.infolist()
                    check_size(path, len(members), sum(member.file_size for member in members))
                    zipped.extractall(scratch)
            else:
                with tarfile.open(path) as tarred:
                    for count, member in enumerate(tarred):
                        check_size(path, count, member.offset_data + member.size)
                        tarred.extract(member, scratch, filter="data")
        try:
            with _blaming_wide_lists(Path(scratch)):
                return _folder_reader(name, Path(scratch))[0]()
        except InputError as error:
            raise InputError(str(error).replace(scratch, str(path))) from None
