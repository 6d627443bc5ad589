"""The learning rate of every update."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from lenet_bench.errors import InputError
from lenet_bench.recipes.recipe import Recipe

# η in each of the 1998 paper's 20 passes, relative to the first.
_LENET5 = np.repeat([5e-4, 2e-4, 1e-4, 5e-5, 1e-5], [2, 3, 3, 4, 8]) / 5e-4


def epoch_rates(recipe: Recipe, epoch: int, updates: int, total: int) -> NDArray[np.float64]:
    """The rates of one epoch, counted from 0. A whole epoch has `updates`, and the run `total`."""
    done = np.arange(epoch * updates, min((epoch + 1) * updates, total))
    floor = recipe.final_lr_ratio
    match recipe.schedule:
        case name if plugin := recipe.registry.plugin("schedule", name):
            factor_at = partial(plugin.implementation, **recipe.arguments("schedule", name))
            factor = np.array([factor_at(x) for x in (done / total).tolist()], float)
            if factor.shape != done.shape or not (np.isfinite(factor) & (factor >= 0)).all():
                raise InputError(f'schedule "{name}" must give one finite number, 0 or more')
        case "constant":
            factor = np.ones(len(done))
        case "lenet5":
            factor = _LENET5[done * len(_LENET5) // total]
        case "linear":
            factor = floor + (1 - floor) * (1 - done / total)
        case "cosine":
            factor = floor + (1 - floor) * (1 + np.cos(np.pi * done / total)) / 2
        case "step":
            every = recipe.step_epochs
            factor = recipe.step_factor ** (
                done // updates // every if every else 3 * done // total
            )
        case "inverse":
            factor = (1 + 1e-4 * done) ** -0.75
        case name:
            raise NotImplementedError(f"schedule {name}")
    if recipe.warmup:
        factor = factor * np.minimum((done + 1) / (recipe.warmup * total), 1)
    return recipe.lr * factor
