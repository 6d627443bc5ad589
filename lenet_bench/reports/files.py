"""A report's files: made in memory, then put in place together."""

import errno
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from lenet_bench.reports.escaping import csv_cell

FIGURES = "figures"


def csv_bytes(table: pd.DataFrame, digits: int = 12) -> bytes:
    """UTF-8 CSV in which no text is a formula."""
    safe = table.copy()
    for name in table.columns:
        if not pd.api.types.is_numeric_dtype(table[name]):
            formulas = {x: csv_cell(x) for x in table[name].unique() if isinstance(x, str)}
            safe[name] = table[name].map(lambda x, known=formulas: known.get(x, x))
    return safe.to_csv(index=False, float_format=f"%.{digits}g", lineterminator="\n").encode()


def publish(folder: Path, files: Mapping[str, bytes], optional: Iterable[str] = ()) -> None:
    """Replace the report in `folder` by `files`, keyed by relative path. Hold its lock.

    Nothing is touched until all is on disk and nothing is in use, so a failure leaves the old
    report whole; its `OSError` names the file. An earlier report's figures and `optional` files
    go, and files that the user put beside the report stay.
    """
    staging = folder / ".staging"
    (folder / FIGURES).mkdir(parents=True, exist_ok=True)
    figures = [x for x in (folder / FIGURES).iterdir() if x.suffix in (".png", ".pdf")]
    new = {folder / name: content for name, content in files.items()}
    stale = [x for x in (*figures, *(folder / name for name in optional)) if x not in new]
    # A file that stays as it is may stay open.
    new = {x: data for x, data in new.items() if not (x.is_file() and x.read_bytes() == data)}
    drafts = {path: staging / path.relative_to(folder) for path in new}
    try:
        for path, draft in drafts.items():
            with _naming(path):
                draft.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(new[path])
        for path in filter(Path.exists, (*new, *stale)):
            with _naming(path, "; if it is open in another program, close it"):
                if path.is_dir():
                    raise IsADirectoryError(errno.EISDIR, "a folder has its name")
                path.replace(path)  # Windows refuses to move a file that is open
        for path in stale:
            path.unlink(missing_ok=True)
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _naming(path: Path, if_denied: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = str(error.strerror) + if_denied * isinstance(error, PermissionError)
        raise OSError(error.errno, reason, str(path)) from error
