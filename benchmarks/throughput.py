"""How well the whole command uses two workers, and how much memory it takes.

    python -m benchmarks.throughput [--runs 200] [--repeats 3] [--dataset mnist]

Every figure is of `lenet-bench run` in an empty workspace, from its start to its exit, so start-up,
MLflow and the report are included. Memory is the proportional set size (Linux) of the command and
all its children, so that pages they share count once. Run it on a quiet machine.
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

from lenet_bench.results.provenance import processor
from lenet_bench.results.store import Store

STUDY = """
base: lenet5-modern
set: {{epochs: {epochs}, lr: 1e-3}}
grid: {{pooling: [max, average]}}
seeds: {seeds}
"""
MB = 1e6


class Measurement(NamedTuple):
    seconds: float
    busy: float
    """The seconds of training and evaluation in all the records."""
    runs: int
    memory: list[tuple[int, int]]
    """(finished runs, bytes), every two seconds: more often, looking would slow two workers."""


def measure(study: str, *flags: object) -> Measurement:
    """Run a study, given as its text or by name."""
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder)
        if "\n" in study:
            Path(folder, "study.yaml").write_text(study)
            study = "study.yaml"
        command = [sys.executable, "-m", "lenet_bench", "run", study, "--device", "cpu"]
        start = time.perf_counter()
        process = psutil.Popen([*command, *map(str, flags)], cwd=folder, stdout=subprocess.DEVNULL)
        memory = []
        while (status := _wait(process, 2)) is None:
            memory.append((len(list(store.folder.glob("[!.]*"))), _memory(process)))
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"the study ended with status {status}")
        (table,) = Path(folder).glob("reports/*/runs.csv")
        records = [store.find(row["run_id"]) for row in csv.DictReader(table.open())]
        busy = sum(r.metrics["train_seconds"] + r.metrics["evaluation_seconds"] for r in records)
    return Measurement(seconds, busy, len(records), memory)


def _wait(process: psutil.Popen, seconds: float) -> int | None:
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


def memory_between(measurement: Measurement, first: float, last: float) -> str:
    """The median memory while between these shares of the runs had finished."""
    runs = measurement.runs
    sizes = [size for done, size in measurement.memory if first * runs <= done < last * runs]
    return f"{median(sizes) / MB:,.0f} MB" if sizes else "too brief to sample"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200, help="runs of about a second each")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--dataset", default="mnist", help="for the pooling study's peak memory")
    arguments = parser.parse_args()

    trial = measure(STUDY.format(epochs=12, seeds=2), "--workers", 1, "--no-tracking")
    epochs = max(1, round(12 * trial.runs / trial.busy))
    study = STUDY.format(epochs=epochs, seeds=arguments.runs // 2)
    pairs = [
        (measure(study, "--workers", 1), measure(study, "--workers", 2))
        for _ in range(arguments.repeats)
    ]
    last = pairs[-1][1]
    # One epoch of each run: an epoch needs the same memory as the next.
    settings = ("--set", f"dataset={arguments.dataset}", "--set", "epochs=1")
    full = measure(
        "pooling", "--no-tune", *settings, "--seeds", min(10, arguments.runs // 4), "--workers", 2
    )

    rows = {
        "Seconds a run": f"{median(one.busy / one.runs for one, _ in pairs):.2f}",
        "Two workers against one": f"{median(a.seconds / b.seconds for a, b in pairs):.2f}×",
        "Share of two workers' time in training and evaluation": (
            f"{median(two.busy / (2 * two.seconds) for _, two in pairs):.1%}"
        ),
        "Memory, 20% to 40% of the way through": memory_between(last, 0.2, 0.4),
        "Memory, 80% to 100% of the way through": memory_between(last, 0.8, 1),
        f"Peak memory of the pooling study on {arguments.dataset}, untuned, two workers": (
            f"{max(size for _, size in full.memory) / MB:,.0f} MB"
        ),
    }
    print(f"{last.runs} runs, medians of {len(pairs)}; {psutil.cpu_count()} cores of {processor()}")
    print("\n| Measure | Result |\n|---|---|")
    for name, value in rows.items():
        print(f"| {name} | {value} |")


if __name__ == "__main__":
    main()
