"""The calls that lead to a module's scores, as a sequence in which merges hold their branches."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

from lenet_bench.inference.importing.watching import Call

JOINS = ("cat", "concat", "concatenate")


def as_sequence(last: Call, calls: list[Call]) -> list[Call]:
    """From the images to `last`, of all the `calls` that were watched. Raises `Unreadable`.

    Each merge gets its `branches`, which all start from the call before it in the sequence.
    """
    joins = {tuple(call.sources): call for call in calls if call.name in JOINS}
    visited: set[Call] = set()

    @cache
    def gates(call: Call) -> tuple[Call, ...]:
        """The calls through which every path from the images to this one goes, in order."""
        return (*common(call.sources), call) if call.sources else (call,)

    def common(ends: list[Call]) -> tuple[Call, ...]:
        return tuple(a for a, *rest in zip(*map(gates, ends), strict=False) if set(rest) <= {a})

    def regrouped(join: Call) -> list[Call]:
        """A join's sources, with those that belong together in a join of their own.

        A dense block joins again what it has joined before, and two branches may share a start.
        """
        ends = join.sources
        for count in range(len(ends) - 1, 0, -1):
            for start, stop in (0, count), (len(ends) - count, len(ends)):
                earlier = joins.get(tuple(ends[start:stop]))
                if earlier and any(earlier in gates(end) for end in ends):
                    return [*ends[:start], earlier, *ends[stop:]]
        for at, (a, b) in enumerate(pairwise(ends)):
            if len(common([a, b])) > len(common(ends)):
                shape = a.shape[0], a.shape[1] + b.shape[1], *a.shape[2:]
                inner = replace(join, arguments=((), 1), named={}, sources=[a, b], shape=shape)
                return regrouped(replace(join, sources=[*ends[:at], inner, *ends[at + 2 :]]))
        return ends

    def between(first: Call, call: Call) -> list[Call]:
        sequence = []
        while call is not first:
            if call in visited or not call.sources:
                raise call.refusal("two of its branches cross")
            visited.add(call)
            ends = regrouped(call) if call.name in JOINS else call.sources
            below = common(ends)[-1]
            call.branches = [between(below, end) for end in ends] if len(ends) > 1 else []
            sequence.append(call)
            call = below
        return sequence[::-1]

    for call in calls:  # in order, so that no recursion goes deep
        gates(call)
    return between(calls[0], last)
