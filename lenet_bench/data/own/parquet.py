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
from lenet_bench.data.own.folders import Listed, read_pictures
from lenet_bench.data.own.parts import Part, numbered_rows, places_of
from lenet_bench.data.own.table import Unlabelled, find_columns, other_columns, part_in
from lenet_bench.data.own.values import as_images, as_labels, from_stored
from lenet_bench.errors import InputError


def read_parquet(name: str, files: Sequence[Path]) -> Dataset:
    """A part may come in any number of files."""
    shards, notes = defaultdict(list), []
    for file, place in places_of(files).items():
        try:
            with decoding(file):
                shard = _read_shard(file, place)
            shards[part_in(file, files)].append(shard)
        except Unlabelled:
            if part_in(file, files) == "train":
                raise
            notes.append(f"{file.name} has no labels, so it is left out.")
    if "train" not in shards:
        raise InputError(f"{name} has no training part, only {' and '.join(shards)}")
    with decoding(name, "has files whose images differ in form"):
        parts = {part: _joined(pieces) for part, pieces in shards.items()}
    row = partial("{1} row {2} of {0}".format, name)
    if parts["train"].images.dtype != object:
        for key, part in parts.items():
            parts[key] = part._replace(
                images=as_images(part.images, name), locate=partial(row, key)
            )
        return from_stored(name, parts, notes)
    listing = {
        Path(row(key, at)): Listed(key, label, sources[at], {n: c[at] for n, c in columns.items()})
        for key, (_, labels, sources, columns, _) in parts.items()
        for at, label in enumerate(labels.tolist())
    }
    return read_pictures(name, listing, notes, [c for part in parts.values() for c in part.images])


def _joined(shards: Sequence[Part]) -> Part:
    images, labels, sources = map(np.concatenate, zip(*(s[:3] for s in shards), strict=True))
    columns = {
        name: [value for s in shards for value in s.columns.get(name, [""] * len(s.labels))]
        for name in dict.fromkeys(name for shard in shards for name in shard.columns)
    }
    return Part(images, labels, sources, columns)


def _read_shard(path: Path, place: str) -> Part:
    """Its images are as stored: flat, nested or encoded."""
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as stored:
        about = stored.metadata
        size = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        check_size(path, about.num_rows, max(size, about.num_rows * about.num_columns))
        if not about.num_rows:
            raise InputError(f"{path} has a header and no images")
        table = stored.read().to_pandas()
    first = table.iloc[0].items()
    bulky = [n for n, cell in first if isinstance(cell, dict | bytes | np.ndarray)]
    whole = next(iter(bulky), None)
    # A number in its name is what marks a column as pixels.
    label, pixels = find_columns(path, [f"{n} 0" if n == whole else str(n) for n in table.columns])
    if label is None:
        raise Unlabelled(f'{path} has no label column; name one "label"')
    labels = as_labels(table.iloc[:, label].to_numpy(), f"{table.columns[label]} in {path}")
    if whole is None:
        images = table.iloc[:, pixels].to_numpy(np.float32)
    elif isinstance((cells := table[whole].to_numpy())[0], np.ndarray):
        images = _nested(cells)
    else:
        images = np.array([c["bytes"] if isinstance(c, dict) else c for c in cells], object)
    others = other_columns(
        list(map(str, table.columns)), [label, *pixels, *map(table.columns.get_loc, bulky)]
    )
    columns = {name: table.iloc[:, at].tolist() for name, at in others.items()}
    return Part(images, labels, numbered_rows(place, len(labels)), columns)


def _nested(cells: NDArray) -> NDArray:
    return np.array([_nested(cell) for cell in cells]) if cells.dtype == object else cells
