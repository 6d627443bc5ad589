"""The error of each variant under each probe: the rows of probes.csv."""

from collections.abc import Mapping

import pandas as pd

from lenet_bench.analysis.contrasts import comparisons
from lenet_bench.analysis.differences import COLUMNS, difference, judged, level
from lenet_bench.analysis.measurements import measure
from lenet_bench.analysis.metrics import TEST_ERROR
from lenet_bench.results.record import Record
from lenet_bench.studies.plan import Plan

_LEVEL = ("mean", "mean_low", "mean_high")


def probe_margin(plan: Plan) -> float:
    """The study's own, if that is in points of error."""
    return plan.margin if plan.measured_by.unit == TEST_ERROR.unit else TEST_ERROR.margin


def probe_table(plan: Plan, records: Mapping[str, Record]) -> pd.DataFrame:
    """Holm's family is the whole table. A baseline's row has only its own error."""
    contrasts = comparisons(plan)
    levels, differences = [], []
    for probe in plan.probes:
        samples = measure(plan, records, TEST_ERROR, probe)
        differences += [difference(contrast, samples) for contrast in contrasts]
        for label, sample in samples.items():
            result, low, high = level(sample)
            levels.append((probe, label, result.mean, low, high, result.n, sample.images))
    table = pd.DataFrame(levels, columns=["probe", "variant", *_LEVEL, "n", "images"])
    table = table.astype({"n": int, **dict.fromkeys((*_LEVEL, "images"), float)})
    compared = judged(contrasts * len(plan.probes), differences, probe_margin(plan))
    compared.index = table.index[table["variant"].isin([c.label for c in contrasts])]
    table.loc[compared.index, "n"] = compared["n"]
    table = table.join(compared.drop(columns=["n", "images"])).fillna({"note": ""})
    return table[["probe", "variant", *_LEVEL, *COLUMNS]]
