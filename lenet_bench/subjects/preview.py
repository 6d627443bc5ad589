"""What running a study would do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lenet_bench.execution.options import RunnerOptions
from lenet_bench.execution.runner import Runner
from lenet_bench.results.former_ids import recognise_plugins
from lenet_bench.results.record import Record
from lenet_bench.results.run import Run
from lenet_bench.studies import search
from lenet_bench.studies.plan import Plan
from lenet_bench.subjects.rounds import follow_rounds


@dataclass(frozen=True)
class Preview:
    plan: Plan
    """Of the round that is due."""
    cached: dict[str, int]
    """How many seeds of each variant have a record, by label."""
    to_train: int
    """Runs that several variants share count once."""
    at_most: int
    """To train, if the rounds go on to `max_seeds`."""
    to_evaluate: int
    cached_trials: int


def preview(plan: Plan, workspace: Path, options: RunnerOptions) -> Preview:
    """Count what is cached and what is not. Nothing is written."""
    with Runner(workspace, options) as runner:
        recognise_plugins(runner.store)
        searching = False  # until a search is over, nobody knows which runs follow it

        def look_up_trials(runs: Sequence[Run], _title: str) -> Mapping[str, Record]:
            nonlocal searching
            found = runner.cached(runs)
            searching |= any(run.id not in found for run in runs)
            return found

        tuned, trials = search.tune(plan, look_up_trials)
        for variant in tuned.variants:
            options.engine_for(variant.run(0), "cpu")
        cached: dict[str, Record] = {}

        def look_up(current: Plan, _title: str = "") -> dict[str, Record]:
            runs = [] if searching else [*current.runs(), *current.evaluations()]
            cached.update(runner.cached([run for run in runs if run.id not in cached]))
            return cached

        due = follow_rounds(tuned, look_up)
        to_train, to_evaluate = (
            len({run.id for run in runs} - cached.keys())
            for runs in (due.runs(), due.evaluations())
        )
        *_, last = due.rounds() if to_train or to_evaluate else [due]
        at_most = len({run.id for run in last.runs()} - look_up(last).keys())
    counts = {v.label: sum(v.run(seed).id in cached for seed in due.seeds) for v in due.variants}
    return Preview(
        replace(due, warnings=plan.warnings), counts, to_train, at_most, to_evaluate, len(trials)
    )
