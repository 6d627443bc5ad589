"""From a table to the runs that it needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.prepare import check_split
from lenet_bench.errors import InputError, unknown
from lenet_bench.methods.run import MethodRun
from lenet_bench.papers.claims import PaperTable, Row
from lenet_bench.results.run import Run


@dataclass(frozen=True, eq=False)
class Schedule:
    table: PaperTable
    dataset: Dataset
    seeds: int | None = None
    """In place of each row's own number."""

    def runs(self, row: Row) -> list[Run]:
        """The row's runs, one a seed."""
        count = 1 if row.seeds is None else self.seeds or row.seeds
        return [self._run(row, seed) for seed in range(count)]

    def work(self, rows: Sequence[Row]) -> list[tuple[Row, Run]]:
        """What these rows need, parents included. Raises `SettingError` if the data is too small.

        It goes seed by seed and cheapest first, so that an interrupted table is of most use.
        """
        needed: dict[tuple[str, int], tuple[Row, Run]] = {}
        for row in rows:
            check_split(self.dataset, row.recipe(self.table.dataset))
            for run in self.runs(row):
                needed |= {(r.id, run.seed): (r, self._run(r, run.seed)) for r in _lineage(row)}
        return sorted(needed.values(), key=lambda pair: (pair[1].seed, _seconds(pair[0])))

    def _run(self, row: Row, seed: int) -> Run:
        recipe, fingerprint = row.recipe(self.table.dataset), self.dataset.fingerprint
        if row.parent:
            parents = (self._run(row.parent, seed).id,)
            return MethodRun(recipe, seed, fingerprint, "combination", row.method, parents)
        if row.method:
            return MethodRun(recipe, seed, fingerprint, "method", row.method)
        return Run(recipe, seed, fingerprint)


def chosen_rows(table: PaperTable, only: Sequence[str]) -> list[Row]:
    """The rows whose id contains any of these texts; all if there is none. Raises `InputError`."""
    texts = [text.strip().lower() for text in only]
    for text in texts:
        if not any(text in row.id for row in table.rows):
            advice = unknown("claim", text, (row.id for row in table.rows))
            raise InputError(f"--only matches nothing in {table.name}: {advice}")
    return [row for row in table.rows if not texts or any(text in row.id for text in texts)]


def _lineage(row: Row) -> Iterator[Row]:
    if row.parent:
        yield from _lineage(row.parent)
    yield row


def _seconds(row: Row) -> float:
    return sum(ancestor.seconds for ancestor in _lineage(row))
