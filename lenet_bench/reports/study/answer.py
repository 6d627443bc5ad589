"""The report's opening: the question, and its answer in a sentence or two."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite
from typing import Any

from lenet_bench.analysis.differences import with_verdicts
from lenet_bench.analysis.picks import deciding_rows
from lenet_bench.analysis.verdicts import ALPHA
from lenet_bench.inference.modules import net_name
from lenet_bench.notices import counted
from lenet_bench.reports.study.findings import MOST_NAMED, Findings, listed, quoted, rounded


@dataclass(frozen=True)
class _Voice:
    """How rows are spoken of: each verdict's verb, for one subject and for several."""

    noun: str
    verbs: dict[str, tuple[str, str]]


_OF_VARIANTS = {
    "better": ("is better", "are better"),
    "worse": ("is worse", "are worse"),
    "equivalent": ("is equivalent to within {margin}", "are equivalent to within {margin}"),
    "identical": ("is the same recipe", "are the same recipe"),
    "inconclusive": ("is inconclusive", "are inconclusive"),
}
_OF_CHANGES = _OF_VARIANTS | {
    "better": ("helps", "help"),
    "worse": ("hurts", "hurt"),
    "equivalent": ("matters by less than {margin}", "matter by less than {margin}"),
    "identical": ("changes nothing", "change nothing"),
}


def question(findings: Findings) -> str:
    """The study's own, or one made from its design."""
    plan = findings.plan
    if plan.question.strip():
        return plan.question
    noun = findings.scale.noun
    if len(plan.variants) == 1:
        return f"How well does {net_name(plan.variants[0].preset, plan.variants[0].recipe)} do?"
    if plan.design == "base":
        return (
            f"How {'do' if len(plan.grid) > 1 else 'does'} {listed(list(plan.grid))} affect {noun}?"
        )
    subject = {"ladder": "does each step", "variants": "do the variants"}
    return f"How {subject.get(plan.design, 'does each change')} affect {noun}?"


def answer(findings: Findings) -> str:
    parts = (_finding, _by_class, _under_probes, _scope)
    return " ".join(filter(None, (part(findings) for part in parts)))


def _by_class(findings: Findings) -> str:
    """What a mean over all images hides."""
    tables, several = findings.tables, len(findings.variants) > 1
    dead, sentences = tables.never_learned, []
    if errors := findings.other_error:
        values = [
            findings.probe_scale.value(error) + f" for {quoted(label)}" * several
            for label, error in errors.items()
        ]
        if len(values) > MOST_NAMED + 1:
            ends = (findings.probe_scale.value(end(errors.values())) for end in (min, max))
            values = ["between {} and {}".format(*ends)]
        name, unit = ("plain", "image") if findings.metric.balanced else ("balanced", "class")
        sentences.append(
            f"Some classes have far fewer {findings.metric.part} images than others. The {name} "
            f"error, in which every {unit} counts alike, is {listed(values)}."
        )
    ignoring = defaultdict(list)
    for label, own in tables.classes[tables.classes["images"] > 0].groupby("variant", sort=False):
        seeds = findings.summary[str(label)].n
        if label not in dead and len(own := own[2 * own["never_chosen"] > seeds]):
            names = f"the class {listed(list(map(quoted, own['class'])), joint='or')}"
            names = f"{len(own)} of the classes" if len(own) > MOST_NAMED else names
            mostly = " on most seeds" * bool(own["never_chosen"].min() < seeds)
            ignoring[names + mostly].append(quoted(str(label)) if several else "The network")
    if len(ignoring) > 2:
        ignoring = defaultdict(list, {"some class": [x for own in ignoring.values() for x in own]})
    for names, labels in ignoring.items():
        verb = "choose" if labels[1:] else "chooses"
        sentences.append(f"{listed(labels, MOST_NAMED)} never {verb} {names}.")
    return " ".join(sentences)


def _scope(findings: Findings) -> str:
    """What the answer holds for."""
    plan = findings.plan
    if (len(plan.variants) == 1 and not plan.tunes_each_seed) or not findings.ranking:
        return ""
    recipes = [run.recipe for run in plan.runs()]
    rates = sorted({recipe.lr for recipe in recipes})
    how = "at fixed rates"
    if plan.tunes_each_rate:
        how = "each at its own rate"
    elif plan.search and plan.search.once:
        how = "as tuned once"
    elif len(rates) <= MOST_NAMED:
        how = f"at lr {listed(list(map(rounded, rates)), joint='or')}"
    budgets = {
        "epoch": {r.epochs for r in recipes if not r.presentations},
        "presentation": {r.presentations for r in recipes if r.presentations},
    }
    spans = [
        f"{min(own):,} to " * (len(own) > 1) + counted(max(own), unit)
        for unit, own in budgets.items()
        if own
    ]
    best = all(recipe.keep_epoch == "best" for recipe in recipes)
    when = "at the best point in" if best else "after"
    when += f" {listed(spans, joint='or')}"
    if len(plan.variants) == 1:
        return f"Each seed was tuned for itself, and is measured {when}."
    return f"This compares the variants {how}, {when}."


def _finding(findings: Findings) -> str:
    plan, tables = findings.plan, findings.tables
    rows = deciding_rows(plan, tables)
    if not tables.summary["n"].any():
        crashed = tables.summary["failed"].sum()
        return f"There is no answer{'' if crashed else ' yet'}: no run has finished."
    if not tables.learned:
        return f"Nothing was learned: every run {_fate(findings)}."
    if len(plan.variants) == 1:
        return _alone(findings)
    if unlike := findings.metric.unlike(variant.recipe for variant in plan.variants):
        why = f"losses do not compare between variants that differ in {listed(unlike)}"
        if not (rows := with_verdicts(tables.comparisons)):
            return f"There is no verdict: {why}. Compare test_error instead."
        return f"{_comparisons(findings, rows)} Any other comparison has no verdict: {why}."
    if (dead := tables.never_learned) and with_verdicts(tables.comparisons):
        names = listed(list(map(findings.named, dead)), MOST_NAMED)
        rest = _comparisons(findings, rows) if rows else f"Of all variants, {_lowest(findings)}."
        why = "The cause may be the training settings and not the design."
        return f"{rest} {names} learned on no seed. {why}"
    if not rows:
        return _unjudged(findings)

    kind = getattr(rows[0], "kind", "comparison")
    if plan.design == "attribute" and kind != "comparison":
        clauses = _clauses(findings, rows, _Voice("change", _OF_CHANGES))
        if kind == "share":
            shares = f" Averaged over every order of making them, {clauses}."
            return _total(findings, "change") + shares * (len(rows) > 1)
        return (
            f"Averaged over the grid and over every order of making the changes, {clauses}. "
            f"{_interactions(findings)}"
        )
    if plan.design == "ladder" and findings.baseline is None and len(tables.totals) == 1:
        clauses = _clauses(findings, rows, _Voice("step", _OF_CHANGES))
        return f"{_total(findings, 'step')} Step by step, {clauses}.".strip()
    return _factorial(findings, rows) if kind == "main" else _comparisons(findings, rows)


def _under_probes(findings: Findings) -> str:
    table = findings.tables.probes
    rows = with_verdicts(table)
    places = defaultdict(list)
    for row in rows:
        if row.verdict in ("better", "worse"):
            places[row.variant, row.verdict].append(quoted(row.probe))
    clauses = [
        f"{quoted(label)} is {verdict} on {listed(probes, MOST_NAMED)}"
        for (label, verdict), probes in places.items()
    ]
    if len(clauses) > MOST_NAMED + 1:
        clauses = [f"{sum(map(len, places.values()))} of {len(rows)} differences are clear"]
    text = "; ".join(clauses) or "no difference is clear"
    return f"Under the probes, {text}." if rows else ""


def _name(findings: Findings, row: Any) -> str:
    return quoted(row.effect) if hasattr(row, "effect") else findings.named(row.variant)


def _level(findings: Findings, label: str) -> str:
    row = findings.summary[label]
    return "at least " * bool(row.missed_target) + findings.scale.value(row.mean)


def _fate(findings: Findings) -> str:
    summary = findings.tables.summary
    fates = {"diverged": summary["diverged"].any(), "stayed at chance": summary["at_chance"].any()}
    return " or ".join(fate for fate, met in fates.items() if met)


def _alone(findings: Findings) -> str:
    scale = findings.scale
    (variant,) = findings.plan.variants
    row = findings.summary[variant.label]
    net = net_name(variant.preset, variant.recipe)
    text = f"For {net}, {scale.noun} came to {_level(findings, variant.label)}"
    if row.n == 1:
        text += " on one seed, which gives no interval"
    else:
        interval = f" (95% interval {scale.span(row.ci_low, row.ci_high)})" * isfinite(row.ci_high)
        text += f"{interval}, as a mean over {row.n} seeds"
    if trouble := findings.trouble(variant.label):
        text += f"; {trouble}"
    if variant.tuned:
        chosen = listed(list(map("=".join, findings.chosen[variant.label].items())))
        trials = counted(len(findings.tables.trials), "trial")
        return f"A search of {trials} on validation data chose {chosen}. {text}."
    return f"{text}."


def _unjudged(findings: Findings) -> str:
    why = (
        "With one seed there is no interval and no verdict."
        if len(findings.plan.seeds) == 1
        else "There is no verdict yet, as no comparison has two finished seeds."
    )
    return why if findings.plan.repeats else f"{why} {_lowest(findings)}."


def _lowest(findings: Findings) -> str:
    if repeats := findings.plan.repeats:
        return f"the means are compared only within one {listed(repeats)}"
    scale, best = findings.scale, findings.ranking[0]
    least = findings.summary[best].mean
    tied = [label for label in findings.ranking if findings.summary[label].mean - least < 1e-9]
    names = listed([quoted(label) for label in tied or [best]], MOST_NAMED)
    verb = "share" if len(tied) > 1 else "has"
    noun = scale.noun.removeprefix("the ")
    return f"{names} {verb} the lowest mean {noun}, {_level(findings, best)}"


def _total(findings: Findings, noun: str) -> str:
    """What all the changes do together."""
    rows = with_verdicts(findings.tables.totals)
    if not rows:
        return ""
    (row,), scale = rows, findings.scale
    count = len(findings.variants[row.variant].changes) - len(
        findings.variants[row.baseline].changes
    )
    subject, s = (f"Together, the {count} {noun}s", "") if count > 1 else (quoted(row.variant), "s")
    start, end = (_level(findings, label) for label in (row.baseline, row.variant))
    if row.verdict == "identical":
        return f"{subject} leave{s} the recipe as it was, with {scale.noun} at {start}."
    if row.verdict in ("better", "worse"):
        verb = "lower" if row.verdict == "better" else "raise"
        size = _size(findings, row)
        return f"{subject} {verb}{s} {scale.noun} from {start} to {end}{size and ','}{size}."
    ending = f"within {_margin(findings)}" if row.verdict == "equivalent" else "inconclusive"
    return (
        f"{subject} take{s} {scale.noun} from {start} to {end}, a difference that is "
        f"{ending}{_interval(findings, row.wide_low, row.wide_high, '+')}."
    )


def _factorial(findings: Findings, main: Sequence[Any]) -> str:
    scale = findings.scale
    if all(row.verdict == "inconclusive" for row in main):
        first = (
            f"Averaged over the rest of the grid, no setting has a clear effect on {scale.noun}: "
            f"the result is inconclusive{_bounds(findings, main, subject='no change is')}."
        )
    else:
        voice = _Voice("setting", _OF_VARIANTS)
        clauses = _clauses(findings, main, voice, than=True)
        first = f"On {scale.noun}, averaged over the rest of the grid, {clauses}."
    return f"{first} {_interactions(findings)}"


def _interactions(findings: Findings) -> str:
    rows = with_verdicts(findings.effects("interaction"))
    clear = [row for row in rows if row.verdict in ("better", "worse")]
    lowest = _lowest(findings)
    if not clear:
        return f"No interaction is clear, and {lowest}." if rows else f"Of all variants, {lowest}."
    largest = max(clear, key=lambda row: abs(row.difference))
    which = "The interaction" if len(clear) == 1 else f"{len(clear)} interactions, led by"
    verb = " is" if len(clear) == 1 else ", are"
    return f"{which} {quoted(largest.effect)}{verb} clear, so averages do not tell all; {lowest}."


def _comparisons(findings: Findings, rows: Sequence[Any]) -> str:
    scale, baseline = findings.scale, findings.baseline
    unsure = [row for row in rows if row.verdict == "inconclusive"]
    settled = [row for row in rows if row.verdict != "inconclusive"]
    name = partial(_name, findings)
    reference = f"its baseline in {scale.noun}"
    if baseline is not None:
        level = scale.whose.format(_level(findings, baseline))
        reference = f"{findings.named(baseline)}, {level}"

    if not settled:
        top = max(unsure, key=_magnitude)
        subject = f"{name(top)} cannot" if len(rows) == 1 else "no variant can"
        first = f"The result is inconclusive: {subject} be told apart from {reference}."
        if not isfinite(top.wide_high - top.wide_low):
            return first
        which = "difference" if len(rows) == 1 else f"largest difference, that of {name(top)},"
        why = _bounds(findings, rows, ", and" if rows[1:] else ", so")
        if top.p < ALPHA:
            why = f", which could be luck among {len(rows):,} comparisons"
        elif top.wide_low == top.wide_high != 0:
            why = f", which could be luck with {top.n} seeds"
        return (
            f"{first} The {which} is {scale.amount(top.difference, '+')}"
            f"{_interval(findings, top.wide_low, top.wide_high, '+')}"
            f"{why}."
        )

    voice = _Voice("variant", _OF_VARIANTS)
    clauses = _clauses(findings, settled, voice, than=baseline is None)
    opening = f"Against {reference}" if baseline else f"Comparing each variant with {reference}"
    if not unsure:
        return f"{opening}, {clauses}."
    last = _clauses(findings, unsure, _Voice("other variant", _OF_VARIANTS))
    return f"{opening}, {clauses}. {last}."


def _clauses(findings: Findings, rows: Sequence[Any], voice: _Voice, than: bool = False) -> str:
    """A clause for each verdict among `rows`. With `than`, a winner or loser names its baseline."""
    name = partial(_name, findings)
    decided = sum(row.verdict in ("better", "worse") for row in rows)
    clauses = []
    for verdict, verbs in voice.verbs.items():
        group = [row for row in rows if row.verdict == verdict]
        one, several = (verb.format(margin=_margin(findings)) for verb in verbs)
        many = f"{len(group):,} {voice.noun}s {several}"
        if group and verdict in ("better", "worse"):
            group.sort(key=_magnitude, reverse=True)
            sizes = [f" than {quoted(row.baseline)}" * than + _size(findings, row) for row in group]
            if len(group) == 1 or (len(group) == 2 and decided <= MOST_NAMED):
                second = [f" and {name(row)}{f' {one}' * than}{sizes[1]}" for row in group[1:]]
                clauses.append(f"{name(group[0])} {one}{sizes[0]}{''.join(second)}")
            elif len(group) <= MOST_NAMED and not than and sizes[0]:
                names = listed([name(row) for row in group])
                clauses.append(f"{names} {several}, above all {name(group[0])},{sizes[0]}")
            else:
                lead = f", which {one}" if than else ","
                clauses.append(f"{many}, above all {name(group[0])}{sizes[0] and lead}{sizes[0]}")
        elif len(group) > MOST_NAMED:
            clauses.append(many)
        elif group:
            names = listed([name(row) for row in group])
            clauses.append(f"{names} {one if len(group) == 1 else several}")
        if group and verdict == "inconclusive":
            clauses[-1] += _bounds(findings, group)
    return "; ".join(clauses)


def _size(findings: Findings, row: Any) -> str:
    """ " by 0.42 points (95% interval 0.20 to 0.64)", in the verdict's direction."""
    if not isfinite(row.difference):
        return ""
    size = findings.scale.amount(abs(row.difference))
    if not isfinite(row.wide_high - row.wide_low):
        least = abs(row.wide_low if isfinite(row.wide_low) else row.wide_high)
        return f" by {size} or more (95% interval from {findings.scale.number(least)})"
    return f" by {size}{_interval(findings, *sorted(map(abs, (row.wide_low, row.wide_high))))}"


def _magnitude(row: Any) -> float:
    return abs(row.difference) if isfinite(row.difference) else -1


def _interval(findings: Findings, low: float, high: float, sign: str = "") -> str:
    if low == high:
        return " on every seed"
    return f" (95% interval {findings.scale.span(low, high, sign)})" * isfinite(high - low)


def _margin(findings: Findings) -> str:
    return findings.scale.with_unit(f"{findings.plan.margin:,g}")


def _bounds(
    findings: Findings, rows: Sequence[Any], joint: str = ", but", subject: str = ""
) -> str:
    """What inconclusive rows still rule out."""
    if not all(row.wide_high < findings.metric.bounds[1] for row in rows):
        return ""
    most = max(row.wide_high for row in rows)
    subject = subject or {1: "it is not", 2: "neither is"}.get(len(rows), "none is")
    return f"{joint} {subject} worse" + f" by more than {findings.scale.amount(most)}" * (most > 0)
