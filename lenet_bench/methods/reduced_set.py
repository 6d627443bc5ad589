"""Burges's reduced-set method: fewer, synthetic vectors that stand in for a trained SVM.

The source builds a set for each class, a vector at a time. Here all classes share one set.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve
from sklearn.preprocessing import normalize

from lenet_bench.data.splits import Splits
from lenet_bench.methods.classifier import Classifier, Matrix
from lenet_bench.methods.svm import Kernel, Machine, unit_rows

_JITTER = 1e-6
_ADAM_BETAS = (0.9, 0.999)
_ADAM_EPSILON = 1e-8


def reduced_svm(
    data: Splits,
    *,
    weights: dict[str, NDArray],
    degree: int,
    offset: float,
    vectors: int,
    steps: int,
    rate: float,
) -> Classifier:
    support = unit_rows(data.train.images[weights["support"].astype(np.int64)])
    full = Machine(Kernel(degree, offset), support, weights["coefficients"], weights["biases"])
    return reduce(full, vectors, steps, rate).classifier()


def reduce(full: Machine, vectors: int, steps: int, rate: float) -> Machine:
    """Descend, by Adam, on the squared distance between the two machines in feature space.

    The vectors start as the weightiest support vectors and keep unit length.
    """
    points = full.vectors[np.argsort(-np.abs(full.coefficients).sum(axis=1))[:vectors]]
    first, second = _ADAM_BETAS
    mean, square = np.zeros_like(points), np.zeros_like(points)
    for step in range(1, steps + 1):
        _, gradient = _best_coefficients(full, points)
        gradient -= points * (gradient * points).sum(axis=1, keepdims=True)
        mean += (1 - first) * (gradient - mean)
        square += (1 - second) * (gradient**2 - square)
        move = mean / (1 - first**step) / (np.sqrt(square / (1 - second**step)) + _ADAM_EPSILON)
        points = normalize(points - rate * (1 - (step - 1) / steps) * move)
    coefficients, _ = _best_coefficients(full, points)
    unbiased = Machine(full.kernel, points, coefficients, np.zeros_like(full.biases))
    # The thresholds are set anew, so that the machines agree on average at the margin.
    biases = (full.decisions(full.vectors) - unbiased.decisions(full.vectors)).mean(axis=0)
    return Machine(full.kernel, points, coefficients, biases)


def _best_coefficients(full: Machine, points: Matrix) -> tuple[Matrix, Matrix]:
    """The β that minimise ‖Σ α φ(x) − Σ β φ(z)‖², and half its gradient in the points z."""
    across, across_slope = full.kernel.with_slope(points, full.vectors)
    within, within_slope = full.kernel.with_slope(points, points)
    gram = within + _JITTER * np.eye(len(points))
    beta = solve(gram, across @ full.coefficients, assume_a="sym").astype(np.float32)
    within_slope *= beta @ beta.T
    across_slope *= beta @ full.coefficients.T
    return beta, within_slope @ points - across_slope @ full.vectors
