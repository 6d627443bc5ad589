"""Sentences for the terminal and the report on how a recipe splits its data."""

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.arrangement import arranged
from lenet_bench.data.dataset import FOLDS, Dataset
from lenet_bench.data.groups import subject_columns
from lenet_bench.data.prepare import drawn_examples
from lenet_bench.networks.architectures import architecture_of
from lenet_bench.recipes.recipe import Recipe

_NAMED_CLASSES = 10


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
        notes.append(
            f"{name} has no test part, so a fixed, seeded, stratified {1 / FOLDS:.0%} is held out: "
            f"{len(dataset.train):,} images train and {len(dataset.test):,} test."
        )
    train, test = dataset.train.labels, dataset.test.labels
    if not all_folds and (untested := _lacking(dataset, train, test)):
        notes.append(f"{name} has no test image of {untested}, so no error there is measured.")
    if untrained := _lacking(dataset, test, train):
        notes.append(f"{name} has no training image of {untrained}: all are in the test part.")
    if dropped := _lacking(dataset, train, train[drawn_examples(dataset, recipe)[0]]):
        causes = [s for s in ("train_size", "validation") if getattr(recipe, s)]
        cause = " and ".join(f"{setting}: {getattr(recipe, setting)}" for setting in causes)
        notes.append(f"With {cause}, {name} has no training image of {dropped}.")
    return notes


def _lacking(dataset: Dataset, expected: NDArray, found: NDArray) -> str:
    """The names of the classes that are among the labels `expected`, and are not `found`."""
    names = [f'"{dataset.classes[label]}"' for label in np.setdiff1d(expected, found)]
    more = len(names) - _NAMED_CLASSES
    return ", ".join(names[:_NAMED_CLASSES]) + f" and {more:,} more" * (more > 0)
