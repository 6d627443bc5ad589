import pytest

from lenet_bench.processes import command_line


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("linux", r"run 'my work\a' 'R&D' 'hidden=8,8;' lr=0.1"),
        ("win32", r'run "my work\a" "R&D" "hidden=8,8;" lr=0.1'),
    ],
)
def test_a_printed_command_is_quoted_for_this_systems_shell(monkeypatch, platform, expected):
    monkeypatch.setattr("sys.platform", platform)
    assert command_line(["run", r"my work\a", "R&D", "hidden=8,8;", "lr=0.1"]) == expected
