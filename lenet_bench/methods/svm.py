"""Polynomial support vector machines, one against the rest, on images of unit length."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import shift
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from lenet_bench.data.splits import Splits
from lenet_bench.methods.classifier import (
    Classifier,
    Images,
    Matrix,
    blockwise,
    pixels,
    plus_minus,
)

_SLACK = 0.01
"""A machine is done when no pattern that it has not seen is further inside the margin."""
_BLOCK = 512


@dataclass(frozen=True)
class Kernel:
    """((u·v + offset) / (1 + offset))^degree, which is 1 between a unit vector and itself."""

    degree: int
    offset: float

    def __call__(self, left: Matrix, right: Matrix) -> Matrix:
        return _power(self._base(left, right), self.degree)

    def gram(self, rows: Matrix) -> NDArray[np.float64]:
        """Between all pairs of rows. It takes gigabytes, so it is made once, in LIBSVM's type."""
        matrix = np.empty((len(rows), len(rows)))
        for at in range(0, len(rows), _BLOCK):
            matrix[at : at + _BLOCK] = self(rows[at : at + _BLOCK], rows)
        return matrix

    def with_slope(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """The kernel, and its derivative in u·v."""
        base = self._base(left, right)
        lower = _power(base, self.degree - 1)
        return lower * base, lower * (self.degree / (1 + self.offset))

    def _base(self, left: Matrix, right: Matrix) -> Matrix:
        base = left @ right.T
        base += self.offset
        base /= 1 + self.offset
        return base


@dataclass(frozen=True, eq=False)
class Machine:
    """All the classes' machines, as sums over one set of vectors."""

    kernel: Kernel
    vectors: Matrix
    coefficients: Matrix
    """(vectors, classes)"""
    biases: Matrix

    def decisions(self, rows: Matrix) -> Matrix:
        def block(part: Matrix) -> Matrix:
            return self.kernel(part, self.vectors) @ self.coefficients + self.biases

        return blockwise(block, rows, _BLOCK)

    def classifier(self, **weights: NDArray) -> Classifier:
        size = self.vectors.size + int(np.count_nonzero(self.coefficients)) + self.biases.size
        return Classifier(lambda images: self.decisions(unit_rows(images)), size, size, weights)


def unit_rows(images: Images) -> Matrix:
    return normalize(pixels(images), copy=False)


def svm(data: Splits, *, degree: int, offset: float, c: float) -> Classifier:
    targets = plus_minus(data.train.labels, len(data.classes))
    machine, support = solve(unit_rows(data.train.images), targets, Kernel(degree, offset), c)
    return machine.classifier(
        support=support, coefficients=machine.coefficients, biases=machine.biases
    )


def virtual_svm(
    data: Splits, *, weights: dict[str, NDArray], degree: int, offset: float, c: float
) -> Classifier:
    """Retrains a machine on its support vectors and their four one-pixel shifts."""
    support = weights["support"].astype(np.int64)
    steps = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))
    images = [shift(data.train.images[support], (0, 0, *step), order=0) for step in steps]
    targets = plus_minus(np.tile(data.train.labels[support], len(steps)), len(data.classes))
    machine, _ = solve(unit_rows(np.concatenate(images)), targets, Kernel(degree, offset), c)
    return machine.classifier()


def solve(
    rows: Matrix, targets: Matrix, kernel: Kernel, c: float, chunk: int = 3000
) -> tuple[Machine, NDArray[np.int64]]:
    """The machines for (rows, classes) targets of ±1, and which rows support them.

    This is the chunking of Boser, Guyon and Vapnik. LIBSVM solves for the support vectors so far
    and the `chunk` other patterns of least margin, until no pattern left out matters. Its kernel
    matrix then comes from matrix products, many times faster than LIBSVM's own loops.
    """
    coefficients = np.zeros(targets.shape, np.float32)
    biases = np.zeros(targets.shape[1], np.float32)

    def machine_of(columns: list[int] | slice) -> tuple[Machine, NDArray[np.int64]]:
        used = np.flatnonzero(coefficients[:, columns].any(axis=1))
        return Machine(kernel, rows[used], coefficients[used][:, columns], biases[columns]), used

    classes = targets.argmax(axis=1)
    share = max(chunk // len(biases), 1)
    first = np.concatenate([np.flatnonzero(classes == k)[:share] for k in range(len(biases))])
    working = dict.fromkeys(range(len(biases)), first)
    while working:
        for column, seen in working.items():
            fit = SVC(C=c, kernel="precomputed", shrinking=False)
            fit.fit(kernel.gram(rows[seen]), targets[seen, column])
            coefficients[:, column] = 0
            coefficients[seen[fit.support_], column] = fit.dual_coef_[0]
            biases[column] = fit.intercept_[0]
        columns = list(working)
        margins = machine_of(columns)[0].decisions(rows) * targets[:, columns]
        for column, margin in zip(columns, margins.T, strict=True):
            if np.delete(margin, working.pop(column)).min(initial=1) < 1 - _SLACK:
                support = np.flatnonzero(coefficients[:, column])
                margin[support] = -np.inf
                working[column] = np.sort(margin.argsort()[: len(support) + chunk])
    return machine_of(slice(None))


def _power(base: Matrix, exponent: int) -> Matrix:
    """By repeated squaring, which is far quicker than `**` on float32."""
    if exponent < 2:
        return base if exponent else np.ones_like(base)
    result = _power(base * base, exponent // 2)
    if exponent % 2:
        result *= base
    return result
