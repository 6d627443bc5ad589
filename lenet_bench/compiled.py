"""Numba's cache on disk, made to notice an edit to anything that a function is built from."""

import ast
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit


def cached(function: Callable[..., Any]) -> Any:
    """Compile once on a machine. Without fast-math, fresh and cached code give the same bits.

    Numba watches the function's own file alone. It names a cache after the function, so the name
    gets a hash of every module of ours that the file imports, directly or not.
    """
    files = sorted(_sources(Path(function.__code__.co_filename), set()))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files))
    function.__qualname__ += f"_{digest.hexdigest()[:16]}"
    compiled = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no cache folder can be written, so each process compiles
        compiled.enable_caching()
    return compiled


def _sources(file: Path, found: set[Path]) -> set[Path]:
    """`found`, with this file and the modules of ours that it imports, directly or not."""
    if file.is_file() and file not in found:
        found.add(file)
        for line in ast.parse(file.read_bytes()).body:
            if isinstance(line, ast.ImportFrom) and str(line.module).startswith("lenet_bench"):
                module = Path(__file__).parents[1].joinpath(*str(line.module).split("."))
                for path in (module, *(module / name.name for name in line.names)):
                    _sources(path.with_suffix(".py"), found)
    return found
