"""What running a study would do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from lenet_bench.execution.runner import Runner
from lenet_bench.results.former_ids import use_former_digests
from lenet_bench.results.record import Record
from lenet_bench.results.report_folder import records_used
from lenet_bench.results.run import Run
from lenet_bench.results.store import Store
from lenet_bench.studies.naming import with_suffix
from lenet_bench.studies.plan import Plan
from lenet_bench.studies.search import stored_points, tune
from lenet_bench.workflows.request import Options, Request, plan_request
from lenet_bench.workflows.rounds import follow_rounds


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
    found: set[str]
    """The ids of all its records."""


def preview(request: Request, options: Options) -> Preview:
    """Count what is cached and what is not. Nothing is written."""
    plan = plan_request(request, options).plan
    with Runner(options.workspace, options.computing) as runner:
        use_former_digests(plan.registry, runner.store)
        cached: dict[str, Record] = {}
        searching = False  # until a search is over, nobody knows which runs follow it

        def look_up_trials(runs: Sequence[Run], _title: str) -> Mapping[str, Record]:
            nonlocal searching
            found = runner.cached(runs)
            cached.update(found)
            searching |= any(run.id not in found for run in runs)
            return found

        tuned, trials = tune(plan, look_up_trials, stored_points(plan, runner.store, False))
        for variant in tuned.variants:
            options.computing.engine_for(variant.run(0), "cpu")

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
    due = replace(due, warnings=plan.warnings)
    return Preview(due, counts, to_train, at_most, to_evaluate, len(trials), set(cached))


def beside_a_fuller_report(request: Request, options: Options) -> Request:
    """The request with a name of its own, if its flags leave out runs that its report has."""
    if request.name or not request.flags:
        return request
    due = preview(request, options)
    store = Store(options.workspace)
    if not any(map(store.has_folder, records_used(store.reports / due.plan.name) - due.found)):
        return request
    return replace(request, name=with_suffix(due.plan.name, request.flags))
