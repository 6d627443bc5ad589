"""A paper's table from its claims to its scorecard: training, MLflow and the report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

from lenet_bench.analysis.scorecard import Scorecard, score_table
from lenet_bench.execution.runner import Runner, RunnerOptions
from lenet_bench.papers.claims import Row
from lenet_bench.papers.schedule import Schedule
from lenet_bench.reports.scorecard.page import write_scorecard
from lenet_bench.results.record import Record
from lenet_bench.results.store import workspace_lock
from lenet_bench.results.tracking import Group, Tracker, TrackingOptions
from lenet_bench.workflow import model_loader


@dataclass(frozen=True, eq=False)
class Reproduction:
    card: Scorecard
    crashed: dict[str, str]
    """The traceback of each run that crashed, by run id."""
    tracked: bool


def reproduce(
    schedule: Schedule,
    rows: Sequence[Row],
    workspace: Path,
    options: RunnerOptions,
    tracking: TrackingOptions,
    command: str,
) -> Reproduction:
    """Compute what `rows` lack, then report on the whole table from all the records there are."""
    table = schedule.table
    work = [run for _, run in schedule.work(rows)]
    with Runner(workspace, options) as runner:
        runner.store.create()
        with Tracker(workspace, table.name, tracking, table.description) as tracker:
            mirror = _TableMirror(tracker, schedule, tracking.log_models)
            records = runner.run(work, table.name, mirror.log)
            runner.close()
            for run_id in mirror.run_ids() - records.keys():
                if (record := runner.store.get(run_id)) and not record.outdated:
                    records[run_id] = record
                    mirror.log(record)
            card = score_table(schedule, records)
            folder = runner.store.workspace / "reports" / table.name
            with workspace_lock(runner.store.workspace, "report"):
                write_scorecard(folder, card, schedule.dataset, command)
            mirror.conclude(card, folder)
    crashed = {record.id: record.error for record in runner.computed.values() if record.error}
    return Reproduction(card, crashed, tracker.working)


class _TableMirror:
    """A table in MLflow: a parent run for each row. Rows that read the same runs share one."""

    def __init__(self, tracker: Tracker, schedule: Schedule, log_models: bool) -> None:
        self._tracker = tracker
        self._log_models = log_models
        self._of_row: dict[str, Group] = {}
        self._of_run: dict[str, Group] = {}
        for row in reversed(schedule.table.rows):
            runs = schedule.runs(row)
            own = Group(row.id, runs[0].id, {"base": row.preset} if row.preset else {})
            group = self._of_row[row.id] = self._of_run.get(runs[0].id, own)
            self._of_run |= {run.id: group for run in runs}

    def run_ids(self) -> set[str]:
        return set(self._of_run)

    def log(self, record: Record) -> None:
        if group := self._of_run.get(record.id):
            loader = model_loader(record) if self._log_models else None
            self._tracker.log(group, record, load_model=loader)

    def conclude(self, card: Scorecard, report: Path) -> None:
        metrics: dict[Group, dict[str, float]] = defaultdict(dict)
        tags: dict[Group, dict[str, str]] = defaultdict(dict)
        for score in card.scores:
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
            self._tracker.summarise(group, metrics[group], tags[group])
        if metrics:
            self._tracker.attach_report(next(iter(metrics)), report)
