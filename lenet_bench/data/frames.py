"""The boxes of a form and the axes of a plot, which hold digits and are no part of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage

from lenet_bench.data.geometry import fitted_size
from lenet_bench.data.marks import TOUCHING, Box, Plane, is_ruled
from lenet_bench.data.pictures import scaled

_SMALLEST = 24
"""Pixels a side. In less, a loop of a stroke cannot be told from a box."""
_MARGIN = 0.12
"""The share of a frame's shorter side within which its own line lies."""


class Frame(NamedTuple):
    box: Box
    inside: Plane
    """Set straight, without the frame's line and those that divide it into cells."""


def find_frames(grey: Plane) -> list[Frame]:
    """The four-cornered outlines and panels of a picture, of about the size of the largest."""
    steps = ndimage.morphological_gradient(grey, 3)
    edges = steps > max(0.2 * np.percentile(steps, 99.8), 5 * np.median(steps), 8)
    if is_ruled(edges):
        return []
    filled = ndimage.binary_fill_holes(edges)
    pieces, _ = ndimage.label(filled, TOUCHING)
    boxes = enumerate(ndimage.find_objects(pieces), 1)
    shapes = [(box, pieces[box] == n) for n, box in boxes if min(pieces[box].shape) >= _SMALLEST]
    found = [(box, piece.shape, _corners(piece)) for box, piece in shapes]
    sure = [(shape, corners) for _, shape, corners in found if corners is not None]
    frames = []
    for box, shape, corners in found:
        # In a row of boxes, one that a stroke has put out of shape is like its neighbours.
        alike = (like for size, like in sure if np.allclose(size, shape, rtol=0.15))
        if (corners := next(alike, None) if corners is None else corners) is not None:
            planes = (_straightened(plane[box], corners) for plane in (grey, edges))
            frames.append(Frame(box, _without_lines(*planes)))
    largest = max((min(frame.inside.shape) for frame in frames), default=0)
    # A colour bar is narrower than its plot.
    return [frame for frame in frames if min(frame.inside.shape) >= max(0.4 * largest, 8)]


def _corners(piece: NDArray[np.bool_]) -> NDArray | None:
    """(x, y) from the top left, anticlockwise, if the piece is a rectangle seen from the front."""
    # Opening takes off ticks, and strokes that run out of their box.
    reach = min(piece.shape) // 8 | 1
    body = ndimage.maximum_filter(ndimage.minimum_filter(piece, reach, mode="constant"), reach)
    if body.sum() < 0.85 * piece.sum():
        return None
    points = np.argwhere(body)[:, ::-1]
    towards = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)])
    corners = points[(points @ towards.T).argmax(axis=0)] + (towards + 1) // 2
    outline = Image.new("1", body.shape[::-1])
    ImageDraw.Draw(outline).polygon((corners - (towards + 1) // 2).ravel().tolist(), fill=1)
    straight = np.count_nonzero(body != np.asarray(outline)) < 0.065 * body.sum()
    sides = corners - np.roll(corners, 1, axis=0)
    turns = np.diff(np.unwrap(np.arctan2(*sides.T)))
    return corners if straight and np.allclose(turns, np.pi / 2, atol=0.25) else None


def _straightened(plane: NDArray, corners: NDArray) -> Plane:
    width, height = (round(np.hypot(*(corners[at] - corners[0]))) for at in (3, 1))
    image = Image.fromarray(np.pad(plane.astype(np.float32), 1, "edge"))
    quad = (corners + 1).ravel().tolist()
    return np.asarray(
        image.transform((width, height), Image.Transform.QUAD, quad, Image.Resampling.BILINEAR)
    )


def _without_lines(grey: Plane, edges: Plane) -> Plane:
    """Cut the lines out. A stroke that crossed one is whole again."""
    side = min(grey.shape)
    margin, wobble = round(_MARGIN * side), 1 + 2 * max(side // 60, 1)
    kept, dividers = [], []
    for along in (edges, edges.T):
        covered = (ndimage.maximum_filter1d(along, wobble, axis=0) > 0.3).mean(axis=1)
        start, stop = (
            max([0, *np.flatnonzero(end[:margin] > 0.75)]) + 2 for end in (covered, covered[::-1])
        )
        inner = np.arange(start, len(covered) - stop)
        kept.append(inner)
        dividers.append(ndimage.binary_closing(covered[inner] > 0.97, np.ones(wobble)))
    # One line down a square is more likely a 1.
    if max(grey.shape) > 1.4 * side or all(map(np.any, dividers)):
        kept = [inner[~lines] for inner, lines in zip(kept, dividers, strict=True)]
    inside = grey[np.ix_(*kept)]
    return _on_paper(inside) if inside.size else inside


def _on_paper(inside: Plane) -> Plane:
    """With paper all around it, a stroke that lay along the frame does not pass for a shadow."""
    height, width = inside.shape
    small = scaled(
        inside, *fitted_size(height, width, 20 * max(height, width) // min(height, width))
    )
    paper = np.pad(scaled(ndimage.median_filter(small, 11), height, width), 3, "edge")
    paper[3:-3, 3:-3] = inside
    return paper
