import errno
from pathlib import Path

import pandas as pd
import pytest

from lenet_bench.reports.files import csv_bytes, publish


def contents(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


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
    (tmp_path / "report/.staging/figures").mkdir(parents=True)
    (tmp_path / "report/.staging/figures/9.png").write_bytes(b"half")

    publish(tmp_path / "report", edition(1))

    assert contents(tmp_path / "report") == edition(1)


def test_formulas_get_an_apostrophe_and_numbers_do_not():
    table = pd.DataFrame({"label": ["=1", "+ relu", "-x", "@a", "-1", "a=b", None], "x": -0.5})

    lines = csv_bytes(table).decode().splitlines()

    labels = ["'=1", "'+ relu", "'-x", "'@a", "-1", "a=b", ""]
    assert lines == ["label,x", *(f"{label},-0.5" for label in labels)]
