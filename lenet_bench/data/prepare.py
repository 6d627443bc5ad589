"""A data set as one recipe sees it: subsets drawn, then deslanted, cropped, resized and centred."""

import json
from dataclasses import replace
from functools import lru_cache
from math import prod

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.arrangement import arranged, arrangement_key
from lenet_bench.data.dataset import Dataset, take
from lenet_bench.data.geometry import Images, centred, deslanted, fitted_size, resized
from lenet_bench.data.limits import MAX_BYTES
from lenet_bench.data.splits import Examples, Splits
from lenet_bench.data.subsets import (
    Numbers,
    leading_groups,
    shuffled_order,
    stratified_order,
    with_more_classes,
)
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
    dataset = arranged(dataset, recipe)

    def prepared(part: Examples) -> Examples:
        return replace(part, images=prepare_images(part.images, recipe, dataset.margin), columns={})

    kept, held = drawn_examples(dataset, recipe)
    train = take(dataset.train, kept) if len(kept) < len(dataset.train) else dataset.train
    train = replace(train, labels=_with_noise(train.labels, recipe, len(dataset.classes)))
    validation = prepared(take(dataset.train, held)) if len(held) else None
    return Splits(prepared(train), validation, prepared(dataset.test), dataset.classes)


def drawn_examples(dataset: Dataset, recipe: Recipe) -> tuple[Numbers, Numbers]:
    """Which of the `arranged` training images train, and which validate."""
    dataset = arranged(dataset, recipe)
    kept, held = _sizes(dataset, recipe)
    used = _subset_order(dataset, recipe.split_seed)[: kept + held]
    return _held_out(used[::-1], held, dataset.train)


def seed_split(train: Examples, recipe: Recipe, seed: int) -> tuple[Numbers, Numbers]:
    """Which of the prepared training images a seed trains on, and which it holds out.

    They are indices, so that all seeds share one copy of the images.
    """
    if not (held := _share(len(train), recipe.seed_validation)):
        return np.arange(len(train)), np.arange(0)
    return _held_out(stratified_order(train.labels, f"seed {seed}", train.groups), held, train)


def _held_out(order: Numbers, size: int, train: Examples) -> tuple[Numbers, Numbers]:
    """The rest of `order`, and about `size` from its start, each in the stored order."""
    held = leading_groups(order, size, train.labels, train.groups) if size else order[:0]
    chosen = np.isin(order, held)
    if size and train.groups is not None:
        chosen = with_more_classes(chosen, train.labels[order], train.groups[order])
    return np.sort(order[~chosen]), np.sort(order[chosen])


def unused_examples(dataset: Dataset, subsets: Subsets) -> NDArray[np.int64]:
    """The training images of an `arranged` data set whose group is in none of the subsets."""
    used = np.zeros(len(dataset.train), bool)
    for split_seed, size in subsets:
        used[_subset_order(dataset, split_seed)[:size]] = True
    groups = dataset.train.groups
    return np.flatnonzero(~(used if groups is None else np.isin(groups, groups[used])))


@lru_cache(maxsize=4)  # planning asks once for every variant
def _subset_order(dataset: Dataset, split_seed: int) -> Numbers:
    return stratified_order(dataset.train.labels, f"subset {split_seed}", dataset.train.groups)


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
    channels, height, width = cropped_shape(dataset, recipe)
    return channels, *_layout(height, width, recipe)[1]


def cropped_shape(dataset: Dataset, recipe: Recipe) -> Shape:
    """The same before any resizing."""
    channels, height, width = dataset.shape
    cut = dataset.margin if recipe.crop else 0
    return channels, height - 2 * cut, width - 2 * cut


def preparation_key(recipe: Recipe) -> str:
    """Equal for two recipes only if `prepare` gives them the same arrays."""
    drawn = [recipe.train_size, recipe.validation, recipe.label_noise]
    subset = [*drawn, recipe.split_seed] if any(drawn) else None
    return json.dumps([recipe.dataset, arrangement_key(recipe), subset, imaging_key(recipe)])


def imaging_key(recipe: Recipe) -> tuple[object, ...]:
    """The same for `prepare_images`."""
    plane = architecture_of(recipe).plane
    return recipe.deslant, recipe.crop, recipe.image_size, recipe.resample, plane


def check_split(dataset: Dataset, recipe: Recipe) -> None:
    """Raise `SettingError` if the recipe asks the data set for what it cannot give."""
    dataset = arranged(dataset, recipe)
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
    groups = dataset.train.groups
    if groups is not None and (held or recipe.seed_validation):
        trained = np.unique(groups[drawn_examples(dataset, recipe)[0]])
        if len(trained) <= bool(recipe.seed_validation):
            raise SettingError(
                f"the {kept + held:,} training images of {dataset.name} are in too few groups to "
                "hold one out for validation or tuning; use more images, do without those, or set "
                "group_by: none",
                *("validation", "seed_validation", "train_size", "group_by", "dataset"),
            )
    size = (kept + held + len(dataset.test)) * prod(prepared_shape(dataset, recipe))
    if size > MAX_BYTES:
        raise SettingError(
            f"{dataset.name} would take {size:,} bytes once prepared; the limit is "
            f"{MAX_BYTES:,} (1 GiB). Lower image_size or train_size",
            *("image_size", "train_size", "dataset"),
        )


def _sizes(dataset: Dataset, recipe: Recipe) -> tuple[int, int]:
    """How many images train, and how many validate, as nearly as groups allow."""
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
