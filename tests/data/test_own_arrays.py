import gzip
import struct
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest

from lenet_bench import register
from lenet_bench.data import limits
from lenet_bench.data.notes import split_notes
from lenet_bench.data.prepare import prepare
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.errors import SettingError
from lenet_bench.networks.build import build_network
from lenet_bench.recipes.plugins import load_plugins
from lenet_bench.recipes.presets import make_recipe
from tests.data.files import idx_bytes, load, pairs, pairs_of, sample

X, Y = sample()
X_TEST, Y_TEST = sample(9)


@pytest.fixture
def npz(tmp_path):
    def saved(*unnamed, **arrays):
        np.savez(tmp_path / "own.npz", *unnamed, **arrays)
        return load(tmp_path / "own.npz")

    return saved


def test_data_in_one_piece_gets_a_stratified_test_part_and_says_so(npz):
    dataset = npz(images=X, labels=Y)
    assert pairs(dataset) == pairs_of(X, Y)
    assert np.bincount(dataset.test.labels).tolist() == [2, 2, 2]
    (note,) = split_notes(dataset, make_recipe("lenet5"))
    assert "stratified 20% is held out: 24 images train and 6 test" in note


@pytest.mark.parametrize(
    "names",
    [
        "x_train y_train x_test y_test",
        "train_images train_labels test_images test_labels",
        "trainX trainY valX valY",
    ],
)
def test_given_parts_are_kept_in_their_order(npz, names):
    dataset = npz(**dict(zip(names.split(), (X, Y, X_TEST, Y_TEST), strict=True)))
    assert np.array_equal(dataset.train.images[:, 0], X)
    assert np.array_equal(dataset.test.labels, Y_TEST)


def test_data_sorted_by_class_is_shuffled_once(npz):
    dataset = npz(x_train=X, y_train=np.sort(Y), x_test=X_TEST, y_test=Y_TEST)
    assert pairs(dataset, "train") == pairs_of(X, np.sort(Y))
    assert np.count_nonzero(np.diff(dataset.train.labels)) > 10


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (X.reshape(30, 36), Y[:, None]),
        (X[:, None].astype(np.int64), Y.astype(float)),
        (X[..., None] / 255, np.eye(3)[Y]),
        (X.astype(np.float32) / 127.5 - 1, Y.astype(str)),
        (X.astype(np.uint16) * 257, Y.astype("S1")),
        (np.asfortranarray(X.astype(">f4")), Y.astype(">i2")),
    ],
)
def test_every_usual_layout_and_scale_gives_the_same_data_set(npz, images, labels):
    assert npz(images, labels).fingerprint == npz(images=X, labels=Y).fingerprint


def test_binary_and_four_bit_pixels_reach_full_ink(npz):
    assert pairs(npz(X > 99, Y)) == pairs_of(255 * (X > 99).astype(np.uint8), Y)
    assert pairs(npz(16 * (X > 99), Y)) == pairs_of(255 * (X > 99).astype(np.uint8), Y)


def test_rgb_is_read_with_its_channels_first_or_last(npz):
    planes = np.stack([X, X // 2, X // 3], axis=1)
    assert (
        pairs(npz(planes, Y)) == pairs(npz(planes.transpose(0, 2, 3, 1), Y)) == pairs_of(planes, Y)
    )


def test_rgb_data_gives_the_linear_tutorial_its_62006_parameters(npz):
    dataset, recipe = (
        npz(X[..., None].repeat(3, 3), np.arange(30) % 10),
        make_recipe("tutorial-linear"),
    )
    shape = prepare(dataset, recipe).train.images.shape[1:]
    assert build_network(recipe, shape, len(dataset.classes)).parameters == 62_006


def test_classes_are_named_by_their_labels_or_by_a_list(npz):
    names = np.array(["猫", "dog", "Ant"])
    assert npz(X, 8 + Y).classes == ("8", "9", "10")
    assert npz(X, names[Y]).classes == ("Ant", "dog", "猫")
    listed = npz(images=X, labels=Y, classes=names)
    assert (listed.classes, pairs(listed)) == (tuple(names), pairs_of(X, names[Y]))


def test_the_fingerprint_changes_with_one_pixel_or_one_label(npz):
    brighter, relabelled = X.copy(), Y.copy()
    brighter[29, 0, 0], relabelled[29] = 1, 0
    assert (
        len({npz(*arrays).fingerprint for arrays in ((X, Y), (brighter, Y), (X, relabelled))}) == 3
    )


def with_value(values, place, value):
    values = values.astype(float)
    values[place] = value
    return values


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X, "b": Y}, "holds a, b; it needs images and labels"),
        ({"images": X}, "no labels for its train part"),
        ({"x": X, "images": X, "y": Y}, "train images twice: x and images"),
        ({"x": X, "y": Y[:29]}, r"30 images, but y in own.npz has shape \(29,\)"),
        ({"x": X, "y": 0 * Y}, "from 2 to 1,000 classes, and has 1"),
        ({"x": X, "y": np.arange(30)}, "one image a class"),
        ({"x": X, "y": with_value(Y, 7, np.nan)}, "entry 7 of y in own.npz has no label"),
        ({"x": X, "y": Y, "classes": ["a", "b"]}, 'label "2", but the listed classes'),
        ({"x": X, "y": Y, "classes": np.zeros((0, 0))}, "classes in own.npz is empty"),
        ({"x": X, "y": Y.astype(object)}, "not an .npz of plain numbers and text"),
        ({"x": with_value(X, (4, 2, 2), np.nan), "y": Y}, "image 4 of x .* pixel of nan"),
        ({"x": with_value(X / 255, (4, 2, 2), 7), "y": Y}, "image 4 .* pixel of 7, .* 0 to 1;"),
        ({"x": X / 64 - 1, "y": Y}, "outside the range"),
        ({"x": X.reshape(30, 36)[:, :35], "y": Y}, "35 pixels an image"),
        ({"x": X.reshape(30, 2, 9, 2), "y": Y}, "1 or 3 channels"),
        ({"x": np.zeros((30, 1, 1025)), "y": Y}, "the limit is 1024 pixels a side"),
        ({"x": X, "y": Y, "x_test": X[:, :5], "y_test": Y}, "1×6×6, but test images of 1×5×6"),
        ({"x": X, "y": Y, "x_test": X, "y_test": Y + 1}, 'test images of "3", but no training'),
    ],
)
def test_arrays_that_are_no_data_set_are_refused_with_the_cause(npz, arrays, message):
    with pytest.raises(SettingError, match=message):
        npz(**arrays)


def test_an_archive_that_would_unpack_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    with ZipFile(tmp_path / "bomb.npz", "w", ZIP_DEFLATED) as archive:
        archive.writestr("images.npy", bytes(10_001))
    with pytest.raises(SettingError, match="more than the limit of 10,000 bytes"):
        load(tmp_path / "bomb.npz")


@pytest.mark.parametrize("under", ["", "raw"])
def test_a_folder_of_idx_files_is_read_packed_or_not(tmp_path, npz, under):
    folder = tmp_path / "letters" / under
    folder.mkdir(parents=True)
    (folder / "emnist-train-images-idx3-ubyte").write_bytes(idx_bytes(X))
    (folder / "emnist-train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx_bytes(X)))
    (folder / "train-labels.idx1-ubyte").write_bytes(idx_bytes(Y))
    (folder / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx_bytes(X_TEST)))
    (folder / "test-labels.idx").write_bytes(idx_bytes(Y_TEST, 0x0C, ">i4"))
    (folder / "._train-labels.idx1-ubyte").write_bytes(b"stray")
    expected = npz(x_train=X, y_train=Y, x_test=X_TEST, y_test=Y_TEST)
    assert load(tmp_path / "letters").fingerprint == expected.fingerprint


@pytest.mark.parametrize(
    ("shape", "message"), [((10**6 + 1, 2, 2), "1,000,000 images"), ((2, 2**31, 2**31), "1 GiB")]
)
def test_an_idx_header_past_a_limit_is_refused_on_its_word(tmp_path, shape, message):
    (tmp_path / "images-idx3-ubyte").write_bytes(struct.pack(">HBB3I", 0, 8, 3, *shape))
    with pytest.raises(SettingError, match=message):
        load(tmp_path)


@pytest.mark.parametrize(
    "result", [(X, list(Y)), {"images": X, "labels": Y}, ((X[:21], Y[:21]), (X[21:], Y[21:]))]
)
def test_a_plugin_returns_arrays_in_any_of_three_forms(result):
    register("dataset", "mine")(lambda: result)
    assert pairs(load_dataset("mine", DataOptions(registry=load_plugins()))) == pairs_of(X, Y)


@pytest.mark.parametrize("result", [None, X, ([X[0], X[1, :2]], Y[:2])])
def test_a_plugin_that_returns_something_else_is_named(result):
    register("dataset", "mine")(lambda: result)
    with pytest.raises(SettingError, match="the data set mine returned"):
        load_dataset("mine", DataOptions(registry=load_plugins()))
