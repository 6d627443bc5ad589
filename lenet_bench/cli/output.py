"""How the commands that make a report end."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from rich.console import Console

from lenet_bench.notices import counted, note, without_passwords

if TYPE_CHECKING:
    from lenet_bench.session import Conclusion, SessionOptions, Subject
    from lenet_bench.subjects.study import Analysis


def conduct_aloud(
    subject: "Subject", options: "SessionOptions", show: Callable[[Any], None]
) -> "Conclusion":
    """Print the findings, the report's place and MLflow's, each as soon as it is known."""
    from lenet_bench.session import conduct

    out, uri = options.workspace, options.tracking.uri
    report = out / "reports" / subject.name / "index.html"
    ending = conduct(subject, options, show, lambda: typer.echo(f"\nReport: {report}"))
    if ending.tracked and uri:
        typer.echo(f'MLflow: the experiment "{subject.name}" at {without_passwords(uri)}')
    elif ending.tracked:
        workspace = [] if out == Path() else ["--out", str(out)]
        typer.echo(f"MLflow: {shlex.join(['lenet-bench', 'ui', *workspace])}")
    if options.training:
        _exit_if_crashed(ending.crashed)
    return ending


def print_analysis(found: "Analysis") -> None:
    from lenet_bench.reports.terminal import print_report

    print_report(found.plan, found.tables, Console(highlight=False))


def _exit_if_crashed(tracebacks: dict[str, str]) -> None:
    """Exit with status 1, after showing the first traceback, if any run crashed."""
    for run_id, traceback in tracebacks.items():
        note(f"error: {counted(len(tracebacks), 'run')} crashed; running again retries them.")
        note(f"Run {run_id}: {traceback}")
        raise typer.Exit(1)
