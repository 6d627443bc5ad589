"""A report's files: made in memory, then put in place together."""

import shutil
from collections.abc import Mapping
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


def publish(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace the report in `folder` by `files`, keyed by relative path. Hold its lock.

    Nothing is touched until all is on disk, so a full disk or an interruption leaves whole files.
    Figures of an earlier report go; files that the user put beside the report stay.
    """
    staging = folder / ".staging"
    (folder / FIGURES).mkdir(parents=True, exist_ok=True)
    try:
        (staging / FIGURES).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (staging / name).write_bytes(content)
        for old in (folder / FIGURES).iterdir():
            if old.suffix in (".png", ".pdf") and f"{FIGURES}/{old.name}" not in files:
                old.unlink()
        for name in files:
            (staging / name).replace(folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
