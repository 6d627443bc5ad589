import numpy as np
import pytest
from PIL import Image

from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.errors import SettingError
from tests.data.files import load, pairs, pairs_of, sample, write_folders

X, Y = sample()


def test_each_folder_is_a_class_and_stray_files_are_ignored(tmp_path):
    names = np.array(["class 10", "class 2", "Été"])[Y]
    folder = write_folders(tmp_path / "own", X, names)
    for stray in (
        ".DS_Store",
        "README.txt",
        "Été/Thumbs.db",
        "Été/._000.png",
        "__MACOSX/Été/1.png",
    ):
        (folder / stray).parent.mkdir(parents=True, exist_ok=True)
        (folder / stray).write_text("stray")
    (folder / "empty").mkdir()
    dataset = load(folder)
    assert dataset.classes == ("class 2", "class 10", "Été")
    assert pairs(dataset) == pairs_of(X, names)
    assert dataset.notes[0] == "empty/ holds no class's images, so it is left out."


@pytest.mark.parametrize("names", [("train", "test"), ("Training", "Testing"), ("train", "val")])
def test_training_and_test_folders_are_kept_apart(tmp_path, names):
    write_folders(tmp_path / "own" / "unzipped" / names[0], X[:21], Y[:21])
    write_folders(tmp_path / "own" / "unzipped" / names[1], X[21:], Y[21:])
    assert pairs(load(tmp_path / "own"), "test") == pairs_of(X[21:], Y[21:])


def test_a_class_may_be_called_train(tmp_path):
    names = np.array(["train", "bus", "test"])[Y]
    assert load(write_folders(tmp_path, X, names)).classes == ("bus", "test", "train")


def test_the_fingerprint_is_the_same_in_another_place_format_and_accent_spelling(tmp_path):
    as_rgb = X[..., None].repeat(3, axis=3)
    copies = [
        write_folders(tmp_path / "here", X, np.array(["a", "b", "\u00e9"])[Y]),
        write_folders(tmp_path / "there", as_rgb, np.array(["a", "b", "e\u0301"])[Y], ".BMP"),
        write_folders(tmp_path / "deep", X.astype("u2") * 257, np.array(["a", "b", "é"])[Y]),
    ]
    assert len({load(copy).fingerprint for copy in copies}) == 1


def test_mixed_sizes_and_colours_become_rgb_squares_of_the_median_side(tmp_path):
    images = [np.full((20 + at, 10 + 3 * at, 3), (200, 100, 0), np.uint8) for at in range(9)]
    images[0] = np.full((600, 400), 50, np.uint8)
    dataset = load(write_folders(tmp_path, images, Y[:9]))
    assert dataset.shape == (3, 25, 25)
    expected = [np.full((3, 25, 25), image[0, 0].reshape(-1, 1, 1)) for image in images]
    assert pairs(dataset) == pairs_of(expected, Y[:9])
    assert "scaled to fit 25×25" in dataset.notes[0]


def test_large_images_are_shrunk(tmp_path):
    images = np.zeros((4, 300, 400), np.uint8)
    assert load(write_folders(tmp_path, images, [0, 0, 1, 1], ".jpg")).shape == (1, 96, 128)


def test_every_broken_image_is_named(tmp_path):
    write_folders(tmp_path, X, Y)
    (tmp_path / "0" / "000.png").write_bytes((tmp_path / "0" / "000.png").read_bytes()[:60])
    (tmp_path / "2" / "IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(
        SettingError, match=r"000\.png cannot be read.*\n.*IMG_1\.HEIC is not a PNG"
    ):
        load(tmp_path)


def test_an_edited_image_is_seen_by_the_next_study(tmp_path):
    before = load(write_folders(tmp_path, X, Y)).fingerprint
    Image.fromarray(X[1]).save(tmp_path / "0" / "000.png")
    assert load(tmp_path).fingerprint != before


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.csv", "there is no file or folder .*absent.csv"),
        ("x" * 5000, "there is no file or folder"),
        ("a\0b", "there is no file or folder"),
        ("~nobody-at-all/data", "there is no file or folder"),
        ("0", "holds no data set; give a folder of images for each class"),
        ("0/000.png", "is no data set"),
    ],
    ids=["absent", "long", "null", "no such user", "one class", "one image"],
)
def test_a_path_that_holds_no_data_set_is_refused(tmp_path, name, message):
    write_folders(tmp_path, X[:1], Y[:1])
    with pytest.raises(SettingError, match=message):
        load_dataset(name, DataOptions(base=tmp_path))
