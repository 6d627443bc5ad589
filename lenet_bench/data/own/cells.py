"""A text table as spreadsheets and scripts save it, cut into rows of cells."""

import csv
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from statistics import median_high
from unicodedata import normalize

import numpy as np

from lenet_bench.data.files import decoding, unpacked
from lenet_bench.errors import InputError

Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells up to the last that holds something."""

_HEAD_ROWS = 30


class NoRows(InputError):
    """A text file in which no line has two cells."""


def read_rows(path: Path) -> Iterator[Row]:
    """The rows that are not empty, from below any title. A title is a short row of text."""
    rows = _all_rows(path)
    head = list(islice(rows, _HEAD_ROWS))
    usual = median_high([len(cells) for _, cells in head] or [0])
    for at, (_, cells) in enumerate(head):
        short = len(cells) < min(usual, max(usual // 2, 5))
        if len(cells) > 1 and not (short and np.isnan([*map(number, cells)]).any()):
            return chain(head[at:], rows)
    raise NoRows(f"{path} has no row with a label and pixels")


@lru_cache(maxsize=2**16)  # a table has millions of cells, and few values
def number(cell: str) -> float:
    """NaN for what is not a number. No pixel needs a thousands mark, so a comma is decimal."""
    try:
        return float(normalize("NFKC", cell).replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.nan


def _all_rows(path: Path) -> Iterator[Row]:
    lines = unpacked(path).splitlines()
    mark = _delimiter(b"\n".join(line[: 2**16] for line in lines[:200]).decode(errors="ignore"))
    lines.append(b"")  # a row runs on into this line only if a quotation mark is never closed
    texts = (line.decode("utf-8-sig") + "\n" for line in lines)
    reader, start = csv.reader(texts, delimiter=mark, skipinitialspace=True), 1
    with decoding(path, "is no sound table; save it as CSV UTF-8"):
        for cells in reader:
            if start < reader.line_num == len(lines):
                raise InputError(f"{path}:{start}: a quotation mark is never closed")
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield start, cells
            start = reader.line_num + 1


def _delimiter(sample: str) -> str:
    """The commonest mark, or a space. A comma counts half, since it may be a decimal one."""
    mark = max(";\t|,", key=lambda mark: sample.count(mark) * (1 if mark == "," else 2))
    spaced = sample.count(" ") > 20 * sample.count(mark) and not re.search("  [,;\t|]", sample)
    return " " if spaced and 2 * sample.count(mark) < sample.count("\n") + 2 else mark
