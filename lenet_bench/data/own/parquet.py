"""Parquet tables, whose images are columns of pixels, arrays, or encoded pictures."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.files import decoding
from lenet_bench.data.limits import check_size
from lenet_bench.data.own.folders import read_pictures
from lenet_bench.data.own.parts import Part
from lenet_bench.data.own.table import Unlabelled, find_columns, part_in
from lenet_bench.data.own.values import as_images, as_labels, from_stored
from lenet_bench.errors import InputError


def read_parquet(name: str, files: Sequence[Path]) -> Dataset:
    """A part may come in any number of files."""
    shards, notes = defaultdict(list), []
    for file in files:
        try:
            with decoding(file):
                shard = _read_shard(file)
            shards[part_in(file, files)].append(shard)
        except Unlabelled:
            if part_in(file, files) == "train":
                raise
            notes.append(f"{file.name} has no labels, so it is left out.")
    if "train" not in shards:
        raise InputError(f"{name} has no training part, only {' and '.join(shards)}")
    with decoding(name, "has files whose images differ in form"):
        joined = {part: [*map(np.concatenate, zip(*s, strict=True))] for part, s in shards.items()}
    row = partial("{1} row {2} of {0}".format, name)
    if joined["train"][0].dtype != object:
        parts = {p: Part(as_images(x, name), y, partial(row, p)) for p, (x, y) in joined.items()}
        return from_stored(name, parts, notes)
    listing = {
        Path(row(part, at)): (part, label)
        for part, (_, labels) in joined.items()
        for at, label in enumerate(labels.tolist())
    }
    return read_pictures(name, listing, notes, [c for x, _ in joined.values() for c in x])


def _read_shard(path: Path) -> tuple[NDArray, NDArray]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as stored:
        about = stored.metadata
        size = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        check_size(path, about.num_rows, max(size, about.num_rows * about.num_columns))
        if not about.num_rows:
            raise InputError(f"{path} has a header and no images")
        table = stored.read().to_pandas()
    first = table.iloc[0].items()
    whole = next((n for n, cell in first if isinstance(cell, dict | bytes | np.ndarray)), None)
    # A number in its name is what marks a column as pixels.
    label, pixels = find_columns(path, [f"{n} 0" if n == whole else str(n) for n in table.columns])
    if label is None:
        raise Unlabelled(f'{path} has no label column; name one "label"')
    labels = as_labels(table.iloc[:, label].to_numpy(), f"{table.columns[label]} in {path}")
    if whole is None:
        return table.iloc[:, pixels].to_numpy(np.float32), labels
    cells = table[whole].to_numpy()
    if isinstance(cells[0], np.ndarray):
        return _nested(cells), labels
    return np.array([c["bytes"] if isinstance(c, dict) else c for c in cells], object), labels


def _nested(cells: NDArray) -> NDArray:
    return np.array([_nested(cell) for cell in cells]) if cells.dtype == object else cells
