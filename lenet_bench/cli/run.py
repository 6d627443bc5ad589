"""`lenet-bench run`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from rich.cells import cell_len, set_cell_size

from lenet_bench.cli import options
from lenet_bench.cli.output import run_and_print
from lenet_bench.notices import counted, warn

if TYPE_CHECKING:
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
        _print_preview(preview(request, how), as_json)
    else:
        run_and_print(request, how, as_json, fail_on or ())


def _print_preview(preview: "Preview", as_json: bool) -> None:
    plan = preview.plan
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
    lines = [
        f"{plan.name}: {counted(variants, 'variant')} × {counted(seeds, 'seed')} = "
        f"{counted(variants * seeds, 'run')}; "
        f"{sum(preview.cached.values()):,} cached, {preview.to_train:,} to train"
    ]
    if preview.at_most > preview.to_train:
        lines.append(
            f"further rounds may follow, to {plan.max_seeds} seeds: "
            f"{preview.to_train:,} to {preview.at_most:,} runs to train in all"
        )
    if preview.to_evaluate:
        lines.append(f"{counted(preview.to_evaluate, 'evaluation')} from their weights")
    if plan.search:
        lines.append(
            f"before them, a search of {counted(plan.search.trials * variants, 'trial')}; "
            f"{preview.cached_trials:,} cached"
        )
        if plan.search.runoff:
            lines.append(f"and a run-off of {counted(plan.search.runoff, 'seed')} for close trials")
    lines += ["", f"{'variant':{width}}  runs  cached"]
    for label, cached in preview.cached.items():
        lines.append(f"{set_cell_size(label, width)}  {seeds:4}  {cached:6}")
    typer.echo("\n".join(lines))
