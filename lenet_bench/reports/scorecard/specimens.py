"""One trained network up close: the digits that it gets wrong, and its first filters."""

from math import ceil

import numpy as np
from numpy.typing import NDArray

from lenet_bench.reports import style
from lenet_bench.reports.document import Picture
from lenet_bench.results.record import Record

_ACROSS = 14
_MOST_MISTAKES = 10 * _ACROSS
_CELL = 1.3
"""A digit's height with its label, in digit widths."""


def mistakes(label: str, record: Record, images: NDArray[np.uint8]) -> Picture:
    """As Figure 8 of the 1998 paper shows them."""
    arrays = record.arrays()
    labels, guesses = arrays["test_labels"], arrays["test_predictions"]
    wrong = np.flatnonzero(labels != guesses)
    shown = wrong[:_MOST_MISTAKES]
    rows = max(ceil(len(shown) / _ACROSS), 1)
    side = images.shape[-1]
    width = side + side // 4
    height = round(_CELL * width)
    sheet = np.zeros((rows * height, _ACROSS * width), np.uint8)
    figure = style.new_figure(style.WIDTH * len(sheet) / sheet.shape[1] + 0.1)
    axes = figure.subplots()
    for place, example in enumerate(shown):
        top, left = place // _ACROSS * height, place % _ACROSS * width + side // 8
        sheet[top : top + side, left : left + side] = images[example, 0]
        guess = record.classes[guesses[example]] if guesses[example] >= 0 else "?"
        text = f"{record.classes[labels[example]]}→{guess}"
        axes.text(
            left + side / 2,
            top + side * 1.05,
            text,
            ha="center",
            va="top",
            size=6.5,
            color=style.VERMILION,
        )
    axes.imshow(sheet, cmap="gray_r", vmin=0, vmax=255, interpolation="none")
    axes.set_axis_off()
    some = f"The first {len(shown)} of the" if len(shown) < len(wrong) else "The"
    caption = (
        f"{some} {len(wrong):,} test digits that seed {record.seed} of {label} gets wrong. "
        "Under each are its label and the answer."
    )
    return style.picture(figure, "mistakes", caption)


def filters(label: str, record: Record) -> Picture:
    """The kernels of the convolution that reads the image."""
    name, kernels = next(
        (name, w[:, 0]) for name, w in record.weights().items() if w.ndim == 4 and w.shape[1] == 1
    )
    rows = ceil(len(kernels) / 6)
    figure = style.new_figure(0.9 * rows + 0.1)
    panels = figure.subplots(rows, min(len(kernels), 6), squeeze=False).ravel()
    for axes, kernel in zip(panels, np.nan_to_num(kernels), strict=True):
        reach = np.abs(kernel).max()
        axes.imshow(kernel, cmap="RdBu_r", vmin=-reach, vmax=reach, interpolation="none")
        axes.set_axis_off()
    caption = (
        f"The filters that seed {record.seed} of {label} learned in {name.partition('.')[0]}. "
        "Red is positive and blue negative, each filter on its own scale."
    )
    return style.picture(figure, "filters", caption)
