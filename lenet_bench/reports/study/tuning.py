"""How a study was tuned and what that chose, for its page and for a paper."""

from collections.abc import Callable, Iterator
from typing import Any

from lenet_bench.notices import counted
from lenet_bench.reports.document import Block, Column, table_of
from lenet_bench.reports.study.findings import Findings, listed, named
from lenet_bench.studies.plan import FIRST_ROUND, Range, Search
from lenet_bench.studies.trials import FINALISTS
from lenet_bench.studies.values import show
from lenet_bench.studies.walk import PILOTS, Pilot, Walk

MOST_LISTED = 12


def held_out_share(findings: Findings, write: Callable[[float], str] = show) -> str:
    """The share of the training images by which trials were judged, as in "0.2"."""
    recipes = (trial.run.recipe for trial in findings.trials)
    shares = {write(r.seed_validation or r.validation): None for r in recipes}
    return listed(list(shares), joint="or")


def tuning_sentences(findings: Findings, optuna: str = "Optuna") -> Iterator[str]:
    """What was tuned and how, and what was not."""
    plan = findings.plan
    if not findings.trials:
        yield "Nothing was tuned within this study, not even the learning rate."
        return
    yield from _search(findings, plan.search, optuna) if plan.search else _walks(findings)
    if plan.cross_validates:
        yield "Each fold was tuned for itself, on its own training images."
    if not plan.tunes_each_seed:
        yield "The intervals do not allow for the luck of the search." * (len(plan.variants) > 1)
    elif findings.metric.part == "validation":
        yield "The results are measured on other images than those used for tuning."
    untuned = [label for label in findings.variants if not findings.chosen[label]]
    if 0 < len(untuned) < len(plan.variants):
        yield f"No setting that has an effect was chosen for {named(untuned, MOST_LISTED)}."
    rate = plan.search and "lr" not in plan.search.settings
    yield f"No other setting was tuned{', not even the learning rate' * bool(rate)}."


def tuning_blocks(findings: Findings) -> Iterator[Block]:
    plan, trials = findings.plan, findings.tables.trials
    if not trials["best"].any() and (plan.tunes_each_seed or trials.empty):
        return
    yield " ".join(filter(None, tuning_sentences(findings)))
    labels = list(findings.variants)
    columns: list[Column] = [("Variant", "text", labels)]
    for name in plan.search.settings if plan.search else ["lr"]:
        columns.append((name, "number", [own.get(name, "") for own in findings.chosen.values()]))
    best = trials[trials["best"]].groupby("variant")
    headings = {"validation_error": "Validation error (%)", "runoff_error": "Run-off mean (%)"}
    for column, heading in headings.items():
        means = best[column].mean().dropna()
        columns.append(
            (heading, "number", [f"{means[x]:.2f}" if x in means else "" for x in labels])
        )
    outcomes = trials["state"].mask(trials["at_chance"], "at chance")
    counts = outcomes.groupby(trials["variant"]).value_counts()
    for outcome in ("complete", "pruned", "at chance", "diverged", "failed"):
        cells = [str(counts.get((label, outcome), "")) for label in labels]
        columns.append((outcome.capitalize(), "number", cells))
    caption = "Each variant's winning trial, and how its trials ended."
    if plan.tunes_each_seed:
        caption = (
            "What each variant's seeds chose, as the median and the range, and how its trials "
            "ended. The validation error is the mean of the kept runs, and flatters them."
        )
    yield table_of(columns, caption, ["trials.csv", *["importances.csv"] * bool(plan.search)])


def _walks(findings: Findings) -> Iterator[str]:
    yield (
        f"The learning rate was tuned for each seed{' of each variant' * _several(findings)}. "
        f"A seed held out its own {_share(findings)}. It was trained at three rates a factor of "
        f"{Walk.stride} apart, shifted at random for each seed. While the best was the highest or "
        f"the lowest, the next rate beyond it was tried, up to {Walk.reach - 1} more to either "
        f"side. {_kept(findings)} The middle rate came from {PILOTS} pilot seeds, which were tuned "
        f"in steps of a factor of {Pilot.stride} and are not in the results."
    )
    if len(findings.plan.seeds) > FIRST_ROUND:
        yield f"After {FIRST_ROUND} seeds, it came from the median of the earlier seeds' rates."


def _search(findings: Findings, search: Search, optuna: str) -> Iterator[str]:
    spaces = {
        ", ".join(f"{name} {_span(values)}" for name, values in variant.space.items()): None
        for variant in findings.plan.variants
    }
    sampler = {"tpe": "TPE", "random": "random sampling"}[search.sampler]
    subject = "each variant" if _several(findings) else "the network"
    yield (
        f"{'A single search for' if search.once else 'A search for each seed of'} {subject} made "
        f"{counted(search.trials, 'trial')} by {sampler} in {optuna}, with "
        f"{search.pruner.replace('none', 'no')} pruning, over "
        f"{', or for other variants '.join(spaces)}."
    )
    if not search.once:
        yield f"A seed had points of its own, and held out its own {_share(findings)}."
        yield _kept(findings)
        return
    yield f"Trials were judged on a held-out {_share(findings)}, and never saw the test set."
    if search.runoff:
        yield (
            f"Where the best trials were within noise, up to {FINALISTS} of them were trained on "
            f"{counted(search.runoff, 'further seed')}, and the lowest mean won."
        )
    yield "The winner was trained again from other seeds."


def _several(findings: Findings) -> bool:
    return len(findings.variants) > 1


def _share(findings: Findings) -> str:
    grouped = any(variant.recipe.group_by != "none" for variant in findings.plan.variants)
    whole = ", rounded to whole groups" * grouped
    percent = held_out_share(findings, lambda share: f"{100 * share:.3g}%")
    return f"{percent} of the training images{whole}"


def _kept(findings: Findings) -> str:
    noun = findings.scale.noun.removesuffix(" on all images").removeprefix("the ")
    noun = noun.removeprefix("test ").removeprefix("validation ")
    return (
        f"The seed's result is the run that did best on its held-out images, by {noun}. That run "
        "was not trained again, and the test set had no part in the choice."
    )


def _span(values: Range | tuple[Any, ...]) -> str:
    if isinstance(values, Range):
        return f"from {show(values.low)} to {show(values.high)}" + " (log scale)" * values.log
    return f"in {show(values)}"
