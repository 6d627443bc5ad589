"""A study's results as tables for people to read."""

from math import nan
from typing import Any

import pandas as pd

from lenet_bench.analysis.differences import NO_SPREAD, UNLIKE, UNPAIRED
from lenet_bench.reports.document import Column, Noted, Table, table_of
from lenet_bench.reports.study.advice import rules_out
from lenet_bench.reports.study.findings import Findings, quoted
from lenet_bench.reports.study.scale import Scale, p_text
from lenet_bench.studies.plan import Variant
from lenet_bench.studies.values import label_of

_FLAGS = {
    "diverged": "diverged",
    "at_chance": "at chance",
    "missed_target": "missed the target",
    "failed": "crashed",
    "missing": "not yet run",
}
_NOTES = {UNPAIRED: "not paired by example", NO_SPREAD: "no variance"}


def label_without(variant: Variant, axis: str) -> str:
    """A variant's label with one axis of the grid left out, for a table that has it as columns."""
    others = label_of({name: value for name, value in variant.cell.items() if name != axis})
    return ", ".join(filter(None, (variant.arm, others)))


def summary_columns(findings: Findings) -> dict[str, Column]:
    scale, rows = findings.scale, list(findings.summary.values())
    first_runs = findings.tables.runs.query("status != 'failed'").drop_duplicates("variant")
    ids = dict(zip(first_runs["variant"], first_runs["run_id"], strict=True))
    official = [findings.probe_scale.number(findings.official.get(r.variant, nan)) for r in rows]
    sizes = dict(zip(first_runs["variant"], first_runs["parameters"], strict=True))
    sized = [f"{sizes[r.variant]:,.0f}" if r.variant in sizes else "" for r in rows]
    other = [findings.probe_scale.number(findings.other_error.get(r.variant, nan)) for r in rows]
    return {
        "number": ("#", "number", [str(i + 1) for i in range(len(rows))]),
        "variant": ("Variant", "text", [row.variant for row in rows]),
        "mean": (scale.heading, "number", [scale.number(row.mean) for row in rows]),
        "interval": ("95% interval", "number", [scale.span(r.ci_low, r.ci_high) for r in rows]),
        "official": ("Official test error (%)", "number", official),
        "other": (
            f"{'Plain' if findings.metric.balanced else 'Balanced'} error (%)",
            "number",
            other,
        ),
        "median": ("Median", "number", [scale.number(row.median) for row in rows]),
        "sd": ("SD", "number", [scale.number(row.sd) for row in rows]),
        "n": ("Seeds", "number", [str(row.n) for row in rows]),
        "size": (
            "Parameters",
            "number",
            sized if len(set(sizes.values())) > 1 else [""] * len(rows),
        ),
        "flags": ("Of note", "text", [_flags(row) for row in rows]),
        "run": ("First run", "code", [ids.get(row.variant, "")[:8] for row in rows]),
    }


def difference_columns(
    findings: Findings, table: pd.DataFrame, scale: Scale | None = None
) -> dict[str, Column]:
    """The columns that a table of comparisons, totals, effects or probes can have, by key."""
    scale, rows = scale or findings.scale, list(table.itertuples())
    subject = table.columns[0]
    reach = table["detectable"].where(table["verdict"].eq("inconclusive"))
    against = ["" if getattr(r, "kind", "") == "interaction" else r.baseline for r in rows]
    against = [name if isinstance(name, str) else "" for name in against]
    cells = table["cell"] if subject == "effect" else [""] * len(rows)
    return {
        "label": (subject.capitalize(), "text", list(table[subject])),
        "cell": ("Cell", "text", list(cells)),
        "baseline": ("Against", "text", against),
        "verdict": ("Verdict", "verdict", [_verdict(findings, row, scale) for row in rows]),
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


def summary_table(findings: Findings, *files: str) -> Table:
    caption = (
        f"Each variant's mean over seeds, with its t interval, on {findings.judged_on}. "
        "The first run's id is what predict and load_model take; all the ids are listed below."
    )
    if findings.official:
        caption += " Only the official error compares with published figures."
    return table_of(list(summary_columns(findings).values()), caption, files)


def difference_table(findings: Findings, table: pd.DataFrame, caption: str, *files: str) -> Table:
    columns = difference_columns(findings, table)
    if table["baseline"].nunique() == 1:
        caption += f" The baseline is {quoted(table['baseline'].iloc[0])}."
    else:
        columns["label"] = _against(columns["label"], columns["baseline"])
    del columns["baseline"]
    if (table["n"] == len(findings.plan.seeds)).all():
        del columns["n"]
    if any(columns["reach"][2]):
        caption += (
            " “Could have seen” is the true difference that would be found four times in five."
        )
    apart = (table["wide_low"] > 0) | (table["wide_high"] < 0)
    if (apart & table["verdict"].eq("inconclusive") & (table["p"] < 0.05)).any():
        caption += (
            " An interval can miss zero and still be inconclusive, as the verdict allows for the "
            "number of comparisons."
        )
    return table_of(list(columns.values()), caption, files)


def probe_table(findings: Findings) -> Table:
    table, scale = findings.tables.probes, findings.probe_scale
    columns = difference_columns(findings, table, scale)
    columns["variant"] = ("Variant", "text", list(table["variant"]))
    columns["mean"] = (scale.heading, "number", list(map(scale.number, table["mean"])))
    if findings.baseline is None:
        columns["variant"] = _against(columns["variant"], columns["baseline"])
    keys = ["label", "variant", "mean", "verdict", "difference", "wide", "p"]
    caption = "Each variant minus its baseline, under each probe. Holm's family is the whole table."
    return table_of([columns[key] for key in keys], caption, ["probes.csv"])


def _verdict(findings: Findings, row: Any, scale: Scale) -> str:
    """Under an inconclusive verdict, a note says what it rules out and what would settle it."""
    if UNLIKE in row.note:
        return "does not compare"
    if row.verdict != "inconclusive":
        return row.verdict if isinstance(row.verdict, str) else ""
    seeds = f"about {row.seeds_needed:,.0f} seeds would settle it" if row.seeds_needed > 0 else ""
    limit = "" if getattr(row, "kind", "") == "interaction" else rules_out(findings, row, scale)
    return Noted(row.verdict, "; ".join(filter(None, (limit, seeds))))


def _against(labels: Column, baselines: Column) -> Column:
    pairs = zip(labels[2], baselines[2], strict=True)
    return *labels[:2], [Noted(label, base and f"against {base}") for label, base in pairs]


def _flags(row: Any) -> str:
    return ", ".join(f"{n} {word}" for name, word in _FLAGS.items() if (n := getattr(row, name)))


def _notes(note: str) -> str:
    return ", ".join(short for full, short in _NOTES.items() if full in note)
