"""Damaged files give a usable data set or a clean error, and nothing else."""

import gzip
from contextlib import suppress
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image
from scipy.io import savemat

from lenet_bench.data.own.arrays import from_arrays
from lenet_bench.data.photos import images_in_photo
from lenet_bench.data.prepare import prepare
from lenet_bench.data.profile import Profile
from lenet_bench.errors import InputError
from lenet_bench.recipes.presets import make_recipe
from tests.data.files import csv_rows, csv_text, idx_bytes, load, sample

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

X, Y = sample(9, 3)
ROUNDS = settings(max_examples=40)
PIECES = [*(bytes([c]) for c in b'\0\xff\n",; -.9e('), b"", b"nan", b"1e99", b"9" * 12, b"\xff" * 4]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 999), st.integers(0, 4), st.sampled_from(PIECES) | st.binary(max_size=4)
    ),
    min_size=1,
    max_size=4,
)


def edited(content, edits):
    for share, length, piece in edits:
        at = share * len(content) // 1000
        content = content[:at] + piece + content[at + (length or len(piece)) :]
    return content


def written(write):
    stream = BytesIO()
    write(stream)
    return stream.getvalue()


def check_usable(dataset):
    splits = prepare(dataset, make_recipe("lenet5-modern", deslant=True))
    assert Profile(**dataset.profile).height == dataset.shape[1]
    for part in (splits.train, splits.test):
        assert part.images.shape == (len(part), dataset.shape[0], 32, 32) and len(part)
        assert 0 <= part.labels.min() <= part.labels.max() < len(dataset.classes)


FILES = {
    "named.csv": csv_text(csv_rows(X, Y)).encode(),
    "bare.csv": csv_text(csv_rows(X, Y)[1:]).encode(),
    "packed.csv.gz": gzip.compress(csv_text(csv_rows(X, Y)).encode(), mtime=0),
    "own.mat": written(lambda stream: savemat(stream, {"x": X, "y": Y}, do_compression=True)),
    "own.npz": written(lambda stream: np.savez_compressed(stream, x=X, y=Y)),
    "images-idx3-ubyte": idx_bytes(X),
}


@pytest.mark.parametrize("name", FILES)
@ROUNDS
@given(edits=EDITS)
def test_a_damaged_data_file_is_read_or_refused(tmp_path, name, edits):
    (tmp_path / "labels-idx1-ubyte").write_bytes(idx_bytes(Y))
    (tmp_path / name).write_bytes(edited(FILES[name], edits))
    with suppress(InputError):
        check_usable(load(tmp_path if "idx" in name else tmp_path / name))


@ROUNDS
@given(edits=EDITS)
def test_a_damaged_array_in_a_sound_archive_is_read_or_refused(tmp_path, edits):
    with ZipFile(tmp_path / "own.npz", "w") as archive:
        archive.writestr("x.npy", edited(written(lambda stream: np.save(stream, X)), edits))
        archive.writestr("y.npy", written(lambda stream: np.save(stream, Y)))
    with suppress(InputError):
        check_usable(load(tmp_path / "own.npz"))


def any_array(*leading):
    shapes = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)
    kinds = st.sampled_from(["u1", "i1", ">u2", "i8", "f2", "f8", "?", "U2", "S2", "c8", "M8[s]"])
    return arrays.arrays(kinds, shapes.map(lambda shape: (*leading, *shape)))


@settings(ROUNDS, max_examples=3 * ROUNDS.max_examples)
@given(
    images=st.just(X) | any_array(9) | any_array(),
    labels=st.just(Y) | any_array(9) | any_array(),
    extra=st.dictionaries(
        st.sampled_from(["classes", "x_test", "y_test"]), any_array(), max_size=2
    ),
)
def test_arbitrary_arrays_are_read_or_refused(images, labels, extra):
    with suppress(InputError):
        check_usable(from_arrays("own", {"images": images, "labels": labels, **extra}))


DIGIT = Profile(1, 28, 28, 4, 0, 20, 255, 2.3, True, 14, 14)


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "bmp", "tiff", "webp", "ppm"])
@settings(ROUNDS, max_examples=ROUNDS.max_examples // 3)
@given(edits=EDITS)
def test_a_damaged_picture_is_read_or_refused(tmp_path, kind, edits):
    content = written(lambda stream: Image.fromarray(np.pad(X[0], 2)).save(stream, kind))
    (tmp_path / "picture").write_bytes(edited(content, edits))
    with suppress(InputError):
        assert images_in_photo(tmp_path / "picture", DIGIT).shape[1:] == (1, 28, 28)


@ROUNDS
@given(
    pixels=arrays.arrays("u1", st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(2, 4))),
    zoom=st.tuples(*[st.sampled_from([1, 3, 30])] * 2),
)
def test_any_small_pattern_at_any_size_is_read_or_refused(tmp_path, pixels, zoom):
    Image.fromarray(pixels.repeat(zoom[0], 0).repeat(zoom[1], 1)).save(tmp_path / "picture.png")
    with suppress(InputError):
        assert images_in_photo(tmp_path / "picture.png", DIGIT).shape[1:] == (1, 28, 28)
