"""One picture's way through a network: the input, each layer's maps and the answer."""

from collections.abc import Mapping
from io import BytesIO
from math import ceil

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import NDArray

from lenet_bench.notices import counted
from lenet_bench.reports.fonts import can_draw
from lenet_bench.reports.specimens import class_names, mosaic
from lenet_bench.reports.style import (
    BLUE,
    PALE,
    WIDTH,
    label_columns,
    new_figure,
    plot_style,
    shorten,
)

_MOST_CLASSES = 20
_MOST_MAPS = 64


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
    sheets = [_contact_sheet(maps) for maps in layers.values()]
    heights = [1.4, *(WIDTH * sheet.shape[0] / sheet.shape[1] for sheet in sheets)]
    with plot_style([title, *probabilities]):
        figure = new_figure(sum(heights) + 0.25 * len(heights) + 0.6)
        grid = figure.add_gridspec(len(heights), 2, height_ratios=heights, width_ratios=(2, 5))
        answer = shorten(label, 20)
        if not can_draw(answer):
            answer = f"class {list(probabilities).index(label) + 1}"
        figure.suptitle(f"{shorten(title, 40)} is read as {answer}", x=0.01, ha="left", size=11)
        axes = figure.add_subplot(grid[0, 0], title="What the network saw")
        axes.imshow(seen.transpose(1, 2, 0), "gray", vmin=0, vmax=1, interpolation="nearest")
        axes.set_axis_off()
        _bars(figure.add_subplot(grid[0, 1]), probabilities, label)

        colours = colormaps["RdBu_r"].with_extremes(bad="white")
        for row, ((name, maps), sheet) in enumerate(zip(layers.items(), sheets, strict=True), 1):
            axes = figure.add_subplot(grid[row, :])
            reach = float(np.abs(maps).max()) or 1
            axes.imshow(sheet, colours, vmin=-reach, vmax=reach, interpolation="nearest")
            axes.set_title(f"{name}: {_described(maps)}; blue is −{reach:.3g}, red {reach:.3g}")
            axes.set_axis_off()
        png = BytesIO()
        figure.savefig(png, format="png")
    return png.getvalue()


def _bars(axes: Axes, probabilities: Mapping[str, float], label: str) -> None:
    likeliest = sorted(probabilities, key=probabilities.__getitem__)[-_MOST_CLASSES:]
    shown = [name for name in probabilities if name in likeliest or name == label]
    colours = [BLUE if name == label else PALE for name in shown]
    axes.bar(range(len(shown)), [probabilities[name] for name in shown], color=colours)
    known = dict(zip(probabilities, class_names(list(probabilities))[0], strict=True))
    label_columns(axes, range(len(shown)), [known[name] for name in shown], room=36)
    axes.set(ylim=(0, 1), title="Confidence")


def _described(maps: NDArray) -> str:
    count, height, width = maps.shape
    if height == width == 1:
        return f"{count:,} units"
    cut = f", the first {_MOST_MAPS} shown" if count > _MOST_MAPS else ""
    return f"{counted(count, 'map')} of {height}×{width}{cut}"


def _contact_sheet(maps: NDArray) -> NDArray:
    """A layer's maps, or its units as cells, side by side in rows with NaN between them."""
    if maps.shape[1:] == (1, 1):
        columns = max(42, ceil(len(maps) / 12))
    else:
        maps = maps[:_MOST_MAPS]
        columns = max(6, min(len(maps), 16))
    zoom = ceil(600 / columns / maps.shape[2])
    return mosaic(maps.repeat(zoom, 1).repeat(zoom, 2), columns, 3, np.nan)
