"""Users' text, kept as text in each format. HTML is Jinja's business."""

import re
import unicodedata
from itertools import groupby

from rich.cells import cell_len, chop_cells

_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_MARKDOWN = re.compile(r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])|:(?=[\w+-]+:|//)|^[-+](?!\w)")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")

_LATEX = {
    **{c: f"\\{c}" for c in "#$%&_{}"},
    **{c: f"{{{c}}}" for c in "[]*"},  # after \\ these would be its arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "“": "``",
    "”": "''",
    "‘": "`",
    "’": "'",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "…": r"\dots{}",
    "−": "$-$",
    "×": r"$\times$",
    "±": r"$\pm$",
    "√": r"$\surd$",
    "→": r"$\to$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "≈": r"$\approx$",
    "≡": r"$\equiv$",
    "↓": r"$\downarrow$",
    "↑": r"$\uparrow$",
    "°": r"$^\circ$",
    "†": r"\dag{}",
    "·": r"$\cdot$",
    "∞": r"$\infty$",
    "µ": r"$\mu$",
    "λ": r"$\lambda$",
    **{c: f"$\\{unicodedata.name(c).split()[-1].lower()}$" for c in "αβγδεζηθικμνξπρστυφχψω"},
}
_LATEX_LETTERS = "ßæÆœŒøØłŁı"
_LATEX_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"


def one_line(text: str) -> str:
    return _CONTROL.sub(" ", text).strip()


def markdown(text: str) -> str:
    """For a heading, a paragraph or a table cell of GitHub's Markdown."""
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = _MARKDOWN.sub(r"\\\g<0>", text)
    return _NUMBERED.sub(r"\1\\\2", text)


def csv_cell(text: str) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def latex(text: str) -> str:
    """For any engine, with no package. Scripts that pdfLaTeX cannot set become [...] there."""
    parts = []
    for settable, run in groupby(unicodedata.normalize("NFC", one_line(text)), pdflatex_can_set):
        piece = "".join(_LATEX.get(c, c) for c in run)
        parts.append(piece if settable else rf"\ifdefined\Umathcode {piece}\else[\dots]\fi{{}}")
    return re.sub("-(?=-)", "-{}", "".join(parts))


def breakable_latex(text: str, longest: int = 36) -> str:
    """Like `latex`, but a word of over `longest` letters may be broken at the end of a line.

    TeX prefers to break it after one of = _ / -. The default suits a paragraph in a narrow column.
    """

    def word(text: str) -> str:
        if cell_len(text) <= longest:
            return latex(text)
        if len(pieces := re.split("(?<=[=_/-])(?=.)", text)) > 1:
            return r"\penalty100{}".join(map(word, pieces))
        return r"\penalty9000{}".join(map(latex, chop_cells(text, 6)))

    return " ".join(map(word, one_line(text).split(" ")))


def pdflatex_can_set(character: str) -> bool:
    if character.isascii() or character in _LATEX or character in _LATEX_LETTERS:
        return True
    parts = unicodedata.normalize("NFD", character)
    return character < "ƀ" and len(parts) == 2 and parts[1] in _LATEX_ACCENTS
