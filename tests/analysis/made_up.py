"""Plans with records that were made up, so that the right answer is known and nothing trains."""

from dataclasses import dataclass, field
from itertools import product
from zlib import crc32

import numpy as np

from lenet_bench.analysis.tables import tabulate
from lenet_bench.data.sources import DataOptions
from lenet_bench.results.record import Record
from lenet_bench.studies.planning import plan_study

EXAMPLES = 1000
LABELS = np.arange(EXAMPLES) % 10


@dataclass(frozen=True, eq=False)
class MadeUp(Record):
    held: dict = field(default_factory=dict)

    def arrays(self, *names):
        return self.held


def planned(**study):
    return plan_study({"name": "made-up", "base": "lenet5-modern", **study}, data=DataOptions())


def first(count):
    """Mistakes on the first `count` examples."""
    return np.arange(EXAMPLES) < count


def noisy(error, run):
    """Mistakes at about `error` percent, mostly on the examples that every run finds hard."""
    hardness = np.random.default_rng(0).random(EXAMPLES)
    luck = np.random.default_rng(crc32(run.id.encode())).lognormal(-0.02, 0.2, EXAMPLES)
    return hardness < error / 100 * luck


def record(run, wrong, *, status="finished", loss=None, curve=None, parameters=60_000):
    """`wrong` marks the examples that the run misses; `curve` is its error after each epoch."""
    rng = np.random.default_rng(crc32(run.id.encode()))
    guesses = np.where(wrong, (LABELS + rng.choice([1, 5, 5], EXAMPLES)) % 10, LABELS)
    scores = np.zeros((EXAMPLES, 10), np.float32)
    scores[np.arange(EXAMPLES), guesses] = rng.random(EXAMPLES) * np.where(wrong, 0.3, 1) + 1e-3
    error = 100 * int(wrong.sum()) / EXAMPLES
    losses = np.where(wrong, 2, 0.01) if loss is None else np.full(EXAMPLES, loss)
    arrays = {"labels": LABELS, "predictions": guesses, "scores": scores, "losses": losses}
    parts = ("train", "validation", "test")
    epochs = run.recipe.epochs
    curve = curve or [min(error * (epochs / (e + 1)) ** 0.6, 100) for e in range(epochs)]
    curves = [
        {"epoch": e, "samples": 4000 * e, "train_seconds": e * parameters / 2e5}
        | {f"{part}_error": x for part in parts[1:]}
        | {f"{part}_loss": losses.mean() * epochs / e for part in parts[1:]}
        for e, x in enumerate(curve, 1)
    ]
    metrics = {
        **{f"{part}_error": error for part in parts},
        **{f"{part}_loss": losses.mean() for part in parts},
        **{"parameters": parameters, "connections": 6 * parameters, "updates": 32 * len(curve)},
        **{name: curves[-1][name] for name in ("samples", "train_seconds")},
    }
    provenance = {
        **{
            "dataset": "mnist-5k",
            "fingerprint": run.fingerprint,
        },
        "examples": {"train": 4000, **dict.fromkeys(parts[1:], EXAMPLES)},
        **{"engine": "native", "device": "cpu", "hardware": "Abacus", "platform": "Linux"},
        **{"versions": {"python": "3.11"}, "ended": "1998-11-01T00:00:00"},
        "started": "1998-10-31T23:59:00",
    }
    failed = status == "failed"
    return MadeUp(
        *(run.id, run.kind, status, run.seed, run.recipe.settings(), None, ()),
        metrics={} if failed else metrics,
        curves=[] if failed else curves,
        provenance=provenance,
        classes=tuple("0123456789"),
        input_shape=(1, 32, 32),
        error="ValueError" if failed else None,
        numerics=1,
        held={f"{part}_{name}": x for part in parts[1:] for name, x in arrays.items()},
    )


def records_of(plan, make):
    """`make(variant, run)` gives a record, the mistakes of one, a rough error, or None."""
    records = {}
    for variant in plan.variants:
        for run in map(variant.run, plan.seeds):
            made = make(variant, run)
            if isinstance(made, int | float):
                made = noisy(made, run)
            if made is not None:
                records[run.id] = made if isinstance(made, Record) else record(run, made)
    return records


def evaluated(plan, make):
    """The records of unused images and probes. `make(variant, run, probe)` gives mistakes too."""
    records = {}
    for variant, seed, probe in product(plan.variants, plan.seeds, (None, *plan.probes)):
        run = plan.evaluation(variant, seed, probe)
        if run and (made := make(variant, run, probe)) is not None:
            records[run.id] = made if isinstance(made, Record) else record(run, made)
    return records


def tabulated(make, **study):
    plan = planned(**study)
    return plan, tabulate(plan, records_of(plan, make))


def by_label(errors):
    """For a study of `variants` with those labels and rough errors: (make, its design)."""
    variants = {label: {"weight_decay": 0.01 * (i + 1)} for i, label in enumerate(errors)}
    return lambda variant, run: errors[variant.label], variants
