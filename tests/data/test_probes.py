import numpy as np
import pytest

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.prepare import prepare, unused_examples
from lenet_bench.data.probes import Probe, probed
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.data.splits import Examples
from lenet_bench.errors import InputError
from lenet_bench.recipes.presets import make_recipe


@pytest.fixture(scope="module")
def digits():
    return load_dataset("mnist-5k", DataOptions())


def like(digits, images, classes=None):
    part = Examples(np.ascontiguousarray(images), digits.test.labels[: len(images)].copy())
    return Dataset("other", classes or digits.classes, part, part)


def moments(images):
    """Each image's centre of mass, and its covariance."""
    ink = images[:, 0].reshape(len(images), -1).astype(float)
    places = np.indices(images.shape[2:]).reshape(2, -1)
    centres = ink @ places.T / ink.sum(axis=1, keepdims=True)
    return centres, np.array([np.cov(places, aweights=weights) for weights in ink])


@pytest.fixture(scope="module")
def bars(digits):
    images = np.zeros((100, 1, 28, 28), np.uint8)
    images[:, :, 6:22, 13:15] = 255
    return like(digits, images)


def test_a_shift_goes_each_images_own_way_and_blurs_nothing(bars):
    images = probed(Probe(shift=3), bars, bars).images
    moves = moments(images)[0] - 13.5
    assert np.abs(np.hypot(*moves.T) - 3).max() < 0.75
    assert len(np.unique(np.sign(moves), axis=0)) == 8
    assert set(np.unique(images)) == {0, 255}


def test_a_rotation_goes_either_way_and_combines_with_a_scale(bars):
    _, spreads = moments(probed(Probe(rotate=30, scale=0.5), bars, bars).images)
    angles = np.degrees(np.arctan2(2 * spreads[:, 0, 1], spreads[:, 0, 0] - spreads[:, 1, 1]) / 2)
    np.testing.assert_allclose(np.abs(angles), 30, atol=2)
    assert 30 < (angles > 0).sum() < 70
    length = np.sqrt(12 * np.linalg.eigvalsh(spreads)[:, 1])
    np.testing.assert_allclose(length, 8, atol=0.6)


def test_noise_flips_its_share_of_pixels_the_same_way_however_many_images_are_asked_for(digits):
    images, clean = probed(Probe(noise=0.1), digits, digits).images, digits.test.images
    flipped = images != clean
    assert flipped.mean() == pytest.approx(0.1, abs=0.002)
    np.testing.assert_equal(images[flipped], 255 - clean[flipped])
    np.testing.assert_equal(probed(Probe(noise=0.1), digits, digits, 5).images, images[:5])


def test_another_data_set_gets_our_size_polarity_place_and_class_numbers(digits):
    clean = digits.test.images[:200]
    large = np.pad(clean.repeat(3, axis=2).repeat(3, axis=3), ((0, 0), (0, 0), (0, 30), (9, 0)))
    other = like(digits, 255 - large, digits.classes[::-1])
    fitted = probed(Probe(dataset="other"), digits, other)
    assert np.abs(fitted.images.astype(int) - clean).mean() < 0.4 * clean.mean()
    np.testing.assert_equal(fitted.labels, 9 - digits.test.labels[:200])
    with pytest.raises(InputError, match='has the class "a"'):
        probed(Probe(dataset="other"), digits, like(digits, clean, tuple("abcdefghij")))


def test_no_unused_image_is_trained_or_validated_on(digits):
    seen = set()
    for split_seed, size in ((0, 900), (1, 500)):
        recipe = make_recipe("lenet5", train_size=size, validation=0.2, split_seed=split_seed)
        data = prepare(digits, recipe)
        images = np.concatenate([data.train.images, data.validation.images])[:, :, 2:-2, 2:-2]
        seen |= {image.tobytes() for image in images}
    unused = unused_examples(digits, ((0, 900), (1, 500)))
    assert seen.isdisjoint(image.tobytes() for image in digits.train.images[unused])
    assert len(seen) + len(unused) == 4000


def test_label_noise_spoils_its_share_of_training_labels_and_no_others(digits):
    def prepared(**settings):
        return prepare(digits, make_recipe("net2", train_size=1000, validation=0.2, **settings))

    clean, some, more = (prepared(label_noise=share) for share in (0, 0.1, 0.5))
    spoilt = some.train.labels != clean.train.labels
    assert (spoilt.sum(), (more.train.labels != clean.train.labels).sum()) == (80, 400)
    np.testing.assert_equal(more.train.labels[spoilt], some.train.labels[spoilt])
    assert len(set((more.train.labels - clean.train.labels) % 10)) == 10
    np.testing.assert_equal(more.validation.labels, clean.validation.labels)
    np.testing.assert_equal(more.test.labels, clean.test.labels)
