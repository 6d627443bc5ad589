"""How often the intervals miss the truth and the verdicts are false, in simulated studies and
then, on real training (`benchmarks.tuning`).

python -m benchmarks.verdicts [SIMULATED STUDIES [REAL STUDIES]]
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from benchmarks.tuning import real_training
from lenet_bench.analysis.intervals import estimate
from lenet_bench.analysis.verdicts import seeds_needed
from tests.analysis.simulated import MARGIN, drawn, judged

IMAGES = 300
Draw = Callable[[np.random.Generator, int], tuple[NDArray, float]]
"""From a number of seeds to a table of differences and the truth over all seeds and images."""


def recipes(
    level: float, taste: float, luck: float, handicap: float, rng: np.random.Generator, seeds: int
) -> tuple[NDArray, float]:
    """The log odds of a mistake: the image's hardness, a recipe's taste and a run's luck."""
    odds = rng.normal(level, 2, IMAGES) + rng.normal(0, taste, (2, 1, IMAGES))
    odds = odds + rng.normal(0, luck, (2, seeds, 1)) + np.reshape([handicap, 0], (2, 1, 1))
    first, second = 100.0 * (rng.random(odds.shape) < expit(odds))
    spread = level + np.hypot(2, np.hypot(taste, luck)) * _NODES
    return first - second, 100 * _WEIGHTS @ (expit(spread + handicap) - expit(spread))


def few(spoilt: int, mended: int, rng: np.random.Generator, seeds: int) -> tuple[NDArray, float]:
    """Every seed disagrees on the same images, of which there are so many on average."""
    shares = np.array([spoilt, mended, IMAGES - spoilt - mended]) / IMAGES
    row = rng.choice([100.0, -100.0, 0.0], IMAGES, p=shares)
    return np.tile(row, (seeds, 1)), 100 * (shares[0] - shares[1])


_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(80)
_WEIGHTS /= _WEIGHTS.sum()
CASES: dict[str, Draw] = {
    "nothing": partial(recipes, -3, 0, 0, 0),
    "which images they find hard": partial(recipes, -3, 1, 0, 0),
    "that and their error, and seeds vary more": partial(recipes, -3, 1, 0.6, 0.8),
    "rare mistakes, about 3 a run": partial(recipes, -7, 1, 0.1, 1),
    "1 image, on every seed": partial(few, 1, 0),
    "8 images one way": partial(few, 8, 0),
    "10 images one way, 3 the other": partial(few, 10, 3),
}


def coverage(studies: int, rng: np.random.Generator) -> None:
    print("| The recipes differ in | 2 seeds | 3 seeds | 5 seeds | 10 seeds |")
    for name, draw in CASES.items():
        cells = []
        for seeds in (2, 3, 5, 10):
            covered = 0
            for _ in range(studies):
                table, truth = draw(rng, seeds)
                low, high = estimate(table.mean(axis=1), [table], step=100).wide_interval()
                covered += low <= truth <= high
            cells.append(f"{covered / studies:.1%}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def stopping(studies: int, rng: np.random.Generator) -> None:
    print("| Test set's luck | Seeds | False winner | False equivalent | Decided | Mean seeds |")
    for luck in (0.035, 0.015):
        tallies: dict[str, list[tuple[float, ...]]] = {"10": [], "auto": []}
        for _ in range(studies):
            null = drawn(rng, [0, 0, 0], luck)
            mixed = null + rng.uniform(-0.15, 0.15, (3, 1, 1))
            for name, judge in (("10", partial(judged, rounds=[10])), ("auto", judged)):
                family, found = judge(mixed)
                winner = bool({"better", "worse"} & set(judge(null)[1]))
                tie = judge(null[:1] + MARGIN)[1] == ["equivalent"]
                tallies[name].append(
                    (winner, tie, 1 - found.count("inconclusive") / 3, family[0].n)
                )
        for name, tally in tallies.items():
            *shares, seeds = np.mean(tally, axis=0)
            cells = " | ".join(f"{share:.1%}" for share in shares)
            print(f"| {luck} | {name} | {cells} | {seeds:.0f} |", flush=True)


def giving_up(studies: int, rng: np.random.Generator) -> None:
    """With the luck of about 2,000 test images, and the spread between seeds of small nets."""
    print("| Gives up | False winner | Seeds, no effect | Decided | Seeds, with effects |")
    tallies: dict[bool, list[tuple[float, ...]]] = {False: [], True: []}
    for _ in range(studies):
        null = drawn(rng, [0, 0, 0], 0.09, 0.45)
        mixed = null + rng.uniform(-0.36, 0.36, (3, 1, 1))
        for patient, tally in tallies.items():
            (idle, wrong), (busy, found) = (judged(x, patient=patient) for x in (null, mixed))
            winner = bool({"better", "worse"} & set(wrong))
            tally.append((winner, idle[0].n, 1 - found.count("inconclusive") / 3, busy[0].n))
    for patient, tally in tallies.items():
        row = "| {} | {:.1%} | {:.0f} | {:.1%} | {:.0f} |"
        print(row.format("no" if patient else "yes", *np.mean(tally, axis=0)), flush=True)


def forecast(studies: int, rng: np.random.Generator) -> None:
    kept = []
    for _ in range(studies):
        tables = drawn(rng, [rng.uniform(-0.15, 0.15)], rng.choice([0.035, 0.015]), 0.2)
        (result,), (found,) = judged(tables, [10])
        if found == "inconclusive" and (seeds := seeds_needed(result, 0.05, MARGIN)) <= 160:
            kept.append(judged(tables, [seeds])[1] != ["inconclusive"])
    print(f"seeds_needed settled {np.mean(kept):.0%} of {len(kept):,} comparisons")


if __name__ == "__main__":
    for measure in (coverage, stopping, giving_up, forecast):
        measure(int(sys.argv[1]) if sys.argv[1:] else 4000, np.random.default_rng(0))
    real_training(int(sys.argv[2]) if sys.argv[2:] else 100)
