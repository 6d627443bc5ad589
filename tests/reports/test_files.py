import pandas as pd

from lenet_bench.reports.files import csv_bytes


def test_formulas_get_an_apostrophe_and_numbers_do_not():
    table = pd.DataFrame({"label": ["=1", "+ relu", "-x", "@a", "-1", "a=b", None], "x": -0.5})

    lines = csv_bytes(table).decode().splitlines()

    labels = ["'=1", "'+ relu", "'-x", "'@a", "-1", "a=b", ""]
    assert lines == ["label,x", *(f"{label},-0.5" for label in labels)]
