import numpy as np
import pytest
import torch
from scipy.ndimage import affine_transform, gaussian_filter, map_coordinates, shift

from lenet_bench.data.distortions import distort
from lenet_bench.engines.torch import distortions as on_device
from lenet_bench.randomness import noise

KEY = 4_000_000_007
AUGMENTS = ["flip", "shift", "affine", "elastic", "cutout", "flip + shift + affine + cutout"]


def speckle(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)


def draws(example, count):
    return (noise(KEY, example, np.arange(count)) + 0.5) / 2**23 - 1


def test_a_shift_moves_whole_pixels_and_brings_in_background():
    images = speckle(20, 1, 16, 16)
    for example, result in enumerate(distort(images, np.arange(20), "shift", 1, KEY)):
        dx, dy = np.rint(1.5 * draws(example, 2))
        assert np.array_equal(result[0], shift(images[example, 0], (-dy, -dx), order=0))


@pytest.mark.parametrize("strength", [1, 2])
def test_every_shift_up_to_the_strength_is_equally_likely(strength):
    dots = np.zeros((9000, 1, 9, 9), np.uint8)
    dots[:, :, 4, 4] = 1
    landed = distort(dots, np.arange(9000), "shift", strength, KEY).mean(axis=(0, 1))
    expected = np.pad(np.ones((2 * strength + 1,) * 2), 4 - strength)
    np.testing.assert_allclose(landed, expected / expected.sum(), rtol=0.2)


@pytest.mark.parametrize(("side", "pixels", "strength"), [(32, 2, 1), (16, 1, 1), (32, 2, 3)])
def test_affine_equals_scipys_transform(side, pixels, strength):
    images = speckle(10, 1, side, side)
    for example, result in enumerate(distort(images, np.arange(10), "affine", strength, KEY)):
        sizes = strength * np.array([pixels, pixels, 0.15, 0.1, 0.2])
        dx, dy, scale, squeeze, shear = sizes * draws(example, 5)
        matrix = np.array([[np.exp(scale - squeeze), 0], [shear, np.exp(scale + squeeze)]])
        middle = np.full(2, (side - 1) / 2)
        offset = middle - matrix @ middle + (dy, dx)
        image = images[example, 0].astype(float)
        expected = affine_transform(image, matrix, offset, order=1, mode="grid-constant")
        np.testing.assert_allclose(result[0], expected, atol=0.01)


def test_elastic_is_simards_sigma_4_and_alpha_34_in_his_plane():
    images = speckle(5, 1, 29, 29)
    for example, result in enumerate(distort(images, np.arange(5), "elastic", 1, KEY)):
        dx, dy = (
            34 * gaussian_filter(field, 4, mode="constant", truncate=8)
            for field in draws(example, 2 * 29 * 29).reshape(2, 29, 29)
        )
        y, x = np.mgrid[:29, :29]
        image = images[example, 0].astype(float)
        expected = map_coordinates(image, (y + dy, x + dx), order=1, mode="grid-constant")
        np.testing.assert_allclose(result[0], expected, atol=0.01)


def test_elastic_moves_the_same_share_of_a_plane_of_any_size():
    def moved(side):
        ramps = np.broadcast_to(np.arange(side, dtype=np.uint8), (2000, 1, side, side))
        centre = distort(ramps, np.arange(2000), "elastic", 1, KEY)[:, 0, side // 2, side // 2]
        return centre.std() / side

    # A blur divides the draws' deviation of 1/√3 by 2σ√π.
    expected = 34 / np.sqrt(3) / (2 * 4 * np.sqrt(np.pi)) / 29
    assert [moved(16), moved(29)] == pytest.approx([expected] * 2, rel=0.06)


def test_half_the_images_are_flipped_and_a_shift_then_draws_as_it_does_alone():
    images, examples = speckle(400, 1, 8, 8), np.arange(400)
    flipped = distort(images, examples, "flip", 1, KEY)
    mirrored = (flipped == images[..., ::-1]).all(axis=(1, 2, 3))
    assert 160 < mirrored.sum() < 240 and np.array_equal(flipped[~mirrored], images[~mirrored])
    both = distort(images, examples, "flip + shift", 1, KEY)
    assert np.array_equal(both, distort(flipped.astype(np.uint8), examples, "shift", 1, KEY))
    moved = (both[..., 0] == 0).all(axis=(1, 2))
    assert 0.3 < mirrored[moved].mean() < 0.7


@pytest.mark.parametrize(("strength", "side"), [(1, 8), (1.5, 12)])
def test_cutout_blanks_one_square_that_may_cross_the_edge(strength, side):
    blank = (
        distort(np.ones((200, 1, 32, 32), np.uint8), np.arange(200), "cutout", strength, KEY) == 0
    )
    heights, widths = (blank[:, 0].any(axis=axis).sum(axis=1) for axis in (2, 1))
    assert np.array_equal(blank.sum(axis=(1, 2, 3)), heights * widths)
    assert set(heights) == set(widths) == set(range(side // 2, side + 1))


@pytest.mark.parametrize("augment", AUGMENTS)
def test_a_distortion_depends_on_the_example_and_key_but_not_on_the_batch(augment):
    images = speckle(30, 1, 16, 16)
    together = distort(images, np.arange(30), augment, 1, KEY)
    assert np.array_equal(distort(images, np.array([7, 3]), augment, 1, KEY), together[[7, 3]])
    assert not np.array_equal(distort(images, np.arange(30), augment, 1, KEY + 1), together)


@pytest.mark.parametrize("augment", ["none", *AUGMENTS])
@pytest.mark.parametrize(
    ("shape", "strength"), [((1, 32, 32), 1), ((3, 12, 17), 0.7), ((1, 4, 4), 10), ((1, 1, 9), 1)]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_pytorch_distorts_each_run_of_a_stack_as_the_kernels_do(augment, shape, strength, dtype):
    images = speckle(12, *shape)
    examples, keys = np.array([[3, 11, 0], [5, 3, 3]]), [KEY, 17]
    batch = torch.tensor(images[examples], dtype=dtype)
    result = on_device.distort(batch, torch.tensor(examples), augment, strength, torch.tensor(keys))
    assert result.dtype == dtype
    for run, key in enumerate(keys):
        expected = distort(images, examples[run], augment, strength, key)
        np.testing.assert_allclose(result[run], expected, atol=0.02)


@pytest.mark.parametrize("augment", AUGMENTS)
def test_pytorch_distorts_without_reading_a_value_on_the_host(augment):
    batch = torch.empty((2, 3, 1, 16, 16), device="meta")
    examples = torch.empty((2, 3), dtype=torch.int64, device="meta")
    result = on_device.distort(batch, examples, augment, 1, examples[:, 0])
    assert (result.device.type, result.shape) == ("meta", batch.shape)
