"""Finding what is drawn in a photograph: the sheet, its lighting, then the ink on it."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from lenet_bench.data.pictures import border
from lenet_bench.data.profile import INK_THRESHOLD, measure_glyph

Plane = NDArray[np.float32]

_LARGE = 200
"""From this side up, a picture is smoothed against grain and may show the table around a sheet."""
_FAINTEST = 0.06
"""The least contrast that counts as ink, however clean the paper."""
_SMALLEST = 0.025
"""The share of the picture's side below which a mark is a speck."""
_TOUCHING = np.ones((3, 3), bool)


def find_ink(grey: Plane, strokes: bool) -> Plane | None:
    """The main mark of a picture, from 0 for paper to 1, or None if it is blank.

    `strokes` says that it is written with a pen, and so is narrow and evenly dark.
    """
    side = max(grey.shape)
    if side >= _LARGE:
        grey = _without_table(ndimage.gaussian_filter(grey, 0.8))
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
            if (ink := _main_mark(contrast, strokes)) is not None:
                # A patch of light can be as strong as pencil, but never has so even an outline.
                faint = np.average(contrast, weights=ink) < 0.2
                if _outline_evenness(ink, grey) > (0.65 if faint else 0.3):
                    return ink
        return None
    ink = _main_mark(contrasts[dark_ink], strokes)
    if ink is not None and border(ink).max() >= INK_THRESHOLD:
        # In a drawing that is cropped tight, a stroke along the edge has passed for shadow.
        return _main_mark((level - grey if dark_ink else grey - level) / 255, strokes)
    return ink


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


def _main_mark(contrast: Plane, strokes: bool) -> Plane | None:
    """Take the paper's grain, specks and faint ruling out of a map of contrast with the paper."""
    side = max(contrast.shape)
    # Two and one deviations below the paper's mean: so low that there is surely no ink.
    lowest, low = np.percentile(contrast, [2, 16])
    grain = float(low - lowest)
    contrast = contrast - np.float32(low + grain)
    inked = contrast >= max(INK_THRESHOLD * _peak(contrast), 4 * grain)
    if ruled := _is_ruled(inked):
        ruling = np.percentile(border(contrast)[border(inked)], 90)
        contrast, grain = contrast - ruling, max(grain, float(ruling) / 14)
    peak = _peak(contrast)
    if peak < max(_FAINTEST, 7 * grain):
        return None
    pieces, _ = ndimage.label(contrast >= max(INK_THRESHOLD * peak, 4 * grain), _TOUCHING)
    mark, size = _gathered(pieces, contrast)
    if size < max(_SMALLEST * side, 3):
        return None
    if ruled and (border(mark).any() or np.count_nonzero(mark.any(axis=1)) < size / 8):
        return None  # a stretch of a line, where a shadow has darkened it
    # Keep the soft edge around the mark, and bring most of a stroke to full strength.
    ink = np.where(ndimage.maximum_filter(mark, 3 + 2 * (size // 60)), contrast, 0)
    return (
        (ink / np.percentile(contrast[mark], 60 if strokes else 99)).clip(0, 1).astype(np.float32)
    )


def _peak(contrast: Plane) -> float:
    """Not the very strongest pixel, which may be dust, but as many as the smallest mark has."""
    rank = int(1 + _SMALLEST * max(contrast.shape))
    return float(np.partition(contrast.ravel(), -rank)[-rank])


def _is_ruled(inked: NDArray[np.bool_]) -> bool:
    """Whether ink meets two opposite edges of a large picture again and again."""
    edges = (inked[:, 0], inked[:, -1], inked[0], inked[-1])
    left, right, top, bottom = (ndimage.label(edge)[1] for edge in edges)
    return max(inked.shape) >= _LARGE and max(min(left, right), min(top, bottom)) >= 4


def _outline_evenness(ink: Plane, grey: Plane) -> float:
    """The picture's weak steps around the mark over its strong ones: near 1 for a stroke."""
    glyph = measure_glyph(ink)
    reach = 2 + int(glyph.stroke / 3)
    box = tuple(
        slice(max(axis.start - 2 * reach, 0), axis.stop + 2 * reach)
        for axis in (glyph.rows, glyph.columns)
    )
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


def _gathered(pieces: NDArray[np.int32], contrast: Plane) -> tuple[NDArray[np.bool_], int]:
    """The heaviest piece with those near it, as a 5's loose bar is, and their longer side."""
    masses = np.bincount(pieces.ravel(), contrast.ravel())[1:]
    # What runs out of the picture is more likely a shadow, a finger or the edge of the page.
    at_edge = np.isin(np.arange(1, len(masses) + 1), border(pieces))
    main = int(np.where(at_edge, masses / 8, masses).argmax())
    starts, stops = (
        np.array([[getattr(axis, end) for axis in box] for box in ndimage.find_objects(pieces)])
        for end in ("start", "stop")
    )
    chosen = np.arange(len(masses)) == main
    while True:
        start, stop = starts[chosen].min(axis=0), stops[chosen].max(axis=0)
        size = int((stop - start).max())
        gaps = np.maximum(starts - stop, start - stops).max(axis=1)
        within = ((starts >= start) & (stops <= stop)).all(axis=1)
        fits = (stops - starts).max(axis=1) <= 2 * size
        near = (gaps <= 0.4 * size) & (masses >= 0.03 * masses[main]) & (fits | ~at_edge)
        if not (added := (near | within & (masses >= 0.01 * masses[main])) & ~chosen).any():
            return np.append(False, chosen)[pieces], size
        chosen |= added
