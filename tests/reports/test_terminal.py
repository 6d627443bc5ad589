from io import StringIO

import pytest
from rich.console import Console

from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.terminal import print_report
from lenet_bench.studies.command import Command
from tests.analysis.made_up import by_label, tabulated
from tests.reports.reported import AWKWARD


@pytest.fixture(scope="module")
def study():
    make, variants = by_label({label: 9 - i for i, label in enumerate(AWKWARD)})
    return tabulated(make, question="\x1b[31mRed?", variants=variants, seeds=3)


def printed(study, **options):
    stream = StringIO()
    console = Console(file=stream, width=80, color_system=None, **options)
    print_report(Findings(*study), console, Command("study.yaml"))
    return stream.getvalue()


def test_piped_each_variant_is_one_plain_line_with_its_run_id(study):
    output = printed(study, force_terminal=False)

    for label in AWKWARD:
        run = study[1].runs.query("variant == @label").iloc[0]["run_id"]
        assert any(line.startswith(label) and run[:8] in line for line in output.splitlines())
    assert "\x1b" not in output


def test_the_next_step_is_the_last_line_and_is_never_folded():
    make, variants = by_label({"a": 3, "b": 3})
    command = Command(f"{'a-long-folder/' * 8}study.yaml")
    stream = StringIO()
    console = Console(file=stream, width=80, color_system=None, force_terminal=True)

    print_report(Findings(*tabulated(make, variants=variants, seeds=1)), console, command)

    assert stream.getvalue().splitlines()[-1].strip() == f"{command} --seeds auto"


def test_a_narrow_terminal_folds_labels_and_keeps_numbers_whole(study):
    output = printed(study, force_terminal=True)

    assert max(map(len, output.splitlines())) <= 80
    for row in study[1].comparisons.itertuples():
        assert f"{row.wide_low:+.2f} to {row.wide_high:+.2f}" in output
