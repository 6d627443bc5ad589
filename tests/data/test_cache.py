import numpy as np
import pytest

from lenet_bench.data import cache
from lenet_bench.data.dataset import Dataset
from lenet_bench.data.splits import Examples


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads a large file's first byte through the cache, and counts the parses."""
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "cache")
    file = tmp_path / "data"

    def parse():
        read.parses += 1
        part = Examples(np.full((1, 1, 2, 2), file.read_bytes()[0], np.uint8), np.array([0]))
        return Dataset("data", ("a", "b"), part, part, notes=("A note.",))

    def read(byte):
        file.write_bytes(bytes([byte]) * 300_000)
        dataset = cache.cached("data", file, [file], parse)
        assert (dataset.classes, dataset.notes) == (("a", "b"), ("A note.",))
        return dataset.test.images.max(), read.parses

    read.parses = 0
    return read


def test_a_file_is_parsed_again_only_when_its_content_changes(read, tmp_path):
    assert [read(1), read(1), read(2), read(2)] == [(1, 1), (1, 1), (2, 2), (2, 2)]
    assert len(list((tmp_path / "cache" / "parsed").iterdir())) == 1


@pytest.mark.parametrize("kept", [0, 3, 200, -30])
def test_a_damaged_entry_is_made_again(read, tmp_path, kept):
    read(1)
    (entry,) = (tmp_path / "cache" / "parsed").iterdir()
    entry.write_bytes(entry.read_bytes()[:kept])
    assert [read(1), read(1)] == [(1, 2), (1, 2)]


def test_a_cache_that_cannot_be_written_costs_only_time(read, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    assert [read(1), read(1)] == [(1, 1), (1, 2)]
