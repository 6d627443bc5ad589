"""Sound files give their own images. Damaged ones give a usable data set or a clean error."""

import gzip
from contextlib import nullcontext, suppress
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pytest
from hypothesis import example, given, settings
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
from tests.data.files import csv_rows, csv_text, idx_bytes, load, pairs, pairs_of, sample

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


def may_be_refused(damaged):
    return suppress(InputError) if damaged else nullcontext()


def check_read(read, damaged):
    """What is not damaged must give `X` and `Y`."""
    with may_be_refused(damaged):
        check_usable(dataset := read())
        assert damaged or pairs(dataset) == pairs_of(X, Y)


WRITERS = {
    "named.csv": lambda x, y: csv_text(csv_rows(x, y)).encode(),
    "bare.csv": lambda x, y: csv_text(csv_rows(x, y)[1:]).encode(),
    "packed.csv.gz": lambda x, y: gzip.compress(csv_text(csv_rows(x, y)).encode(), mtime=0),
    "own.mat": lambda x, y: written(lambda to: savemat(to, {"x": x, "y": y}, do_compression=True)),
    "own.npz": lambda x, y: written(lambda to: np.savez_compressed(to, x=x, y=y)),
    "images-idx3-ubyte": lambda x, _: idx_bytes(x),
}
FILES = {name: write(X, Y) for name, write in WRITERS.items()}


def load_file(folder, name, content, labels):
    (folder / "labels-idx1-ubyte").write_bytes(idx_bytes(labels))
    (folder / name).write_bytes(content)
    return load(folder if "idx" in name else folder / name)


@pytest.mark.parametrize("name", WRITERS)
@settings(ROUNDS, max_examples=ROUNDS.max_examples // 2)
@given(
    images=st.integers(2, 9).flatmap(lambda side: arrays.arrays("u1", (12, side, side))),
    labels=st.permutations([0, 1, 2] * 4).map(np.array),
)
def test_any_sound_data_file_gives_its_own_images_and_labels(tmp_path, name, images, labels):
    images[:, 0, 0] = images[:, -1, -1] = 0  # so that neither corner can be the label
    images[0, 0, 1] = 255  # so that no pixel is rescaled
    dataset = load_file(tmp_path, name, WRITERS[name](images, labels), labels)
    assert pairs(dataset) == pairs_of(images, labels)


@pytest.mark.parametrize("name", FILES)
@ROUNDS
@given(edits=EDITS)
@example(edits=[])
def test_a_data_file_is_read_and_only_a_damaged_one_may_be_refused(tmp_path, name, edits):
    content = edited(FILES[name], edits)
    check_read(lambda: load_file(tmp_path, name, content, Y), damaged=content != FILES[name])


@ROUNDS
@given(edits=EDITS)
@example(edits=[])
def test_an_array_in_an_archive_is_read_and_only_a_damaged_one_may_be_refused(tmp_path, edits):
    with ZipFile(tmp_path / "own.npz", "w") as archive:
        archive.writestr("x.npy", edited(written(lambda stream: np.save(stream, X)), edits))
        archive.writestr("y.npy", written(lambda stream: np.save(stream, Y)))
    check_read(lambda: load(tmp_path / "own.npz"), damaged=bool(edits))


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
@example(images=X, labels=Y, extra={})
def test_sound_arrays_are_read_and_arbitrary_ones_read_or_refused(images, labels, extra):
    given = {"images": images, "labels": labels, **extra}
    sound = images is X and labels is Y and not extra
    check_read(lambda: from_arrays("own", given), damaged=not sound)


DIGIT = Profile(1, 28, 28, 4, 0, 20, 255, 2.3, True, 14, 14)
L_SHAPE = np.zeros((9, 9, 3), np.uint8)
L_SHAPE[2:7, 3] = L_SHAPE[6, 3:6] = 255


def check_picture(path, is_the_l):
    with may_be_refused(not is_the_l):
        images = images_in_photo(path, DIGIT)
        assert images.shape[1:] == (1, 28, 28)
    if is_the_l:
        (ink,) = images[:, 0] > 127
        box = ink[np.ix_(ink.any(axis=1), ink.any(axis=0))]
        expected = L_SHAPE[2:7, 3:6, 0].repeat(4, 0).repeat(4, 1) > 0  # scaled to 20 pixels
        assert box.shape == expected.shape and (box == expected).mean() > 0.95


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "bmp", "tiff", "webp", "ppm"])
@settings(ROUNDS, max_examples=ROUNDS.max_examples // 3)
@given(edits=EDITS)
@example(edits=[])
def test_a_picture_is_read_and_only_a_damaged_one_may_be_refused(tmp_path, kind, edits):
    picture = Image.fromarray(L_SHAPE[:, :, 0].repeat(4, 0).repeat(4, 1))
    content = written(lambda stream: picture.save(stream, kind))
    (tmp_path / "picture").write_bytes(edited(content, edits))
    check_picture(tmp_path / "picture", is_the_l=not edits)


@ROUNDS
@given(
    pixels=arrays.arrays("u1", st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(2, 4))),
    zoom=st.tuples(*[st.sampled_from([1, 3, 30])] * 2),
)
@example(pixels=L_SHAPE, zoom=(3, 3))
@example(pixels=L_SHAPE, zoom=(30, 30))
def test_a_mark_is_read_at_any_size_and_any_other_pattern_read_or_refused(tmp_path, pixels, zoom):
    Image.fromarray(pixels.repeat(zoom[0], 0).repeat(zoom[1], 1)).save(tmp_path / "picture.png")
    check_picture(tmp_path / "picture.png", is_the_l=pixels is L_SHAPE)
