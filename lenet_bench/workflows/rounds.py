"""A study's seeds: one round, or under `seeds: auto` as many as its comparisons need."""

from collections.abc import Callable

from lenet_bench.execution.runner import Records
from lenet_bench.studies.plan import Plan

_NAMED = 3


def follow_rounds(plan: Plan, obtain: Callable[[Plan, str], Records]) -> Plan:
    """The plan of the last round. `obtain` gets each round's, with a title for its progress.

    A round with a run that is missing or has crashed is the last, so that where a study stops
    depends on whole rounds alone.
    """
    still_open: list[str] = []
    for number, current in enumerate(plan.rounds(), 1):
        title = f"{plan.name}, round {number}, to {len(current.seeds)} seeds{_listed(still_open)}"
        records = obtain(current, title if plan.max_seeds else plan.name)
        if len(current.seeds) == (plan.max_seeds or len(current.seeds)):
            break
        found = (records.get(run.id) for run in (*current.runs(), *current.evaluations()))
        if any(record is None or record.status == "failed" for record in found):
            break
        from lenet_bench.analysis.stopping import open_comparisons

        if not (still_open := open_comparisons(current, records)):
            break
    return current


def _listed(labels: list[str]) -> str:
    more = f" and {len(labels) - _NAMED:,} more" if len(labels) > _NAMED else ""
    return f" (open: {'; '.join(labels[:_NAMED])}{more})" if labels else ""
