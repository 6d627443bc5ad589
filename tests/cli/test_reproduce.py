import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from scipy import stats

from lenet_bench.papers.catalogue import TABLES
from tests.commands import invoke, lenet_bench
from tests.released.observed import missing_columns

QUICK = ("reproduce", "net1-5", "--workers", 1)


def read(workspace, name="claims.csv", table="net1-5"):
    return pd.read_csv(workspace / "reports" / table / name)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("finished")
    return workspace, invoke(*QUICK, "--seeds", 2, cwd=workspace)


def test_with_no_table_it_lists_them_with_their_costs(tmp_path):
    listed = invoke("reproduce", cwd=tmp_path).stdout
    assert all(name in listed for name in TABLES)
    assert " min " in listed


def test_a_claim_is_the_mean_and_t_interval_of_its_runs(finished):
    workspace, result = finished
    errors = read(workspace, "runs.csv").query("claim == 'net5'")["test_error"]
    claim = read(workspace).set_index("claim").loc["net5"]
    assert (claim["n"], claim["paper"], claim["verdict"]) == (2, 1.6, "not-comparable")
    assert claim["measured"] == pytest.approx(errors.mean())
    assert claim["ci_high"] == pytest.approx(stats.ttest_1samp(errors, 0).confidence_interval()[1])
    assert "are lost" in claim["departures"]
    assert "reports/net1-5/index.html" in result.stdout


def test_the_scorecard_has_every_released_column(finished):
    assert missing_columns("scorecard", finished[0] / "reports/net1-5") == {}


def test_the_ranking_counts_the_pairs_that_are_out_of_order(finished):
    *nets, ranking = read(finished[0]).itertuples()
    in_order = [(a, b) for a in nets for b in nets if a.paper > b.paper and a.measured > b.measured]
    assert ranking.measured == 10 - len(in_order)
    assert (ranking.verdict == "reproduced") == (ranking.measured == 0)


def test_running_again_trains_nothing_and_mirrors_nothing_twice(finished):
    workspace, _ = finished
    assert "training" not in invoke(*QUICK, "--seeds", 2, cwd=workspace).stderr
    with closing(sqlite3.connect(workspace / "mlflow.db")) as database:
        assert database.execute("select count(*) from runs").fetchone() == (5 + 5 * 2,)
        query = "select count(*) from tags where key = 'test_error_verdict'"
        assert database.execute(query).fetchone() == (5,)


def test_a_partial_table_shows_its_true_seeds_and_what_was_not_run(tmp_path):
    invoke(*QUICK, "--only", "NET2", "--seeds", 1, "--no-tracking", cwd=tmp_path)
    result = invoke(*QUICK, "--no-training", "--no-tracking", cwd=tmp_path)
    claims = read(tmp_path).set_index("claim")
    assert claims.loc["net2", ["n", "planned"]].tolist() == [1, 10]
    assert set(claims.drop("net2")["verdict"]) == {"not-run"}
    assert "net2 (1 of 10)" in result.stdout
    assert len(list((tmp_path / "runs").iterdir())) == 1


def test_a_dry_run_counts_the_runs_and_writes_nothing(tmp_path):
    assert "50 runs; 0 cached, 50 to train" in invoke(*QUICK, "--dry-run", cwd=tmp_path).stdout
    assert not list(tmp_path.iterdir())


def test_missing_data_is_named_before_anything_is_trained(tmp_path):
    arguments = ("reproduce", "lecun1989", "--data-dir", tmp_path / "data", "--out", "work")
    message = invoke(*arguments, cwd=tmp_path, status=2).stderr
    assert "lecun1989 needs the real usps" in message and "usps.bz2" in message
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lecun98"], 'did you mean "lecun1998"'),
        (["lecun1998", "--only", "pairwize"], 'did you mean "pairwise"'),
        (["net1-5", "--seeds", 0], "--seeds must be from 1"),
        (["net1-5", "--no-training", "--force"], "leave out --no-training"),
        (["--only", "knn"], "name a table"),
    ],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, arguments, message):
    assert message in invoke("reproduce", *arguments, cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_a_full_run_of_the_1989_net_on_usps_comes_near_the_papers_five_percent(real_data, tmp_path):
    arguments = ("--only", "lenet1989", "--seeds", 1, "--data-dir", real_data, "--no-tracking")
    lenet_bench("reproduce", "lecun1989", *arguments, cwd=tmp_path)
    measured = read(tmp_path, table="lecun1989").set_index(["claim", "metric"])["measured"]
    assert 4 < measured["lenet1989", "test_error"] < 6.5
    assert measured["lenet1989", "train_error"] < 0.5
