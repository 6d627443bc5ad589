"""Studies with a known truth, put through the stopping rule and the verdicts as a run is."""

import numpy as np

from lenet_bench.analysis.intervals import estimate
from lenet_bench.analysis.stopping import settled
from lenet_bench.analysis.verdicts import holm, verdict

ROUNDS = (10, 20, 40, 80, 160)
MARGIN = 0.1


def drawn(rng, effects, test_luck, seed_luck=0.1, examples=100):
    """For each effect, a table of differences from one shared baseline, seeds by examples.

    A difference has the standard deviation `seed_luck` between seeds, half of its variance being
    chance on single examples, and `test_luck` between test sets.
    """
    variants, seeds = len(effects) + 1, ROUNDS[-1]
    values = rng.standard_normal((variants, seeds, examples), np.float32)
    values = values * (seed_luck / 2 * examples**0.5) + np.reshape([0, *effects], (-1, 1, 1))
    values += rng.normal(0, seed_luck / 2, (variants, seeds, 1))
    values += rng.normal(0, test_luck * (examples / 2) ** 0.5, (variants, 1, examples))
    return values[1:] - values[0]


def judged(tables, rounds=ROUNDS, patient=False):
    """The estimates of the round at which `seeds: auto` stops, and their verdicts."""
    for seeds in rounds:
        family = [estimate(table[:seeds].mean(axis=1), [table[:seeds]]) for table in tables]
        if all(settled(family, MARGIN, None if patient else rounds[-1])):
            break
    adjusted = holm([result.p for result in family])
    return family, [verdict(r, p, MARGIN) for r, p in zip(family, adjusted, strict=True)]
