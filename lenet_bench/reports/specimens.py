"""Sheets of small pictures, for studies and scorecards alike: examples and kernels."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil, prod
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.prepare import imaging_key, prepare_images, unused_examples
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.reports.document import Picture
from lenet_bench.reports.fonts import can_draw
from lenet_bench.reports.style import LINE, WIDTH, picture, shorten
from lenet_bench.results.record import Record

_EDGE = 0.05
_MOST_STRIPS = 4
_MOST_CLASSES = 60
_MOST_KERNELS = 32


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
            row, gap = tiles[start : start + across], ceil(tiles.shape[2] / 8)
            pixels = mosaic(row, len(row), gap, 1)[gap:]
            zoom = pitch * len(row) / pixels.shape[1]
            box = Bbox.from_bounds(_EDGE + zoom * gap / 2, y, pitch * len(row), zoom * len(pixels))
            add_image(figure, box, pixels)
            y += box.height + 0.03
        if title:
            figure.text(_EDGE, y + 0.04, title, transform=inches)
            y += LINE + 0.08
    figure.set_size_inches(WIDTH, y + _EDGE)
    return figure


def add_image(figure: Figure, box: Bbox, pixels: NDArray) -> None:
    """At `box`, in inches, pixel for pixel. All of a figure's images share one unseen axes."""
    axes = figure.axes[0] if figure.axes else figure.add_axes((0, 0, 1, 1), visible=False)
    image = AxesImage(axes, interpolation="none", extent=(box.x0, box.x1, box.y0, box.y1))
    image.set(data=np.round(pixels * 255).astype(np.uint8), transform=figure.dpi_scale_trans)
    figure.add_artist(image)


def mosaic(tiles: NDArray, across: int, gap: int, fill: float) -> NDArray:
    """Tiles in rows, with `gap` pixels of `fill` above and to the right of each."""
    rows = ceil(len(tiles) / across)
    margins = [(0, rows * across - len(tiles)), (gap, 0), (0, gap), (0, 0)][: tiles.ndim]
    padded = np.pad(tiles, margins, constant_values=fill)
    return np.vstack([np.hstack(list(row)) for row in np.split(padded, rows)])


def as_tiles(images: NDArray, on_paper: bool = True) -> NDArray:
    """From (count, channels, height, width) bytes. `on_paper` draws a grey image's 0 as white."""
    pixels = np.moveaxis(images, 1, -1) / 255
    if images.shape[1] == 3:
        return pixels
    grey = pixels.mean(-1, keepdims=True).repeat(3, -1)
    return 1 - grey if on_paper else grey


def class_names(classes: Sequence[str], width: int = 10) -> tuple[list[str], str]:
    """Names to draw, and a caption's key to them: numbers, if they lack a font or look alike."""
    names = [shorten(name, width) for name in classes]
    if can_draw("".join(names)) and len(set(names)) == len(names):
        return names, ""
    key = ", ".join(f"{i} is {name}" for i, name in enumerate(classes[:_MOST_CLASSES], 1))
    return [str(i + 1) for i in range(len(classes))], f" The classes are numbered: {key}."


def mistaken(names: Sequence[str], label: int, guess: int) -> str:
    """Such as "4→9". A guess of −1 is no answer."""
    truth, answer = names[label], names[guess] if guess >= 0 else "?"
    return f"{truth}→{answer}" if len(truth + answer) <= 4 else f"{truth}\n→{answer}"


def training_images(inputs: Mapping[str, tuple[Dataset, Recipe]]) -> Iterator[Picture]:
    """A few of each class, once for each way in which the labelled recipes prepare them."""
    ways: dict[tuple, str] = {}
    for label, (dataset, recipe) in inputs.items():
        ways.setdefault((dataset.fingerprint, imaging_key(recipe)), label)
    strips, keys = [], []
    for label in list(ways.values())[:_MOST_STRIPS]:
        dataset, recipe = inputs[label]
        classes, labels = dataset.classes[:_MOST_CLASSES], dataset.train.labels.copy()
        count = 3 if len(ways) == 1 and len(classes) <= 24 else 2
        if (kept := round((recipe.train_size or len(labels)) * (1 - recipe.validation))) < len(
            labels
        ):
            labels[unused_examples(dataset, ((recipe.split_seed, kept),))] = -1
        chosen = [np.flatnonzero(labels == i)[:count] for i in range(len(classes))]
        images = prepare_images(
            dataset.train.images[np.concatenate(chosen)], recipe, dataset.margin
        )
        tiles = np.ones((len(classes), count, *images.shape[2:], 3))
        tiles[np.arange(count) < np.c_[list(map(len, chosen))]] = as_tiles(images, on_paper=False)
        names, key = class_names(dataset.classes)
        keys.append(key)
        size = "{}×{}".format(*images.shape[2:])
        title = f"{size}, for {shorten(label, 60)}" if len(ways) > 1 else size
        columns = np.array([mosaic(own, 1, 1, 1)[1:, :-1] for own in tiles])
        strips.append(Strip(title, columns, names[:_MOST_CLASSES]))
    if strips:
        caption = (
            "The first training images of each class, as the network gets them before any "
            "distortion. The lowest pixel value is black. If they look wrong, the data was misread."
        )
        if len(ways) > _MOST_STRIPS:
            caption += f" Shown are {_MOST_STRIPS} of {len(ways)} ways of preparing them."
        across = min(max(10, *(len(strip.tiles) for strip in strips)), 12)
        yield picture(
            sheet(strips, across), "training-images", caption + "".join(dict.fromkeys(keys))
        )


def first_layers(records: Mapping[str, Record], name: str) -> Iterator[Picture]:
    """The weights with which each labelled run reads the image."""
    strips, coloured = [], any(record.input_shape[0] > 1 for record in records.values())
    for label, record in list(records.items())[: 2 if coloured else _MOST_STRIPS]:
        layer, weights = next(((n, w) for n, w in record.weights().items() if w.ndim > 1), ("", 0))
        if np.ndim(weights) == 2 and np.shape(weights)[1] == prod(record.input_shape):
            weights = np.reshape(weights, (-1, *record.input_shape))
        if np.ndim(weights) == 4:
            strips.append(_kernels(label, record, layer, np.asarray(weights)))
    if strips:
        caption = (
            "The first layer's learned kernels. Red is positive and blue negative, each kernel on "
            "its own scale."
        )
        if coloured:
            caption += " A kernel's input channels lie one above the other."
        across = min(max(10, *(len(strip.tiles) for strip in strips)), 16)
        yield picture(sheet(strips, across), name, caption)


def _kernels(label: str, record: Record, layer: str, weights: NDArray) -> Strip:
    shown = np.nan_to_num(weights[:_MOST_KERNELS], posinf=0, neginf=0)
    reach = np.abs(shown).max(axis=(1, 2, 3), keepdims=True) + 1e-30
    colours = colormaps["RdBu_r"](shown / reach / 2 + 0.5)[..., :3].repeat(2, 2).repeat(2, 3)
    title = f"{shorten(label, 44)}, seed {record.seed}: {shorten(layer.rpartition('.')[0], 14)}"
    title += f", {len(shown)} of {len(weights):,}" * (len(shown) < len(weights))
    return Strip(title, np.array([mosaic(own, 1, 1, 1)[1:, :-1] for own in colours]))
