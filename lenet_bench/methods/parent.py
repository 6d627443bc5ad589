"""What a combination builds on. Importing this loads none of the methods."""

from typing import NamedTuple

from numpy.typing import NDArray

from lenet_bench.networks.layers import Weights
from lenet_bench.recipes.recipe import Recipe


class ParentResult(NamedTuple):
    """What a combination is given of each run that it builds on."""

    recipe: Recipe
    seed: int
    arrays: dict[str, NDArray]
    weights: Weights
    metrics: dict[str, float]
