"""The pick and the next step, in words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import isnan
from typing import Any, NamedTuple

from lenet_bench.analysis.differences import UNLIKE
from lenet_bench.analysis.next_step import Obstacle, obstacles, seeds_wanted
from lenet_bench.analysis.picks import Pick, picks
from lenet_bench.reports.study.findings import MOST_NAMED, Findings, listed, quoted
from lenet_bench.reports.study.scale import Scale
from lenet_bench.studies.command import Command
from lenet_bench.studies.plan import Variant
from lenet_bench.studies.values import label_of


class Advice(NamedTuple):
    text: str
    command: Command | None = None
    """The next step, if a command takes it."""


def advice(findings: Findings, command: Command) -> Advice:
    """`command` runs the study as it is."""
    plan, tables, change = findings.plan, findings.tables, findings.next_step
    step = command.with_change(change, plan) if change else None
    if tables.summary["missing"].any():
        return Advice("The study is unfinished, so this may change. Finish it:", step)
    if len(plan.variants) == 1 or not tables.learned:
        return Advice("Another rate may do better. Tune it:" if step else "", step)
    if len(plan.seeds) == 1:
        return Advice("A verdict needs more seeds" + (":" if step else "."), step)
    return Advice(" ".join([*_pick(findings), *_what_is_left(findings)]), step)


def rules_out(findings: Findings, row: Any, scale: Scale | None = None) -> str:
    """Such as "not worse by more than 0.13", for an inconclusive row."""
    if row.verdict != "inconclusive" or isnan(row.wide_high):
        return ""
    scale = scale or findings.scale
    if getattr(row, "kind", "") == "interaction":  # it has no better or worse side
        return f"at most {scale.number(max(row.wide_high, -row.wide_low))} either way"
    size = scale.number(row.wide_high)
    return "not worse" + f" by more than {size}" * (row.wide_high > 0)


def _pick(findings: Findings) -> Iterator[str]:
    plan = findings.plan
    chosen = picks(plan, findings.tables)
    doubts = obstacles(plan, findings.tables) or findings.tables.never_learned
    for_now = " for now" if doubts or _needs_tuning(findings) else ""
    if not chosen:
        return
    if sum(variant.baseline is None for variant in plan.variants) > 1:
        yield _pick_by_cell(findings, chosen, for_now)
        return

    def name(variant: Variant) -> str:
        return _steps(findings, variant) + findings.named(variant.label)

    (pick,) = chosen
    text = f"Keep {name(pick.variant)}{for_now}" if pick.keeps else f"Use {name(pick.variant)}"
    if pick.equivalent:
        names = listed(list(map(name, pick.equivalent)), MOST_NAMED, "or")
        text += f", or use {names}, which {_is(pick.equivalent)} equivalent"
    yield f"{text}."
    if pick.despite:
        harmful = listed(list(map(quoted, pick.despite)))
        yield f"It beats the baseline, although on average {harmful} {_is(pick.despite)} worse."
    if pick.untested:
        rivals = listed([quoted(variant.label) for variant in pick.untested], MOST_NAMED)
        yield f"It was not tested against {rivals}, which also beat the baseline."


def _pick_by_cell(findings: Findings, chosen: Sequence[Pick], for_now: str) -> str:
    cells, repeats = defaultdict(list), findings.plan.repeats
    for pick in chosen:
        best = pick.variant
        own = {axis: value for axis, value in best.cell.items() if axis not in repeats}
        cell = {axis: value for axis, value in best.cell.items() if best.arm or axis in repeats}
        name = _steps(findings, best) + quoted(best.arm or label_of(own))
        cells[f"keep {name}{for_now}" if pick.keeps else f"use {name}"].append(label_of(cell))
    if len(cells) > MOST_NAMED:
        return "What to use differs across the grid."
    if len(cells) == 1 and len(chosen) == sum(v.baseline is None for v in findings.plan.variants):
        text = f"{next(iter(cells)).removesuffix(for_now)} throughout" + for_now * chosen[0].keeps
    else:
        places = {choice: listed(list(map(quoted, x)), MOST_NAMED) for choice, x in cells.items()}
        text = "; ".join(f"{choice} with {where}" for choice, where in places.items())
    return f"{text[0].upper()}{text[1:]}."


def _steps(findings: Findings, variant: Variant) -> str:
    piled = findings.plan.design == "ladder" and len(variant.changes) > 1
    return "the steps up to " if piled else ""


def _what_is_left(findings: Findings) -> Iterator[str]:
    plan, tables, change = findings.plan, findings.tables, findings.next_step
    lacking = obstacles(plan, tables)
    if _needs_tuning(findings):
        yield from (_undecided(findings, obstacle, rows) for obstacle, rows in lacking.items())
        what = "The rate was not tuned, and it"
        if plan.search and plan.search.once:
            what = "The luck of one search"
        yield f"{what} can make or hide a difference. Next, tune every seed's rate:"
        return
    if not lacking:
        unjudged = any(UNLIKE in note for note in tables.comparisons["note"])
        open_probes = tables.probes["verdict"].eq("inconclusive").any()
        doubts = unjudged or open_probes or tables.summary["failed"].any() or tables.never_learned
        if plan.tunes_each_rate and not doubts:
            yield "Nothing is left undecided."
        return
    for obstacle, rows in lacking.items():
        yield _undecided(findings, obstacle, rows)
    if "seeds" not in lacking and (seeds := seeds_wanted(list(tables.comparisons.itertuples()))):
        yield f"About {seeds} seeds would settle single variants against the baseline."
    if change and change.settings:
        yield "Full MNIST leaves far more images to judge on."
    elif change and change.test_images and plan.foldable:
        yield f"Cross-validation judges all {plan.foldable:,} images, for five times the training."
    elif change and change.test_images:
        yield f"{plan.unused_images:,} unused images can be judged with no training."
    if change:
        yield "Next:"


def _needs_tuning(findings: Findings) -> bool:
    return bool(findings.next_step and findings.next_step.tune)


def _undecided(findings: Findings, obstacle: Obstacle, rows: Sequence[Any]) -> str:
    names = list(dict.fromkeys(quoted(getattr(row, "effect", None) or row.variant) for row in rows))
    them = "it" if len(names) == 1 else "them"
    match obstacle:
        case "seeds":
            why = f"about {seeds_wanted(rows)} seeds would settle {them}"
        case "images":
            images = f"{min(row.images for row in rows):,.0f} images"
            if (groups := findings.tables.summary["groups"].min()) > 0:
                images += f" in {groups:,.0f} groups"
            why = f"{images} are too few to settle {them}, and more seeds will not help"
        case "target":
            why = "too many runs missed the target, so train for longer or set an easier one"
        case "noise":
            why = f"even hundreds of seeds may not settle {them}"
            why += "" if findings.plan.margin else ", as the study sets no margin"
    return f"{listed(names, MOST_NAMED)} {_is(names)} undecided: {why}."


def _is(subjects: Sequence[Any]) -> str:
    return "is" if len(subjects) == 1 else "are"
