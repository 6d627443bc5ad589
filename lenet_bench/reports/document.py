"""A report as plain text, tables and pictures, and its two forms: HTML and Markdown."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from lenet_bench.reports.escaping import markdown, one_line
from lenet_bench.reports.files import FIGURES

Kind = Literal["text", "number", "verdict", "code"]
_LINKS = b":root { --in-folder: inline-block; --alone: none; }\n"
"""A style sheet beside the page. A page that cannot load it hides its links to other files."""


class Link(str):
    """Text that leads to a file beside the page, or to `#anchor`. Elsewhere it is plain text."""

    target: str

    def __new__(cls, text: str, target: str = "") -> "Link":
        link = super().__new__(cls, text)
        link.target = target or quote(text)
        return link


class Noted(str):
    """A cell with a remark under it. In LaTeX and the terminal it is plain text."""

    note: str

    def __new__(cls, text: str, note: str) -> "Noted":
        cell = super().__new__(cls, text)
        cell.note = note
        return cell


class Best(str):
    """A cell that is set in bold."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[tuple[str, Kind]]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    files: Sequence[str] = ()
    """The files beside the page that hold the same table."""
    optional: Sequence[str] = ()
    """The headings of columns that LaTeX leaves out if the table is too wide with them."""


Column = tuple[str, Kind, Sequence[str]]
"""A heading, a kind and the cells."""


def table_of(columns: Sequence[Column], caption: str = "", files: Sequence[str] = ()) -> Table:
    """A table of those columns that hold anything."""
    kept = [column for column in columns if any(column[2])]
    rows = list(zip(*(cells for _, _, cells in kept), strict=True))
    return Table([(name, kind) for name, kind, _ in kept], rows, caption, files)


@dataclass(frozen=True)
class Picture:
    name: str
    """The stem of its files."""
    caption: str
    png: bytes
    pdf: bytes
    size: tuple[int, int]
    """Width and height in pixels."""


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str]


@dataclass(frozen=True)
class Folded:
    """Detail that opens on a click."""

    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Files:
    """A line of links to files beside the page."""

    text: str
    names: Sequence[str]


@dataclass(frozen=True)
class Section:
    """Within another, it is a subsection."""

    title: str
    blocks: Sequence["Block"]
    anchor: str = ""


Block = str | Table | Picture | Code | Bullets | Files | Folded | Section
"""A string is a paragraph. No text anywhere is markup: each form escapes it."""


@dataclass(frozen=True)
class Page:
    name: str
    title: str
    answer: str
    facts: str
    """One line on what was run."""
    cautions: Sequence[str]
    sections: Sequence[Section]
    advice: Sequence[Block] = ()
    """What follows the answer on the first screen."""


def render(document: Page) -> dict[str, bytes]:
    """`figures/`, `report.md` and `index.html`, ready for `publish`."""
    files = {}
    for picture in _pictures(document.sections):
        files[f"{FIGURES}/{picture.name}.png"] = picture.png
        files[f"{FIGURES}/{picture.name}.pdf"] = picture.pdf
    files["links.css"] = _LINKS
    files["report.md"] = _markdown(document).encode()
    files["index.html"] = html(document).encode()
    return files


def _pictures(blocks: Sequence[Block]) -> Iterator[Picture]:
    for block in blocks:
        if isinstance(block, Picture):
            yield block
        elif isinstance(block, Folded | Section):
            yield from _pictures(block.blocks)


def html(document: Page, template: str = "page.html") -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["link"] = Link
    return environment.get_template(template).render(document=document) + "\n"


def _markdown(document: Page) -> str:
    parts = [f"# {markdown(document.title)}", f"**{markdown(document.answer)}**"]
    parts += map(_markdown_block, document.advice)
    parts += [markdown(document.facts), *(f"> {markdown(line)}" for line in document.cautions)]
    for section in document.sections:
        parts += [f"## {markdown(section.title)}", *map(_markdown_block, section.blocks)]
    return "\n\n".join(parts) + "\n"


def _markdown_block(block: Block) -> str:
    match block:
        case Table(columns, rows, caption, files):
            lines = [
                [markdown(name) for name, _ in columns],
                ["--:" if kind == "number" else ":--" for _, kind in columns],
                *(list(map(_markdown_text, row)) for row in rows),
            ]
            table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
            under = f"*{markdown(caption)}* " if caption else ""
            return f"{table}\n\n{under}{_markdown_links(files)}".strip()
        case Picture(name, caption):
            pdf = _markdown_links([f"{FIGURES}/{name}.pdf"])
            return f"![{name}]({FIGURES}/{name}.png)\n\n*{markdown(caption)}* {pdf}"
        case Code(text):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            return f"{fence}\n{text.rstrip()}\n{fence}"
        case Bullets(items):
            return "\n".join(f"- {_markdown_text(item)}" for item in items)
        case Files(text, names):
            return f"{markdown(text)} {_markdown_links(names)}"
        case Section(title, blocks, anchor):
            target = f'<a id="{anchor}"></a>' if anchor else ""
            return "\n\n".join([f"### {target}{markdown(title)}", *map(_markdown_block, blocks)])
        case Folded(title, blocks):
            inside = "\n\n".join(map(_markdown_block, blocks))
            return (
                f"<details><summary>{escape(one_line(title))}</summary>\n\n{inside}\n\n</details>"
            )
    return _markdown_text(block)


def _markdown_text(text: str) -> str:
    if isinstance(text, Noted) and text.note:
        return f"{markdown(text)}<br><sub>{markdown(text.note)}</sub>"
    if isinstance(text, Link):
        return f"[{markdown(text)}]({text.target})"
    return f"**{markdown(text)}**" if isinstance(text, Best) else markdown(text)


def _markdown_links(names: Sequence[str]) -> str:
    return " · ".join(_markdown_text(Link(name)) for name in names)
