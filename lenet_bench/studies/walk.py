"""The walk by which one seed finds its learning rate.

It trains at three neighbouring rates, and at further ones while the best is at an end. The rates
are the rungs of a ladder that each seed shifts at random, so that no variant's best rate lies
nearer to a rung than another's.
"""

import hashlib
from collections.abc import Mapping, Sequence
from math import log
from statistics import geometric_mean, median_high, median_low

from lenet_bench.results.record import Record
from lenet_bench.results.run import Run
from lenet_bench.studies.plan import Plan, Variant
from lenet_bench.studies.trials import Budget, Trial, Tuner

PILOTS = 3
_STARTS = (1e-12, 1e6)
"""From these, every rung is a rate that a recipe takes."""


class Walk(Tuner):
    stride, reach = 2, 5
    """The factor from rung to rung, and the most rungs that it goes to either side."""
    budget = Budget(3, 3.7, 2 * reach + 1)
    kind = "candidate"

    def __init__(self, plan: Plan, variant: Variant, seed: int, start: float | None) -> None:
        """Without a `start`, no earlier walk has learned, and this one does not search widely."""
        super().__init__(plan, variant, seed)
        self._widens = start is not None
        self._shift = int.from_bytes(hashlib.sha256(b"ladder %d" % seed).digest()[:4]) / 2**32
        start = min(max(start or variant.recipe.lr, _STARTS[0]), _STARTS[1])
        self._middle = round(log(start, self.stride) - self._shift)
        self._rungs: list[int] = []
        """Of each trial, counted from the middle one."""
        self._due: dict[int, Run] = {}
        """By rung."""

    @property
    def at_bound(self) -> bool:
        """Whether a better rate may lie beyond its reach."""
        best = self.best
        return best is not None and best.learned and abs(self._rungs[best.number]) == self.reach

    def _propose_trials(self) -> Sequence[Run]:
        self._due = {rung: self._run(rung) for rung in self._next() if abs(rung) <= self.reach}
        return list(self._due.values())

    def _learn_trials(self, records: Mapping[str, Record]) -> None:
        for rung, run in self._due.items():
            if run.id in records:
                trial = self._trial(len(self.trials), {"lr": run.recipe.lr}, run, records[run.id])
                self._rungs.append(rung)
                self.trials.append(trial)

    def _next(self) -> list[int]:
        tried = dict(zip(self._rungs, self.trials, strict=True))
        if not tried:
            return [0, -1, 1]
        low, high = min(tried), max(tried)
        if learned := [trial for trial in self.trials if trial.learned]:
            down, up = (tried[end] in self._leaders(learned) for end in (low, high))
        else:  # the rates may be too low or too high, unless the highest diverged
            down = self._widens and any(trial.state != "failed" for trial in self.trials)
            up = down and tried[high].state == "complete"
        return [low - 1] * down + [high + 1] * up

    def _leaders(self, trials: Sequence[Trial]) -> list[Trial]:
        return [min(trials, key=lambda trial: trial.rank)]

    def _run(self, rung: int) -> Run:
        rate = float(f"{self.stride ** (self._middle + rung + self._shift):.3g}")
        recipe = self.variant.recipe.with_settings({"lr": rate})
        return Run(recipe, self.seed, self.variant.fingerprint, self.kind)


class Pilot(Walk):
    """Finds where the walks start, on a seed that counts for nothing and without the test set.

    It strides further, since a preset's rate can be a thousand times off for another optimizer.
    """

    stride, reach = 4, 8
    budget = Budget(3, 4.5, 2 * reach + 1)
    kind = "trial"

    def _leaders(self, trials: Sequence[Trial]) -> list[Trial]:
        """Far below the best rate, errors differ by luck, but the loss still shows the way."""
        return [*super()._leaders(trials), min(trials, key=lambda trial: trial.validation_loss)]


def median_rate(walks: Sequence[Tuner]) -> float | None:
    """Of the walks that learned, if any did."""
    rates = [best.settings["lr"] for walk in walks if (best := walk.best) and best.learned]
    return geometric_mean([median_low(rates), median_high(rates)]) if rates else None
