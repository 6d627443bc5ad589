"""The search with real training and real records."""

import shutil

import pytest

from lenet_bench.data.sources import DataOptions
from lenet_bench.execution.runner import Runner, RunnerOptions
from lenet_bench.studies.planning import plan_study
from tests.studies.tuned import tune

STUDY = {
    "base": "net2",
    "set": {"optimizer": "sgd", "train_size": 300, "validation": 0.3, "epochs": 4},
    "grid": {"init": ["paper", "he"]},
    "search": {"trials": 10, "once": True, "space": {"lr": {"low": 1e-5, "high": 1, "log": True}}},
}


def searched(workspace, workers):
    plan = plan_study(STUDY, data=DataOptions())
    with Runner(workspace, RunnerOptions(plan.data, workers, device="cpu")) as runner:
        _, trials = tune(plan, runner.run)
        return trials, runner


def history(trials):
    return [(t.variant, t.settings, t.run_id, t.state, t.curve, t.best) for t in trials]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return searched(tmp_path_factory.mktemp("search"), workers=1)


def test_pruning_really_stops_training(first):
    trials, runner = first
    samples = {t.state: runner.store.get(t.run_id).metrics["samples"] for t in trials}
    assert samples["pruned"] < samples["complete"] == 4 * 210


def test_no_trial_sees_the_test_set(first):
    trials, runner = first
    for trial in trials:
        record = runner.store.get(trial.run_id)
        names = [*record.metrics, *record.curves[0], *record.arrays()]
        assert "validation_error" in names
        assert not [name for name in names if name.startswith("test")]


def test_two_workers_resume_a_broken_search_to_the_same_trials_and_winners(first, tmp_path):
    trials, runner = first
    kept = {trial.run_id for trial in trials if trial.number in (0, 2, 5)}
    for run_id in kept:
        shutil.copytree(runner.store.folder / run_id, tmp_path / "runs" / run_id)
    again, resumed = searched(tmp_path, workers=2)
    assert history(again) == history(trials)
    same = {k for k, r in resumed.records.items() if r.checksum == runner.records[k].checksum}
    assert same == kept
