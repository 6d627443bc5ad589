"""How the commands that make a report end."""

import json
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from rich.console import Console

from lenet_bench.notices import counted, note, without_passwords
from lenet_bench.processes import command_line

if TYPE_CHECKING:
    from lenet_bench.session import Conclusion, SessionOptions, Subject
    from lenet_bench.subjects.study import Analysis, StudySubject


def conduct_aloud(
    subject: "Subject", options: "SessionOptions", show: Callable[[Any], None] | None
) -> "Conclusion":
    """Print the findings, the report's place and MLflow's, each as soon as it is known.

    With no `show`, standard output is a study's tables as JSON, and nothing else.
    """
    from lenet_bench.session import conduct

    out, uri = options.workspace, options.tracking.uri
    report = out / "reports" / subject.name / "index.html"
    say = partial(typer.echo, err=show is None)

    def published(found: Any) -> None:
        if show is None:
            typer.echo(_as_json(found, report))
        say(f"\nReport: {report}")

    ending = conduct(subject, options, show or (lambda found: None), published)
    if ending.tracked and uri:
        say(f'MLflow: the experiment "{subject.name}" at {without_passwords(uri)}')
    elif ending.tracked:
        workspace = [] if out == Path() else ["--out", str(out)]
        say(f"MLflow: {command_line(['lenet-bench', 'ui', *workspace])}")
    for run_id, traceback in ending.crashed.items() if options.training else ():
        note(f"error: {counted(len(ending.crashed), 'run')} crashed; running again retries them.")
        note(f"Run {run_id}: {traceback}")
        raise typer.Exit(1)
    return ending


def conduct_study(
    subject: "StudySubject",
    options: "SessionOptions",
    command: str,
    as_json: bool,
    fail_on: Sequence[str],
) -> None:
    """Exits with status 3 if a comparison has one of the verdicts in `fail_on`.

    The next step is made from `command`, so its paths must hold in the current folder.
    """
    pasted = f"{command} {shlex.join(_local_flags(options))}"
    show = None if as_json else partial(_print_analysis, pasted)
    comparisons = conduct_aloud(subject, options, show).found.tables.comparisons
    failing = comparisons[comparisons["verdict"].fillna("inconclusive").isin(fail_on)]
    for row in failing.fillna({"verdict": "inconclusive"}).itertuples():
        note(f'--fail-on: "{row.variant}" is {row.verdict}, against "{row.baseline}"')
    if len(failing):
        raise typer.Exit(3)


def _print_analysis(command: str, found: "Analysis") -> None:
    from lenet_bench.reports.terminal import print_report

    print_report(found.plan, found.tables, Console(highlight=False), command)


def _local_flags(options: "SessionOptions") -> list[str]:
    """What a report's command leaves out, and one to paste here and now needs."""
    computing, tracking = options.computing, options.tracking
    given = {
        "--out": options.workspace != Path() and options.workspace,
        "--data-dir": computing.data.data_dir,
        "--scheduler": computing.scheduler,
        "--tracking-uri": without_passwords(tracking.uri or ""),
    }
    flags = [word for flag, value in given.items() if value for word in (flag, str(value))]
    return flags if tracking.enabled else [*flags, "--no-tracking"]


def _as_json(found: "Analysis", report: Path) -> str:
    """A table is a list of rows. What is not a finite number is null."""
    tables = {
        name: json.loads(table.to_json(orient="records", double_precision=15))
        for name, table in vars(found.tables).items()
    }
    return json.dumps({"name": found.plan.name, "report": str(report), **tables}, indent=1)
