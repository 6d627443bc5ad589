"""What keeps a study's comparisons undecided, and the change that would settle them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, islice
from math import isfinite
from typing import Any, Literal

from lenet_bench.analysis.differences import CENSORED
from lenet_bench.analysis.picks import deciding_rows
from lenet_bench.analysis.tables import Tables
from lenet_bench.data.dataset import FOLDS
from lenet_bench.data.published import EMBEDDED
from lenet_bench.studies.changes import EMBEDDED_TRAINING, Change
from lenet_bench.studies.keys import Study
from lenet_bench.studies.plan import FIRST_ROUND, Plan
from lenet_bench.studies.walk import PILOTS, Pilot, Walk

Obstacle = Literal["seeds", "images", "target", "noise"]

_MANY_SEEDS = 160
"""Past this, more images come first."""


def obstacles(plan: Plan, tables: Tables) -> dict[Obstacle, list[Any]]:
    """The undecided rows, by what they lack."""
    found: dict[Obstacle, list[Any]] = defaultdict(list)
    for row in deciding_rows(plan, tables):
        if row.verdict != "inconclusive":
            continue
        if isfinite(row.seeds_needed):
            found["seeds"].append(row)
        elif isfinite(row.supported_margin):
            found["images"].append(row)
        else:
            found["target" if CENSORED in row.note else "noise"].append(row)
    return dict(found)


def next_step(plan: Plan, tables: Tables) -> Change | None:
    """The most useful change that the planner accepts as asking the same question.

    For an unfinished study it is the empty change, which is to run it again.
    """
    if tables.summary["missing"].any():
        return Change()
    if len(plan.variants) == 1:
        return None
    return next((c for c in _candidates(plan, tables) if c.keeps_the_question(plan)), None)


def seeds_wanted(rows: Sequence[Any]) -> int:
    """The most seeds that any of these rows needs; 0 if seeds would settle none."""
    return max((int(row.seeds_needed) for row in rows if isfinite(row.seeds_needed)), default=0)


def runs_needed(plan: Plan, tables: Tables, change: Change) -> tuple[int, int]:
    """About how many more nets a next step trains: the fewest, and under `seeds: auto` the most."""
    search, anew = plan.search, change.tune or change.settings
    each_seed, beforehand = 1.0, 0.0
    if plan.walks or (change.tune and (not search or search.settings == ["lr"])):
        each_seed, beforehand = Walk.budget.usual, PILOTS * Pilot.budget.usual
    elif search and (change.tune or not search.once):
        each_seed = search.trials
    elif search:
        beforehand = search.trials
    done = 0 if anew else len(plan.folds) * (beforehand + each_seed * tables.summary["n"].mean())
    variants = len(plan.folds) * (FOLDS if change.test_images and plan.foldable else 1)

    seeds = change.seeds or ("auto" if plan.max_seeds else plan.seeds)
    if isinstance(seeds, str):
        cap = plan.resolved.get("max_seeds", Study.model_fields["max_seeds"].default)
        counts = [max(min(FIRST_ROUND, cap), 0 if anew else len(plan.seeds)), cap]
    else:
        counts = [seeds if isinstance(seeds, int) else len(seeds)]
    runs = [max(round(variants * (beforehand + each_seed * n) - done), 0) for n in counts]
    return min(runs), max(runs)


def _candidates(plan: Plan, tables: Tables) -> Iterator[Change]:
    """The best first."""
    enough = ("auto", _seeds(plan, FIRST_ROUND)) if len(plan.seeds) == 1 else (None,)
    if not plan.tunes_each_rate:
        yield from (Change(seeds, tune=True) for seeds in enough)
    if not tables.learned:
        return
    yield from (Change(seeds) for seeds in enough if seeds)
    lacking = obstacles(plan, tables)
    if not lacking:
        return
    # Effects that no seeds would settle average over comparisons that some might.
    wanted = seeds_wanted(lacking.get("seeds") or list(tables.comparisons.itertuples()))
    more = _seeds(plan, wanted) if wanted else None
    on_test = plan.measured_by.part == "test"
    if on_test and plan.test_images != "all" and plan.foldable:
        yield Change(None, "all")
    elif on_test and plan.test_images != "all" and plan.unused_images:
        yield from (Change(x, "all") for x in ("auto" if wanted > _MANY_SEEDS else more, None))
    elif (
        on_test and "images" in lacking and {v.recipe.dataset for v in plan.variants} == {EMBEDDED}
    ):
        settings: dict[str, Any] = {"dataset": "mnist"}
        if not all(variant.recipe.train_size for variant in plan.variants):
            settings["train_size"] = EMBEDDED_TRAINING
        yield from (Change(x, "all", settings) for x in ("auto", more, None))
    if more:
        yield Change(more)


def _seeds(plan: Plan, wanted: int) -> int | tuple[int, ...]:
    """A count if that includes the study's seeds, or else those followed by new ones."""
    if max(plan.seeds) < wanted:
        return wanted
    new = (seed for seed in count() if seed not in plan.seeds)
    return (*plan.seeds, *islice(new, wanted - len(plan.seeds)))
