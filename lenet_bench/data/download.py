"""Fetching one published file, checked and written whole or not at all."""

import gzip
import hashlib
from collections.abc import Sequence
from http.client import HTTPException
from io import BytesIO
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from rich.console import Console
from rich.progress import wrap_file

from lenet_bench.errors import InputError
from lenet_bench.notices import without_passwords

TIMEOUT_SECONDS = 20


def download(addresses: Sequence[str], md5: str, target: Path) -> None:
    """Save the first of `addresses` that has this checksum as `target`, unpacking a .gz."""
    failures = []
    for address in addresses:
        try:
            content = _fetch(address, target.name)
        except (OSError, HTTPException, ValueError) as error:
            failures.append(f"{address} gave {getattr(error, 'reason', error)}")
            continue
        if checksum(content) == md5:
            break
        failures.append(f"{address} is not the published file (its checksum differs)")
    else:
        raise InputError(without_passwords("; ".join(failures)))
    with TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        draft.write_bytes(gzip.decompress(content) if address.endswith(".gz") else content)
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
