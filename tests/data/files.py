"""Small data sets, and the file formats that they are kept in."""

import struct

import numpy as np
from PIL import Image

from lenet_bench.data.sources import DataOptions, load_dataset


def sample(count=30, side=6):
    """Images with a blank corner, as digits have, and labels 0, 1, 2 in turn."""
    images = np.random.default_rng(count).integers(0, 256, (count, side, side), dtype=np.uint8)
    images[:, 0, 0] = images[:, -1, -1] = 0
    return images, np.arange(count) % 3


def idx_bytes(values, code=0x08, dtype="u1"):
    header = struct.pack(f">HBB{values.ndim}I", 0, code, values.ndim, *values.shape)
    return header + values.astype(dtype).tobytes()


def csv_rows(images, labels):
    header = ["label", *(f"pixel{at}" for at in range(images[0].size))]
    body = zip(labels, images, strict=True)
    return [header, *([str(label), *map(str, image.ravel())] for label, image in body)]


def csv_text(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


def write_folders(folder, images, labels, suffix=".png"):
    for at, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / str(label) / f"{at:03}{suffix}")
    return folder


def load(path):
    return load_dataset(path.name, DataOptions(base=path.parent))


def pairs(dataset, *parts):
    """The (class, pixels) of the named parts or of both, in no particular order."""
    chosen = [getattr(dataset, part) for part in parts or ("train", "test")]
    return sorted(
        (dataset.classes[label], image.tobytes())
        for part in chosen
        for label, image in zip(part.labels, part.images, strict=True)
    )


def pairs_of(images, labels):
    return sorted(
        (str(label), image.tobytes()) for label, image in zip(labels, images, strict=True)
    )
