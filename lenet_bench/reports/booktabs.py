"""A table as a LaTeX file that needs the booktabs package alone.

This module writes the cells. The macros in `templates/table.tex` follow them in each file, and
let TeX wrap the labels and split a table that is too wide or too long for the paper's column.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from importlib.resources import files
from textwrap import wrap

from lenet_bench.notices import counted
from lenet_bench.reports.document import Best, Table
from lenet_bench.reports.escaping import breakable_latex, latex, one_line

MARKS = {
    "better": "↓",
    "worse": "↑",
    "equivalent": "≈",
    "reproduced": "≈",
    "identical": "≡",
    "inconclusive": "?",
    "not-comparable": "†",
}
_BLANK = "\u2007"
_LONGEST_LABEL_WORD, _LONGEST_HEADING_WORD = 12, 16
"""In letters. A longer word may be broken."""
_NUMBER = re.compile(rf"(.*?)(±.*?| \[.*?|\*)?(?: ([{''.join(MARKS.values())}{_BLANK}]))?")
"""A cell's number, what follows it, and its mark."""


def marked(text: str, verdict: str | None) -> str:
    """A number with its verdict's mark, or with a blank, so that the digits stay in line."""
    return type(text)(f"{text} {MARKS.get(verdict or '', _BLANK)}")


def key_to(verdicts: Iterable[object], margin: str = "") -> str:
    """What the marks of these verdicts mean."""
    met, within = set(verdicts), {"equivalent": f" to within {margin}" if margin else ""}
    return "; ".join(
        f"{mark}: {verdict.replace('-', ' ')}{within.get(verdict, '')}"
        for verdict, mark in MARKS.items()
        if verdict in met
    )


def seed_range(counts: Collection[int]) -> str:
    """Such as "10 seeds" or "3 to 10 seeds"."""
    most = counted(max(counts), "seed")
    return f"{min(counts)} to {most}" if min(counts) < max(counts) else most


def booktabs(table: Table) -> str:
    """The text of the file. The caption becomes a note under the table."""
    formats, last_place = _column_formats(table)
    headings = (_heading(table, i) for i in range(len(table.columns)))
    columns = [
        list(map(_label, cells)) if kind == "text" else _numbers(cells)
        for (_, kind), cells in zip(table.columns, zip(*table.rows, strict=True), strict=False)
    ]
    rows = [_row(cells) + r" \cr" for cells in zip(*columns, strict=True)]
    rows[-3:-1] = [row + r"\noalign{\nobreak}" for row in rows[-3:-1]]  # the last is never alone
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\par\begingroup\footnotesize",
        rf"\def\headings{{{_row(headings)}}}",
        r"\def\rows{%",
        *rows,
        "}",
        rf"\def\note{{{breakable_latex(table.caption)}}}",
        rf"\def\columns{{{formats}}}\def\lastplace{{{last_place}}}",
        files("lenet_bench.reports").joinpath("templates/table.tex").read_text("utf-8"),
    ]
    return "\n".join(lines)


def _column_formats(table: Table) -> tuple[str, int]:
    """The preamble of TeX's alignment, and the last place that it gives to a column.

    The columns up to the last one of text label the rows, and each part of a split table repeats
    them. The others get places from 1 up, and a table is split only between places. A verdict
    shares its place with the difference and interval before it. An optional column has place 0.
    """
    kinds = [kind for _, kind in table.columns]
    count = max(i for i, kind in enumerate(kinds, 1) if kind == "text")
    labels = (r"\words{##}" if kind == "text" else r"\hfil##\unskip" for kind in kinds[:count])
    formats = [r"&\hskip\gap".join(labels)]
    place = 0
    for i, (name, _) in enumerate(table.columns[count:], count):
        optional, shares = name in table.optional, "verdict" in kinds[i : i + 2]
        if not optional and not shares:
            place += 1
        formats.append(rf"\numbers{{{0 if optional else place}}}{{##}}")
    return "&".join(formats), place


def _row(cells: Iterable[str]) -> str:
    """Without the braces, TeX would expand a cell's first command before it had read the cell."""
    return " & ".join(f"{{{cell}}}" for cell in cells)


def _heading(table: Table, column: int) -> str:
    """A heading over numbers is stacked, so that it is about as wide as they are."""
    name, kind = table.columns[column]
    if kind == "text":
        return _label(name)
    words = (word[:_LONGEST_HEADING_WORD] for word in name.split())
    width = max(map(len, [*words, *(row[column] for row in table.rows)]))
    lines = [latex(line) for line in wrap(one_line(name), width)]
    return r"\stack{" + r"\\".join(lines) + "}" if len(lines) > 1 else latex(name)


def _label(text: str) -> str:
    return breakable_latex(text, _LONGEST_LABEL_WORD)


def _numbers(cells: Sequence[str]) -> list[str]:
    """A column's cells. What follows each number gets one width, so that the numbers line up."""
    parts = [_NUMBER.fullmatch(cell).groups() for cell in cells]  # type: ignore[union-attr]
    tails = ["~" * (tail or "").startswith(" ") + latex(tail or "") for _, tail, _ in parts]
    widest = max(tails, key=len)
    texts = []
    for cell, (number, _, mark), tail in zip(cells, parts, tails, strict=True):
        text = rf"\textbf{{{latex(number)}}}" if isinstance(cell, Best) else latex(number)
        text += tail if len(tail) == len(widest) else rf"\rlap{{{tail}}}\hphantom{{{widest}}}"
        texts.append(text + (rf"\makebox[1em][r]{{{latex(mark)}}}" if mark else ""))
    return texts
