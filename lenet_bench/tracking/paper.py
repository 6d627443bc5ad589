"""A paper's table in MLflow.

Each row is a parent run, with a child for each seed. Rows that read the same runs share a parent.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import isfinite
from pathlib import Path

from lenet_bench.analysis.scorecard import Score, Scorecard
from lenet_bench.papers.schedule import Schedule
from lenet_bench.results.record import Record
from lenet_bench.tracking.entries import Entry, child_entry, parent_entry
from lenet_bench.tracking.options import TrackingOptions
from lenet_bench.tracking.tracker import Tracker


class PaperLog(Tracker):
    def __init__(self, workspace: Path, schedule: Schedule, options: TrackingOptions) -> None:
        super().__init__(workspace, schedule.table.name, schedule.table.description, options)
        self._parent_of_row: dict[str, Entry] = {}
        self._parent_of_run: dict[str, Entry] = {}
        for row in reversed(schedule.table.rows):  # a shared parent is named after its last row
            runs = schedule.runs(row)
            own = parent_entry(row.id, runs[0].id, {"base": row.preset} if row.preset else {})
            parent = self._parent_of_row[row.id] = self._parent_of_run.get(runs[0].id, own)
            self._parent_of_run |= {run.id: parent for run in runs}

    def log_run(self, record: Record) -> None:
        if self.working and (parent := self._parent_of_run.get(record.id)):
            self._log(child_entry(parent, record))

    def conclude(
        self,
        scorecard: Scorecard,
        records: Mapping[str, Record],
        folder: Path,
        files: Iterable[str | Path],
    ) -> None:
        """Bring the experiment into line with the scorecard, and upload `files` from `folder`."""
        if not self.working:
            return
        scores = [x for x in scorecard.scores if x.n and x.row.id in self._parent_of_row]
        parents: dict[str, Entry] = {}
        for score in scores:
            parent = self._parent_of_row[score.row.id]
            parents[parent.key] = _with_score(parents.get(parent.key, parent), score)
        names = [name for name, _ in Counter(map(_name, scores)).most_common()]
        children = []
        for run_id, parent in self._parent_of_run.items():
            if record := records.get(run_id):
                parents.setdefault(parent.key, parent)
                figures = {name: record.metrics[name] for name in names if name in record.metrics}
                children.append(child_entry(parent, record).with_summary(figures))
        columns = [name + end for name in names for end in ("_mean", "_verdict", "_paper", "")]
        self._conclude([*parents.values(), *children], columns, folder, files)


def _name(score: Score) -> str:
    claim = score.claim
    return f"{claim.metric}_at_{claim.epoch}" if claim.epoch else claim.metric


def _with_score(parent: Entry, score: Score) -> Entry:
    name, (low, high) = _name(score), score.interval
    values = {"mean": score.measured, "ci_low": low, "ci_high": high, "n": score.n}
    figures = {
        f"{name}_{figure}": value
        for figure, value in (values | {"paper": score.claim.paper}).items()
        if value is not None and isfinite(value)
    }
    return parent.with_summary(figures, {f"{name}_verdict": score.verdict})
