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
from lenet_bench.reports.study.answer import answer, question
from lenet_bench.reports.study.cautions import cautions
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.study.listings import difference_columns, summary_columns
from lenet_bench.reports.study.scale import p_text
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
    plan, tables = findings.plan, findings.tables
    columns = summary_columns(findings)
    shown = ["variant", "mean", "interval", "official", "other", "n", "run"]
    if any(map(findings.trouble, findings.summary)):
        shown.insert(3, "median")
    tuned = [", ".join(map("=".join, findings.chosen[v.label].items())) for v in plan.variants]
    columns["tuned"] = ("Tuned", "text", tuned)
    _print_columns(console, [columns[key] for key in (*shown, "tuned", "flags")], "summary.csv")

    effects = tables.effects if findings.factorial else findings.effects("share")
    for table, name in ((tables.comparisons, "comparisons.csv"), (effects, "effects.csv")):
        if table["n"].any():
            columns = difference_columns(findings, table)
            shown = ["label", "cell", "baseline", "difference", "wide", "p", "verdict"]
            if table["baseline"].nunique() == 1:
                title, kind, cells = columns["label"]
                columns["label"] = (f"{title} (against {table['baseline'].iloc[0]})", kind, cells)
                shown.remove("baseline")
            _print_columns(console, [columns[key] for key in shown], name)
    if tables.probes["n"].any():
        _print_columns(console, _probe_columns(findings), "probes.csv")

    console.print()
    for line in cautions(findings):
        print_text(console, f"Note: {line}", "yellow")
        console.print()
    print_text(console, question(findings), "bold")
    print_text(console, answer(findings))
    text, step = advice(findings, command)
    if text:
        console.print()
        print_text(console, text)
    if step:  # never folded or transliterated, so that it can be pasted
        typed = one_line(command_line(step.words()))
        console.print(Text(f"  {typed}", "bold"), soft_wrap=True)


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


def _probe_columns(findings: Findings) -> list[Column]:
    scale, table = findings.probe_scale, findings.tables.probes
    rows = list(table.itertuples())
    return [
        ("Probe", "text", list(table["probe"])),
        ("Variant", "text", list(table["variant"])),
        (scale.heading, "number", [scale.number(row.mean) for row in rows]),
        (scale.difference_heading, "number", [scale.number(row.difference, "+") for row in rows]),
        ("95% interval", "number", [scale.span(r.wide_low, r.wide_high, "+") for r in rows]),
        ("p (Holm)", "number", [p_text(row.p_holm) for row in rows]),
        ("Verdict", "verdict", list(table["verdict"].fillna(""))),
    ]


def _print_columns(console: Console, columns: Sequence[Column], file: str) -> None:
    rest = len(columns[0][2]) - _MOST_ROWS
    print_table(
        console, table_of([(name, kind, cells[:_MOST_ROWS]) for name, kind, cells in columns])
    )
    if rest > 0:
        print_text(console, f"... and {rest:,} more in {file}")


def _text(text: str, style: str = "") -> Text:
    return Text(one_line(text).translate(_PLAIN), style)
