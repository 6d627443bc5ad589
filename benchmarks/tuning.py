"""Verdicts from real training where the truth is known: the last part of `benchmarks.verdicts`.

python -m benchmarks.tuning [STUDIES]      It needs MNIST, and about an hour of processor time.

Under plain SGD `loss_scale` only multiplies the rate, so two variants that differ in it are one
design, and any winner is false. Each study draws its two scales, and has seeds and training images
of its own.
"""

import sys
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from loky import get_reusable_executor

from benchmarks.in_memory import Bench
from lenet_bench.analysis.tables import tabulate
from lenet_bench.data.sources import DataOptions
from lenet_bench.studies.planning import plan_study

NET = {
    **{"dataset": "mnist", "train_size": 1000, "crop": True, "image_size": 8},
    **{"architecture": "mlp", "hidden": 32, "activation": "tanh"},
    **{"optimizer": "sgd", "epochs": 1, "batch_size": 8, "schedule": "cosine"},
}
SCALES = (30, 3000)
"""At the preset's rate, the best scale is near the middle of these."""
PLANTED = {"hidden": 26}
"""It costs three margins, as measured on training images that the studies leave unused."""


class Outcome(NamedTuple):
    verdict: str
    difference: float
    seeds: int
    runs: float
    """For each seed of a variant, pilots included."""


def study(number: int, tune: bool, change: dict[str, Any]) -> dict[str, Outcome]:
    """Its outcome under `seeds: auto`, and without a `change` also at 10 and 40 seeds."""
    scales = np.exp(np.random.default_rng(number).uniform(*np.log(SCALES), 2)).tolist()
    keys = {
        "set": NET | {"split_seed": number},
        "variants": {"a": {"loss_scale": scales[0]}, "b": {"loss_scale": scales[1], **change}},
        "seeds": "auto",
    }
    plan = plan_study(keys, tune=tune, data=DataOptions())
    bench = Bench(plan.data)

    def outcome(seeds: int, most: int | None) -> Outcome:
        own = tuple(range(1000 * number, 1000 * number + seeds))
        last = bench.run(replace(plan, seeds=own, max_seeds=most))
        (row,) = tabulate(last, bench.records).comparisons.itertuples()
        runs = sum(t.run.seed in last.seeds or t.run.kind == "trial" for t in bench.tuning.trials)
        return Outcome(row.verdict, row.difference, row.n, runs / (2 * row.n) or 1)

    fixed = {} if change else {str(seeds): outcome(seeds, None) for seeds in (10, 40)}
    return fixed | {"auto": outcome(10, plan.max_seeds)}


def real_training(studies: int) -> None:
    print("| Truth | Rates | Seeds | Winners | `b` worse | Difference | Mean seeds | Runs |")
    for change, tune in (({}, True), (PLANTED, True), ({}, False)):
        one = partial(study, tune=tune, change=change)
        results = list(get_reusable_executor().map(one, range(1, studies + 1)))
        for seeds in results[0]:
            verdicts, *numbers = zip(*(result[seeds] for result in results), strict=True)
            worse, (difference, mean_seeds, runs) = verdicts.count("worse"), np.mean(numbers, 1)
            print(
                f"| {change or 'no effect'} | {'tuned' if tune else 'fixed'} | {seeds} "
                f"| {worse + verdicts.count('better')} of {studies} | {worse} "
                f"| {difference:+.2f} | {mean_seeds:.0f} | {runs:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    real_training(int(sys.argv[1]) if sys.argv[1:] else 100)
