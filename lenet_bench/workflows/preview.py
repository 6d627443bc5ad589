"""What running a study would do."""

from dataclasses import dataclass, replace

from lenet_bench.execution.runner import Records, Runner
from lenet_bench.results.report_folder import records_used
from lenet_bench.results.store import Store
from lenet_bench.studies.naming import with_suffix
from lenet_bench.studies.plan import Plan
from lenet_bench.studies.search import stored_points
from lenet_bench.studies.tuning import Tuning
from lenet_bench.workflows.request import Options, Request, plan_request
from lenet_bench.workflows.rounds import follow_rounds


@dataclass(frozen=True)
class Preview:
    plan: Plan
    """Of the round that is due."""
    cached: dict[str, int]
    """How many seeds of each variant have a result, by label."""
    to_train: int
    """Runs that variants share count once. Where each seed is tuned, it is the usual count."""
    at_least: int
    at_most: int
    """To train, if every walk goes to its bound and the rounds go on to `max_seeds`."""
    to_evaluate: int
    cached_trials: int
    found: set[str]
    """The ids of all its records."""


def preview(request: Request, options: Options) -> Preview:
    """Count what is cached and what is not. Nothing is written."""
    plan = plan_request(request, options, writing=False).plan
    with Runner(options.workspace, options.computing, dry=True) as runner:
        tuning = Tuning(runner.run, stored_points(plan, runner.store, False))

        def look_up(current: Plan, title: str = "") -> Records:
            # Until a search is over, nobody knows which runs follow it.
            if current.tunes_each_seed or tuning.finished:
                runner.run([*current.runs(), *current.evaluations()], title)
            return runner.records

        due = follow_rounds(plan, tuning, look_up)
        for variant in due.variants:
            options.computing.engine_for(variant.run(0), "cpu")
        cached = set(runner.records)
        to_train, to_evaluate = (
            len({run.id for run in runs} - cached) for runs in (due.runs(), due.evaluations())
        )
        *_, last = due.rounds() if to_train or to_evaluate else [due]
        at_least = to_train
        if plan.tunes_each_seed:
            at_least, to_train, _ = map(round, tuning.trials_left(due))
            at_most = round(tuning.trials_left(last).most)
        else:
            at_most = len({run.id for run in last.runs()} - look_up(last).keys())
    counts = {
        v.label: sum(all(fold.run(seed).id in cached for fold in v.folds) for seed in due.seeds)
        for v in due.variants
    }
    return Preview(
        *(replace(due, warnings=plan.warnings), counts, to_train, at_least, at_most),
        *(to_evaluate, len(tuning.trials), set(runner.records)),
    )


def beside_a_fuller_report(request: Request, options: Options) -> Request:
    """The request with a name of its own, if its flags leave out runs that its report has."""
    if request.name or not request.flags:
        return request
    due = preview(request, options)
    store = Store(options.workspace)
    if not any(map(store.has_folder, records_used(store.reports / due.plan.name) - due.found)):
        return request
    return replace(request, name=with_suffix(due.plan.name, request.flags))
