"""A report as plain text, tables and pictures, and its two forms: HTML and Markdown."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from lenet_bench.reports.escaping import markdown, one_line
from lenet_bench.reports.files import FIGURES

Kind = Literal["text", "number", "verdict", "code"]


@dataclass(frozen=True)
class Table:
    columns: Sequence[tuple[str, Kind]]
    rows: Sequence[Sequence[str]]
    caption: str = ""


Column = tuple[str, Kind, Sequence[str]]
"""A heading, a kind and the cells."""


def table_of(columns: Sequence[Column], caption: str = "") -> Table:
    """A table of those columns that hold anything."""
    kept = [column for column in columns if any(column[2])]
    rows = list(zip(*(cells for _, _, cells in kept), strict=True))
    return Table([(name, kind) for name, kind, _ in kept], rows, caption)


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


Block = str | Table | Picture | Code | Bullets | Folded
"""A string is a paragraph. No text anywhere is markup: each form escapes it."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    name: str
    title: str
    answer: str
    facts: str
    """One line on what was run."""
    cautions: Sequence[str]
    sections: Sequence[Section]


def render(document: Page) -> dict[str, bytes]:
    """`figures/`, `report.md` and a self-contained `index.html`, ready for `publish`."""
    files = {}
    for section in document.sections:
        for picture in _pictures(section.blocks):
            files[f"{FIGURES}/{picture.name}.png"] = picture.png
            files[f"{FIGURES}/{picture.name}.pdf"] = picture.pdf
    files["report.md"] = _markdown(document).encode()
    files["index.html"] = _html(document).encode()
    return files


def _pictures(blocks: Sequence[Block]) -> Iterator[Picture]:
    for block in blocks:
        if isinstance(block, Picture):
            yield block
        elif isinstance(block, Folded):
            yield from _pictures(block.blocks)


def _html(document: Page) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("page.html").render(document=document) + "\n"


def _markdown(document: Page) -> str:
    parts = [f"# {markdown(document.title)}", f"**{markdown(document.answer)}**"]
    parts += [markdown(document.facts), *(f"> {markdown(line)}" for line in document.cautions)]
    for section in document.sections:
        parts += [f"## {markdown(section.title)}", *map(_markdown_block, section.blocks)]
    return "\n\n".join(parts) + "\n"


def _markdown_block(block: Block) -> str:
    match block:
        case Table(columns, rows, caption):
            lines = [
                [markdown(name) for name, _ in columns],
                ["--:" if kind == "number" else ":--" for _, kind in columns],
                *([markdown(cell) for cell in row] for row in rows),
            ]
            table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
            return f"{table}\n\n*{markdown(caption)}*" if caption else table
        case Picture(name, caption):
            return f"![{name}]({FIGURES}/{name}.png)\n\n*{markdown(caption)}*"
        case Code(text):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            return f"{fence}\n{text.rstrip()}\n{fence}"
        case Bullets(items):
            return "\n".join(f"- {markdown(item)}" for item in items)
        case Folded(title, blocks):
            inside = "\n\n".join(map(_markdown_block, blocks))
            return (
                f"<details><summary>{escape(one_line(title))}</summary>\n\n{inside}\n\n</details>"
            )
    return markdown(block)
