"""Every form of data says where each image came from, and which subject it shows."""

import shutil
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import savemat

from lenet_bench.data import cache
from lenet_bench.data.prepare import prepare
from lenet_bench.errors import InputError
from lenet_bench.recipes.recipe import Recipe
from tests.data.files import csv_rows, csv_text, load, sample

X, Y = sample(40)
Y = np.sort(Y)  # so that loading shuffles them
WHO = np.array([f"p{at // 4}" for at in range(40)])


def save_pictures(folder, names):
    for name, image in zip(names, X, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / name)
    return names


def folders(top):
    return top, save_pictures(top, [f"{Y[at]}/{WHO[at]}/{at}.png" for at in range(40)])


def archive(top):
    names = folders(top / "wrapped" / "scans")[1]
    shutil.make_archive(top / "scans", "zip", top / "wrapped")
    return top / "scans.zip", [f"scans/{name}" for name in names]


def listed(top, header=("file", "diagnosis", "Patient ID"), labels=Y):
    names = save_pictures(top, [f"images/{at}.png" for at in range(40)])
    rows = [[f"{at}.png", str(labels[at]), *[WHO[at]] * (len(header) - 2)] for at in range(40)]
    (top / "labels.csv").write_text(csv_text([header, *rows]))
    return top, names


def table(top):
    rows = [[*row, who] for row, who in zip(csv_rows(X, Y), ["writer", *WHO], strict=True)]
    (top / "rows.csv").write_text(csv_text(rows))
    return top / "rows.csv", [f"rows.csv:{line}" for line in range(2, 42)]


def npz(top):
    np.savez(top / "all.npz", images=X, labels=Y, subject_ids=WHO)
    return top / "all.npz", [f"images[{at}]" for at in range(40)]


def npy(top):
    for name, values in (("images", X), ("labels", Y), ("patient_id", WHO)):
        np.save(top / f"{name}.npy", values)
    return top / "images.npy", [f"images.npy[{at}]" for at in range(40)]


def mat(top):
    savemat(top / "all.mat", {"X": X, "y": Y, "person": WHO.astype(object)})
    return top / "all.mat", [f"X[{at}]" for at in range(40)]


def parquet(top, cells=None):
    frame = pd.DataFrame({"image": cells or list(X.reshape(40, -1)), "label": Y, "group": WHO})
    frame[:25].to_parquet(top / "a.parquet")
    frame[25:].to_parquet(top / "b.parquet")
    return top, [f"{file}.parquet[{at}]" for file, n in (("a", 25), ("b", 15)) for at in range(n)]


def encoded_parquet(top):
    def encoded(image):
        Image.fromarray(image).save(file := BytesIO(), "PNG")
        return {"bytes": file.getvalue()}

    return parquet(top, list(map(encoded, X)))


@pytest.mark.parametrize(
    "write", [folders, archive, listed, table, npz, npy, mat, parquet, encoded_parquet]
)
def test_sources_and_subjects_survive_the_cache_and_every_split(tmp_path, monkeypatch, write):
    monkeypatch.setattr(cache, "_SMALLEST_WORTH_KEEPING", 1)
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "cache")
    (tmp_path / "data").mkdir()
    path, sources = write(tmp_path / "data")
    group_by = "folders" if write in (folders, archive) else "auto"
    recipe = Recipe(architecture="mlp", group_by=group_by, validation=0.25, fold=2)
    for dataset in (load(path), load(path)):
        data, seen = prepare(dataset, recipe), []
        for part in (data.train, data.validation, data.test):
            rows = [sources.index(source) for source in part.sources]
            assert np.array_equal(part.images[:, 0], X[rows])
            seen += set(WHO[rows])
        assert sorted(seen) == sorted(set(WHO))


def test_any_column_can_group_and_a_blank_is_no_value(tmp_path):
    sites = ["", "N/A", "Oslo", "oslo\0", "7", "07", "Lima", "7.0"] * 5
    rows = [[*row, site] for row, site in zip(csv_rows(X, Y), ["Site", *sites], strict=True)]
    (tmp_path / "rows.csv").write_text(csv_text(rows))
    data = prepare(load(tmp_path / "rows.csv"), Recipe(group_by="Site"))
    sizes = np.bincount([*data.train.groups, *data.test.groups])
    assert sorted(sizes) == [1] * 10 + [5, 10, 15]


def test_subjects_that_cannot_be_read_are_named(tmp_path):
    np.savez(tmp_path / "all.npz", images=X, labels=Y, patients=WHO.astype(object))
    assert "patients cannot keep each subject's images" in load(tmp_path / "all.npz").notes[-1]


@pytest.mark.parametrize("given", ["", "labels.csv"])
def test_a_list_of_65_columns_is_refused_by_its_limit(tmp_path, given):
    header = ["file", "label", *(f"note{at}" for at in range(63))]
    listed(tmp_path, header[:64])
    assert load(tmp_path / given).classes == ("0", "1", "2")
    listed(tmp_path, header)
    with pytest.raises(InputError, match=r"labels\.csv has 65 columns; the limit .* is 64"):
        load(tmp_path / given)


@pytest.mark.parametrize(
    ("labels", "fault"), [([1] * 40, "and has 1"), (range(40), "one image a class")]
)
def test_a_refusal_of_a_lists_classes_names_the_list(tmp_path, labels, fault):
    listed(tmp_path, labels=labels)
    with pytest.raises(InputError, match=rf"labels\.csv: .*{fault}"):
        load(tmp_path)
