"""One picture's way through a network: the input, each layer's maps and the answer."""

from collections.abc import Mapping
from io import BytesIO
from math import ceil

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from lenet_bench.reports.fonts import can_draw
from lenet_bench.reports.specimens import class_names, mosaic
from lenet_bench.reports.style import BLUE, PALE, WIDTH, plot_style, shorten

_MOST_CLASSES = 20
_MOST_MAPS = 64
_EDGE, _TITLE, _INPUT, _TICKS = 0.15, 0.3, 1.4, 0.55
"""Inches: the page's margin, a title, the input's side and the class names."""
_INNER = WIDTH - 2 * _EDGE


def draw_layer_maps(
    title: str,
    seen: NDArray,
    layers: Mapping[str, NDArray],
    probabilities: Mapping[str, float],
    label: str,
) -> bytes:
    """A PNG. `seen` and each of `layers` are (maps, height, width), and `seen` is in 0 to 1.

    A layer that hands on what it gets, as dropout does, is left out.
    """
    pairs = zip([seen, *layers.values()], layers.items(), strict=False)
    layers = {name: maps for below, (name, maps) in pairs if not np.array_equal(below, maps)}
    sheets = {name: _contact_sheet(maps) for name, maps in layers.items()}
    heights = [_INNER * sheet.shape[0] / sheet.shape[1] for sheet in sheets.values()]
    total = _EDGE + _TITLE * (len(layers) + 2) + _INPUT + _TICKS + sum(heights)
    with plot_style([title, *probabilities]):
        figure = Figure(figsize=(WIDTH, total))

        def place(left: float, top: float, width: float, height: float) -> Axes:
            bottom = total - top - height
            return figure.add_axes((left / WIDTH, bottom / total, width / WIDTH, height / total))

        answer = shorten(label, 20)
        if not can_draw(answer):
            answer = f"class {list(probabilities).index(label) + 1}"
        heading = f"{shorten(title, 40)} is read as {answer}"
        figure.text(_EDGE / WIDTH, 1 - _EDGE / total, heading, size=11, va="top")
        top = 2 * _TITLE
        axes = place(_EDGE, top, _INPUT, _INPUT)
        axes.imshow(seen.transpose(1, 2, 0), "gray", vmin=0, vmax=1, interpolation="nearest")
        axes.set_title("What the network saw")
        axes.set_axis_off()
        left = _EDGE + _INPUT + 0.6
        _bars(place(left, top, WIDTH - _EDGE - left, _INPUT), probabilities, label)

        top += _INPUT + _TICKS
        colours = colormaps["RdBu_r"].with_extremes(bad="white")
        for (name, maps), height in zip(layers.items(), heights, strict=True):
            axes = place(_EDGE, top + _TITLE, _INNER, height)
            reach = float(np.abs(maps).max()) or 1
            axes.imshow(sheets[name], colours, vmin=-reach, vmax=reach, interpolation="nearest")
            axes.set_title(f"{name}: {_described(maps)}; blue is −{reach:.3g}, red {reach:.3g}")
            axes.set_axis_off()
            top += _TITLE + height
        png = BytesIO()
        figure.savefig(png, format="png", dpi=220)
    return png.getvalue()


def _bars(axes: Axes, probabilities: Mapping[str, float], label: str) -> None:
    likeliest = sorted(probabilities, key=probabilities.__getitem__)[-_MOST_CLASSES:]
    shown = [name for name in probabilities if name in likeliest or name == label]
    colours = [BLUE if name == label else PALE for name in shown]
    axes.bar(range(len(shown)), [probabilities[name] for name in shown], color=colours)
    known = dict(zip(probabilities, class_names(list(probabilities), 12)[0], strict=True))
    names = [known[name] for name in shown]
    axes.set_xticks(range(len(shown)), names)
    if max(map(len, names)) * len(names) > 36:
        axes.set_xticklabels(names, rotation=35, ha="right", rotation_mode="anchor")
    axes.set(ylim=(0, 1), title="Confidence")


def _described(maps: NDArray) -> str:
    count, height, width = maps.shape
    if height == width == 1:
        return f"{count:,} units"
    cut = f", the first {_MOST_MAPS} shown" if count > _MOST_MAPS else ""
    return f"{count} map{'s' * (count > 1)} of {height}×{width}{cut}"


def _contact_sheet(maps: NDArray) -> NDArray:
    """A layer's maps, or its units as cells, side by side in rows with NaN between them."""
    if maps.shape[1:] == (1, 1):
        columns = max(42, ceil(len(maps) / 12))
    else:
        maps = maps[:_MOST_MAPS]
        columns = max(6, min(len(maps), 16))
    zoom = ceil(600 / columns / maps.shape[2])
    return mosaic(maps.repeat(zoom, 1).repeat(zoom, 2), columns, 3, np.nan)
