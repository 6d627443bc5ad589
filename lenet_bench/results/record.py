"""A record: one run's results, as a folder of JSON and NumPy files with checksums."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_bench.errors import InputError
from lenet_bench.networks.layers import Weights
from lenet_bench.training.outcome import NUMERICS_REVISION, Status

FORMAT = 1
MANIFEST = "record.json"
FILES = ("arrays.npz", "weights.npz", MANIFEST)
"""In the order in which they are replaced. Until the manifest is there, it is no record."""


class DamagedRecord(Exception):
    """A record's files are missing, cut short or changed."""


@dataclass(frozen=True, eq=False)
class Record:
    """What is known of one run. Its arrays and weights stay on disk until they are asked for."""

    id: str
    kind: str
    status: Status
    seed: int
    settings: dict[str, Any]
    """Every setting, as plain JSON values, so it reads without the run's plugins."""
    method: dict[str, Any] | None
    parents: tuple[str, ...]
    metrics: dict[str, float]
    """As in `Outcome`; empty if the run failed."""
    curves: list[dict[str, float]]
    provenance: dict[str, Any]
    """`dataset`, `fingerprint`, `data_profile`, `data_notes`, `examples` (the size of each part),
    `plugins`, `engine`, `device` and `parents` (their checksums); then, unless the run's worker
    died, `stack`, `hardware`, `platform`, `versions`, and the times `started` and `ended`."""
    classes: tuple[str, ...]
    input_shape: tuple[int, ...]
    """(channels, height, width) of the prepared images."""
    error: str | None
    """Why a run failed, then its traceback."""
    numerics: int
    checksum: str = ""
    """Covers every file, so it changes when the run is trained again."""
    folder: Path | None = None

    @property
    def outdated(self) -> bool:
        """Whether it predates a fix that changes results."""
        return self.numerics < NUMERICS_REVISION

    @property
    def reason(self) -> str:
        """The first line of `error`."""
        return (self.error or "").partition("\n")[0]

    def built_on(self, parent: "Record") -> bool:
        """Whether it comes from this very training of its parent. Release 1.0 kept times alone."""
        if "parents" in self.provenance:
            return parent.checksum in self.provenance["parents"]
        return parent.provenance.get("ended", "") <= self.provenance.get("started", "")

    def arrays(self, *names: str) -> dict[str, NDArray]:
        """`{validation,test}_{labels,predictions,scores,losses,groups}`, or just those named."""
        return self._load("arrays.npz", names)

    def weights(self) -> Weights:
        return self._load("weights.npz", ())

    def _load(self, file: str, names: tuple[str, ...]) -> dict[str, NDArray]:
        """The manifest goes before any other file is replaced."""
        if self.folder is None:
            return {}
        with suppress(FileNotFoundError):
            with np.load(self.folder / file, allow_pickle=False) as archive:
                loaded = {name: archive[name] for name in archive if name in names or not names}
            if self.checksum.encode() in (self.folder / MANIFEST).read_bytes():
                return loaded
        raise InputError(f"another command has replaced or deleted run {self.id}; try again")


_STORED = tuple(f.name for f in fields(Record) if f.name not in ("checksum", "folder"))


def write_record(
    folder: Path, record: Record, arrays: Mapping[str, Any], weights: Mapping[str, Any]
) -> Record:
    """Write a record into an empty folder, and return it with its checksum."""
    files = {}
    for name, content in (("arrays.npz", arrays), ("weights.npz", weights)):
        np.savez(folder / name, allow_pickle=False, **content)
        files[name] = _file_checksum(folder / name)
    body = {"format": FORMAT, **{name: getattr(record, name) for name in _STORED}, "files": files}
    body["metrics"] = _to_json(record.metrics)
    body["curves"] = [_to_json(point) for point in record.curves]
    checksum = _checksum(body)
    (folder / MANIFEST).write_text(json.dumps({**body, "checksum": checksum}, indent=1) + "\n")
    return replace(record, checksum=checksum, folder=folder)


def read_record(folder: Path) -> Record:
    """Read and verify a record. Raises `DamagedRecord`, or `InputError` for a newer format."""
    try:
        body = json.loads((folder / MANIFEST).read_bytes())
        newer = body["format"] > FORMAT
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DamagedRecord(f"{MANIFEST} cannot be read") from error
    if newer:
        raise InputError(
            f"{folder} is a record of format {body['format']}, and this release reads format "
            f"{FORMAT}; upgrade lenet-bench, or use another workspace with --out"
        )
    checksum = body.pop("checksum", None)
    if checksum != _checksum(body) or body["id"] != folder.name:
        raise DamagedRecord(f"{MANIFEST} has changed")
    for name, expected in body["files"].items():
        try:
            if _file_checksum(folder / name) != expected:
                raise DamagedRecord(f"{name} has changed")
        except OSError as error:
            raise DamagedRecord(f"{name} cannot be read") from error
    body["metrics"] = _from_json(body["metrics"])
    body["curves"] = [_from_json(point) for point in body["curves"]]
    for name in ("parents", "classes", "input_shape"):
        body[name] = tuple(body[name])
    return Record(**{name: body[name] for name in _STORED}, checksum=checksum, folder=folder)


def _to_json(numbers: Mapping[str, float]) -> dict[str, float | str]:
    """JSON has no NaN or infinity, so those are written as the strings that `float` reads."""
    return {name: np.asarray(x).item() if isfinite(x) else str(x) for name, x in numbers.items()}


def _from_json(numbers: Mapping[str, float | str]) -> dict[str, float]:
    return {name: float(x) if isinstance(x, str) else x for name, x in numbers.items()}


def _checksum(body: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
