"""A table for a paper: bare `tabular`s that need the booktabs package alone."""

from collections.abc import Iterator, Sequence
from math import ceil
from textwrap import wrap

from lenet_bench.reports.document import Table
from lenet_bench.reports.escaping import latex, one_line

_LINE = 80
"""About the characters in a line of an article, at the table's size."""
_PAGE = 50
"""The lines that fit on its page."""
_NARROWEST = 14
_LONGEST_WORD = 12


def booktabs(table: Table) -> str:
    """Long text wraps, and a long table is cut into pages."""
    cells = [[one_line(cell) for cell in row] for row in table.rows]
    widths = [
        max(*map(len, name.split() or [""]), *(len(row[i]) for row in cells), 1)
        for i, (name, _) in enumerate(table.columns)
    ]
    texts = [i for i, (_, kind) in enumerate(table.columns) if kind == "text"]
    room = _LINE - sum(width + 2 for i, width in enumerate(widths) if i not in texts)
    limits = {}
    for done, i in enumerate(sorted(texts, key=widths.__getitem__)):
        share = max(room // (len(texts) - done) - 2, _NARROWEST)
        if widths[i] > share:
            limits[i] = share
        room -= min(widths[i], share) + 2

    spec = "".join(
        f"p{{{limits[i] / 2:g}em}}" if i in limits else "r" if kind == "number" else "l"
        for i, (_, kind) in enumerate(table.columns)
    )
    header = " & ".join(
        _heading(name, limits.get(i, widths[i]), kind)
        for i, (name, kind) in enumerate(table.columns)
    )
    lines = [r"% Needs \usepackage{booktabs}.", f"% {latex(table.caption)}"]
    for page in _pages(cells, limits):
        lines += [
            r"\par\noindent{\footnotesize\setlength{\tabcolsep}{4pt}%",
            rf"\begin{{tabular}}{{@{{}}{spec}@{{}}}}",
            r"\toprule",
            rf"{header} \\",
            r"\midrule",
            *(
                " & ".join(
                    _wrapped(cell) if i in limits else latex(cell) for i, cell in enumerate(row)
                )
                + r" \tabularnewline"
                for row in page
            ),
            r"\bottomrule",
            r"\end{tabular}}",
        ]
    return "\n".join(lines) + "\n"


def _heading(name: str, width: int, kind: str) -> str:
    lines = wrap(name, width, break_long_words=False)
    if len(lines) < 2:
        return latex(name)
    stacked = r"\\".join(map(latex, lines))
    side = "r" if kind == "number" else "l"
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{stacked}\end{{tabular}}"


def _wrapped(text: str) -> str:
    """For a paragraph column, where a long word may break anywhere."""
    words = (r"\allowbreak{}".join(map(latex, wrap(word, _LONGEST_WORD))) for word in text.split())
    return r"\raggedright " + " ".join(words)


def _pages(rows: Sequence[list[str]], limits: dict[int, int]) -> Iterator[list[list[str]]]:
    page: list[list[str]] = []
    used = 0
    for row in rows:
        height = max([1, *(ceil(1.2 * len(row[i]) / limit) for i, limit in limits.items())])
        if page and used + height > _PAGE:
            yield page
            page, used = [], 0
        page.append(row)
        used += height
    yield page
