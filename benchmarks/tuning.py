"""Verdicts from real training where the truth is known: the last part of `benchmarks.verdicts`.

python -m benchmarks.tuning [STUDIES]      It needs MNIST, and about an hour of processor time.

Under plain SGD `loss_scale` only multiplies the rate, so two variants that differ in it are one
design, and any winner is false. Each study draws its two scales, and has seeds and training images
of its own. Planning, tuning, training, the rule for seeds and the verdicts are the product's. Only
the records stay in memory, as storing 150,000 of them would take longer than training them.
"""

import sys
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from loky import get_reusable_executor
from numpy.typing import NDArray

from lenet_bench.analysis.tables import tabulate
from lenet_bench.data.prepare import prepare
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.data.splits import Splits
from lenet_bench.execution.runner import Records, Sequel
from lenet_bench.results.record import Record
from lenet_bench.results.run import Run
from lenet_bench.studies.plan import Plan
from lenet_bench.studies.planning import plan_study
from lenet_bench.studies.tuning import Tuning
from lenet_bench.training.loop import train
from lenet_bench.workflows.rounds import follow_rounds

NET = {
    **{"dataset": "mnist", "train_size": 1000, "crop": True, "image_size": 8},
    **{"architecture": "mlp", "hidden": 32, "activation": "tanh"},
    **{"optimizer": "sgd", "epochs": 1, "batch_size": 8, "schedule": "cosine"},
}
SCALES = (30, 3000)
"""At the preset's rate, the best scale is near the middle of these."""
PLANTED = {"hidden": 26}
"""It costs three margins, as measured on training images that the studies leave unused."""


@dataclass(frozen=True, eq=False)
class _InMemory(Record):
    held: dict[str, NDArray] = field(default_factory=dict)

    def arrays(self, *names: str) -> dict[str, NDArray]:
        return self.held


class Outcome(NamedTuple):
    verdict: str
    difference: float
    seeds: int
    runs: float
    """For each seed of a variant, pilots included."""


def trained(run: Run, data: Splits) -> Record:
    (outcome,) = train([(run.recipe, run.seed)], data)
    provenance = outcome.provenance | {"started": "", "ended": ""}
    return _InMemory(
        *(run.id, run.kind, outcome.status, run.seed, run.recipe.settings(), None, ()),
        *(outcome.metrics, outcome.curves, provenance, data.classes, (), None, 1),
        held={name: x for name, x in outcome.arrays.items() if name != "test_scores"},
    )


def study(number: int, tune: bool, change: dict[str, Any]) -> dict[str, Outcome]:
    """Its outcome under `seeds: auto`, and without a `change` also at 10 and 40 seeds."""
    scales = np.exp(np.random.default_rng(number).uniform(*np.log(SCALES), 2)).tolist()
    keys = {
        "set": NET | {"split_seed": number},
        "variants": {"a": {"loss_scale": scales[0]}, "b": {"loss_scale": scales[1], **change}},
        "seeds": "auto",
    }
    plan = plan_study(keys, tune=tune, data=DataOptions())
    data = prepare(load_dataset("mnist", plan.data), plan.variants[0].recipe)
    records: Records = {}

    def try_out(runs: Sequence[Run], _title: str, sequel: Sequel) -> None:
        due = deque(runs)
        while due:
            due += sequel.after(trained(due.popleft(), replace(data, test=None)))

    def obtain(current: Plan, _title: str) -> Records:
        """Training a winner again gives the same bits, so only winners need the test images."""
        records.update({r.id: trained(r, data) for r in current.runs() if r.id not in records})
        return records

    def outcome(seeds: int, most: int | None) -> Outcome:
        own = tuple(range(1000 * number, 1000 * number + seeds))
        last = follow_rounds(replace(plan, seeds=own, max_seeds=most), tuning, obtain)
        (row,) = tabulate(last, records).comparisons.itertuples()
        tried = [t for t in tuning.trials if t.run.seed in last.seeds or t.run.kind == "trial"]
        return Outcome(row.verdict, row.difference, row.n, len(tried) / (2 * row.n) or 1)

    tuning = Tuning(try_out)
    fixed = {} if change else {str(seeds): outcome(seeds, None) for seeds in (10, 40)}
    return fixed | {"auto": outcome(10, plan.max_seeds)}


def real_training(studies: int) -> None:
    print(
        "| Truth | Rates | Seeds | Winners | `b` is worse | Difference | Mean seeds | Runs a seed |"
    )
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
