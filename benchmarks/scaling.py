"""How planning and reporting grow with a study's size: `python -m benchmarks.scaling`.

Each size runs in a fresh process, after a tiny study has paid for the imports. Time is processor
time, and memory is the peak of what Python and NumPy allocate for the work.
"""

import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

import numpy as np

from lenet_bench.data.sources import DataOptions
from lenet_bench.execution.runner import Runner, RunnerOptions
from lenet_bench.results.store import Store
from lenet_bench.session import SessionOptions, conduct
from lenet_bench.studies.plan import Plan
from lenet_bench.studies.planning import plan_study
from lenet_bench.subjects.preview import preview
from lenet_bench.subjects.study import StudySubject
from lenet_bench.tracking.options import TrackingOptions

SEEDS = 10
TINY = 4 * SEEDS
PLANNED_RUNS = (1_000, 10_000)
REPORTED_RECORDS = (200, 2_000)

Work = Callable[[int, Path], None]


def _plan(runs: int) -> Plan:
    rates = np.geomspace(1e-4, 1e-2, runs // SEEDS // 2).round(9)
    study = {
        "name": f"runs-{runs}",
        "set": {"epochs": 10, "train_size": 500},
        "grid": {"pooling": ["max", "average"], "lr": rates},
        "seeds": SEEDS,
    }
    return plan_study(study, data=DataOptions())


def plan(runs: int, workspace: Path) -> None:
    """What `--dry-run` does: check every variant, hash every run and look for its record."""
    planned = _plan(runs)
    preview(planned, workspace, RunnerOptions(planned.data, device="cpu"))


def report(runs: int, workspace: Path) -> None:
    """What `report --no-tracking` does: verify the records, then tables, figures and pages."""
    options = SessionOptions(workspace, tracking=TrackingOptions(False), training=False)
    conduct(StudySubject(_plan(runs), ""), options)


def fill(runs: int, workspace: Path) -> None:
    """Records for `runs` runs: copies of one real run, each with its own noise in the scores."""
    planned = _plan(runs)
    with Runner(workspace, RunnerOptions(planned.data, workers=1, device="cpu")) as runner:
        (real,) = runner.run([planned.variants[-1].run(SEEDS)], "a record to copy").values()
    arrays, weights, store = real.arrays(), real.weights(), Store(workspace)
    noise = np.random.default_rng(0)
    for variant in planned.variants:
        for seed in planned.seeds:
            scores = arrays["test_scores"]
            scores = scores + noise.standard_normal(scores.shape, np.float32)
            guesses = scores.argmax(axis=1).astype(np.int16)
            error = 100 * float(np.mean(guesses != arrays["test_labels"]))
            record = replace(
                real,
                id=variant.run(seed).id,
                seed=seed,
                settings=variant.recipe.settings(),
                metrics=real.metrics | {"test_error": error},
            )
            store.put(
                record, arrays | {"test_scores": scores, "test_predictions": guesses}, weights
            )


def measure(work: Work, runs: int, workspace: Path) -> tuple[float, float]:
    """Seconds and megabytes, from separate passes, since tracing slows the work."""
    work(TINY, workspace)
    start = process_time()
    work(runs, workspace)
    seconds = process_time() - start
    tracemalloc.start()
    work(runs, workspace)
    return seconds, tracemalloc.get_traced_memory()[1] / 1e6


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main() -> None:
    print("| Work | Runs | Seconds | Megabytes | Times the row above: seconds, megabytes |")
    print("|---|--:|--:|--:|--:|")
    with TemporaryDirectory() as folder:
        workspace = Path(folder)
        for runs in (TINY, *REPORTED_RECORDS):
            _apart(fill, runs, workspace)
        for work, sizes in ((plan, PLANNED_RUNS), (report, REPORTED_RECORDS)):
            last: tuple[float, ...] = ()
            for runs in sizes:
                place = workspace if work is report else workspace / "empty"
                cost = _apart(measure, work, runs, place)
                ratios = (f"{a / b:.1f}×" for a, b in zip(cost, last, strict=False))
                cells = (work.__name__, f"{runs:,}", f"{cost[0]:.2f}", f"{cost[1]:.1f}")
                print("|", " | ".join((*cells, ", ".join(ratios))), "|", flush=True)
                last = cost


if __name__ == "__main__":
    main()
