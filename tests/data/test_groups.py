from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from lenet_bench.data.arrangement import arranged
from lenet_bench.data.groups import find_groups, subject_word
from lenet_bench.data.notes import split_notes
from lenet_bench.data.own.arrays import from_arrays
from lenet_bench.data.prepare import (
    check_split,
    preparation_key,
    prepare,
    seed_split,
    unused_examples,
)
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.data.splits import Examples
from lenet_bench.errors import SettingError
from lenet_bench.methods.evaluation import EvaluationRun
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.results.run import Run
from tests.data.files import sample


def grouped(**settings):
    return Recipe(**{"architecture": "mlp", "group_by": "auto", **settings})


def patients(sizes, labels=None):
    """Unrelated images, and each one's patient. A patient has one class unless `labels` differ."""
    patient = np.repeat(np.arange(len(sizes)), sizes)
    labels = patient % 2 if labels is None else labels
    arrays = {"images": sample(len(patient))[0], "labels": labels, "patient_id": patient}
    return from_arrays("scans", arrays), patient


def rows(part):
    return np.array([int(source[source.index("[") + 1 : -1]) for source in part.sources])


def groups_in(images, labels):
    groups = find_groups("made", Examples(images, labels), "auto")[0]
    return np.arange(len(labels)) if groups is None else groups


def grouped_share(images, labels):
    groups = groups_in(images, labels)
    return np.mean(np.bincount(groups)[groups] > 1)


@pytest.fixture(scope="module")
def digits():
    return load_dataset("mnist-5k", DataOptions()).test


def test_exact_noisy_and_recompressed_copies_join_their_originals(digits):
    def jpeg(image):
        Image.fromarray(image[0]).save(file := BytesIO(), "JPEG", quality=50)
        return np.array(Image.open(file))[None]

    first = digits.images[:50]
    noisy = (first + np.random.default_rng(0).normal(0, 10, first.shape)).clip(0, 255)
    images = np.concatenate([digits.images, first, noisy.astype(np.uint8), [*map(jpeg, first)]])
    labels = np.concatenate([digits.labels, np.tile(digits.labels[:50], 3)])
    assert groups_in(images, labels).tolist() == [*range(1000), *list(range(50)) * 3]


def test_more_near_copies_than_are_compared_at_once_form_one_group(digits):
    noisy = digits.images[:1] + np.random.default_rng(0).normal(0, 8, (150, 1, 28, 28))
    images = np.concatenate([digits.images, noisy.clip(0, 255).astype(np.uint8)])
    labels = np.concatenate([digits.labels, digits.labels[:1].repeat(150)])
    assert set(groups_in(images, labels)[1000:]) == {0}


@pytest.mark.parametrize("name", ["mnist", "usps", "fashion-mnist"])
def test_ordinary_images_are_hardly_ever_grouped(real_data, name):
    if name == "fashion-mnist" and not (real_data / "FashionMNIST").is_dir():
        pytest.skip("LENET_BENCH_DATA has no Fashion-MNIST")
    part = load_dataset(name, DataOptions(real_data)).test
    assert grouped_share(part.images[:3000], part.labels[:3000]) < 0.01


def test_small_digits_and_classes_of_one_pattern_in_noise_are_not_grouped():
    small = load_digits()
    assert grouped_share((small.images[:, None] * 15.9).astype(np.uint8), small.target) < 0.01
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    images = rng.integers(20, 235, (2, 1, 16, 16))[labels] + rng.normal(0, 3, (200, 1, 16, 16))
    assert grouped_share(images.astype(np.uint8), labels) == 0


def test_images_that_differ_only_in_colour_are_not_copies(digits):
    images = np.zeros((200, 3, 28, 28), np.uint8)
    images[:100, 0] = images[100:, 2] = digits.images[:100, 0]
    assert grouped_share(images, np.repeat([0, 1], 100)) == 0


def test_blank_images_join_no_subjects():
    images, labels = sample(40)
    images[::4] = 0
    images[1::4] = np.random.default_rng(0).integers(0, 3, (10, 6, 6))
    dataset = from_arrays("scans", {"x": images, "y": labels, "subjects": np.arange(40) // 4})
    assert "form 10 groups" in split_notes(dataset, grouped())[0]


def test_columns_that_identify_a_subject_are_told_from_those_that_describe_one():
    assert all(map(subject_word, ["patient_id", "PatientID", "Subject No.", "writer", "groups"]))
    assert not any(map(subject_word, ["patient_age", "age_group", "id", "personal"]))


@pytest.mark.parametrize("mixed", [False, True])
def test_no_split_parts_a_patient(mixed):
    sizes = np.random.default_rng(0).integers(1, 12, 60)
    dataset, patient = patients(sizes, np.arange(sizes.sum()) % 3 if mixed else None)
    recipe = grouped(train_size=150, validation=0.2, seed_validation=0.2)
    data, parts = prepare(dataset, recipe), arranged(dataset, recipe)
    kept, held = seed_split(data.train, recipe, 7)
    unused = rows(parts.train)[unused_examples(parts, ((0, 150),))]
    sides = [*(rows(data.train)[k] for k in (kept, held)), rows(data.validation), unused]
    people = [set(patient[side]) for side in (*sides, rows(data.test))]
    assert sum(map(len, people)) == len(set.union(*people)) == 60
    assert [len(side) for side in sides[:3]] == pytest.approx([96, 24, 30], abs=2)
    assert len(data.train) + len(data.validation) == 150
    assert len(data.test) == pytest.approx(sizes.sum() / 5, abs=2)
    pairs = set(zip(data.test.groups, patient[rows(data.test)], strict=True))
    assert len(pairs) == len(set(data.test.groups)) == len(people[-1])


def test_unused_images_are_judged_with_their_groups_and_sources():
    dataset, patient = patients([5] * 20)
    recipe = grouped(train_size=32)
    judged = EvaluationRun.of(Run(recipe, 0, ""), ((0, 32),)).data(dataset, DataOptions()).test
    assert len(judged) == 80 - 40 and len(set(judged.groups)) == 8
    assert not set(patient[rows(judged)]) & set(patient[rows(prepare(dataset, recipe).train)])


@pytest.mark.parametrize(
    "sizes", [[1] * 53, [6] * 40, [18, 25, 20, 22, 15], [2, 30, 30, 30, 30], [140] + [3] * 20]
)
def test_every_patient_is_in_exactly_one_of_five_folds(sizes):
    dataset, patient = patients(sizes)
    folds = [prepare(dataset, grouped(fold=fold)) for fold in range(5)]
    assert sorted(np.concatenate([rows(fold.test) for fold in folds])) == list(range(sum(sizes)))
    for fold in folds:
        assert len(fold.test) and len(fold.train) + len(fold.test) == sum(sizes)
        assert not set(patient[rows(fold.test)]) & set(patient[rows(fold.train)])
    assert 0.14 < len(folds[0].test) / sum(sizes) < 0.26


def test_folds_share_out_a_rare_class_that_few_patients_have():
    labels = np.zeros((50, 8), int)
    labels[:10, 0] = 1
    dataset, _ = patients([8] * 50, labels.ravel())
    assert [prepare(dataset, grouped(fold=k)).test.labels.sum() for k in range(5)] == [2] * 5


def test_data_with_no_groups_is_split_as_if_none_were_sought():
    dataset = from_arrays("plain", dict(zip("xy", sample(103), strict=True)))
    assert arranged(dataset, grouped()).fingerprint == dataset.fingerprint
    for fold in range(5):
        counts = np.bincount(prepare(dataset, Recipe(fold=fold)).test.labels)
        assert set(counts) <= {6, 7}


def test_other_groups_or_another_fold_make_other_runs():
    images, labels = sample(60)
    parts = {"x_train": images[:40], "y_train": labels[:40], "x_test": images[40:]}
    one, other = (
        from_arrays("scans", {**parts, "y_test": labels[40:], "groups": np.arange(40) // size})
        for size in (2, 4)
    )
    assert one.fingerprint == other.fingerprint
    assert arranged(one, grouped()).fingerprint != arranged(other, grouped()).fingerprint
    recipes = grouped(), grouped(fold=1), grouped(group_by="none"), grouped(by_columns=True)
    assert len({preparation_key(recipe) for recipe in recipes}) == 4


def test_test_images_that_share_a_copy_or_a_subject_with_training_are_left_out():
    images, labels = sample(40)
    images[39] = images[0]
    arrays = {"x_train": images[:30], "y_train": labels[:30], "x_test": images[30:]}
    arrays |= {"y_test": labels[30:], "writer_train": np.arange(30) // 3}
    dataset = from_arrays("notes", {**arrays, "writer_test": np.arange(10) // 2 + 9.0})
    assert rows(prepare(dataset, grouped()).test).tolist() == [
        2,
        3,
        4,
        5,
        6,
        7,
    ]  # 8 is by the writer of 9
    found, left_out = split_notes(dataset, grouped())
    assert 'found by "writer" and by exact copies' in found and "4 images of 10" in left_out
    assert len(prepare(dataset, grouped(group_by="none")).test) == 10
    with pytest.raises(SettingError, match="every test image of notes is a copy"):
        check_split(from_arrays("notes", {**arrays, "writer_test": np.zeros(10)}), grouped())


def test_a_column_that_only_repeats_the_classes_groups_nothing():
    images, labels = sample()
    dataset = from_arrays("faces", {"x": images, "y": labels, "person": labels + 5})
    assert arranged(dataset, grouped()).train.groups is None
    assert 'only one value of "person"' in split_notes(dataset, Recipe())[0]


@pytest.mark.parametrize(
    ("sizes", "settings", "message"),
    [
        ([9, 9, 9, 9], {"fold": 1}, "only 4 groups, and 5 folds need 5"),
        ([9, 9], {"group_by": "patient_id"}, "fewer than two classes"),
        ([9] * 5, {"group_by": "site"}, 'no column "site"; group_by may be auto, patient_id or'),
        ([9] * 5, {"group_by": "folders"}, "no subfolders"),
        ([9] * 5, {"train_size": 4, "validation": 0.2, "seed_validation": 0.2}, "too few groups"),
    ],
)
def test_a_split_that_the_groups_do_not_allow_is_refused(sizes, settings, message):
    with pytest.raises(SettingError, match=message):
        check_split(patients(sizes)[0], grouped(**settings))


def test_built_in_data_stays_as_published_and_only_data_in_one_piece_has_folds():
    shifted = load_dataset("shifted-digits", DataOptions())
    assert arranged(shifted, grouped()) is shifted
    with pytest.raises(SettingError, match="used as published"):
        check_split(shifted, grouped(group_by="writer"))
    x, y = sample()
    own = from_arrays("own", {"x_train": x, "y_train": y, "x_test": x, "y_test": y})
    assert patients([5] * 6)[0].in_one_piece
    for dataset in (shifted, own):
        assert not dataset.in_one_piece
        with pytest.raises(SettingError, match="fold is for data with no test part"):
            check_split(dataset, Recipe(fold=1))


def test_classes_that_are_never_tested_or_never_trained_on_are_named():
    labels = np.repeat(["a", "b", "c"], [50, 50, 1])
    dataset = from_arrays("rare", {"x": sample(101)[0], "y": labels})
    held_out, untested, dropped = split_notes(dataset, Recipe(train_size=10))
    assert "20% is held out: 81 images train and 20 test" in held_out
    assert 'no test image of "c",' in untested
    assert dropped == 'With train_size: 10, rare has no training image of "c".'
    notes = [n for k in range(5) for n in split_notes(dataset, Recipe(fold=k), all_folds=True)]
    assert len(notes) == 1 and 'images of "c" in rare are in one fold' in notes[0]
