"""Fetching one published file, checked and written whole or not at all."""

import gzip
import hashlib
import zlib
from collections.abc import Collection, Sequence
from http.client import HTTPException
from io import BytesIO
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from rich.console import Console
from rich.progress import wrap_file

from lenet_bench.data.limits import MAX_BYTES
from lenet_bench.errors import InputError
from lenet_bench.notices import without_passwords

TIMEOUT_SECONDS = 20


def download(addresses: Sequence[str], checksums: Collection[str], target: Path) -> None:
    """Save as `target` the first of `addresses` with one of `checksums`, packed or unpacked."""
    failures = []
    for address in addresses:
        try:
            packed = _fetch(address, target.name)
            content = packed
            if address.endswith(".gz"):
                content = gzip.GzipFile(fileobj=BytesIO(packed)).read(MAX_BYTES)
        except (OSError, HTTPException, ValueError, EOFError, zlib.error) as error:
            failures.append(f"{address} gave {getattr(error, 'reason', error)}")
            continue
        if checksum(packed) in checksums or checksum(content) in checksums:
            break
        failures.append(f"{address} is not the published file (its checksum differs)")
    else:
        raise InputError(without_passwords("; ".join(failures)))
    with TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        draft.write_bytes(content)
        draft.replace(target)


def checksum(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def _fetch(address: str, name: str) -> bytes:
    console = Console(stderr=True)
    content = BytesIO()
    with urlopen(address, timeout=TIMEOUT_SECONDS) as response:
        size = int(response.headers.get("Content-Length", 0))
        with wrap_file(response, size, description=f"Downloading {name}", console=console) as body:
            copyfileobj(body, content)
    return content.getvalue()
