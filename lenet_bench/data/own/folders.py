"""A folder of images for each class, alone or under train/ and test/."""

from collections import Counter
from collections.abc import Mapping
from itertools import filterfalse
from math import isqrt
from pathlib import Path
from statistics import median_low

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.limits import MAX_BYTES, MAX_FOLDER_SIDE, check_size
from lenet_bench.data.own.parts import Part, assemble, class_name, part_named
from lenet_bench.data.pictures import fitted, read_picture
from lenet_bench.errors import InputError

# A phone's HEIC cannot be read, but is listed so that it is named and not skipped in silence.
_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pgm", ".ppm", ".pbm", ".heic", ".heif", ".avif"),
)
_NAMED_FAULTS = 10

Listing = Mapping[Path, tuple[str, str]]
"""Each image's part and class."""


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not _is_stray(path.name))


def list_images(folder: Path) -> tuple[Listing, list[str]]:
    """The images under a folder's class folders, and notes on what is left out."""
    children = subfolders(folder)
    parts = {child: part_named(child.name) if subfolders(child) else None for child in children}
    if "train" not in parts.values():
        parts = {folder: "train"}
    listing: dict[Path, tuple[str, str]] = {}
    unused = [root for root, part in parts.items() if not part]
    for root, part in parts.items():
        for child in subfolders(root) if part else ():
            images = _images_under(child)
            listing |= dict.fromkeys(images, (str(part), class_name(child.name)))
            unused += [] if images else [child]
            check_size(folder, len(listing), 0)
    names = [class_name(path.relative_to(folder).as_posix()) for path in unused]
    return listing, [f"{name}/ holds no class's images, so it is left out." for name in names]


def read_folders(name: str, listing: Listing, notes: list[str]) -> Dataset:
    side = min(MAX_FOLDER_SIDE, isqrt(MAX_BYTES // (3 * len(listing))))
    pictures = _read_all(name, list(listing), side)
    sizes = Counter(picture.shape[1:] for picture in pictures)
    (height, width), count = sizes.most_common(1)[0]
    if 2 * count <= len(pictures):
        height = width = median_low(max(picture.shape[1:]) for picture in pictures)
    if len(sizes) > 1 or side in (height, width):
        notes = [*notes, f"The images of {name} are scaled to fit {height}×{width} pixels."]
    channels = max(len(picture) for picture in pictures)

    images = np.stack([fitted(picture, channels, height, width) for picture in pictures])
    places, labels = np.array(list(listing.values())).T
    parts = {part: Part(images[places == part], labels[places == part]) for part in set(places)}
    return assemble(name, parts, notes)


def _read_all(name: str, files: list[Path], side: int) -> list[NDArray[np.uint8]]:
    console = Console(stderr=True)
    pictures, faults = [], []
    shown = {"console": console, "transient": True, "disable": not console.is_terminal}
    for file in track(files, "Reading images", **shown):  # type: ignore[arg-type]
        try:
            pictures.append(np.rint(read_picture(file, side)).astype(np.uint8))
        except InputError as error:
            faults.append(str(error))
    if faults:
        more = [f"and {len(faults) - _NAMED_FAULTS:,} more"] * (len(faults) > _NAMED_FAULTS)
        lines = [f"{name} has broken images; remove or replace them:", *faults[:_NAMED_FAULTS]]
        raise InputError("\n  ".join(lines + more))
    return pictures


def _images_under(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.name.lower().endswith(_SUFFIXES))
    wanted = (path for path in found if not any(map(_is_stray, path.relative_to(folder).parts)))
    return sorted(filterfalse(Path.is_dir, wanted), key=lambda path: class_name(path.as_posix()))


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir")
