"""`lenet-bench run`"""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from rich.cells import cell_len, set_cell_size

from lenet_bench.cli import options
from lenet_bench.cli.output import run_and_print
from lenet_bench.notices import counted, note, warn

if TYPE_CHECKING:
    from lenet_bench.execution.options import RunnerOptions
    from lenet_bench.workflows.preview import Preview


def run(
    study: options.Study,
    settings: options.Set = None,
    seeds: options.StudySeeds = None,
    test_images: options.TestImages = None,
    tune: options.Tune = None,
    name: options.Name = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    fail_on: options.FailOn = None,
    out: options.Out = Path(),
    data_dir: options.DataDir = None,
    mirror: options.Mirror = None,
    force: options.Force = False,
    workers: options.Workers = None,
    engine: options.Engine = "auto",
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    tracking_uri: options.TrackingUri = None,
    no_tracking: options.NoTracking = False,
    log_models: options.LogModels = False,
) -> None:
    """Train the runs that a study lacks, then compare its variants and write its report."""
    from lenet_bench.data.sources import DataOptions
    from lenet_bench.execution.options import RunnerOptions
    from lenet_bench.studies.study_file import parse_overrides
    from lenet_bench.tracking.options import TrackingOptions
    from lenet_bench.workflows.preview import preview
    from lenet_bench.workflows.request import Options, Request

    data = DataOptions(data_dir, mirror, download=not dry_run)
    computing = RunnerOptions(data, workers, engine, device, scheduler, force)
    how = Options(out, computing, TrackingOptions(not no_tracking, tracking_uri, log_models))
    request = Request(study, parse_overrides(settings or []), seeds, test_images, tune, name)
    if dry_run:
        due = preview(request, how)
        _print_preview(due, as_json)
        if due.to_train and not (as_json or scheduler) and device in ("auto", "cpu"):
            _print_time(due, computing)
    else:
        run_and_print(request, how, as_json, fail_on or ())


def _print_preview(preview: "Preview", as_json: bool) -> None:
    plan = preview.plan
    for sentence in plan.notes:
        note(sentence)
    for warning in plan.warnings:
        warn(warning)
    if as_json:
        counts = {
            name: value for name, value in vars(preview).items() if name not in ("plan", "found")
        }
        typer.echo(json.dumps({"name": plan.name, "seeds": len(plan.seeds), **counts}, indent=1))
        return
    seeds, variants = len(plan.seeds), len(plan.variants)
    width = max(map(cell_len, ["variant", *preview.cached]))
    unsure = plan.walks and preview.to_train
    size = f"{plan.name}: {counted(variants, 'variant')} × {counted(seeds, 'seed')}"
    size += f" × {len(plan.variants[0].folds)} folds" * plan.cross_validates
    to_train = f"{'about ' * bool(unsure)}{preview.to_train:,} to train"
    if plan.tunes_each_seed:
        lines = [f"{size}, each tuned; {preview.cached_trials:,} runs cached, {to_train}"]
    else:
        cached = sum(run.id in preview.found for run in plan.runs())
        lines = [f"{size} = {counted(len(plan.runs()), 'run')}; {cached:,} cached, {to_train}"]
    if unsure:
        lines.append(f"each seed tries three rates or more, so at least {preview.at_least:,}")
    if plan.max_seeds and seeds < plan.max_seeds and preview.at_most > preview.to_train:
        lines.append(
            f"further rounds may follow, to {plan.max_seeds} seeds: "
            f"{preview.at_least:,} to {preview.at_most:,} runs to train in all"
        )
    if preview.to_evaluate:
        lines.append(f"{counted(preview.to_evaluate, 'evaluation')} from their weights")
    if plan.search and plan.search.once:
        lines.append(
            f"before them, a search of {counted(plan.search.trials * len(plan.folds), 'trial')}; "
            f"{preview.cached_trials:,} cached"
        )
        if plan.search.runoff:
            lines.append(f"and a run-off of {counted(plan.search.runoff, 'seed')} for close trials")
    lines += ["", f"{'variant':{width}}  seeds  cached"]
    for label, cached in preview.cached.items():
        lines.append(f"{set_cell_size(label, width)}  {seeds:5}  {cached:6}")
    typer.echo("\n".join(lines))


def _print_time(preview: "Preview", computing: "RunnerOptions") -> None:
    from loky import cpu_count

    from lenet_bench.data.published import NotDownloaded
    from lenet_bench.execution.forecast import seconds_a_run

    plan, runs = preview.plan, preview.to_train
    if plan.search and plan.search.once:
        runs += plan.search.trials * len(plan.folds) - preview.cached_trials
    due = [v.run(0) for v in plan.variants if preview.cached[v.label] < len(plan.seeds)]
    workers = min(computing.workers or cpu_count(), cpu_count(), runs)
    kept = len({run.id for run in plan.runs()} - preview.found) / runs
    with suppress(NotDownloaded):
        if seconds := seconds_a_run(due, replace(computing, data=plan.data), kept):
            time = timedelta(seconds=ceil(runs * seconds / workers))
            typer.echo(f"\nTraining would take about {time} on {counted(workers, 'CPU core')}.")
