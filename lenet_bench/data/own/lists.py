"""Pictures whose classes are in a list: a table with a row of file name and label for each."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.groups import FOLDERS, subject_word
from lenet_bench.data.own.cells import NoRows, read_rows
from lenet_bench.data.own.folders import Listed, Listing, files_under, is_picture
from lenet_bench.data.own.parts import class_name, part_named
from lenet_bench.data.own.table import ID_COLUMNS, LABEL_COLUMNS, other_columns
from lenet_bench.data.own.values import as_labels
from lenet_bench.errors import InputError
from lenet_bench.notices import counted

_PART_COLUMNS = ("split", "set", "subset", "part", "partition", "usage")
NO_DATA = re.compile("submission|readme|licen[cs]e", re.IGNORECASE)
"""A competition's sample submission has the form of a list, with made-up labels."""
_WIDEST = 64
"""A table of more columns holds pixels."""

Index = dict[str, list[Path]]
"""The pictures by every way to name one: its path from any folder, with its suffix or without."""


class _Entry(NamedTuple):
    place: str
    """The table and line, for a message."""
    picture: Path
    part: str
    label: str
    columns: dict[str, str]


def may_be_list(table: Path) -> bool:
    try:
        return len(next(read_rows(table))[1]) <= _WIDEST
    except NoRows:
        return False


def check_width(root: Path, table: Path) -> None:
    """Refuse a table that names a picture in each row, but is too wide to be read as a list."""
    try:
        first, *rows = (cells for _, cells in islice(read_rows(table), 30))
        if len(first) <= _WIDEST:
            return
        index = _index(root, list(filter(is_picture, files_under(root))))
    except (InputError, OSError):
        return
    for cells in zip(*rows, strict=False):
        if len(set(cells)) == len(cells) and all(_found(index, cell) for cell in cells):
            raise InputError(
                f"{table} has {len(first):,} columns; the limit for a list of labels is {_WIDEST}"
            ) from None


def list_labelled(
    root: Path, tables: Sequence[Path], pictures: Sequence[Path]
) -> tuple[Listing, list[str]]:
    """The pictures that any of the tables label, and notes on what is left out."""
    index = _index(root, pictures)
    listing: dict[Path, Listed] = {}
    notes = []
    for table in tables:
        entries = [] if NO_DATA.search(table.name) else _entries(root, table, index)
        for place, picture, part, label, columns in entries:
            source = picture.relative_to(root).as_posix()
            folder = source.rpartition("/")[0]
            listed = Listed(
                part, label, source, {FOLDERS: folder, **columns} if folder else columns
            )
            first_part, first_label, *_ = listing.setdefault(picture, listed)
            if (first_part, first_label) != (part, label):
                raise InputError(
                    f'{place} lists {picture.name} again: "{first_label}" ({first_part}), '
                    f'then "{label}" ({part})'
                )
        if entries:
            notes.append(f"{table.name} labels {counted(len(entries), 'picture')}.")
    if unlisted := [picture for picture in pictures if picture not in listing]:
        example = class_name(unlisted[0].relative_to(root).as_posix())
        notes.append(
            f"Left out for want of a label: {counted(len(unlisted), 'picture')}, as {example}."
        )
    return {picture: listing[picture] for picture in pictures if picture in listing}, notes


def _index(root: Path, pictures: Sequence[Path]) -> Index:
    index: Index = defaultdict(list)
    for picture in pictures:
        for spelling in _tails(picture.relative_to(root).as_posix()):
            index[spelling].append(picture)
            index[spelling.rpartition(".")[0]].append(picture)
    return index


def _entries(root: Path, table: Path, index: Index) -> list[_Entry]:
    """One for each row, or none if the table labels no pictures."""
    if not may_be_list(table):
        return []
    lines, rows = map(list, zip(*read_rows(table), strict=True))
    width = len(rows[0])
    cells = np.array([[*map(class_name, row), *[""] * width][:width] for row in rows], object)
    # Pictures called 0.png, 1.png and so on match a column of row numbers too, but less well.
    matches = [
        sum(1 + (not c.isdigit()) for c in set(texts) if _found(index, c)) for texts in cells.T
    ]
    files = int(np.argmax(matches))
    if 2 * matches[files] < len(cells) - 1 or not matches[files]:
        return []
    for line, row in zip(lines, rows, strict=True):
        if len(row) > width:
            raise InputError(f"{table}:{line}: the row has more cells than the first")
    header = [""] * width
    if "." not in cells[0, files] and not _found(index, cells[0, files]):
        header, body = [name.lower() for name in cells[0]], (cells != cells[0]).any(axis=1)
        lines, cells = list(compress(lines, body)), cells[body]
    split = next((at for at, name in enumerate(header) if name in _PART_COLUMNS), None)
    if (labels := _label_column(table, header, cells, {files, split})) is None:
        return []
    others = other_columns(header, [files, split, labels])

    def folder_part(picture: Path) -> str | None:
        return part_named(picture.parent.relative_to(root).as_posix())

    own = part_named(table.relative_to(root).as_posix())
    entries = []
    for line, row in zip(lines, cells, strict=True):
        place = f"{table}:{line}: the row"
        part = own if split is None else part_named(row[split])
        if split is not None and not part:
            raise InputError(f'{place} has the part "{row[split]}", not train, test or validation')
        found = _found(index, row[files])
        if len(found) > 1:
            found = [path for path in found if folder_part(path) == part] or found
        if len(found) != 1:
            fault = f"which may be {found[0]} or {found[1]}; give its folder too" if found else ""
            raise InputError(f'{place} names "{row[files]}", {fault or f"which is not in {root}"}')
        part = part or folder_part(found[0]) or "train"
        columns = {name: row[at] for name, at in others.items()}
        entries.append(_Entry(place, found[0], part, row[labels], columns))
    labelled_parts = {entry.part for entry in entries if entry.label}
    entries = [entry for entry in entries if entry.part in labelled_parts]
    texts = np.array([entry.label for entry in entries])
    names = as_labels(texts, str(table), lambda at: entries[at].place).tolist()
    return [entry._replace(label=name) for entry, name in zip(entries, names, strict=True)]


def _label_column(
    table: Path, header: list[str], cells: NDArray, taken: set[int | None]
) -> int | None:
    """The column that is named as a label's is, or else the only one that is left."""
    others = [at for at, texts in enumerate(cells.T) if at not in taken and any(texts)]
    # An unnamed column under a header is a row's number.
    others = [
        at for at in others if header[at] not in ID_COLUMNS and (header[at] or not any(header))
    ]
    named = [at for name in LABEL_COLUMNS for at in others if header[at] == name]
    others = [at for at in others if not subject_word(header[at])] or others
    if named or len(others) < 2:
        return (named or others)[0] if others else None
    raise InputError(f'{table} does not show which column holds the classes; name it "label"')


def _tails(name: str) -> list[str]:
    steps = class_name(name).casefold().replace("\\", "/").split("/")
    return ["/".join(steps[at:]) for at in range(len(steps))]


def _found(index: Index, name: str) -> list[Path]:
    """The pictures that a cell may mean. Its path may start on another machine."""
    return next((index[tail] for tail in _tails(name) if tail in index), [])
