import json
import os
import pty
import re
import subprocess
from contextlib import suppress
from importlib.metadata import version
from operator import itemgetter
from statistics import mean, stdev

import numpy as np
import pytest

from lenet_bench.results.store import Store
from tests.cli.workspaces import (
    LABELS,
    SEEDS,
    assert_mirrored,
    client,
    files,
    logged,
    stored,
    table,
)
from tests.commands import COMMAND, invoke, lenet_bench
from tests.released.observed import missing_columns

RUNS = len(LABELS) * SEEDS
PLUGIN = """
from pathlib import Path
from lenet_bench import register

@register("activation")
def cli_softsign(x):
    return x / (1 + x.abs())

@register("init")
def cli_fragile(rng, shape, fan_in, fan_out):
    if Path("fault").exists():
        raise RuntimeError("out of luck")
    return rng.uniform(-0.1, 0.1, shape)
"""


def test_results_go_to_standard_output_and_end_with_where_to_look(unbroken):
    assert all(label in unbroken.stdout for label in LABELS)
    assert table(unbroken.folder, "comparisons").verdict[0] in unbroken.stdout
    assert unbroken.stdout.endswith("Report: reports/small/index.html\nMLflow: lenet-bench ui\n")


def test_the_report_has_every_released_column(unbroken):
    assert missing_columns("study", unbroken.folder / "reports/small") == {}


def test_piped_output_is_quiet_and_plain(unbroken):
    lines = [
        line for line in unbroken.stderr.splitlines() if not re.search("(?i)compil|wait", line)
    ]
    assert lines == [f"small: training {RUNS} runs"]
    assert "\x1b" not in unbroken.stdout


def test_records_and_reports_hold_no_path_of_this_machine(unbroken):
    """The study file was named by its absolute path."""
    written = files(unbroken.folder / "runs") | files(unbroken.folder / "reports")
    place = str(unbroken.folder.parent).encode()
    assert [path for path, content in written.items() if content and place in content] == []
    assert b"lenet-bench run small.yaml" in written[unbroken.folder / "reports/small/report.md"]


def test_mlflow_has_a_child_for_each_seed_with_params_curves_provenance_and_data(unbroken):
    assert_mirrored(unbroken.folder)
    run = logged(unbroken.folder)[1][0]
    record = Store(unbroken.folder).find(run.data.tags["run_id"])
    assert run.data.params.keys() == {*record.settings, "base", "seed"}
    assert (run.data.params["epochs"], run.data.params["seed"]) == ("3", str(record.seed))
    history = client(unbroken.folder).get_metric_history(run.info.run_id, "test_error")
    assert sorted((point.step, point.value) for point in history) == [
        (epoch, point["test_error"]) for epoch, point in enumerate(record.curves, 1)
    ]
    assert (run.data.tags["engine"], run.data.tags["version.numpy"]) == ("native", np.__version__)
    dataset = run.inputs.dataset_inputs[0].dataset
    assert (dataset.name, dataset.digest) == ("mnist-5k", record.provenance["fingerprint"])


def test_mlflow_has_a_parent_for_each_variant_with_mean_and_spread_and_the_report(unbroken):
    parents, _ = logged(unbroken.folder)
    for label, rows in table(unbroken.folder).groupby("variant"):
        metrics = parents[label].data.metrics
        assert metrics["test_error_mean"] == pytest.approx(mean(rows.test_error))
        assert metrics["test_error_sd"] == pytest.approx(stdev(rows.test_error))
    artifacts = client(unbroken.folder).list_artifacts(parents[LABELS[0]].info.run_id, "report")
    assert {"report/index.html", "report/runs.csv"} <= {artifact.path for artifact in artifacts}


def test_more_seeds_train_only_what_is_missing_and_duplicate_nothing(finished, no_figures):
    before, mirrored = stored(finished), {run.info.run_id for run in logged(finished)[1]}
    result = invoke("run", "small.yaml", "--seeds", SEEDS + 1, "--workers", 1, cwd=finished)
    assert f"training 2 runs ({RUNS} cached)" in result.stderr
    assert before.items() < stored(finished).items()
    assert_mirrored(finished)
    parents, children = logged(finished)
    assert mirrored < {run.info.run_id for run in children}
    assert parents[LABELS[0]].data.metrics["test_error_n"] == SEEDS + 1


def test_a_dry_run_counts_runs_and_cache_hits_and_writes_nothing(finished, fresh):
    for workspace, cached in ((finished, RUNS), (fresh, 0)):
        before = files(workspace)
        result = invoke("run", "small.yaml", "--seeds", 6, "--dry-run", cwd=workspace)
        assert result.stdout.startswith(
            f"small: 2 variants × 6 seeds = 12 runs; {cached} cached, {12 - cached} to train\n"
        )
        assert re.search(rf"{LABELS[0]} +6 +{cached // 2}\n", result.stdout)
        assert files(workspace) == before


def test_a_dry_run_needs_no_download(fresh):
    flags = ("--set", "dataset=mnist", "--data-dir", "empty", "--dry-run")
    result = invoke("run", "small.yaml", *flags, cwd=fresh)
    assert result.stdout.startswith("small-dataset-mnist: 2 variants")
    assert [path.name for path in fresh.iterdir()] == ["small.yaml"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--set epoch=2", 'did you mean "epochs"'),
        ("--seeds 0", "--seeds must be at least 1"),
        ("--workers 0", "--workers must be from 1"),
        ("--engine torhc", 'did you mean "torch"'),
        ("--engine native --device cuda", "runs on the CPU alone"),
        ("--device cuda:99", "cuda:99"),
        ("--workers 2 --scheduler tcp://127.0.0.1:9", "leave it out with --scheduler"),
        ("--no-tracking --log-models", "leave out --no-tracking"),
        ("--out small.yaml", "choose a workspace with --out"),
        ("--name ../up", "cannot be a folder"),
    ],
)
def test_bad_input_gets_one_message_and_status_2_before_anything_is_written(fresh, flags, message):
    result = invoke("run", "small.yaml", *flags.split(), cwd=fresh, status=2)
    assert re.fullmatch(rf"error: .*{re.escape(message)}.*\n", result.stderr)
    assert result.stdout == ""
    assert [path.name for path in fresh.iterdir()] == ["small.yaml"]


def test_a_crash_gives_status_1_spares_the_other_runs_and_is_retried(tmp_path, no_figures):
    (tmp_path / "ideas.py").write_text(PLUGIN)
    (tmp_path / "own.yaml").write_text(
        "plugins: [ideas.py]\nbase: net2\nset: {train_size: 100, epochs: 1}\nseeds: 1\n"
        "variants: {plain: {}, fragile: {init: cli_fragile}, soft: {activation: cli_softsign}}"
    )
    (tmp_path / "fault").touch()
    command = ("run", "own.yaml", "--no-tune", "--no-tracking", "--workers", 1)
    refused = invoke(*command, "--engine", "native", cwd=tmp_path, status=2)
    assert "no native kernel for activation: cli_softsign" in refused.stderr

    result = invoke(*command, cwd=tmp_path, status=1)
    assert "ideas.py:12: RuntimeError: out of luck" in result.stderr
    assert result.stderr.count("no native kernel") == 1
    runs = table(tmp_path, study="own")
    assert list(runs.status) == ["finished", "failed", "finished"]
    assert list(runs.engine) == ["native", "native", "torch"]

    (tmp_path / "fault").unlink()
    assert "training 1 run (2 cached)" in invoke(*command, cwd=tmp_path).stderr
    assert not (tmp_path / "mlflow.db").exists()


def test_a_search_is_logged_trial_by_trial_and_its_winner_as_a_model(tmp_path, no_figures):
    import mlflow
    import torch

    (tmp_path / "tuned.yaml").write_text(
        "base: net2\nset: {train_size: 1000, epochs: 2}\nseeds: 1\n"
        "search: {trials: 3, space: {lr: {low: 1e-4, high: 1e-2, log: true}}}"
    )
    invoke("run", "tuned.yaml", "--log-models", "--workers", 1, cwd=tmp_path)
    parents, children = logged(tmp_path, "tuned")
    trials = [run for run in children if run.data.tags["kind"] == "trial"]
    (winner,) = (run for run in children if run.data.tags["kind"] == "network")
    assert sorted(run.info.run_name for run in trials) == [
        f"base, trial {n}, seed 1000000" for n in range(3)
    ]
    best = min(
        trials, key=lambda run: itemgetter("validation_error", "validation_loss")(run.data.metrics)
    )
    assert winner.data.params["lr"] == best.data.params["lr"]
    assert parents["base, search"].data.tags["best.lr"] == best.data.params["lr"]
    assert not [name for run in trials for name in run.data.metrics if name.startswith("test")]

    from lenet_bench import load_model

    location = client(tmp_path).get_logged_model(winner.outputs.model_outputs[0].model_id)
    images = torch.rand(5, 1, 16, 16, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(
        mlflow.pytorch.load_model(location.artifact_location)(images),
        load_model(winner.data.tags["run_id"], out=tmp_path)(images),
    )
    result = invoke("run", "tuned.yaml", "--dry-run", cwd=tmp_path)
    assert "1 cached, 0 to train\nbefore them, a search of 3 trials; 3 cached" in result.stdout


def test_a_terminal_gets_a_live_bar_with_no_colour_if_asked_and_needs_no_mlflow(fresh):
    """MLflow and Optuna are shadowed by modules that cannot be imported."""
    for name in ("mlflow", "optuna"):
        (fresh / f"{name}.py").write_text(f"raise ImportError('no {name} here')")
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, "run", "small.yaml", "--seeds", "1", "--workers", "1"],
        cwd=fresh,
        env=os.environ | {"NO_COLOR": "1", "TERM": "xterm", "COLUMNS": "100"},
        stdout=terminal,
        stderr=terminal,
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as reader:  # noqa: PTH123
        while chunk := reader.read(4096):
            shown += chunk
    assert process.wait() == 0
    assert re.search(rb"\d of 2 runs, about 0:\d\d:\d\d left", shown)
    assert not re.search(rb"\x1b\[(\d+;)*(3|4|9|10)\d[;m]", shown)
    assert b"no mlflow here" in shown
    assert b"MLflow: lenet-bench ui" not in shown
    assert [json.loads(text)["status"] for text in stored(fresh).values()] == ["finished"] * 2


@pytest.mark.parametrize("arguments", ["--help", "run --help", "list", "--version"])
def test_looking_around_imports_no_heavy_library(tmp_path, arguments):
    result = lenet_bench(*arguments.split(), cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "mlflow", "pandas", "numba", "optuna"}


def test_the_version_is_the_packages(tmp_path):
    assert invoke("--version", cwd=tmp_path).stdout == f"lenet-bench {version('lenet-bench')}\n"


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("pre", "predict"),
        ("run poo", "pooling"),
        ("run x --engine n", "native"),
        ("run x --set epo", "epochs="),
    ],
)
def test_the_shell_completes_commands_studies_and_settings(tmp_path, typed, completed):
    shell = {
        "_LENET_BENCH_COMPLETE": "complete_bash",
        "COMP_WORDS": f"lenet-bench {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    assert invoke(cwd=tmp_path, env=shell).stdout.split() == [completed]
