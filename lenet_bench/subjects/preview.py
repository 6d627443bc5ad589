"""What running a study would do."""

from dataclasses import dataclass
from pathlib import Path

from lenet_bench.execution.options import RunnerOptions
from lenet_bench.execution.runner import Runner
from lenet_bench.studies import search
from lenet_bench.studies.plan import Plan


@dataclass(frozen=True)
class Preview:
    plan: Plan
    cached: dict[str, int]
    """How many seeds of each variant have a record, by label."""
    to_train: int
    """Runs that several variants share count once."""
    cached_trials: int


def preview(plan: Plan, workspace: Path, options: RunnerOptions) -> Preview:
    """Count what is cached and what is not. Nothing is written."""
    with Runner(workspace, options) as runner:
        tuned, trials = search.tune(plan, lambda runs, _title: runner.cached(runs))
        for variant in tuned.variants:
            options.engine_for(variant.run(0), "cpu")
        ids = {v.label: [v.run(seed).id for seed in plan.seeds] for v in tuned.variants}
        # Until a search is over, nobody knows which runs follow it.
        searching = plan.search and len(trials) < plan.search.trials * len(plan.variants)
        cached = {} if searching else runner.cached(tuned.runs())
    return Preview(
        plan,
        {label: sum(run_id in cached for run_id in own) for label, own in ids.items()},
        len({run_id for own in ids.values() for run_id in own} - cached.keys()),
        len(trials),
    )
