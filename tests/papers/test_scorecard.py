"""Scorecards of made-up records."""

from dataclasses import replace

import pytest

from lenet_bench.analysis.scorecard import score_table
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.papers.catalogue import TABLES
from lenet_bench.papers.schedule import Schedule
from lenet_bench.reports.scorecard import listings
from tests.analysis.made_up import first, record


def scored(name, errors):
    """`errors` has each row's test errors, seed by seed. Only those claims are kept."""
    table = TABLES[name]
    rows = [
        replace(row, claims=tuple(c for c in row.claims if c.metric != "rejected_for_0.5"))
        for row in table.rows
        if row.id in errors
    ]
    table = replace(table, rows=tuple(rows), examples=(4000, 1000))
    schedule = Schedule(table, load_dataset("mnist-5k", DataOptions()))
    records = {
        run.id: record(run, first(round(10 * error)))
        for row in rows
        for run, error in zip(schedule.runs(row), errors[row.id], strict=False)
    }
    return score_table(schedule, records)


def verdicts(card):
    return {(score.row.id, score.claim.metric): score.verdict for score in card.scores}


def test_one_seed_decides_nothing_but_a_method_that_draws_nothing_needs_no_interval():
    found = verdicts(scored("lecun1998", {"mlp-1000": [2], "knn": [2]}))

    assert found["mlp-1000", "test_error"] == "inconclusive"
    assert found["knn", "test_error"] == found["mlp-1000", "memory"] == "better"


def test_lenet5_is_not_better_than_itself_for_a_difference_in_counting():
    assert verdicts(scored("lecun1998", {"lenet5": [1]}))["lenet5", "multiply_adds"] == (
        "not-comparable"
    )


@pytest.mark.parametrize(
    ("second", "tally"),
    [(13.0, "1 worse. Worse in test error: linear."), (11.0, "1 that depends on how the paper")],
)
def test_a_figure_with_two_readings_counts_once_and_neither_is_picked(second, tally):
    card = scored("lecun1998", {"linear": [14], "linear-squashed": [second, second + 0.1, second]})

    assert listings.answer(card).startswith(f"Of 1 published figure: {tally}")


def test_a_collapse_is_counted_even_where_it_ends_just_short_of_chance():
    card = scored("lecun1998", {"lenet5-as-printed": [79.6, 90.3, 69.8]})

    (caution,) = listings.cautions(card)
    assert "3 of 3 runs failed to learn (test error 79.60, 90.30, 69.80%)" in caution
    assert list(card.runs()["at_chance"]) == [False, True, False]


def test_a_miss_links_to_its_reason_which_quotes_this_tables_own_results():
    card = scored("lecun1998", {"pca-quadratic": [4], "pca-quadratic-full": [3.1]})

    ((link,), *_) = listings.claims_table(card.scores, ["notes"]).rows
    (notes,) = (x for x in listings.row_notes(card) if f"#{x.anchor}" == link.target)
    assert link.startswith("why") and "pca-quadratic-full gets 3.10" in notes.blocks[0]


@pytest.mark.parametrize(("spread", "verdict"), [(0.1, "worse"), (3, "inconclusive")])
def test_a_ranking_is_missed_only_if_a_pair_is_surely_out_of_order(spread, verdict):
    errors = {"net1": [10 - spread, 10 + spread, 10], "net2": [12 - spread, 12 + spread, 12]}

    assert verdicts(scored("net1-5", errors))["ranking", "misranked_pairs"] == verdict
