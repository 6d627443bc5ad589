import errno
from pathlib import Path

import pytest

from lenet_bench.results import report_folder
from lenet_bench.results.report_folder import CONTENTS, Contents, records_used

SAME = Contents("file", "question", "variants", ["a", "b"])


def publish(folder, files, listed=SAME):
    return report_folder.publish(folder, files, listed)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != CONTENTS)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


@pytest.fixture
def report(tmp_path):
    publish(tmp_path / "report", edition(1))
    return tmp_path / "report"


def edition(number):
    return {name: bytes([number]) for name in ("a.csv", f"figures/{number}.png", "index.html")}


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()])
def test_a_failure_while_writing_leaves_the_old_report_whole(tmp_path, monkeypatch, failure):
    publish(tmp_path / "report", edition(1))
    write = Path.write_bytes

    def fail_at_the_last(path, data):
        write(path, data)
        if path.name == "index.html":
            raise failure

    monkeypatch.setattr(Path, "write_bytes", fail_at_the_last)
    with pytest.raises(type(failure)):
        publish(tmp_path / "report", edition(2))

    assert contents(tmp_path / "report") == edition(1)


def test_a_full_disk_names_the_reports_file(tmp_path, monkeypatch):
    def fail(path, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail)
    with pytest.raises(OSError, match="No space") as failure:
        publish(tmp_path, edition(1))

    assert failure.value.filename == str(tmp_path / "a.csv")


def test_a_file_that_windows_holds_open_is_named_and_the_old_report_stays(tmp_path, monkeypatch):
    publish(tmp_path, edition(1))
    move, held = Path.replace, tmp_path / "index.html"

    def as_on_windows(path, target):
        if held in (path, target):
            raise PermissionError(errno.EACCES, "Access is denied")
        return move(path, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(PermissionError, match=r"open in another program.*index\.html"):
        publish(tmp_path, edition(2))
    assert contents(tmp_path) == edition(1)

    publish(tmp_path, edition(1) | {"a.csv": b"new"})
    assert (tmp_path / "a.csv").read_bytes() == b"new"


def test_what_a_killed_rendering_left_is_cleared(tmp_path):
    (tmp_path / "report/.lenet-bench-staging/figures").mkdir(parents=True)
    (tmp_path / "report/.lenet-bench-staging/figures/9.png").write_bytes(b"half")

    publish(tmp_path / "report", edition(1))

    assert contents(tmp_path / "report") == edition(1)


def test_files_of_ours_are_replaced_or_deleted_and_nothing_is_moved(report):
    assert publish(report, edition(2)) is None
    assert contents(report) == edition(2)


def test_an_edited_or_added_file_stays_unless_it_is_in_the_way_and_then_moves(report, capsys):
    staying = {"figures/1.png": b"retouched", "figures/thesis.pdf": b"mine", "notes.md": b"mine"}
    moving = {"a.csv": b"edited", "figures/2.png": b"mine", "index.html/page": b"mine"}
    (report / "index.html").unlink()
    write(report, staying | moving)

    aside = publish(report, edition(2))

    assert (contents(report), contents(aside)) == (edition(2) | staying, moving)
    assert f"(a.csv, figures/2.png, index.html) to {aside}" in capsys.readouterr().err
    write(report, {"a.csv": b"edited again"})
    assert contents(publish(report, edition(2))) == {"a.csv": b"edited again"}
    assert contents(aside) == moving


def test_in_a_folder_with_no_list_only_what_would_be_overwritten_moves_and_only_once(tmp_path):
    report, others = tmp_path / "report", {"figures/thesis.pdf": b"mine"}
    write(report, others | {"a.csv": b"mine"})
    assert contents(publish(report, edition(1))) == {"a.csv": b"mine"}
    assert publish(report, edition(2)) is None
    assert contents(report) == edition(2) | others


@pytest.mark.parametrize(
    ("origin", "question", "variants", "records", "moves"),
    [
        ("file", "question", "variants", ["a", "b", "c"], False),
        ("file", "edited", "edited", ["c"], False),
        ("file", "edited", "variants", ["a", "b"], False),
        ("file", "edited", "variants", ["a"], True),
        ("renamed", "question", "variants", ["a", "b"], False),
        ("file", "question", "variants", ["a"], True),
        ("other", "other", "variants", ["a", "b"], True),
    ],
)
def test_a_report_moves_whole_for_another_study_or_one_of_fewer_runs(
    report, origin, question, variants, records, moves
):
    write(report, {"notes.md": b"mine"})
    aside = publish(report, edition(2), Contents(origin, question, variants, records))
    assert contents(report) == edition(2) | {"notes.md": b"mine"}
    assert bool(aside) == moves
    if aside:
        assert (contents(aside), records_used(aside)) == (edition(1), {"a", "b"})


def test_a_list_that_names_a_file_outside_its_folder_deletes_nothing(report):
    write(report.parent, {"thesis.tex": bytes([1])})
    listing = report / CONTENTS
    listing.write_text(listing.read_text().replace("figures/1.png", "../thesis.tex"))
    publish(report, edition(2))
    assert (report.parent / "thesis.tex").exists()
