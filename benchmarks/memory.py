"""Peak memory and time of judging a large study: `python -m benchmarks.memory [METRIC]`.

160 seeds of 8 variants are judged on 60,000 images, from made-up records on disk, as the last
round of `seeds: auto` would be. It fails above 2 GB. The records take about 4 GB of disk.
"""

import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np

from lenet_bench.analysis.stopping import open_comparisons
from lenet_bench.analysis.tables import tabulate
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.study.page import report_files
from lenet_bench.results.record import Record, read_record, write_record
from lenet_bench.results.run import Run
from lenet_bench.studies.command import Command
from lenet_bench.studies.planning import plan_study
from tests.analysis import made_up

LIMIT = 2e9
STUDY = {
    "name": "memory",
    "base": "lenet5-modern",
    "set": {"dataset": "mnist", "train_size": 10_000, "lr": 1e-3},
    "grid": {
        "activation": ["relu", "tanh", "sigmoid", "scaled-tanh"],
        "pooling": ["max", "average"],
    },
    "seeds": 160,
    "test_images": "all",
}


def stored(run: Run, images: int, folder: Path, rng: np.random.Generator) -> Record:
    labels = (np.arange(images) % 10).astype(np.int16)
    wrong = np.linspace(0, 1, images) < 0.02 * rng.lognormal(0, 0.5, images)
    guesses = (labels + wrong) % 10
    scores = rng.random((images, 10), np.float32)
    scores[np.arange(images), guesses] += 1
    losses = rng.random(images, np.float32) * (wrong + np.float32(0.01))
    arrays = {"labels": labels, "predictions": guesses, "scores": scores, "losses": losses}
    model = made_up.record(run, made_up.first(20))
    metrics = model.metrics | {"test_error": 100 * wrong.mean(), "test_loss": losses.mean()}
    (folder / run.id).mkdir()
    write_record(
        folder / run.id,
        replace(model, metrics=metrics),
        {f"test_{name}": values for name, values in arrays.items()},
        {},
    )
    return read_record(folder / run.id)


@contextmanager
def stage(name: str) -> Iterator[None]:
    began = process_time()
    yield
    print(f"{name}: {process_time() - began:.1f} s of CPU, peak {peak() / 1e9:.2f} GB", flush=True)


def peak() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def main(metric: str = "test_error") -> None:
    plan = plan_study(STUDY | {"metric": metric}, data=DataOptions())
    images = load_dataset("mnist", plan.data).test.images
    sizes = dict.fromkeys(plan.runs(), len(images))
    sizes |= dict.fromkeys(plan.evaluations(), plan.unused_images)
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as name:
        with stage("making up the records"):
            records = {run.id: stored(run, size, Path(name), rng) for run, size in sizes.items()}
        with stage("the stopping rule"):
            open_comparisons(plan, records)
        with stage("the tables"):
            tables = tabulate(plan, records)
        with stage("the report"):
            trained = {run.id: records[run.id] for run in plan.runs()}
            report_files(Findings(plan, tables, trained), Command("study.yaml"))
    seeds, count = tables.summary[["n", "images"]].min()
    print(f"{seeds:.0f} seeds × {len(plan.variants)} variants × {count:,.0f} images")
    if peak() > LIMIT:
        sys.exit(f"the peak is above {LIMIT / 1e9:g} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
