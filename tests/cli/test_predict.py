import json

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.execution.runner import Runner, RunnerOptions
from lenet_bench.inference.prediction import prototype_shares
from lenet_bench.networks.prototypes import BITMAPS
from lenet_bench.studies.planning import plan_study
from tests.commands import invoke
from tests.data.files import write_folders
from tests.data.photographs import WAYS, on_a_form

COLOURS = {"<b>red": (220, 30, 30), "grün": (30, 200, 30), "blue": (30, 30, 220)}
VARIANTS = {
    "digits": {"lr": 0.004, "batch_size": 32, "epochs": 5},
    "rbf": {"base": "lenet5", "train_size": 1500, "epochs": 2},
    "squashed": {"base": "lenet1", "epochs": 3, "deslant": True},
    "diverged": {"optimizer": "sgd", "lr": 1e12, "train_size": 300, "epochs": 1},
    "own loss": {"loss": "own_entropy", "lr": 0.004, "batch_size": 32, "epochs": 2},
    "colours": {"dataset": "colours", "batch_size": 4, "epochs": 5},
}
OWN_LOSS = """
import torch
from lenet_bench import register

@register("loss")
def own_entropy(scores, labels):
    return torch.nn.functional.cross_entropy(scores, labels, reduction="none")
"""


def blot(colour, side, rng):
    pixels = rng.integers(100, 160, (side, side, 3), np.uint8)
    pixels[side // 4 : -side // 4, side // 4 : -side // 4] = colour
    return pixels


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture(scope="module")
def runs(workspace):
    rng, names = np.random.default_rng(0), [*COLOURS] * 15
    write_folders(workspace / "colours", [blot(COLOURS[n], 32, rng) for n in names], names)
    study = workspace / "study.yaml"
    (workspace / "own.py").write_text(OWN_LOSS)
    shared = {"base": "lenet5-modern", "seeds": 1, "plugins": ["own.py"]}
    study.write_text(json.dumps(shared | {"variants": VARIANTS}))
    plan = plan_study(study, data=DataOptions())
    with Runner(workspace, RunnerOptions(plan.data, workers=1, device="cpu")) as runner:
        records = runner.run([variant.run(0) for variant in plan.variants], "")
    (workspace / "colours").rename(workspace / "moved away")
    return {variant.label: records[variant.run(0).id] for variant in plan.variants}


@pytest.fixture(scope="module")
def digits():
    return load_dataset("mnist-5k", DataOptions()).test


@pytest.fixture
def predict(workspace, runs, tmp_path):
    def command(variant, *arguments, status=0):
        run = runs[variant].id[:8]
        return invoke("predict", run, *arguments, "--out", workspace, cwd=tmp_path, status=status)

    return command


def saved(images, folder):
    for at, image in enumerate(images):
        Image.fromarray(image.squeeze()).save(folder / f"{at}.png")
    return [f"{at}.png" for at in range(len(images))]


@pytest.mark.parametrize("variant", ["digits", "rbf", "squashed"])
def test_test_images_get_their_recorded_labels_with_a_telling_confidence(
    predict, runs, digits, variant, tmp_path
):
    files = saved(digits.images[:100], tmp_path)
    answers = json.loads(predict(variant, *files, "--json").stdout)
    assert [answer["file"] for answer in answers] == files
    labels = np.array([int(answer["label"]) for answer in answers])
    assert np.array_equal(labels, runs[variant].arrays()["test_predictions"][:100])
    confidence = np.array([answer["confidence"] for answer in answers])
    right = labels == digits.labels[:100]
    assert confidence.mean() == pytest.approx(right.mean(), abs=0.2)
    assert confidence[right].mean() > confidence[~right].mean() + 0.1


def test_under_a_plugins_loss_confidence_is_the_softmax_and_not_that_of_squared_error(
    predict, runs, digits, workspace, tmp_path
):
    files = saved(digits.images[:10], tmp_path)
    result = predict("own loss", *files, "--json", "--plugin", workspace / "own.py")
    expected = softmax(runs["own loss"].arrays()["test_scores"][:10], axis=1).max(axis=1)
    confidence = [answer["confidence"] for answer in json.loads(result.stdout)]
    assert confidence == pytest.approx(expected, abs=1e-3)


def test_photographed_digits_score_within_three_points_of_clean_ones(
    predict, runs, digits, tmp_path
):
    rng, count = np.random.default_rng(0), 8 * len(WAYS)
    for at in range(count):
        WAYS[at % len(WAYS)](digits.images[at, 0], rng, tmp_path / str(at))
    answers = json.loads(predict("digits", *range(count), "--json").stdout)
    labels = digits.labels[:count]
    photographed = np.mean([int(answer["label"]) for answer in answers] == labels)
    clean = np.mean(runs["digits"].arrays()["test_predictions"][:count] == labels)
    assert clean > 0.9 and photographed >= clean - 0.03


def test_a_postcode_is_one_answer_with_an_entry_for_each_digit(predict, runs, digits, tmp_path):
    known = np.flatnonzero(runs["digits"].arrays()["test_predictions"] == digits.labels)[:3]
    on_a_form(digits.images[known, 0], np.random.default_rng(0), tmp_path / "code.jpg")
    (answer,) = json.loads(predict("digits", "code.jpg", "--json").stdout)
    expected = [str(label) for label in digits.labels[known]]
    assert [digit["label"] for digit in answer["digits"]] == expected
    assert answer["label"] == "".join(expected)
    product = np.prod([digit["confidence"] for digit in answer["digits"]])
    assert answer["confidence"] == pytest.approx(product, abs=1e-3)
    assert predict("digits", "code.jpg").stdout.split()[1] == answer["label"]


def test_a_run_on_own_colour_data_names_its_classes_without_the_data(predict, tmp_path):
    rng = np.random.default_rng(1)
    files = saved([blot(colour, 300, rng) for colour in COLOURS.values()], tmp_path)
    lines = predict("colours", *files, "--maps", "maps").stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [
        [*pair] for pair in zip(files, COLOURS, strict=True)
    ]


def test_a_bad_file_is_named_and_does_not_stop_the_others(predict, digits, tmp_path):
    blank, good = saved([0 * digits.images[0], digits.images[0]], tmp_path)
    (tmp_path / "notes.png").write_text("no picture")
    result = predict("digits", "absent.png", blank, "notes.png", ".", good, "--json", status=2)
    *refused, answered = json.loads(result.stdout)
    assert answered["label"] == str(digits.labels[0])
    causes = ["No such file", "0.png is blank", "notes.png is not a PNG", "Is a directory"]
    for answer, cause in zip(refused, causes, strict=True):
        assert answer["label"] is None and cause in answer["error"] and cause in result.stderr


def test_each_image_gets_a_figure_of_its_own_and_none_is_overwritten(predict, digits, tmp_path):
    for at, name in enumerate(["a.png", "a.jpg", "a-maps.png"]):
        Image.fromarray(digits.images[at, 0]).save(tmp_path / name)
    predict("rbf", "a.png", "a.jpg", "a-maps.png", "--maps", ".")
    assert np.array_equal(Image.open(tmp_path / "a-maps.png"), digits.images[2, 0])
    figures = set(tmp_path.glob("*-maps*.png")) - {tmp_path / "a-maps.png"}
    assert len({Image.open(figure).tobytes() for figure in figures}) == 3
    (tmp_path / "b-maps.png").write_text("mine")
    predict("rbf", (tmp_path / "a.png").rename(tmp_path / "b.png"), "--maps", ".")
    assert (tmp_path / "b-maps.png").read_text() == "mine"


def test_a_diverged_run_is_refused(predict):
    assert "diverged" in predict("diverged", "any.png", status=2).stderr


def test_a_state_that_mixes_two_prototypes_gets_their_shares():
    state = 0.7 * BITMAPS[3] + 0.3 * BITMAPS[8]
    shares = prototype_shares(((state - BITMAPS) ** 2).sum(axis=1), BITMAPS)
    np.testing.assert_allclose(shares, 0.7 * np.eye(10)[3] + 0.3 * np.eye(10)[8], atol=1e-5)
