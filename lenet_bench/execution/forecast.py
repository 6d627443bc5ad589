"""How long runs would take on this machine's CPU, from a moment's training."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import mean

import numpy as np

from lenet_bench.data.dataset import take
from lenet_bench.data.prepare import prepare
from lenet_bench.data.sources import load_dataset
from lenet_bench.data.splits import Splits
from lenet_bench.execution.options import RunnerOptions
from lenet_bench.execution.placement import load_engines
from lenet_bench.execution.worker import Task, perform
from lenet_bench.results.run import Run
from lenet_bench.training.loop import MOST_POINTS, can_be_tested_later

_TIMED = 8
_IMAGES = 1024
_STEPS = 128


def seconds_a_run(runs: Sequence[Run], options: RunnerOptions, kept: float = 1) -> float | None:
    """The mean over a few of them, on one core. None if none of those can be timed.

    Under tuning, only the share `kept` of the runs is tested.
    """
    runs = runs[:: -(-len(runs) // _TIMED)]
    load_engines(runs, options, "cpu")
    times = list(filter(None, (_seconds(run, options, kept) for run in runs)))
    return mean(times) if times else None


def _seconds(run: Run, options: RunnerOptions, kept: float) -> float | None:
    recipe = run.recipe
    data = prepare(load_dataset(recipe.dataset, options.data), recipe)
    count = min(len(data.train), _IMAGES, _STEPS * recipe.batch_size)
    train, test = (take(data.train, np.arange(n) % len(data.train)) for n in (count, _IMAGES))
    # At this rate nothing diverges. The first epoch also sets the engine up, so the second counts.
    short: dict[str, object] = {"epochs": 2, "presentations": None, "lr": 1e-12}
    short |= {"seed_validation": 0, "keep_epoch": "last"}
    timed = replace(run, recipe=recipe.with_settings(short), kind="network")
    task = Task((timed,), options.engine_for(run, "cpu"))
    (outcome,) = perform(task, Splits(train, None, test, data.classes), lambda _: None)
    if outcome.status != "finished":
        return None
    first, second = (point["train_seconds"] for point in outcome.curves)
    to_train = (second - first) / count
    to_judge = outcome.metrics["evaluation_seconds"] / (2 * _IMAGES + count)

    trained = len(data.train) * (1 - recipe.seed_validation)
    held_out = len(data.train) - trained + len(data.validation or ())
    samples = recipe.presentations or recipe.epochs * trained
    points = min(samples / trained, MOST_POINTS) if recipe.presentations else recipe.epochs
    tested = points * len(data.test or ()) + trained
    share = kept if can_be_tested_later(recipe, outcome.weights, points) else 1
    return samples * to_train + (points * held_out + share * tested) * to_judge
