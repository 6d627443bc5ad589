"""`lenet-bench reproduce`"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from lenet_bench.cli import options
from lenet_bench.cli.output import exit_if_crashed, mlflow_line, page_of
from lenet_bench.errors import InputError
from lenet_bench.notices import counted

if TYPE_CHECKING:
    from lenet_bench.analysis.scorecard import Scorecard
    from lenet_bench.execution.options import RunnerOptions
    from lenet_bench.papers.claims import Row
    from lenet_bench.papers.schedule import Schedule

MAX_SEEDS = 1000


def _tables() -> list[str]:
    from lenet_bench.papers.catalogue import TABLES

    return list(TABLES)


def reproduce(
    table: Annotated[
        str | None,
        typer.Argument(
            metavar="[TABLE]",
            help="A paper's table; without it, list them.",
            autocompletion=_tables,
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            "--only", metavar="TEXT", help="Train only claims whose id contains this. Repeatable."
        ),
    ] = None,
    seeds: options.Seeds = None,
    no_training: Annotated[
        bool, typer.Option("--no-training", help="Report on the records that there are.")
    ] = False,
    dry_run: options.DryRun = False,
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
    """Rerun a published table, and say claim by claim whether it holds."""
    if table is None:
        if only or seeds is not None or no_training or force:
            raise InputError(f"name a table: {', '.join(_tables())}")
        _print_tables()
        return

    from lenet_bench.data.sources import DataOptions, load_dataset
    from lenet_bench.execution.options import RunnerOptions
    from lenet_bench.papers.catalogue import table_named
    from lenet_bench.papers.schedule import Schedule, chosen_rows
    from lenet_bench.tracking.options import TrackingOptions

    found = table_named(table)
    if no_training and (only or force):
        raise InputError("--only and --force choose what is trained; leave out --no-training")
    rows = [] if no_training else chosen_rows(found, only or [])
    if seeds is not None and not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"--seeds must be from 1 to {MAX_SEEDS:,}, not {seeds}")
    tracking = TrackingOptions(not no_tracking, tracking_uri, log_models)
    data = DataOptions(data_dir, mirror, download=not dry_run)
    computing = RunnerOptions(data, workers, engine, device, scheduler, force, not no_training)
    try:
        schedule = Schedule(found, load_dataset(found.dataset, data), seeds)
    except InputError as error:
        raise InputError(f"{found.name} needs the real {found.dataset}. {error}") from None
    if dry_run:
        _print_preview(schedule, rows, out, computing)
        return

    from lenet_bench.studies.command import flag_words
    from lenet_bench.workflows import paper
    from lenet_bench.workflows.request import Options

    def on_report(card: "Scorecard") -> None:
        _print_scorecard(card)
        typer.echo(f"\nReport: {page_of(found.name, how)}")

    how = Options(out, computing, tracking)
    flags = flag_words({"seeds": seeds} | how.computing_flags())
    command = shlex.join(["lenet-bench", "reproduce", found.name, *flags])
    result = paper.reproduce(schedule, rows, how, command, on_report)
    if result.tracked:
        typer.echo(mlflow_line(found.name, how))
    exit_if_crashed(result.crashed, how)


def _print_tables() -> None:
    from rich.table import Table

    from lenet_bench.papers.catalogue import TABLES

    grid = Table("table", "data", "cost", "what it holds", box=None, pad_edge=False)
    grid.columns[0].no_wrap = True
    for table in TABLES.values():
        grid.add_row(table.name, table.dataset, _duration(table.seconds), table.description)
    Console(highlight=False).print(grid)
    typer.echo("\nThe cost is rough, for one core. Run a table with: lenet-bench reproduce TABLE")


def _print_preview(
    schedule: "Schedule", rows: list["Row"], out: Path, computing: "RunnerOptions"
) -> None:
    from lenet_bench.execution.runner import Runner

    work = schedule.work(rows)
    with Runner(out, computing) as runner:
        cached = runner.cached(run for _, run in work)
    missing = {run.id: row.seconds for row, run in work if run.id not in cached}
    cost = f", about {_duration(sum(missing.values()))} on one core" if missing else ""
    width = max(len(row.id) for row in schedule.table.rows)
    lines = [
        f"{schedule.table.name}: {counted(len(cached) + len(missing), 'run')}; "
        f"{len(cached):,} cached, {len(missing):,} to train{cost}",
        f"\n{'claim':{width}}  runs  cached",
    ]
    for row in schedule.table.rows:
        if ids := [run.id for owner, run in work if owner is row]:
            lines.append(f"{row.id:{width}}  {len(ids):4}  {len(cached.keys() & ids):6}")
    typer.echo("\n".join(lines))


def _print_scorecard(card: "Scorecard") -> None:
    from lenet_bench.reports.scorecard import listings
    from lenet_bench.reports.terminal import print_notes, print_table, print_text

    console = Console(highlight=False)
    columns = ("id", "measure", "paper", "ours", "interval", "seeds", "verdict")
    for group in listings.by_metric(card):
        if scores := [score for score in group if score.n]:
            table = listings.claims_table(scores, columns)
            if table.caption:
                console.print()
                print_text(console, table.caption, "bold")
            print_table(console, table)
    print_notes(console, listings.cautions(card))
    print_text(console, listings.answer(card), "bold")


def _duration(seconds: float) -> str:
    if seconds < 55:
        return f"{max(round(seconds, -1), 10):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
