"""What to do with a study's answer: the variant to use, and what would settle the rest."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import isfinite, isnan
from typing import Any, NamedTuple

from lenet_bench.analysis.contrasts import cell_levels
from lenet_bench.analysis.differences import CENSORED, UNPAIRED
from lenet_bench.reports.study.findings import MOST_NAMED, Findings, judged, listed, quoted
from lenet_bench.reports.study.scale import Scale
from lenet_bench.studies.plan import Variant
from lenet_bench.studies.values import label_of

_MNIST_5K_TRAINING = 4000
_MANY_SEEDS = 160
"""Past this, more images come first."""


class Advice(NamedTuple):
    text: str
    command: str = ""
    """The next step, if a command takes it."""


def advice(findings: Findings) -> Advice:
    plan, summary = findings.plan, findings.tables.summary
    if summary["missing"].any():
        return Advice("The study is unfinished, so this may change. Finish it:", _with(findings))
    if len(plan.variants) == 1 or not findings.learned:
        return Advice("")
    if len(plan.seeds) == 1:
        return Advice("A verdict needs more seeds:", _with(findings, "--seeds auto"))
    step = _next_step(findings)
    return Advice(f"{_pick(findings)} {step.text}".strip(), step.command)


def rules_out(findings: Findings, row: Any, scale: Scale | None = None) -> str:
    """Such as "not worse by more than 0.13", for an inconclusive row."""
    if row.verdict != "inconclusive" or isnan(row.wide_high):
        return ""
    scale = scale or findings.scale
    if getattr(row, "kind", "") == "interaction":  # it has no better or worse side
        return f"at most {scale.number(max(row.wide_high, -row.wide_low))} either way"
    size = scale.number(row.wide_high)
    return "not worse" + f" by more than {size}" * (row.wide_high > 0)


def _pick(findings: Findings) -> str:
    """Nothing where the variants' values do not compare."""
    plan, rows = findings.plan, judged(findings.tables.comparisons)
    unlike = findings.metric.unlike(variant.recipe for variant in plan.variants)
    if not rows or unlike or any(UNPAIRED in row.note for row in rows):
        return ""
    groups = defaultdict(list)
    for variant in plan.variants:
        root = variant
        while root.baseline is not None:
            root = findings.variants[root.baseline]
        groups[root].append(variant)
    winners = {root: _winners(findings, root, group) for root, group in groups.items()}
    keeping = " for now" * any(row.verdict == "inconclusive" for row in findings.basis)
    if len(winners) > 1:
        picks = {root: best[0] for root, best in winners.items()}
        return _pick_by_cell(findings, picks, keeping)

    ((root, (best, *others)),) = winners.items()
    name = _recipe_of(findings, best)
    text = f"Keep {name}{keeping}" if best is root else f"Use {name}"
    if rivals := len([other for other in others if other is not root]) * (best is not root):
        text += f", the lowest of {rivals + 1} winners that were not tested against each other"
    pairs = ({row.variant, row.baseline} for row in rows if row.verdict == "equivalent")
    alike = [label for pair in pairs if best.label in pair for label in pair - {best.label}]
    if alike:
        names = [_recipe_of(findings, findings.variants[label]) for label in alike]
        verb = "is" if len(alike) == 1 else "are"
        text += f", or use {listed(names, MOST_NAMED, 'or')}, which {verb} equivalent"
    return f"{text}."


def _winners(findings: Findings, root: Variant, group: Sequence[Variant]) -> list[Variant]:
    """The baseline and what has beaten it, the lowest mean first."""
    steps = {row.variant: row for row in judged(findings.tables.comparisons)}
    better = {label for label in steps if _gains(steps, label)}
    totals = judged(findings.tables.totals)
    better |= {r.variant for r in totals if (r.verdict, r.baseline) == ("better", root.label)}
    # An effect can be clear where no single comparison is: add the variant with all that help.
    helping = {r.effect for r in findings.basis if r.verdict == "better" and hasattr(r, "effect")}
    given = set(cell_levels(root))
    composed = (v for v in group if {*v.changes, *cell_levels(v)} - given <= helping)
    fullest = min(
        composed if helping else [root],
        key=lambda v: (-len({*v.changes, *cell_levels(v)} - given), _rank(findings, v)),
    )
    candidates = [v for v in group if v is root or v is fullest or v.label in better]
    return sorted(candidates, key=lambda v: (_rank(findings, v), v is not root))


def _gains(steps: Mapping[str, Any], label: str) -> bool:
    """Whether it beats its baseline, and surely makes up for any rung below that was worse."""
    path = [steps[label]]
    while path[-1].baseline in steps:
        path.append(steps[path[-1].baseline])
    setback = any(row.verdict == "worse" for row in path)
    return path[0].verdict == "better" and (not setback or sum(r.wide_high for r in path) < 0)


def _rank(findings: Findings, variant: Variant) -> tuple[bool, int, float]:
    """A miss makes a mean only a lower bound, so misses count first."""
    row = findings.summary[variant.label]
    return not row.n, row.missed_target, row.mean


def _recipe_of(findings: Findings, variant: Variant) -> str:
    steps = findings.plan.design == "ladder" and len(variant.changes) > 1
    return "the steps up to " * steps + findings.named(variant.label)


def _pick_by_cell(findings: Findings, picks: Mapping[Variant, Variant], keeping: str) -> str:
    cells = defaultdict(list)
    for root, best in picks.items():
        own = {axis: value for axis, value in best.cell.items() if axis != "dataset"}
        cell = best.cell if best.arm else {"dataset": best.cell["dataset"]}
        steps = "the steps up to " * (findings.plan.design == "ladder" and len(best.changes) > 1)
        choice = f"{'keep' if best is root else 'use'} {steps}{quoted(best.arm or label_of(own))}"
        cells[choice + keeping * (best is root)].append(quoted(label_of(cell)))
    if len(cells) > MOST_NAMED:
        return "What to use differs across the grid."
    text = "; ".join(
        f"{choice} {f'with {listed(where, MOST_NAMED)}' if len(cells) > 1 else 'throughout'}"
        for choice, where in cells.items()
    )
    return f"{text[0].upper()}{text[1:]}."


def _next_step(findings: Findings) -> Advice:
    plan, tables = findings.plan, findings.tables
    rows = [row for row in findings.basis if row.verdict == "inconclusive"]
    if not rows:
        doubt = tables.summary["failed"].any() or tables.probes["verdict"].eq("inconclusive").any()
        return Advice("" if doubt else "Nothing is left undecided.")
    sentences = list(_obstacles(findings, rows))
    seeds = max((int(row.seeds_needed) for row in rows if isfinite(row.seeds_needed)), default=0)
    if not seeds and (singly := tables.comparisons["seeds_needed"].max()) > 0:
        seeds = int(singly)  # the rows were effects, which average over these
        sentences.append(f"About {seeds} seeds would settle single variants against the baseline.")
    flags = [f"--seeds {seeds}"] * bool(seeds)
    limited = any(isfinite(row.supported_margin) and isnan(row.seeds_needed) for row in rows)
    on_test = findings.metric.part == "test"
    if on_test and plan.test_images != "all" and plan.unused_images:
        sentences.append(f"{plan.unused_images:,} unused images can be judged with no training.")
        flags = [*(["--seeds auto"] if seeds > _MANY_SEEDS else flags), "--test-images all"]
    elif on_test and limited and {v.recipe.dataset for v in plan.variants} == {"mnist-5k"}:
        sentences.append("Full MNIST leaves far more images to judge on.")
        flags = ["--set dataset=mnist", "--seeds auto", "--test-images all"]
        if not any(variant.recipe.train_size for variant in plan.variants):
            flags.insert(1, f"--set train_size={_MNIST_5K_TRAINING}")
    if not flags:
        return Advice(" ".join(sentences))
    return Advice(f"{' '.join(sentences)} Next:", _with(findings, *flags))


def _obstacles(findings: Findings, rows: Sequence[Any]) -> Iterator[str]:
    """A sentence for each reason that rows are undecided."""
    reasons = defaultdict(list)
    for row in rows:
        known = ("seeds", row.seeds_needed), ("images", row.supported_margin)
        rest = "target" if CENSORED in row.note else "noise"
        reasons[next((reason for reason, x in known if isfinite(x)), rest)].append(row)
    for reason, group in reasons.items():
        names = [quoted(getattr(row, "effect", None) or row.variant) for row in group]
        names = list(dict.fromkeys(names))
        verb, them = ("is", "it") if len(names) == 1 else ("are", "them")
        if reason == "seeds":
            why = f"about {max(row.seeds_needed for row in group):.0f} seeds would settle {them}"
        elif reason == "images":
            margin = findings.scale.amount(max(row.supported_margin for row in group))
            why = (
                f"the {min(row.images for row in group):,.0f} images are the limit, and with any "
                f"number of seeds support only a margin of about {margin}"
            )
        elif reason == "target":
            why = "too many runs missed the target, so train for longer or set an easier one"
        else:
            why = f"even hundreds of seeds may not settle {them}"
            why += ", as the study sets no margin" * (not findings.plan.margin)
        yield f"{listed(names, MOST_NAMED)} {verb} undecided: {why}."


def _with(findings: Findings, *flags: str) -> str:
    """The study's command with these flags, in place of those that say otherwise."""
    words = shlex.split(findings.command)
    for flag, value in map(str.split, flags):
        setting = "".join(value.partition("=")[:2]) if flag == "--set" else ""
        for i in reversed(range(len(words) - 1)):
            if words[i] == flag and words[i + 1].startswith(setting):
                del words[i : i + 2]
        words += [flag, value]
    return shlex.join(words) if findings.command else ""
