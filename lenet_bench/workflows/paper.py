"""A paper's table, from the command to its scorecard."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lenet_bench.analysis.scorecard import Scorecard, score_table
from lenet_bench.execution.runner import Runner
from lenet_bench.papers.claims import Row
from lenet_bench.papers.schedule import Schedule
from lenet_bench.results.record import Record
from lenet_bench.results.report_folder import Contents
from lenet_bench.results.run import Run
from lenet_bench.results.store import Store
from lenet_bench.tracking.paper import PaperLog
from lenet_bench.workflows.publishing import would_lose_all_results, write_report
from lenet_bench.workflows.request import Options


class Reproduction(NamedTuple):
    """As in `StudyResult`."""

    crashed: dict[str, str]
    tracked: bool


def reproduce(
    schedule: Schedule,
    rows: Sequence[Row],
    options: Options,
    command: str,
    on_report: Callable[[Scorecard], None],
) -> Reproduction:
    """Compute what `rows` lack, then score the whole table from all the records that there are."""
    store, name = Store(options.workspace), schedule.table.name
    every = [run for row in schedule.table.rows for run in schedule.runs(row)]
    with PaperLog(store.workspace, schedule, options.tracking) as log:

        def on_record(_run: Run, record: Record) -> None:
            log.log_run(record)

        with Runner(store.workspace, options.computing) as runner:
            if options.computing.training:
                store.create()
                log.start()
            runner.run([run for _, run in schedule.work(rows)], name, on_record)
            unread = (run.id for run in every if run.id not in runner.records)
            stored = runner.records | {r.id: r for r in filter(None, map(store.usable, unread))}
            # A combination whose parent was trained again is made again, even if not asked for.
            behind = [
                run
                for run in every
                if store.has_folder(run.id) and run.id not in stored and run.parents
                if set(run.parents) <= stored.keys()
            ]
            runner.run(behind, name, on_record)
        records = stored | runner.records

        card = score_table(schedule, records)

        files = {}
        if not would_lose_all_results(store, name, records):
            from lenet_bench.reports.scorecard.page import scorecard_files

            files = scorecard_files(card, schedule.dataset, command)
            write_report(store, name, files, Contents(name, name, name, sorted(records)))
        on_report(card)
        log.conclude(card, records, store.reports / name, list(files))
    return Reproduction(runner.crashed(), log.working)
