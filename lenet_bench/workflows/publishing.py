"""Putting a report's files into the workspace."""

from collections.abc import Mapping
from pathlib import Path

from lenet_bench.notices import warn
from lenet_bench.results.record import Record
from lenet_bench.results.report_folder import Contents, publish, records_used
from lenet_bench.results.store import Store, workspace_lock


def would_lose_all_results(store: Store, name: str, records: Mapping[str, Record]) -> bool:
    """Whether every run failed, while the report of that name has results. If so, it says so."""
    folder = store.reports / name
    if any(map(_is_result, records.values())):
        return False
    if lost := any(_is_result(store.get(run_id)) for run_id in records_used(folder)):
        warn(f"no run has a result, so the earlier report stays in {folder}")
    return lost


def write_report(
    store: Store, name: str, files: Mapping[str, bytes], contents: Contents
) -> Path | None:
    """Returns the folder to which any files that were in the way have moved."""
    store.create()
    with workspace_lock(store.workspace, "report"):
        return publish(store.reports / name, files, contents)


def _is_result(record: Record | None) -> bool:
    return bool(record and record.kind not in ("trial", "candidate") and record.status != "failed")
