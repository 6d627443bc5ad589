"""The user's own data sets, kept as arrays so that they are not parsed by every command.

Parsing MNIST's size takes seven seconds from a text table, and longer from pictures.
"""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

import numpy as np
from platformdirs import user_cache_path

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.splits import Examples

_REVISION = b"4"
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
            x, y, x_test, y_test, classes, notes = (stored[f"arr_{n}"] for n in range(6))
            parts = Examples(x, y), Examples(x_test, y_test)
            return Dataset(name, tuple(classes.tolist()), *parts, notes=tuple(notes.tolist()))
    made = parse()
    arrays = made.train.images, made.train.labels, made.test.images, made.test.labels
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=entry.parent) as scratch:
            draft = Path(scratch, entry.name)
            np.savez(draft, *arrays, made.classes, made.notes, content=digest.hexdigest())
            draft.replace(entry)
    return made
