"""A scorecard in words and tables, for the page, the LaTeX file and the terminal alike."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from math import floor, isfinite, log10
from typing import get_args

from lenet_bench.analysis.metrics import at_chance
from lenet_bench.analysis.scorecard import Score, Scorecard
from lenet_bench.notices import counted
from lenet_bench.papers.claims import METRICS, Verdict
from lenet_bench.reports.document import Kind, Table

_OWN_TABLE = 4
"""A metric with this many claims has a table to itself."""


def number(value: float | None, like: float | None = None) -> str:
    """Two decimals, or more or fewer if `like`, by default the value, is very small or large."""
    if value is None or not isfinite(value):
        return "–"
    size = abs(like or value) or 1
    decimals = (
        0 if size >= 100 or isinstance(value, int) else 2 if size >= 0.1 else 2 - floor(log10(size))
    )
    return f"{value:,.{decimals}f}"


def answer(card: Scorecard) -> str:
    """The count of each verdict, and the rows that miss their published test error."""
    counts = Counter(score.verdict for score in card.scores if score.claim.paper is not None)
    tally = ", ".join(f"{counts[v]} {v.replace('-', ' ')}" for v in get_args(Verdict) if counts[v])
    text = f"Of {counted(counts.total(), 'published figure')}: {tally}."
    missed = [s for s in card.scores if s.verdict == "worse" and s.claim.metric == "test_error"]
    return f"{text} Worse in test error: {_ids(missed)}." if missed else text


def cautions(card: Scorecard) -> list[str]:
    absent = [score for score in card.scores if not score.n]
    short = {
        s.row.id: f"{s.row.id} ({s.n} of {s.planned})" for s in card.scores if 0 < s.n < s.planned
    }
    lines = [f"Not run: {_ids(absent)}."] if absent else []
    if short:
        lines.append(f"Fewer seeds than planned: {', '.join(short.values())}.")
    for row, records in card.records.items():
        lost = sum(record.status == "diverged" or at_chance(record) for record in records)
        if lost:
            lines.append(
                f"{row}: {lost} of {counted(len(records), 'run')} diverged or stayed at chance, "
                "and count in its mean."
            )
    return lines


def by_metric(card: Scorecard) -> list[list[Score]]:
    """The scores of each metric that has many, then all the others together."""
    counts = Counter(score.claim.metric for score in card.scores)
    large = [metric for metric in METRICS if counts[metric] >= _OWN_TABLE]
    groups = [[score for score in card.scores if score.claim.metric == m] for m in large]
    rest = [score for score in card.scores if score.claim.metric not in large]
    return [*groups, rest] if rest else groups


def departures(card: Scorecard) -> list[str]:
    """Each departure or guess once. The tables refer to them by number, from 1."""
    return list(dict.fromkeys(text for score in card.scores for text in score.departures))


def departures_table(card: Scorecard) -> Table:
    rows = [(str(place), text) for place, text in enumerate(departures(card), 1)]
    return Table((("Note", "number"), ("Departure or guess", "text")), rows)


def claims_table(card: Scorecard, scores: Sequence[Score], columns: Sequence[str]) -> Table:
    """`columns` are keys of `_COLUMNS`. The measure's is left out if all the scores share one."""
    notes = departures(card)
    metrics = list(dict.fromkeys(METRICS[score.claim.metric] for score in scores))
    shown = [key for key in columns if key != "measure" or len(metrics) > 1]
    cells = (_cells(score, notes, len(metrics) > 1) for score in scores)
    caption = metrics[0] if len(metrics) == 1 else ""
    return Table(
        [_COLUMNS[key] for key in shown], [[c[key] for key in shown] for c in cells], caption
    )


_COLUMNS: dict[str, tuple[str, Kind]] = {
    "id": ("Claim", "code"),
    "label": ("Claim", "text"),
    "measure": ("Measure", "text"),
    "annotated": ("Claim", "text"),
    "figure": ("Paper", "number"),
    "paper": ("Paper", "number"),
    "ours": ("Ours", "number"),
    "interval": ("95% interval", "number"),
    "seeds": ("Seeds", "number"),
    "verdict": ("Verdict", "verdict"),
    "notes": ("Notes", "text"),
}


def _cells(score: Score, notes: list[str], mixed: bool) -> dict[str, str]:
    claim = score.claim
    like = claim.paper or score.measured
    paper = "–" if claim.paper is None else f"{claim.paper:,g}"
    low, high = score.interval
    seeds = f"{score.n} of {score.planned}" if score.n < score.planned else str(score.n)
    numbers = _ranges(notes.index(text) + 1 for text in score.departures)
    name = f"{score.row.label}. {METRICS[claim.metric]}" if mixed else score.row.label
    return {
        "annotated": f"{name} [{numbers}]" if numbers else name,
        "figure": paper,
        "id": score.row.id,
        "label": name,
        "measure": METRICS[claim.metric],
        "paper": f"{paper} ± {number(claim.tolerance, like)}" if claim.tolerance else paper,
        "ours": number(score.measured, like),
        "interval": f"{number(low, like)} to {number(high, like)}" if low < high else "",
        "seeds": "fixed" if score.row.seeds is None and score.n else seeds,
        "verdict": score.verdict,
        "notes": numbers,
    }


def _ranges(numbers: Iterable[int]) -> str:
    """As in 1, 4–6."""
    groups = groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])
    runs = ([value for _, value in group] for _, group in groups)
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _ids(scores: Iterable[Score]) -> str:
    return ", ".join(dict.fromkeys(score.row.id for score in scores))
