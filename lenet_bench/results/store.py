"""A workspace's records: `runs/<run id>/`, each there whole or not at all."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from filelock import BaseFileLock, FileLock
from numpy.typing import NDArray

from lenet_bench.errors import InputError
from lenet_bench.results.record import (
    FILES,
    MANIFEST,
    DamagedRecord,
    Record,
    read_record,
    write_record,
)


def workspace_lock(workspace: Path, name: str) -> BaseFileLock:
    """Makes the commands in one workspace take turns at `name`. A killed holder lets go."""
    return FileLock(workspace / ".locks" / name)


class Store:
    """Reading creates nothing on disk."""

    def __init__(self, workspace: Path | str) -> None:
        self.workspace = Path(workspace).absolute()
        self.folder = self.workspace / "runs"
        self.reports = self.workspace / "reports"
        self.points = self.folder / ".points"
        """What searches have proposed. It is among the records, so that it is copied with them."""

    def create(self) -> None:
        """Make sure, before any training, that records can be written."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with workspace_lock(self.workspace, "runs"):
                pass
        except OSError as error:
            raise InputError(
                f"cannot write in {self.workspace}: {error.strerror}; choose a workspace with --out"
            ) from None

    def get(self, run_id: str) -> Record | None:
        """The record, or None if it is missing or damaged. A newer format raises `InputError`."""
        try:
            return read_record(self.folder / run_id)
        except DamagedRecord:
            return None

    def usable(self, run_id: str) -> Record | None:
        """The record, unless it is outdated or its parents have been made again since."""
        record = self.get(run_id)
        return record if record and self._current(record) else None

    def _current(self, record: Record) -> bool:
        parents = filter(None, map(self.get, record.parents))
        return not record.outdated and all(
            self._current(parent) and record.built_on(parent) for parent in parents
        )

    def has_folder(self, run_id: str) -> bool:
        """Whether anything is stored under this id, even a damaged record."""
        return (self.folder / run_id).exists()

    def find(self, prefix: str) -> Record:
        """The one record whose id starts with `prefix`. Raises `InputError`."""
        start = prefix.strip().lower()
        ids = sorted(p.name for p in self.folder.glob("[0-9a-f]*") if p.name.startswith(start))
        if not ids:
            raise InputError(
                f'no run "{prefix}" in {self.folder}; run ids are in each report\'s runs.csv, '
                "and --out names the workspace"
            )
        if len(ids) > 1:
            some = ", ".join(ids[:5]) + (", ..." if len(ids) > 5 else "")
            raise InputError(f'{len(ids)} runs start with "{prefix}" ({some}); give more of the id')
        try:
            return read_record(self.folder / ids[0])
        except DamagedRecord as error:
            raise InputError(
                f"the record {self.folder / ids[0]} is damaged: {error}; "
                "running its study trains it again"
            ) from None

    def put(
        self,
        record: Record,
        arrays: Mapping[str, NDArray],
        weights: Mapping[str, NDArray],
        keep: Callable[[Record], bool] = lambda old: False,
    ) -> Record:
        """Store a record in place of any other of its id, but never a failure over a result.

        A record that is there already and passes `keep` stays, and is returned instead.
        The files are not synced: after a power cut their checksums show what did not survive.
        """
        target = self.folder / record.id
        staging = self.folder / ".staging"
        with workspace_lock(self.workspace, "runs"):
            old = self.get(record.id)
            if old and keep(old) and self._current(old):
                return old
            if record.status == "failed" and old and old.status != "failed":
                return record
            shutil.rmtree(staging, ignore_errors=True)
            try:
                (staging / "new").mkdir(parents=True)
                written = write_record(staging / "new", record, arrays, weights)
                if not target.exists():
                    (staging / "new").rename(target)
                else:  # file by file, since the user may keep others there
                    (target / MANIFEST).unlink(missing_ok=True)
                    for name in FILES:
                        (staging / "new" / name).replace(target / name)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(target)) from None
            finally:
                shutil.rmtree(staging, ignore_errors=True)
        return replace(written, folder=target)
