"""No command loses a file or a run of the user's."""

import subprocess

import pytest

from lenet_bench import load_study
from tests.cli.workspaces import SEEDS, STUDY, files, stored, table
from tests.commands import COMMAND, invoke
from tests.released.workspace import unpack

pytestmark = pytest.mark.usefixtures("no_figures")

RUN = ("run", "small.yaml", "--no-tracking")


def assert_nothing_to_prune(workspace):
    assert "no unused record" in invoke("runs", "--prune", "--yes", cwd=workspace).stdout


def test_a_rerun_keeps_an_added_figure_and_an_edited_table_and_says_where(finished):
    report = finished / "reports/small"
    for name in ("figures/thesis-fig3.pdf", "summary.csv", "methods.tex"):
        (report / name).write_text("mine")
    said = invoke(*RUN, cwd=finished).stderr
    assert f"(summary.csv) to {report}-old-1" in said
    kept = ("small/figures/thesis-fig3.pdf", "small/methods.tex", "small-old-1/summary.csv")
    assert [(finished / "reports" / name).read_text() for name in kept] == ["mine"] * 3
    assert "moved" not in invoke(*RUN, cwd=finished).stderr


def test_a_report_of_release_1_1_is_kept_aside_once(tmp_path):
    old = unpack(tmp_path / "old")
    before = (old / "reports/module/runs.csv").read_bytes()
    for command, study in (("report", "module.yaml"), ("run", "reports/module/study.yaml")):
        printed = invoke(command, study, "--seeds", 2, "--no-tracking", cwd=old).stdout
        assert "reports/module/index.html" in printed
    assert (old / "reports/module-old-1/runs.csv").read_bytes() == before
    assert not (old / "reports/module-old-2").exists()
    assert len(load_study("module-old-1", old).runs) == 4


def test_another_study_of_the_same_name_moves_the_report_and_its_runs_stay_in_use(finished):
    (finished / "b").mkdir()
    (finished / "b/small.yaml").write_text(STUDY.replace("epochs: 3", "epochs: 1"))
    first = set(table(finished).run_id.astype(str))
    said = invoke("run", "b/small.yaml", "--seeds", 1, "--no-tracking", cwd=finished).stderr
    assert "another study" in said and "small-old-1" in said
    assert_nothing_to_prune(finished)
    invoke("report", "small-old-1", "--no-tracking", cwd=finished)
    assert set(table(finished, study="small-old-1").run_id.astype(str)) == first
    assert len(table(finished)) == 2


def test_an_edit_replaces_the_studys_report_even_after_it_was_reported_by_name(finished):
    study = (finished / "small.yaml").rename(finished / "elsewhere")
    invoke("report", "small", "--no-tracking", cwd=finished)
    study.rename(finished / "small.yaml").write_text(STUDY.replace("Is <b>more</b>", "Is less"))
    invoke(*RUN, cwd=finished)
    assert [path.name for path in (finished / "reports").iterdir()] == ["small"]


@pytest.mark.parametrize("by_name", [True, False])
def test_a_report_on_fewer_seeds_gets_a_folder_of_its_own(finished, by_name):
    if by_name:
        (finished / "small.yaml").unlink()
    before = files(finished / "reports/small")
    printed = invoke("report", "small", "--seeds", 2, "--no-tracking", cwd=finished).stdout
    assert "reports/small-seeds-2/index.html" in printed
    assert list(table(finished, "summary", "small-seeds-2").n) == [2, 2]
    assert files(finished / "reports/small") == before
    assert_nothing_to_prune(finished)


def test_a_run_on_fewer_seeds_moves_the_fuller_report(finished):
    invoke(*RUN, "--seeds", 2, cwd=finished)
    assert list(table(finished, "summary", "small-old-1").n) == [SEEDS, SEEDS]
    assert_nothing_to_prune(finished)


def test_the_next_step_of_a_report_in_another_workspace_runs_on_its_own_data(tmp_path):
    work = unpack(tmp_path / "work")
    before = stored(work)
    printed = invoke("report", "module", "--out", "work", "--no-tracking", cwd=tmp_path).stdout
    (step,) = (line.split() for line in printed.splitlines() if line.startswith("  lenet-bench"))
    invoke(*step[1:], cwd=tmp_path)
    assert len(stored(work)) == len(before) + 2 * 3
    assert list(table(work, "summary", "module").n) == [5, 5]


def test_output_that_nobody_reads_does_not_stop_a_study(fresh):
    (fresh / "talk.py").write_text(
        "from lenet_bench import register\n"
        'register("schedule", "talkative")(lambda progress: print(progress) or 1)\n'
    )
    (fresh / "small.yaml").write_text(f"{STUDY}plugins: [talk.py]")
    words = (*RUN, "--seeds", "1", "--set", "schedule=talkative", "--name", "small")
    process = subprocess.Popen(
        [*COMMAND, *words], cwd=fresh, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    process.stdout.close()
    assert process.wait(600) == 0
    assert list(table(fresh).status) == ["finished"] * 2


def test_new_keeps_another_schema(tmp_path):
    (tmp_path / "study.schema.json").write_text("mine")
    assert "study.schema-old-1.json" in invoke("new", "one", cwd=tmp_path).stderr
    assert (tmp_path / "study.schema-old-1.json").read_text() == "mine"
    assert not invoke("new", "two", cwd=tmp_path).stderr
