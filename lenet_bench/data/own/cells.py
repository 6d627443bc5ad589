"""A text table as spreadsheets and scripts save it, cut into its cells."""

import csv
import re
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path
from statistics import median_high
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.files import decoding, unpacked
from lenet_bench.errors import InputError

_BLOCK_CELLS = 2**21
_HEAD_ROWS = 30


class NoRows(InputError):
    """A text file in which no line has two cells."""


def read_cells(path: Path) -> Iterator[tuple[NDArray, NDArray]]:
    """Line numbers and cells: the table's first row, then all that hold something, in blocks.

    A block has one column more than the first row, which is empty unless a row is too long.
    """
    import pandas as pd

    lines = unpacked(path).splitlines()
    mark = _delimiter(b"\n".join(line[: 2**16] for line in lines[:200]).decode(errors="ignore"))
    lines = [line.rstrip(f"{mark} \t".encode()) for line in lines]
    texts = (line.decode("utf-8-sig") for line in lines)
    reader = csv.reader(texts, delimiter=mark, skipinitialspace=True)
    with decoding(path, "is no sound table; save it as CSV UTF-8"):
        start, first = _first_row(
            path, [(reader.line_num, c) for c in islice(filter(any, reader), _HEAD_ROWS)]
        )
        yield np.array([start]), np.array([first], object)
        try:
            for block in pd.read_csv(
                BytesIO(b"\n".join([b""] * (start - 1) + lines[start - 1 :])),
                sep=mark,
                # pandas 2 cuts a block's first row short in silence: the spare column shows that.
                names=range(len(first) + 1),
                index_col=False,
                dtype=object,
                na_filter=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                chunksize=1 + _BLOCK_CELLS // len(first),
            ):
                cells = block.to_numpy()
                filled = np.flatnonzero([any(row) for row in cells])
                yield block.index.to_numpy()[filled] + 1, cells[filled]
        except pd.errors.ParserError as error:
            if long := re.search(r"line (\d+), saw (\d+)", str(error)):
                fault = f"the row has {long[2]} cells, not {len(first)}"
                raise InputError(f"{path}:{long[1]}: {fault}") from None
            raise


def number(cell: str) -> float:
    """NaN for what is not a number. No pixel needs a thousands mark, so a comma is decimal."""
    try:
        return float(normalize("NFKC", cell).replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.nan


def _delimiter(sample: str) -> str:
    mark = max(";\t|,", key=lambda mark: sample.count(mark) * (1 if mark == "," else 2))
    spaced = sample.count(" ") > 20 * sample.count(mark) and not re.search("  [,;\t|]", sample)
    return " " if spaced and 2 * sample.count(mark) < sample.count("\n") + 2 else mark


def _first_row(path: Path, head: list[tuple[int, list[str]]]) -> tuple[int, list[str]]:
    """The first row below any title, which is a short row of text."""
    usual = median_high([len(cells) for _, cells in head] or [0])
    for line, cells in head:
        short = len(cells) < min(usual, max(usual // 2, 5))
        if len(cells) > 1 and not (short and np.isnan([*map(number, cells)]).any()):
            return line, cells
    raise NoRows(f"{path} has no row with a label and pixels")
