"""A study's results as tables for people to read."""

from math import isfinite
from typing import Any

import pandas as pd

from lenet_bench.analysis.differences import NO_SPREAD, UNPAIRED
from lenet_bench.notices import counted
from lenet_bench.reports.document import Column, Table, table_of
from lenet_bench.reports.escaping import pdflatex_can_set
from lenet_bench.reports.study.findings import Findings, quoted
from lenet_bench.reports.study.scale import p_text

_FLAGS = {
    "diverged": "diverged",
    "at_chance": "at chance",
    "missed_target": "missed the target",
    "failed": "crashed",
    "missing": "not yet run",
}
_NOTES = {UNPAIRED: "not paired by example", NO_SPREAD: "no variance"}


def summary_columns(findings: Findings) -> dict[str, Column]:
    scale, rows = findings.scale, list(findings.summary.values())
    first_runs = findings.tables.runs.query("status != 'failed'").drop_duplicates("variant")
    ids = dict(zip(first_runs["variant"], first_runs["run_id"], strict=True))
    return {
        "number": ("#", "number", [str(i + 1) for i in range(len(rows))]),
        "variant": ("Variant", "text", [row.variant for row in rows]),
        "mean": (scale.heading, "number", [scale.number(row.mean) for row in rows]),
        "interval": ("95% interval", "number", [scale.span(r.ci_low, r.ci_high) for r in rows]),
        "median": ("Median", "number", [scale.number(row.median) for row in rows]),
        "sd": ("SD", "number", [scale.number(row.sd) for row in rows]),
        "n": ("Seeds", "number", [str(row.n) for row in rows]),
        "flags": ("Of note", "text", [_flags(row) for row in rows]),
        "run": ("First run", "code", [ids.get(row.variant, "")[:8] for row in rows]),
    }


def difference_columns(findings: Findings, table: pd.DataFrame) -> dict[str, Column]:
    """For comparisons, totals or effects."""
    scale, rows = findings.scale, list(table.itertuples())
    subject = table.columns[0]
    reach = [r.detectable if r.verdict == "inconclusive" else float("nan") for r in rows]
    against = ["" if getattr(r, "kind", "") == "interaction" else r.baseline for r in rows]
    cells = table["cell"] if subject == "effect" else [""] * len(rows)
    return {
        "label": (subject.capitalize(), "text", list(table[subject])),
        "cell": ("Cell", "text", list(cells)),
        "baseline": ("Against", "text", against),
        "verdict": ("Verdict", "verdict", list(table["verdict"].fillna(""))),
        "difference": (
            scale.difference_heading,
            "number",
            [scale.number(row.difference, "+") for row in rows],
        ),
        "wide": (
            "95% interval",
            "number",
            [scale.span(r.wide_low, r.wide_high, "+") for r in rows],
        ),
        "seeds": ("Seeds alone", "number", [scale.span(r.ci_low, r.ci_high, "+") for r in rows]),
        "p": ("p (Holm)", "number", [p_text(row.p_holm) for row in rows]),
        "reach": ("Could have seen", "number", [scale.number(size) for size in reach]),
        "n": ("Seeds", "number", [str(row.n) for row in rows]),
        "note": ("Of note", "text", [_notes(row.note) for row in rows]),
    }


def summary_table(findings: Findings) -> Table:
    caption = (
        "Each variant's mean over seeds, with its t interval. "
        "The first run's id is what predict and load_model take; all the ids are listed below."
    )
    return table_of(list(summary_columns(findings).values()), caption)


def difference_table(findings: Findings, table: pd.DataFrame, caption: str) -> Table:
    columns = difference_columns(findings, table)
    if table["baseline"].nunique() == 1:
        caption += f" The baseline is {quoted(table['baseline'].iloc[0])}."
        del columns["baseline"]
    if (table["n"] == len(findings.plan.seeds)).all():
        del columns["n"]
    if table["verdict"].eq("inconclusive").any():
        caption += (
            " “Could have seen” is the true difference that would be found four times in five."
        )
    apart = (table["wide_low"] > 0) | (table["wide_high"] < 0)
    if (apart & table["verdict"].eq("inconclusive") & (table["p"] < 0.05)).any():
        caption += (
            " An interval can miss zero and still be inconclusive, as the verdict allows for the "
            "number of comparisons."
        )
    return table_of(list(columns.values()), caption)


def paper_table(findings: Findings) -> Table:
    """Each variant's result and its comparison, on one row."""
    summary = summary_columns(findings)
    differences = difference_columns(findings, findings.tables.comparisons)
    labels = summary["variant"][2]

    def aligned(key: str) -> Column:
        name, kind, cells = differences[key]
        by_label = dict(zip(differences["label"][2], cells, strict=True))
        return name, kind, [by_label.get(label, "") for label in labels]

    scale, rows = findings.scale, findings.summary.values()
    counts = {row.n for row in rows}
    seeds = "the seeds" if len(counts) > 1 else counted(min(counts), "seed")
    means = [
        scale.number(row.mean)
        + f" ± {scale.number(row.ci_high - row.mean)}" * isfinite(row.ci_high)
        + "*" * bool(findings.trouble(row.variant))
        for row in rows
    ]
    columns = [
        summary["variant"],
        *([summary["n"]] if len(counts) > 1 else []),
        (scale.heading, "number", means),
    ]
    numbers = dict(zip(labels, summary["number"][2], strict=True))
    against = [numbers.get(label, "") for label in aligned("baseline")[2]]
    if findings.baseline is None and any(against):
        columns = [summary["number"], *columns, ("vs. #", "number", against)]
    elif not all(map(pdflatex_can_set, "".join(labels))):
        columns = [summary["number"], *columns]
    caption = (
        f"Mean over {seeds} ± half its 95% t interval. Differences are paired by seed; "
        "their intervals allow for seeds and test examples, and p has Holm's correction."
    )
    if findings.baseline is not None:
        caption += f" The baseline is {quoted(findings.baseline)}."
    if any(mean.endswith("*") for mean in means):
        caption += " *Includes seeds that diverged, stayed at chance or missed the target."
    return table_of([*columns, *map(aligned, ("difference", "wide", "p", "verdict"))], caption)


def _flags(row: Any) -> str:
    return ", ".join(f"{n} {word}" for name, word in _FLAGS.items() if (n := getattr(row, name)))


def _notes(note: str) -> str:
    return ", ".join(short for full, short in _NOTES.items() if full in note)
