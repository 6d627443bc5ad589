"""Pixels and labels as people store them, turned into bytes and class names."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import isqrt
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.limits import MAX_SIDE, check_size
from lenet_bench.data.own.parts import Locate, Part, assemble, class_name
from lenet_bench.data.pictures import white_level
from lenet_bench.errors import InputError

TURNED_UPRIGHT = "EMNIST stores its images transposed, so they are turned upright."
_ROUNDING = 1e-3
_MISSING = "nan|n/?a|null|none|-?inf|#.+"
"""How programs write a value that they do not have."""


def from_stored(
    name: str, stored: Mapping[str, Part], notes: Iterable[str], classes: Sequence[str] = ()
) -> Dataset:
    """From parts whose pixels are as stored. The training images decide the range of all."""
    low, high = span = _pixel_range(stored["train"].images)
    if high > 255:
        low, high = span = 0, white_level(max(np.nanmax(part.images) for part in stored.values()))
    scale = [] if span == (0, 255) else [f"The pixels of {name} run from {low} to {high}."]
    parts = {k: v._replace(images=_as_bytes(v.images, span, v.locate)) for k, v in stored.items()}
    return assemble(name, parts, dict.fromkeys([*scale, *notes]), classes)


def upright(part: Part, file: str, notes: list[str]) -> Part:
    """EMNIST's files, known by their published names, hold each image column by column."""
    if not re.search("emnist-(balanced|by_?class|by_?merge|digits|letters|mnist)", file.lower()):
        return part
    notes.append(TURNED_UPRIGHT)
    return part._replace(images=part.images.swapaxes(2, 3))


def as_images(values: NDArray, source: str) -> NDArray:
    """Flat, grey, channels-first or channels-last images as (count, channels, height, width)."""
    if values.dtype.kind not in "buif" or values.ndim < 2 or not values.size:
        raise InputError(f"{source} holds no images, but {values.dtype} of shape {values.shape}")
    check_size(source, len(values), values.nbytes)
    if values.ndim == 2:
        values = values.reshape(-1, *flat_shape(values.shape[1], source))
    if values.ndim == 3:
        values = values[:, None]
    elif values.ndim == 4 and values.shape[3] in (1, 3):
        values = values.transpose(0, 3, 1, 2)
    if values.ndim != 4 or values.shape[1] not in (1, 3):
        raise InputError(
            f"{source} has shape {values.shape}; images are (count, height, width), or have 1 or 3 "
            "channels before the height or after the width"
        )
    if max(values.shape[2:]) > MAX_SIDE:
        raise InputError(
            f"{source} has images of {values.shape[2]}×{values.shape[3]}; the limit is {MAX_SIDE} "
            "pixels a side"
        )
    return values


def flat_shape(pixels: int, source: str) -> tuple[int, int, int]:
    """The height, width and channels of a square image that is stored as one row."""
    for channels in (1, 3):
        side = isqrt(pixels // channels)
        if 1 < side <= MAX_SIDE and side * side * channels == pixels:
            return side, side, channels
    raise InputError(
        f"{source} has {pixels} pixels an image, which make no square, grey or RGB, of 2 to "
        f"{MAX_SIDE} pixels a side"
    )


def _pixel_range(images: NDArray) -> tuple[int, int]:
    """The usual range that the images are in: 0 to 1, ±1, 0 to 16, 0 to 255 or more bits.

    Fractions are judged by the typical image, so that one wrong value is named as wrong and does
    not darken all the others.
    """
    lows, highs = images.min(axis=(1, 2, 3)), images.max(axis=(1, 2, 3))
    whole = images.dtype.kind != "f" or all((image == np.rint(image)).all() for image in images)
    high = highs.max() if whole else np.median(highs)
    if high <= 1 + _ROUNDING:
        return (-1, 1) if np.median(lows.astype(float)) < -_ROUNDING else (0, 1)
    if whole and high <= 16:
        return 0, 16
    deep = high if images.dtype.str[1:] == "u2" else whole and np.median(highs)
    return (0, 65535) if deep > 255 else (0, 255)


def _as_bytes(images: NDArray, span: tuple[int, int], locate: Locate) -> NDArray[np.uint8]:
    """Images whose pixels lie in `span`, scaled to 0 to 255."""
    low, high = span
    if images.dtype == np.uint8 and span == (0, 255):
        return images.copy()
    result = np.empty(images.shape, np.uint8)
    for at, stored in enumerate(images):
        image = stored.astype(np.float64)
        if not (image.min() >= low - _ROUNDING and image.max() <= high + _ROUNDING):
            worst = image.flat[np.abs(image - (low + high) / 2).argmax()]
            raise InputError(
                f"{locate(at)} has a pixel of {worst:g}, outside the range of {low} to {high}; "
                "pixels run from 0 to 255, from 0 to 1 or from −1 to 1, or are whole numbers "
                "with no thousands mark"
            )
        result[at] = np.rint((image - low) * (255 / (high - low)))
    return result


def as_labels(values: NDArray, source: str, locate: Locate | None = None) -> NDArray[np.str_]:
    """Numbers, names or one-hot rows as class names."""
    locate = locate or (lambda at: f"entry {at} of {source}")
    if not values.size:
        raise InputError(f"{source} is empty")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif values.ndim == 2 and values.dtype.kind in "buif" and ((values != 0).sum(1) == 1).all():
        values = (values != 0).argmax(axis=1)
    if values.ndim != 1 or values.dtype.kind not in "buifSUO":
        raise InputError(
            f"{source} holds {values.dtype} of shape {values.shape}, not one label for each image"
        )
    names = [_label_name(value, locate, at) for at, value in enumerate(values.tolist())]
    counts = Counter(names)
    texts = [name for name in counts if not re.fullmatch("-?[0-9]+", name)]
    if 10 * sum(counts[name] for name in texts) < len(names):
        for name in texts:
            if counts[name] == 1 or re.fullmatch(_MISSING, name, re.IGNORECASE):
                place = locate(names.index(name))
                raise InputError(f'{place} has the label "{name}", where the others have numbers')
    usual: dict[str, str] = {}
    for name, count in counts.most_common():
        # Classes may differ in case alone, as a and A do, but then neither is rare.
        common = usual.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)
        if len(name) > 1 and counts[common] >= 5 * count:
            place = locate(names.index(name))
            raise InputError(f'{place} has the label "{name}", where others have "{common}"')
    return np.array(names, str)


def _label_name(value: object, locate: Locate, at: int) -> str:
    """A label as its class's name, in which 7, 07 and 7.0 are the same."""
    text = class_name(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
    if not text or (text == "nan" and isinstance(value, float)) or value is None:
        raise InputError(f"{locate(at)} has no label")
    if len(text) > 255:
        raise InputError(f"{locate(at)} has a label of {len(text):,} characters; the limit is 255")
    if re.fullmatch(r"[-+]?\d+", text):
        return str(int(text))
    if re.fullmatch(r"[-+]?\d+([.,]\d*([eE][-+]?\d+)?|[eE][-+]\d+)", text):
        number = float(text.replace(",", "."))
        return str(int(number)) if number.is_integer() else str(number)
    return text
