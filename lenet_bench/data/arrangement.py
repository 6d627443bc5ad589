"""A loaded data set as `by_columns`, `group_by` and `fold` arrange it into training and test parts.

Loading knows no settings, so that a file keeps its fingerprint. With these three at their defaults,
a data set is used as it was loaded.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from lenet_bench.data.dataset import FOLDS, Dataset, in_fold, parted, take
from lenet_bench.data.groups import find_groups
from lenet_bench.data.splits import Examples
from lenet_bench.data.subsets import Numbers
from lenet_bench.errors import SettingError
from lenet_bench.notices import counted
from lenet_bench.recipes.recipe import Recipe

_KEPT_WHOLE = "Each group stays on one side of every split."
_WAY_OUT = "If such images may lie on both sides, set group_by: none"


def arranged(dataset: Dataset, recipe: Recipe) -> Dataset:
    """The data set with this recipe's parts, groups and fingerprint. Raises `SettingError`.

    `dataset` may itself be arranged, for any recipe.
    """
    dataset, key = dataset.origin or dataset, arrangement_key(recipe)
    by_columns, group_by, fold = key
    if fold and not dataset.in_one_piece:
        raise SettingError(
            f"fold is for data with no test part, and {dataset.name} has its own", "fold", "dataset"
        )
    if dataset.own:
        return dataset if key == (False, "none", 0) else _arranged(dataset, *key)
    if by_columns or group_by not in ("none", "auto"):
        setting = "by_columns" if by_columns else "group_by"
        raise SettingError(
            f"{setting} is for your own data; {dataset.name} is used as published", setting
        )
    return dataset


def arrangement_key(recipe: Recipe) -> tuple[bool, str, int]:
    """Equal for recipes that arrange a data set alike."""
    return recipe.by_columns, recipe.group_by, recipe.fold


@lru_cache(maxsize=16)
def groups_of(dataset: Dataset, group_by: str) -> tuple[Numbers | None, list[str]]:
    """`find_groups` over both parts of a loaded data set, once for all folds."""
    if group_by == "none":
        return None, []
    return find_groups(dataset.name, _whole(dataset), group_by)


@lru_cache(maxsize=2 * FOLDS)
def _arranged(dataset: Dataset, by_columns: bool, group_by: str, fold: int) -> Dataset:
    groups, notes = groups_of(dataset, group_by)
    whole = replace(_whole(dataset), groups=groups)
    said = notes if groups is None else [f"{notes[0]} {_KEPT_WHOLE}", *notes[1:]]
    if by_columns:
        whole = _by_columns(dataset.name, whole)
    if dataset.in_one_piece:
        held = in_fold(whole, fold)
        train, test = parted(whole, held)
        _check_fold(dataset.name, whole, train, fold, notes)
    else:
        held = None
        train, given = parted(whole, np.arange(len(whole)) >= len(dataset.train))
        test = _unshared(dataset.name, train, given, notes)
        if shared := len(given) - len(test):
            left_out = (
                f"Left out of the test part of {dataset.name}, for being in a group with a "
                f"training image: {counted(shared, 'image')} of {len(given):,}."
            )
            said = [*said, left_out]
    return replace(
        dataset, train=train, test=test, held=held, origin=dataset, group_notes=tuple(said)
    )


def _whole(dataset: Dataset) -> Examples:
    """All examples, as they were before we split them, or else the training part first."""
    train, test = dataset.train, dataset.test
    images, labels, sources = (
        np.concatenate([getattr(train, key), getattr(test, key)])
        for key in ("images", "labels", "sources")
    )
    columns = {key: np.concatenate([x, test.columns[key]]) for key, x in train.columns.items()}
    both = Examples(images, labels, None, sources, columns)
    if dataset.held is None:
        return both
    return take(both, np.argsort(np.argsort(dataset.held, kind="stable")))


def _by_columns(name: str, examples: Examples) -> Examples:
    """Flat images are loaded row by row, but MATLAB stores each channel column by column."""
    count, channels, height, width = examples.images.shape
    if height != width:
        raise SettingError(
            f"by_columns is for images stored as flat rows, and {name} has images of "
            f"{height}×{width}",
            "by_columns",
        )
    stored = examples.images.transpose(0, 2, 3, 1).reshape(count, channels, width, height)
    return replace(examples, images=np.ascontiguousarray(stored.swapaxes(2, 3)))


def _check_fold(name: str, whole: Examples, train: Examples, fold: int, notes: list[str]) -> None:
    count = len(whole if whole.groups is None else np.unique(whole.groups))
    if fold and count < FOLDS:
        raise SettingError(
            f"{name} has only {counted(count, 'image' if whole.groups is None else 'group')}, and "
            f"{FOLDS} folds need {FOLDS}",
            *("fold", "dataset"),
        )
    if whole.groups is not None and len(np.unique(train.labels)) < 2:
        raise SettingError(
            f"{name} has too few groups: with one held out for testing, fewer than two classes are "
            f"left to train on. {notes[0]} {_WAY_OUT}",
            *("dataset", "group_by"),
        )


def _unshared(name: str, train: Examples, test: Examples, notes: list[str]) -> Examples:
    """The test examples whose group has no training image."""
    if train.groups is None or test.groups is None:
        return test
    shared = np.isin(test.groups, train.groups)
    if shared.all():
        raise SettingError(
            f"every test image of {name} is a copy of a training image, or shares its subject. "
            f"{notes[0]} Test on other images, or remove the test part. {_WAY_OUT}",
            *("dataset", "group_by"),
        )
    return take(test, ~shared)
