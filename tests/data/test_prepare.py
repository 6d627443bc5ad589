import numpy as np
import pytest
import torch
from scipy.ndimage import affine_transform
from torch.nn.functional import interpolate

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.prepare import check_split, preparation_key, prepare, prepared_shape
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.data.splits import Examples
from lenet_bench.errors import SettingError
from lenet_bench.recipes.presets import make_recipe


def recipe(**settings):
    return make_recipe("lenet5-modern", **settings)


def dataset_of(images, labels=None, margin=0):
    examples = Examples(images, np.arange(len(images)) % 2 if labels is None else labels)
    return Dataset("made", ("a", "b", "c"), examples, examples, margin)


@pytest.fixture(scope="module")
def digits():
    return dataset_of(load_dataset("mnist-5k", DataOptions()).test.images[:40], margin=4)


@pytest.fixture(scope="module")
def numbered():
    """1,000 images that spell their own index, in classes of 600, 300 and 100."""
    images = np.arange(1000, dtype=">u2").view(np.uint8).reshape(1000, 1, 1, 2)
    return dataset_of(images, np.repeat([0, 1, 2], [600, 300, 100]))


def drawn(numbered, **settings):
    splits = prepare(numbered, recipe(architecture="mlp", **settings))
    parts = splits.train, splits.validation
    return [
        part.images.reshape(-1, 2).view(">u2").ravel().tolist() if part else [] for part in parts
    ]


def test_subsets_keep_the_classes_proportions_and_the_stored_order(numbered):
    train, validation = drawn(numbered, train_size=500, validation=0.2)
    assert np.bincount(numbered.train.labels[train]).tolist() == [240, 120, 40]
    assert np.bincount(numbered.train.labels[validation]).tolist() == [60, 30, 10]
    assert train == sorted(train) and not set(train) & set(validation)


@pytest.mark.parametrize("validation", [0, 0.1])
def test_a_smaller_training_set_lies_inside_a_larger_one(numbered, validation):
    small, middle, large = (
        set(drawn(numbered, train_size=size, validation=validation)[0]) for size in (37, 200, None)
    )
    assert small < middle < large


def test_split_seed_draws_the_subset(numbered):
    first, again, other = (drawn(numbered, train_size=50, split_seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_the_smallest_validation_share_still_holds_out_one_image(numbered):
    assert list(map(len, drawn(numbered, train_size=10, validation=0.001))) == [9, 1]


@pytest.mark.parametrize(
    ("settings", "blamed", "message"),
    [
        ({"train_size": 1001}, "train_size", "only 1,000 training images"),
        ({"train_size": 1, "validation": 0.5}, "validation", "holds out all 1 training"),
    ],
)
def test_a_subset_that_cannot_be_drawn_is_refused(numbered, settings, blamed, message):
    with pytest.raises(SettingError, match=message) as refusal:
        check_split(numbered, recipe(**settings))
    assert refusal.value.settings[0] == blamed


def test_images_too_large_to_hold_are_refused_before_they_are_made():
    many = dataset_of(np.zeros((10_000, 1, 2, 2), np.uint8))
    with pytest.raises(SettingError, match="1,310,720,000 bytes once prepared"):
        prepare(many, recipe(architecture="mlp", image_size=256))


@pytest.mark.parametrize(("architecture", "before", "after"), [("lenet5", 2, 2), ("simard", 0, 1)])
def test_digits_are_centred_in_the_plane_and_not_enlarged(digits, architecture, before, after):
    expected = np.pad(digits.test.images, [(0, 0)] * 2 + [(before, after)] * 2)
    assert np.array_equal(prepare(digits, recipe(architecture=architecture)).test.images, expected)


def test_crop_cuts_the_margin_and_leaves_data_without_one_alone(digits):
    cropping = recipe(architecture="mlp", crop=True)
    images = digits.test.images
    assert np.array_equal(prepare(digits, cropping).test.images, images[:, :, 4:24, 4:24])
    assert np.array_equal(prepare(dataset_of(images), cropping).test.images, images)


@pytest.mark.parametrize("side", [7, 16, 32])
def test_bilinear_resizing_is_pytorchs_with_antialiasing(digits, side):
    images = torch.tensor(digits.test.images).double()
    expected = interpolate(images, side, mode="bilinear", antialias=True)
    result = prepare(digits, recipe(architecture="mlp", image_size=side)).test.images
    np.testing.assert_allclose(result, expected, atol=0.501)


def test_lenet1_sees_the_mean_of_the_central_20_pixels_at_16_in_a_plane_of_28(digits):
    common = digits.test.images[:, :, 4:24, 4:24].repeat(4, 2).repeat(4, 3)
    means = common.reshape(-1, 1, 16, 5, 16, 5).mean(axis=(3, 5))
    expected = np.pad(means, [(0, 0)] * 2 + [(6, 6)] * 2)
    np.testing.assert_allclose(
        prepare(digits, make_recipe("lenet1")).test.images, expected, atol=0.501
    )


def test_an_oblong_rgb_image_keeps_its_proportions_and_colours():
    images = np.full((2, 3, 32, 64), np.reshape([10, 20, 30], (3, 1, 1)), np.uint8)
    expected = np.pad(images[:, :, :16, :32], [(0, 0), (0, 0), (8, 8), (0, 0)])
    assert np.array_equal(prepare(dataset_of(images), recipe()).test.images, expected)


def test_deslanting_shears_by_the_inks_covariance(digits):
    result = prepare(digits, recipe(architecture="mlp", deslant=True)).test.images
    y, x = np.mgrid[:28, :28].reshape(2, -1)
    for image, upright in zip(digits.test.images[:, 0].astype(float), result[:, 0], strict=True):
        moments = np.cov(y, x, aweights=image.ravel())
        slant, centre = moments[0, 1] / moments[0, 0], np.average(y, weights=image.ravel())
        shear = [[1, 0], [slant, 1]], [0, -slant * centre]
        expected = affine_transform(image, *shear, order=1, mode="grid-constant")
        np.testing.assert_allclose(upright, expected, atol=0.501)


def test_deslanting_follows_dark_ink_on_light_paper_too(digits):
    deslanting = recipe(architecture="mlp", deslant=True)
    negatives = dataset_of(255 - digits.test.images)
    expected = 255 - prepare(digits, deslanting).test.images
    assert np.array_equal(prepare(negatives, deslanting).test.images, expected)


def test_deslanting_leaves_a_blank_image_and_a_level_line_alone():
    images = np.zeros((2, 1, 8, 8), np.uint8)
    images[1, 0, 3, 1:6] = 200
    result = prepare(dataset_of(images), recipe(architecture="mlp", deslant=True))
    assert np.array_equal(result.test.images, images)


CHANGES = [
    *({}, {"lr": 0.5}, {"split_seed": 3}, {"architecture": "lenet4"}, {"architecture": "net1"}),
    *({"architecture": "mlp"}, {"architecture": "mlp", "crop": True}, {"crop": True}),
    *({"deslant": True}, {"image_size": 16}, {"image_size": 16, "resample": "area"}),
    *({"train_size": 20}, {"train_size": 20, "split_seed": 3}, {"validation": 0.25}),
]


def test_recipes_share_a_preparation_key_exactly_when_they_share_their_images(digits):
    keys, contents = [], []
    for change in CHANGES:
        images = prepare(digits, recipe(**change)).train.images
        assert images.shape[1:] == prepared_shape(digits, recipe(**change))
        keys.append(preparation_key(recipe(**change)))
        contents.append(images.tobytes())
    assert list(map(keys.index, keys)) == list(map(contents.index, contents))
