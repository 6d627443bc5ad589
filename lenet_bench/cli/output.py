"""How the commands that make a report end."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from rich.console import Console

from lenet_bench.notices import counted, note, without_passwords

if TYPE_CHECKING:
    from lenet_bench.studies.plan import Plan
    from lenet_bench.workflow import StudyResult


def print_result(plan: "Plan", result: "StudyResult", out: Path, tracking_uri: str | None) -> None:
    from lenet_bench.reports.terminal import print_report

    print_report(plan, result, Console(highlight=False))
    print_places(out, plan.name, result.tracked, tracking_uri)


def print_places(out: Path, name: str, tracked: bool, tracking_uri: str | None) -> None:
    """Where the report is, and how to see the runs in MLflow."""
    typer.echo(f"\nReport: {out / 'reports' / name / 'index.html'}")
    if tracked and tracking_uri:
        typer.echo(f'MLflow: the experiment "{name}" at {without_passwords(tracking_uri)}')
    elif tracked:
        workspace = [] if out == Path() else ["--out", str(out)]
        typer.echo(f"MLflow: {shlex.join(['lenet-bench', 'ui', *workspace])}")


def exit_if_crashed(tracebacks: dict[str, str]) -> None:
    """Exit with status 1, after showing the first traceback, if any run crashed."""
    for run_id, traceback in tracebacks.items():
        note(f"error: {counted(len(tracebacks), 'run')} crashed; running again retries them.")
        note(f"Run {run_id}: {traceback}")
        raise typer.Exit(1)
