"""A paper's table in MLflow."""

from collections import defaultdict
from math import isfinite
from typing import Any

from lenet_bench.results.tracking import Group, Tracker
from lenet_bench.tracking.study import Log


class PaperLog(Log):
    def __init__(self, workspace: Any, schedule: Any, options: Any) -> None:
        super().__init__(workspace, schedule.table.name, schedule.table.description, options)
        self._runs = {row.id: schedule.runs(row) for row in schedule.table.rows}
        self._of_row: dict[str, Group] = {}
        self._of_run: dict[str, Group] = {}
        for row in reversed(schedule.table.rows):
            runs = self._runs[row.id]
            own = Group(row.id, runs[0].id, {"base": row.preset} if row.preset else {})
            group = self._of_row[row.id] = self._of_run.get(runs[0].id, own)
            self._of_run |= {run.id: group for run in runs}

    def log_run(self, record: Any) -> None:
        if group := self._of_run.get(record.id):
            self._log(group, record)

    def conclude(self, card: Any, records: Any, folder: Any, files: Any) -> None:
        for record in records.values():
            self.log_run(record)
        if group := self.summarise(self.tracker, card, records):
            self.tracker.attach_report(group, folder)

    def summarise(self, tracker: Tracker, found: Any, records: Any) -> Group | None:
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
