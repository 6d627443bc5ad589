"""Which of a workspace's records its reports use, and the deletion of the others."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lenet_bench.errors import InputError
from lenet_bench.results.record import MANIFEST
from lenet_bench.results.store import Store, workspace_lock


@dataclass(frozen=True)
class Footprint:
    """What a record's manifest says, unverified."""

    id: str
    size: int
    kind: str = "damaged"
    status: str = ""
    seed: int | None = None
    dataset: str = ""
    parents: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Usage:
    reports: dict[str, list[Footprint]]
    """By the report's folder. With the runs that those listed build on, and their evaluations."""
    unused: list[Footprint]


def usage(store: Store) -> Usage:
    """Raises `InputError` if a report's list of runs cannot be read."""
    folders = sorted(store.folder.glob("[0-9a-f]" * 16))
    entries = {folder.name: _entry(folder) for folder in folders}
    related: dict[str, list[str]] = defaultdict(list)
    for entry in entries.values():
        related[entry.id] += entry.parents
        for parent in entry.parents if entry.kind == "evaluation" else ():
            related[parent].append(entry.id)
    reports = {}
    for listing in sorted(store.reports.rglob("runs.csv")):
        if not store.reported(listing) and len(listing.read_bytes().splitlines()) > 1:
            raise InputError(f"{listing} has no column run_id; write its report again")
        due = [*store.reported(listing), *store.reported(listing.with_name("trials.csv"))]
        used = set(due)
        while due:
            new = set(related[due.pop()]) - used
            used |= new
            due += new
        name = listing.parent.relative_to(store.reports).as_posix()
        reports[name] = [entry for entry in entries.values() if entry.id in used]
    kept = {entry.id for own in reports.values() for entry in own}
    return Usage(reports, [entry for entry in entries.values() if entry.id not in kept])


def prune(store: Store, agreed: Iterable[Footprint]) -> list[Footprint]:
    """Delete those of `agreed` that are still unused, and return them."""
    with workspace_lock(store.workspace, "report"), workspace_lock(store.workspace, "runs"):
        ids = {entry.id for entry in agreed}
        gone = [entry for entry in usage(store).unused if entry.id in ids]
        for entry in gone:
            shutil.rmtree(store.folder / entry.id)
    return gone


def _entry(folder: Path) -> Footprint:
    size = sum(file.stat().st_size for file in folder.glob("*"))
    with suppress(OSError, ValueError, LookupError, TypeError):
        body = json.loads((folder / MANIFEST).read_bytes())
        facts = (body["kind"], body["status"], body["seed"], body["provenance"]["dataset"])
        return Footprint(folder.name, size, *facts, tuple(body["parents"]))
    return Footprint(folder.name, size)
