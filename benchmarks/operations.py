"""Where a sample's time goes in the native engine: each kind of operation, timed alone."""

from collections import defaultdict
from functools import partial

import numpy as np

from benchmarks.ours import engine_of
from benchmarks.timing import interleaved_rates
from lenet_bench.engines.native.kernels import OPERATIONS
from lenet_bench.recipes.presets import make_recipe

WORK = (
    ("lenet5", "train", 1),
    ("lenet5", "evaluate", 64),
    ("lenet1989", "train", 1),
    ("lenet5-modern", "train", 128),
)
NOTHING = -1
"""No operation has this code, so the loop passes over it."""


def microseconds(preset: str, task: str, batch: int) -> dict[str, float]:
    """Of the whole program, of its loop with no operation, and of each operation beyond that."""
    engine, data = engine_of(make_recipe(preset))
    learner, order = engine._learners[0], np.arange(512)
    codes = learner.lowered.program(task, batch).instructions[:, 0]
    written = codes.copy()

    def present(kept: np.ndarray) -> float:
        codes[:] = np.where(kept, written, NOTHING)
        learner.present(task, data, order, batch)
        return len(order)

    parts = defaultdict(partial(np.zeros, len(codes), bool))
    parts["whole"][:], parts["loop"][:] = True, False
    for line, code in enumerate(written):
        parts[OPERATIONS[code].compiled.__name__][line] = True
    rates = interleaved_rates({k: partial(present, kept) for k, kept in parts.items()}, 7, 0.02)
    codes[:] = written
    times = {name: 1e6 / rate for name, rate in rates.items()}
    return {k: time - times["loop"] * (k not in ("whole", "loop")) for k, time in times.items()}


def main() -> None:
    for preset, task, batch in WORK:
        times = microseconds(preset, task, batch)
        whole = times.pop("whole")
        print(f"\n{preset}, {task}, batch {batch}: {whole:.1f} µs a sample")
        for name in sorted(times, key=times.get, reverse=True):
            if times[name] > whole / 100:
                print(f"{times[name] / whole:5.0%}  {name}")


if __name__ == "__main__":
    main()
