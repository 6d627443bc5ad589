"""Whatever goes wrong, the next run gives an unbroken one's tables, each run once in MLflow."""

import json
import os
import random
import re
import resource
import shutil
import signal
import sqlite3
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

import psutil
import pytest

from tests.cli.workspaces import (
    LABELS,
    SEEDS,
    assert_mirrored,
    assert_same_tables,
    files,
    logged,
    runs_in_database,
    stored,
)
from tests.commands import finish, invoke, lenet_bench, start, wait_until

pytestmark = pytest.mark.usefixtures("no_figures")

RUN = ("run", "small.yaml", "--workers", 1)
RUNS = len(LABELS) * SEEDS


def assert_whole(workspace, unbroken):
    assert_same_tables(workspace, unbroken.folder)
    assert_mirrored(workspace)
    assert {path.name for path in (workspace / "runs").iterdir()} == stored(unbroken.folder).keys()


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def sql(workspace, statement):
    with closing(sqlite3.connect(workspace / "mlflow.db")) as database, database:
        database.execute(statement)


def test_kill_9_at_random_moments_leaves_no_process_and_loses_nothing(fresh, unbroken, tmp_path):
    (tmp_path / "tmp").mkdir()
    chance = random.Random(0)
    for stage in (lambda: stored(fresh), lambda: runs_in_database(fresh) > 2):
        process = start(*RUN, cwd=fresh, env={"TMPDIR": str(tmp_path / "tmp")})
        wait_until(stage, process)
        time.sleep(chance.uniform(0, 0.1))
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        finish(process, -signal.SIGKILL)
        wait_until(lambda: all(map(gone, children)))  # noqa: B023
    assert not list(tmp_path.glob("tmp/lenet-bench-*"))
    kept = stored(fresh)
    invoke(*RUN, cwd=fresh)
    assert kept.items() <= stored(fresh).items()
    assert_whole(fresh, unbroken)


def test_ctrl_c_gives_status_130_and_keeps_the_finished_runs(fresh):
    process = start(
        *RUN,
        *("--seeds", 500),
        cwd=fresh,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job's is not
    )
    wait_until(lambda: stored(fresh), process)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    result = finish(process, 130)
    assert result.stderr.endswith("the same command carries on from them.\n")
    assert "warning" not in result.stderr
    dry_run = invoke(*RUN, "--seeds", 500, "--dry-run", cwd=fresh)
    assert f"; {len(stored(fresh))} cached" in dry_run.stdout


def test_a_ctrl_c_that_arrives_in_a_finaliser_is_not_lost(fresh):
    (fresh / "unlucky.py").write_text(
        "import signal, time\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "class Unlucky:\n"
        "    def __del__(self):\n"
        "        raise KeyboardInterrupt\n"
        "Unlucky()\n"
        "for _ in range(500):\n"
        "    time.sleep(0.01)\n"
    )
    lenet_bench("describe", "net1", "--plugin", "unlucky.py", cwd=fresh, status=130)


def test_two_commands_at_once_both_finish_though_a_worker_is_killed(fresh, unbroken):
    first = start(*RUN, cwd=fresh)

    def kill_a_busy_worker():
        """During a run, a worker has the shared training images open."""
        for child in psutil.Process(first.pid).children():
            with suppress(psutil.Error):
                if any(file.path.endswith("/train") for file in child.open_files()):
                    child.kill()
                    return True
        return False

    wait_until(kill_a_busy_worker, first)
    assert "warning" not in invoke(*RUN, cwd=fresh).stderr
    (warning,) = re.findall("warning: .*", finish(first).stderr)
    assert "a worker died" in warning
    assert_whole(fresh, unbroken)


def test_a_full_disk_stops_with_a_message_and_leaves_no_half_record(fresh, unbroken):
    """A limit on a file's size stands in for the disk: only the first variant's records fit."""
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (500_000, 500_000))
    result = lenet_bench(*RUN, cwd=fresh, status=1, preexec_fn=limit)
    assert re.search(r"error: .*/runs/\w+: File too large. Finished runs are kept", result.stderr)
    assert len(stored(fresh)) == len(list((fresh / "runs").iterdir())) == 1
    assert "(1 cached)" in invoke(*RUN, cwd=fresh).stderr
    assert_whole(fresh, unbroken)


def test_truncated_records_are_trained_again_and_replace_their_mirrors(finished, unbroken):
    before, mirrors = stored(finished), {run.info.run_id for run in logged(finished)[1]}
    damaged = sorted(before)[:2]
    for run_id, name in zip(damaged, ("record.json", "weights.npz"), strict=True):
        os.truncate(finished / "runs" / run_id / name, 500)
    assert "warning: 2 damaged records" in invoke(*RUN, cwd=finished).stderr
    assert {run_id for run_id, text in stored(finished).items() - before.items()} == set(damaged)
    replaced = [run for run in logged(finished)[1] if run.info.run_id not in mirrors]
    assert sorted(run.data.tags["run_id"] for run in replaced) == damaged
    assert_whole(finished, unbroken)

    # Deleting an experiment and restoring it revives even the runs that were replaced.
    sql(finished, "UPDATE experiments SET lifecycle_stage = 'deleted' WHERE name = 'small'")
    sql(finished, "UPDATE runs SET lifecycle_stage = 'deleted'")
    assert "training" not in invoke(*RUN, cwd=finished).stderr
    assert_whole(finished, unbroken)


def test_a_moved_workspace_with_an_odd_path_keeps_its_runs_and_artifacts(finished, unbroken):
    moved = finished.rename(finished.with_name("мои 実験 50%20?#"))
    sql(
        moved, "UPDATE runs SET status = 'RUNNING' WHERE name LIKE '%seed 1'"
    )  # as a kill leaves it
    before = files(unbroken.folder)
    result = invoke("run", moved / "small.yaml", "--out", moved, cwd=moved.parent)
    assert not re.search("training|warning", result.stderr)
    assert result.stdout.endswith(f"lenet-bench ui --out '{moved}'\n")
    assert_whole(moved, unbroken)
    for run in logged(moved)[1]:
        assert Path(unquote(urlsplit(run.info.artifact_uri).path)).is_relative_to(moved)
    (page,) = moved.glob("mlruns/*/*/artifacts/report/index.html")
    assert page.read_bytes() == (moved / "reports/small/index.html").read_bytes()
    assert files(unbroken.folder) == before


def test_runs_merged_from_two_machines_and_a_deleted_database_cost_no_training(finished, unbroken):
    other = finished.with_name("other machine")
    invoke(*RUN, "--seeds", 2, "--out", other, "--no-tracking", cwd=finished)
    for run_id in sorted(stored(other))[1:]:  # which leaves one run that both have
        shutil.rmtree(finished / "runs" / run_id)
    shutil.copytree(other / "runs", finished / "runs", dirs_exist_ok=True)
    (finished / "mlflow.db").unlink()
    assert "training" not in invoke(*RUN, cwd=finished).stderr
    assert_whole(finished, unbroken)


@pytest.mark.parametrize("command", ["run", "run --force", "run --dry-run", "report"])
def test_a_record_of_a_newer_format_is_refused_by_name_and_left_untouched(finished, command):
    run_id, text = min(stored(finished).items())
    newer = json.dumps(json.loads(text) | {"format": 2})
    (finished / "runs" / run_id / "record.json").write_text(newer)
    before = files(finished / "runs")
    result = invoke(*command.split(), "small.yaml", cwd=finished, status=2)
    assert f"{run_id} is a record of format 2" in result.stderr
    assert files(finished / "runs") == before
