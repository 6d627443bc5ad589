import gzip

import numpy as np
import pytest

from lenet_bench.data import limits
from lenet_bench.errors import SettingError
from tests.data.files import csv_rows, csv_text, load, pairs, pairs_of, sample

X, Y = sample()
ROWS = csv_rows(X, Y)
HEADER, BODY = ROWS[0], ROWS[1:]
CLEAN = csv_text(ROWS)
FRACTIONS = csv_rows((X / 255).round(5), Y)


@pytest.fixture
def read(tmp_path):
    def saved(content, name="digits.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(tmp_path / name)

    return saved


SAVED_AS = {
    "Kaggle's": CLEAN,
    "CRLF and a BOM": "\ufeff" + csv_text(ROWS, end="\r\n"),
    "CR": csv_text(ROWS, end="\r"),
    "semicolons": "sep=;\n" + csv_text(ROWS, ";"),
    "tabs": csv_text(ROWS, "\t"),
    "spaces": csv_text(BODY, " ", " \n"),
    "padding": csv_text([[f"{cell:>30} " for cell in row] for row in ROWS]),
    "quotes": csv_text([[f'"{cell}"' for cell in row] for row in ROWS]),
    "empty rows and cells": csv_text(ROWS, end=",,\n,,,\n\n"),
    "a title": "Digits, March\n\n" + CLEAN,
    "a repeated header": csv_text([*ROWS[:9], HEADER, *ROWS[9:]]),
    "two files with a BOM, joined": "\ufeff"
    + csv_text(ROWS[:9])
    + "\ufeff"
    + csv_text([HEADER, *ROWS[9:]]),
    "a remark over two lines": csv_text([[*HEADER, "note"], *([*row, '"a\nb"'] for row in BODY)]),
    "no last line end": CLEAN.rstrip(),
    "an index": csv_text([[str(at - 1) if at else "", *row] for at, row in enumerate(ROWS)]),
    "an id and remarks": csv_text([["Id", *HEADER, "note"], *(["7", *row, ""] for row in BODY)]),
    "columns reversed": csv_text([row[::-1] for row in ROWS]),
    "other names": csv_text([["Ziffer", *(f"{y}x{x}" for y in range(6) for x in range(6))], *BODY]),
    "numbered columns": csv_text([["LABEL", *map(str, range(36))], *BODY]),
    "all columns numbered": csv_text([list(map(str, range(37))), *BODY]),
    "no header": csv_text(BODY),
    "no header, label last": csv_text([[*row[1:], row[0]] for row in BODY]),
    "numpy.savetxt": csv_text([[f"{float(cell):.18e}" for cell in row] for row in BODY]),
    "exponents": csv_text([[f"{cell}E+00" for cell in row] for row in BODY]),
    "a long title": "Digits, from, the, survey, of, March\nBy, us\n" + CLEAN,
    "full-width digits": CLEAN.replace("1", "１"),
    "fractions": csv_text(FRACTIONS),
    "decimal commas": csv_text(FRACTIONS, ";").replace(".", ","),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_is_read_the_same_however_it_was_saved(read, form):
    assert pairs(read(SAVED_AS[form])) == pairs_of(X, Y)


def test_a_gzipped_table_is_read(read):
    assert pairs(read(gzip.compress(CLEAN.encode()), "digits.CSV.gz")) == pairs_of(X, Y)


@pytest.mark.parametrize("skipped", [0, 1])
def test_labels_may_be_names(read, skipped):
    names = np.array(["y", "=1+1", "é"])[Y]
    assert pairs(read(csv_text(csv_rows(X, names)[skipped:]))) == pairs_of(X, names)


def test_rgb_rows_hold_one_pixel_after_another(read):
    planes = np.stack([X, X // 2, X // 3], axis=1)
    assert pairs(read(csv_text(csv_rows(planes.transpose(0, 2, 3, 1), Y)))) == pairs_of(planes, Y)


def test_a_folder_with_a_training_and_a_test_table_keeps_them_apart(tmp_path):
    (tmp_path / "mnist_train.csv").write_text(csv_text(ROWS[:22]))
    (tmp_path / "mnist_test.csv").write_text(csv_text([HEADER, *ROWS[22:]]))
    assert pairs(load(tmp_path), "test") == pairs_of(X[21:], Y[21:])


def test_a_competitions_unlabelled_test_table_is_left_out_with_a_note(tmp_path):
    (tmp_path / "train.csv").write_text(CLEAN)
    (tmp_path / "test.csv").write_text(csv_text([row[1:] for row in ROWS]))
    (tmp_path / "sample_submission.csv").write_text("ImageId,Label\n1,0\n")
    dataset = load(tmp_path)
    assert pairs(dataset) == pairs_of(X, Y)
    assert "test.csv has no labels, so it is left out." in dataset.notes


def with_line_5(*cells):
    return csv_text([*ROWS[:4], cells, *ROWS[5:]])


def test_a_mistyped_label_is_pointed_out(read):
    names = ["cta", *np.array(["cat", "dog", "ant"])[Y[1:]]]
    assert 'only one training image of "cta"' in read(csv_text(csv_rows(X, names))).notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_line_5(*ROWS[4][:-1]), "csv:5: the row has 36 cells, not 37"),
        (with_line_5(*ROWS[4], "0"), "csv:5: the row has 38 cells, not 37"),
        (with_line_5(*ROWS[4][:-1], "1O"), 'csv:5: "1O" is not a pixel value'),
        (with_line_5(*ROWS[4][:-1], "nan"), 'csv:5: "nan" is not a pixel value'),
        (with_line_5(*ROWS[4][:-2], "", "0"), "csv:5: a pixel's cell is empty"),
        (with_line_5(*ROWS[4][:-1], "256"), "csv:5: the row has a pixel of 256"),
        (with_line_5(*ROWS[4][:-1], "-1"), "csv:5: the row has a pixel of -1"),
        (with_line_5("l", *ROWS[4][1:]), 'csv:5: the row has the label "l", where the others'),
        (csv_text(csv_rows(X, [*Y[2:], "N/A", "N/A"])), 'csv:30: the row has the label "N/A"'),
        (csv_text(csv_rows(X, ["Cat.", *["cat", "a"] * 14, "A"])), '2: .*"Cat.", where others'),
        (with_line_5("", *ROWS[4][1:]), "csv:5: the row has no label"),
        (with_line_5('"0', *ROWS[4][1:]), "csv:5: a quotation mark is never closed"),
        (csv_text([BODY[0][:3], *BODY[1:]]), "csv:1 has 2 pixels an image"),
        (csv_text([row[1:] for row in ROWS]), "no label column"),
        (csv_text([row[:-1] for row in ROWS]), "35 pixels an image"),
        (csv_text([[*row[:-1], row[0]] for row in BODY]), "its first or its last column"),
        (csv_text([HEADER]), "a header and no images"),
        ("", "no row with a label and pixels"),
        (CLEAN.encode("utf-16"), "save it as CSV UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_broken_table_is_refused_with_its_line(read, content, message):
    with pytest.raises(SettingError, match=message):
        read(content)


def test_an_archive_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    with pytest.raises(SettingError, match="more than the limit of 1,000 bytes"):
        read(gzip.compress(b"0," * 501), "endless.csv.gz")
