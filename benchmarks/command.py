"""How long a user waits for the whole command, against release 1.1 in the same run.

    python -m benchmarks.command [--repeats 5] [--runs 200]

Release 1.1 is taken from this repository's history, and runs on the same libraries. The two take
turns, after one turn each that fills the caches of a machine. Processor time counts every process.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray

from lenet_bench.results.provenance import processor

RELEASE = "9b2df05"
CHECKOUT = Path(__file__).parent.parent
STUDY = """
base: lenet5-modern
set: {train_size: 1000, epochs: 3, lr: 1e-3}
grid: {pooling: [max, average]}
seeds: 10
"""
RUN = ["-m", "lenet_bench", "run", "small.yaml", "--device", "cpu"]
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

    environment = os.environ | {"PYTHONPATH": str(source)}
    start = now()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=workspace, env=environment, capture_output=True, text=True
    )
    if done.returncode or "cannot log" in done.stderr:
        sys.exit(done.stderr)
    return now() - start


def turn(source: Path, workspace: Path, runs: int) -> dict[str, NDArray]:
    workspace.mkdir()
    (workspace / "small.yaml").write_text(STUDY)
    times = {
        "20 small runs in an empty workspace": seconds(source, workspace, RUN),
        "The same command again": seconds(source, workspace, RUN),
    }
    if runs:
        one, many = (
            seconds(source, workspace, ["-c", LOG, str(n), source.name]) for n in (1, runs + 1)
        )
        times[f"{runs} more runs into MLflow"] = many - one
    shutil.rmtree(workspace)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--runs", type=int, default=200, help="for MLflow's rate; 0 leaves it out")
    arguments = parser.parse_args()

    turns = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        old, workspace = Path(folder, "release"), Path(folder, "workspace")
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", CHECKOUT, old], check=True)
        subprocess.run(["git", "checkout", "--quiet", RELEASE], cwd=old, check=True)
        for source in (old, CHECKOUT):
            turn(source, workspace, 0)
        for _ in range(arguments.repeats):
            before, after = (turn(source, workspace, arguments.runs) for source in (old, CHECKOUT))
            for work in before:
                turns[work].append((before[work], after[work]))

    print(f"Medians of {arguments.repeats}; {os.cpu_count()} cores of {processor()}\n")
    print("| Work | Version 1.1 | Now | Ratio | Ratio of processor time |\n|---|--:|--:|--:|--:|")
    for work, pairs in turns.items():
        then, now = (median(times[0] for times in side) for side in zip(*pairs, strict=True))
        clock, used = np.median([after / before for before, after in pairs], axis=0)
        print(f"| {work} | {then:.1f} s | {now:.1f} s | {clock:.2f} | {used:.2f} |")


if __name__ == "__main__":
    main()
