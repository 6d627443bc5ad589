"""What the epoch loop asks of an engine.

An engine holds a stack of runs that share a network, and every array has a leading run axis.
It maps a pixel p to `background + (ink − background) × p / 255`, after any distortion.

Scores are the outputs, negated under the RBF head so that the largest always wins. With
s = `loss_scale`, one example's loss, and the second derivative that SDLM starts from, are:

    mse            s/2 × Σ (output − target)²               s at each output
    mse, rbf       s/2 × y_D                  (equation 8)  s at each input and D's prototype
    map            s/2 × (y_D + log(e^−j + Σ e^−y))    (9)  the same
    cross-entropy  s × −Σ target × log softmax(scores)      s × p(1 − p) at each score

Cross-entropy's target is 1 − `label_smoothing` at D, plus an equal share of the rest at each class.

Curvature then flows down by equations 23 to 27: back-propagation with every weight, input and
slope squared. It is taken as in evaluation: no distortion, no dropout, running batch statistics.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.splits import Examples
from lenet_bench.networks.layers import Weights
from lenet_bench.recipes.recipe import Recipe

SCALED_TANH = (1.7159, 2 / 3)
"""A and S in f(a) = A tanh(S a)."""
LEAKY_SLOPE = 0.01
OFF_TARGETS = {"plus-minus": -1, "one-hot": 0}
"""For each value of `targets`, the target of the wrong classes. The right class's is 1."""
RMSPROP_DECAY = 0.99
RMSPROP_EPSILON = 1e-8


@dataclass(frozen=True, eq=False)
class Member:
    """One run of a stack, with its initial weights, or those that `Engine.weights` gave."""

    recipe: Recipe
    seed: int
    weights: Weights


class Tally(NamedTuple):
    """Each run's mean loss and count of mistakes, taken on the fly during an epoch."""

    loss: NDArray[np.float64]
    mistakes: NDArray[np.int64]


class Evaluation(NamedTuple):
    scores: NDArray[np.float32]
    """(runs, examples, classes)"""
    losses: NDArray[np.float32]
    """(runs, examples)"""


class Engine(Protocol):
    """Made as `Engine(network, members, train)`, where `train` is the training `Examples`."""

    def estimate_curvature(self, examples: NDArray[np.int64]) -> None:
        """Set SDLM's h to its mean over these (runs, count) training examples."""

    def train_epoch(
        self, epoch: int, order: NDArray[np.int64], rates: NDArray[np.float64], alive: NDArray
    ) -> Tally:
        """Present (runs, count) training examples in batches, at (runs, updates) rates.

        The last batch may be short. Runs that are not `alive` keep their weights. `epoch` counts
        from 0 and keys the noise: `noise(noise_key(seed, stream, epoch), example, element)`,
        where `example` indexes `train` and dropout's `element` is the layer's `elements`.
        """

    def evaluate(self, examples: Examples, chosen: NDArray[np.int64] | None = None) -> Evaluation:
        """A clean pass, which changes nothing: over all examples, or the (runs, count) `chosen`."""

    def gradients(self, run: int, examples: NDArray[np.int64]) -> Weights:
        """The gradient of one training batch's mean loss in epoch 0, without weight decay."""

    def apply_gradients(self, run: int, gradients: Weights, rate: float) -> None:
        """One step of the optimizer on the gradients given."""

    def curvature(self, run: int) -> Weights:
        """SDLM's h for each trained weight; zero where a table leaves one unconnected."""

    def weights(self, run: int) -> Weights:
        """A copy of one run's weights, fixed prototypes and running statistics."""
