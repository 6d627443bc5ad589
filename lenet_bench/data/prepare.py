"""A data set as one recipe sees it: subsets drawn, then deslanted, cropped, resized and centred."""

import json
from math import prod

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.dataset import Dataset, take
from lenet_bench.data.geometry import Images, centred, deslanted, fitted_size, resized
from lenet_bench.data.limits import MAX_BYTES
from lenet_bench.data.splits import Examples, Splits
from lenet_bench.data.subsets import shuffled_order, stratified_order
from lenet_bench.errors import SettingError
from lenet_bench.networks.build import architecture_of
from lenet_bench.networks.layers import Shape
from lenet_bench.recipes.recipe import Recipe

Subsets = tuple[tuple[int, int], ...]
"""Of the training images, each as its `split_seed` and `train_size`."""

_CHUNK_PIXELS = 2**18
"""Prepared at a time, so that the floating-point copies stay in the processor's cache."""


def prepare(dataset: Dataset, recipe: Recipe) -> Splits:
    """Raises `SettingError` as `check_split` does."""
    check_split(dataset, recipe)

    def prepared(part: Examples) -> Examples:
        return Examples(prepare_images(part.images, recipe, dataset.margin), part.labels)

    train, validation = dataset.train, None
    kept, held = _sizes(dataset, recipe)
    if kept < len(train):
        order = _subset_order(dataset, recipe.split_seed)
        validation = prepared(take(train, np.sort(order[kept : kept + held]))) if held else None
        train = take(train, np.sort(order[:kept]))
    train = Examples(train.images, _with_noise(train.labels, recipe, len(dataset.classes)))
    return Splits(prepared(train), validation, prepared(dataset.test), dataset.classes)


def seed_split(
    labels: NDArray[np.int64], recipe: Recipe, seed: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Which of the prepared training images a seed trains on, and which it holds out.

    They are indices, so that all seeds share one copy of the images.
    """
    held = _share(len(labels), recipe.seed_validation)
    order = stratified_order(labels, f"seed {seed}") if held else np.arange(len(labels))
    return np.sort(order[held:]), np.sort(order[:held])


def unused_examples(dataset: Dataset, subsets: Subsets) -> NDArray[np.int64]:
    """The training images that are in none of the subsets."""
    used = np.zeros(len(dataset.train), bool)
    for split_seed, size in subsets:
        used[_subset_order(dataset, split_seed)[:size]] = True
    return np.flatnonzero(~used)


def _subset_order(dataset: Dataset, split_seed: int) -> NDArray[np.int64]:
    return stratified_order(dataset.train.labels, f"subset {split_seed}")


def _with_noise(labels: NDArray[np.int64], recipe: Recipe, classes: int) -> NDArray[np.int64]:
    """More noise spoils the same labels in the same way, and others too."""
    if not recipe.label_noise:
        return labels
    keys = (f"{draw} {recipe.split_seed}" for draw in ("spoilt", "wrong"))
    place, wrong = (shuffled_order(len(labels), key) for key in keys)
    spoilt = place < round(recipe.label_noise * len(labels))
    return np.where(spoilt, (labels + 1 + wrong % (classes - 1)) % classes, labels)


def prepare_images(images: Images, recipe: Recipe, margin: int) -> Images:
    """Images of a data set whose blank margin is `margin`, as the recipe's network takes them."""
    height, width = images.shape[2:]
    cut = margin if recipe.crop else 0
    size, plane = _layout(height - 2 * cut, width - 2 * cut, recipe)
    result: NDArray[np.uint8] = np.empty((*images.shape[:2], *plane), np.uint8)
    step = max(_CHUNK_PIXELS // prod(images.shape[1:]), 1)
    for start in range(0, len(images), step):
        chunk = images[start : start + step]
        chunk = deslanted(chunk) if recipe.deslant else chunk
        chunk = chunk[:, :, cut : height - cut, cut : width - cut]
        result[start : start + step] = centred(resized(chunk, *size, recipe.resample), *plane)
    return result


def prepared_shape(dataset: Dataset, recipe: Recipe) -> Shape:
    """The shape of one image from `prepare`, without preparing any."""
    channels, height, width = dataset.shape
    cut = dataset.margin if recipe.crop else 0
    return channels, *_layout(height - 2 * cut, width - 2 * cut, recipe)[1]


def preparation_key(recipe: Recipe) -> str:
    """Equal for two recipes only if `prepare` gives them the same arrays."""
    drawn = [recipe.train_size, recipe.validation, recipe.label_noise]
    subset = [*drawn, recipe.split_seed] if any(drawn) else None
    return json.dumps([recipe.dataset, subset, imaging_key(recipe)])


def imaging_key(recipe: Recipe) -> tuple[object, ...]:
    """The same for `prepare_images`."""
    plane = architecture_of(recipe).plane
    return recipe.deslant, recipe.crop, recipe.image_size, recipe.resample, plane


def check_split(dataset: Dataset, recipe: Recipe) -> None:
    """Raise `SettingError` if the recipe asks the data set for what it cannot give."""
    kept, held = _sizes(dataset, recipe)
    if kept + held > len(dataset.train):
        raise SettingError(
            f"train_size is {recipe.train_size:,}, but {dataset.name} has only "
            f"{len(dataset.train):,} training images",
            *("train_size", "dataset"),
        )
    if kept <= _share(kept, recipe.seed_validation):
        share = recipe.validation or recipe.seed_validation
        raise SettingError(
            f"validation: {share:g} holds out all {kept + held:,} training images; "
            "lower it, or use more images",
            *("validation", "seed_validation", "train_size"),
        )
    size = (kept + held + len(dataset.test)) * prod(prepared_shape(dataset, recipe))
    if size > MAX_BYTES:
        raise SettingError(
            f"{dataset.name} would take {size:,} bytes once prepared; the limit is "
            f"{MAX_BYTES:,} (1 GiB). Lower image_size or train_size",
            *("image_size", "train_size", "dataset"),
        )


def _sizes(dataset: Dataset, recipe: Recipe) -> tuple[int, int]:
    """How many images train, and how many validate."""
    used = recipe.train_size or len(dataset.train)
    held = _share(used, recipe.validation)
    return used - held, held


def _share(count: int, share: float) -> int:
    return max(round(count * share), 1) if share else 0


def _layout(height: int, width: int, recipe: Recipe) -> tuple[tuple[int, int], tuple[int, int]]:
    """The size that such an image is resized to, and that of the plane it is centred in."""
    plane = architecture_of(recipe).plane or recipe.image_size
    if plane is None:
        return (height, width), (height, width)
    side = min(recipe.image_size or max(height, width), plane)
    return fitted_size(height, width, side), (plane, plane)
