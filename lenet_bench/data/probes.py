"""Probes: test images that are altered, or are another data set's, the same for every network."""

from dataclasses import dataclass, field
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.geometry import Images, fitted_size, resized
from lenet_bench.data.profile import Profile, measure_glyph
from lenet_bench.data.splits import Examples
from lenet_bench.errors import InputError
from lenet_bench.randomness import NOISE_RANGE, noise

_DIRECTION, _TURN, _FLIPS = 1, 2, 3
"""The keys of the draws, which no seed enters."""


@dataclass(frozen=True)
class Probe:
    """Applied in this order, and before a recipe's own preprocessing."""

    dataset: str | None = None
    scale: float = 1
    rotate: float = 0
    shift: float = 0
    noise: float = 0
    fingerprint: str = field(default="", repr=False)
    """Of `dataset`, as it is loaded."""
    by_columns: bool = field(default=False, repr=False)
    """As the setting of that name, for `dataset`."""

    def __str__(self) -> str:
        parts = [
            self.dataset and f"the test images of {PurePath(self.dataset).name}",
            self.scale != 1 and f"scaled by {self.scale:g}",
            self.rotate and f"turned by {self.rotate:g}°",
            self.shift and f"shifted by {self.shift:g} pixel{'' if self.shift == 1 else 's'}",
            self.noise and f"{100 * self.noise:g}% of pixels flipped",
        ]
        return ", ".join(part for part in parts if part)

    def identity(self) -> dict[str, float | str]:
        """What a run's id takes from it."""
        given = {name: x for name, x in vars(self).items() if x != getattr(Probe, name)}
        return {name: x for name, x in given.items() if name != "dataset"}


def probed(probe: Probe, dataset: Dataset, source: Dataset, count: int | None = None) -> Examples:
    """The first `count` test examples of `source`, as the probe shows them to `dataset`'s nets."""
    profile = Profile(**dataset.profile)
    images, labels = source.test.images[:count], class_numbers(dataset, source)[source.test.labels]
    if source.test_fingerprint != dataset.test_fingerprint:
        images = _fitted(images, Profile(**source.profile), profile)
    number = np.arange(len(images))
    direction = 2 * np.pi * noise(_DIRECTION, number, 0) / NOISE_RANGE
    shift = probe.shift * np.stack([np.sin(direction), np.cos(direction)], axis=1)
    if float(probe.shift).is_integer():
        shift = np.rint(shift)  # or the probe would blur too
    turn = np.radians(probe.rotate) * np.where(noise(_TURN, number, 0) % 2, 1, -1)
    middle = np.tile((np.array(images.shape[2:]) - 1) / 2, (len(images), 1))
    scale = np.full(len(images), probe.scale)
    images = _moved(images, profile, middle, middle + shift, scale, turn)
    if probe.noise:
        pixels = np.arange(profile.height * profile.width).reshape(profile.height, profile.width)
        for i in number:
            images[i] ^= np.uint8(255) * (noise(_FLIPS, i, pixels) < probe.noise * NOISE_RANGE)
    return Examples(images, labels[:count])


def class_numbers(dataset: Dataset, source: Dataset) -> NDArray[np.int64]:
    """`dataset`'s number for each class of `source`. Raises `InputError`."""
    if foreign := [name for name in source.classes if name not in dataset.classes]:
        raise InputError(
            f'{source.name} has the class "{foreign[0]}", which {dataset.name} lacks; '
            "a probe needs the classes that the networks learn"
        )
    return np.array([dataset.classes.index(name) for name in source.classes])


def _fitted(images: Images, theirs: Profile, ours: Profile) -> Images:
    """Images with our channels and polarity, and their marks at the size and place of ours."""
    if theirs.channels != ours.channels:
        grey = np.rint(images.mean(axis=1, keepdims=True)).astype(np.uint8)
        images = grey.repeat(ours.channels, axis=1)
    light = (ours.paper or 0) > 127
    if theirs.paper is not None and ours.paper is not None and (theirs.paper > 127) != light:
        images = 255 - images
    side, our_side = max(theirs.height, theirs.width), max(ours.height, ours.width)
    zoom = (our_side - 2 * ours.margin) / (side - 2 * theirs.margin)
    if zoom < 0.5:  # sampling between four pixels would skip strokes
        size = fitted_size(theirs.height, theirs.width, round(2 * zoom * side))
        images, zoom = resized(images, *size, "area"), 0.5
    count = len(images)
    origin = np.tile((np.array(images.shape[2:]) - 1) / 2, (count, 1))
    target = np.tile((np.array([ours.height, ours.width]) - 1) / 2, (count, 1))
    scale = np.full(count, zoom)
    for i, image in enumerate(images if ours.size and theirs.paper is not None else ()):
        ink = (255 - image[0] if light else image[0]).astype(float)
        ink -= ink.min()
        if ink.any() and ours.size:
            glyph = measure_glyph(ink / ink.max())
            origin[i] = glyph.mass_centre if ours.by_mass else glyph.box_centre
            target[i], scale[i] = (ours.centre_y, ours.centre_x), ours.size / glyph.size
    return _moved(images, ours, origin, target, scale, np.zeros(count))


def _moved(
    images: Images, plane: Profile, origin: NDArray, target: NDArray, scale: NDArray, turn: NDArray
) -> Images:
    """Each image scaled and turned about its `origin`, which goes to `target` in a blank plane."""
    from scipy.ndimage import affine_transform

    blank = {"mode": "grid-constant", "cval": plane.paper or 0}
    result = np.empty((*images.shape[:2], plane.height, plane.width), np.uint8)
    for i, (cos, sin) in enumerate(zip(np.cos(turn), np.sin(turn), strict=True)):
        back = np.array([[cos, -sin], [sin, cos]]) / scale[i]
        for channel, out in zip(images[i], result[i], strict=True):
            offset = origin[i] - back @ target[i]
            affine_transform(channel, back, offset, output=out, order=1, **blank)
    return result
