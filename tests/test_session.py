"""Whole studies in this process, with a stand-in for the drawing of their reports."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import lenet_bench
from lenet_bench.data.sources import DataOptions
from lenet_bench.execution.options import RunnerOptions
from lenet_bench.reports.files import csv_bytes
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.study.recipes import facts
from lenet_bench.results.store import Store
from lenet_bench.results.usage import usage
from lenet_bench.session import SessionOptions, conduct
from lenet_bench.studies.planning import plan_study
from lenet_bench.subjects.preview import preview
from lenet_bench.subjects.study import StudySubject
from lenet_bench.tracking.options import TrackingOptions
from tests.cli.workspaces import stored

STUDY = {
    "base": "net2",
    "set": {"train_size": 200, "epochs": 1},
    "grid": {"init": ["lush", "he"]},
    "seeds": 2,
}
MODULE = """
from torch import nn
from lenet_bench import register

@register("architecture")
def session_module(shape, classes):
    hidden = nn.Linear(shape[1] * shape[2], 16), nn.BatchNorm1d(16)
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(16, classes))

register("activation", "session_prelu")(nn.PReLU)
"""


class Counted(StudySubject):
    drawings = 0

    def write(self, folder, found, records):
        Counted.drawings += 1
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "runs.csv").write_bytes(csv_bytes(found.tables.runs))


def conducted(workspace, training=True, subject=Counted, **keys):
    plan = plan_study(STUDY | keys, data=DataOptions())
    computing = RunnerOptions(plan.data, workers=1, device="cpu")
    options = SessionOptions(workspace, computing, TrackingOptions(False), training)
    return conduct(subject(plan, "the command"), options)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("session")
    conducted(folder)
    return folder


@pytest.fixture
def workspace(first, tmp_path):
    return shutil.copytree(first, tmp_path / "workspace")


def test_a_report_is_drawn_again_only_if_something_changed_or_it_is_asked_for(workspace):
    def drawn(**how):
        before = Counted.drawings
        conducted(workspace, **how)
        return Counted.drawings > before

    drawn()
    assert (drawn(), drawn(training=False), drawn(margin=2), drawn(margin=2)) == (0, 1, 1, 0)
    (workspace / "reports/study/runs.csv").unlink()
    assert drawn(margin=2)


def test_a_report_without_results_never_replaces_one_that_has_them(workspace, capsys):
    class Emptied(Counted):
        def investigate(self, session):
            found = super().investigate(session)
            session.records = {k: replace(r, status="failed") for k, r in session.records.items()}
            return found

    before = Counted.drawings
    conducted(workspace, training=False, subject=Emptied)
    assert Counted.drawings == before
    assert "the earlier report stays" in capsys.readouterr().err


def test_a_record_that_another_command_replaces_meanwhile_is_read_again_whole(workspace):
    store = Store(workspace)
    old = store.get(next(iter(stored(workspace))))
    perfect = old.arrays() | {"test_predictions": old.arrays()["test_labels"]}

    class Disturbed(Counted):
        def write(self, folder, found, records):
            if store.get(old.id).checksum == old.checksum:
                store.put(replace(old, metrics=old.metrics | {"test_error": 0}), perfect, {})
            records[old.id].arrays()
            assert found.tables.runs.set_index("run_id").test_error[old.id] == 0

    assert (
        conducted(workspace, training=False, subject=Disturbed)
        .records[old.id]
        .metrics["test_error"]
        == 0
    )


def test_a_finished_study_is_judged_on_all_images_with_no_training_even_by_report(workspace):
    before = stored(workspace)
    ending = conducted(workspace, training=False, test_images="all", probes={"a": {"shift": 2}})
    added = [json.loads(text) for run, text in stored(workspace).items() if run not in before]
    assert before.items() < stored(workspace).items()
    assert [record["kind"] for record in added] == ["evaluation"] * 8
    line = facts(Findings(ending.found.plan, ending.found.tables, ""), ending.records.values())
    assert line.endswith("mnist-5k (1,000 test images) · judged on 4,800 images")

    everything, used = (
        lenet_bench.load_dataset("mnist-5k", "net2", train_size=size) for size in (None, 200)
    )
    assert (len(used.train), used.validation, used.train.images.shape[1:]) == (
        200,
        None,
        (1, 16, 16),
    )
    run = ending.found.tables.runs.iloc[0]
    model = lenet_bench.load_model(run.run_id, workspace)
    mistakes = [
        int((model(torch.tensor(part.images) / 255).argmax(1).numpy() != part.labels).sum())
        for part in (everything.train, used.train, used.test)
    ]
    assert run.all_error == pytest.approx((mistakes[0] - mistakes[1] + mistakes[2]) / 48, abs=0.03)
    assert set(ending.found.tables.summary.images) == {4800}


def test_an_evaluation_has_the_trained_weights_of_modules_and_of_activations(tmp_path):
    (tmp_path / "own.py").write_text(MODULE)
    ending = conducted(
        tmp_path,
        plugins=[tmp_path / "own.py"],
        base="lenet5-modern",
        grid={"epochs": [1]},
        set={"train_size": 200, "batch_size": 20},
        variants={"a": {"architecture": "session_module"}, "b": {"activation": "session_prelu"}},
        seeds=1,
        probes={"same": {"dataset": "mnist-5k"}},
    )
    plan = ending.found.plan
    for variant in plan.variants:
        runs = (variant.run(0), plan.evaluation(variant, 0, "same"))
        np.testing.assert_allclose(
            *(ending.records[r.id].arrays()["test_scores"] for r in runs), atol=1e-5
        )


def test_seeds_are_added_until_nothing_is_open_and_a_half_finished_round_is_the_last(
    workspace, monkeypatch, capsys
):
    monkeypatch.setattr("lenet_bench.studies.planning.FIRST_ROUND", 2)
    monkeypatch.setattr(
        "lenet_bench.analysis.stopping.open_comparisons",
        lambda plan, records: ["init=he"] if len(plan.seeds) < 4 else [],
    )
    auto = {"seeds": "auto", "max_seeds": 16}
    unfinished = conducted(workspace, training=False, **auto).found.tables.summary
    assert (list(unfinished.n), list(unfinished.missing)) == ([2, 2], [2, 2])
    cost = preview(plan_study(STUDY | auto, data=DataOptions()), workspace, RunnerOptions())
    assert (cost.to_train, cost.at_most) == (4, 28)
    assert list(conducted(workspace, **auto).found.tables.summary.n) == [4, 4]
    assert "round 2, to 4 seeds (open: init=he): training 4 runs" in capsys.readouterr().err


def test_a_runoffs_records_count_as_cached_and_as_used(tmp_path):
    search = {"trials": 2, "runoff": 2, "space": {"lr": [1e-2, 1.01e-2]}}
    study = STUDY | {"grid": {"init": ["he"]}, "search": search}
    result = lenet_bench.run_study(study, out=tmp_path, tracking=False, workers=1)
    assert result.trials.runoff_error.notna().all()
    assert len(stored(tmp_path)) == 2 + 2 * 2 + 2 and usage(Store(tmp_path)).unused == []
    assert "2 further seeds" in result.report.with_name("methods.md").read_text("utf-8")

    plan = plan_study(study, data=DataOptions())
    assert preview(plan, tmp_path, RunnerOptions(plan.data)).to_train == 0
    shutil.rmtree(tmp_path / "runs" / result.trials.runoff_ids[0].split()[0])
    assert preview(plan, tmp_path, RunnerOptions(plan.data)).to_train == 2
