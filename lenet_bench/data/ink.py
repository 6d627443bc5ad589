"""Finding what is drawn in a photograph: the sheet, its lighting, then the ink on it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from lenet_bench.data.frames import find_frames
from lenet_bench.data.marks import (
    LARGE,
    Box,
    Mask,
    Pieces,
    Plane,
    box_of,
    is_ruled,
    reading_order,
    without_rules,
)
from lenet_bench.data.pictures import border
from lenet_bench.data.profile import INK_THRESHOLD, measure_glyph

_FAINTEST = 0.06
"""The least contrast that counts as ink, however clean the paper."""
_SMALLEST = 0.025
"""The share of the picture's side below which a mark is a speck."""


class Mark(NamedTuple):
    box: Box
    """Where it is, with some paper around it."""
    ink: Plane
    """Of that box, from 0 for paper to 1."""
    height: int
    width: int


def find_marks(grey: Plane, strokes: bool, several: bool = False) -> list[Mark]:
    """The main mark of a picture, or each of `several` in reading order. None if it is blank.

    `strokes` says that they are written with a pen, and so are narrow and evenly dark.
    """
    if max(grey.shape) >= LARGE:
        grey = _without_table(ndimage.gaussian_filter(grey, 0.8))
    return _framed_marks(grey, several) if strokes else _open_marks(grey, False, False)


def _framed_marks(grey: Plane, several: bool) -> list[Mark]:
    """The marks in a picture's frames, or if those hold none, the marks outside them."""
    frames = find_frames(grey)
    ordered = (frames[at] for at in reading_order([frame.box for frame in frames]))
    held = [mark for frame in ordered for mark in _framed_marks(frame.inside, several)]
    # A bar alone is the middle of a square 8.
    if marks := [mark for mark in held if mark.width <= 4 * mark.height]:
        return marks if several else marks[:1]
    empty = np.zeros(grey.shape, bool)
    for box, inside in frames:
        empty[box] = min(inside.shape) > 0.7 * max(grey[box].shape)  # else it may be a 0 or a 1
    marks = _open_marks(grey, True, several)
    return [mark for mark in marks if np.average(empty[mark.box], weights=mark.ink) < 0.5]


def _open_marks(grey: Plane, strokes: bool, several: bool) -> list[Mark]:
    side = max(grey.shape)
    # The paper is what remains when everything narrower than this window is wiped away.
    window = (side // 3 if strokes else side) | 1
    bright, dim = _closed(grey, window), -_closed(-grey, window)
    level = _flat_level(grey)
    if level is None:
        dark_ink = _shared_edges(grey, bright) <= _shared_edges(grey, dim)
    else:
        dark_ink = bool(level - grey.min() > grey.max() - level)

    # Light multiplies paper and ink alike. The floor keeps grain in deep shadow from growing.
    contrasts = {
        True: (bright - grey) / np.maximum(bright, max(0.35 * bright.max(), 32)),
        False: (grey - dim) / 255,
    }
    if level is None:
        for contrast in (contrasts[dark_ink], contrasts[not dark_ink]):
            found = _marks_in(contrast, strokes, several, False)
            marks = [mark for mark in found if _is_drawn(mark, contrast, grey)]
            if 2 * sum(mark.ink.sum() for mark in marks) > sum(mark.ink.sum() for mark in found):
                return marks
        return []
    marks = _marks_in(contrasts[dark_ink], strokes, several, True)
    if any(border(mark.ink).max() >= INK_THRESHOLD for mark in marks):
        # In a drawing that is cropped tight, a stroke along the edge has passed for shadow.
        return _marks_in((level - grey if dark_ink else grey - level) / 255, strokes, several, True)
    return marks


def _closed(grey: Plane, window: int) -> Plane:
    """The picture without its narrow dark parts. Slopes and the edges of shadows stay."""
    pad = window // 2 + 1
    return ndimage.grey_closing(np.pad(grey, pad, "edge"), window, mode="nearest")[
        pad:-pad, pad:-pad
    ]


def _flat_level(grey: Plane) -> float | None:
    """The background's level, if it is as even as a drawing program's."""
    level = float(np.median(border(grey)))
    is_paper = np.abs(grey - level) <= 4
    return level if border(is_paper).mean() >= 0.5 and is_paper.mean() >= 0.2 else None


def _shared_edges(grey: Plane, paper: Plane) -> float:
    """How much of the picture's edges an estimate of the paper keeps: the right one keeps less."""
    return sum(float((np.diff(grey, axis=a) * np.diff(paper, axis=a)).sum()) for a in (0, 1))


def _without_table(grey: Plane) -> Plane:
    """If the picture shows a light sheet on something darker, extend the sheet over the rest."""
    dark, light = np.percentile(grey, [10, 90])
    between = np.abs(grey - (dark + light) / 2) < (light - dark) / 8
    if light - dark < 48 or between.mean() > 0.1:
        return grey
    pieces, _ = ndimage.label(grey > (dark + light) / 2)
    sheet = pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
    # The lit part of a page runs out of the picture too, but its shadows are not so deep.
    if sheet.mean() < 0.1 or border(sheet).mean() > (0.3 if dark < 0.45 * light else 0):
        return grey
    points = np.argwhere(sheet & ~ndimage.binary_erosion(sheet))[:, ::-1]
    canvas = Image.new("1", grey.shape[::-1])
    corners = points[ConvexHull(points, qhull_options="QJ").vertices]
    ImageDraw.Draw(canvas).polygon(corners.ravel().tolist(), fill=1)
    outline = np.asarray(canvas)
    # A bold light digit is not at once this solid, this broad and this four-cornered.
    depth = ndimage.distance_transform_edt(np.pad(outline, 1))[1:-1, 1:-1]
    solid = ndimage.binary_fill_holes(sheet).sum() >= 0.95 * (area := outline.sum())
    if not solid or depth.max() ** 2 < 0.12 * area or _quadrilateral_area(corners) < 0.84 * area:
        return grey
    outside = depth < 0.06 * depth.max()
    nearest = ndimage.distance_transform_edt(outside, return_distances=False, return_indices=True)
    return np.where(outside, ndimage.uniform_filter(grey, 5)[tuple(nearest)], grey)


def _quadrilateral_area(points: NDArray) -> float:
    """Of the four points made by the longest diagonal and the farthest on each side of it."""
    steps = points[:, None] - points
    start, end = np.unravel_index((steps**2).sum(axis=2).argmax(), steps.shape[:2])
    dx, dy = steps[end, start]
    return float(np.ptp(points @ (dy, -dx))) / 2


def _marks_in(contrast: Plane, strokes: bool, several: bool, flat: bool) -> list[Mark]:
    """Take the paper's grain, specks and faint ruling out of a map of contrast with the paper."""
    side = max(contrast.shape)
    # Two and one deviations below the paper's mean: so low that there is surely no ink.
    lowest, low = np.percentile(contrast, [2, 16])
    grain = float(low - lowest)
    contrast = contrast - np.float32(low + grain)
    inked = contrast >= max(INK_THRESHOLD * _peak(contrast), 4 * grain)
    if ruled := is_ruled(inked):
        ruling = np.percentile(border(contrast)[border(inked)], 90)
        contrast, grain = contrast - ruling, max(grain, float(ruling) / 14)
    peak = _peak(contrast)
    if peak < max(_FAINTEST, 7 * grain):
        return []
    inked = contrast >= max(INK_THRESHOLD * peak, 4 * grain)
    pieces = Pieces(without_rules(inked) if strokes and not ruled else inked, contrast)
    if strokes:
        pieces.drop_surrounds()
    masks = pieces.digits(flat) if several else [pieces.main_mark()]
    boxes, marks = [box_of(mask) for mask in masks], []
    for at in reading_order(boxes):
        mask = masks[at]
        size = max(mask[boxes[at]].shape)
        # In a shadow, a stretch of a ruled line is as dark as ink.
        line = ruled and (border(mask).any() or mask.any(axis=1).sum() < size / 8)
        if size >= max(_SMALLEST * side, 3) and not line:
            marks.append(_mark(mask, boxes[at], contrast, strokes))
    return marks


def _mark(mask: Mask, box: Box, contrast: Plane, strokes: bool) -> Mark:
    """Keep the soft edge around a mark, and bring most of a stroke to full strength."""
    height, width = mask[box].shape
    size = max(height, width)
    box = _grown(box, 4 + size // 3)
    ink = np.where(ndimage.maximum_filter(mask[box], 3 + 2 * (size // 60)), contrast[box], 0)
    full = np.percentile(contrast[mask], 60 if strokes else 99)
    return Mark(box, (ink / full).clip(0, 1).astype(np.float32), height, width)


def _grown(box: Box, pixels: int) -> Box:
    rows, columns = (slice(max(axis.start - pixels, 0), axis.stop + pixels) for axis in box)
    return rows, columns


def _peak(contrast: Plane) -> float:
    """Not the very strongest pixel, which may be dust, but as many as the smallest mark has."""
    rank = int(1 + _SMALLEST * max(contrast.shape))
    return float(np.partition(contrast.ravel(), -rank)[-rank])


def _is_drawn(mark: Mark, contrast: Plane, grey: Plane) -> bool:
    """A patch of light can be as strong as pencil, but never has so even an outline."""
    faint = np.average(contrast[mark.box], weights=mark.ink) < 0.2
    return _outline_evenness(mark.ink, grey[mark.box]) > (0.65 if faint else 0.3)


def _outline_evenness(ink: Plane, grey: Plane) -> float:
    """The picture's weak steps around the mark over its strong ones: near 1 for a stroke."""
    glyph = measure_glyph(ink)
    reach = 2 + int(glyph.stroke / 3)
    box = _grown((glyph.rows, glyph.columns), 2 * reach)
    slopes = (
        [ndimage.gaussian_filter(plane[box], reach / 2, order) for order in ((0, 1), (1, 0))]
        for plane in (ink, grey)
    )
    (ink_x, ink_y), (grey_x, grey_y) = slopes
    steepness = ink_x**2 + ink_y**2
    outline = steepness > steepness.max() / 16
    steps = (ink_x * grey_x + ink_y * grey_y)[outline] / steepness[outline]
    if not steps.any():
        return 0
    weak, strong = np.percentile(steps * np.sign(steps.sum()), [10, 75])
    return float(weak / strong) if strong > 0 else 0
