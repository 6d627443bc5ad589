"""How large a data set may be. Readers check what a file declares before they read on."""

from lenet_bench.errors import InputError

MAX_IMAGES = 1_000_000
MAX_BYTES = 2**30
"""Of a data set's unpacked files, of the arrays read from them, and of its prepared images."""
MAX_SIDE = 1024
MAX_FOLDER_SIDE = 128
"""Larger images in class folders are not refused, but shrunk to this."""
MAX_CLASSES = 1000
MAX_PICTURE_PIXELS = 120_000_000
"""Of one image file, which covers a phone's 108-megapixel mode."""


def check_size(source: object, images: int, size: int) -> None:
    """Refuse `images` images that take `size` bytes in all, if that is too many or too much."""
    if images > MAX_IMAGES:
        raise InputError(f"{source} holds more than the limit of {MAX_IMAGES:,} images")
    if size > MAX_BYTES:
        raise InputError(f"{source} takes more than the limit of {MAX_BYTES:,} bytes (1 GiB)")
