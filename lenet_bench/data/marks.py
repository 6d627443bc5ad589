"""Which pieces of ink make one digit, and in what order the digits are read."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from lenet_bench.data.pictures import border

Plane = NDArray[np.float32]
Mask = NDArray[np.bool_]
Box = tuple[slice, slice]
"""Rows and columns."""

LARGE = 200
"""From this side up, a picture is smoothed against grain and may show the table around a sheet."""
TOUCHING = np.ones((3, 3), bool)
MAX_DIGITS = 200


class TooManyMarks(Exception):
    pass


class Pieces:
    """The connected pieces of ink in a picture. A set of them is a mask over their numbers."""

    def __init__(self, inked: Mask, contrast: Plane) -> None:
        self.numbers, count = ndimage.label(inked, TOUCHING)
        self.boxes = ndimage.find_objects(self.numbers)
        self.masses = np.bincount(self.numbers.ravel(), contrast.ravel())[1:]
        self.starts = np.array([(rows.start, columns.start) for rows, columns in self.boxes])
        self.stops = np.array([(rows.stop, columns.stop) for rows, columns in self.boxes])
        self.sizes = self.stops - self.starts
        # What runs out of the picture is more likely a shadow, a finger or the edge of the page.
        self.at_edge = np.isin(np.arange(1, count + 1), border(self.numbers))

    @property
    def main(self) -> int:
        return int(np.where(self.at_edge, self.masses / 8, self.masses).argmax())

    def mask(self, chosen: Mask) -> Mask:
        return np.append(False, chosen)[self.numbers]

    def gaps(self, chosen: Mask) -> NDArray:
        """From each piece's box to that of the chosen ones, down and across."""
        start, stop = self.starts[chosen].min(axis=0), self.stops[chosen].max(axis=0)
        return np.maximum(self.starts - stop, start - self.stops)

    def extent(self, chosen: Mask) -> NDArray:
        return self.stops[chosen].max(axis=0) - self.starts[chosen].min(axis=0)

    def drop_surrounds(self) -> None:
        """Leave out a ring, an open box or two axes around a mark, with all that is outside."""
        for outer in np.argsort(-self.sizes.prod(axis=1))[:MAX_DIGITS]:
            start, stop, size = self.starts[outer], self.stops[outer], self.sizes[outer]
            within = ((self.starts > start) & (self.stops < stop)).all(axis=1)
            off_centre = np.abs((self.starts + self.stops - start - stop) / size).max(axis=1)
            if not (within & (off_centre < 0.5) & (self.sizes[:, 0] >= 0.25 * size[0])).any():
                continue
            places = 2 * np.argwhere(self.numbers[self.boxes[outer]] == outer + 1) / size - 1
            if np.mean(np.hypot(*places.T) > 0.75) > 0.97:
                self.masses[outer] = 0
                self.masses[~within & (self.sizes[:, 0] < 0.15 * size[0])] = 0  # ticks' labels

    def main_mark(self) -> Mask:
        """The heaviest piece with those near it, as a 5's loose bar is."""
        shares = self.masses / self.masses[self.main]
        chosen = np.arange(len(shares)) == self.main
        while True:
            size = self.extent(chosen).max()
            start, stop = self.starts[chosen].min(axis=0), self.stops[chosen].max(axis=0)
            within = ((self.starts >= start) & (self.stops <= stop)).all(axis=1)
            fits = (self.sizes.max(axis=1) <= 2 * size) | ~self.at_edge
            near = (self.gaps(chosen).max(axis=1) <= 0.4 * size) & (shares >= 0.03) & fits
            if not (added := (near | within & (shares >= 0.01)) & ~chosen).any():
                return self.mask(chosen)
            chosen |= added

    def digits(self, cropped: bool) -> list[Mask]:
        """One mark for each digit. In a picture that may be `cropped`, they can touch its edge."""
        heights = self.sizes[:, 0]
        shares = self.masses / self.masses[self.main]
        usable = (shares > 0) & (~self.at_edge | cropped | self.at_edge[self.main])
        height = heights[usable & (shares >= 0.2)].max()
        tall = np.flatnonzero(usable & (heights >= 0.5 * height) & (shares >= 0.05))
        if len(tall) > MAX_DIGITS:
            raise TooManyMarks
        count, groups = connected_components(self._one_digit(tall))
        whole = self.main_mark()
        if count == 1 or _is_broken(
            whole | self.mask(np.isin(np.arange(len(shares)), tall)), height
        ):
            return _cut_apart(whole, 2, 0)
        cores = [np.isin(np.arange(len(shares)), tall[groups == at]) for at in range(count)]
        # Of two digits as near, a loose piece belongs to the one that it is above or below.
        gaps = np.array([self.gaps(core) for core in cores])
        owners = (gaps[..., 0].clip(0) + gaps[..., 1]).argmin(axis=0)
        loose = usable & ~np.any(cores, axis=0) & (shares >= 0.02)
        down, across = gaps[owners, np.arange(len(owners))].T
        # A 5's bar is at its top. What stands lower beside a digit is a hyphen or a point.
        high = (
            self.starts[:, 0]
            < np.array([self.starts[c, 0].min() for c in cores])[owners] + height / 4
        )
        loose &= (np.maximum(down, across) <= 0.3 * height) & (high | (across < 0))
        marks = (self.mask(core | loose & (owners == at)) for at, core in enumerate(cores))
        usual = np.median([self.extent(core)[0] for core in cores])
        return [digit for mark in marks for digit in _cut_apart(mark, 1.25, usual)]

    def _one_digit(self, tall: NDArray) -> Mask:
        """For each two tall pieces: whether they are near, and not side by side as digits are."""
        starts, stops, heights = self.starts[tall], self.stops[tall], self.sizes[tall, 0]
        gaps = np.maximum(starts[:, None] - stops, starts - stops[:, None])
        both = np.maximum(stops[:, None], stops) - np.minimum(starts[:, None], starts)
        level = -gaps[..., 0] / both[..., 0]
        narrower = np.minimum(self.sizes[tall, 1, None], self.sizes[tall, 1])
        beside = (level >= 0.55) & (-gaps[..., 1] < 0.7 * narrower)
        # Among many pieces, those above each other are more likely on two lines.
        near = gaps.max(axis=2) <= (0.2 if len(tall) < 4 else 0.05) * np.maximum(
            heights[:, None], heights
        )
        return near & ~beside & (both[..., 1] <= 1.2 * both[..., 0])


def without_rules(inked: Mask) -> Mask:
    """Erase each straight line that is drawn under digits, though they may stand on it."""
    numbers, _ = ndimage.label(inked, TOUCHING)
    boxes = ndimage.find_objects(numbers)
    tallest = max(rows.stop - rows.start for rows, _ in boxes)
    kept = inked.copy()
    for number, box in enumerate(boxes, 1):
        height, width = (piece := numbers[box] == number).shape
        if width < max(2.2 * height, 1.5 * tallest, 40):
            continue
        across, bottom = np.arange(width), height - 1 - piece[::-1].argmax(axis=0)
        half = width // 2  # medians, since strokes may hang below the line
        slope = np.median(bottom[-half:] - bottom[:half]) / (width - half)
        start = np.median(bottom - slope * across)
        above = start + slope * across - np.arange(height)[:, None]
        if np.mean(np.abs(start + slope * across - bottom) <= 2 + width / 150) > 0.7:
            reach = np.percentile(piece.sum(axis=0), 20) + 1 + width / 150
            standing = (piece & (reach < above) & (above <= reach + 2)).any(axis=0)
            kept[box] &= ~(piece & (np.abs(above) <= reach) & ~standing)
    return kept if kept.any() else inked


def _is_broken(mark: Mask, height: int) -> bool:
    """Whether pieces all but touch and have one digit's proportions, as where a pen has skipped."""
    mark = mark[box_of(mark)]
    bridged = ndimage.distance_transform_edt(~mark) <= 0.07 * height
    return mark.shape[1] <= 1.35 * len(mark) and ndimage.label(bridged, TOUCHING)[1] == 1


def _cut_apart(mark: Mask, widest: float, usual: float) -> list[Mask]:
    """Digits that touch, cut where there is least ink.

    They are over `widest` times as wide as the `usual` digit is high, or as they are themselves.
    """
    rows, columns = box_of(mark)
    height, width = mark[rows, columns].shape
    height = max(usual, 0.85 * height) if usual else height
    if not widest * height < width < 12 * height or height < 12:
        return [mark]
    count = max(round(width / (0.8 * height)), 2)
    ink, places = mark.sum(axis=0) / height, np.arange(mark.shape[1])
    evenly = np.linspace(columns.start, columns.stop, count + 1)[1:-1]
    cuts = [0, *((ink + 2 * ((places - x) / height) ** 2).argmin() for x in evenly), len(places)]
    digits = (mark & (left <= places) & (places < right) for left, right in pairwise(cuts))
    return [digit for digit in digits if digit.any()]


def box_of(mark: Mask) -> Box:
    rows, columns = (np.flatnonzero(mark.any(axis=axis)) for axis in (1, 0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def reading_order(boxes: Sequence[Box]) -> list[int]:
    """Line by line from the top, and from left to right. A line may slope."""
    lines: list[list[int]] = []
    for at in sorted(range(len(boxes)), key=lambda at: boxes[at][1].start + boxes[at][1].stop):
        rows = boxes[at][0]
        lasts = (boxes[line[-1]][0] for line in lines)
        shared = [min(rows.stop, last.stop) - max(rows.start, last.start) for last in lasts]
        if max(shared, default=0) >= 0.3 * (rows.stop - rows.start):
            lines[np.argmax(shared)].append(at)
        else:
            lines.append([at])
    lines.sort(key=lambda line: boxes[line[0]][0].start)
    return [at for line in lines for at in line]


def is_ruled(inked: Mask) -> bool:
    """Whether ink meets two opposite edges of a large picture again and again."""
    edges = (inked[:, 0], inked[:, -1], inked[0], inked[-1])
    left, right, top, bottom = (ndimage.label(edge)[1] for edge in edges)
    return max(inked.shape) >= LARGE and max(min(left, right), min(top, bottom)) >= 4
