"""Warnings about tuning that found nothing, or may have missed something better."""

from collections import Counter
from collections.abc import Iterator, Sequence

from lenet_bench.studies.plan import Variant
from lenet_bench.studies.search import SearcherOnce
from lenet_bench.studies.trials import Tuner, unbracketed
from lenet_bench.studies.walk import Pilot, Walk


def about_seeds(variant: Variant, tuners: Sequence[Tuner]) -> Iterator[str]:
    """Of a variant whose every seed is tuned."""
    bests = {x: best for x in tuners if (best := x.best) and not isinstance(x, Pilot)}
    living = [tuner for tuner, best in bests.items() if best.learned]
    unit = "seeds and folds" if variant.other_folds else "seeds"

    def on(count: int) -> str:
        return f'on {count} of {len(bests)} {unit} of "{variant.label}",'

    if dead := [x for x, best in bests.items() if not best.learned and best.state != "failed"]:
        rates = [t.run.recipe.lr for tuner in (dead if living else tuners) for t in tuner.trials]
        span = " to ".join(dict.fromkeys(f"{end(rates):g}" for end in (min, max)))
        yield f"{on(len(dead))} no trial learned, at lr {span}"
    if bounded := sum(isinstance(tuner, Walk) and tuner.at_bound for tuner in living):
        yield (
            f"{on(bounded)} the best rate is as far as a walk may go, so a better one may lie "
            "beyond; to start elsewhere, set lr and tune: true"
        )
    if crashes := sum(any(t.state == "failed" for t in tuner.trials) for tuner in living):
        yield f"{on(crashes)} a trial crashed, and the best of the others was kept"
    searches = living if variant.space else ()
    sides = Counter(
        side for x in searches for side in unbracketed(variant.space, x.trials, bests[x])
    )
    for (name, side, advice), seeds in sides.items():
        if 2 * seeds > len(bests):
            yield f"{on(seeds)} no {name} tried {side} the best one did worse: {advice}"


def about_searches(searches: Sequence[Tuner]) -> Iterator[str]:
    """Of those that run once."""
    for search in searches:
        label, space = search.variant.label, search.variant.space
        if best := search.best:
            for name, side, advice in unbracketed(space, search.trials, best):
                yield (
                    f'the best {name} for "{label}", {best.settings[name]:.3g}, is not bracketed, '
                    f"as no value tried {side} it did worse: {advice}"
                )
        elif search.finished:
            yield f'every trial of "{label}" diverged or failed, so it is not tuned'
        if isinstance(search, SearcherOnce) and search.runoff_lacks:
            yield f'the run-off of "{label}" is unfinished, so one seed chose'
    done, due = sum(len(x.trials) for x in searches), sum(x.budget.least for x in searches)
    if done < due:
        yield f"the search is unfinished: {done:,} of {due:,} trials have run"
