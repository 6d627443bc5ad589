"""The report's question, its answer in one sentence, and the numbers behind that."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import isfinite, isnan
from typing import Any

from lenet_bench.analysis.contrasts import cell_levels
from lenet_bench.analysis.differences import with_verdicts
from lenet_bench.analysis.picks import deciding_rows
from lenet_bench.inference.modules import net_name
from lenet_bench.notices import counted
from lenet_bench.reports.study.findings import MOST_NAMED, Findings, listed, named, quoted
from lenet_bench.reports.study.probes import probe_clause

_OF_VARIANTS = {"better": ("is better", "are better"), "worse": ("is worse", "are worse")}
_OF_CHANGES = {"better": ("helps", "help"), "worse": ("hurts", "hurt")}
"""Each clear verdict's verb, for one subject and for several."""
_OF_AXES = _OF_CHANGES | {"equivalent": ("hardly matters", "hardly matter")}
_INTERACT = "what one setting does depends on another"


def question(findings: Findings) -> str:
    """The study's own, or one made from its design."""
    plan, noun = findings.plan, findings.scale.noun
    if plan.question.strip():
        return plan.question
    if len(plan.variants) == 1:
        return f"How well does {_net(findings)} do?"
    axes = f"{'do' if len(plan.grid) > 1 else 'does'} {listed(list(plan.grid))}"
    subject = {"base": axes, "ladder": "does each step", "variants": "do the variants"}
    return f"How {subject.get(plan.design, 'does each change')} affect {noun}?"


def answer(findings: Findings) -> str:
    """One sentence, which needs no statistics to be understood."""
    plan, tables = findings.plan, findings.tables
    if not findings.ranking:
        return "There is no answer yet: no run has finished."
    if not tables.learned:
        return "Nothing was learned: no run did much better than guessing."
    if len(plan.variants) == 1:
        level = _level(findings, findings.ranking[0])
        return f"For {_net(findings)}, {findings.scale.noun} is {level}."
    if rows := deciding_rows(plan, tables):
        finding = _finding(findings, rows)
    elif unlike := findings.metric.unlike(variant.recipe for variant in plan.variants):
        finding = f"There is no answer, as losses do not compare if {listed(unlike)} changes"
    else:
        finding = "There is no answer, as a comparison needs two good runs on each side"
    dead = f"{named(tables.never_learned)} learned nothing" if tables.never_learned else ""
    clauses = finding, dead or _grid_clause(findings), probe_clause(findings)
    return "; ".join(filter(None, clauses)) + "."


def numbers(findings: Findings) -> str:
    """A paragraph with the main figures. It also shows how to read the tables, which have all."""
    parts = (_alone, _by_class) if len(findings.variants) == 1 else (_means, _sizes, _by_class)
    return " ".join(x for part in parts for x in part(findings)) if findings.tables.learned else ""


def _means(findings: Findings) -> Iterator[str]:
    scale, baseline, best = findings.scale, findings.baseline, findings.ranking[0]
    if baseline and baseline in findings.ranking:
        yield f"Each variant is compared with the baseline, {findings.flagged(baseline)}."
        yield f"For that, {scale.noun} is {_level(findings, baseline)}."
    if scale.comparable and not findings.plan.repeats and best != baseline:
        yield f"{findings.flagged(best)} has the lowest mean, {_level(findings, best)}."


def _sizes(findings: Findings) -> Iterator[str]:
    """Of the changes together, of the largest clear difference, and of the largest interaction."""
    rows = _largest_first(deciding_rows(findings.plan, findings.tables))
    rows = [row for row in (*rows[:1], *_interactions(findings)[:1]) if not isnan(row.difference)]
    if (total := _total(findings)) and not isnan(total.difference):
        start, end = (_level(findings, label) for label in (total.baseline, total.variant))
        yield f"All the changes together lead from {start} to {end}: {_size(findings, total)}."
    for row in rows:
        against = f"against {quoted(row.baseline)}"
        how = {
            "main": f"{against}, averaged over the rest of the grid",
            "share": "averaged over every order of making the changes",
            "interaction": "beyond the sum of what the two do alone",
        }.get(getattr(row, "kind", ""), against)
        yield f"{_name(findings, row)}, {how}, makes a difference of {_size(findings, row)}."
    if any(isfinite(row.difference) for row in rows):
        point = "A point is one mistake in 100 images. " * findings.scale.percent
        yield f"{point}The true difference very likely lies within the 95% interval."


def _finding(findings: Findings, rows: Sequence[Any]) -> str:
    """Whether what the study varies matters, and then which variants or changes show it."""
    plan, noun = findings.plan, findings.scale.noun
    axes = [x for x, values in plan.grid.items() if values[1:] and x not in plan.repeats]
    choice = f"choice of {axes[0]}" if plan.design == "base" and len(axes) == 1 else "choice"
    total = _total(findings)
    baseline, *others = {row.baseline for row in rows}
    verbs, setting = _OF_CHANGES, "on average, " * hasattr(rows[0], "effect")
    if not setting and not total:
        other = "the same net without the change" if others else quoted(baseline)
        verbs, setting = _OF_VARIANTS, f"compared with {other}, "

    interact = _INTERACT if _interactions(findings) else ""
    clauses = [x for x in (_verdict_clause(findings, rows, verbs), interact) if x]
    clear = setting + "; ".join(clauses)
    if total and total.verdict in verbs:
        verb = "lower" if total.verdict == "better" else "raise"
        clear = clear if clauses else "none of them does so clearly on its own"
        return f"Together, the changes {verb} {noun}: {clear}"
    if clauses:
        return f"The {choice} matters for {noun}: {clear}"
    verdicts = {row.verdict for row in (*rows, total) if row}
    unjudged = findings.tables.never_learned or findings.tables.comparisons["verdict"].isna().any()
    if "inconclusive" in verdicts or unjudged:
        nothing = "nothing is clearly better or worse"
        return f"This study cannot tell whether the {choice} matters: {setting}{nothing}"
    if verdicts == {"identical"}:
        return f"The {choice} changes nothing: every variant trains the very same net"
    return f"The {choice} hardly matters: {setting}every difference is below {findings.margin}"


def _grid_clause(findings: Findings) -> str:
    """What the settings of a grid do themselves, where the grid repeats another design."""
    if findings.plan.design == "base":
        return ""
    levels = {level for variant in findings.plan.variants for level in cell_levels(variant)}
    rows = [row for row in with_verdicts(findings.effects("main")) if row.effect in levels]
    if not (clause := _verdict_clause(findings, rows, _OF_AXES)):
        return ""
    interact = findings.effects("interaction")["verdict"].isin(list(_OF_CHANGES)).any()
    return f"on average, {clause}" + f", but {_INTERACT}" * bool(interact)


def _verdict_clause(
    findings: Findings, rows: Sequence[Any], verbs: dict[str, tuple[str, str]]
) -> str:
    """Such as "“a” helps, while “b” hurts"; empty if no row has one of these verdicts."""
    parts, arms = [], _steady_arms(findings)
    for verdict, (one, several) in verbs.items():
        own = (
            arms.get(getattr(row, "variant", "")) or _name(findings, row)
            for row in _largest_first(rows)
            if row.verdict == verdict
        )
        if names := list(dict.fromkeys(own)):
            parts.append(f"{listed(names, MOST_NAMED)} {several if names[1:] else one}")
    return ", while ".join(filter(None, (*parts[:1], " and ".join(parts[1:]))))


def _total(findings: Findings) -> Any:
    """The row of all a ladder's or attribution's changes together, if one such row tells it."""
    plan, tables = findings.plan, findings.tables
    piled = plan.design == "attribute" or findings.baseline is None
    if piled and plan.changes[1:] and len(tables.totals) == 1 and not tables.never_learned:
        return next(iter(with_verdicts(tables.totals)), None)
    return None


def _interactions(findings: Findings) -> list[Any]:
    """The clear ones, if the answer rests on averages over a grid, which they make misleading."""
    rows = deciding_rows(findings.plan, findings.tables)
    if not any(getattr(row, "kind", "") == "main" for row in rows):
        return []
    rows = with_verdicts(findings.effects("interaction"))
    return _largest_first([row for row in rows if row.verdict in _OF_CHANGES])


def _largest_first(rows: Sequence[Any]) -> list[Any]:
    """Clear verdicts come before the rest."""
    return sorted(
        rows, key=lambda r: (r.verdict not in _OF_CHANGES, isnan(r.difference), -abs(r.difference))
    )


def _size(findings: Findings, row: Any) -> str:
    """Such as "−0.42 points (95% interval −0.64 to −0.20), with the verdict “better”"."""
    scale = findings.scale
    text = scale.amount(row.difference, "+")
    if row.wide_low == row.wide_high:
        text += " on every seed"
    elif span := scale.span(row.wide_low, row.wide_high, "+"):
        text += " or more" * (not isfinite(row.wide_high - row.wide_low))
        text += f" (95% interval {span})"
    return f"{text}, with the verdict “{row.verdict}”"


def _alone(findings: Findings) -> Iterator[str]:
    (variant,), (row,) = findings.plan.variants, findings.summary.values()
    if isfinite(row.ci_high):
        span = findings.scale.span(row.ci_low, row.ci_high)
        yield f"The true mean very likely lies in the 95% interval over {row.n} seeds, {span}."
    if variant.tuned:
        trials = counted(len(findings.tables.trials), "trial")
        yield f"A search of {trials} on validation data chose {findings.tuned(variant.label)}."


def _by_class(findings: Findings) -> Iterator[str]:
    """What a mean over all images hides."""
    if errors := findings.other_error:
        values = [f"{findings.probe_scale.value(x)} for {quoted(v)}" for v, x in errors.items()]
        name, unit = ("plain", "image") if findings.metric.balanced else ("balanced", "class")
        yield (
            f"Some classes have far fewer {findings.metric.part} images than others. The {name} "
            f"error, in which every {unit} counts alike, is {listed(values, MOST_NAMED + 1)}."
        )
    table = findings.tables.classes.merge(findings.tables.summary[["variant", "n"]])
    table = table.query("images > 0 and 2 * never_chosen > n")
    table = table[~table["variant"].isin(findings.tables.never_learned)]
    if ignoring := [
        f"{quoted(str(label))} never chooses the class {named(own['class'], joint='or')}"
        for label, own in table.groupby("variant", sort=False)
    ]:
        yield f"On most seeds, {listed(ignoring, MOST_NAMED)}."


def _net(findings: Findings) -> str:
    (variant,) = findings.plan.variants
    return net_name(variant.preset, variant.recipe)


def _name(findings: Findings, row: Any) -> str:
    return quoted(row.effect) if hasattr(row, "effect") else findings.flagged(row.variant)


def _steady_arms(findings: Findings) -> dict[str, str]:
    """By label, the shorter names of variants that fare alike in every cell of a grid."""
    verdicts = findings.tables.comparisons.set_index("variant")["verdict"].dropna().to_dict()
    arms = defaultdict(list)
    for variant in findings.plan.variants:
        arms[variant.arm].append(variant.label)
    return {
        label: quoted(arm)
        for arm, labels in arms.items()
        if arm and labels[1:] and len(set(map(verdicts.get, labels))) == 1
        if not any(map(findings.trouble, labels))
        for label in labels
    }


def _level(findings: Findings, label: str) -> str:
    row = findings.summary[label]
    return "at least " * bool(row.missed_target) + findings.scale.value(row.mean)
