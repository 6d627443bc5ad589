"""How long a user waits for the whole command, against release 1.1 in the same run.

    python -m benchmarks.command [--only small demo 1k 10k] [--repeats 3] [--seeds N]

Release 1.1 is taken from this repository's history, and runs on the same libraries. The two take
turns, after one turn each that fills the caches of a machine. Processor time counts every process.
The demo, and the studies on 1,000 and 10,000 images, tune each seed's rate. Release 1.1 trains them
at a fixed one.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray

from lenet_bench.results.provenance import processor

RELEASE = "9b2df05"
CHECKOUT = Path(__file__).parent.parent
SMALL = """
base: lenet5-modern
set: {train_size: 1000, epochs: 3, lr: 1e-3}
grid: {pooling: [max, average]}
seeds: 10
"""
TUNED = """
base: lenet5-modern
set: {{dataset: mnist, train_size: {images}, epochs: {epochs}, batch_size: 32}}
grid: {{activation: [relu, tanh]}}
seeds: {seeds}
"""
RUN = ["-m", "lenet_bench", "run", "--device", "cpu"]
LOG = """
import sys
from dataclasses import replace
from pathlib import Path
from lenet_bench.results.store import Store

record, count = Store(".").get(min(Path("runs").iterdir()).name), sys.argv[1]
copies = [replace(record, id=f"{seed:016x}", seed=seed) for seed in range(int(count))]
if sys.argv[2] == "release":
    from lenet_bench.results.tracking import Group, Tracker, TrackingOptions

    with Tracker(Path(), count, TrackingOptions()) as log:
        for copy in copies:
            log.log(Group("variant"), copy)
else:
    from lenet_bench.data.sources import DataOptions
    from lenet_bench.studies.planning import plan_study
    from lenet_bench.tracking.options import TrackingOptions
    from lenet_bench.tracking.study import StudyLog

    plan = replace(plan_study("small.yaml", overrides={}, data=DataOptions()), name=count)
    with StudyLog(Path(), plan, TrackingOptions()) as log:
        for copy in copies:
            log.log_run(plan.variants[0], copy)
sys.exit(not log.working)
"""
"""Logs as many copies of one record as its first argument says. The second names the source."""


def seconds(source: Path, workspace: Path, arguments: list[str]) -> NDArray:
    """On the clock and of the processor, for a Python that finds the package in `source`."""

    def now() -> NDArray:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), usage.ru_utime + usage.ru_stime])

    paths = filter(None, [str(source), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    start = now()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=workspace, env=environment, capture_output=True, text=True
    )
    if done.returncode or "cannot log" in done.stderr:
        sys.exit(done.stderr)
    return now() - start


def small(source: Path, workspace: Path, options: argparse.Namespace) -> dict[str, NDArray]:
    (workspace / "small.yaml").write_text(SMALL)
    times = {
        "20 small runs in an empty workspace": seconds(source, workspace, [*RUN, "small.yaml"]),
        "The same command again": seconds(source, workspace, [*RUN, "small.yaml"]),
    }
    if runs := options.runs:
        one, many = (
            seconds(source, workspace, ["-c", LOG, str(n), source.name]) for n in (1, runs + 1)
        )
        times[f"{runs} more runs into MLflow"] = many - one
    return times


def tuned(
    images: int, source: Path, workspace: Path, options: argparse.Namespace
) -> dict[str, NDArray]:
    seeds = options.seeds or 20
    (workspace / "tuned.yaml").write_text(TUNED.format(images=images, epochs=15, seeds=seeds))
    work = f"Two activations, {seeds} seeds, 15 epochs of {images:,} images"
    return {work: seconds(source, workspace, [*RUN, "tuned.yaml"])}


def demo(source: Path, workspace: Path, options: argparse.Namespace) -> dict[str, NDArray]:
    """Each version runs its own study."""
    flags = ["--seeds", str(options.seeds)] if options.seeds else []
    study = str(source / "studies" / "pooling.yaml")
    return {" ".join(["`make demo`", *flags]): seconds(source, workspace, [*RUN, study, *flags])}


WORKS = {"small": small, "demo": demo, "1k": partial(tuned, 1000), "10k": partial(tuned, 10_000)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seeds", type=int, help="of the demo and the tuned studies")
    parser.add_argument("--runs", type=int, default=200, help="for MLflow's rate; 0 leaves it out")
    options = parser.parse_args()

    turns = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        old = Path(folder, "release")
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", CHECKOUT, old], check=True)
        subprocess.run(["git", "checkout", "--quiet", RELEASE], cwd=old, check=True)

        def turn(name: str, source: Path, options: argparse.Namespace) -> dict[str, NDArray]:
            with tempfile.TemporaryDirectory(dir=folder) as workspace:
                return WORKS[name](source, Path(workspace), options)

        for source in (old, CHECKOUT):
            turn("small", source, argparse.Namespace(runs=0))
        for name in options.only * options.repeats:
            before, after = (turn(name, source, options) for source in (old, CHECKOUT))
            for work in before:
                turns[work].append((before[work], after[work]))

    print(f"Medians of {options.repeats}; {os.cpu_count()} cores of {processor()}\n")
    print("| Work | Release 1.1 | This checkout | Ratio | Ratio of processor time |")
    print("|---|--:|--:|--:|--:|")
    for work, pairs in turns.items():
        then, now = (median(times[0] for times in side) for side in zip(*pairs, strict=True))
        clock, used = np.median([after / before for before, after in pairs], axis=0)
        print(f"| {work} | {then:.1f} s | {now:.1f} s | {clock:.2f} | {used:.2f} |")


if __name__ == "__main__":
    main()
