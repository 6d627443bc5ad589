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
