"""An experiment shows today's study, and keeps the earlier ones out of view."""

import json
from dataclasses import replace
from math import inf, nan
from statistics import mean

import numpy as np
import pytest

from lenet_bench.tracking.options import TrackingOptions
from lenet_bench.tracking.study import StudyLog
from tests.tracking.experiments import (
    FORMAT_1,
    NETWORK,
    client,
    every_run,
    ids,
    invented,
    log,
    planned,
    shown,
)

VARIANTS = "variants: {tanh: {activation: tanh}, relu: {activation: relu}}\n"
TWO = VARIANTS + "baseline: tanh\nseeds: 2\n"
ONE = "seeds: 1\n"
TANH, RELU = "tanh", "relu"


def history(workspace, run, metric):
    points = client(workspace).get_metric_history(run.info.run_id, metric)
    return sorted((point.step, point.value) for point in points)


def view(workspace):
    tags = client(workspace).get_experiment_by_name("study").tags
    return json.loads(tags["mlflow.sharedViewState.results"])


def test_nothing_is_written_until_a_method_is_called(bare):
    before = set(bare.iterdir())
    with StudyLog(bare, planned(bare, "shapes.yaml"), TrackingOptions()) as study_log:
        assert study_log.working
    log(bare, "shapes.yaml", enabled=False, working=False)
    assert set(bare.iterdir()) == before


def test_runs_that_were_logged_as_they_came_by_two_commands_are_there_once(workspace):
    plan = planned(workspace, ONE)
    (variant,) = plan.variants
    with StudyLog(workspace, plan, TrackingOptions()) as study_log:
        study_log.log_run(variant, invented(variant.run(0)))
    early = ids(workspace)
    assert len(early) == 2

    from lenet_bench.tracking.entries import child_entry, parent_entry
    from lenet_bench.tracking.mirror import Mirror

    for mirror in [Mirror(workspace, None, "raced") for _ in range(2)]:
        mirror.log(child_entry(parent_entry("variant", "identity", {}), NETWORK))
    assert len(ids(workspace, "raced")) == 2

    log(workspace, ONE)
    assert ids(workspace) == early


def test_an_edit_moves_the_earlier_runs_out_of_view_and_undoing_it_brings_them_back(workspace):
    log(workspace, TWO)
    first = ids(workspace)
    log(workspace, TWO + "base: net2")
    assert {run.data.params["base"] for run in shown(workspace).values()} == {"net2"}
    assert {run.info.run_id for run in every_run(workspace, deleted=True)} == first
    log(workspace, TWO)
    assert ids(workspace) == first


def test_a_new_baseline_and_dropped_seeds_leave_nothing_behind_but_the_users_notes(workspace):
    log(workspace, TWO)
    before = shown(workspace)
    assert before[RELU].data.tags["baseline"] == TANH
    client(workspace).set_tag(before[RELU].info.run_id, "mlflow.note.content", "my favourite")
    client(workspace).create_run(before[RELU].info.experiment_id, run_name="mine")
    (workspace / "report").mkdir()
    (workspace / "report/index.html").touch()

    tables = log(workspace, VARIANTS + ONE + "baseline: relu", ["index.html"])
    runs = shown(workspace)
    assert runs.keys() == {TANH, RELU, f"{TANH}, seed 0", f"{RELU}, seed 0", "mine"}
    assert runs[f"{RELU}, seed 0"].info.run_id == before[f"{RELU}, seed 0"].info.run_id
    relu = runs[RELU].data
    assert not {"verdict", "baseline", "difference"} & {*relu.tags, *relu.metrics}
    assert "test_error_sd" not in relu.tags
    assert relu.tags["mlflow.note.content"] == "my favourite"
    assert history(workspace, runs[RELU], "test_error_mean") == [(0, tables.runs.test_error[1])]
    assert runs[TANH].data.tags["baseline"] == RELU


@pytest.mark.parametrize("nothing", [None, nan])
def test_a_comparison_that_loses_its_verdict_loses_the_tag(workspace, nothing):
    def judged(verdict):
        def edit(tables):
            tables.comparisons["verdict"] = [verdict]

        log(workspace, VARIANTS + ONE + "baseline: tanh", edit=edit)
        return shown(workspace)[RELU].data.tags

    assert judged("worse")["verdict"] == "worse"
    assert "verdict" not in judged(nothing)


def test_a_search_has_only_todays_trials_and_winner(workspace):
    log(workspace, ONE + "search: {trials: 2, runoff: 1, space: {lr: [0.1, 0.2]}}")
    trials = {f"base, trial {n}, seed {seed}" for n in (0, 1) for seed in (1000000, 1000001)}
    assert shown(workspace).keys() == {"base", "base, seed 0", "base, search", *trials}
    log(workspace, ONE + "search: {trials: 1, space: {weight_decay: [0.5]}}")
    runs = shown(workspace)
    assert runs.keys() == {"base", "base, seed 0", "base, search", "base, trial 0, seed 1000000"}
    best = {k: x for k, x in runs["base, search"].data.tags.items() if k.startswith("best.")}
    assert best == {"best.weight_decay": "0.5"}


def test_a_mean_is_named_after_the_figure_of_the_seeds_that_it_averages(workspace):
    def assert_only_mean(name):
        parent, *seeds = (run.data for _, run in sorted(shown(workspace).items()))
        for holder in (parent.metrics, parent.tags):
            assert [key for key in holder if key.endswith("_mean")] == [f"{name}_mean"]
        assert parent.metrics[f"{name}_mean"] == pytest.approx(mean(x.metrics[name] for x in seeds))
        return seeds[0].metrics

    log(workspace, "seeds: 2")
    assert_only_mean("test_error")
    log(workspace, "seeds: 2\ntest_images: all\nprobes: {'+3': {shift: 1}, 'x3': {shift: 2}}")
    metrics = assert_only_mean("all_error")
    assert metrics["all_error"] != metrics["test_error"]
    assert len([name for name in metrics if name.startswith("probe.")]) == 2
    log(workspace, "seeds: 2\nmetric: test_loss")
    metrics = assert_only_mean("test_loss")
    assert not [name for name in metrics if name.startswith(("probe.", "all_"))]


def test_a_variant_has_the_mean_curve_of_todays_seeds(workspace):
    for seeds in (1, 2):
        curves = log(workspace, f"seeds: {seeds}").curves
        steps, values = zip(
            *history(workspace, shown(workspace)["base"], "test_error_mean_curve"), strict=True
        )
        assert steps == (1, 2)
        assert values == pytest.approx(list(curves.groupby("epoch").test_error.mean()))


def test_a_rerun_replaces_only_a_run_whose_record_differs(workspace):
    def odd(seconds):
        def record_of(run):
            figures = {"a": nan, "b": inf, "c": -inf, "train_seconds": seconds}
            return replace(record := invented(run), metrics=record.metrics | figures)

        return record_of

    log(workspace, ONE, record_of=odd(1))
    first = ids(workspace)
    log(workspace, ONE, record_of=odd(1))
    assert ids(workspace) == first
    log(workspace, ONE, record_of=odd(2))
    assert shown(workspace)["base, seed 0"].data.metrics["train_seconds"] == 2

    def crashed(run):
        return replace(invented(run), status="failed", metrics={}, curves=[], error="out of luck")

    log(workspace, ONE, record_of=crashed)
    run = shown(workspace)["base, seed 0"]
    assert (run.info.status, run.data.tags["error"]) == ("FAILED", "out of luck")


def test_a_setting_that_is_newer_than_a_run_replaces_nothing(workspace):
    def newer(run):
        return replace(record := invented(run), settings=record.settings | {"newer": None})

    log(workspace, ONE)
    first = ids(workspace)
    log(workspace, ONE, record_of=newer)
    assert ids(workspace) == first


def test_only_the_files_that_are_given_are_uploaded(workspace):
    def uploaded(*files):
        log(workspace, ONE, files)
        found = (workspace / "mlruns").glob("*/*/artifacts/report/**/*.*")
        return {path.as_posix().partition("/report/")[2]: path.read_text() for path in found}

    (workspace / "report/figures").mkdir(parents=True)
    for name in ("index.html", "figures/a.png", "my notes.txt"):
        (workspace / "report" / name).write_text("old")
    assert uploaded() == {}
    assert uploaded("index.html", "figures/a.png") == {"index.html": "old", "figures/a.png": "old"}
    (workspace / "report/index.html").write_text("new")
    assert uploaded("index.html") == uploaded() == {"index.html": "new"}


def test_the_description_is_todays_question_as_text_unless_the_user_wrote_one(workspace):
    def described(question):
        log(workspace, f"{ONE}question: '{question}'")
        return client(workspace).get_experiment_by_name("study").tags["mlflow.note.content"]

    assert described("Why?") == "Why?"
    assert described("*How*?") == "&#42;How&#42;?"
    client(workspace).set_experiment_tag("1", "mlflow.note.content", "Mine.")
    assert described("When?") == "Mine."


def test_the_view_has_rounded_results_and_room_for_the_labels(workspace):
    def edit(tables):
        tables.summary[["mean", "sd"]] = [7 / 3, 1 / 30]
        tables.comparisons[["verdict", "difference"]] = ["worse", 12345.678]

    def widths(length):
        label = "x" * length
        study = f"variants: {{{label}a: {{}}, {label}b: {{activation: tanh, hidden: 5}}}}\n{ONE}"
        log(workspace, study, edit=edit)
        return view(workspace)["columnWidths"]

    assert widths(70)["attributes.`Run Name`"] > 7 * 70
    assert widths(100)["tags.`variant`"] > 7 * 100
    widths(1)
    tags = shown(workspace)["xb"].data.tags
    columns = [column.split("`")[1] for column in view(workspace)["selectedColumns"]]
    assert [tags[x] for x in columns if x in tags] == ["2.33", "worse", "xa", "12,346", "0.0333"]
    assert [x for x in columns if x not in tags] == ["seed", "test_error"]


def test_a_model_is_logged_once_moves_with_the_workspace_and_takes_raw_pixels(
    workspace, monkeypatch
):
    import mlflow

    log(workspace, "tuned.yaml", log_models=True)
    workspace = workspace.rename(workspace.with_name("moved"))
    monkeypatch.setattr("lenet_bench.tracking.database.OWN_URI", f"sqlite:///{workspace}/mlflow.db")
    log(workspace, "tuned.yaml", log_models=True)
    run = shown(workspace, "tuned")["base, seed 0"]
    assert run.info.status == "FINISHED" and len(run.outputs.model_outputs) == 1
    pixels = np.load(workspace / "shapes.npz")["x_test"]
    module = mlflow.pytorch.load_model(run.data.tags["lenet_bench.model"]).eval()
    predictor = mlflow.pyfunc.load_model(run.data.tags["lenet_bench.model"])
    prepared = module.prepare(pixels)
    expected = FORMAT_1.find(run.data.tags["run_id"]).arrays()["test_scores"]
    np.testing.assert_allclose(module(prepared).detach(), expected, atol=1e-4)
    for images in (pixels, pixels[:, None], pixels.tolist(), pixels * 1.0, prepared.numpy()):
        np.testing.assert_allclose(predictor.predict(images), expected, atol=1e-4)
    with pytest.raises(ValueError, match=r"in 0\.\.255"):
        predictor.predict(pixels - 1000.0)


def test_a_model_is_logged_by_an_mlflow_that_has_no_choice_of_formats(workspace, monkeypatch):
    import mlflow.pytorch

    save_model = mlflow.pytorch.save_model

    def as_in_3_9(model, path, mlflow_model, pip_requirements):
        arguments = {"mlflow_model": mlflow_model, "pip_requirements": pip_requirements}
        save_model(model, path, serialization_format="pickle", **arguments)

    monkeypatch.setattr(mlflow.pytorch, "save_model", as_in_3_9)
    log(workspace, "tuned.yaml", log_models=True)
    assert "lenet_bench.model" in shown(workspace, "tuned")["base, seed 0"].data.tags
