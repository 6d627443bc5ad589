"""A table's claims, each beside what its records measured, with a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from math import isfinite, nan

import numpy as np
import pandas as pd

from lenet_bench.analysis.claim_measures import measure
from lenet_bench.analysis.intervals import t_interval
from lenet_bench.analysis.metrics import at_chance
from lenet_bench.papers.claims import METRICS, Claim, PaperTable, Row, Verdict
from lenet_bench.papers.schedule import Schedule
from lenet_bench.results.record import Record

_RUN_COLUMNS = (
    *("claim", "run_id", "seed", "kind", "status", "engine", "test_error", "train_error"),
    *("parameters", "connections", "train_seconds", "multiply_adds", "updates", "samples"),
    "at_chance",
)
ON_TEST_SET = "The rejection thresholds are set on the test set, as the paper set its own."


@dataclass(frozen=True, eq=False)
class Score:
    """One claim, and ours."""

    row: Row
    claim: Claim
    measured: float
    """The mean over seeds; NaN if there are none."""
    interval: tuple[float, float]
    n: int
    planned: int
    """The seeds that were asked for."""
    verdict: Verdict
    departures: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Scorecard:
    table: PaperTable
    scores: tuple[Score, ...]
    records: Mapping[str, list[Record]]
    """For each row's id, the runs that have a result."""
    notes: tuple[str, ...]
    """What holds for the whole table."""

    def claims(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "claim": score.row.id,
                "metric": score.claim.metric,
                "paper": score.claim.paper,
                "tolerance": score.claim.tolerance,
                "measured": score.measured,
                "ci_low": score.interval[0],
                "ci_high": score.interval[1],
                "n": score.n,
                "verdict": score.verdict,
                "departures": " ".join(score.departures),
                "planned": score.planned,
                "label": score.row.label,
                "source": score.claim.where,
            }
            for score in self.scores
        )

    def runs(self) -> pd.DataFrame:
        """With the cost columns of a study's runs. `connections` is `multiply_adds` again."""
        rows = [
            record.metrics
            | {"claim": row, "run_id": record.id, "seed": record.seed, "kind": record.kind}
            | {"status": record.status, "engine": record.provenance["engine"]}
            | {"multiply_adds": record.metrics["connections"], "at_chance": at_chance(record)}
            for row, records in self.records.items()
            for record in records
        ]
        return pd.DataFrame(rows, columns=_RUN_COLUMNS)


def score_table(schedule: Schedule, records: Mapping[str, Record]) -> Scorecard:
    """Score every claim on those of its runs that `records` has, by run id."""
    table, dataset = schedule.table, schedule.dataset
    sizes = (len(dataset.train), len(dataset.test))
    other_data: tuple[str, ...] = ()
    if sizes != table.examples:
        other_data = (
            "This copy of {} has {:,} training and {:,} test images, not {:,} and {:,}.".format(
                table.dataset, *sizes, *table.examples
            ),
        )
    notes = (*other_data, *table.notes)

    def scored(row: Row, claim: Claim, values: list[float], n: int, planned: int) -> Score:
        mean = float(np.mean(values)) if n else nan
        verdict: Verdict = "not-run"
        if n:
            verdict = "not-comparable" if other_data else claim.verdict(_or_worst(mean))
        own = [claim.incomparable, ON_TEST_SET if claim.metric.startswith("rejected") else ""]
        departures = (*filter(None, own), *row.departures(), *notes)
        most = 100 if METRICS[claim.metric].endswith("%") else None
        low, high = np.clip(t_interval(values), 0, most).tolist()
        return Score(row, claim, mean, (low, high), n, planned, verdict, departures)

    scores, found = [], {}
    for row in table.rows:
        runs = schedule.runs(row)
        have = (records[run.id] for run in runs if run.id in records)
        found[row.id] = [record for record in have if record.status != "failed"]
        for claim in row.claims:
            values = [measure(claim, record) for record in found[row.id]]
            scores.append(scored(row, claim, values, len(values), len(runs)))
    if table.ranking:
        claim = Claim("misranked_pairs", 0, table.ranking, tolerance=0)
        row = Row("ranking", "Their ranking, by mean test error", (claim,), 0)
        ranked = [score for score in scores if score.claim.metric == "test_error"]
        wrong = sum(a.measured <= b.measured for a, b in combinations(ranked, 2))
        n, planned = min(s.n for s in ranked), max(s.planned for s in ranked)
        scores.append(
            replace(scored(row, claim, [wrong], n, planned), measured=wrong if n else nan)
        )
    return Scorecard(table, tuple(scores), found, notes)


def _or_worst(mean: float) -> float:
    """A diverged run's figures are worse than any."""
    return mean if isfinite(mean) else np.inf
