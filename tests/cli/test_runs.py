import shutil
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from lenet_bench.cli import app
from lenet_bench.results.store import Store
from tests.cli.workspaces import stored
from tests.commands import invoke


@pytest.fixture
def littered(finished):
    """With a record of no report, and an evaluation of one that a report uses."""
    store = Store(finished)
    record = store.get(min(stored(finished)))
    store.put(replace(record, id="a" * 16), {}, {})
    store.put(replace(record, id="b" * 16, kind="evaluation", parents=(record.id,)), {}, {})
    return finished


def test_it_lists_each_reports_records_with_their_size(littered):
    lines = invoke("runs", cwd=littered).stdout.splitlines()
    folders = [littered / "runs" / run for run in stored(littered) if run != "a" * 16]
    size = sum(file.stat().st_size for folder in folders for file in folder.iterdir())
    assert lines[1].split() == f"small {size / 1e6:.1f} MB 8 networks, 1 evaluation".split()
    assert lines[2].startswith("(in no report)")
    listed = invoke("runs", "small", cwd=littered).stdout.splitlines()[1:]
    assert {line.split()[0] for line in listed} == {folder.name for folder in folders}


@pytest.mark.parametrize(("answer", "gone"), [("y\n", {"a" * 16}), ("n\n", set()), ("", set())])
def test_pruning_says_what_and_asks_and_deletes_only_what_no_report_uses(littered, answer, gone):
    before = stored(littered)
    result = CliRunner().invoke(app, ["runs", "--prune", "--out", str(littered)], input=answer)
    assert result.stdout.index("a" * 16) < result.stdout.index("Delete them?")
    assert before.keys() - stored(littered).keys() == gone


def test_a_report_that_was_moved_counts_and_one_that_cannot_be_read_stops_pruning(littered):
    moved = shutil.move(littered / "reports/small", littered / "reports/kept/small")
    assert "Deleted 1 record" in invoke("runs", "--prune", "--yes", cwd=littered).stdout
    listing = moved / "runs.csv"
    listing.write_bytes(listing.read_bytes().replace(b",", b";"))
    assert "run_id" in invoke("runs", "--prune", "--yes", cwd=littered, status=2).stderr
    assert len(stored(littered)) == 9
