"""Medians of interleaved repeats, so that a slow spell of the machine hits every side alike."""

from collections.abc import Callable, Mapping
from statistics import median
from time import perf_counter

Loop = Callable[[], float]
"""Does a slice of work, and returns how much: samples, or floating-point operations."""


def interleaved_rates(loops: Mapping[str, Loop], repeats: int, seconds: float) -> dict[str, float]:
    """Each loop's median work a second over `repeats` turns, after a turn to warm up."""
    for loop in loops.values():
        loop()
    rates: dict[str, list[float]] = {name: [] for name in loops}
    for _ in range(repeats):
        for name, loop in loops.items():
            work, start = 0.0, perf_counter()
            while (elapsed := perf_counter() - start) < seconds:
                work += loop()
            rates[name].append(work / elapsed)
    return {name: median(values) for name, values in rates.items()}
