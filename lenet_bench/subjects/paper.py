"""A paper's table as a session's subject."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import isfinite
from pathlib import Path

from lenet_bench.analysis.scorecard import Scorecard, score_table
from lenet_bench.papers.claims import Row
from lenet_bench.papers.schedule import Schedule
from lenet_bench.results.record import Record
from lenet_bench.results.tracking import Group, Tracker
from lenet_bench.session import Records, Session


class PaperSubject:
    """Computes what `rows` lack, then scores the whole table from all the records there are.

    In MLflow each row is a parent run, and rows that read the same runs share one.
    """

    def __init__(self, schedule: Schedule, rows: Sequence[Row], command: str) -> None:
        self.name, self.description = schedule.table.name, schedule.table.description
        self._schedule, self._command = schedule, command
        self._work = [run for _, run in schedule.work(rows)]
        self._runs = {row.id: schedule.runs(row) for row in schedule.table.rows}
        self._of_row: dict[str, Group] = {}
        self._of_run: dict[str, Group] = {}
        for row in reversed(schedule.table.rows):
            runs = self._runs[row.id]
            own = Group(row.id, runs[0].id, {"base": row.preset} if row.preset else {})
            group = self._of_row[row.id] = self._of_run.get(runs[0].id, own)
            self._of_run |= {run.id: group for run in runs}

    def investigate(self, session: Session) -> Scorecard:
        def log(record: Record) -> None:
            if group := self._of_run.get(record.id):
                session.log(group, record)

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

    def summarise(self, tracker: Tracker, found: Scorecard, records: Records) -> Group | None:
        metrics: dict[Group, dict[str, float]] = defaultdict(dict)
        tags: dict[Group, dict[str, str]] = defaultdict(dict)
        for score in found.scores:
            if score.n and (group := self._of_row.get(score.row.id)):
                claim = score.claim
                name = f"{claim.metric}_at_{claim.epoch}" if claim.epoch else claim.metric
                low, high = score.interval
                figures = {"mean": score.measured, "ci_low": low, "ci_high": high, "n": score.n}
                for figure, value in (figures | {"paper": claim.paper}).items():
                    if value is not None and isfinite(value):
                        metrics[group][f"{name}_{figure}"] = value
                tags[group][f"{name}_verdict"] = score.verdict
        for group in metrics:
            tracker.summarise(group, metrics[group], tags[group])
        return next(iter(metrics), None)

    def inputs(self, found: Scorecard) -> Iterable[object]:
        return [self._command]
