import numpy as np
import pytest

from lenet_bench.data.sources import DataOptions
from lenet_bench.errors import InputError
from lenet_bench.studies.planning import plan_study
from tests.studies.planned import plan_of, refusal


@pytest.mark.parametrize(
    "design", ["grid: {lr: [1, 2]}", "ladder: {a: {lr: 1}}", "search: {space: {lr: [1, 2]}}"]
)
def test_overriding_a_setting_that_the_study_varies_is_refused(tmp_path, design):
    assert refusal(tmp_path, design, overrides={"lr": 3}).startswith(
        "--set lr: the study varies lr"
    )


def test_a_mistake_in_an_override_blames_the_option(tmp_path):
    assert refusal(tmp_path, "seeds: 1", overrides={"epoch": 3}) == (
        '--set epoch: unknown setting "epoch"; did you mean "epochs"?'
    )


def test_overrides_give_the_name_a_suffix_unless_it_is_given(tmp_path):
    def name(**options):
        return plan_of(tmp_path, "name: pooling", **options).name

    assert name(seeds=3) == "pooling"
    assert name(overrides={"dataset": "MNIST"}) == "pooling-dataset-mnist"
    assert name(overrides={"lr": "1e-3", "epochs": 2}) == "pooling-epochs-2-lr-0.001"
    assert name(overrides={"epochs": 2}, name="mine") == "mine"
    assert name(overrides={"hidden": [1, 2]}).startswith("pooling-hidden-1-2-")


@pytest.mark.parametrize(
    "name", ["../up", "/tmp/x", "a\\b", "..", ".hidden", "a\0", "x" * 300, "Published", "lecun1998"]
)
def test_a_name_that_is_reserved_or_would_leave_the_workspace_is_refused(tmp_path, name):
    assert "--name" in refusal(tmp_path, "seeds: 1", name=name)
    with pytest.raises(InputError, match=r"^name: "):
        plan_study({"name": name}, data=DataOptions())


def test_a_plan_of_over_100_000_runs_is_refused_before_it_is_expanded(tmp_path):
    axes = "".join(f"  {name}: {list(range(1, 101))}\n" for name in ("lr", "mu", "epochs", "ink"))
    assert refusal(tmp_path, "grid:\n" + axes).startswith(
        "study.yaml:1: 100,000,000 variants of 10 runs each make 1,000,000,000 runs; the limit is"
    )
    changes = "".join(f"  c{i}: {{lr: 1}}\n" for i in range(200))
    assert "the limit is 100,000" in refusal(tmp_path, "attribute:\n" + changes)


def test_trials_count_towards_the_limit(tmp_path):
    text = "grid: {epochs: [1, 2]}\nsearch: {trials: 49990, once: true, space: {lr: [1, 2]}}"
    assert len(plan_of(tmp_path, text, seeds=10).variants) == 2
    assert "100,002 runs" in refusal(tmp_path, text, seeds=11)
    assert "199,960 runs" in refusal(tmp_path, text.replace("true", "false"), seeds=2)


def test_identical_variants_get_a_warning_that_names_the_inert_setting(tmp_path):
    plan = plan_of(tmp_path, "base: lenet5\ngrid: {targets: [plus-minus, one-hot]}")
    assert plan.warnings == (
        '"targets=one-hot" is identical to "targets=plus-minus": targets has no effect, as the rbf '
        "head aims at its prototypes",
    )


def test_variants_that_a_search_can_tell_apart_are_not_called_identical(tmp_path):
    text = "grid: {momentum: [0.5, 0.9]}\nsearch: {space: {optimizer: [sgd, momentum]}}"
    assert plan_of(tmp_path, text).warnings == ()


def test_a_setting_that_no_variant_uses_gets_a_warning(tmp_path):
    (warning,) = plan_of(tmp_path, "set: {mu: 1, lr: 1}").warnings
    assert warning == "mu has no effect in this study: only sdlm uses it"


def test_a_validation_metric_holds_out_a_tenth_by_default(tmp_path):
    texts = ("seeds: 1", "metric: validation_error", "metric: samples_to_target\ntarget: 5")
    assert [plan_of(tmp_path, t).variants[0].recipe.validation for t in texts] == [0, 0.1, 0.1]


def test_the_margin_is_a_tenth_of_a_point_for_errors_only(tmp_path):
    assert [plan_of(tmp_path, f"metric: test_{m}").margin for m in ("error", "loss")] == [0.1, 0]


def test_data_that_may_not_be_downloaded_still_gives_a_plan(tmp_path):
    (warning,) = plan_of(tmp_path, "set: {dataset: usps}").warnings
    assert warning.startswith("usps is not in")
    assert not (tmp_path / "no-data").exists()


def test_a_path_starts_from_the_study_file_or_on_the_command_line_from_here(tmp_path, monkeypatch):
    for shade, folder in enumerate((tmp_path / "study", tmp_path / "here")):
        folder.mkdir()
        images = np.random.default_rng(shade).integers(256, size=(40, 16, 16), dtype=np.uint8)
        np.savez(folder / "own.npz", images=images, labels=np.arange(40) % 2)
    monkeypatch.chdir(tmp_path / "here")

    def fingerprint(folder, text, **options):
        return plan_of(tmp_path / folder, text, **options).variants[0].fingerprint

    here = fingerprint("here", "set: {dataset: own.npz}")
    assert fingerprint("study", "set: {dataset: own.npz}") != here
    assert fingerprint("study", "seeds: 1", overrides={"dataset": "own.npz"}) == here


@pytest.mark.parametrize(
    ("source", "says"),
    [("poolin", 'did you mean "pooling"'), ("no/pooling.yaml", "there is no study file")],
)
def test_a_study_that_is_not_there_is_refused(source, says):
    with pytest.raises(InputError, match=says):
        plan_study(source, data=DataOptions())
