"""A user's picture, made to look like one of a data set's own images."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lenet_bench.data.ink import find_marks
from lenet_bench.data.limits import MAX_FOLDER_SIDE
from lenet_bench.data.marks import MAX_DIGITS, Plane, TooManyMarks
from lenet_bench.data.pictures import border, fitted, grey, read_picture, scaled
from lenet_bench.data.profile import Profile, measure_glyph
from lenet_bench.errors import InputError

_WORKING_SIDE = 1024
"""Photos are searched at this size, at which a fine pen's line still shows."""
_THIN = 0.6
"""A stroke below this share of the training images' is widened to theirs."""


def images_in_photo(path: Path, profile: Profile, several: bool = True) -> NDArray[np.uint8]:
    """The picture in a file as images of the data set: (count, channels, height, width).

    There is one, unless the data set is of handwriting and `several` characters may stand side by
    side. Raises `InputError`.
    """
    shape = profile.channels, profile.height, profile.width
    side = max(*shape, _WORKING_SIDE if profile.paper is not None else MAX_FOLDER_SIDE)
    picture = read_picture(path, side)
    blank = InputError(f"{path} is blank: nothing in it stands out from the background")
    if profile.paper is None:
        if np.ptp(picture, axis=(1, 2)).max() < 8:
            raise blank
        return fitted(picture, *shape)[None]

    plane = grey(picture)
    for candidate in (plane, 255 - plane):
        if _is_in_place(candidate, profile):
            return fitted(candidate[None], *shape)[None]
    strokes = bool(profile.size) and not profile.solid
    try:
        marks = find_marks(plane, strokes, several)
    except TooManyMarks:
        raise InputError(f"{path} has more marks than the limit of {MAX_DIGITS}") from None
    if not marks:
        raise blank
    if profile.size is None:
        dark_ink = np.average(plane[marks[0].box], weights=marks[0].ink) < plane.mean()
        plane = plane if dark_ink == (profile.paper > 127) else 255 - plane
        return fitted(plane[None], *shape)[None]
    inks = [_widened(m.ink, profile.stroke / profile.size) if strokes else m.ink for m in marks]
    placed = np.stack([_placed(ink, profile.size, profile) for ink in inks])[:, None]
    return np.rint(profile.paper + (profile.ink - profile.paper) * placed).astype(np.uint8)


def _is_in_place(plane: Plane, profile: Profile) -> bool:
    """Whether this could be one of the data set's own images, which is then left as it is."""
    if not profile.size or profile.paper is None or plane.shape != (profile.height, profile.width):
        return False
    ink = (plane - profile.paper) / (profile.ink - profile.paper)
    if np.mean(np.abs(border(ink)) < 0.03) < 0.3 or ink.max() < 0.8:
        return False
    glyph = measure_glyph(ink.clip(0, 1))
    y, x = glyph.mass_centre if profile.by_mass else glyph.box_centre
    return (
        border(ink).mean() < 0.5
        and abs(glyph.size - profile.size) <= 0.15 * profile.size
        and max(abs(y - profile.centre_y), abs(x - profile.centre_x)) <= 0.08 * profile.size
    )


def _widened(ink: Plane, share: float) -> Plane:
    """The mark alone, with a thin stroke brought to `share` of its size."""
    glyph = measure_glyph(ink)
    ink = np.pad(ink, 1)[
        glyph.rows.start : glyph.rows.stop + 2, glyph.columns.start : glyph.columns.stop + 2
    ]
    if glyph.stroke >= _THIN * share * glyph.size:
        return ink
    radius = (share * glyph.size - glyph.stroke) / (2 * (1 - share))
    ink = np.pad(ink, int(radius) + 1)
    distance = ndimage.distance_transform_edt(ink < 0.4)
    return np.maximum(ink, (radius + 1 - distance).clip(0, 1)).astype(np.float32)


def _placed(ink: Plane, size: float, profile: Profile) -> Plane:
    """The mark scaled to `size` and centred as the training images are."""
    glyph = measure_glyph(ink)
    ink = ink[glyph.rows, glyph.columns]
    rows, columns = (max(round(length * size / glyph.size), 1) for length in ink.shape)
    small = scaled(ink, rows, columns)
    small = small / small.max()
    glyph = measure_glyph(small)
    y, x = glyph.mass_centre if profile.by_mass else glyph.box_centre
    top = int(np.clip(round(profile.centre_y - y), 0, max(profile.height - rows, 0)))
    left = int(np.clip(round(profile.centre_x - x), 0, max(profile.width - columns, 0)))
    plane = np.pad(small, ((top, profile.height), (left, profile.width)))
    return plane[: profile.height, : profile.width]
