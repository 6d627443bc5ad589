"""A study's results as the narrow tables that go into a paper."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from math import isclose, isfinite, isnan
from typing import Any

from lenet_bench.analysis.tables import portable
from lenet_bench.reports.booktabs import MARKS, key_to, marked, seed_range
from lenet_bench.reports.document import Best, Column, Table, table_of
from lenet_bench.reports.escaping import pdflatex_can_set
from lenet_bench.reports.study.findings import Findings, quoted
from lenet_bench.reports.study.listings import label_without, row_name
from lenet_bench.reports.study.scale import Scale
from lenet_bench.reports.style import plain_number
from lenet_bench.studies.values import show


def paper_tables(findings: Findings) -> dict[str, Table]:
    """By file. `table.tex` has the methods by data sets, if the study is one of those."""
    tables = {"table.tex": _results(findings)}
    if crossed := _by_data_set(findings):
        tables = {"table.tex": crossed, "comparisons.tex": tables["table.tex"]}
    if findings.shown_effects["n"].any():
        rows = list(findings.shown_effects.itertuples())
        names = list(map(row_name, rows))
        note = f"Effects on {findings.scale.noun}. {_verdicts_note(findings, rows)}"
        columns = _differences(findings.scale, rows)
        tables["effects.tex"] = table_of([*_labels("Effect", names), *columns], note)
    if findings.tables.probes["n"].any():
        tables["probes.tex"] = _by_probe(findings)
    return tables


def _results(findings: Findings) -> Table:
    """Each variant's result and its comparison, on one row."""
    scale, labels = findings.scale, list(findings.variants)
    compared = {row.variant: row for row in findings.tables.comparisons.itertuples()}
    rows = [compared.get(label) for label in labels]
    against = ["" if row is None else str(labels.index(row.baseline) + 1) for row in rows]
    base = _baselines(findings)
    numbers, names = _labels("Variant", labels, numbered=not base)
    columns = [
        numbers,
        *(_axes(findings) or [names]),
        ("Params", "number", _parameters(findings)),
        (scale.heading, "number", _mean_cells(findings, labels)),
        ("vs.", "number", [] if base else against),
        *_differences(scale, rows),
    ]
    note = _means_note(findings)
    if findings.tables.comparisons["difference"].notna().any():
        note += f" Differences are from {base or 'the variant under “vs.”'}. "
        note += _verdicts_note(findings, compared.values())
    return replace(table_of(columns, note), optional=["Params"])


def _axes(findings: Findings) -> list[Column]:
    """A column for each axis of a plain grid of two or three. They are shorter than its labels."""
    plan = findings.plan
    names = [name for name, values in plan.grid.items() if len(values) > 1]
    if plan.design != "base" or len(names) not in (2, 3):
        return []
    return [(name, "text", [show(portable(v.cell[name])) for v in plan.variants]) for name in names]


def _parameters(findings: Findings) -> list[str]:
    """Each variant's count of parameters, if they differ enough to be worth a column."""
    sizes = findings.tables.summary["parameters"]
    if not sizes.max() > 1.5 * sizes.min():
        return []
    rounded = (plain_number(float(f"{n:.3g}")) if n >= 1e4 else f"{n:,.0f}" for n in sizes)
    return [text if n > 0 else "" for n, text in zip(sizes, rounded, strict=True)]


def _baselines(findings: Findings) -> str:
    """What each row is compared with, in words; empty if that needs a column."""
    if findings.baseline is not None:
        return quoted(findings.baseline)
    pairs = pairwise(findings.plan.variants)
    return "the row above" if all(v.baseline in (None, above.label) for above, v in pairs) else ""


def _by_data_set(findings: Findings) -> Table | None:
    names = findings.plan.grid.get("dataset", ())
    methods: dict[str, dict[str, str]] = {}
    for v in findings.plan.variants:
        methods.setdefault(label_without(v, "dataset"), {})[v.cell.get("dataset", "")] = v.label
    if len(names) < 2 or len(methods) < 2:
        return None
    compared = list(findings.tables.comparisons.itertuples())
    verdicts = {row.variant: row.verdict for row in compared}
    columns = _labels("Method", list(methods))
    for name in names:
        labels = [own[name] for own in methods.values() if name in own]
        means = dict(zip(labels, _mean_cells(findings, labels), strict=True))
        rows = (own.get(name, "") for own in methods.values())
        cells = [marked(means.get(label, "–"), verdicts.get(label)) for label in rows]
        columns.append((portable(name), "number", cells))
    note = (
        f"{findings.scale.heading}. {_means_note(findings)} Marks compare a method with its "
        f"baseline on the same data set. {_verdicts_note(findings, compared, intervals=False)}"
    )
    return table_of(columns, note)


def _by_probe(findings: Findings) -> Table:
    table, scale = findings.tables.probes, findings.probe_scale
    columns = _labels("Variant", list(findings.variants))
    for name, own in table.groupby("probe", sort=False):
        means = dict(zip(own["variant"], own["mean"], strict=True))
        best = _lowest(findings, means, scale)
        cells = [(Best if label in best else str)(scale.number(x)) for label, x in means.items()]
        columns.append((str(name), "number", list(map(marked, cells, own["verdict"]))))
    note = "Mean error (%) under each probe, the lowest in bold."
    if key := key_to(table["verdict"]):
        note += f" Marks compare a variant with its baseline, with Holm's correction. {key}."
    return table_of(columns, note)


def _labels(heading: str, labels: Sequence[str], numbered: bool = False) -> list[Column]:
    """With numbers if they are referred to, or if pdfLaTeX would print some labels alike."""
    numbered = numbered or not all(map(pdflatex_can_set, "".join(labels)))
    numbers = [str(i + 1) for i in range(len(labels))] if numbered else []
    return [("#", "number", numbers), (heading, "text", labels)]


def _mean_cells(findings: Findings, labels: Sequence[str]) -> list[str]:
    best = _lowest(findings, {x: findings.summary[x].mean for x in labels}, findings.scale)
    return [(Best if label in best else str)(_mean(findings, label)) for label in labels]


def _mean(findings: Findings, label: str) -> str:
    """An interval that was cut at 0 or 100 is lopsided, so its ends are given."""
    scale, row = findings.scale, findings.summary[label]
    text = f"≥{scale.number(row.mean)}" if row.missed_target else scale.number(row.mean)
    if isfinite(width := row.ci_high - row.ci_low):
        ends = f" [{scale.number(row.ci_low)}, {scale.number(row.ci_high)}]"
        even = isclose(row.mean - row.ci_low, width / 2) and (row.ci_low > 0 or not width)
        text += f"±{scale.number(width / 2)}" if even else ends
    return f"{text}*" if findings.trouble(label) else text


def _lowest(findings: Findings, means: Mapping[str, float], scale: Scale) -> set[str]:
    """The labels to set in bold: on each kind of data, those whose mean prints as the lowest."""
    rivals = defaultdict(list)
    for label, mean in means.items():
        if scale.comparable and not isnan(mean):
            variant = findings.variants[label]
            repeat = (variant.cell[axis] for axis in findings.plan.repeats)
            rivals[variant.test_fingerprint, *repeat].append(label)
    best = set()
    for labels in rivals.values():
        if len(labels) > 1:
            lowest = scale.number(min(means[label] for label in labels))
            best |= {label for label in labels if scale.number(means[label]) == lowest}
    return best


def _differences(scale: Scale, rows: Sequence[Any]) -> list[Column]:
    def interval(row: Any) -> str:
        low, high = (scale.number(end) for end in (row.wide_low, row.wide_high))
        return f"[{low or '−∞'}, {high or '∞'}]" if low or high else ""

    return [
        ("Diff.", "number", [scale.number(row.difference, "+") if row else "" for row in rows]),
        ("95% interval", "number", [interval(row) if row else "" for row in rows]),
        ("", "verdict", [MARKS.get(row.verdict, "") if row else "" for row in rows]),
    ]


def _means_note(findings: Findings) -> str:
    counts = [row.n for row in findings.summary.values()]
    note = f"Mean over {seed_range(counts)}"
    if max(counts) > 1:
        note += " ± half its 95% t interval"
    note += f", on {findings.judged_on}"
    if len(findings.ranking) > 1 and findings.scale.comparable:
        note += "; the lowest is in bold"
    if any(map(findings.trouble, findings.summary)):
        note += ". *With seeds that diverged, stayed at chance or missed the target"
    return f"{note}."


def _verdicts_note(findings: Findings, rows: Iterable[Any], intervals: bool = True) -> str:
    if not (key := key_to((row.verdict for row in rows), findings.margin)):
        return ""
    note = f"Verdicts have Holm's correction. {key}."
    over = "seeds and images" if findings.metric.by_example else "seeds"
    return f"Intervals are paired, and allow for {over}. {note}" if intervals else note
