"""The fonts of the figures."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from matplotlib import font_manager

from lenet_bench.data.cache import cache_folder
from lenet_bench.reports.escaping import one_line

FONT = "DejaVu Sans"
_EXCERPT = "DejaVu Sans Excerpt"
_COMMON = "".join(map(chr, range(32, 127))) + "×±−–→…“”∞ημ"


def families_for(texts: Iterable[str]) -> tuple[list[str], list[str]]:
    """Our own fonts, and the installed ones that the scripts in `texts` need beside them."""
    installed = []
    lacking = _not_in(_file_of(FONT), set("".join(map(one_line, texts))))
    fonts = font_manager.fontManager.ttflist
    upright = (f for f in fonts if (f.weight, f.style) == (400, "normal"))
    for font in sorted(upright, key=lambda f: ("Sans" not in f.name, "Mono" in f.name, f.name)):
        placeholders = font.name.startswith("Last Resort")
        if lacking and not placeholders and (left := _not_in(font.fname, lacking)) != lacking:
            installed.append(font.name)
            lacking = left
    return [*_excerpt(), FONT], installed


def can_draw(text: str) -> bool:
    """Whether the fonts of the current `plot_style` have all its characters."""
    lacking = set(one_line(text))
    for name in matplotlib.rcParams["font.family"]:
        lacking = _not_in(_file_of(name), lacking)
    return not lacking


@cache
def _excerpt() -> list[str]:
    """The common characters as a font of their own, kept in the user's cache if it can be.

    Each PDF embeds a subset of its fonts. Cutting that from all 6,000 glyphs took a third of the
    time of a report.
    """
    path = cache_folder() / f"font-1-{matplotlib.__version__}.ttf"
    with suppress(OSError, RuntimeError):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=path.parent) as scratch:
                _write_excerpt(Path(scratch, path.name))
                Path(scratch, path.name).replace(path)
        font_manager.fontManager.addfont(path)
        return [_EXCERPT]
    return []


def _write_excerpt(path: Path) -> None:
    from fontTools import subset

    options = subset.Options(hinting=False, legacy_kern=True, notdef_outline=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    with subset.load_font(_file_of(FONT), options) as font:
        cutter = subset.Subsetter(options)
        cutter.populate(text=_COMMON)
        cutter.subset(font)
        names = {1: _EXCERPT, 2: "Regular", 4: _EXCERPT, 6: _EXCERPT.replace(" ", "")}
        for record in font["name"].names:
            record.string = names.get(record.nameID, record.string)
        font.save(path)


def _file_of(family: str) -> str:
    return font_manager.findfont(font_manager.FontProperties(family=[family]))


def _not_in(file: str, characters: set[str]) -> set[str]:
    font = font_manager.get_font(file)
    return {c for c in characters if not font.get_char_index(ord(c))}
