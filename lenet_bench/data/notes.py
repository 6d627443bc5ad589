"""Sentences for the terminal and the report on how a recipe splits its data."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.arrangement import arranged
from lenet_bench.data.dataset import Dataset, take
from lenet_bench.data.groups import subject_columns
from lenet_bench.data.prepare import drawn_examples, seed_split
from lenet_bench.networks.architectures import architecture_of
from lenet_bench.notices import counted
from lenet_bench.recipes.recipe import Recipe

_NAMED_CLASSES = 10
_FEW_IMAGES, _FEW_GROUPS = 50, 10


def split_notes(dataset: Dataset, recipe: Recipe, all_folds: bool = False) -> list[str]:
    """What `Dataset.notes` cannot say, since it depends on settings. Raises `SettingError`.

    With `all_folds`, every fold is run, and what holds only of the recipe's own is not said.
    """
    dataset = arranged(dataset, recipe)
    name, (_, height, width) = dataset.name, dataset.shape
    notes = list(dataset.group_notes)
    loaded = dataset.origin or dataset
    for column, usable in subject_columns(loaded.train, loaded.test).items():
        if not usable and column != recipe.group_by:
            notes.append(
                f'Each class of {name} has only one value of "{column}", so the test images have '
                "the same ones as the training images."
            )
    if dataset.from_matlab and recipe.by_columns:
        notes.append(
            f"The flat images of {name} are read column by column, as MATLAB stores them. If the "
            "report shows them transposed, set by_columns: false."
        )
    elif dataset.from_matlab:
        notes.append(
            f"The flat images of {name} are read row by row. If the report shows them transposed, "
            "set by_columns: true."
        )
    side = min(recipe.image_size or 0, architecture_of(recipe).plane or recipe.image_size or 0)
    if dataset.own and side > max(height, width):
        notes.append(f"The {height}×{width} images of {name} are enlarged to {side} pixels.")
    if dataset.in_one_piece and not all_folds:
        share = len(dataset.test) / (len(dataset.train) + len(dataset.test))
        notes.append(
            f"{name} has no test part, so a fixed, seeded, stratified {share:.0%} is held out: "
            f"{len(dataset.train):,} images train and {len(dataset.test):,} test."
        )
    train, test = dataset.train.labels, dataset.test.labels
    if not all_folds and (untested := _lacking(dataset, train, test)):
        notes.append(f"{name} has no test image of {untested}, so no error there is measured.")
    if untrained := _lacking(dataset, test, train):
        where = "in one fold" if all_folds else "in the test part"
        notes.append(
            f"All of the images of {untrained} in {name} are {where}, so no net that is "
            "tested on them has trained on any."
        )
    if dropped := _lacking(dataset, train, train[drawn_examples(dataset, recipe)[0]]):
        causes = [s for s in ("train_size", "validation") if getattr(recipe, s)]
        cause = " and ".join(f"{setting}: {getattr(recipe, setting)}" for setting in causes)
        notes.append(f"With {cause}, {name} has no training image of {dropped}.")
    return notes


def scant_validation(dataset: Dataset, recipe: Recipe) -> str | None:
    """A warning if the images that a seed holds out for itself are too few to choose by."""
    dataset = arranged(dataset, recipe)
    labelled = replace(dataset.train, images=dataset.train.images[:, :0])
    train = take(labelled, drawn_examples(dataset, recipe)[0])
    held = take(train, seed_split(train, recipe, 0)[1])
    groups = len(held if held.groups is None else np.unique(held.groups))
    if not len(held) or (
        len(held) >= _FEW_IMAGES and groups >= _FEW_GROUPS and np.ptp(held.labels)
    ):
        return None
    what = counted(len(held), "validation image") + f" in {counted(groups, 'group')}" * (
        groups < len(held)
    )
    what += ", all of one class," * (len(held) > 1 and not np.ptp(held.labels))
    return (
        f"a seed has only about {what} to choose by, so luck often chooses; raise validation, or "
        "use more data"
    )


def _lacking(dataset: Dataset, expected: NDArray, found: NDArray) -> str:
    """The names of the classes that are among the labels `expected`, and are not `found`."""
    names = [f'"{dataset.classes[label]}"' for label in np.setdiff1d(expected, found)]
    more = len(names) - _NAMED_CLASSES
    return ", ".join(names[:_NAMED_CLASSES]) + f" and {more:,} more" * (more > 0)
