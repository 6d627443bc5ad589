import re
import subprocess
import sys
from math import nan

import pytest

from lenet_bench.networks.build import build_network
from lenet_bench.papers.catalogue import TABLES
from lenet_bench.papers.claims import METRICS, Claim, share
from lenet_bench.papers.misses import MISSES
from lenet_bench.recipes.presets import PRESETS

ROWS = [(table, row) for table in TABLES.values() for row in table.rows]


@pytest.mark.parametrize(
    ("measured", "verdict"),
    [(0.84, "better"), (0.85, "reproduced"), (1.05, "reproduced"), (1.06, "worse")],
)
def test_a_mean_is_reproduced_up_to_the_very_edge_of_the_tolerance(measured, verdict):
    assert (
        Claim("test_error", 0.95, "Figure 9", 0.1).verdict(measured, measured, measured) == verdict
    )


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [
        ((0.59, 0.38, 0.80), "inconclusive"),
        ((0.59, 0.49, 0.69), "better"),
        ((0.9, 0.7, 1.1), "inconclusive"),
        ((0.9, 0.71, 1.09), "worse"),
        ((9, nan, nan), "inconclusive"),
    ],
)
def test_better_and_worse_need_an_interval_that_excludes_the_papers_figure(ours, verdict):
    assert Claim("test_error", 0.7, "Figure 9", 0.1).verdict(*ours) == verdict


def test_every_reason_for_a_miss_and_every_second_reading_names_rows_of_its_table():
    for name, reasons in MISSES.items():
        claims = {(row.id, c.metric) for row in TABLES[name].rows for c in row.claims}
        named = {
            (x, "test_error") for text in reasons.values() for x in re.findall("{(.+?)}", text)
        }
        assert {*reasons, *named} <= claims
    for table, row in ROWS:
        if row.rereads and row.claims[0].paper:
            (first,) = (other for other in table.rows if other.id == row.rereads)
            assert row.claims[0] == first.claims[0]


def test_a_share_is_held_to_the_binomial_margin_of_its_test_set():
    assert share("test_error", 50, "", 10_000).tolerance == pytest.approx(0.98)


def test_a_figure_from_other_data_gets_no_verdict_however_close():
    assert (
        Claim("test_error", 1, "", 0.1, incomparable="Other data.").verdict(1, 1, 1)
        == "not-comparable"
    )


def test_every_published_figure_has_a_source_and_a_tolerance_or_a_reason_for_none():
    for table in TABLES.values():
        keys = [(row.id, claim.metric) for row in table.rows for claim in row.claims]
        assert len(keys) == len(set(keys))
    for claim in (claim for _, row in ROWS for claim in row.claims):
        assert claim.where and claim.metric in METRICS
        assert claim.paper is None or claim.tolerance is not None or claim.incomparable


def test_every_row_makes_a_network_and_has_its_parent_in_its_table():
    for table, row in ROWS:
        assert build_network(row.recipe(table.dataset)).parameters
        assert row.parent is None or row.parent in table.rows


def test_a_row_drops_from_its_presets_notes_only_the_one_that_each_opening_names():
    rows = [row for _, row in ROWS if row.overrules]
    assert {"lenet5", "simard-elastic"} <= {row.id for row in rows}
    for row in rows:
        preset = PRESETS[row.preset]
        dropped = {*preset.departures, *preset.unspecified} - {*row.departures()}
        assert len(dropped) == len(row.overrules)
        assert all(line.startswith(row.overrules) for line in dropped)


def test_networks_get_three_seeds_or_more_unless_a_run_takes_over_ten_minutes():
    assert all(row.seeds >= 3 or row.seconds > 600 for _, row in ROWS if not row.method)


def test_the_fully_connected_nets_have_the_sizes_of_figure_12():
    rows = {row.id: row for row in TABLES["lecun1998"].rows}
    sizes = {"mlp-1000": 795_010, "mlp-300-100": 266_610, "mlp-500-150": 469_160}
    assert {name: build_network(rows[name].recipe("mnist")).parameters for name in sizes} == sizes


def test_the_catalogue_imports_nothing_heavy():
    code = "import sys, lenet_bench.papers.catalogue; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "lenet_bench.papers.catalogue" in loaded
    assert not {"torch", "mlflow", "pandas", "numba", "sklearn"} & set(loaded.split())


def test_no_cost_of_the_fitted_lenet_4_is_held_to_the_paper():
    costs = [
        claim
        for row in TABLES["lecun1998"].rows
        for claim in row.claims
        if row.recipe("mnist").architecture == "lenet4"
        and claim.metric in ("multiply_adds", "memory")
    ]
    assert len(costs) == 8
    assert all(claim.incomparable for claim in costs)
