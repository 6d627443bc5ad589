"""What follows the answer: the pick, how sure it is, and the next step with its cost."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lenet_bench.analysis.next_step import Obstacle, obstacles, runs_needed, seeds_wanted
from lenet_bench.notices import counted
from lenet_bench.reports.study.findings import MOST_NAMED, Findings, listed, named, quoted, rounded
from lenet_bench.reports.study.probes import under_probes
from lenet_bench.studies.command import Command
from lenet_bench.studies.plan import Variant
from lenet_bench.studies.values import label_of


class Advice(NamedTuple):
    points: dict[str, str]
    """Paragraphs, by heading. The next step, if there is one, is the last."""
    command: Command | None
    """It takes the next step."""


def advice(findings: Findings, command: Command) -> Advice:
    """`command` runs the study as it is."""
    points = {
        "What to use": _pick(findings),
        "Under the probes": under_probes(findings),
        "How sure": _doubts(findings),
        "Next step": _next_step(findings),
    }
    change = findings.next_step
    return Advice(
        {heading: text for heading, sentences in points.items() if (text := " ".join(sentences))},
        command.with_change(change, findings.plan) if change else None,
    )


def _pick(findings: Findings) -> Iterator[str]:
    plan, tables, change = findings.plan, findings.tables, findings.next_step
    if not findings.picks:
        return
    doubts = obstacles(plan, tables) or tables.never_learned or (change and change.tune)
    for_now = " for now" if doubts else ""
    if (baselines := sum(variant.baseline is None for variant in plan.variants)) > 1:
        yield _pick_by_cell(findings, for_now, baselines)
        return

    def name(variant: Variant) -> str:
        return _steps(findings, variant) + findings.flagged(variant.label)

    (pick,) = findings.picks
    if pick.keeps:
        yield f"Keep {name(pick.variant)}{for_now}, as nothing has clearly beaten it."
    else:
        yield f"Use {name(pick.variant)}."
    if pick.equivalent:
        names = listed(list(map(name, pick.equivalent)), MOST_NAMED, "or")
        yield f"You would do as well with {names}, to within {findings.margin}."
    baseline = quoted(pick.baseline.label)
    if pick.despite:
        yield f"It beats {baseline}, although on average it hurts to use {named(pick.despite)}."
    if pick.untested:
        rivals = listed(list(map(name, pick.untested)), MOST_NAMED)
        yield f"It was not tested against {rivals}, which also beat {baseline}."


def _pick_by_cell(findings: Findings, for_now: str, baselines: int) -> str:
    cells, repeats = defaultdict(list), findings.plan.repeats
    for pick in findings.picks:
        best = pick.variant
        own = {axis: value for axis, value in best.cell.items() if axis not in repeats}
        cell = {axis: value for axis, value in best.cell.items() if best.arm or axis in repeats}
        name = _steps(findings, best) + quoted(best.arm or label_of(own))
        cells[f"keep {name}{for_now}" if pick.keeps else f"use {name}"].append(label_of(cell))
    if len(cells) > MOST_NAMED:
        return "What to use differs across the grid."
    text = "; ".join(
        choice + (" throughout the grid" if len(places) == baselines else f" with {named(places)}")
        for choice, places in cells.items()
    )
    return f"{text[0].upper()}{text[1:]}."


def _steps(findings: Findings, variant: Variant) -> str:
    piled = findings.plan.design == "ladder" and len(variant.changes) > 1
    return "the steps up to " if piled else ""


def _doubts(findings: Findings) -> Iterator[str]:
    plan, tables, change = findings.plan, findings.tables, findings.next_step
    if tables.summary["missing"].any():
        yield "The study is unfinished, so this may change."
    if tables.summary["missing"].any() or not findings.ranking:
        return
    lacking, verdicts = obstacles(plan, tables), tables.comparisons["verdict"]
    clear, untuned = verdicts.isin(("better", "worse")).any(), change and change.tune
    if lacking or untuned or len(plan.seeds) == 1:
        yield "Part of the answer is still open." if clear else "Not sure yet."
    elif plan.tunes_each_rate and len(verdicts) and verdicts.notna().all():
        others = tables.probes, findings.shown_effects
        is_open = any(table["verdict"].eq("inconclusive").any() for table in others)
        if not (is_open or tables.summary["failed"].any() or tables.never_learned):
            yield "Nothing is left undecided."
    yield _scope(findings)
    if tables.never_learned:
        yield "Where nothing was learned, the training settings may be at fault, not the design."
    elif untuned:
        yield "Another learning rate could make or hide a difference."
    elif clear and plan.tunes_each_rate:
        luck = "In any one table, luck" if findings.factorial or plan.probes else "Luck"
        yield f"{luck} alone would show a clear difference in at most one study in 20."
    yield from (_undecided(findings, obstacle, rows) for obstacle, rows in lacking.items())
    seeds = seeds_wanted(list(tables.comparisons.itertuples()))
    if seeds and lacking and "seeds" not in lacking:
        yield f"About {seeds} seeds would settle some comparisons of single variants."


def _scope(findings: Findings) -> str:
    """What the answer holds for."""
    plan = findings.plan
    recipes = [run.recipe for run in plan.runs()]
    rates = sorted({recipe.lr for recipe in recipes})
    how = f"at a learning rate of {listed(list(map(rounded, rates)), MOST_NAMED, 'or')}"
    if plan.tunes_each_rate:
        how = "each at its own best learning rate"
    elif plan.search and plan.search.once:
        how = "at the settings that one search found"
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
    return (
        f"The study has {counted(len(plan.seeds), 'seed')} (random starts of training), {how}, "
        f"judged {'at the best point in' if best else 'after'} {listed(spans, joint='or')}."
    )


def _undecided(findings: Findings, obstacle: Obstacle, rows: Sequence[Any]) -> str:
    match obstacle:
        case "seeds":
            why = f"about {seeds_wanted(rows)} seeds would settle it"
        case "images":
            images = f"{min(row.images for row in rows):,.0f} {findings.metric.part} images"
            if (groups := findings.tables.summary["groups"].min()) > 0:
                images += f" in {groups:,.0f} groups"
            why = f"{images} are too few to settle it, and more seeds will not help"
        case "target":
            why = "too many runs missed the target, so train for longer or set an easier one"
        case "noise":
            why = "even hundreds of seeds may not settle it"
            why += "" if findings.plan.margin else ", as the study sets no margin"
    names = named(dict.fromkeys(getattr(row, "effect", None) or row.variant for row in rows))
    return f"For {names} the result is inconclusive: {why}."


def _next_step(findings: Findings) -> Iterator[str]:
    plan, change = findings.plan, findings.next_step
    if change is None:
        return
    if change.tune:
        yield "Let every seed find its own best learning rate."
    elif change.settings:
        yield "Run the study on full MNIST, a 12 MB download with far more images to test on."
    elif change.test_images and plan.foldable:
        yield f"Test on all {plan.foldable:,} images, a fifth at a time (cross-validation)."
    elif change.test_images:
        yield f"Also test on the {plan.unused_images:,} images that training left unused."
    else:
        yield "Train more seeds." if change.seeds else "Finish the study."
    least, most = runs_needed(plan, findings.tables, change)
    if not most:
        yield "That needs no more training."
        return
    runs = f"about {_roughly(least)}" + f" to {_roughly(most)}" * (least < most)
    seconds = findings.tables.summary["train_seconds"].mean()
    each = f" of {_roughly(seconds)} s each" * bool(seconds > 0)
    until = ": seeds are added until more would not help" * (least < most)
    yield f"That takes {runs} more training runs{each}{until}."


def _roughly(number: float) -> str:
    return f"{float(f'{number:.2g}'):,g}"
