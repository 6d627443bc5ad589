"""A study's name, which is also its report's folder and its MLflow experiment."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

from lenet_bench.errors import InputError
from lenet_bench.studies.values import label_of, show

MAX_NAME_BYTES = 150
_MAX_SUFFIX = 80

RESERVED = frozenset(
    {"published", "lecun1989", "lecun1990", "lecun1998", "lecun1998-curves"}
    | {"net1-5", "tutorials", "modern"}
)
"""Folders under `reports/` that belong to the published reports and the papers' tables."""
_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[0-9¹²³]) *(\..*)?", re.IGNORECASE)
"""Windows can make no such folder, and reports get shared."""


def checked_name(name: str) -> str:
    if name.lower() in RESERVED or _DEVICE.fullmatch(name):
        raise InputError(f'the name "{name}" is reserved; choose another with name: or --name')
    forbidden = re.search(r'[/\\<>:"|?*]|^[. ]|[. ]$', name) or not name.isprintable()
    if forbidden or not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        raise InputError(
            f"the name {name!r:.60} cannot be a folder in reports/; with name: or --name give one "
            f'of 1 to {MAX_NAME_BYTES} bytes, with none of /\\<>:"|?* and no dot at either end'
        )
    return name


def with_suffix(name: str, overrides: Mapping[str, Any]) -> str:
    """`pooling-dataset-mnist`. Where that would be ambiguous or too long, a hash ends it."""
    overrides = dict(sorted(overrides.items()))
    exact = "".join(f"-{setting}-{show(value)}" for setting, value in overrides.items())
    short = "".join(f"-{setting}-{PurePath(show(v)).name}" for setting, v in overrides.items())
    suffix = re.sub(r"-*[^A-Za-z0-9_.-]+-*", "-", short)[:_MAX_SUFFIX].rstrip(".-")
    if suffix != exact:
        suffix += "-" + hashlib.sha256(ascii(label_of(overrides)).encode()).hexdigest()[:6]
    return name + suffix


def inside_word(word: Path | str) -> str | None:
    """A word that may be a path, written from the current folder; None if it leads out of that."""
    path = Path(word)
    if path.is_relative_to(Path.cwd()):
        return path.relative_to(Path.cwd()).as_posix()
    return None if path.is_absolute() or ".." in path.parts else str(word)


def portable_word(word: str) -> str:
    """A path from the current folder if it lies inside; any other path's last part."""
    return inside_word(word) or Path(word).name
