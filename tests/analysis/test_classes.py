"""Balanced error, chance and classes.csv, on two classes of 450 images and one of 100."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from lenet_bench.analysis.metrics import at_chance
from lenet_bench.analysis.tables import tabulate
from lenet_bench.reports.study.answer import numbers
from lenet_bench.reports.study.findings import Findings
from tests.analysis.made_up import by_label, planned, record, records_of

LABELS = np.repeat([0, 1, 2], [450, 450, 100])


def missing(run, *counts, **arrays):
    """The record of a run that misses the first so many images of each class."""
    wrong = np.concatenate([np.arange((i == LABELS).sum()) < n for i, n in enumerate(counts)])
    made = record(run, wrong)
    guesses = np.where(wrong, LABELS == 0, LABELS)
    held = made.held | {"test_labels": LABELS, "test_predictions": guesses} | arrays
    return replace(made, held=held, classes=("a", "b", "rare"))


def found(misses, **study):
    plan = planned(variants=by_label(misses)[1], seeds=3, **study)
    records = records_of(plan, lambda variant, run: missing(run, *misses[variant.label]))
    return Findings(plan, tabulate(plan, records))


MISSES = {"blind": (0, 0, 100), "fair": (90, 90, 20)}


def test_the_answer_gives_the_balanced_error_and_names_the_class_that_is_never_chosen():
    findings = found(MISSES)
    assert list(findings.tables.comparisons.verdict) == ["worse"]
    assert (
        "is 33.33% for “blind” and 20.00% for “fair”. "
        "On most seeds, “blind” never chooses the class “rare”."
    ) in numbers(findings)
    assert findings.tables.classes.query("variant == 'blind'").values.tolist() == [
        ["blind", "a", 450, 0, 0],
        ["blind", "b", 450, 0, 0],
        ["blind", "rare", 100, 100, 3],
    ]


def test_the_balanced_errors_interval_is_that_of_a_stratified_mean():
    (row,) = found(MISSES, metric="balanced_error").tables.comparisons.itertuples()
    error = 100 * np.sqrt(0.2 * 0.8 * (2 / 450 + 1 / 100)) / 3
    assert (row.difference, row.verdict) == (pytest.approx(20 - 100 / 3), "better")
    assert row.difference - row.wide_low == pytest.approx(stats.norm.ppf(0.975) * error, rel=0.1)


def test_nets_that_agree_on_a_small_class_are_no_surer_than_its_size_allows():
    findings = found(dict.fromkeys("ab", (5, 5, 5)), metric="balanced_error")
    assert 369 / (3 * 100) < findings.tables.comparisons.wide_high[0] < 1.3


@pytest.mark.parametrize(
    ("misses", "expected"), [((0, 450, 100), True), ((400, 400, 0), False), ((0, 0, 100), False)]
)
def test_chance_is_judged_by_the_balanced_error(misses, expected):
    assert at_chance(missing(planned(seeds=1).runs()[0], *misses)) is expected
