"""How often the interval of a cross-validated comparison holds the true difference.

python -m benchmarks.folds [DATA SETS]      It needs MNIST, and 30 minutes of processor time.

Disjoint samples of MNIST stand for independent data sets. Each gets a study with ten tuned seeds
and `test_images: all`. The truth is the same networks' difference on 10,000 other images.
"""

import sys
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from loky import get_reusable_executor

from benchmarks.in_memory import Bench
from lenet_bench.analysis.tables import tabulate
from lenet_bench.data.dataset import take
from lenet_bench.data.prepare import prepare_images
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.data.splits import Examples
from lenet_bench.studies.planning import plan_study

IMAGES, OTHERS = 500, 10_000
SETTINGS = {"architecture": "mlp", "image_size": 12, "epochs": 3, "batch_size": 10}
VARIANTS = {
    "32 hidden units": {"hidden": 32},
    "no hidden layer": {"hidden": []},
    "a convolution": {"layers": "conv 8 3x3, pool"},
}


def study(number: int) -> pd.DataFrame:
    """Its comparisons, each with the `truth`."""
    mnist = load_dataset("mnist", DataOptions()).train
    order = np.random.default_rng(0).permutation(len(mnist))
    others, sample = take(mnist, order[:OTHERS]), take(mnist, order[OTHERS:][number::100][:IMAGES])
    with TemporaryDirectory() as folder, redirect_stderr(StringIO()):
        np.savez(file := Path(folder, "sample.npz"), images=sample.images, labels=sample.labels)
        keys = {"set": SETTINGS | {"dataset": file}, "variants": VARIANTS, "test_images": "all"}
        plan = plan_study(keys, data=DataOptions())
        bench = Bench(plan.data)
        plan = bench.run(plan)
        errors = {}
        for variant in plan.variants:
            test = Examples(prepare_images(others.images, variant.recipe, 0), others.labels)
            runs = (fold.run(seed) for fold in variant.folds for seed in plan.seeds)
            errors[variant.label] = np.mean(
                [bench.trained(run, test).metrics["test_error"] for run in runs]
            )
    table = tabulate(plan, bench.records).comparisons
    return table.assign(truth=table["variant"].map(errors) - table["baseline"].map(errors))


def coverage(table: pd.DataFrame) -> None:
    print("| Against 32 hidden units | Difference | Width | Holds the truth | Holds its mean |")
    for label, own in table.groupby("variant", sort=False):
        low, high, truth = own["wide_low"], own["wide_high"], own["truth"]
        held = [f"{((low <= x) & (x <= high)).sum()} of {len(own)}" for x in (truth, truth.mean())]
        print(f"| {label} | {truth.mean():+.2f} | {(high - low).mean():.2f} | {' | '.join(held)} |")


if __name__ == "__main__":
    numbers = range(min(int(sys.argv[1]), 100) if sys.argv[1:] else 100)
    coverage(pd.concat(get_reusable_executor().map(study, numbers)))
