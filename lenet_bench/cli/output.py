"""What the commands that make a report print at their end, and their exit status."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from rich.console import Console

from lenet_bench.notices import counted, note, without_passwords
from lenet_bench.processes import command_line

if TYPE_CHECKING:
    from lenet_bench.reports.study.findings import Findings
    from lenet_bench.studies.command import Command
    from lenet_bench.workflows.request import Options, Request


def run_and_print(
    request: "Request", options: "Options", as_json: bool, fail_on: Sequence[str]
) -> None:
    """Exits with status 3 if a comparison has one of the verdicts in `fail_on`."""
    from lenet_bench.reports.terminal import print_report
    from lenet_bench.workflows.study import run_study

    def on_report(findings: "Findings", command: "Command") -> None:
        page = page_of(findings.plan.name, options)
        if as_json:
            typer.echo(_as_json(findings, page))
        else:
            print_report(findings, Console(highlight=False), command)
        typer.echo(f"\nReport: {page}", err=as_json)

    result = run_study(request, options, on_report)
    if result.tracked:
        typer.echo(mlflow_line(result.name, options), err=as_json)
    exit_if_crashed(result.crashed, options)
    comparisons = result.comparisons.fillna({"verdict": "inconclusive"})
    failing = comparisons[comparisons["verdict"].isin(fail_on)]
    for row in failing.itertuples():
        note(f'--fail-on: "{row.variant}" is {row.verdict}, against "{row.baseline}"')
    if len(failing):
        raise typer.Exit(3)


def page_of(name: str, options: "Options") -> Path:
    return options.workspace / "reports" / name / "index.html"


def mlflow_line(name: str, options: "Options") -> str:
    if uri := options.tracking.uri:
        return f'MLflow: the experiment "{name}" at {without_passwords(uri)}'
    workspace = [] if options.workspace == Path() else ["--out", str(options.workspace)]
    return f"MLflow: {command_line(['lenet-bench', 'ui', *workspace])}"


def exit_if_crashed(crashed: Mapping[str, str], options: "Options") -> None:
    if crashed and options.computing.training:
        run_id, traceback = next(iter(crashed.items()))
        note(f"error: {counted(len(crashed), 'run')} crashed; running again retries them.")
        note(f"Run {run_id}: {traceback}")
        raise typer.Exit(1)


def _as_json(findings: "Findings", report: Path) -> str:
    """A table is a list of rows. What is not a finite number is null."""
    tables = {
        name: json.loads(table.to_json(orient="records", double_precision=15))
        for name, table in vars(findings.tables).items()
    }
    return json.dumps({"name": findings.plan.name, "report": str(report), **tables}, indent=1)
