"""A study as a session's subject: its search, then its seeds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lenet_bench.analysis.tables import Tables, tabulate
from lenet_bench.errors import InputError
from lenet_bench.notices import warn
from lenet_bench.results.record import Record
from lenet_bench.results.store import Store
from lenet_bench.session import Records, Session
from lenet_bench.studies import search
from lenet_bench.studies.plan import Plan
from lenet_bench.studies.trials import Trial, TrialRun
from lenet_bench.subjects.rounds import follow_rounds
from lenet_bench.subjects.stored import remember
from lenet_bench.tracking.options import TrackingOptions
from lenet_bench.tracking.study import StudyLog

JOURNAL = "optuna.log"


@dataclass(frozen=True, eq=False)
class Analysis:
    plan: Plan
    """With a search's winners."""
    trials: Sequence[Trial]
    tables: Tables


class StudySubject:
    """In MLflow each variant is a parent run, and so is each variant's search."""

    def __init__(self, plan: Plan, command: str) -> None:
        self.name, self.description = plan.name, plan.question
        self._plan, self._command = plan, command

    def investigate(self, session: Session) -> Analysis:
        _warn(self._plan.warnings)
        plan, trials = search.tune(self._plan, lambda *batch: self._try(session, *batch))
        if session.records or session.options.training:
            _warn(plan.warnings[len(self._plan.warnings) :])
        plan = follow_rounds(plan, lambda *round_: self._train(session, *round_))
        if not session.records:
            raise InputError(
                f"{session.store.folder} has no run of {self.name}; "
                f"train them with: {self._command}"
            )
        return Analysis(plan, trials, tabulate(plan, _judged(session.records), trials))

    def _try(self, session: Session, runs: Sequence[TrialRun], title: str) -> Records:
        def log(record: Record) -> None:
            for run in runs:
                if run.id == record.id:
                    session.tracker.log_trial(run, record)

        for run in runs:
            if run.id in session.records:  # another variant has tried it
                log(session.records[run.id])
        return session.obtain(runs, f"{self.name}, {title}", log)

    def _train(self, session: Session, plan: Plan, title: str) -> Records:
        holders = defaultdict(list)
        for variant in plan.variants:
            for seed in plan.seeds:
                holders[variant.run(seed).id].append(variant)

        def log(record: Record) -> None:
            for variant in holders[record.id]:
                session.tracker.log_run(variant, record)

        return session.obtain([*plan.runs(), *plan.evaluations()], title, log)

    def write(self, folder: Path, found: Analysis, records: Records) -> None:
        from lenet_bench.reports.study.page import write_report

        write_report(folder, found.plan, found.tables, records, command=self._command)
        remember(Store(folder.parent.parent), found.plan, self._command)
        if found.trials:
            search.export_journal(found.plan, found.trials, folder / JOURNAL)

    def open_log(self, workspace: Path, options: TrackingOptions) -> StudyLog:
        return StudyLog(workspace, self._plan, options)

    def conclude(self, session: Session, found: Analysis, files: Sequence[Path]) -> None:
        session.tracker.conclude(
            found.plan, found.tables, found.trials, session.records, session.folder, files
        )

    def inputs(self, found: Analysis) -> Iterable[object]:
        """The summary stands for a plugin metric's code, which no record reflects."""
        from lenet_bench.reports.study.bundle import bundle

        carried = bundle(found.plan, self._command)
        return [self._command, carried, found.plan.warnings, found.tables.summary.to_csv()]


def _judged(records: Records) -> Records:
    return {run_id: record for run_id, record in records.items() if record.kind != "trial"}


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        warn(warning)
