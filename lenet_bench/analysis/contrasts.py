"""The questions that a design asks, each as a weighted sum of variants."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations, product
from math import comb, prod

from lenet_bench.studies.plan import Plan, Variant
from lenet_bench.studies.values import label_of

Coefficients = dict[str, Fraction]


@dataclass(frozen=True, eq=False)
class Contrast:
    kind: str
    """`comparison`, `total`, `main`, `interaction` or `share`."""
    label: str
    baseline: str
    weights: Coefficients
    """By variant label. They add up to zero."""
    cell: str = ""
    """The cell of the grid within which it is taken, if any."""


@dataclass(frozen=True)
class _Step:
    """A move along one factor, which is an axis of the grid or the design that it crosses."""

    label: str
    baseline: str
    weights: Coefficients
    """By level of the factor."""


def cell_levels(variant: Variant) -> tuple[str, ...]:
    return tuple(label_of({axis: value}) for axis, value in variant.cell.items())


def cells(plan: Plan) -> dict[str, list[Variant]]:
    """The variants of each cell of the grid; without a grid, one cell with an empty name."""
    grouped = defaultdict(list)
    for variant in plan.variants:
        grouped[label_of(variant.cell)].append(variant)
    return dict(grouped)


def is_factorial(plan: Plan) -> bool:
    """Whether the study varies two things or more, so that main effects tell something new."""
    axes = sum(len(values) > 1 for values in plan.grid.values())
    return axes + (plan.design != "base") > 1


def comparisons(plan: Plan) -> list[Contrast]:
    return [
        Contrast("comparison", v.label, v.baseline, _minus(v.label, v.baseline))
        for v in plan.variants
        if v.baseline is not None
    ]


def totals(plan: Plan) -> list[Contrast]:
    """All the changes of a ladder or an attribution against none of them, in each cell."""
    found = []
    for cell, variants in cells(plan).items():
        first = min(variants, key=lambda v: len(v.changes))
        last = max(variants, key=lambda v: len(v.changes))
        if last.changes != first.changes:
            weights = _minus(last.label, first.label)
            found.append(Contrast("total", last.label, first.label, weights, cell))
    return found


def effects(plan: Plan) -> list[Contrast]:
    """Shapley shares within each cell, then a grid's main effects and two-way interactions."""
    found = []
    if plan.design == "attribute":
        for cell, variants in cells(plan).items():
            subsets = {v.label: v.changes for v in variants}
            for share in _shares(plan.changes, subsets):
                found.append(Contrast("share", share.label, share.baseline, share.weights, cell))
    if plan.grid:
        crossed = plan.design != "base"
        points = {v.label: cell_levels(v) + (v.arm,) * crossed for v in plan.variants}
        factors = [*_axis_steps(plan), *([_design_steps(plan)] if crossed else [])]
        unasked = {list(plan.grid).index(axis) for axis in plan.repeats}
        for size, kind in enumerate(("main", "interaction"), 1):
            for chosen in combinations(range(len(factors)), size):
                if not unasked.issuperset(chosen):
                    found += _averaged(kind, chosen, factors, points)
    return found


def _minus(label: str, baseline: str) -> Coefficients:
    return {label: Fraction(1), baseline: Fraction(-1)}


def _shares(changes: Sequence[str], subsets: Mapping[str, tuple[str, ...]]) -> Iterator[_Step]:
    """What each change adds, averaged over every order in which the changes could be made."""
    count = len(changes)
    base = min(subsets, key=lambda label: len(subsets[label]))
    for change in changes:
        weights = {}
        for label, subset in subsets.items():
            has = change in subset
            weights[label] = Fraction(1 if has else -1, count * comb(count - 1, len(subset) - has))
        yield _Step(change, base, weights)


def _axis_steps(plan: Plan) -> Iterator[list[_Step]]:
    """Each value of each axis, against the baseline's value."""
    reference = cell_levels(next(v for v in plan.variants if v.baseline is None))
    by_axis = zip(*map(cell_levels, plan.variants), strict=True)
    for base, levels in zip(reference, by_axis, strict=True):
        yield [_Step(x, base, _minus(x, base)) for x in dict.fromkeys(levels) if x != base]


def _design_steps(plan: Plan) -> list[_Step]:
    if plan.design == "attribute":
        return list(_shares(plan.changes, {v.arm: v.changes for v in plan.variants}))
    arms = {v.label: v.arm for v in plan.variants}
    pairs = dict.fromkeys((v.arm, arms[v.baseline]) for v in plan.variants if v.baseline)
    return [_Step(arm, base, _minus(arm, base)) for arm, base in pairs if arm != base]


def _averaged(
    kind: str,
    chosen: tuple[int, ...],
    factors: Sequence[list[_Step]],
    points: Mapping[str, tuple[str, ...]],
) -> Iterator[Contrast]:
    """The product of one step on each chosen factor, averaged over the other factors' levels.

    Only levels at which no corner was excluded count, so that like is compared with like.
    """
    slices: dict[tuple[str, ...], dict[tuple[str, ...], str]] = defaultdict(dict)
    for label, point in points.items():
        rest = tuple(level for factor, level in enumerate(point) if factor not in chosen)
        slices[tuple(point[factor] for factor in chosen)][rest] = label
    for steps in product(*(factors[factor] for factor in chosen)):
        corners = list(product(*(step.weights for step in steps)))
        shared = [rest for rest in slices[corners[0]] if all(rest in slices[c] for c in corners)]
        weights: Coefficients = {}
        for corner in corners:
            weight = prod(step.weights[level] for step, level in zip(steps, corner, strict=True))
            weights |= {slices[corner][rest]: Fraction(weight, len(shared)) for rest in shared}
        if weights:
            label = " × ".join(step.label for step in steps)
            yield Contrast(kind, label, " × ".join(step.baseline for step in steps), weights)
