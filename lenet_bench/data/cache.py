"""Arrays that were slow to parse, kept in the user's cache folder."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

Arrays = dict[str, NDArray]

_REVISION = b"1"
"""Raised when a reader changes what it makes of a file."""
_SMALLEST_WORTH_KEEPING = 200_000


def cache_folder() -> Path:
    return user_cache_path("lenet-bench")


def parsed(source: Path, files: Sequence[Path], parse: Callable[[], Arrays]) -> Arrays:
    """What `parse` makes of `files`, from the cache if their content is as it was.

    Each `source` has one entry, so editing a data set replaces its entry and adds none. A cache
    that is damaged or cannot be written costs only time.
    """
    if sum(file.stat().st_size for file in files) < _SMALLEST_WORTH_KEEPING:
        return parse()
    content = hashlib.sha256(_REVISION)
    for file in files:
        with file.open("rb") as stream:
            content.update(os.fsencode(file) + hashlib.file_digest(stream, "sha256").digest())
    name = hashlib.sha256(os.fsencode(source)).hexdigest()[:16]
    entry = cache_folder() / "parsed" / f"{name}.npz"
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(entry) as stored:
        if stored["content"] == content.hexdigest():
            return {key: stored[key] for key in stored if key != "content"}
    arrays = parse()
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=entry.parent) as scratch:
            draft = Path(scratch, entry.name)
            np.savez(draft, content=content.hexdigest(), **arrays)  # type: ignore[arg-type]
            draft.replace(entry)
    return arrays
