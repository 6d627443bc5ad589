"""A table for one column of a paper: bare `tabular`s that need the booktabs package alone."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import ceil

from lenet_bench.reports.document import Best, Table
from lenet_bench.reports.escaping import latex, one_line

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
_LINE = 26.9
"""A column of LaTeX's two-column article. All widths are in ems of the table's type."""
_GAP = 0.6
_SHORTEST, _LONGEST_WORD = 5, 10
_PAGE = 46
"""The lines that fit in a column."""
_WORDS = re.compile(r"[^ =_/-]+[=_/-]* ?|.")
"""What a line is never broken within."""
_WIDTHS = {
    **dict.fromkeys("0123456789agoS*$", 0.5),
    **dict.fromkeys(" -", 0.34),
    **dict.fromkeys(".,:;!'’[]|fijl", 0.3),
    **dict.fromkeys("()Icerstz", 0.44),
    **dict.fromkeys("bdhknpquvxy_/μη“”", 0.56),
    **dict.fromkeys([*MARKS.values(), _BLANK], 0.7),
    **dict.fromkeys("MW…—", 1),
}
"""Of Computer Modern, which is wider than other text faces. Other Latin letters take 0.83."""


def marked(text: str, verdict: str | None) -> str:
    """With a mark, or as much blank, so that the digits stay in line."""
    return type(text)(f"{text} {MARKS.get(verdict or '', _BLANK)}")


def key_to(verdicts: Iterable[object], margin: str = "") -> str:
    """What the marks of these verdicts mean."""
    met, within = set(verdicts), {"equivalent": f" to within {margin}" * bool(margin)}
    return "; ".join(
        f"{mark}: {verdict.replace('-', ' ')}{within.get(verdict, '')}"
        for verdict, mark in MARKS.items()
        if verdict in met
    )


def booktabs(table: Table) -> str:
    """The caption is a note under it. Its text column wraps between words, if it must.

    Too wide a table is set in parts that repeat the leading columns, and too long a one is cut
    into pages.
    """
    label = _label(table)
    blocks = [block for part in _parts(table, label) for block in _tabulars(part, label)]
    text = "\\par\\smallskip\n".join(blocks)
    if table.caption:
        note = wrapped(table.caption, _LINE)
        text += f"\\\\*[3pt]\n\\parbox[t]{{\\linewidth}}{{\\raggedright {note}}}"
    return (
        "% Needs \\usepackage{booktabs}.\n"
        f"\\par\\begingroup\\footnotesize\\hyphenpenalty=10000\\interlinepenalty=10000\n"
        f"{text}\n\\par\\endgroup\\medskip\n"
    )


def fits(table: Table) -> bool:
    """Whether it is set in one part."""
    return len(list(_parts(table, _label(table)))) == 1


def _label(table: Table) -> int:
    return next(i for i, (_, kind) in enumerate(table.columns) if kind == "text")


def _parts(table: Table, label: int) -> Iterator[Table]:
    """As few as leave the labels room for their longest word, and for three lines at most."""
    widths = _widths(table)
    texts = (*table.columns[label][0].split(), *(one_line(row[label]) for row in table.rows))
    longest = max((_width(word) for text in texts for word in _WORDS.findall(text)), default=0)
    needed = min(max(longest + 1, widths[label] / 3, _SHORTEST), widths[label], _LONGEST_WORD)
    room = _LINE - needed - sum(width + _GAP for width in widths[:label])
    parts: list[list[int]] = [[]]
    for i in reversed(range(label + 1, len(widths))):  # a difference stays with its interval
        if parts[0] and sum(widths[j] + _GAP for j in (i, *parts[0])) > room:
            parts.insert(0, [])
        parts[0].insert(0, i)
    for part in parts:
        kept = [*range(label + 1), *part]
        rows = [[row[i] for i in kept] for row in table.rows]
        yield replace(table, columns=[table.columns[i] for i in kept], rows=rows)


def _tabulars(table: Table, label: int) -> Iterator[str]:
    widths = _widths(table)
    gaps = len(widths) - 1
    gap = round(min(max((_LINE - 2 - sum(widths)) / max(gaps, 1), _GAP), 2 * _GAP), 1)
    others = sum(widths) - widths[label] + gap * gaps
    room = _LINE - others - 0.3
    specs = ["r" if kind == "number" else "l" for _, kind in table.columns]
    if wraps := widths[label] > room - 1:
        specs[label] = rf"p{{\dimexpr\linewidth-{others + 0.3:.1f}em\relax}}"
    headings = (
        _heading(name, min(widths[i], room) if i == label else widths[i], kind)
        for i, (name, kind) in enumerate(table.columns)
    )
    top = [
        rf"\setlength{{\tabcolsep}}{{{gap / 2:g}em}}",
        rf"\noindent\begin{{tabular}}{{@{{}}{''.join(specs)}@{{}}}}",
        r"\toprule",
        " & ".join(headings) + r" \\",
        r"\midrule",
    ]
    for page in _pages(table.rows, label, room):
        lines = top.copy()
        for row in page:
            cells = list(map(_cell, row))
            if wraps and _width(row[label]) > room - 1:
                cells[label] = rf"\raggedright\hangindent=1em {wrapped(row[label], room - 1)}"
            lines.append(" & ".join(cells) + r" \tabularnewline")
        yield "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _cell(text: str) -> str:
    """A number's mark, or the blank in its place, gets a box of one width."""
    if found := re.fullmatch(rf"(.*[\d*∞–]) ([{''.join(MARKS.values())}{_BLANK}])", text):
        return _cell(type(text)(found[1])) + rf"\makebox[1em][r]{{{latex(found[2])}}}"
    return rf"\textbf{{{latex(text)}}}" if isinstance(text, Best) else latex(text)


def _width(text: str) -> float:
    return sum(_WIDTHS.get(c, 0.83 if c < "ɐ" else 1.1) for c in text) * (
        1.15 if isinstance(text, Best) else 1
    )


def _widths(table: Table) -> list[float]:
    return [
        max(map(_width, (*name.split(), *(row[i] for row in table.rows))), default=0)
        for i, (name, _) in enumerate(table.columns)
    ]


def _heading(name: str, width: float, kind: str) -> str:
    lines = [""]
    for word in name.split():
        if lines[-1] and _width(f"{lines[-1]} {word}") > width:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".strip()
    if len(lines) < 2:
        return latex(name)
    stacked, side = r"\\".join(map(latex, lines)), "r" if kind == "number" else "l"
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{stacked}\end{{tabular}}"


def wrapped(text: str, width: float) -> str:
    """A word may break only if it is wider than the column, and after a sign if that will do."""
    words = []
    for word in one_line(text).split(" "):
        pieces = [word] if _width(word) <= width else _WORDS.findall(word)
        pieces = [
            x for piece in pieces for x in ([piece] if _width(piece) <= width + 0.5 else piece)
        ]
        words.append(r"\allowbreak{}".join(map(latex, pieces)))
    return " ".join(words)


def _pages(
    rows: Sequence[Sequence[str]], label: int, width: float
) -> Iterator[list[Sequence[str]]]:
    page: list[Sequence[str]] = []
    used = 0
    for row in rows:
        needs = _width(row[label]) / width
        height = 1 if needs < 0.9 else ceil(1.4 * needs)
        if page and used + height > _PAGE:
            yield page
            page, used = [], 0
        page.append(row)
        used += height
    yield page
