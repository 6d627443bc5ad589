"""Image files as people save them: any size, EXIF-rotated, transparent or 16-bit."""

import warnings
from io import BytesIO
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from lenet_bench.data.files import decoding
from lenet_bench.data.geometry import fitted_size
from lenet_bench.data.limits import MAX_PICTURE_PIXELS
from lenet_bench.errors import InputError

Planes = NDArray[np.float32]
"""(channels, height, width) in 0 to 255, with one channel if it is grey and else three."""

# Pillow knows more, but some of those, such as EPS, run another program on the file.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_UNKNOWN = "is not a PNG, JPEG, BMP, GIF, TIFF, WebP or PGM image"
_TOO_LARGE = f"has more pixels than the limit of {MAX_PICTURE_PIXELS:,}"
_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)


class Raw(NamedTuple):
    """A picture in its file's own units."""

    planes: NDArray
    depth: str
    """What its units go by: `I` for 16 or 32 bits, `F` for floating point, `L` for 8 bits."""
    peak: float


def read_picture(path: Path, side: int) -> Planes:
    """The upright, opaque picture in a file, shrunk if it is longer than `side`."""
    raw = read_raw(path, side)
    return raw.planes / np.float32(white_level(raw.peak) / 255)


def white_level(peak: float) -> int:
    """What stands for 255 among values up to `peak`. Fewer than 15 bits in 16 fill the range."""
    if 2**14 <= peak < 2**16:
        return 65535
    return next((level for level in (1, 16, 255) if peak <= level), ceil(min(float(peak), 2**32)))


def read_raw(path: Path, side: int, content: bytes | None = None) -> Raw:
    """The picture in a file, or the one with this `content` that goes by its name."""
    # Given a name, Pillow maps an uncompressed TIFF into memory, and scrambles a rotated one.
    with (
        decoding(path),
        path.open("rb") if content is None else BytesIO(content) as stream,
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            file = Image.open(stream, formats=_FORMATS)
            if file.width * file.height > MAX_PICTURE_PIXELS:
                raise Image.DecompressionBombError
        except Image.DecompressionBombError:
            raise InputError(f"{path} {_TOO_LARGE}") from None
        except UnidentifiedImageError:
            raise InputError(f"{path} {_UNKNOWN}") from None
        file.draft(None, fitted_size(*file.size, side))
        planes, depth, peak = _raw(ImageOps.exif_transpose(file), side)
    # A dark JPEG is a dark photo, and no store of small numbers.
    peak = 255 if file.format in ("JPEG", "MPO") else peak
    return Raw(planes[:1] if (planes == planes[0]).all() else planes, depth, peak)


def grey(picture: Planes) -> NDArray[np.float32]:
    return picture[0] if len(picture) == 1 else np.tensordot(_LUMINANCE, picture, 1)


def border(planes: NDArray) -> NDArray:
    """The outermost pixels of each plane, along one last axis."""
    edges = planes[..., 0, :], planes[..., -1, :], planes[..., 0], planes[..., -1]
    return np.concatenate(edges, axis=-1)


def scaled(plane: NDArray, height: int, width: int) -> NDArray[np.float32]:
    """One plane at another size: the mean over each new pixel's area, or enlarged smoothly."""
    how = Image.Resampling.BOX if height * width < plane.size else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(plane.astype(np.float32)).resize((width, height), how))


def fitted(picture: NDArray, channels: int, height: int, width: int) -> NDArray[np.uint8]:
    """A picture scaled into a shape with its proportions kept, on the colour of its border."""
    planes = grey(picture)[None] if channels == 1 else picture
    if planes.shape[1:] != (height, width):
        scale = min(height / planes.shape[1], width / planes.shape[2])
        rows, columns = (max(round(length * scale), 1) for length in planes.shape[1:])
        top, left = (height - rows) // 2, (width - columns) // 2
        inner = [scaled(plane, rows, columns) for plane in planes]
        planes = np.tile(np.median(border(planes), axis=1)[:, None, None], (1, height, width))
        planes[:, top : top + rows, left : left + columns] = inner
    return np.broadcast_to(np.rint(planes), (channels, height, width)).astype(np.uint8)


def _raw(image: Image.Image, side: int) -> Raw:
    size = fitted_size(*image.size, min(side, max(image.size)))
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion to 8 bits clips at 255 instead of scaling.
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        return Raw(scaled(values.clip(0), size[1], size[0])[None], image.mode[0], values.max())
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    pixels = np.asarray(image.convert(mode).resize(size, Image.Resampling.BOX), np.float32)
    planes = np.atleast_3d(pixels).transpose(2, 0, 1)
    planes = _opaque(planes[:3], planes[3] / 255) if mode == "RGBA" else planes
    # Shrinking dims a thin line, so only a picture at its own size shows its range.
    return Raw(planes, "L", planes.max() if size == image.size else 255)


def _opaque(colours: Planes, alpha: NDArray[np.float32]) -> Planes:
    """Put a sheet's own colour behind a cut-out sheet, black behind white ink, else white."""
    seen = colours[:, alpha >= alpha.max() / 2]
    usual = np.median(seen, axis=1)
    marked = (np.abs(seen - usual[:, None]).max(axis=0) > 96).any()
    if marked and alpha.mean() > 0.5:
        behind = usual[:, None, None]
    else:
        behind = np.full((1, 1, 1), 0 if usual.min() > 160 else 255, np.float32)
    return colours * alpha + behind * (1 - alpha)
