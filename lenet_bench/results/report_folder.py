"""A report's folder, in which we replace or delete only what we wrote and nobody has changed.

`lenet-bench.json` lists our files with their hashes, and the records that the report uses. Anything
else that is in the way moves to a new folder beside the report, such as `pooling-old-1`.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path

from lenet_bench.notices import note

CONTENTS = "lenet-bench.json"

_STAGING = ".lenet-bench-staging"
_RUN_ID = re.compile(rb"\b[0-9a-f]{16}\b")
_NAMING_RUNS = ("runs.csv", "trials.csv", "report.md", "index.html", "optuna.log")
_MOST_NAMED = 5


@dataclass(frozen=True)
class Contents:
    origin: str
    """A hash of where its study came from. It stays when the study's file is edited."""
    question: str
    """A hash of all that its study asks. It stays when the file moves, and for any seeds."""
    variants: str
    """A hash of the variants' recipes alone."""
    records: list[str]
    files: dict[str, str] = field(default_factory=dict)
    """The hash of each, by its path within the folder."""

    def replaces(self, old: "Contents") -> bool:
        """Whether it is of the same study, and does not merely leave out some of its runs."""
        same_study = self.origin == old.origin or self.question == old.question
        fewer_runs = self.variants == old.variants and not set(self.records) >= set(old.records)
        return same_study and not fewer_runs


def contents_of(folder: Path) -> Contents | None:
    """None if there is no list that can be read, as in a report of release 1.1."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        body = json.loads((folder / CONTENTS).read_bytes())
        inside = {
            name: digest
            for name, digest in body["files"].items()
            if not Path(name).anchor and ".." not in Path(name).parts
        }
        return Contents(
            body["origin"], body["question"], body["variants"], list(body["records"]), inside
        )
    return None


def records_used(folder: Path) -> set[str]:
    """The run ids of the report in `folder`. Without a list, it is all that its files mention."""
    if contents := contents_of(folder):
        return set(contents.records)
    texts = (path.read_bytes() for name in _NAMING_RUNS if (path := folder / name).is_file())
    return {run_id.decode() for text in texts for run_id in _RUN_ID.findall(text)}


def publish(folder: Path, files: Mapping[str, bytes], contents: Contents) -> Path | None:
    """Write a report, and return the folder to which anything was moved. Hold the reports' lock.

    Nothing is touched until all is on disk and nothing is in use, so a failure leaves the old
    report whole. Its `OSError` names the file.
    """
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    listing = json.dumps(asdict(replace(contents, files=hashes)), indent=1) + "\n"
    old = contents_of(folder)
    now = {name: _hash(folder / name) for name in (*files, *(old.files if old else ()), CONTENTS)}
    there = {name: digest for name, digest in now.items() if digest is not None}
    if old and contents.replaces(old):
        ours = {name for name in there if there[name] == old.files.get(name)}
        moved = [n for n in files if n in there.keys() - ours and there[n] != hashes[n]]
        deleted = ours - files.keys()
        what = "files that were changed or added"
    else:
        moved, deleted = list(there), set()
        what = "the report of another study or of more runs" if old else "files that were there"
    # A file that stays as it is may stay open.
    written = {n: data for n, data in files.items() if n in moved or there.get(n) != hashes[n]}
    written[CONTENTS] = listing.encode()

    staging = folder / _STAGING
    try:
        for name, data in written.items():
            with _naming(folder / name):
                (staging / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).write_bytes(data)
        for name in there.keys() & {*written, *moved, *deleted}:
            with _naming(folder / name, "; if it is open in another program, close it"):
                (folder / name).replace(folder / name)  # Windows refuses to move an open file
        aside = _move_aside(folder, moved, what) if moved else None
        for name in deleted:
            (folder / name).unlink()
        for name in written:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return aside


def free_name(path: Path, suffix: str = "") -> Path:
    """Where what is at `path` can be kept: `NAME-old-1`, before any `suffix`."""
    stem = path.name.removesuffix(suffix)
    names = (path.with_name(f"{stem}-old-{number}{suffix}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def _move_aside(folder: Path, names: Iterable[str], what: str) -> Path:
    aside, names = free_name(folder), sorted(names, key=lambda name: name != CONTENTS)
    for name in names:  # the list first, so that its records count as used whatever happens
        (aside / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder / name, aside / name)
    which = ", ".join(names) if len(names) <= _MOST_NAMED else f"{len(names)} files"
    note(f"To make room for this report, moved {what} ({which}) to {aside}")
    return aside


def _hash(path: Path) -> str | None:
    """None if nothing is there, and empty for a folder or a link, which we never write."""
    if path.is_symlink() or path.is_dir():
        return ""
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None


@contextmanager
def _naming(path: Path, if_denied: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = str(error.strerror) + (if_denied if isinstance(error, PermissionError) else "")
        raise OSError(error.errno, reason, str(path)) from error
