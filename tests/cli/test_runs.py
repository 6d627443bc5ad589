import shutil
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from lenet_bench.cli import app
from lenet_bench.results.store import Store
from tests.cli.workspaces import stored
from tests.commands import invoke
from tests.released.workspace import unpack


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


def pruned(workspace):
    before = stored(workspace)
    invoke("runs", "--prune", "--yes", cwd=workspace)
    return before.keys() - stored(workspace).keys()


def test_a_report_counts_though_it_is_moved_linked_or_its_tables_are_gone(littered, tmp_path):
    elsewhere = shutil.move(littered / "reports/small", tmp_path / "paper")
    (littered / "reports/kept").mkdir()
    (littered / "reports/kept/small").symlink_to(elsewhere)
    (littered / "reports/kept/circle").symlink_to(littered / "reports")
    (elsewhere / "runs.csv").unlink()
    assert pruned(littered) == {"a" * 16}

    elsewhere.rename(tmp_path / "unplugged")
    refused = invoke("runs", "--prune", "--yes", cwd=littered, status=2)
    assert "kept/small cannot be opened" in refused.stderr and len(stored(littered)) == 9


def test_only_records_as_we_wrote_them_are_deleted(littered):
    store = Store(littered)
    store.put(replace(store.get("a" * 16), id="c" * 16), {}, {})
    own = ["2026122916103700/checkpoint.pt", f"{'a' * 16}/notes.txt", f"{'c' * 16}/weights.npz"]
    own = [store.folder / name for name in own]
    for path in own:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    store.put(store.get("a" * 16), {}, {})  # as under --force
    assert pruned(littered) == {"a" * 16}
    assert [path.read_text() for path in own] == ["mine"] * 3


def test_tables_that_are_not_ours_or_were_saved_by_a_spreadsheet_change_nothing(tmp_path):
    old = unpack(tmp_path / "old")
    for table in old.glob("reports/*/*.csv"):
        table.write_bytes(table.read_bytes().replace(b",", b";"))
    (old / "reports/other").mkdir()
    (old / "reports/other/runs.csv").write_text("athlete,time\nA,9.58\n")
    assert "other" not in invoke("runs", cwd=old).stdout
    assert pruned(old) == set()
