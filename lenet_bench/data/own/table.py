"""CSV files with one image a row: a label column and a column for each pixel."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TextIO
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.limits import MAX_LINE, check_size
from lenet_bench.data.own.parts import Part, assemble, part_named
from lenet_bench.data.own.values import as_bytes, as_images, as_labels, flat_shape, pixel_range
from lenet_bench.errors import InputError

LABEL_COLUMNS = ("label", "labels", "class", "digit", "target", "category", "character", "y")
_FEWEST_CELLS = 5
"""A label and 2×2 pixels. Shorter rows of text above the table are its title."""

Row = tuple[int, list[str]]
"""A line's number and its cells."""


class Unlabelled(InputError):
    """A table of pixels alone, such as a competition's test file."""


class Table(NamedTuple):
    path: Path
    images: NDArray[np.float32]
    labels: list[str]
    lines: list[int]
    notes: list[str]

    def locate(self, at: int) -> str:
        return f"{self.path}:{self.lines[at]}: the row"


def is_table(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt"))


def read_tables(name: str, files: Sequence[Path]) -> Dataset:
    """One table, or several whose names say which part each is."""
    tables: dict[str, Table] = {}
    notes = []
    for file in files:
        part = part_named(file.name) if len(files) > 1 else "train"
        if part in tables:
            raise InputError(f"{name} has two {part} tables: {tables[part].path.name}, {file.name}")
        try:
            tables[str(part)] = _read_table(file)
        except Unlabelled:
            if part == "train":
                raise
            notes.append(f"{file.name} has no labels, so it is left out.")
    span = pixel_range(tables["train"].images)
    if span != (0, 255):
        notes.append(f"The pixels of {name} run from {span[0]} to {span[1]}.")
    parts = {}
    for part, table in tables.items():
        labels = as_labels(np.array(table.labels, object), str(table.path), table.locate)
        parts[part] = Part(as_bytes(table.images, span, table.locate), labels)
        notes += table.notes
    return assemble(name, parts, notes)


def _read_table(path: Path) -> Table:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as stream:
            return _parse(path, _rows(path, stream))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def _rows(path: Path, stream: TextIO) -> Iterator[Row]:
    """The rows that hold something, from the table's first on, without empty cells at the end."""
    sample = stream.read(2**16)
    stream.seek(0)
    delimiter = max(";\t|,", key=lambda mark: sample.count(mark) * (1 if mark == "," else 2))
    if sample.count(" ") > 20 * sample.count(delimiter) and not re.search("  [,;\t|]", sample):
        delimiter = " "
    reader = csv.reader(_lines(path, stream), delimiter=delimiter, skipinitialspace=True)
    begun = False
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            begun = begun or not _is_title(cells)
            if begun and cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: {error}; is a quote left open?") from None


def _is_title(cells: list[str]) -> bool:
    numbers = len(cells) > 1 and not np.isnan([_number(cell) for cell in cells]).any()
    return len(cells) < _FEWEST_CELLS and not numbers


def _lines(path: Path, stream: TextIO) -> Iterator[str]:
    size = 0
    while line := stream.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise InputError(f"{path} has a line longer than the limit of {MAX_LINE:,} characters")
        size += len(line)
        check_size(path, 0, size)
        yield line


def _parse(path: Path, rows: Iterator[Row]) -> Table:
    first = next(rows, None)
    if first is None:
        raise InputError(f"{path} has no row with a label and pixels")
    header = first[1] if _is_header(first[1]) else None
    label, pixels = _columns(path, header) if header else (None, [])
    width = len(first[1])
    if label is None:
        # Either end may be the label, so both are kept as text until the whole file is read.
        kept, pixels = [0, width - 1], list(range(1, width - 1))
        flat_shape(width - 1, f"{path}:{first[0]}")
    else:
        kept = [label]
        flat_shape(len(pixels), f"{path}:{first[0]}")

    values, texts, lines = [], [], []
    pick, needed = itemgetter(*pixels), max(*pixels, *kept) + 1
    for line, cells in rows if header else chain([first], rows):
        if cells == header:
            continue  # files joined end to end repeat it
        if not needed <= len(cells) <= width:
            raise InputError(f"{path}:{line}: the row has {len(cells)} cells, not {width}")
        values.append(_numbers(pick(cells), f"{path}:{line}"))
        texts.append([cells[column] for column in kept])
        lines.append(line)
        check_size(path, len(lines), len(lines) * values[0].nbytes)
    if not lines:
        raise InputError(f"{path} has a header and no images")

    images, notes, end = np.stack(values), [], 0
    if label is None:
        end = _label_end(path, *zip(*texts, strict=True))
        other = [
            _numbers([row[1 - end]], f"{path}:{at}") for row, at in zip(texts, lines, strict=True)
        ]
        images = np.hstack([other, images] if end else [images, other])
        notes = [f"No column of {path.name} is named label, so the {('first', 'last')[end]} is."]
    return Table(path, as_images(images, str(path)), [row[end] for row in texts], lines, notes)


def _numbers(cells: Sequence[str], place: str) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        try:
            values = np.array(list(map(float, cells))).astype(np.float32)
        except ValueError:
            values = np.array([_number(cell) for cell in cells], np.float32)
    if not np.isfinite(values).all():
        cell = cells[int(np.isfinite(values).argmin())].strip()
        fault = f'"{cell[:40]}" is not a pixel value' if cell else "a pixel's cell is empty"
        raise InputError(f"{place}: {fault}")
    return values


def _number(cell: str) -> float:
    """NaN for what is not a number. No pixel needs a thousands mark, so a comma is decimal."""
    try:
        return float(normalize("NFKC", cell).replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.nan


def _is_header(cells: list[str]) -> bool:
    """Whether most cells are words, or count the columns as pandas does."""
    numbers = [_number(cell) for cell in cells]
    counting = all(later == earlier + 1 for earlier, later in pairwise(numbers[2:-1]))
    named = sum(bool(np.isnan(n) and cell.strip()) for n, cell in zip(numbers, cells, strict=True))
    return 2 * named > len(cells) or (len(cells) >= _FEWEST_CELLS and counting and numbers[2] <= 2)


def _columns(path: Path, header: list[str]) -> tuple[int | None, list[int]]:
    """The label's column, if the header tells, and the pixels' columns in order.

    Pixels are the columns with a number in their name. Others, such as an id, are left out.
    """
    names = [name.strip().lower() for name in header]
    numbers = {
        column: [int(digits) for digits in re.findall(r"\d{1,9}", name)]
        for column, name in enumerate(names)
        if not name.startswith("unnamed:")
    }
    pixels = [column for column, found in numbers.items() if found]
    if all(len(numbers[column]) == 1 for column in pixels):
        pixels.sort(key=lambda column: numbers[column])
    others = [column for column, found in numbers.items() if not found and names[column]]
    labels = [column for name in LABEL_COLUMNS for column in others if names[column] == name]
    labels = labels or [
        column for column in others if names[column] not in ("id", "index", "imageid")
    ]
    if len(labels) > 1 and (
        names[labels[0]] not in LABEL_COLUMNS or names.count(names[labels[0]]) > 1
    ):
        raise InputError(
            f'{path}: name one column "label", and the pixels pixel0, pixel1 and so on'
        )
    if labels:
        return labels[0], pixels
    if len(pixels) == len(names) and round((len(pixels) - 1) ** 0.5) ** 2 == len(pixels) - 1:
        return None, []
    raise Unlabelled(f'{path} has no label column; name one "label"')


def _label_end(path: Path, *ends: Sequence[str]) -> int:
    """0 if the first column of a table with no names holds the labels, 1 if the last does."""

    def likeness(column: Sequence[str]) -> int:
        counts = Counter(_number(cell) if cell.strip() else 0.0 for cell in column)
        numbers = np.array(list(counts))
        if np.isnan(numbers).mean() > 0.5:
            return 3
        # A corner pixel is nearly always blank, or else takes scattered values.
        even = max(counts.values()) <= 0.9 * len(column)
        close = np.nanmax(numbers) - np.nanmin(numbers) < 2 * len(numbers) <= 2 * 128
        return (len(counts) > 1) + bool(even and close)

    first, last = map(likeness, ends)
    if first == last:
        raise InputError(
            f"{path} does not show whether its first or its last column holds the labels; add a "
            "header row such as label,pixel0,pixel1,..."
        )
    return int(last > first)
