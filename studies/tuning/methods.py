"""Chooses the constants that the 1998 paper leaves open in its classical methods.

    python studies/tuning/methods.py [ROW ...] > methods.csv

Each row of `lecun1998` is fitted to part of the MNIST training set at every point of its grid,
and scored on a fifth of that set held out. The test set is dropped before anything is fitted.
"""

import csv
import sys
from dataclasses import replace
from itertools import product

from lenet_bench.data.prepare import prepare
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.methods.compute import compute
from lenet_bench.papers.catalogue import TABLES
from lenet_bench.results.run import Run

# Row: (training and validation images together, the grid).
SEARCHES = {
    "linear": (60_000, {"ridge": (1, 100, 1000)}),
    "pairwise": (30_000, {"ridge": (10, 100), "gain": (1, 3, 10)}),
    "pca-quadratic": (60_000, {"ridge": (10, 1000, 10_000)}),
    "rbf-network": (30_000, {"width": (4, 6, 9), "ridge": (1e-4, 1e-2)}),
    "tangent-distance": (15_000, {"k": (1, 3), "smoothing": (0.5, 0.75, 1.0)}),
    "svm": (10_000, {"offset": (0, 1), "c": (2, 10)}),
    "svm-9": (10_000, {"offset": (0, 1), "c": (10,)}),
}


def main(names: list[str]) -> None:
    table = TABLES["lecun1998"]
    rows = {row.id: row for row in table.rows}
    dataset = load_dataset(table.dataset, DataOptions())
    out = csv.writer(sys.stdout)
    out.writerow(["row", "constants", "validation_error"])
    for name in names or SEARCHES:
        size, grid = SEARCHES[name]
        recipe = rows[name].recipe(table.dataset)
        recipe = recipe.with_settings({"train_size": size, "validation": 0.2})
        data = replace(prepare(dataset, recipe), test=None)
        for values in product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            run = Run(recipe, 0, dataset.fingerprint, "method", {**rows[name].method, **point})
            error = compute(run, data, []).metrics["validation_error"]
            out.writerow([name, " ".join(f"{k}={v}" for k, v in point.items()), f"{error:.2f}"])
            sys.stdout.flush()


if __name__ == "__main__":
    main(sys.argv[1:])
