"""A study's seeds: one round, or under `seeds: auto` as many as its comparisons need."""

from collections.abc import Callable, Container

from lenet_bench.execution.runner import Records
from lenet_bench.studies.plan import Plan
from lenet_bench.studies.tuning import Tuning

_NAMED = 3


def follow_rounds(
    plan: Plan,
    tuning: Tuning,
    obtain: Callable[[Plan, str], Records],
    reported: Container[str] = (),
) -> Plan:
    """The tuned plan of the last round. `obtain` gets each round's, with a title for its progress.

    A round with a run that is missing or has crashed is the last, so that where a study stops
    depends on whole rounds alone. `reported` has the run ids of a report that is written again:
    release 1.1 did not give up on a comparison, and its reports keep all their seeds.
    """
    still_open: list[str] = []
    for number, untuned in enumerate(plan.rounds(), 1):
        seeds = len(untuned.seeds)
        title = plan.name
        if plan.max_seeds:
            title += f", round {number}, to {seeds} seeds{_listed(still_open)}"
        current = tuning.tune(untuned, title)
        records = obtain(current, title)
        if seeds == (plan.max_seeds or seeds):
            break
        found = (records.get(run.id) for run in (*current.runs(), *current.evaluations()))
        if any(record is None or record.status == "failed" for record in found):
            break
        from lenet_bench.analysis.stopping import open_comparisons

        patient = plan.former or current.variants[0].run(seeds).id in reported
        if not (still_open := open_comparisons(current, records, patient)):
            break
    return current


def _listed(labels: list[str]) -> str:
    more = f" and {len(labels) - _NAMED:,} more" if len(labels) > _NAMED else ""
    return f" (open: {'; '.join(labels[:_NAMED])}{more})" if labels else ""
