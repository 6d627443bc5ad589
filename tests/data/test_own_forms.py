"""One data set in each form that it is published in."""

import bz2
import gzip
import pickle
import shutil
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import savemat

from lenet_bench.data import limits
from lenet_bench.errors import SettingError
from tests.data.files import (
    csv_rows,
    csv_text,
    idx_bytes,
    load,
    pairs,
    pairs_of,
    sample,
    write_folders,
)

X, Y = sample(12)
X[:, 1, 1] = 255
PARTS = {"train": (X[:9], Y[:9]), "test": (X[9:], Y[9:])}
(A, B), (C, D) = PARTS.values()


def stored(save, *arguments, **named):
    save(stream := BytesIO(), *arguments, **named)
    return stream.getvalue()


def each_part(files):
    return {k.format(part): make(*PARTS[part]) for part in PARTS for k, make in files.items()}


def text(x, y):
    return csv_text(csv_rows(x, y)[1:], " ").encode()


def wide(x, y):
    return pd.DataFrame(x.reshape(len(x), -1)).add_prefix("pixel").assign(label=y).to_parquet()


def encoded(x, y):
    images = [{"bytes": stored(Image.fromarray(i).save, "png"), "path": None} for i in x]
    return pd.DataFrame({"image": images, "label": y}).to_parquet()


def pictures(name, change=lambda image: image, kind="png"):
    return {
        name.format(part, y, at): stored(Image.fromarray(change(x)).save, kind)
        for part in PARTS
        for at, (x, y) in enumerate(zip(*PARTS[part], strict=True))
    }


def idx(images, labels, change=lambda x: x):
    return each_part({images: lambda x, _: idx_bytes(change(x)), labels: lambda _, y: idx_bytes(y)})


def emnist(split):
    names = (f"emnist-{split}-{{}}-{kind}-ubyte" for kind in ("images-idx3", "labels-idx1"))
    return idx(*names, lambda x: x.swapaxes(1, 2))


def npy(images, labels):
    return each_part(
        {images: lambda x, _: stored(np.save, x), labels: lambda _, y: stored(np.save, y)}
    )


def columnwise(x, y):
    return {"images": x.reshape(len(x), -1, order="F"), "labels": y}


def twelve_bit(x):
    return 16 * x.astype("u2")


# The first file is given as the data set if its form says so, and else their folder.
FORMS = {
    "file: unnamed as Keras gives them": lambda: {"a.npz": stored(np.savez, A, B, C, D)},
    "file: unnamed as scikit-learn does": lambda: {"a.npz": stored(np.savez, A, C, B, D)},
    "file: names run together": lambda: {
        "a.npz": stored(np.savez, Xtrain=A, ytrain=B, testx=C, testy=D)
    },
    "file: 12 bits": lambda: {"a.npz": stored(np.savez, twelve_bit(A), B, twelve_bit(C), D)},
    "an .npz for each part": lambda: each_part({"{}.npz": lambda x, y: stored(np.savez, x, y)}),
    "an .npz for each array": lambda: each_part(
        {
            "k-{}-imgs.npz": lambda x, _: stored(np.savez, x),
            "k-{}-labels.npz": lambda _, y: stored(np.savez, y),
        }
    ),
    ".npy": lambda: npy("x_{}.npy", "y_{}.npy"),
    ".npy in folders": lambda: npy("data/{}/images.npy", "data/{}/labels.npy"),
    "file: one of the .npy": lambda: npy("X_{}.npy", "y_{}.npy") | {"old_x.npy": b""},
    "IDX in a folder each": lambda: idx(
        "{0}-images-idx3-ubyte/{0}-images.idx3-ubyte", "{0}-labels-idx1-ubyte/{0}-labels.idx1-ubyte"
    ),
    "EMNIST": lambda: emnist("letters"),
    "file: one of EMNIST's": lambda: emnist("digits") | dict.fromkeys(emnist("mnist"), b""),
    "EMNIST as CSV": lambda: each_part(
        {"emnist-digits-{}.csv": lambda x, y: text(x.swapaxes(1, 2), y)}
    ),
    "file: EMNIST for MATLAB": lambda: {
        "emnist-digits.mat": stored(savemat, {"dataset": {p: columnwise(*PARTS[p]) for p in PARTS}})
    },
    ".mat, counting last": lambda: each_part(
        {"{}_6x6.mat": lambda x, y: stored(savemat, {"X": x.transpose(1, 2, 0), "y": y[:, None]})}
    ),
    "zip.train.gz": lambda: each_part({"zip.{}.gz": lambda x, y: gzip.compress(text(x, y))}),
    ".tra and .tes": lambda: {"o.tra": text(A, B), "o.tes": text(C, D), "o.names": b"About"},
    "tables in folders": lambda: each_part(
        {"{}/all.csv.bz2": lambda x, y: bz2.compress(text(x, y))}
    ),
    "Parquet of pixels": lambda: each_part({"{}.parquet": wide}),
    "Parquet of arrays": lambda: each_part(
        {"{}.parquet": lambda x, y: pd.DataFrame({"img": x.tolist(), "digit": y}).to_parquet()}
    ),
    "Parquet of pictures, in shards": lambda: {
        "data/train-00000-of-00002.parquet": encoded(A[:4], B[:4]),
        "data/train-00001-of-00002.parquet": encoded(A[4:], B[4:]),
        "data/test-00000-of-00001.parquet": encoded(C, D),
    },
    "doubled folders": lambda: pictures("{0}/{0}/{1}/{2}.png"),
    "wrapped folders": lambda: pictures("all/seg_{0}/images/{1}/{2}.png"),
    "12-bit pictures": lambda: pictures("{}/{}/{}.png", twelve_bit),
    "10-bit floats": lambda: pictures("{}/{}/{}.tif", lambda x: 4 * x.astype("f4"), "tiff"),
}


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def check(dataset):
    assert (pairs(dataset, "train"), pairs(dataset, "test")) == (pairs_of(A, B), pairs_of(C, D))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_images_in_the_same_parts(tmp_path, form):
    written(tmp_path, files := FORMS[form]())
    check(load(tmp_path / next(iter(files)) if form.startswith("file") else tmp_path))


@pytest.mark.parametrize("kind", ["zip", "gztar"])
@pytest.mark.parametrize("form", ["doubled folders", "EMNIST", ".tra and .tes"])
def test_an_archive_is_read_as_the_folder_in_it(tmp_path, form, kind):
    written(tmp_path / "own", FORMS[form]())
    check(load(tmp_path / shutil.make_archive(tmp_path / "packed", kind, tmp_path, "own")))


def test_a_dark_picture_stays_dark_among_deep_ones(tmp_path):
    images = 257 * X.astype("u2")
    images[0] = 200
    assert pairs(load(write_folders(tmp_path, images, Y))) == pairs_of([0 * X[0] + 1, *X[1:]], Y)


def test_a_table_given_alone_points_out_the_test_table_beside_it(tmp_path):
    dataset = load(written(tmp_path, FORMS["zip.train.gz"]()) / "zip.train.gz")
    assert pairs(dataset) == pairs_of(A, B) and "zip.test.gz is not used" in dataset.notes[-1]


@pytest.mark.parametrize(
    ("key", "note"), [("held", "nor labels: held."), ("x_test", "x_test has no labels")]
)
def test_an_array_that_is_not_used_is_named(tmp_path, key, note):
    np.savez(tmp_path / "a.npz", x=A, y=B, **{key: C})
    assert note in load(tmp_path / "a.npz").notes[0]


def test_the_lines_that_come_with_a_refused_pickle_convert_it(tmp_path, monkeypatch):
    monkeypatch.chdir(
        written(tmp_path, {"m.pkl.gz": gzip.compress(pickle.dumps([(A, B), (C, D)]))})
    )
    with pytest.raises(SettingError, match="is a pickle") as refusal:
        load(tmp_path / "m.pkl.gz")
    exec("\n".join(line.strip() for line in str(refusal.value).splitlines()[1:]), {})
    check(load(tmp_path / "data.npz"))


def zipped(files):
    with ZipFile(stream := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npz", stored(np.savez, A, B, C, D, C, D), "6 arrays with no names"),
        ("a.npz", stored(np.savez, A, B, C), "3 arrays with no names"),
        ("x.npy", stored(np.save, A), "no labels for its train part"),
        ("batch_1", pickle.dumps({}), "is a pickle"),
        ("a.pt", b"PK", r"torch\.load"),
        ("a.xlsx", b"PK", "save its sheet as CSV"),
        ("a.h5", b"\x89HDF\r\n\x1a\n\0", "is in no format that can be read"),
        ("a.mat", b"MATLAB 7.3 MAT-file".ljust(125, b"\0") + b"\2IM", "save it with '-v7'"),
        ("a.parquet", b"PAR1", "a.parquet cannot be read"),
        ("a.zip", b"PK", "a.zip cannot be read"),
        ("a.zip", zipped({"a/1.png": b"", "b/2.png": b""}), r"a\.zip/a/1\.png is not a PNG"),
        ("a.zip", zipped({"a.csv": bytes(10_001)}), "more than the limit of 10,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(
    tmp_path, monkeypatch, name, content, message
):
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    with pytest.raises(SettingError, match=message):
        load(written(tmp_path, {name: content}) / name)
