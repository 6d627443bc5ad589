"""MNIST's IDX format: two zero bytes, a type, a count of axes, their sizes, then the values."""

import gzip
import zlib
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.limits import check_size
from lenet_bench.errors import InputError

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(path: Path) -> NDArray:
    """The array in an IDX file, which is gzipped if its name says so."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            magic = stream.read(4)
            if len(magic) < 4 or any(magic[:2]) or magic[2] not in _TYPES or not 0 < magic[3] < 5:
                raise InputError(f"{path} is not an IDX file")
            kind = np.dtype(_TYPES[magic[2]])
            shape = [int.from_bytes(stream.read(4), "big") for _ in range(magic[3])]
            size = prod(shape) * kind.itemsize
            if not size:
                raise InputError(f"{path} is empty")
            check_size(path, shape[0], size)
            values = stream.read(size + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if len(values) != size:
        fault = "cut short" if len(values) < size else "too long"
        raise InputError(f"{path} is {fault}: its header promises {size:,} bytes of values")
    return np.frombuffer(values, kind).reshape(shape)
