"""Data sets of picture files, and the folders that give their parts and classes."""

import os
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from itertools import filterfalse, zip_longest
from math import isqrt
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.groups import FOLDERS
from lenet_bench.data.limits import MAX_BYTES, MAX_FOLDER_SIDE, check_size
from lenet_bench.data.own.parts import Part, assemble, class_name, part_named, printable
from lenet_bench.data.pictures import Raw, fitted, read_raw, white_level
from lenet_bench.errors import InputError

# A phone's HEIC cannot be read, but is listed so that it is named and not skipped in silence.
_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pgm", ".ppm", ".pbm", ".heic", ".heif", ".avif"),
)
_NAMED_FAULTS = 10


class Listed(NamedTuple):
    """What is known of a picture before it is read."""

    part: str
    label: str
    source: str
    columns: Mapping[str, object]


Listing = Mapping[Path, Listed]


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not _is_stray(path.name))


def is_picture(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES)


def files_under(folder: Path) -> list[Path]:
    """All files at any depth, without those that a system leaves behind."""
    found = []
    for start in (folder, *filter(Path.is_symlink, subfolders(folder))):
        for parent, folders, files in os.walk(start):
            folders[:] = filterfalse(_is_stray, folders)
            found += [Path(parent, name) for name in filterfalse(_is_stray, files)]
            check_size(folder, len(found), 0)
    return sorted(found, key=lambda path: class_name(path.as_posix()))


def list_classes(top: Path) -> tuple[Listing, list[str]]:
    """The images under a folder's class folders, and notes on what is left out."""
    folder = _unwrapped(top)
    children = subfolders(folder)
    parts = {child: part_named(child.name) if subfolders(child) else None for child in children}
    if "train" not in parts.values():
        parts = {folder: "train"}
    classes = {
        c.name for root in parts if parts[root] == "train" for c in subfolders(_unwrapped(root))
    }
    listing: dict[Path, Listed] = {}
    unused = [root for root, part in parts.items() if not part]
    for root, part in parts.items():
        for child in subfolders(_unwrapped(root, classes)) if part else ():
            images = list(filter(is_picture, files_under(child)))
            label, start = class_name(child.name), child.relative_to(top).as_posix()
            for image in images:
                steps = image.parts[len(child.parts) :]
                columns = {FOLDERS: steps[0]} if len(steps) > 1 else {}
                listing[image] = Listed(str(part), label, "/".join([start, *steps]), columns)
            unused += [] if images else [child]
            check_size(folder, len(listing), 0)
    names = [class_name(path.relative_to(folder).as_posix()) for path in unused]
    return listing, [f"{name}/ holds no class's images, so it is left out." for name in names]


def read_pictures(
    name: str, listing: Listing, notes: list[str], contents: Sequence[bytes] = ()
) -> Dataset:
    """From the listed files, or from their `contents` if those are at hand."""
    side = min(MAX_FOLDER_SIDE, isqrt(MAX_BYTES // (3 * len(listing))))
    raws = _read_all(name, list(zip_longest(listing, contents)), side)
    whites = {
        depth: white_level(max(raw.peak for raw in raws if raw.depth == depth))
        for depth in sorted({raw.depth for raw in raws})
    }
    notes = notes + [
        f"The pixels of {name} run from 0 to {w}." for w in whites.values() if w != 255
    ]
    pictures = [
        np.rint(raw.planes / np.float32(whites[raw.depth] / 255)).astype(np.uint8) for raw in raws
    ]
    sizes = Counter(picture.shape[1:] for picture in pictures)
    (height, width), count = sizes.most_common(1)[0]
    if 2 * count <= len(pictures):
        height = width = median_low(max(picture.shape[1:]) for picture in pictures)
    if len(sizes) > 1 or side in (height, width):
        notes = [*notes, f"The images of {name} are scaled to fit {height}×{width} pixels."]
    channels = max(len(picture) for picture in pictures)

    images = np.stack([fitted(picture, channels, height, width) for picture in pictures])
    places = np.array([listed.part for listed in listing.values()])
    parts = {part: _part(images[places == part], listing, part) for part in set(places)}
    return assemble(name, parts, notes)


def _part(images: NDArray, listing: Listing, part: str) -> Part:
    rows = [listed for listed in listing.values() if listed.part == part]
    names = dict.fromkeys(name for row in rows for name in row.columns)
    columns = {name: [row.columns.get(name, "") for row in rows] for name in names}
    sources = np.array([printable(row.source) for row in rows])
    return Part(images, np.array([row.label for row in rows]), sources, columns)


def _read_all(name: str, files: list[tuple[Path, bytes | None]], side: int) -> list[Raw]:
    console = Console(stderr=True)
    pictures, faults = [], []
    shown = {"console": console, "transient": True, "disable": not console.is_terminal}
    for file, content in track(files, "Reading images", **shown):  # type: ignore[arg-type]
        try:
            raw = read_raw(file, side, content)
            small = np.rint(raw.planes).astype(np.uint8) if raw.depth == "L" else raw.planes
            pictures.append(raw._replace(planes=small))
        except InputError as error:
            faults.append(str(error))
    if faults:
        more = [f"and {len(faults) - _NAMED_FAULTS:,} more"] * (len(faults) > _NAMED_FAULTS)
        lines = [f"{name} has broken images; remove or replace them:", *faults[:_NAMED_FAULTS]]
        raise InputError("\n  ".join(lines + more))
    return pictures


def _unwrapped(folder: Path, classes: Container[str] = ()) -> Path:
    """Past the lone folders that an archive wraps around its content, as in train/train/."""
    match subfolders(folder):
        case [only] if subfolders(only) and only.name not in classes:
            return _unwrapped(only, classes)
    return folder


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir")
