"""Whole studies of a user's own data: groups, folds, and what release 1.1 stored of them."""

import json

import numpy as np
import pandas as pd
import pytest

from lenet_bench import InputError, load_dataset, load_study
from lenet_bench.data.prepare import prepare, seed_split
from lenet_bench.data.sources import DataOptions
from lenet_bench.reports.study.advice import advice
from lenet_bench.reports.study.answer import numbers
from lenet_bench.studies.planning import plan_study
from lenet_bench.workflows import request
from tests.cli.workspaces import logged, stored
from tests.commands import invoke
from tests.workflows.test_tuning import FILE, run

NET = {"architecture": "mlp", "hidden": 64, "dataset": "own.npz", "epochs": 12, "batch_size": 10}
TWO = {"grid": {"hidden": [64, 32]}}


def saved(folder, arrays, **keys):
    np.savez(folder / "own.npz", **arrays)
    study = {"seeds": 2, **keys, "set": NET | keys.get("set", {})}
    (folder / FILE).write_text(json.dumps(study))
    return folder


def copies():
    """Four copies each of 50 images of noise, whose labels cannot be learned."""
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(50, 12, 12), dtype=np.uint8)
    return {"images": images.repeat(4, 0), "labels": (np.arange(50) % 2).repeat(4)}


def digits(count=150):
    part = load_dataset("mnist-5k", "net1", train_size=count).train
    return {"images": part.images, "labels": part.labels}


def test_copies_leak_into_no_fold_and_no_seeds_validation_and_count_as_one(tmp_path, capsys):
    result = run(saved(tmp_path, copies(), test_images="all", tune=True, seeds=1))
    assert "form 50 groups, found by exact copies" in capsys.readouterr().err
    assert result.summary["mean"][0] > 30 and result.trials.validation_error.mean() > 30
    rows = result.predictions()
    rows["group"] = rows.source.str.extract(r"(\d+)")[0].astype(int) // 4
    assert sorted(rows[rows.part == "test"].group) == sorted([*range(50)] * 4)
    assert set(rows.groupby(["fold", "part", "group"], observed=True).size()) == {4}
    leaky = run(saved(tmp_path, copies(), set={"group_by": "none", "lr": 0.01}, seeds=1))
    assert leaky.summary["mean"][0] < 10


@pytest.mark.parametrize(("name", "safe"), [("group_by", "auto"), ("image_size", 32)])
def test_a_safe_default_can_be_ablated(tmp_path, name, safe):
    np.savez(tmp_path / "own.npz", **copies())
    study = {"base": "lenet5-modern", "set": {"dataset": "own.npz"}, "ablate": {name: "none"}}
    base, without = plan_study(study, data=DataOptions(base=tmp_path)).variants
    assert getattr(base.recipe, name) == safe != getattr(without.recipe, name)


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    """A study of one fold, then the same with its next step's cross-validation."""
    settings = {"epochs": 2, "hidden": 8}
    folder = tmp_path_factory.mktemp("folds")
    single = run(saved(folder, digits(), **TWO, set=settings))
    before = stored(folder)
    points, command = advice(single._findings, single._command)
    invoke(*(word for word in command.words()[1:] if word != "--no-tracking"), cwd=folder)
    return folder, single, before, points["Next step"]


def test_the_next_step_cross_validates_and_keeps_the_first_fold(folded):
    folder, single, before, text = folded
    assert "Test on all 150 images, a fifth at a time (cross-validation)" in text
    result = load_study("tuned", folder)
    assert before.items() < stored(folder).items()
    assert list(result.runs.query("fold == 0").run_id) == list(single.runs.run_id)
    assert list(result.summary.n) == [2, 2] and list(result.comparisons.images) == [150]
    assert result.trials.groupby("fold").pilot.any().all() and len(result.runs) == 2 * 2 * 5

    rows = result.predictions().query("part == 'test'")
    assert set(rows.groupby(["variant", "seed"], observed=True).source.nunique()) == {150}
    index = rows.source.str.extract(r"(\d+)")[0].astype(int)
    assert list(rows.label.astype(int)) == list(digits()["labels"][index])
    errors = 100 - 100 * rows.groupby("variant", observed=True).correct.mean()
    assert list(result.summary["mean"]) == pytest.approx(list(errors))


def test_a_cross_validated_report_and_mlflow_name_the_folds(folded):
    folder, *_ = folded
    text = (folder / "reports/tuned/report.md").read_text("utf-8")
    assert "all 150 images, by five-fold cross-validation" in text and "fficial" not in text
    assert pd.read_csv(folder / "reports/tuned/classes.csv").images.sum() == 2 * 150
    _, children = logged(folder, "tuned")
    assert len(children) == 20 and "hidden=[32], seed 1, fold 4" in {
        child.info.run_name for child in children
    }


def test_a_tuned_net_for_a_rare_class_is_chosen_by_the_studys_metric(tmp_path):
    arrays = digits(1000)
    keep = (arrays["labels"] < 2) | ((arrays["labels"] == 2) & (np.arange(1000) < 300))
    rare = {name: values[keep] for name, values in arrays.items()}
    keys = {"metric": "balanced_error", "tune": True, "set": {"epochs": 1}}
    result = run(saved(tmp_path, rare, **keys))
    assert result.summary["mean"][0] == pytest.approx(result.classes.error.mean())
    assert "The plain error, in which every image counts alike" in numbers(result._findings)
    for _, walk in result.trials.query("not pilot").groupby("seed"):
        arrays = [result._findings.records[run_id].arrays() for run_id in walk.run_id]
        wrong = [pd.Series(x["validation_predictions"] != x["validation_labels"]) for x in arrays]
        errors = np.array([x.groupby(arrays[0]["validation_labels"]).mean().mean() for x in wrong])
        assert errors[walk.best] == errors.min()


@pytest.mark.parametrize("patients", [(7, 3), (5, 5), (10, 5), (3, 3, 3)])
def test_a_seed_validates_on_two_classes_though_each_patient_has_one(tmp_path, patients):
    labels = np.repeat(range(len(patients)), patients).repeat(60)
    images = np.random.default_rng(0).integers(256, size=(len(labels), 6, 6), dtype=np.uint8)
    arrays = {"images": images, "labels": labels, "patient": np.arange(len(labels)) // 60}
    plan = plan_study(saved(tmp_path, arrays, **TWO) / FILE, data=DataOptions())
    assert "120 validation images in 2 groups to choose by" in plan.warnings[0]
    recipe = plan.variants[0].recipe
    train = prepare(plan.dataset(plan.variants[0]), recipe).train
    for seed in range(20):
        kept, held = seed_split(train, recipe, seed)
        assert len(set(train.labels[held])) == 2 and set(train.labels[kept]) == set(train.labels)
        assert set(train.groups[held]).isdisjoint(train.groups[kept])


def test_a_refusal_of_the_data_offers_no_way_out_that_leads_nowhere(tmp_path):
    own = copies()
    arrays = {
        f"{x}_{part}": own[name]
        for x, name in zip("xy", own, strict=True)
        for part in ("train", "test")
    }
    with pytest.raises(InputError, match=r"is a copy of a training image.*group_by: none$"):
        run(saved(tmp_path, arrays, **TWO))


def inverted():
    arrays = digits(60)
    images, labels = arrays["images"], arrays["labels"]
    return {"x_train": images, "y_train": labels, "x_test": 255 - images, "y_test": labels}


@pytest.mark.parametrize("make", [copies, inverted])
def test_what_release_1_1_stored_opens_though_its_data_is_now_split_otherwise_or_refused(
    tmp_path, monkeypatch, make
):
    saved(tmp_path, make(), **TWO, set={"epochs": 1}, test_images="all")
    with monkeypatch.context() as patch:
        patch.setattr(request, "plan_study", lambda *x, **y: plan_study(*x, **y, former=True))
        ran = run(tmp_path)
    assert set(ran.runs.group_by) == {"none"} and len(ran.runs) == 4
    assert "as release 1.1 ran it; a new one would" in ran._findings.plan.warnings[0]
    for study in ("tuned", tmp_path / FILE):
        pd.testing.assert_frame_equal(load_study(study, tmp_path).comparisons, ran.comparisons)
    if make is inverted:
        with pytest.raises(InputError, match="dark on light"):
            run(tmp_path)
