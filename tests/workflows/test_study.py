"""Whole studies in this process, with a stand-in for the drawing of their reports."""

import json
import shutil

import numpy as np
import pytest
import torch

import lenet_bench
from lenet_bench.execution.options import RunnerOptions
from lenet_bench.reports.files import csv_bytes
from lenet_bench.reports.study import page
from lenet_bench.reports.study.recipes import facts
from lenet_bench.results.store import Store
from lenet_bench.results.usage import usage
from lenet_bench.tracking.options import TrackingOptions
from lenet_bench.workflows.preview import preview
from lenet_bench.workflows.request import Options, Request
from lenet_bench.workflows.study import run_study
from tests.cli.workspaces import files, stored

STUDY = {
    "base": "net2",
    "set": {"train_size": 200, "epochs": 1},
    "grid": {"init": ["lush", "he"]},
    "seeds": 2,
    "tune": False,
}
MODULE = """
from torch import nn
from lenet_bench import register

@register("architecture")
def own_module(shape, classes):
    hidden = nn.Linear(shape[1] * shape[2], 16), nn.BatchNorm1d(16)
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(16, classes))

register("activation", "own_prelu")(nn.PReLU)
"""


def tables_alone(findings, command):
    return {"runs.csv": csv_bytes(findings.tables.runs)}


def findings_of(workspace, training=True, **keys):
    computing = RunnerOptions(workers=1, device="cpu", training=training)
    options = Options(workspace, computing, TrackingOptions(False))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "report_files", tables_alone)
        return run_study(Request(STUDY | keys), options)._findings


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    findings_of(folder)
    return folder


@pytest.fixture
def workspace(first, tmp_path):
    return shutil.copytree(first, tmp_path / "workspace")


def test_a_report_without_results_never_replaces_one_that_has_them(workspace, capsys):
    lenet_bench.register("init", "broken")(lambda rng, shape, fan_in, fan_out: 1 / 0)
    before = files(workspace / "reports")
    findings_of(workspace, grid={"init": ["broken"]})
    assert files(workspace / "reports") == before
    assert "the earlier report stays" in capsys.readouterr().err


def test_keys_in_a_program_replace_another_studys_report_only_under_a_name_of_their_own(workspace):
    def reports_after(**keys):
        findings_of(workspace, training=False, **keys)
        return sorted(path.name for path in (workspace / "reports").iterdir())

    assert reports_after() == ["study"]
    assert reports_after(question="Another?") == ["study", "study-old-1"]
    reports_after(name="mine")
    assert reports_after(name="mine", question="Edited?") == ["mine", "study", "study-old-1"]


def test_a_finished_study_is_judged_on_all_images_with_no_training_even_by_report(workspace):
    before = stored(workspace)
    findings = findings_of(workspace, training=False, test_images="all", probes={"a": {"shift": 2}})
    added = [json.loads(text) for run, text in stored(workspace).items() if run not in before]
    assert before.items() < stored(workspace).items()
    assert [record["kind"] for record in added] == ["evaluation"] * 8
    line = facts(findings)
    assert line.endswith("mnist-5k · judged on 4,800 images")

    everything, used = (
        lenet_bench.load_dataset("mnist-5k", "net2", train_size=size) for size in (None, 200)
    )
    assert (len(used.train), used.validation, used.train.images.shape[1:]) == (
        200,
        None,
        (1, 16, 16),
    )
    run = findings.tables.runs.iloc[0]
    model = lenet_bench.load_model(run.run_id, workspace)
    mistakes = [
        int((model(torch.tensor(part.images) / 255).argmax(1).numpy() != part.labels).sum())
        for part in (everything.train, used.train, used.test)
    ]
    assert run.all_error == pytest.approx((mistakes[0] - mistakes[1] + mistakes[2]) / 48, abs=0.03)
    assert set(findings.tables.summary.images) == {4800}


def test_an_evaluation_has_the_trained_weights_of_modules_and_of_activations(tmp_path):
    (tmp_path / "own.py").write_text(MODULE)
    findings = findings_of(
        tmp_path,
        plugins=[tmp_path / "own.py"],
        base="lenet5-modern",
        grid={"epochs": [1]},
        set={"train_size": 200, "batch_size": 20},
        variants={"a": {"architecture": "own_module"}, "b": {"activation": "own_prelu"}},
        seeds=1,
        probes={"same": {"dataset": "mnist-5k"}},
    )
    plan = findings.plan
    for variant in plan.variants:
        runs = (variant.run(0), plan.evaluation(variant, 0, "same"))
        np.testing.assert_allclose(
            *(findings.records[r.id].arrays()["test_scores"] for r in runs), atol=1e-5
        )


def test_seeds_are_added_until_nothing_is_open_and_a_half_finished_round_is_the_last(
    workspace, monkeypatch, capsys
):
    monkeypatch.setattr("lenet_bench.studies.planning.FIRST_ROUND", 2)
    monkeypatch.setattr(
        "lenet_bench.analysis.stopping.open_comparisons",
        lambda plan, *_: ["init=he"] if len(plan.seeds) < 4 else [],
    )
    auto = {"seeds": "auto", "max_seeds": 16}
    unfinished = findings_of(workspace, training=False, **auto).tables.summary
    assert (list(unfinished.n), list(unfinished.missing)) == ([2, 2], [2, 2])
    cost = preview(Request(STUDY | auto), Options(workspace))
    assert (cost.to_train, cost.at_most) == (4, 28)
    assert list(findings_of(workspace, **auto).tables.summary.n) == [4, 4]
    assert "round 2, to 4 seeds (open: init=he): training 4 runs" in capsys.readouterr().err


def test_a_report_keeps_the_seeds_on_which_it_did_not_give_up(workspace, monkeypatch):
    monkeypatch.setattr("lenet_bench.studies.planning.FIRST_ROUND", 2)
    monkeypatch.setattr("lenet_bench.analysis.stopping._precise", lambda *_: False)
    auto = {"seeds": "auto", "max_seeds": 4}
    for hopeless, training, seeds in ((False, True, 4), (True, False, 4), (True, True, 2)):
        monkeypatch.setattr("lenet_bench.analysis.stopping._hopeless", lambda *_, x=hopeless: x)
        assert len(findings_of(workspace, training, **auto).plan.seeds) == seeds


def test_a_runoffs_records_count_as_cached_and_as_used(tmp_path):
    search = {"trials": 2, "runoff": 2, "space": {"lr": [1e-2, 1.01e-2]}}
    study = STUDY | {"grid": {"init": ["he"]}, "search": search}
    result = lenet_bench.run_study(study, out=tmp_path, tracking=False, workers=1)
    assert result.trials.runoff_error.notna().all()
    assert len(stored(tmp_path)) == 2 + 2 * 2 + 2 and usage(Store(tmp_path)).unused == []
    assert "2 further seeds" in result.report.with_name("methods.md").read_text("utf-8")

    assert preview(Request(study), Options(tmp_path)).to_train == 0
    shutil.rmtree(tmp_path / "runs" / result.trials.runoff_ids[0].split()[0])
    assert preview(Request(study), Options(tmp_path)).to_train == 2
