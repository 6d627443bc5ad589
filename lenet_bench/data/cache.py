"""The user's own data sets, kept as arrays so that they are not parsed by every command.

Parsing MNIST's size takes seven seconds from a text table, and longer from pictures.
"""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile

import numpy as np
from platformdirs import user_cache_path

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.splits import Examples

_REVISION = b"5"
"""Raised when a reader changes what it makes of a file."""
_SMALLEST_WORTH_KEEPING = 200_000


def cache_folder() -> Path:
    return user_cache_path("lenet-bench")


def cached(name: str, source: Path, files: Sequence[Path], parse: Callable[[], Dataset]) -> Dataset:
    """What `parse` makes of `files`, from the cache if their content is as it was.

    Each `source` has one entry, so editing a data set replaces its entry and adds none. A cache
    that is damaged or cannot be written costs only time.
    """
    if sum(file.stat().st_size for file in files) < _SMALLEST_WORTH_KEEPING:
        return parse()
    digest = hashlib.sha256(_REVISION)
    for file in files:
        with file.open("rb") as stream:
            digest.update(os.fsencode(file) + hashlib.file_digest(stream, "sha256").digest())
    key = hashlib.sha256(os.fsencode(source.absolute())).hexdigest()[:16]
    entry = cache_folder() / "parsed" / f"{key}.npz"
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(entry) as stored:
        if stored["content"] == digest.hexdigest():
            return _restored(name, stored)
    made = parse()
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=entry.parent) as scratch:
            draft = Path(scratch, entry.name)
            np.savez(draft, **_arrays(made), content=digest.hexdigest())
            draft.replace(entry)
    return made


def _arrays(dataset: Dataset) -> dict[str, Any]:
    arrays = {key: getattr(dataset, key) for key in ("classes", "notes", "held", "from_matlab")}
    arrays["columns"] = list(dataset.train.columns)
    for name, part in (("train", dataset.train), ("test", dataset.test)):
        arrays |= {f"{name}_{key}": getattr(part, key) for key in ("images", "labels", "sources")}
        arrays[f"{name}_columns"] = list(part.columns.values())
    return {key: values for key, values in arrays.items() if values is not None}


def _restored(name: str, stored: Mapping[str, Any]) -> Dataset:
    classes, notes, columns = (tuple(stored[k].tolist()) for k in ("classes", "notes", "columns"))
    train, test = (
        Examples(
            stored[f"{part}_images"],
            stored[f"{part}_labels"],
            sources=stored.get(f"{part}_sources"),
            columns=dict(zip(columns, stored[f"{part}_columns"], strict=True)),
        )
        for part in ("train", "test")
    )
    held, from_matlab = stored.get("held"), bool(stored["from_matlab"])
    return Dataset(name, classes, train, test, notes=notes, held=held, from_matlab=from_matlab)
