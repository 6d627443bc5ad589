"""Deslanting, resizing and centring of (count, channels, height, width) images."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Images = NDArray[np.uint8]


def deslanted(images: Images) -> Images:
    """Slide each row sideways until the ink's principal axis is upright.

    out(y, x) = in(y, x + s (y − ȳ)), where s = cov(x, y) / var(y), sampled linearly. In an image
    whose four corners are light, the ink is what is dark.
    """
    count, channels, height, width = images.shape
    light = images[:, :, [0, -1]][..., [0, -1]].min(axis=(1, 2, 3), keepdims=True) > 127
    inversion = light * np.uint8(255)
    images = images ^ inversion
    ink = images.sum(axis=1, dtype=np.float64)
    row_mass, row_moment = ink.sum(axis=2), ink @ np.arange(width, dtype=np.float64)
    mass = np.maximum(row_mass.sum(axis=1, keepdims=True), 1)
    rows = np.arange(height)
    below_centre = rows - (row_mass * rows).sum(axis=1, keepdims=True) / mass
    variance = (row_mass * below_centre**2).sum(axis=1, keepdims=True)
    covariance = (row_moment * below_centre).sum(axis=1, keepdims=True)
    slant = np.divide(covariance, variance, out=np.zeros_like(variance), where=variance > 0)
    slide = np.clip(slant * below_centre, -width, width)[:, None]

    whole = np.floor(slide).astype(np.int64)
    padded = np.pad(images, ((0, 0), (0, 0), (0, 0), (width, width + 1)))
    example, channel, row = np.ogrid[:count, :channels, :height]
    read = sliding_window_view(padded, width + 1, axis=3)[example, channel, row, width + whole]
    share = (slide - whole).astype(np.float32)[..., None]
    blend = read[..., :-1] * (1 - share) + read[..., 1:] * share
    return np.rint(blend).astype(np.uint8) ^ inversion


def fitted_size(height: int, width: int, side: int) -> tuple[int, int]:
    """The size with the same proportions whose longer side is `side`."""
    scale = side / max(height, width)
    return max(round(height * scale), 1), max(round(width * scale), 1)


def resized(images: Images, height: int, width: int, resample: str) -> Images:
    if images.shape[2:] == (height, width):
        return images
    down = _resampling(images.shape[2], height, resample)
    across = _resampling(images.shape[3], width, resample)
    narrowed = (images.reshape(-1, images.shape[3]) @ across.T).reshape(*images.shape[:3], width)
    return np.rint(down @ narrowed).astype(np.uint8)


def centred(images: Images, height: int, width: int) -> Images:
    """The images in the middle of a blank plane; an odd pixel goes below and to the right."""
    spare = (height - images.shape[2], width - images.shape[3])
    return np.pad(images, ((0, 0), (0, 0), *((s // 2, s - s // 2) for s in spare)))


def _resampling(old: int, new: int, resample: str) -> NDArray[np.float64]:
    """The (new, old) weights of each old pixel in each new one."""
    scale = old / new
    distance = np.abs((np.arange(old) + 0.5) - scale * (np.arange(new)[:, None] + 0.5))
    if resample == "area":
        weights = np.clip((scale + 1) / 2 - distance, 0, min(scale, 1))
    elif resample == "bilinear":
        weights = np.maximum(1 - distance / max(scale, 1), 0)
    else:
        raise NotImplementedError(f"resample {resample}")
    # With 20-bit weights every sum is exact in float64, so all BLAS libraries give the same pixels.
    return np.rint(weights / weights.sum(axis=1, keepdims=True) * 2**20) / 2**20
