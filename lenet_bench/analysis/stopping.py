"""When `seeds: auto` has run enough seeds.

Stopping as soon as the verdicts look decided would name too many false winners. So a comparison
closes only when it is far clearer than a verdict needs, or when its precision, which does not
depend on the size of the difference, is as good as more seeds can usefully make it.
"""

from collections.abc import Mapping, Sequence

from lenet_bench.analysis.contrasts import comparisons
from lenet_bench.analysis.differences import difference
from lenet_bench.analysis.intervals import Estimate
from lenet_bench.analysis.measurements import measure
from lenet_bench.analysis.verdicts import holm
from lenet_bench.results.record import Record
from lenet_bench.studies.plan import Plan

_CLEAR = 0.001
_ERRORS_IN_A_MARGIN = 4.1
"""With a standard error this small, any difference is either a winner or within the margin."""
_SEEDS_SHARE = 0.2


def open_comparisons(plan: Plan, records: Mapping[str, Record]) -> list[str]:
    """The variants whose comparison lacks runs of this round, or calls for another round."""
    samples = measure(plan, records)
    measured = {c: difference(c, samples) for c in comparisons(plan)}
    tested = {c: d.estimate for c, d in measured.items() if d.tested}
    return [
        contrast.label
        for contrast, done in zip(tested, settled(list(tested.values()), plan.margin), strict=True)
        if not done or any(samples[label].missing for label in contrast.weights)
    ]


def settled(family: Sequence[Estimate], margin: float) -> list[bool]:
    """Whether each of a study's comparisons is clear, or precise."""
    adjusted = holm([result.p for result in family])
    return [
        bool(p < _CLEAR) or result.within(margin, 1 - 2 * _CLEAR) or _precise(result, margin)
        for result, p in zip(family, adjusted, strict=True)
    ]


def _precise(result: Estimate, margin: float) -> bool:
    if result.signs:  # crashes, or a sign test that leans neither way: more seeds add nothing
        return not result.p < 1
    error = result.wide_error
    if error < margin / _ERRORS_IN_A_MARGIN and all(result.bounded):
        return True
    return result.sd**2 / result.n <= _SEEDS_SHARE * error**2
