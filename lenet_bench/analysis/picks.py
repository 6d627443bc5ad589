"""Which variant to use, given a study's verdicts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lenet_bench.analysis.contrasts import cell_levels, is_factorial
from lenet_bench.analysis.differences import UNPAIRED, with_verdicts
from lenet_bench.analysis.tables import Tables
from lenet_bench.studies.plan import REPEATING, Plan, Variant


@dataclass(frozen=True)
class Pick:
    """For one baseline and the variants that are compared with it."""

    variant: Variant
    baseline: Variant
    untested: tuple[Variant, ...]
    """Other variants that beat the baseline, and were not tested against this one."""
    equivalent: tuple[Variant, ...]
    despite: tuple[str, ...]
    """Those of its changes that hurt on average."""

    @property
    def keeps(self) -> bool:
        return self.variant is self.baseline


def deciding_rows(plan: Plan, tables: Tables) -> list[Any]:
    """The rows on which the answer rests: effects if the design asks for them, else comparisons.

    A variant that never learned says nothing of its design, and would swamp every effect.
    """
    if dead := set(tables.never_learned):
        rows = with_verdicts(tables.comparisons)
        return [row for row in rows if dead.isdisjoint((row.variant, row.baseline))]
    effects = with_verdicts(tables.effects)
    main = [row for row in effects if row.kind == "main"]
    rows = []
    if plan.design == "attribute" and len(tables.totals) == 1:
        rows = [row for row in effects if row.kind == "share"]
    elif plan.design == "attribute":
        rows = [row for row in main if row.effect in plan.changes]
    elif plan.design == "base" and is_factorial(plan) and not plan.repeats:
        rows = main
    return rows or with_verdicts(tables.comparisons)


def picks(plan: Plan, tables: Tables) -> list[Pick]:
    """One for each baseline that has a variant worth using; none if the values do not compare.

    Nor is there any where a grid compares what is trained on.
    """
    rows = with_verdicts(tables.comparisons)
    unlike = plan.measured_by.unlike(variant.recipe for variant in plan.variants)
    of_data = any(len(plan.grid.get(x, ())) > 1 and x not in plan.repeats for x in REPEATING[1:])
    if not rows or unlike or of_data or any(UNPAIRED in row.note for row in rows):
        return []
    variants = {variant.label: variant for variant in plan.variants}
    groups = defaultdict(list)
    for variant in plan.variants:
        baseline = variant
        while baseline.baseline is not None:
            baseline = variants[baseline.baseline]
        groups[baseline].append(variant)
    verdicts = _Verdicts(plan, tables)
    return list(filter(None, (verdicts.pick(baseline, groups[baseline]) for baseline in groups)))


class _Verdicts:
    def __init__(self, plan: Plan, tables: Tables) -> None:
        self._comparisons = {row.variant: row for row in with_verdicts(tables.comparisons)}
        self._dead = set(tables.never_learned)
        self._totals = with_verdicts(tables.totals)
        self._summary = {row.variant: row for row in tables.summary.itertuples()}
        effects = [row for row in deciding_rows(plan, tables) if hasattr(row, "effect")]
        self._helping = {row.effect for row in effects if row.verdict == "better"}
        self._hurting = {row.effect for row in effects if row.verdict == "worse"}

    def pick(self, baseline: Variant, group: Sequence[Variant]) -> Pick | None:
        learned = [variant for variant in group if self._learned(variant)]
        winners = self._winners(baseline, learned)
        candidates = sorted(
            (v for v in learned if v is baseline or v in winners),
            key=lambda v: (self._rank(v), v is not baseline),
        )
        if not candidates:
            return None
        best = candidates[0]
        # A lower mean does not outweigh the verdict that a change hurts; a clear lead does.
        harmless = [v for v in candidates if v in winners and not self._harm(v, baseline)]
        if self._harm(best, baseline) and harmless and not self._clearly_below(best, harmless[0]):
            best = harmless[0]
        tested = self._tested_against(best)
        untested = [v for v in winners if best is not baseline and v.label not in tested]
        pairs = [
            {row.variant, row.baseline}
            for row in self._comparisons.values()
            if row.verdict == "equivalent"
        ]
        equivalent = [v for v in learned if v is not best and {v.label, best.label} in pairs]
        return Pick(best, baseline, tuple(untested), tuple(equivalent), self._harm(best, baseline))

    def _winners(self, baseline: Variant, group: Sequence[Variant]) -> list[Variant]:
        better = {label for label in self._comparisons if _gains(self._comparisons, label)}
        better |= {
            row.variant
            for row in self._totals
            if (row.verdict, row.baseline) == ("better", baseline.label)
        }
        # An effect can be clear where no single comparison is: add the variant with all that help.
        helped = [v for v in group if set() < _changes(v, baseline) <= self._helping]
        if helped:
            fullest = min(helped, key=lambda v: (-len(_changes(v, baseline)), self._rank(v)))
            better.add(fullest.label)
        return [variant for variant in group if variant.label in better]

    def _learned(self, variant: Variant) -> bool:
        return self._summary[variant.label].n > 0 and variant.label not in self._dead

    def _rank(self, variant: Variant) -> tuple[int, float]:
        """A miss makes a mean only a lower bound, so misses count first."""
        row = self._summary[variant.label]
        return row.missed_target, row.mean

    def _harm(self, variant: Variant, baseline: Variant) -> tuple[str, ...]:
        return tuple(sorted(_changes(variant, baseline) & self._hurting))

    def _clearly_below(self, variant: Variant, other: Variant) -> bool:
        """Whether their differences from the baseline have intervals that do not meet."""
        ours, theirs = (self._comparisons.get(v.label) for v in (variant, other))
        return ours is not None and theirs is not None and ours.wide_high < theirs.wide_low

    def _tested_against(self, variant: Variant) -> set[str]:
        """Itself, its neighbours in a comparison, and every rung below it on a ladder."""
        rows = self._comparisons
        above = [row.variant for row in rows.values() if row.baseline == variant.label]
        return {variant.label, *above, *(row.baseline for row in _path(rows, variant.label))}


def _changes(variant: Variant, baseline: Variant) -> set[str]:
    return {*variant.changes, *cell_levels(variant)} - set(cell_levels(baseline))


def _path(comparisons: Mapping[str, Any], label: str) -> list[Any]:
    """The comparisons that lead down from a variant to the first baseline."""
    row = comparisons.get(label)
    return [] if row is None else [row, *_path(comparisons, row.baseline)]


def _gains(comparisons: Mapping[str, Any], label: str) -> bool:
    """Whether it beats its baseline, and surely makes up for any rung below that was worse."""
    path = _path(comparisons, label)
    setback = any(row.verdict == "worse" for row in path)
    return path[0].verdict == "better" and (not setback or sum(r.wide_high for r in path) < 0)
