"""Whole studies that tune every seed, with real training."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from lenet_bench import load_dataset, load_study, run_study
from lenet_bench.execution import runner
from lenet_bench.reports.study import page
from lenet_bench.reports.study.bundle import bundle
from lenet_bench.results.store import Store
from lenet_bench.results.usage import usage
from tests.cli.workspaces import files, logged, stored
from tests.commands import invoke
from tests.workflows.test_study import tables_alone

STUDY = {
    "set": {
        "architecture": "mlp",
        "hidden": 16,
        "image_size": 16,
        "dataset": "digits.npz",
        "train_size": 250,
    }
    | {"keep_epoch": "best", "validation": 0.2, "epochs": 2, "batch_size": 10},
    "grid": {"optimizer": ["sgd", "adam"]},
    "seeds": 2,
}
FILE = "tuned.yaml"


def prepared(folder, shuffled=False, **keys):
    folder.mkdir(exist_ok=True)
    data = load_dataset("mnist-5k", "net1", train_size=400)
    labels = (
        np.random.default_rng(0).permutation(data.test.labels) if shuffled else data.test.labels
    )
    parts = {"x_train": data.train.images, "y_train": data.train.labels}
    np.savez(folder / "digits.npz", **parts, x_test=data.test.images[:300], y_test=labels[:300])
    (folder / FILE).write_text(json.dumps(STUDY | keys))
    return folder


def undrawn(findings, command):
    return tables_alone(findings, command) | bundle(findings.plan, findings.next_step).files


def run(folder, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "report_files", undrawn)
        return run_study(folder / FILE, out=folder, tracking=False, **{"workers": 1} | options)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The study's folder and result, with its whole report and MLflow."""
    folder = prepared(tmp_path_factory.mktemp("tuned"))
    return folder, run_study(folder / FILE, out=folder, workers=1)


@pytest.fixture
def workspace(first, tmp_path):
    return shutil.copytree(first[0], tmp_path / "workspace")


def test_each_seeds_result_is_its_trial_of_lowest_validation_error(first):
    folder, result = first
    walks = result.trials[~result.trials.pilot].sort_values(["validation_error", "validation_loss"])
    best = walks.drop_duplicates(["variant", "seed"]).set_index("run_id")
    runs = result.runs.set_index("run_id")
    assert sorted(runs.index) == sorted(best.index) == sorted(walks.run_id[walks.best])
    for column in ("lr", "seed", "validation_error"):
        assert runs[column].to_dict() == best[column].to_dict()
    assert runs.test_error.max() < 40 and set(runs.samples) == {2 * 200}
    assert usage(Store(folder)).unused == []


def test_only_kept_runs_are_tested_and_they_are_the_very_nets_that_won(first):
    folder, result = first
    records = [Store(folder).get(run_id) for run_id in stored(folder)]
    tested = {r.id for r in records if {"test_error", "train_error"} & {*r.metrics, *r.curves[0]}}
    assert tested == set(result.runs.run_id) and result.curves.test_error.notna().sum() == 4 * 2
    timed = {r.metrics["train_seconds"] for r in records if r.kind == "candidate"}
    assert timed >= set(result.runs.train_seconds)


def test_the_report_has_the_rates_and_says_what_was_tuned(first):
    _, result = first
    folder, rates = result.report.parent, result.runs.query("variant == 'optimizer=sgd'").lr
    assert (folder / "figures/rates.png").is_file() and not (folder / "optuna.log").exists()
    text = (folder / "report.md").read_text("utf-8")
    assert "own best learning rate, judged at the best point in 2 epochs" in text
    assert f"4 runs, {result.runs.train_seconds.sum():.1f} s in all, not counting the other" in text
    methods = (folder / "methods.md").read_text("utf-8")
    assert f"({rates.min():g} to {rates.max():g}) for “optimizer=sgd”" in methods
    for fact in ("200 images", "50 more", "its own 20% of", "No other setting was tuned"):
        assert fact in methods
    assert result.optuna_studies() == {}


def test_mlflow_has_one_child_a_seed_with_its_rate_and_its_walk(first):
    folder, result = first
    parents, children = logged(folder, "tuned")
    assert len(parents) == 2 and not any("lr" in run.data.params for run in parents.values())
    rates = {run.data.tags["run_id"]: float(run.data.params["lr"]) for run in children}
    assert rates == dict(zip(result.runs.run_id, result.runs.lr, strict=True))
    listed = [re.findall("lr=", run.data.tags["trials"]) for run in children]
    assert sum(map(len, listed)) == (~result.trials.pilot).sum()


def test_shuffling_the_test_labels_changes_no_chosen_rate_or_epoch(first, tmp_path):
    _, result = first
    shuffled = run(prepared(tmp_path, shuffled=True))
    assert shuffled.runs.test_error.min() > 80
    assert list(shuffled.runs.kept_epoch) == list(result.runs.kept_epoch)
    pd.testing.assert_frame_equal(*(x.trials.drop(columns="run_id") for x in (shuffled, result)))


def test_two_workers_finish_a_broken_study_with_the_same_records(first, workspace):
    _, result = first
    lost = {*result.trials.run_id[::3], result.runs.run_id[0]}
    for run_id in lost:
        shutil.rmtree(workspace / "runs" / run_id)
    assert load_study("tuned", workspace).summary.missing.sum() == 4
    before = stored(workspace)
    again = run(workspace, workers=2)
    assert before.items() < stored(workspace).items()
    pd.testing.assert_frame_equal(again.trials, result.trials)
    pd.testing.assert_frame_equal(again.comparisons, result.comparisons)
    pd.testing.assert_frame_equal(
        *(x.curves.drop(columns="train_seconds") for x in (again, result))
    )


def test_a_dry_run_brackets_the_runs_that_follow_and_gives_a_time(workspace):
    def counts(*flags):
        printed = invoke("run", FILE, "--dry-run", "--json", *flags, cwd=workspace).stdout
        return json.loads(printed)

    before = files(workspace)
    assert counts()["to_train"] == 0 and counts()["cached_trials"] == len(stored(workspace)) - 4
    due = counts("--seeds", 6)
    printed = invoke("run", FILE, "--dry-run", "--seeds", 6, cwd=workspace).stdout
    assert f"about {due['to_train']} to train" in printed and "would take about 0:0" in printed
    assert files(workspace) == before
    trained = len(run(workspace, seeds=6).trials) - due["cached_trials"]
    assert due["at_least"] == 24 <= trained <= due["at_most"] == 88
    assert trained == pytest.approx(due["to_train"], rel=0.25)


def test_unused_images_and_probes_judge_the_kept_runs(first, workspace):
    prepared(workspace, test_images="all", probes={"same": {"dataset": "digits.npz"}})
    result = load_study(workspace / FILE, workspace)
    assert list(result.runs.run_id) == list(first[1].runs.run_id)
    assert set(result.summary.images) == {300 + 150}
    assert list(result.probes["mean"]) == pytest.approx(list(first[1].summary["mean"]), abs=0.5)


@pytest.mark.parametrize(
    ("keys", "chosen_by"),
    [
        ({"metric": "validation_error"}, "tuning_error"),
        ({"metric": "test_loss"}, "validation_loss"),
    ],
)
def test_a_walk_chooses_by_the_metric_and_never_on_the_images_that_are_judged(
    tmp_path, keys, chosen_by
):
    result = run(prepared(tmp_path, **keys, grid={"optimizer": ["adam"]}, tune=True))
    walks = result.trials[~result.trials.pilot]
    values = walks.run_id.map(lambda run_id: Store(tmp_path).get(run_id).metrics[chosen_by])
    assert list(values[walks.best]) == list(values.groupby(walks.seed).min())


def test_a_gpu_trains_all_first_rates_of_all_seeds_of_a_variant_as_one_stack(
    first, tmp_path, monkeypatch
):
    monkeypatch.setattr(runner, "choose_gpus", lambda *_: ["cpu:0"])
    result = run(prepared(tmp_path))
    opening = result.trials.query("not pilot and trial < 3").run_id
    assert {Store(tmp_path).get(run_id).provenance["stack"] for run_id in opening} == {2 * 3}
    assert list(result.runs.lr) == list(first[1].runs.lr)


def test_the_step_after_a_reports_next_study_runs_its_stored_one_and_both_reports_stay(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(page, "report_files", undrawn)
    search = {"trials": 2, "once": True, "space": {"lr": [0.01, 0.1]}}
    prepared(tmp_path, search=search)
    invoke("run", FILE, "--no-tracking", "--workers", 1, cwd=tmp_path)
    flags = "--no-tracking", "--workers", 1
    printed = invoke("run", "reports/tuned/next.yaml", *flags, cwd=tmp_path).stdout
    assert "lenet-bench run reports/tuned/study.yaml" in printed
    assert "once: true" in (tmp_path / "reports/tuned-old-1/study.yaml").read_text()


def test_no_tune_keeps_the_tuned_report_and_its_own_is_found_without_the_flag(workspace, tmp_path):
    assert set(run(workspace, tune=False).runs.lr) == {0.001}
    assert (workspace / "reports/tuned-old-1/figures/rates.png").is_file()
    untuned = prepared(tmp_path / "untuned")
    run(untuned, tune=False)
    assert list(load_study(untuned / FILE, untuned).summary.n) == [2, 2]


@pytest.mark.parametrize(
    "search", [None, {"trials": 2, "space": {"lr": [0.01, 0.1]}}], ids=["fixed", "searched"]
)
def test_a_study_that_does_not_say_how_it_was_tuned_is_reported_as_release_1_1_ran_it(
    tmp_path, search
):
    ran = run(
        prepared(tmp_path, **{"search": search | {"once": True}} if search else {}), tune=False
    )
    prepared(tmp_path, **{"search": search} if search else {})
    (tmp_path / "reports/tuned/study.yaml").write_text((tmp_path / FILE).read_text())
    for study in ("tuned", tmp_path / FILE):
        pd.testing.assert_frame_equal(load_study(study, tmp_path).comparisons, ran.comparisons)
