"""Fonts for the scripts that Matplotlib's own font lacks, such as Chinese."""

from collections.abc import Iterable

import matplotlib
from matplotlib import font_manager

from lenet_bench.reports.escaping import one_line

FONT = "DejaVu Sans"


def fallback_fonts(texts: Iterable[str]) -> list[str]:
    """The installed font families that are needed, beside `FONT`, to draw `texts`."""
    families = []
    lacking = _not_in(_file_of(FONT), set("".join(map(one_line, texts))))
    fonts = font_manager.fontManager.ttflist
    upright = (f for f in fonts if (f.weight, f.style) == (400, "normal"))
    for font in sorted(upright, key=lambda f: ("Sans" not in f.name, "Mono" in f.name, f.name)):
        placeholders = font.name.startswith("Last Resort")
        if lacking and not placeholders and (left := _not_in(font.fname, lacking)) != lacking:
            families.append(font.name)
            lacking = left
    return families


def can_draw(text: str) -> bool:
    """Whether the fonts of the current `plot_style` have all its characters."""
    lacking = set(one_line(text))
    for name in matplotlib.rcParams["font.family"]:
        lacking = _not_in(_file_of(name), lacking)
    return not lacking


def _file_of(family: str) -> str:
    return font_manager.findfont(font_manager.FontProperties(family=[family]))


def _not_in(file: str, characters: set[str]) -> set[str]:
    font = font_manager.get_font(file)
    return {c for c in characters if not font.get_char_index(ord(c))}
