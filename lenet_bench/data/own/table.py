"""Text tables with one image a row: a label column and a column for each pixel."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from operator import itemgetter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.groups import subject_word
from lenet_bench.data.limits import check_size
from lenet_bench.data.own.cells import number, read_rows
from lenet_bench.data.own.parts import Part, class_name, part_named, places_of
from lenet_bench.data.own.values import as_images, as_labels, flat_shape, from_stored, upright
from lenet_bench.errors import InputError
from lenet_bench.notices import counted

LABEL_COLUMNS = ("label", "labels", "class", "digit", "target", "category", "character", "y")
ID_COLUMNS = ("id", "index", "imageid")


class Unlabelled(InputError):
    """A table of pixels alone, such as a competition's test file."""


def read_tables(name: str, files: Sequence[Path]) -> Dataset:
    """One text table, or several whose names say which part each is."""
    named: dict[str, Path] = {}
    parts, notes = {}, list[str]()
    for file, place in places_of(files).items():
        part = part_in(file, files)
        if named.setdefault(part, file) != file:
            raise InputError(f"{name} has two {part} tables: {named[part].name}, {file.name}")
        try:
            parts[part] = upright(_parse(file, place, notes), file.name, notes)
        except Unlabelled:
            if part == "train":
                raise
            notes.append(f"{file.name} has no labels, so it is left out.")
    return from_stored(name, parts, notes)


def part_in(file: Path, files: Sequence[Path]) -> str:
    """The part that one of a data set's tables holds, by its name or its folder's."""
    part = part_named(file.name) or part_named(file.parent.name)
    return part if part and len(files) > 1 else "train"


def _parse(path: Path, place: str, notes: list[str]) -> Part:
    rows = read_rows(path)
    start, first = next(rows)
    header, width = _is_header(first), len(first)
    label, pixels = find_columns(path, first) if header else (None, [])
    flat_shape(width - 1 if label is None else len(pixels), f"{path}:{start}")
    # With no names either end may be the label, so both are kept as text until all is read.
    kept = [0, width - 1] if label is None else [label]
    pixels = pixels or list(range(1, width - 1))
    last_needed, pixel_cells = max(*pixels, *kept), itemgetter(*pixels)
    others = {} if label is None else other_columns(first, [label, *pixels])
    columns: dict[str, list[str]] = {name: [] for name in others}

    lines, texts, values = [], [], []
    for line, cells in chain([(start, first)], rows):
        if header and cells == first:  # files that were joined end to end repeat it
            continue
        if not last_needed < len(cells) <= width:
            fault = f"the row has {counted(len(cells), 'cell')}, not {width}"
            raise InputError(f"{path}:{line}: {fault}")
        lines.append(line)
        texts.append([cells[column] for column in kept])
        values.append(_pixel_values(path, line, pixel_cells(cells)))
        for name, column in others.items():
            columns[name].append(cells[column] if column < len(cells) else "")
        check_size(path, len(lines), 4 * len(lines) * len(pixels))
    if not lines:
        raise InputError(f"{path} has a header and no images")

    images, end = np.stack(values), 0
    if label is None:
        end = _label_end(path, *zip(*texts, strict=True))
        pairs = zip(lines, texts, strict=True)
        corner = np.stack([_pixel_values(path, line, [ends[1 - end]]) for line, ends in pairs])
        images = np.hstack([corner, images] if end else [images, corner])
        side = "last" if end else "first"
        notes.append(f"No column of {path.name} is named label, so the {side} is.")

    def locate(at: int) -> str:
        return f"{path}:{lines[at]}: the row"

    labels = as_labels(np.array(texts, object)[:, end], str(path), locate)
    sources = np.array([f"{place}:{line}" for line in lines])
    return Part(as_images(images, str(path)), labels, sources, columns, locate)


def other_columns(header: Sequence[str], taken: Iterable[int | None]) -> dict[str, int]:
    """The place of each named column that is not taken."""
    free = sorted(set(range(len(header))) - set(taken))
    return {name: at for at in free if (name := class_name(header[at]).lower())}


def _pixel_values(path: Path, line: int, cells: Sequence[str]) -> NDArray[np.float32]:
    values = np.fromiter(map(number, cells), float, len(cells))
    if (wrong := ~(np.abs(values) < 1e38)).any():
        cell = cells[wrong.argmax()].strip()
        fault = f'"{cell[:40]}" is not a pixel value' if cell else "a pixel's cell is empty"
        raise InputError(f"{path}:{line}: {fault}")
    return values.astype(np.float32)


def _is_header(cells: list[str]) -> bool:
    """Whether most cells are words, or count the columns as pandas does."""
    numbers = [number(cell) for cell in cells]
    counting = all(later == earlier + 1 for earlier, later in pairwise(numbers[2:-1]))
    named = sum(bool(np.isnan(n) and cell.strip()) for n, cell in zip(numbers, cells, strict=True))
    return 2 * named > len(cells) or (len(cells) >= 5 and counting and numbers[2] <= 2)


def find_columns(path: Path, header: list[str]) -> tuple[int | None, list[int]]:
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
    others = [column for column in others if names[column] not in ID_COLUMNS]
    labels = labels or [column for column in others if not subject_word(names[column])] or others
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
        counts = Counter(number(cell) if cell.strip() else 0.0 for cell in column)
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
