"""Pictures whose classes are in a table."""

import numpy as np
import pytest
from PIL import Image

from lenet_bench.errors import SettingError
from tests.data.files import csv_text, load, pairs, pairs_of, sample, write_folders

X, Y = sample(12)
NAMES = np.array(["cat", "dog", "sea lion"])[Y]
PARTS = ["train"] * 9 + ["test"] * 3
APART = [f"{part}/{at}.png" for at, part in enumerate(PARTS)]
TOGETHER = [f"images/{at}.png" for at in range(12)]
REPEATING = [f"{part}/{at % 9}.png" for at, part in enumerate(PARTS)]


def table(header, row, rows=range(12), delimiter=","):
    cells = [row.format(n=at, path=APART[at], label=NAMES[at], part=PARTS[at]) for at in rows]
    return csv_text([line.split(",") for line in [header] * bool(header) + cells], delimiter)


@pytest.fixture
def read(tmp_path):
    def written(pictures, tables, given=""):
        for name, image in zip(pictures, X, strict=True):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(tmp_path / name)
        for name, text in tables.items():
            (tmp_path / name).write_text(text)
        return load(tmp_path / given)

    return written


PLAIN = table("filename,label", "{n}.png,{label}")
LISTED_AS = {
    "names": (APART, {"labels.csv": PLAIN, "README.txt": "Twelve pictures"}),
    "paths, label first": (APART, {"x.csv": table("animal,path", "{label},./{path}")}),
    "paths of another machine": (APART, {"x.csv": table("a,b", "C:\\data\\{n}.PNG,{label}")}),
    "no header": (APART, {"x.tsv": table("", "{path},{label}", delimiter="\t")}),
    "a title": (
        APART,
        {"x.csv": "Labels; March\n\n" + table("f,label,by", "{path},{label},me", delimiter=";")},
    ),
    "ids": (APART, {"x.csv": table("id,label", "{n},{label}")}),
    "row numbers": (APART, {"x.csv": table(",file,kind", "{n},{n}.png,{label}")}),
    "a column of parts": (TOGETHER, {"x.csv": table("file,kind,split", "{n}.png,{label},{part}")}),
    "a list for each part": (
        TOGETHER,
        {
            "train.csv": table("file,label", "{n}.png,{label}", range(9)),
            "test.csv": table("file,label", "{n}.png,{label}", range(9, 12)),
        },
    ),
    "a list in each part, with the same names": (
        REPEATING,
        {
            "train/metadata.csv": table("file_name,label", "{n}.png,{label}", range(9)),
            "test/metadata.csv": table("file_name,label", "{n}.png,{label}", range(3)),
        },
    ),
}


@pytest.mark.parametrize("form", LISTED_AS)
def test_a_list_gives_the_classes_and_the_split_is_kept(read, form):
    dataset = read(*LISTED_AS[form])
    assert pairs(dataset, "train") == pairs_of(X[:9], NAMES[:9])
    assert pairs(dataset, "test") == pairs_of(X[9:], NAMES[9:])


def test_a_competitions_test_pictures_are_left_out_and_its_sample_answers_ignored(read):
    tables = {
        "train.csv": table("id,label", "{n},{label}", range(9)),
        "test.csv": table("id", "{n}", range(9, 12)),
        "sample_submission.csv": table("id,label", "{n},cat", range(9, 12)),
    }
    dataset = read(APART, tables)
    assert pairs(dataset) == pairs_of(X[:9], NAMES[:9])
    assert "want of a label: 3 pictures" in dataset.notes[1]


def test_class_folders_prevail_unless_the_list_itself_is_given(tmp_path):
    write_folders(tmp_path, X, Y)
    (tmp_path / "other.csv").write_text(table("file,label", "{n:03}.png,{label}"))
    assert pairs(load(tmp_path)) == pairs_of(X, Y)
    assert "to take them from other.csv" in load(tmp_path).notes[0]
    assert pairs(load(tmp_path / "other.csv")) == pairs_of(X, NAMES)


@pytest.mark.parametrize(
    ("pictures", "text", "message"),
    [
        (APART, "", "has the parts test and train, but no classes; labels.csv needs a column"),
        (APART, "file,label\n", "labels.csv needs a column"),
        (APART, table("file", "{path}"), "labels.csv needs a column"),
        (APART, table("file,label", "{path},"), "labels.csv needs a column"),
        (APART, PLAIN + "99.png,cat\n", 'csv:14: the row names "99.png", which is not in'),
        (APART, PLAIN + "0.png,dog\n", 'csv:14: the row lists 0.png again: "cat" .*"dog"'),
        (APART, PLAIN.replace("3.png,cat", "3.png,"), "csv:5: the row has no label"),
        (APART, PLAIN.replace("sea lion", "sea, lion", 1), "csv:4: the row has more cells"),
        (APART, PLAIN.replace("3.png,", '3.png,"'), "csv:5: a quotation mark is never closed"),
        (APART, table("f,a,b", "{path},{label},x"), "which column holds the classes"),
        (REPEATING, PLAIN, "may be .*test/0.png or .*train/0.png; give its folder too"),
        (TOGETHER, table("f,y,set", "{n}.png,{label},A"), 'the part "A", not train'),
        (TOGETHER, table("f,y", "other{n}.png,{label}"), "needs a column of the pictures' names"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_list_that_does_not_fit_its_pictures_is_refused(read, pictures, text, message):
    with pytest.raises(SettingError, match=message):
        read(pictures, {"labels.csv": text})


def test_parts_without_a_list_are_told_how_to_give_classes(read):
    with pytest.raises(SettingError, match="no classes; put each class in a folder"):
        read(APART, {"sample_submission.csv": PLAIN})
