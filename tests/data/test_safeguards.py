import numpy as np
import pytest
from scipy.io import savemat

from lenet_bench.data.arrangement import arranged
from lenet_bench.data.notes import split_notes
from lenet_bench.data.own.arrays import from_arrays
from lenet_bench.data.prepare import prepare
from lenet_bench.data.probes import Probe
from lenet_bench.data.safeguards import safe_settings
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.errors import SettingError
from lenet_bench.methods.evaluation import probe_examples
from lenet_bench.recipes.recipe import Recipe
from tests.data.files import load, pairs, pairs_of, sample

MLP = Recipe(architecture="mlp")


def two_parts(train=lambda x: x, test=lambda x: x, **more):
    digits = load_dataset("mnist-5k", DataOptions()).test
    x, y = digits.images, digits.labels
    parts = {"x_train": train(x[:100]), "y_train": y[:100], "x_test": test(x[100:150])}
    return from_arrays("parts", parts | {"y_test": y[100:150]} | more)


def test_ordinary_and_built_in_data_need_no_settings():
    assert safe_settings(two_parts(), Recipe()) == {}
    assert safe_settings(load_dataset("shifted-digits", DataOptions()), Recipe()) == {}


def test_copies_switch_grouping_on_unless_the_user_has_chosen():
    images, labels = sample()
    dataset = from_arrays("twice", {"x": images.repeat(2, axis=0), "y": labels.repeat(2)})
    assert safe_settings(dataset, MLP) == {"group_by": "auto"}
    assert safe_settings(dataset, MLP, given={"group_by"}) == {}


def test_small_images_are_enlarged_to_fill_the_input():
    images = sample(side=8)[0] // 2 + 100
    dataset = from_arrays("small", {"x": images, "y": np.arange(30) % 3})
    for recipe in (Recipe(), Recipe(layers="conv 4 5x5, pool")):
        assert prepare(dataset, recipe).train.images[0].astype(bool).sum() == 8 * 8
        enlarged = recipe.with_settings(safe_settings(dataset, recipe))
        assert prepare(dataset, enlarged).train.images[0].astype(bool).sum() == 32 * 32
        assert "8×8 images of small are enlarged to 32" in split_notes(dataset, enlarged)[0]
    assert safe_settings(dataset, MLP) == safe_settings(dataset, Recipe(image_size=8)) == {}


@pytest.mark.parametrize("shape", [(30, 6, 6), (30, 6, 6, 3)])
def test_flat_rows_of_a_mat_file_are_read_in_matlabs_order(tmp_path, shape):
    images, labels = np.random.default_rng(0).integers(0, 256, shape, np.uint8), np.arange(30) % 3
    flat = np.array([image.ravel(order="F") for image in images])
    savemat(tmp_path / "faces.mat", {"fea": flat, "gnd": labels})
    np.savez(tmp_path / "faces.npz", x=flat, y=labels)
    dataset = load(tmp_path / "faces.mat")
    assert safe_settings(dataset, MLP) == {"by_columns": True}
    upright = arranged(dataset, Recipe(by_columns=True))
    planes = images.reshape(30, 6, 6, -1).transpose(0, 3, 1, 2)
    assert pairs(upright) == pairs_of(planes, labels)
    # Stored studies know the file by the fingerprint of its rows.
    by_rows = load(tmp_path / "faces.npz")
    assert arranged(upright, Recipe()).fingerprint == by_rows.fingerprint
    assert safe_settings(by_rows, MLP) == {}
    probe = Probe("faces.mat", fingerprint=dataset.fingerprint, by_columns=True)
    probed = probe_examples(probe, upright, DataOptions(base=tmp_path))
    assert np.array_equal(probed.images, upright.test.images)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"test": lambda x: x / 255}, "from 0 to 255 and the test images from 0 to 1"),
        ({"test": lambda x: x // 16}, "test images from 0 to 15"),
        ({"train": lambda x: x / 127.5 - 1, "test": lambda x: x / 255}, "from 128 to 255"),
        ({"test": lambda x: x.astype(np.uint16) * 257, "train": lambda x: x * 2.0}, "ranges"),
        ({"test": lambda x: 255 - x}, "light on dark, but its test images are dark on light"),
        ({"train": lambda x: 255 - x}, "dark on light, but its test images are light on dark"),
        (
            {"y_train": np.arange(100) % 9, "classes": np.array(list("abcdefghij"))},
            'test images of "j", but no training images',
        ),
    ],
)
def test_a_test_part_unlike_the_training_part_loads_but_is_refused_a_new_study(changes, message):
    dataset = two_parts(**changes)
    assert len(prepare(dataset, Recipe()).test) == 50
    with pytest.raises(SettingError, match=message):
        safe_settings(dataset, Recipe())


def test_a_dimmer_test_part_and_training_on_both_polarities_are_accepted():
    assert safe_settings(two_parts(test=lambda x: x // 3), Recipe()) == {}
    both = two_parts(lambda x: np.concatenate([x[:60], 255 - x[60:]]), lambda x: 255 - x)
    assert safe_settings(both, Recipe()) == {}
