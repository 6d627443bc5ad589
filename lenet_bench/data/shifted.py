"""A stand-in for the lost data of Net-1 to Net-5, made as that data is said to have been made.

Twelve binary drawings of each digit, 16 high and 13 wide, are each placed at four horizontal
offsets. Of a class's 48 images, 32 train and 16 test, so shifts of one drawing fall on both sides.
The drawings here are MNIST digits by many writers; the source's were by one.
"""

from functools import cache

import numpy as np

from lenet_bench.data.dataset import Dataset, take
from lenet_bench.data.geometry import resized
from lenet_bench.data.splits import Examples
from lenet_bench.data.subsets import stratified_order

SHIFTED = "shifted-digits"
_DRAWINGS, _TRAINING = 120, 320
_SIDE, _WIDTH = 16, 13
_INKED = 255 // 3
"""Low enough that a thin stroke survives the reduction."""


@cache
def shifted_digits(digits: Dataset) -> Dataset:
    drawn = take(digits.train, stratified_order(digits.train.labels, "drawings")[:_DRAWINGS])
    box = slice(digits.margin, -digits.margin)
    small = resized(drawn.images[:, :, box, box], _SIDE, _WIDTH, "area")
    binary = np.where(small > _INKED, 255, 0).astype(np.uint8)
    spare = _SIDE - _WIDTH
    placed = [np.pad(binary, (*[(0, 0)] * 3, (left, spare - left))) for left in range(spare + 1)]
    images = Examples(np.concatenate(placed), np.tile(drawn.labels, len(placed)))
    order = stratified_order(images.labels, "shifts")
    train, test = (take(images, part) for part in np.split(order, [_TRAINING]))
    return Dataset(SHIFTED, digits.classes, train, test)
