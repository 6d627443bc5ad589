"""How well a tuned study uses two workers, and how much memory it takes.

    python -m benchmarks.throughput [--seeds 20] [--images 1000] [--memory-seeds 16] [--repeats 3]

Every figure is of `lenet-bench run` with two workers in an empty workspace, from its start to its
exit, so start-up, MLflow and the report are included. Memory is the proportional set size (Linux)
of the command and all its children, so that pages they share count once. Run it on a quiet machine.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.command import RUN, TUNED
from lenet_bench.results.provenance import processor
from lenet_bench.results.store import Store

WORKERS = 2
MB = 1e6


class Measurement(NamedTuple):
    seconds: float
    busy: float
    """The seconds of training and evaluation in all the trials."""
    memory: int
    """The most bytes that were seen."""


def measure(study: str, interval: float | None = None) -> Measurement:
    """Memory is looked at every `interval` seconds, if any, since looking slows the workers."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.yaml").write_text(study)
        command = [sys.executable, *RUN, "study.yaml", "--workers", str(WORKERS)]
        start, memory = time.perf_counter(), 0
        process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        while (status := _wait(process, interval)) is None:
            memory = max(memory, _memory(process))
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"the study ended with status {status}")
        with Path(folder, "reports/study/trials.csv").open() as table:
            records = [Store(folder).find(row["run_id"]) for row in csv.DictReader(table)]
    busy = sum(r.metrics["train_seconds"] + r.metrics["evaluation_seconds"] for r in records)
    return Measurement(seconds, busy, memory)


def _wait(process: psutil.Popen, seconds: float | None) -> int | None:
    with suppress(psutil.TimeoutExpired):
        return process.wait(seconds)
    return None


def _memory(process: psutil.Popen) -> int:
    total = 0
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += member.memory_full_info().pss
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20, help="for the workers' share")
    parser.add_argument("--images", type=int, default=1000, help="to train on")
    parser.add_argument("--repeats", type=int, default=3, help="0 leaves the share out")
    parser.add_argument(
        "--memory-seeds", type=int, default=16, help="and ten times as many; 0 leaves memory out"
    )
    options = parser.parse_args()

    def study(seeds: int, epochs: int) -> str:
        return TUNED.format(images=options.images, epochs=epochs, seeds=seeds)

    rows = {}
    if turns := [measure(study(options.seeds, 15)) for _ in range(options.repeats)]:
        rows[f"{options.seeds} seeds of 15 epochs"] = f"{median(x.seconds for x in turns):.0f} s"
        share = median(x.busy / (WORKERS * x.seconds) for x in turns)
        rows["Share of two workers' time in training and evaluation"] = f"{share:.1%}"
    if few := options.memory_seeds:
        peaks = {seeds: measure(study(seeds, 3), 0.5).memory for seeds in (few, 10 * few)}
        for seeds, peak in peaks.items():
            rows[f"Peak memory, {seeds} seeds of 3 epochs"] = f"{peak / MB:,.0f} MB"
        rows["Their ratio"] = f"{peaks[10 * few] / peaks[few]:.2f}"
    print(
        f"Two activations, {options.images:,} images; {psutil.cpu_count()} cores of {processor()}"
    )
    print("\n| Measure | Result |\n|---|---|")
    for name, value in rows.items():
        print(f"| {name} | {value} |")


if __name__ == "__main__":
    main()
