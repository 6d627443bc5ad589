"""A scorecard in words and tables, for the page, the LaTeX files and the terminal alike."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import floor, isfinite, log10
from typing import get_args

from lenet_bench.analysis.metrics import at_chance
from lenet_bench.analysis.scorecard import Score, Scorecard
from lenet_bench.notices import counted
from lenet_bench.papers.claims import METRICS, Verdict
from lenet_bench.reports.booktabs import key_to, marked, seed_range
from lenet_bench.reports.document import (
    Best,
    Bullets,
    Column,
    Kind,
    Link,
    Noted,
    Section,
    Table,
    table_of,
)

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
    """The tally of verdicts, in which each published figure counts once.

    Several rows can be readings of one figure. If their verdicts differ, the figure gets none.
    """
    readings = defaultdict(list)
    for score in card.scores:
        if score.claim.paper is not None:
            readings[score.figure].append(score)
    counts: Counter[str] = Counter()
    split, missed = [], []
    for own in readings.values():
        verdict, *others = {score.verdict for score in own if score.n} or {"not-run"}
        if others:
            split.append(own[0])
        else:
            counts[verdict] += 1
            if verdict == "worse" and own[0].claim.metric == "test_error":
                missed.append(own[0])
    tally = [f"{counts[v]} {v.replace('-', ' ')}" for v in get_args(Verdict) if counts[v]]
    if split:
        verb = "depend" if split[1:] else "depends"
        names = ", ".join(score.figure.removesuffix(" test_error") for score in split)
        tally.append(f"{len(split)} that {verb} on how the paper is read ({names})")
    text = f"Of {counted(len(readings), 'published figure')}: {', '.join(tally)}."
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
        # A collapsed net can creep just below chance, and has failed no less.
        errors = [
            number(record.metrics["test_error"])
            for record in records
            if record.status == "diverged" or at_chance(record) or record.metrics["test_error"] > 50
        ]
        if errors:
            lines.append(
                f"{row}: {len(errors)} of {counted(len(records), 'run')} failed to learn (test "
                f"error {', '.join(errors)}%). Such runs count in its mean."
            )
    return lines


def by_metric(card: Scorecard) -> list[list[Score]]:
    """The scores of each metric that has many, then all the others together."""
    counts = Counter(score.claim.metric for score in card.scores)
    large = [metric for metric in METRICS if counts[metric] >= _OWN_TABLE]
    groups = [[score for score in card.scores if score.claim.metric == m] for m in large]
    rest = [score for score in card.scores if score.claim.metric not in large]
    return [*groups, rest] if rest else groups


def claims_table(scores: Sequence[Score], columns: Sequence[str]) -> Table:
    """`columns` are keys of `_cells`. A measure that all the scores share is the caption."""
    known, shared = _columns(scores), _shared_measure(scores)
    return table_of([known[key] for key in columns if key != "measure" or not shared], shared)


def paper_table(scores: Sequence[Score]) -> Table:
    """Narrow enough for one column of a paper."""
    known, shared = _columns(scores), _shared_measure(scores)
    least = min((score.measured for score in scores if isfinite(score.measured)), default=None)
    ours = []
    for score, text in zip(scores, known["ours"][2], strict=True):
        reach = max(score.interval[1] - score.measured, score.measured - score.interval[0])
        if reach > 1e-9:
            text += f"±{number(reach, score.claim.paper or score.measured)}"
        text = marked(text, None if score.claim.paper is None else score.verdict)
        ours.append(Best(text) if shared and scores[1:] and score.measured == least else text)
    seeds = seed_range([score.n for score in scores if score.n and score.row.seeds] or [1])
    note = (
        f"The paper's figure ± its tolerance, and our mean ± half its 95% t interval over {seeds}"
    )
    note += "; our lowest is in bold." if any(isinstance(text, Best) for text in ours) else "."
    if key := key_to(score.verdict for score in scores if score.claim.paper is not None):
        note += f" {key}."
    papers = [text.replace(" ", "") for text in known["paper"][2]]
    columns: list[Column] = [
        (shared or "Claim", "text", known["label"][2]),
        ("Paper", "number", papers),
        ("Ours", "number", ours),
    ]
    return table_of(columns, note)


def departures_table(card: Scorecard) -> Table:
    """Each departure or guess once, with the rows that it bears on."""
    bearing = defaultdict(list)
    for score in card.scores:
        for text in score.departures:
            bearing[text].append(score)
    rows = [
        (str(place), f"{text} ({'All rows' if len(own) == len(card.scores) else _ids(own)}.)")
        for place, (text, own) in enumerate(bearing.items(), 1)
    ]
    return Table((("#", "number"), ("Departure or guess", "text")), rows)


def row_notes(card: Scorecard) -> Iterator[Section]:
    """For each row, why it misses and where it departs. The tables link here."""
    for row in dict.fromkeys(score.row for score in card.scores):
        own = [score for score in card.scores if score.row is row]
        misses = [
            f"{METRICS[s.claim.metric]}: {number(s.measured, s.claim.paper)} against the paper's "
            f"{s.claim.paper:,g}. {s.reason}"
            for s in own
            if s.reason
        ]
        if (lines := list(dict.fromkeys(x for s in own for x in s.departures))) or misses:
            yield Section(f"{row.label} ({row.id})", [*misses, Bullets(lines)], f"row-{row.id}")


def _shared_measure(scores: Sequence[Score]) -> str:
    metric, *others = {score.claim.metric for score in scores}
    return "" if others else METRICS[metric]


def _columns(scores: Sequence[Score]) -> dict[str, Column]:
    rows = [_cells(score, with_measure=not _shared_measure(scores)) for score in scores]
    return {key: (*cell[:2], [row[key][2] for row in rows]) for key, cell in rows[0].items()}


def _cells(score: Score, with_measure: bool) -> dict[str, tuple[str, Kind, str]]:
    """Each with its column's heading and kind."""
    row, claim, measure = score.row, score.claim, METRICS[score.claim.metric]
    like = claim.paper or score.measured
    paper = "–" if claim.paper is None else f"{claim.paper:,g}"
    low, high = (number(end, like) for end in score.interval)
    seeds = f"{score.n} of {score.planned}" if score.n < score.planned else str(score.n)
    notes = ["why"] if score.reason else []
    if score.departures:
        notes.append(counted(len(score.departures), "departure"))
    label = f"{row.label}. {measure}" if with_measure else row.label
    tolerance = f" ± {number(claim.tolerance, like)}" if claim.tolerance else ""
    return {
        "id": ("Claim", "code", row.id),
        "label": ("Classifier", "text", Noted(label, row.id)),
        "measure": ("Measure", "text", measure),
        "paper": ("Paper", "number", paper + tolerance),
        "ours": ("Ours", "number", number(score.measured, like)),
        "interval": ("95% interval", "number", f"{low} to {high}" if low != high else ""),
        "seeds": ("Seeds", "number", "fixed" if row.seeds is None and score.n else seeds),
        "verdict": ("Verdict", "verdict", score.verdict),
        "notes": ("Notes", "text", Link(", ".join(notes), f"#row-{row.id}") if notes else ""),
    }


def _ids(scores: Iterable[Score]) -> str:
    return ", ".join(dict.fromkeys(score.row.id for score in scores))
