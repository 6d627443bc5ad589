"""A table's claims, each beside what its records measured, with a verdict."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from math import inf, isfinite, nan

import numpy as np
import pandas as pd

from lenet_bench.analysis.claim_measures import measure
from lenet_bench.analysis.intervals import t_interval
from lenet_bench.analysis.metrics import at_chance
from lenet_bench.papers.claims import METRICS, Claim, PaperTable, Row, Verdict
from lenet_bench.papers.misses import MISSES
from lenet_bench.papers.schedule import Schedule
from lenet_bench.results.record import Record

_RUN_COLUMNS = (
    *("claim", "run_id", "seed", "kind", "status", "engine", "test_error", "train_error"),
    *("parameters", "connections", "train_seconds", "multiply_adds", "updates", "samples"),
    "at_chance",
)
_COUNTS = ("multiply_adds", "memory")
Interval = tuple[float, float]
ON_TEST_SET = "The rejection thresholds are set on the test set, as the paper set its own."


@dataclass(frozen=True, eq=False)
class Score:
    """One claim, and ours."""

    row: Row
    claim: Claim
    measured: float
    """The mean over seeds; NaN if there are none."""
    interval: Interval
    n: int
    planned: int
    """The seeds that were asked for."""
    verdict: Verdict
    departures: tuple[str, ...]
    reason: str = ""
    """Why our mean is above the paper's figure and its tolerance, if it is."""

    @property
    def figure(self) -> str:
        """Equal for the claims that are held to one published figure."""
        return f"{self.row.rereads or self.row.id} {self.claim.metric.replace('half_', '')}"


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
                "figure": score.figure if score.claim.paper is not None else "",
                "reason": score.reason,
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

    def scored(
        row: Row, claim: Claim, mean: float, interval: Interval, n: int, planned: int
    ) -> Score:
        # A diverged run's figures are worse than any.
        judged = (mean, *interval) if isfinite(mean) else (inf, inf, inf)
        if row.seeds is None or (claim.metric in _COUNTS and not row.method):  # nothing varies
            judged = (judged[0],) * 3
        verdict: Verdict = "not-run"
        if n:
            verdict = "not-comparable" if other_data else claim.verdict(*judged)
        own = [claim.incomparable, ON_TEST_SET if claim.metric.startswith("rejected") else ""]
        departures = (*filter(None, own), *row.departures(), *notes)
        return Score(row, claim, mean, interval, n, planned, verdict, departures)

    scores, found = [], {}
    for row in table.rows:
        runs = schedule.runs(row)
        have = (records[run.id] for run in runs if run.id in records)
        found[row.id] = [record for record in have if record.status != "failed"]
        for claim in row.claims:
            values = [measure(claim, record) for record in found[row.id]]
            mean = float(np.mean(values)) if values else nan
            most = 100 if METRICS[claim.metric].endswith("%") else None
            low, high = np.clip(t_interval(values), 0, most).tolist()
            scores.append(scored(row, claim, mean, (low, high), len(values), len(runs)))
    errors = [score for score in scores if score.claim.metric == "test_error"]
    if table.ranking:
        claim = Claim("misranked_pairs", 0, table.ranking, tolerance=0)
        row = Row("ranking", "Their ranking, by mean test error", (claim,), 0)
        n, planned = min(s.n for s in errors), max(s.planned for s in errors)
        wrong, interval = _misranked(errors) if n else (nan, (nan, nan))
        scores.append(scored(row, claim, wrong, interval, n, planned))
    results = {score.row.id: score.measured for score in errors if score.n}
    explained = (replace(score, reason=_reason(table, score, results)) for score in scores)
    return Scorecard(table, tuple(explained), found, notes)


def _misranked(errors: list[Score]) -> tuple[float, Interval]:
    """The pairs out of order by their means; then surely, and possibly, by their intervals."""
    pairs = list(combinations(errors, 2))
    surely = sum(a.interval[1] < b.interval[0] for a, b in pairs)
    possibly = sum(not a.interval[0] > b.interval[1] for a, b in pairs)
    return sum(a.measured <= b.measured for a, b in pairs), (surely, possibly)


def _reason(table: PaperTable, score: Score, results: Mapping[str, float]) -> str:
    def result(row: re.Match[str]) -> str:
        known = row[1] in results
        return f"{row[1]} gets {results[row[1]]:.2f}" if known else f"{row[1]} has not been run"

    if score.verdict not in ("worse", "inconclusive") or score.measured < (score.claim.paper or 0):
        return ""
    text = MISSES.get(table.name, {}).get((score.row.id, score.claim.metric))
    return re.sub(r"\{(.+?)\}", result, text or "We know of no cause.")
