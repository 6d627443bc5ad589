"""A study's results as tables for people to read."""

from functools import partial
from math import nan
from typing import Any

import pandas as pd

from lenet_bench.analysis.differences import UNLIKE
from lenet_bench.reports.document import Column, Noted, Table, table_of
from lenet_bench.reports.study.findings import TROUBLES, Findings, quoted
from lenet_bench.reports.study.scale import p_text
from lenet_bench.studies.plan import Variant
from lenet_bench.studies.values import label_of

_FLAGS = TROUBLES | {"failed": "crashed", "missing": "not yet run"}


def label_without(variant: Variant, axis: str) -> str:
    """A variant's label with one axis of the grid left out, for a table that has it as columns."""
    others = label_of({name: value for name, value in variant.cell.items() if name != axis})
    return ", ".join(filter(None, (variant.arm, others)))


def summary_columns(findings: Findings) -> dict[str, Column]:
    rows = list(findings.summary.values())
    scale, labels = findings.scale, list(findings.summary)
    sizes = [f"{row.parameters:,.0f}" if row.n else "" for row in rows]
    other = "Plain" if findings.metric.balanced else "Balanced"

    def errors(by_label: dict[str, float]) -> list[str]:
        return [findings.probe_scale.number(by_label.get(label, nan)) for label in labels]

    return {
        "number": ("#", "number", [str(i + 1) for i in range(len(rows))]),
        "variant": ("Variant", "text", labels),
        "mean": (scale.heading, "number", [scale.number(row.mean) for row in rows]),
        "interval": ("95% interval", "number", [scale.span(r.ci_low, r.ci_high) for r in rows]),
        "official": ("Official test error (%)", "number", errors(findings.official)),
        "other": (f"{other} error (%)", "number", errors(findings.other_error)),
        "median": ("Median", "number", [scale.number(row.median) for row in rows]),
        "sd": ("SD", "number", [scale.number(row.sd) for row in rows]),
        "n": ("Seeds", "number", [str(row.n) for row in rows]),
        "size": ("Parameters", "number", sizes if len({*sizes} - {""}) > 1 else []),
        "flags": ("Of note", "text", [_flags(row) for row in rows]),
        "run": ("First run", "code", [findings.first_runs.get(x, "")[:8] for x in labels]),
    }


def row_name(row: Any) -> str:
    """Of a comparison, of an effect within its cell, or of a variant under a probe."""
    if hasattr(row, "effect"):
        return ", ".join(filter(None, (row.effect, row.cell)))
    return f"{row.probe}: {row.variant}" if hasattr(row, "probe") else row.variant


def difference_columns(findings: Findings, table: pd.DataFrame) -> dict[str, Column]:
    """The columns that a table of comparisons, totals, effects or probes can have, by key."""
    probed, rows = "probe" in table, list(table.itertuples())
    scale = findings.probe_scale if probed else findings.scale
    number, span = scale.number, partial(scale.span, sign="+")
    differences = [number(row.difference, "+") for row in rows]
    reach = table["detectable"].where(table["verdict"].eq("inconclusive"))
    against = table["baseline"].fillna("")
    if "kind" in table:
        against = against.mask(table["kind"] == "interaction", "")
    subject = table.columns[0].capitalize() + " and variant" * probed
    return {
        "label": (subject, "text", list(map(row_name, rows))),
        "baseline": ("Against", "text", list(against)),
        "verdict": ("Verdict", "verdict", [_verdict(row) for row in rows]),
        "mean": (scale.heading, "number", [number(row.mean) for row in rows if probed]),
        "difference": (f"Difference{scale.in_unit}", "number", differences),
        "wide": ("95% interval", "number", [span(r.wide_low, r.wide_high) for r in rows]),
        "seeds": ("Seeds alone", "number", [span(r.ci_low, r.ci_high) for r in rows]),
        "p": ("p (Holm)", "number", [p_text(row.p_holm) for row in rows]),
        "reach": ("Could have seen", "number", list(map(number, reach))),
        "n": ("Seeds", "number", [str(row.n) for row in rows]),
        "note": ("Of note", "text", list(table["note"])),
    }


def summary_table(findings: Findings, *files: str) -> Table:
    caption = (
        f"Each variant's mean over seeds, on {findings.judged_on}. Its interval allows for the "
        "luck of the seeds, and SD is their standard deviation. The first run's id is what predict "
        "and load_model take; all the ids are listed below."
    )
    if findings.official:
        caption += " Only the official error compares with published figures."
    return table_of(list(summary_columns(findings).values()), caption, files)


def difference_table(findings: Findings, table: pd.DataFrame, caption: str, *files: str) -> Table:
    columns = difference_columns(findings, table)
    baselines = columns.pop("baseline")[2]
    if table["baseline"].nunique() == 1:
        caption += f" The baseline is {quoted(table['baseline'].dropna().iloc[0])}."
    else:
        heading, kind, labels = columns["label"]
        notes = [baseline and f"against {baseline}" for baseline in baselines]
        columns["label"] = heading, kind, list(map(Noted, labels, notes))
    if (table["n"] == len(findings.plan.seeds)).all():
        del columns["n"]
    if findings.metric.by_example:
        caption += (
            " The 95% interval allows for the luck of the seeds and of the images, and “Seeds "
            "alone” leaves out the second."
        )
    if any(columns["p"][2]):
        caption += (
            " “Better” and “worse” need a p below 0.05. Holm's correction raises p for the number "
            "of rows, so an interval can miss zero and still be inconclusive."
        )
    if any(columns["reach"][2]):
        caption += (
            " “Could have seen” is the true difference that would be found four times in five."
        )
    return table_of(list(columns.values()), caption, files)


def _verdict(row: Any) -> str:
    if UNLIKE in row.note:
        return "does not compare"
    if row.seeds_needed > 0:
        return Noted(row.verdict, f"about {row.seeds_needed:,.0f} seeds would settle it")
    return row.verdict if isinstance(row.verdict, str) else ""


def _flags(row: Any) -> str:
    return ", ".join(f"{n} {word}" for name, word in _FLAGS.items() if (n := getattr(row, name)))
