"""Which of a workspace's records its reports use, and the deletion of the others."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lenet_bench.errors import InputError
from lenet_bench.results.record import FILES, MANIFEST
from lenet_bench.results.report_folder import records_used
from lenet_bench.results.store import Store, workspace_lock


@dataclass(frozen=True)
class Footprint:
    """What a record's manifest says, unverified."""

    id: str
    size: int
    kind: str
    status: str
    seed: int
    dataset: str
    parents: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Usage:
    reports: dict[str, list[Footprint]]
    """By the report's folder. With the runs that those listed build on, and their evaluations."""
    unused: list[Footprint]
    unreadable: list[Path]
    """Links and folders under `reports/` that may hold a report, and cannot be opened."""


def usage(store: Store) -> Usage:
    """A folder in `runs/` that holds no record is the user's, and is left out."""
    entries = list(filter(None, map(_footprint, sorted(store.folder.iterdir()))))
    related: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        related[entry.id] += entry.parents
        for parent in entry.parents if entry.kind == "evaluation" else ():
            related[parent].append(entry.id)
    reports: dict[str, list[Footprint]] = {}
    unreadable: list[Path] = []
    for folder in _folders(store.reports, set(), unreadable):
        used = records_used(folder)
        due = list(used)
        while due:
            new = set(related[due.pop()]) - used
            used |= new
            due += new
        if own := [entry for entry in entries if entry.id in used]:
            reports[folder.relative_to(store.reports).as_posix()] = own
    kept = {entry.id for own in reports.values() for entry in own}
    return Usage(reports, [entry for entry in entries if entry.id not in kept], unreadable)


def prunable(store: Store) -> list[Footprint]:
    """The records that no report uses, and that are as we wrote them. Raises `InputError`."""
    found = usage(store)
    for path in found.unreadable:
        raise InputError(f"{path} cannot be opened, and may be a report; nothing was deleted")
    return [entry for entry in found.unused if store.get(entry.id)]


def prune(store: Store, agreed: Iterable[Footprint]) -> list[Footprint]:
    """Delete those of `agreed` that are still prunable, and return them."""
    with workspace_lock(store.workspace, "report"), workspace_lock(store.workspace, "runs"):
        ids = {entry.id for entry in agreed}
        gone = [entry for entry in prunable(store) if entry.id in ids]
        for entry in gone:
            for name in FILES:
                (store.folder / entry.id / name).unlink()
            with suppress(OSError):  # it holds something of the user's
                (store.folder / entry.id).rmdir()
    return gone


def _folders(folder: Path, seen: set[Path], unreadable: list[Path]) -> Iterator[Path]:
    """The folder and all within it, links followed."""
    if not os.path.lexists(folder) or folder.is_file():
        return
    try:
        inside = sorted(folder.iterdir())
    except OSError:
        unreadable.append(folder)
        return
    if folder.resolve() not in seen:
        seen.add(folder.resolve())
        yield folder
        for path in inside:
            yield from _folders(path, seen, unreadable)


def _footprint(folder: Path) -> Footprint | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        body = json.loads((folder / MANIFEST).read_bytes())
        size = sum((folder / name).stat().st_size for name in FILES)
        facts = (body["kind"], body["status"], body["seed"], body["provenance"]["dataset"])
        if body["id"] == folder.name:
            return Footprint(folder.name, size, *facts, tuple(body["parents"]))
    return None
