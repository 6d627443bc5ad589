"""Sheets of small pictures, for studies and scorecards alike: examples and kernels."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.image import BboxImage
from matplotlib.transforms import Bbox, TransformedBbox
from numpy.typing import NDArray

from lenet_bench.reports.style import LINE, WIDTH, shorten
from lenet_bench.results.record import Record

_EDGE = 0.05


class Strip(NamedTuple):
    title: str
    tiles: NDArray
    """(count, height, width, 3), from 0 to 1."""
    notes: Sequence[str] = ()
    """One under each tile."""


def sheet(strips: Sequence[Strip], across: int) -> Figure:
    """Each strip under its title, in rows of `across` tiles."""
    figure = Figure()
    inches, pitch, y = figure.dpi_scale_trans, (WIDTH - 2 * _EDGE) / across, 0.0
    for title, tiles, notes in reversed(strips):
        lines = max((note.count("\n") + 1 for note in notes), default=0)
        size = 7.5 if max(map(len, notes), default=0) <= 13 * pitch else 6
        for start in reversed(range(0, len(tiles), across)):
            y += 0.05 + lines * size / 60
            for place, note in enumerate(notes[start : start + across]):
                x = _EDGE + (place + 0.5) * pitch
                figure.text(x, y - 0.03, note, transform=inches, ha="center", va="top", size=size)
            row = tiles[start : start + across]
            pixels = mosaic(row, len(row), ceil(row.shape[2] / 8), 1)
            width = pitch * len(row)
            height = width * pixels.shape[0] / pixels.shape[1]
            left = _EDGE + width * ceil(row.shape[2] / 8) / pixels.shape[1] / 2
            box = TransformedBbox(Bbox.from_bounds(left, y, width, height), inches)
            figure.add_artist(BboxImage(box, data=pixels, interpolation="none"))
            y += height
        if title:
            figure.text(_EDGE, y + 0.04, title, transform=inches)
            y += LINE + 0.08
    figure.set_size_inches(WIDTH, y + _EDGE)
    return figure


def mosaic(tiles: NDArray, across: int, gap: int, fill: float) -> NDArray:
    """Tiles in rows, with `gap` pixels of `fill` above and to the right of each."""
    rows = ceil(len(tiles) / across)
    margins = [(0, rows * across - len(tiles)), (gap, 0), (0, gap), (0, 0)][: tiles.ndim]
    padded = np.pad(tiles, margins, constant_values=fill)
    return np.vstack([np.hstack(list(row)) for row in np.split(padded, rows)])


def as_tiles(images: NDArray) -> NDArray:
    """From (count, channels, height, width) bytes. Grey images are drawn as ink on paper."""
    pixels = np.moveaxis(images, 1, -1) / 255
    return pixels if images.shape[1] == 3 else 1 - pixels.mean(-1, keepdims=True).repeat(3, -1)


def mistaken(classes: Sequence[str], label: int, guess: int) -> str:
    """Such as "4→9". A guess of −1 is no answer."""
    truth, answer = shorten(classes[label], 9), shorten(classes[guess], 8) if guess >= 0 else "?"
    return f"{truth}→{answer}" if len(truth + answer) <= 4 else f"{truth}\n→{answer}"


def kernels(record: Record) -> tuple[str, NDArray]:
    """The name and tiles of the convolution that reads the image, each on its own scale."""
    name, weights = next(
        (name, w[:, 0]) for name, w in record.weights().items() if w.ndim == 4 and w.shape[1] == 1
    )
    weights = np.nan_to_num(weights)
    reach = np.abs(weights).max(axis=(1, 2), keepdims=True) + 1e-30
    return name.partition(".")[0], colormaps["RdBu_r"](weights / reach / 2 + 0.5)[..., :3]
