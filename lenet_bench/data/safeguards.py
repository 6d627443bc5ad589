"""What a new study does with the user's data unless told otherwise, and what it refuses.

None of this is a default of `Recipe` or a part of loading: stored studies must open as they ran.
"""

from collections.abc import Container
from functools import lru_cache
from typing import Any

import numpy as np

from lenet_bench.data.arrangement import groups_of
from lenet_bench.data.dataset import Dataset
from lenet_bench.data.geometry import Images
from lenet_bench.data.pictures import border
from lenet_bench.errors import SettingError
from lenet_bench.networks.architectures import architecture_of
from lenet_bench.recipes.recipe import Recipe

SAFEGUARDS = ("by_columns", "group_by", "image_size")
"""What `safe_settings` may add. So a study that gives one its default value means something."""


def safe_settings(dataset: Dataset, recipe: Recipe, given: Container[str] = ()) -> dict[str, Any]:
    """The settings to add to a recipe on this data, but for those that the user has `given`.

    There are none that would change nothing, so that runs on ordinary data keep their ids. Raises
    `SettingError` if no network could be judged fairly on the data's test part.
    """
    dataset = dataset.origin or dataset
    if not dataset.own:
        return {}
    if not dataset.in_one_piece and (fault := _test_fault(dataset)):
        raise SettingError(fault, "dataset")
    settings: dict[str, Any] = {}
    if dataset.from_matlab and not recipe.by_columns:
        settings["by_columns"] = True
    may_group = "group_by" not in given and recipe.group_by == "none"
    if may_group and groups_of(dataset, "auto")[0] is not None:
        settings["group_by"] = "auto"
    plane = architecture_of(recipe).plane
    if plane and not recipe.image_size and 2 * max(dataset.shape[1:]) <= plane:
        settings["image_size"] = plane  # any less would shrink the input of a net given as layers
    return {name: value for name, value in settings.items() if name not in given}


@lru_cache(maxsize=8)
def _test_fault(dataset: Dataset) -> str | None:
    """What makes the test part unlike the training part, if anything does."""
    name, train, test = dataset.name, dataset.train, dataset.test
    if len(untrained := np.setdiff1d(test.labels, train.labels)):
        return (
            f'{name} has test images of "{dataset.classes[untrained[0]]}", but no training images'
        )
    spans = [(int(part.images.min()), int(part.images.max())) for part in (train, test)]
    if _squeezed(test.images, train.images) or _squeezed(train.images, test.images):
        return (
            "the two parts of {} have different ranges of pixels: on a scale of 0 to 255, the "
            "training images run from {} to {} and the test images from {} to {}. Store both in "
            "the same range".format(name, *spans[0], *spans[1])
        )
    ours, theirs = _polarity(train.images), _polarity(test.images)
    if ours and theirs and ours != theirs:
        return (
            f"the training images of {name} are {ours}, but its test images are {theirs}. Invert "
            "one of the two parts"
        )
    return None


def _squeezed(images: Images, others: Images) -> bool:
    """Whether no image leaves a corner of the range that a typical one of the `others` spans.

    0 to 1 or 0 to 16 is at the bottom of 0 to 255, and 0 to 1 is the upper half of −1 to 1.
    """
    low, high = np.median(others.min(axis=(1, 2, 3))), np.median(others.max(axis=(1, 2, 3)))
    return bool(images.max() < high / 8 or (images.min() in (127, 128) and low < 16))


def _polarity(images: Images) -> str | None:
    """Where nine images in ten agree, whether they are dark with light marks or the reverse."""
    sample = images[:: -(-len(images) // 200)].mean(axis=1)
    paper, mean = np.median(border(sample), axis=1), sample.mean(axis=(1, 2))
    if np.mean((paper < 96) & (mean > paper)) >= 0.9:
        return "light on dark"
    return "dark on light" if np.mean((paper > 159) & (mean < paper)) >= 0.9 else None
