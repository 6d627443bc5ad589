"""A paper's table as a session's subject."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from lenet_bench.analysis.scorecard import Scorecard, score_table
from lenet_bench.papers.claims import Row
from lenet_bench.papers.schedule import Schedule
from lenet_bench.results.record import Record
from lenet_bench.session import Records, Session
from lenet_bench.tracking.options import TrackingOptions
from lenet_bench.tracking.paper import PaperLog


class PaperSubject:
    """Computes what `rows` lack, then scores the whole table from all the records there are.

    In MLflow each row is a parent run, and rows that read the same runs share one.
    """

    def __init__(self, schedule: Schedule, rows: Sequence[Row], command: str) -> None:
        self.name, self.description = schedule.table.name, schedule.table.description
        self._schedule, self._command = schedule, command
        self._work = [run for _, run in schedule.work(rows)]
        self._runs = {row.id: schedule.runs(row) for row in schedule.table.rows}

    def investigate(self, session: Session) -> Scorecard:
        def log(record: Record) -> None:
            session.tracker.log_run(record)

        every = [run for runs in self._runs.values() for run in runs]
        session.obtain(self._work, self.name, log)
        session.look_up(every, log)
        # A combination whose parent was trained again is made again, though no row asked for it.
        behind = [r for r in every if r.parents and session.store.has_folder(r.id)]
        session.obtain(
            [r for r in behind if set(r.parents) <= session.records.keys()], self.name, log
        )
        return score_table(self._schedule, session.records)

    def write(self, folder: Path, found: Scorecard, records: Records) -> None:
        from lenet_bench.reports.scorecard.page import write_scorecard

        write_scorecard(folder, found, self._schedule.dataset, self._command)

    def open_log(self, workspace: Path, options: TrackingOptions) -> PaperLog:
        return PaperLog(workspace, self._schedule, options)

    def conclude(self, session: Session, found: Scorecard, files: Sequence[Path]) -> None:
        session.tracker.conclude(found, session.records, session.folder, files)

    def inputs(self, found: Scorecard) -> Iterable[object]:
        return [self._command]
