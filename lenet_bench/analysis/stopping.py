"""When `seeds: auto` has run enough seeds.

Stopping as soon as the verdicts look decided would name too many false winners. So a comparison
closes only when it is far clearer than a verdict needs, or when its precision, which does not
depend on the size of the difference, is as good as more seeds can usefully make it. It is also
given up when the images could hardly decide it, which names no winner.
"""

from collections.abc import Mapping, Sequence

from lenet_bench.analysis.contrasts import comparisons
from lenet_bench.analysis.differences import difference
from lenet_bench.analysis.intervals import Estimate
from lenet_bench.analysis.measurements import measure
from lenet_bench.analysis.verdicts import chance_of_verdict, holm, next_level, supported_margin
from lenet_bench.results.record import Record
from lenet_bench.studies.plan import Plan

_CLEAR = 0.001
_ERRORS_IN_A_MARGIN = 4.1
"""With a standard error this small, any difference is either a winner or within the margin."""
_SEEDS_SHARE = 0.2
_HOPE = 0.2
"""The least chance of a verdict for which more seeds are trained, if images are the limit."""


def open_comparisons(plan: Plan, records: Mapping[str, Record], patient: bool = False) -> list[str]:
    """The variants whose comparison lacks runs of this round, or calls for another round.

    If `patient`, none is given up.
    """
    samples = measure(plan, records)
    measured = {c: difference(c, samples) for c in comparisons(plan)}
    tested = {c: d.estimate for c, d in measured.items() if d.tested}
    closed = settled(list(tested.values()), plan.margin, None if patient else plan.max_seeds)
    return [
        contrast.label
        for contrast, done in zip(tested, closed, strict=True)
        if not done or any(samples[label].missing for label in contrast.weights)
    ]


def settled(family: Sequence[Estimate], margin: float, max_seeds: int | None = None) -> list[bool]:
    """Whether each of a study's comparisons is clear, precise, or hopeless within `max_seeds`."""
    adjusted = holm([result.p for result in family])
    alpha = next_level(adjusted)
    return [
        bool(p < _CLEAR)
        or result.within(margin, 1 - 2 * _CLEAR)
        or _precise(result, margin)
        or bool(max_seeds and _hopeless(result, alpha, margin, max_seeds))
        for result, p in zip(family, adjusted, strict=True)
    ]


def _hopeless(result: Estimate, alpha: float, margin: float, max_seeds: int) -> bool:
    too_few_images = supported_margin(result, alpha) > margin
    return too_few_images and chance_of_verdict(result, max_seeds, alpha, margin) < _HOPE


def _precise(result: Estimate, margin: float) -> bool:
    if result.signs:  # crashes, or a sign test that leans neither way: more seeds add nothing
        return not result.p < 1
    error = result.wide_error
    if error < margin / _ERRORS_IN_A_MARGIN and all(result.bounded):
        return True
    return result.sd**2 / result.n <= _SEEDS_SHARE * error**2
