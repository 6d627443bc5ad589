import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest

from lenet_bench.errors import InputError
from lenet_bench.results.record import Record
from lenet_bench.results.store import Store

RECORD = Record(
    id="0123456789abcdef",
    kind="network",
    status="diverged",
    seed=3,
    settings={"lr": 0.1, "hidden": [300], "dataset": "цифры"},
    method=None,
    parents=(),
    metrics={"test_error": 0.1 + 0.2, "test_loss": math.nan, "parameters": np.int64(7)},
    curves=[{"epoch": 1, "running_loss": math.inf, "test_loss": np.float32(0.5)}],
    provenance={"engine": "native"},
    classes=("a", "b"),
    input_shape=(1, 2, 2),
    error=None,
    numerics=1,
)
ARRAYS = {"test_scores": np.arange(6, dtype=np.float32).reshape(3, 2)}
WEIGHTS = {"C1.weight": np.ones((2, 2), np.float32)}
FILES = ("record.json", "arrays.npz", "weights.npz")


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    store.put(RECORD, ARRAYS, WEIGHTS)
    return store


def test_a_record_comes_back_exactly_as_it_was_stored(store):
    record = store.get(RECORD.id)
    assert record.metrics["test_error"] == 0.1 + 0.2
    assert math.isnan(record.metrics["test_loss"])
    assert record.curves == [{"epoch": 1, "running_loss": math.inf, "test_loss": 0.5}]
    assert (record.settings, record.classes) == (RECORD.settings, ("a", "b"))
    np.testing.assert_equal(record.arrays(), ARRAYS)
    np.testing.assert_equal(record.weights(), WEIGHTS)


def test_a_record_is_three_files_and_its_json_is_standard_even_after_divergence(store):
    assert {path.name for path in store.folder.rglob("*")} == {RECORD.id, *FILES}
    json.loads((store.folder / RECORD.id / FILES[0]).read_text(), parse_constant=pytest.fail)


def test_a_record_gives_its_own_arrays_or_none(store):
    record = store.get(RECORD.id)
    assert record.arrays("test_labels") == {}
    store.put(RECORD, {"test_scores": np.zeros(1)}, WEIGHTS)
    with pytest.raises(InputError, match="another command has replaced"):
        record.arrays()


@pytest.mark.parametrize(("started", "usable"), [("10:01", True), ("09:59", False)])
def test_a_combination_of_release_1_is_usable_if_it_is_newer_than_its_parent(
    store, started, usable
):
    store.put(replace(RECORD, provenance={"ended": "10:00"}), {}, {})
    child = replace(RECORD, id="c" * 16, parents=(RECORD.id,), provenance={"started": started})
    store.put(child, {}, {})
    assert bool(store.usable(child.id)) == usable


def test_an_array_that_needs_pickle_is_not_stored_and_leaves_the_old_record(store):
    with pytest.raises(ValueError, match="pickle"):
        store.put(replace(RECORD, seed=4), {"x": np.array([{}])}, {})
    assert store.get(RECORD.id).seed == 3
    assert [path.name for path in store.folder.iterdir()] == [RECORD.id]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-20]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"e", b"a", 1)),
        lambda path: path.write_bytes(path.read_bytes().replace(b"3", b"4").replace(b"2", b"5")),
        lambda path: path.write_text("[]"),
    ],
    ids=["deleted", "emptied", "truncated", "a letter", "digits", "other json"],
)
def test_damage_to_any_file_is_noticed(store, name, damage):
    damage(store.folder / RECORD.id / name)
    assert store.get(RECORD.id) is None
    with pytest.raises(InputError, match=f"is damaged: {name}"):
        store.find("0123")


def test_git_turning_line_ends_into_crlf_is_no_damage(store):
    path = store.folder / RECORD.id / FILES[0]
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert store.get(RECORD.id).seed == 3


def test_a_record_under_another_runs_id_does_not_stand_in_for_it(store):
    shutil.copytree(store.folder / RECORD.id, store.folder / "ffff")
    assert store.get("ffff") is None


def test_a_newer_format_is_neither_read_nor_replaced(store):
    path = store.folder / RECORD.id / FILES[0]
    path.write_text('{"format": 2}')
    for use in (lambda: store.get(RECORD.id), lambda: store.put(RECORD, {}, {})):
        with pytest.raises(InputError, match=f"{RECORD.id} is a record of format 2"):
            use()
    assert path.read_text() == '{"format": 2}'


def test_a_failure_does_not_replace_a_result(store):
    store.put(replace(RECORD, status="failed", error="boom"), {}, {})
    assert store.get(RECORD.id).status == "diverged"


def test_the_slower_of_two_writers_can_take_the_record_of_the_faster(store):
    assert store.put(replace(RECORD, seed=4), {}, {}, keep=lambda old: True).seed == 3
    assert store.get(RECORD.id).seed == 3


def test_what_a_killed_writer_left_is_cleared_by_the_next(store):
    (store.folder / ".staging/new").mkdir(parents=True)
    (store.folder / ".staging/new/arrays.npz").write_bytes(b"PK")
    store.put(replace(RECORD, seed=4), ARRAYS, {})
    assert store.get(RECORD.id).seed == 4
    assert [path.name for path in store.folder.iterdir()] == [RECORD.id]


def test_a_prefix_finds_a_run_only_if_it_is_unique(store):
    store.put(replace(RECORD, id="012fffffffffffff"), {}, {})
    assert store.find(" 012F ").id == "012fffffffffffff"
    with pytest.raises(InputError, match='2 runs start with "012"'):
        store.find("012")
    for prefix in ("9", "*", "../runs/0123"):
        with pytest.raises(InputError, match="no run"):
            store.find(prefix)
