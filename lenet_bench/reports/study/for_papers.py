"""A study's results as the narrow tables that go into a paper."""

from collections.abc import Iterable, Mapping, Sequence
from math import isclose, isfinite
from typing import Any

import pandas as pd

from lenet_bench.analysis.tables import portable
from lenet_bench.notices import counted
from lenet_bench.reports.booktabs import MARKS, fits, key_to, marked
from lenet_bench.reports.document import Best, Column, Table, table_of
from lenet_bench.reports.escaping import pdflatex_can_set
from lenet_bench.reports.study.findings import Findings, quoted
from lenet_bench.reports.study.scale import Scale
from lenet_bench.reports.style import plain_number, shorten
from lenet_bench.studies.values import label_of, show


def paper_tables(findings: Findings) -> dict[str, Table]:
    """By file. `table.tex` has the methods by data sets, if the study is one of those."""
    tables = {"table.tex": _results(findings)}
    if crossed := _by_data_set(findings):
        tables = {"table.tex": crossed, "comparisons.tex": tables["table.tex"]}
    effects = findings.tables.effects if findings.factorial else findings.effects("share")
    if effects["n"].any():
        rows = list(effects.itertuples())
        names = [", ".join(filter(None, (row.effect, row.cell))) for row in rows]
        note = f"Effects on {findings.scale.noun}. {_verdicts(findings, rows)}"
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
    sizes = findings.tables.runs.groupby("variant")["parameters"].max().reindex(labels)
    means = {label: _mean(findings, label) for label in labels}
    columns = [
        *_labels("Variant", labels, numbered=not base),
        (scale.heading, "number", _with_best(findings, means)),
        *_differences(scale, rows),
    ]
    if not base:
        columns.insert(-3, ("vs.", "number", against))
    note = _means(findings)
    if compared:
        note += f" Differences are from {base or 'the variant under “vs.”'}. "
        note += _verdicts(findings, compared.values())
    place = 1 + (columns[0][0] == "#")
    if (axes := _axes(findings)) and fits(
        table_of([*columns[: place - 1], *axes, *columns[place:]])
    ):
        columns[place - 1 : place] = axes
        place += len(axes) - 1
    counts = [plain_number(float(f"{n:.3g}")) if n >= 1e4 else f"{n:,.0f}" * (n > 0) for n in sizes]
    sized = table_of([*columns[:place], ("Params", "number", counts), *columns[place:]], note)
    return sized if sizes.max() > 1.5 * sizes.min() and fits(sized) else table_of(columns, note)


def _axes(findings: Findings) -> list[Column]:
    """A column for each axis of a plain grid of several, whose labels would take several lines."""
    plan = findings.plan
    names = [name for name, values in plan.grid.items() if len(values) > 1]
    if plan.design != "base" or len(names) < 2:
        return []
    return [
        (
            name,
            "text" if name == names[-1] else "code",
            [show(portable(v.cell[name])) for v in plan.variants],
        )
        for name in names
    ]


def _baselines(findings: Findings) -> str:
    """In words, if a few will say it."""
    if findings.baseline is not None:
        return quoted(findings.baseline)
    above, root, rules = None, None, [True, True]
    for variant in findings.plan.variants:
        if variant.baseline is None:
            root = variant.label
        else:
            rules = [rules[0] and variant.baseline == above, rules[1] and variant.baseline == root]
        above = variant.label
    return "the row above" if rules[0] else "the nearest row above that has none" * rules[1]


def _by_data_set(findings: Findings) -> Table | None:
    names = findings.plan.grid.get("dataset", ())
    cells: dict[str, dict[str, str]] = {}
    for v in findings.plan.variants:
        others = label_of({name: x for name, x in v.cell.items() if name != "dataset"})
        method = ", ".join(filter(None, (v.arm, others)))
        cells.setdefault(method, {})[v.cell.get("dataset", "")] = v.label
    if len(names) < 2 or len(cells) < 2:
        return None
    compared = {row.variant: row for row in findings.tables.comparisons.itertuples()}
    verdicts = {label: row.verdict for label, row in compared.items()}
    columns = _labels("Method", list(cells))
    for name in names:
        labels = [own.get(name, "") for own in cells.values()]
        means = {label: _mean(findings, label) for label in labels if label}
        shown = dict(zip(means, _with_best(findings, means), strict=True))
        texts = [marked(shown.get(label, "–"), verdicts.get(label)) for label in labels]
        columns.append((shorten(portable(name), 16), "number", texts))
    note = (
        f"{findings.scale.heading}. {_means(findings)} Marks compare a method with its baseline "
        f"on the same data set. {_verdicts(findings, compared.values(), intervals=False)}"
    )
    return table_of(columns, note)


def _by_probe(findings: Findings) -> Table:
    table, scale = findings.tables.probes, findings.probe_scale
    columns = _labels("Variant", list(findings.variants))
    for name, own in table.groupby("probe", sort=False):
        tested = [findings.variants[label].test_fingerprint for label in own["variant"]]
        least = own.groupby(pd.Series(tested, own.index))["mean"].transform("min")
        means = zip(map(scale.number, own["mean"]), map(scale.number, least), strict=True)
        shown = [Best(x) if x and x == best and own["n"].size > 1 else x for x, best in means]
        texts = list(map(marked, shown, own["verdict"]))
        columns.append((shorten(str(name), 16), "number", texts))
    note = "Mean error (%) under each probe, the lowest in bold."
    if key := key_to(table["verdict"]):
        note += f" Marks compare a variant with its baseline, with Holm's correction. {key}."
    return table_of(columns, note)


def _labels(heading: str, labels: Sequence[str], numbered: bool = False) -> list[Column]:
    """With numbers if they are referred to, or if pdfLaTeX would print some labels alike."""
    numbers: Column = ("#", "number", [str(i + 1) for i in range(len(labels))])
    numbered = numbered or not all(map(pdflatex_can_set, "".join(labels)))
    return [*[numbers] * numbered, (heading, "text", labels)]


def _mean(findings: Findings, label: str) -> str:
    """An interval that was cut at 0 or 100 is lopsided, so its ends are given."""
    scale, row = findings.scale, findings.summary[label]
    text = "≥" * bool(row.missed_target) + scale.number(row.mean)
    if isfinite(width := row.ci_high - row.ci_low):
        ends = f" [{scale.number(row.ci_low)}, {scale.number(row.ci_high)}]"
        even = isclose(row.mean - row.ci_low, width / 2) and (row.ci_low > 0 or not width)
        text += f"±{scale.number(width / 2)}" if even else ends
    return text + "*" * bool(findings.trouble(label))


def _with_best(findings: Findings, texts: Mapping[str, str]) -> list[str]:
    """Of the variants that were tested on the same images, those whose mean prints lowest."""

    def group(label: str) -> str:
        return findings.variants[label].test_fingerprint

    ranked = [label for label in findings.ranking if label in texts]
    shown = {label: findings.scale.number(findings.summary[label].mean) for label in ranked}
    best = []
    for label in ranked:
        rivals = [other for other in ranked if group(other) == group(label)]
        best += [label] * (len(rivals) > 1 and shown[label] == shown[rivals[0]])
    return [Best(text) if label in best else text for label, text in texts.items()]


def _differences(scale: Scale, rows: Sequence[Any]) -> list[Column]:
    def interval(row: Any) -> str:
        low, high = (scale.number(end) for end in (row.wide_low, row.wide_high))
        return f"[{low or '−∞'}, {high or '∞'}]" if low or high else ""

    return [
        ("Diff.", "number", [scale.number(row.difference, "+") if row else "" for row in rows]),
        ("95% interval", "number", [interval(row) if row else "" for row in rows]),
        ("", "verdict", [MARKS.get(row.verdict, "") if row else "" for row in rows]),
    ]


def _means(findings: Findings) -> str:
    counts = sorted({row.n for row in findings.summary.values()})
    seeds = f"{counts[0]} to " * (len(counts) > 1) + counted(counts[-1], "seed")
    note = f"Mean over {seeds}" + " ± half its 95% t interval" * (counts[-1] > 1)
    note += f", on {findings.judged_on}"
    note += "; the lowest is in bold" * (len(findings.ranking) > 1)
    if any(map(findings.trouble, findings.summary)):
        note += ". *With seeds that diverged, stayed at chance or missed the target"
    return f"{note}."


def _verdicts(findings: Findings, rows: Iterable[Any], intervals: bool = True) -> str:
    key = key_to(
        (row.verdict for row in rows), findings.scale.with_unit(f"{findings.plan.margin:,g}")
    )
    over = "seeds and images" if findings.metric.by_example else "seeds"
    paired = f"Intervals are paired, and allow for {over}. " * intervals
    return f"{paired}Verdicts have Holm's correction. {key}." * bool(key)
