import numpy as np

from lenet_bench.data.shifted import shifted_digits
from lenet_bench.data.sources import DataOptions, load_dataset


def test_the_stand_in_is_120_binary_drawings_at_four_offsets_split_32_to_16_in_each_class():
    data = shifted_digits(load_dataset("mnist-5k", DataOptions()))
    assert np.bincount(data.train.labels).tolist() == [32] * 10
    assert np.bincount(data.test.labels).tolist() == [16] * 10
    images = np.concatenate([data.train.images, data.test.images])[:, 0]
    assert images.shape == (480, 16, 16)
    assert set(np.unique(images)) == {0, 255}
    flush_left = [np.roll(image, -image.any(axis=0).argmax(), axis=1) for image in images]
    assert np.unique(flush_left, axis=0, return_counts=True)[1].tolist() == [4] * 120
