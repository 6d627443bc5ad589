"""A study's result in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from lenet_bench.processes import command_line
from lenet_bench.reports.document import Column, Table, table_of
from lenet_bench.reports.escaping import one_line
from lenet_bench.reports.study.advice import advice
from lenet_bench.reports.study.answer import answer, numbers, question
from lenet_bench.reports.study.cautions import cautions
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.study.listings import difference_columns, summary_columns
from lenet_bench.studies.command import Command

_MOST_ROWS = 64
_UNLIMITED = 10_000
_PLAIN = str.maketrans({"−": "-", "“": '"', "”": '"', "∞": "inf", "×": "x"})
_VERDICT_STYLES = {
    "better": "bold blue",
    "worse": "bold dark_orange3",
    "equivalent": "bold green",
    "reproduced": "bold green",
}


def print_report(findings: Findings, console: Console, command: Command) -> None:
    """The tables first and the answer last, where the eye ends up."""
    tables = findings.tables
    columns = summary_columns(findings)
    shown = ["variant", "mean", "interval", "official", "other", "n", "run"]
    if any(map(findings.trouble, findings.summary)):
        shown.insert(3, "median")
    columns["tuned"] = ("Tuned", "text", list(map(findings.tuned, findings.variants)))
    _print_columns(console, [columns[key] for key in (*shown, "tuned", "flags")], "summary.csv")

    compared = (tables.comparisons, findings.shown_effects, tables.probes)
    for name, table in zip(("comparisons", "effects", "probes"), compared, strict=True):
        if table["n"].any():
            columns = difference_columns(findings, table)
            shown = ["label", "baseline", "mean", "difference", "wide", "p", "verdict"]
            if len(baselines := table["baseline"].dropna().unique()) == 1:
                title, kind, cells = columns["label"]
                columns["label"] = (f"{title} (against {baselines[0]})", kind, cells)
                shown.remove("baseline")
            _print_columns(console, [columns[key] for key in shown], f"{name}.csv")

    if text := numbers(findings):
        console.print()
        print_text(console, text)
    print_notes(console, cautions(findings))
    print_text(console, question(findings), "bold")
    print_text(console, answer(findings))
    points, step = advice(findings, command)
    for heading, text in points.items():
        console.print()
        print_text(console, f"{heading}: {text}")
    if step:  # never folded or transliterated, so that it can be pasted
        typed = one_line(command_line(step.words()))
        console.print(Text(f"  {typed}", "bold"), soft_wrap=True)


def print_notes(console: Console, lines: Sequence[str]) -> None:
    console.print()
    for line in lines:
        print_text(console, f"Note: {line}", "yellow")
        console.print()


def print_text(console: Console, text: str, style: str = "") -> None:
    """A paragraph, with no markup read into it. Piped, it stays on one line."""
    console.print(_text(text, style), soft_wrap=not console.is_terminal)


def print_table(console: Console, table: Table) -> None:
    """Labels fold to fit a terminal, and numbers are never cut. Piped, nothing folds."""
    grid = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for i, (name, kind) in enumerate(table.columns):
        widest = max(*map(len, name.split()), *(len(row[i]) for row in table.rows))
        grid.add_column(
            _text(name),
            justify="right" if kind == "number" else "left",
            overflow="fold",
            width=None if kind == "text" or not console.is_terminal else widest,
        )
    for row in table.rows:
        grid.add_row(
            *(
                _text(cell, _VERDICT_STYLES.get(cell, "") if kind == "verdict" else "")
                for cell, (_, kind) in zip(row, table.columns, strict=True)
            )
        )
    if not console.is_terminal:
        grid.width = console.measure(grid, options=console.options.update_width(_UNLIMITED)).maximum
    console.print()
    console.print(grid, crop=False)


def _print_columns(console: Console, columns: Sequence[Column], file: str) -> None:
    rest = len(columns[0][2]) - _MOST_ROWS
    print_table(
        console, table_of([(name, kind, cells[:_MOST_ROWS]) for name, kind, cells in columns])
    )
    if rest > 0:
        print_text(console, f"... and {rest:,} more in {file}")


def _text(text: str, style: str = "") -> Text:
    return Text(one_line(text).translate(_PLAIN), style)
