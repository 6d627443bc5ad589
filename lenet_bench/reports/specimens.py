"""Sheets of small pictures, for studies and scorecards alike: examples and kernels."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil, prod
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.prepare import drawn_examples, imaging_key, prepare_images
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.reports.document import Picture
from lenet_bench.reports.fonts import can_draw
from lenet_bench.reports.style import LINE, WIDTH, new_figure, picture, shorten
from lenet_bench.results.record import Record

_MOST_STRIPS = 4
_LONGEST_CLASS = 11
_MOST_CLASSES = 60
_MOST_KERNELS = 32


class Strip(NamedTuple):
    """Small pictures that belong together, under one title."""

    title: str
    tiles: NDArray
    """(count, height, width, 3), from 0 to 1."""
    notes: Sequence[str] = ()
    """One under each tile."""


def sheet(strips: Sequence[Strip], across: int) -> Figure:
    """Each strip under its title, in rows of `across` tiles."""
    rows = [
        Strip("" if i else title, tiles[i : i + across], notes[i : i + across])
        for title, tiles, notes in strips
        for i in range(0, len(tiles), across)
    ]
    images = [mosaic(row.tiles, across, ceil(row.tiles.shape[2] / 8), 1) for row in rows]
    heights = [WIDTH * image.shape[0] / image.shape[1] for image in images]
    lines = sum(bool(row.title) + max(map(_line_count, row.notes), default=0) for row in rows)
    crowded = any(len(note) * across > 70 for row in rows for note in row.notes)
    figure = new_figure(sum(heights) + LINE * lines + 0.1 * len(rows))
    panels = figure.subplots(len(rows), squeeze=False, height_ratios=heights)
    for axes, row, image in zip(panels.flat, rows, images, strict=True):
        axes.imshow(np.round(image * 255).astype(np.uint8), interpolation="none")
        centres = np.arange(len(row.notes)) * image.shape[1] / across + row.tiles.shape[2] / 2
        axes.set_xticks(centres, row.notes, size=6 if crowded else 7.5)
        axes.set_title(row.title, pad=1)
        axes.set(yticks=[], frame_on=False)
        axes.tick_params(length=0, pad=2)
    return figure


def _line_count(text: str) -> int:
    return text.count("\n") + 1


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


def class_names(classes: Sequence[str]) -> tuple[list[str], str]:
    """Short names for the classes, and a sentence for the caption if they had to be numbered.

    They are numbered if no font has their script, or if two look alike once shortened.
    """
    names = [shorten(name, _LONGEST_CLASS) for name in classes]
    if can_draw("".join(names)) and len(set(names)) == len(names):
        return names, ""
    key = ", ".join(f"{i} is {name}" for i, name in enumerate(classes[:_MOST_CLASSES], 1))
    return [str(i + 1) for i in range(len(classes))], f" The classes are numbered: {key}."


def mistake_note(names: Sequence[str], label: int, guess: int) -> str:
    """Such as "4→9". A guess of −1 is no answer."""
    truth, answer = names[label], names[guess] if guess >= 0 else "?"
    return f"{truth}→{answer}" if len(truth + answer) <= 4 else f"{truth}\n→{answer}"


def training_images(inputs: Mapping[str, tuple[Dataset, Recipe]]) -> Iterator[Picture]:
    """A few images of each class. Recipes that prepare their images alike share one strip."""
    ways: dict[tuple, str] = {}
    for label, (dataset, recipe) in inputs.items():
        ways.setdefault((dataset.fingerprint, imaging_key(recipe)), label)
    strips, keys = [], []
    for label in list(ways.values())[:_MOST_STRIPS]:
        dataset, recipe = inputs[label]
        count = 3 if len(ways) == 1 and len(dataset.classes) <= 24 else 2
        tiles = _first_of_each_class(dataset, recipe, count)
        names, key = class_names(dataset.classes)
        keys.append(key)
        size = "{}×{}".format(*tiles.shape[2:4])
        title = f"{size}, for {shorten(label, 60)}" if len(ways) > 1 else size
        strips.append(Strip(title, _stacked(tiles), names[:_MOST_CLASSES]))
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


def _first_of_each_class(dataset: Dataset, recipe: Recipe, count: int) -> NDArray:
    """(classes, count, height, width, 3), of images that the recipe trains on; white if too few."""
    labels = dataset.train.labels.copy()
    labels[~np.isin(np.arange(len(labels)), drawn_examples(dataset, recipe)[0])] = -1
    classes = range(min(len(dataset.classes), _MOST_CLASSES))
    chosen = [np.flatnonzero(labels == i)[:count] for i in classes]
    images = prepare_images(dataset.train.images[np.concatenate(chosen)], recipe, dataset.margin)
    tiles = np.ones((len(classes), count, *images.shape[2:], 3))
    tiles[np.arange(count) < np.c_[list(map(len, chosen))]] = as_tiles(images, on_paper=False)
    return tiles


def first_layers(records: Mapping[str, Record], name: str) -> Iterator[Picture]:
    """The first layer's kernels, for each labelled run. A full layer's are the image's size."""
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
    if len(shown) < len(weights):
        title += f", {len(shown)} of {len(weights):,}"
    return Strip(title, _stacked(colours))


def _stacked(groups: NDArray) -> NDArray:
    """Make one tall tile of each group of tiles."""
    return np.array([mosaic(tiles, 1, 1, 1)[1:, :-1] for tiles in groups])
