"""What a data set's images look like, so that a new picture can be made to look the same."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.pictures import border

INK_THRESHOLD = 0.3
"""The share of the strongest ink from which a pixel belongs to the glyph."""
_SAMPLE = 200


@dataclass(frozen=True)
class Profile:
    """Kept in each record, so that `predict` needs no data set. Lengths are in pixels."""

    channels: int
    height: int
    width: int
    margin: int
    paper: float | None = None
    """The grey level of the background, if the images are marks on a plain one."""
    size: float | None = None
    """The marks' longer side, if all are of one size and centred. Only then are the rest set."""
    ink: float = 255
    stroke: float = 0
    by_mass: bool = False
    """Whether the centre of mass is what stays in place, as in MNIST, or that of the box."""
    centre_y: float = 0
    centre_x: float = 0
    solid: bool = False
    """Whether the marks fill their box, as garments do and handwriting does not."""


class Glyph(NamedTuple):
    """The measures of one mark. Centres are (y, x)."""

    rows: slice
    columns: slice
    size: int
    stroke: float
    box_centre: tuple[float, float]
    mass_centre: tuple[float, float]


def measure_glyph(ink: NDArray) -> Glyph:
    """`ink` is one plane that runs from 0 for paper to 1, and is not blank."""
    rows, columns = (np.flatnonzero(ink.max(axis=axis) >= INK_THRESHOLD) for axis in (1, 0))
    framed = np.pad(ink, 1)
    outline = np.hypot(np.diff(framed, axis=0)[:, 1:], np.diff(framed, axis=1)[1:]).sum()
    y, x = (np.average(np.arange(len(mass)), weights=mass) for mass in (ink.sum(1), ink.sum(0)))
    return Glyph(
        slice(rows[0], rows[-1] + 1),
        slice(columns[0], columns[-1] + 1),
        int(max(np.ptp(rows), np.ptp(columns))) + 1,
        float(2 * ink.sum() / outline),  # a stroke's area is its width times half its outline
        ((rows[0] + rows[-1]) / 2, (columns[0] + columns[-1]) / 2),
        (y, x),
    )


def measure_profile(images: NDArray[np.uint8], margin: int) -> Profile:
    channels, height, width = images.shape[1:]
    sample = images[:: -(-len(images) // _SAMPLE), 0].astype(np.float32)
    edges = border(sample)
    papers = np.median(edges, axis=1)
    paper = float(np.median(papers))
    inks = (sample - papers[:, None, None]) * (-1 if paper > 127 else 1)
    peaks = inks.max(axis=(1, 2))
    plain = np.mean(np.abs(edges - papers[:, None]) <= 24) >= 0.6
    marked = peaks > np.maximum(-inks.min(axis=(1, 2)), 0)
    if channels > 1 or not plain or marked.mean() < 0.9:
        return Profile(channels, height, width, margin)

    glyphs = [measure_glyph(ink.clip(0) / ink.max()) for ink in inks[marked]]
    small, size, large = np.percentile([glyph.size for glyph in glyphs], [15, 50, 85])
    boxes, masses = np.array([(g.box_centre, g.mass_centre) for g in glyphs]).swapaxes(0, 1)
    by_mass = bool(masses.std(axis=0).max() < boxes.std(axis=0).max())
    centres = masses if by_mass else boxes
    if large - small > 0.15 * size + 1 or centres.std(axis=0).max() > 0.06 * size:
        return Profile(channels, height, width, margin, paper)
    ink = paper + float(np.median(peaks)) * (-1 if paper > 127 else 1)
    stroke = round(float(np.median([glyph.stroke for glyph in glyphs])), 2)
    centre_y, centre_x = (round(float(place), 2) for place in centres.mean(axis=0))
    covered = [
        np.mean(plane[glyph.rows, glyph.columns] > 0.15 * plane.max())
        for plane, glyph in zip(inks[marked], glyphs, strict=True)
    ]
    marks = float(size), ink, stroke, by_mass, centre_y, centre_x, bool(np.median(covered) > 0.66)
    return Profile(channels, height, width, margin, paper, *marks)
