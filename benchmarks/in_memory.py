"""Whole studies whose records stay in memory, since storing tiny runs takes longer than training.

Planning, tuning, training, the rule for seeds and the verdicts are the product's own.
"""

from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from numpy.typing import NDArray

from lenet_bench.data.prepare import prepare
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.data.splits import Examples, Splits
from lenet_bench.execution.runner import Records, Sequel
from lenet_bench.results.record import Record
from lenet_bench.results.run import Run
from lenet_bench.studies.plan import Plan
from lenet_bench.studies.tuning import Tuning
from lenet_bench.training.loop import train
from lenet_bench.workflows.rounds import follow_rounds


@dataclass(frozen=True, eq=False)
class _InMemory(Record):
    held: dict[str, NDArray] = field(default_factory=dict)

    def arrays(self, *names: str) -> dict[str, NDArray]:
        return self.held


class Bench:
    """For the plans of one study."""

    def __init__(self, options: DataOptions) -> None:
        self.tuning = Tuning(self._try_out)
        self.records: Records = {}
        self._options = options
        self._data: dict[Hashable, Splits] = {}

    def run(self, plan: Plan) -> Plan:
        return follow_rounds(plan, self.tuning, self._obtain)

    def data(self, run: Run) -> Splits:
        if run.data_key() not in self._data:
            dataset = load_dataset(run.recipe.dataset, self._options)
            self._data[run.data_key()] = prepare(dataset, run.recipe)
        return self._data[run.data_key()]

    def trained(self, run: Run, test: Examples | None = None) -> Record:
        """With `test` in place of the data set's own test images."""
        data = replace(self.data(run), test=test) if test else self.data(run)
        (outcome,) = train([(run.recipe, run.seed)], data, kind=run.kind)
        provenance = outcome.provenance | {"started": "", "ended": ""}
        arrays = {name: x for name, x in outcome.arrays.items() if name != "test_scores"}
        if data.test and data.test.groups is not None:
            arrays["test_groups"] = data.test.groups
        return _InMemory(
            *(run.id, run.kind, outcome.status, run.seed, run.recipe.settings(), None, ()),
            *(outcome.metrics, outcome.curves, provenance, data.classes, (), None, 1),
            held=arrays,
        )

    def _try_out(self, runs: Sequence[Run], _title: str, sequel: Sequel) -> None:
        """A winner is trained again to be tested, which gives the same bits."""
        due = deque(runs)
        while due:
            record = self.trained(due.popleft())
            if record.kind == "network":
                self.records[record.id] = record
            due += sequel.after(record)

    def _obtain(self, plan: Plan, _title: str) -> Records:
        for run in plan.runs():
            if run.id not in self.records:
                self.records[run.id] = self.trained(run)
        return self.records
