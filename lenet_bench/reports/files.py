"""A table as a CSV file."""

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
