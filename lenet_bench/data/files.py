"""What the readers of files share: unpacking, naming a damaged file, and MNIST's IDX format."""

import bz2
import gzip
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.limits import MAX_BYTES, check_size
from lenet_bench.errors import InputError

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


@contextmanager
def decoding(source: object, fault: str = "cannot be read") -> Iterator[None]:
    """Around a library's reader, which answers a damaged file with almost any exception."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error).strip()
        raise InputError(f"{source} {fault}: {reason}") from None


def unpacked(path: Path) -> bytes:
    """The content of a file, which is compressed if its name says so."""
    check_size(path, 0, path.stat().st_size)
    with decoding(path), _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    check_size(path, 0, len(content))
    return content


def read_idx(path: Path) -> NDArray:
    """Two zero bytes, a type, a count of axes, their sizes, then the values."""
    raw = unpacked(path)
    if len(raw) < 4 or any(raw[:2]) or raw[2] not in _IDX_TYPES or not 0 < raw[3] < 5:
        raise InputError(f"{path} is not an IDX file")
    kind, start = np.dtype(_IDX_TYPES[raw[2]]), 4 + 4 * raw[3]
    shape = [int.from_bytes(raw[at : at + 4], "big") for at in range(4, start, 4)]
    check_size(path, shape[0], size := prod(shape) * kind.itemsize)
    if not size or len(raw) != start + size:
        fault = "empty" if not size else "cut short" if len(raw) < start + size else "too long"
        raise InputError(f"{path} is {fault}: its header promises {size:,} bytes of values")
    return np.frombuffer(raw, kind, offset=start).reshape(shape)
