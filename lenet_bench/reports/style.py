"""How every figure looks, and how it becomes a PNG and a PDF."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from textwrap import wrap
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from rich.cells import cell_len

from lenet_bench.reports.document import Picture
from lenet_bench.reports.escaping import one_line
from lenet_bench.reports.fonts import FONT, fallback_fonts

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN = "#0072b2", "#d55e00", "#009e73"
ORANGE, PURPLE, SKY = "#e69f00", "#cc79a7", "#56b4e9"
INK, GREY, PALE = "#1c2026", "#737b86", "#adb4be"
COLOURS = (INK, BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)
MARKERS = "os^DvPX"
VERDICT_COLOURS = {"better": BLUE, "worse": VERMILION, "equivalent": GREEN, "reproduced": GREEN}

WIDTH = 5.5
"""Inches: the text width of a one-column paper."""
LINE = 0.14
"""Inches for a line of a label."""

_LOG_TICKS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3))
_TICKS = {"labelsize": 8, "color": GREY, "labelcolor": INK, "major.size": 2.5, "major.width": 0.6}
_STYLE = {
    "figure.dpi": 220,
    "font.size": 8.5,
    "text.color": INK,
    "text.parse_math": False,
    "text.hinting": "none",  # so that text is as wide in the PNG as in the PDF
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8eaed",
    "grid.linewidth": 0.6,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.borderaxespad": 0.2,
    "legend.columnspacing": 1.4,
    "legend.handlelength": 1.8,
    "legend.handletextpad": 0.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    **{f"{a}tick.{key}": value for a in "xy" for key, value in _TICKS.items()},
}


@contextmanager
def plot_style(texts: Iterable[str] = ()) -> Iterator[None]:
    """Make and save figures within this. Installed fonts are found for the scripts in `texts`."""
    fallbacks = fallback_fonts(texts)
    # Publishers ask for TrueType in a PDF, but not every installed font can be embedded so.
    chosen = {"font.family": [FONT, *fallbacks], "pdf.fonttype": 3 if fallbacks else 42}
    with matplotlib.style.context(["default", _STYLE, chosen]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_figure(height: float) -> Figure:
    return FigureCanvasAgg(Figure(figsize=(WIDTH, height), layout="constrained")).figure


def chart(
    height: float, across: int = 1, down: int = 1, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure and its panels, row by row, with grid lines. `options` go to `subplots`."""
    figure = new_figure(height)
    with matplotlib.rc_context({"axes.grid": True}):
        return figure, list(figure.subplots(down, across, squeeze=False, **options).flat)


def picture(figure: Figure, name: str, caption: str) -> Picture:
    """Save a figure as a PNG and as a PDF. Equal figures give equal bytes."""
    if layout := figure.get_layout_engine():  # lay it out once, for both files
        layout.execute(figure)
        figure.set_layout_engine(None)
    png, pdf = BytesIO(), BytesIO()
    figure.savefig(png, format="png")
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf.getvalue(), Image.open(png).size)


def shorten(text: str, width: int) -> str:
    """On one line, with its middle left out if it is wider than `width` Latin letters."""
    text = one_line(text)
    if cell_len(text) <= width:
        return text
    keep = (width - 1) * len(text) // cell_len(text)
    return f"{text[: keep - keep // 2].rstrip()}…{text[len(text) - keep // 2 :].lstrip()}"


def fold(text: str, width: int = 30, lines: int = 3) -> str:
    """Wrapped, and shortened to about that many lines."""
    text = shorten(text, width * lines)
    letters = width * len(text) // max(cell_len(text), 1)
    return "\n".join(wrap(text, max(letters, 1), break_on_hyphens=False))


def row_figure(labels: Sequence[str]) -> tuple[Figure, Axes, NDArray]:
    """A figure with a row for each label, from the top down, and the y coordinate of each row."""
    crowded = len(labels) > 20
    folded = [fold(label, 46, 2) if crowded else fold(label) for label in labels]
    gap = 0.3 if len(labels) <= 2 else 0.16 if len(labels) <= 12 else 0.045
    heights = np.array([LINE * (text.count("\n") + 1) + gap for text in folded])
    rows = np.cumsum(heights) - heights / 2
    figure = new_figure(heights.sum() + 0.62)
    axes = figure.subplots()
    axes.set_yticks(rows, folded, size=7 if crowded else 8)
    axes.set_ylim(heights.sum() + 0.03, -0.03)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="both" if len(labels) > 12 else "x")
    return figure, axes, rows


def label_right(axes: Axes, y: float, text: str, colour: str, size: float = 8) -> None:
    """Write a row's verdict to the right of the axes, so that colour is never its only sign."""
    place = axes.get_yaxis_transform()
    axes.annotate(text, (1, y), (6, 0), place, "offset points", va="center", c=colour, size=size)


def label_columns(axes: Axes, places: ArrayLike, names: Sequence[str], room: int) -> None:
    """Name places on the x axis. They are slanted if they need more than `room` letters in all."""
    axes.set_xticks(places, names)
    if max(map(cell_len, names)) * len(names) > room:
        axes.set_xticks(places, names, rotation=35, ha="right", rotation_mode="anchor")


def legend_below(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Add a legend with as many columns as fit, and make the figure taller by its height."""
    labels = [shorten(label, 68) for label in labels]
    for columns in range(len(labels), 0, -1):
        legend = figure.legend(handles, labels, loc="outside lower center", ncols=columns)
        box = legend.get_window_extent()
        if box.width <= figure.bbox.width or columns == 1:
            break
        legend.remove()
    figure.set_figheight(figure.get_figheight() + box.height / figure.dpi)


def key_below(figure: Figure, looks: Mapping[str, Mapping[str, Any]], **shared: Any) -> None:
    """Add a legend, given the line properties of each label and those that all share."""
    legend_below(figure, [Line2D([], [], **{**shared, **x}) for x in looks.values()], list(looks))


def count_axis(axis: Axis, label: str) -> None:
    axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axis.set_label_text(label)


def scale_axis(
    axis: Axis, values: ArrayLike, ratio: float = 8, ticks: int = 6, label: str = ""
) -> bool:
    """Give an axis round ticks and a label, and return whether it was made logarithmic.

    It is if all `values` are positive, and the largest is over `ratio` times the smallest.
    """
    finite = np.asarray(values, float)
    finite = finite[np.isfinite(finite)]
    positive = finite[finite > 0]
    span = positive.max() / positive.min() if 0 < len(positive) == len(finite) else 1
    if logarithmic := bool(span > ratio):
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
        fitting = (subs for subs in _LOG_TICKS if len(subs) * np.log10(span) <= ticks + 1)
        subs = next(fitting, None)
        axis.set_major_locator(LogLocator(subs=subs or (1,), numticks=99 if subs else ticks))
        axis.set_minor_locator(NullLocator())
    else:
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda x, _: plain_number(x))
    if label:
        axis.set_label_text(f"{label}, log scale" if logarithmic else label)
    return logarithmic


def plain_number(x: float) -> str:
    """For a tick: 0.02, 1e−5, 60k."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(x) < 1e3 * size and (abs(x) >= 1e4 or x % 500 == 0):
            return f"{x / size:g}{suffix}".replace("-", "−")
    text = f"{x:.4g}" if abs(x) > 1e-14 else "0"
    return text.replace("e-0", "e-").replace("e+", "e").replace("-", "−")
