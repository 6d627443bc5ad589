"""The 1998 tables from end to end, cut down to 300 training digits."""

from dataclasses import replace

import pandas as pd
import pytest

from lenet_bench.analysis.scorecard import score_table
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.execution.runner import RunnerOptions
from lenet_bench.papers.catalogue import TABLES
from lenet_bench.papers.schedule import Schedule
from lenet_bench.results.store import Store
from lenet_bench.session import SessionOptions, conduct
from lenet_bench.subjects.paper import PaperSubject
from lenet_bench.tracking.options import TrackingOptions
from tests.reports.typeset import needs_latex, typeset

SMALL = {"per_class": 8, "candidates": 20, "vectors": 40, "steps": 20, "stream_passes": 4}
NETWORKS = {"lenet4", "lenet4-distorted", "lenet5", "lenet5-as-printed", "mlp-300-deslanted"}


def cut_down(table, keep, epochs):
    rows = {}
    for row in filter(keep, table.rows):
        settings = {**row.settings, "train_size": (row.settings.get("train_size") or 60_000) // 200}
        rows[row.id] = replace(
            row,
            settings=settings if row.method else {**settings, "epochs": epochs, "lr": 1e-3},
            method=row.method and {key: SMALL.get(key, x) for key, x in row.method.items()},
            parent=row.parent and rows[row.parent.id],
        )
    return replace(table, dataset="mnist-5k", examples=(4000, 1000), rows=tuple(rows.values()))


def run(table, workspace):
    schedule = Schedule(table, load_dataset("mnist-5k", DataOptions()), seeds=1)
    options, tracking = RunnerOptions(workers=1), TrackingOptions(enabled=False)
    subject = PaperSubject(schedule, table.rows, "the command")
    result = conduct(subject, SessionOptions(workspace, options, tracking))
    assert not result.crashed
    return schedule, result.found, workspace / "reports" / table.name


@pytest.fixture(scope="module")
def figure_9(tmp_path_factory):
    table = cut_down(TABLES["lecun1998"], lambda row: row.method or row.id in NETWORKS, epochs=4)
    return run(table, tmp_path_factory.mktemp("figure-9"))


def test_every_method_of_figure_9_learns_from_300_digits(figure_9):
    schedule, _, folder = figure_9
    errors = pd.read_csv(folder / "claims.csv").query("metric == 'test_error'").set_index("claim")
    methods = [row.id for row in schedule.table.rows if row.method]
    assert errors.loc[methods, "measured"].max() < 40, errors["measured"]


def test_a_combination_is_a_record_that_names_its_parent(figure_9):
    records = figure_9[1].records
    for child, parent in (("svm-virtual", "svm-9"), ("lenet4-boosted", "lenet4-distorted")):
        assert records[child][0].kind == "combination"
        assert records[child][0].parents == (records[parent][0].id,)


def test_costs_are_counted_from_our_own_models(figure_9):
    measured = figure_9[1].claims().set_index(["claim", "metric"])["measured"]
    assert measured["lenet5", "multiply_adds"] == pytest.approx(340.908)
    assert measured["knn-deslanted", "memory"] == pytest.approx(300 * 400 / 1000)
    assert measured["lenet4-boosted", "memory"] == pytest.approx(3 * 16.998)


def test_a_rejection_claim_says_that_its_threshold_saw_the_test_set(figure_9):
    claims = figure_9[1].claims()
    says_so = claims["departures"].str.contains("set on the test set")
    assert says_so.equals(claims["metric"].str.startswith("rejected"))
    assert says_so.any()


def test_the_page_draws_the_figures_and_gives_the_printed_recipes_step_sizes(figure_9):
    folder = figure_9[2]
    drawn = {path.stem for path in (folder / "figures").glob("*.png")}
    assert drawn >= {"test-error", "multiply-adds", "memory", "step-sizes", "mistakes", "filters"}
    assert "| The paper | 1 | 7e−5 | 0.016 |" in (folder / "report.md").read_text()


@needs_latex
def test_each_table_has_a_latex_file_with_the_tolerance_that_fits_a_column(figure_9, tmp_path):
    files = {path.stem: path.read_text("utf-8") for path in figure_9[2].glob("*.tex")}
    whole = files.pop("table")
    metrics = ("test-error", "rejected-for-05", "multiply-adds", "memory")
    assert set(files) == {"departures", *(f"table-{metric}" for metric in metrics)}
    assert all(text in whole for text in files.values())
    assert "0.95±0.10" in typeset(tmp_path, whole)


def test_a_data_set_of_another_size_earns_no_verdict(figure_9):
    schedule, card, _ = figure_9
    table = replace(schedule.table, examples=(60_000, 10_000))
    records = {record.id: record for own in card.records.values() for record in own}
    claims = score_table(replace(schedule, table=table), records).claims()
    assert set(claims["verdict"]) == {"not-comparable"}
    assert claims["departures"].str.contains("1,000 test images").all()


def test_a_percentages_interval_stays_between_0_and_100(figure_9):
    schedule, card, _ = figure_9
    schedule = replace(schedule, seeds=2)
    row = next(row for row in schedule.table.rows if row.id == "lenet5-as-printed")
    (record,) = card.records[row.id]
    records = {
        run.id: replace(record, metrics={"test_error": error})
        for run, error in zip(schedule.runs(row), (10, 90), strict=True)
    }
    claim = score_table(schedule, records).claims().set_index("claim").loc[row.id]
    assert (claim.ci_low, claim.measured, claim.ci_high) == (0, 50, 100)


def test_the_curves_read_each_pass_from_the_runs_of_the_full_training_set(tmp_path):
    table = cut_down(TABLES["lecun1998-curves"], lambda row: True, epochs=10)
    _, card, folder = run(table, tmp_path)
    (full,) = card.records["size-60000"]
    measured = card.claims().query("claim.str.startswith('pass')")["measured"]
    assert measured.tolist() == [p["test_error"] for p in Store(tmp_path).get(full.id).curves]
    assert len(list((tmp_path / "runs").iterdir())) == 3
    assert (folder / "figures" / "error-by-size.pdf").exists()
