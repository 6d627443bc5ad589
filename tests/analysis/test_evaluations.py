"""Unused images, probes, plugin metrics and the table of predictions."""

import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from lenet_bench import register
from lenet_bench.analysis.predictions import predictions
from lenet_bench.analysis.tables import tabulate
from lenet_bench.errors import InputError
from tests.analysis.made_up import evaluated, first, planned, record, records_of, tabulated

POOLINGS = {"grid": {"pooling": ["max", "average"]}, "seeds": 3}
ALL = {**POOLINGS, "set": {"train_size": 3000}, "test_images": "all"}
PROBES = {"shifted": {"shift": 3}, "noisy": {"noise": 0.1}}


def more(variant, count):
    return count * (variant.recipe.pooling == "average")


def test_all_images_are_judged_together_and_the_official_error_stays():
    plan = planned(**ALL)
    records = records_of(plan, lambda v, _: first(30 + more(v, 2)))
    records |= evaluated(plan, lambda v, _, probe: first(10 + more(v, 8)))

    tables = tabulate(plan, records)

    assert list(tables.runs["test_error"]) == [3] * 3 + [3.2] * 3
    assert list(tables.runs["all_error"]) == [2] * 3 + [2.5] * 3
    assert tables.summary[["mean", "images"]].values.tolist() == [[2, 2000], [2.5, 2000]]
    (row,) = tables.comparisons.itertuples()
    assert (row.difference, row.images, row.verdict) == (0.5, 2000, "worse")
    assert row.wide_low == pytest.approx(0.5 - 1.96 * np.sqrt(10) / 20, abs=0.002)


def test_a_loss_on_all_images_gets_a_column_beside_the_error():
    plan = planned(**ALL, metric="test_loss")
    records = records_of(plan, lambda _, run: record(run, first(30), loss=1.0))
    records |= evaluated(plan, lambda _, run, probe: record(run, first(10), loss=2.0))

    runs = tabulate(plan, records).runs

    assert runs[["test_loss", "all_loss", "all_error"]].values.tolist() == [[1, 1.5, 2]] * 6


def test_a_seed_that_is_not_yet_judged_on_all_images_is_left_out():
    def make(_, run, probe):
        return [None, record(run, first(0), status="failed"), first(10)][run.seed]

    plan = planned(**ALL)

    summary = tabulate(plan, records_of(plan, lambda *_: first(30)) | evaluated(plan, make)).summary

    assert summary[["n", "mean", "failed", "missing"]].values.tolist() == [[1, 2, 1, 1]] * 2


def test_probes_have_a_row_for_each_variant_and_are_one_family():
    plan = planned(**POOLINGS, probes=PROBES)
    harm = {"shifted": 40, "noisy": 5}
    records = records_of(plan, lambda *_: first(30))
    records |= evaluated(plan, lambda v, _, probe: first(100 + more(v, harm[probe])))

    tables = tabulate(plan, records)

    probes = tables.probes
    assert list(probes["probe"]) == ["shifted", "shifted", "noisy", "noisy"]
    assert list(probes["mean"]) == [10, 14, 10, 10.5]
    compared = probes.dropna(subset="baseline")
    assert list(compared["difference"]) == [4, 0.5]
    assert list(compared["p_holm"]) == pytest.approx(multipletests(compared["p"], method="holm")[1])
    assert set(tables.comparisons) - {"pooling"} <= set(probes)
    assert tables.comparisons["difference"].item() == 0


def test_summary_and_comparisons_have_a_column_for_each_varied_setting():
    study = {
        "set": {"architecture": "mlp"},
        "grid": {"hidden": [[300], [30, 10]], "lr": [0.1, 0.2]},
        "seeds": 2,
    }

    _, tables = tabulated(lambda *_: 3, **study)

    assert list(tables.summary["lr"]) == [0.1, 0.2, 0.1, 0.2]
    assert tables.summary["hidden"].nunique() == 2
    assert list(tables.comparisons)[-2:] == list(tables.summary)[-2:]
    assert "epochs" not in tables.summary


def test_the_predictions_add_up_to_each_runs_errors():
    plan = planned(**ALL)
    records = records_of(plan, lambda v, run: first(30 + run.seed + more(v, 5)))
    records |= evaluated(plan, lambda *_: first(10))
    runs = tabulate(plan, records).runs.set_index("run_id")

    table = predictions(plan, records)

    wrong = 100 * (table["label"] != table["prediction"])
    judged = wrong[table["part"] != "validation"].groupby(table["run_id"], observed=True).mean()
    assert judged.to_dict() == pytest.approx(runs["all_error"].to_dict())
    assert (table["correct"] == (wrong == 0)).all()
    assert list(table["label"][:3]) == ["0", "1", "2"]
    assert list(predictions(plan, {})) == list(table)


@pytest.fixture
def with_metric():
    def tables(function, make=lambda v, _: first(30 + more(v, 20)), name="cost", **study):
        register("metric", name)(function)
        return tabulated(make, **POOLINGS, metric=name, **study)[1]

    return tables


def missed(scores, labels):
    return scores.argmax(axis=1) != labels


def test_a_plugin_metric_gets_what_the_built_in_one_of_that_meaning_gets(with_metric):
    built_in = tabulated(lambda v, _: first(30 + more(v, 20)), **POOLINGS)[1].comparisons

    tables = with_metric(lambda scores, labels: 100 * missed(scores, labels))

    assert list(tables.runs["cost"]) == [3] * 3 + [5] * 3
    columns = ["difference", "wide_low", "wide_high", "p", "verdict"]
    assert tables.comparisons[columns].equals(built_in[columns])


def test_a_plugin_metric_named_like_a_column_leaves_that_column_alone(with_metric):
    runs = with_metric(missed, name="loss").runs

    assert (runs["loss"][0], runs["loss_metric"][0]) == ("cross-entropy", 0.03)


def test_a_diverged_run_is_the_worst_under_a_plugin_metric(with_metric):
    def make(variant, run):
        made = record(run, first(30))
        made.held["test_scores"][: more(variant, 1)] = np.nan
        return made

    assert list(with_metric(missed, make).summary["mean"]) == [0.03, np.inf]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda scores, labels: scores, r"each of 1,000 examples, but gave the shape \(1000, 10\)"),
        (lambda scores, labels: 0.5, "but gave a float"),
        (lambda scores, labels: None, "but gave a NoneType"),
        (lambda scores, labels: "high", "but gave a str"),
        (lambda scores, labels: np.where(labels == 7, np.nan, 0), "gave nan for example 7"),
    ],
)
def test_a_plugin_metric_that_returns_something_else_is_refused(with_metric, function, message):
    with pytest.raises(InputError, match=f'the metric "cost" .*{message}'):
        with_metric(function)
