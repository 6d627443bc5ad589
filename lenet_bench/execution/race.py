"""`--device auto` with a GPU present: time a few steps on it and on the CPU, take the faster."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import ceil
from time import perf_counter
from typing import NamedTuple

import numpy as np

from lenet_bench.data.splits import Examples, Splits
from lenet_bench.engines.choice import ENGINES, engine_for, make_engine, stack_key
from lenet_bench.engines.protocol import Engine, Member
from lenet_bench.engines.torch.devices import free_memory, stack_size
from lenet_bench.networks.build import build_network
from lenet_bench.networks.weights import initial_weights
from lenet_bench.notices import counted, note, warn
from lenet_bench.processes import Child, ProcessLost
from lenet_bench.recipes.recipe import Recipe

SHAPES = 3
"""How many of a study's shapes are timed: those with the most runs and epochs."""
SECONDS = 0.2
"""The least that one timing lasts."""
_IMAGES = 1024


class Workload(NamedTuple):
    """Runs of one shape."""

    recipe: Recipe
    data: Splits
    """A few of its training images."""
    samples: int
    """Presentations that all its runs need."""
    runs: int


class Lane(NamedTuple):
    """`workers` that each train a stack of `stack` runs, or as many as fit."""

    engine: str
    device: str
    workers: int
    stack: int


Measure = Callable[[Workload, Lane], float]
"""Training samples a second, over all of a lane's workers."""


def faster_gpus(
    recipes: Sequence[Recipe],
    prepared: Callable[[Recipe], Splits],
    gpus: Sequence[str],
    workers: int,
    engine: str = "auto",
    measure: Measure | None = None,
) -> list[str]:
    """The `gpus` that work, if they would train these runs sooner than `workers` cores; else none.

    `recipes` has one entry a run, and `engine` is the `--engine` option. Each device is timed in a
    process of its own, so that one's fault spoils no other and this one holds no GPU memory.
    """
    groups: dict[str, list[Recipe]] = {}
    for recipe in recipes:
        groups.setdefault(stack_key(recipe), []).append(recipe)
    largest = sorted(groups.values(), key=lambda group: -len(group) * group[0].epochs)[:SHAPES]
    workloads = [_workload(group, prepared(group[0])) for group in largest]
    cores, cards = min(workers, len(recipes)), min(len(gpus), len(recipes))

    def lane(workload: Workload, device: str) -> Lane:
        chosen = engine_for(workload.recipe, engine, device)
        if device == "cpu":
            return Lane(chosen, device, cores, 1)
        return Lane(chosen, device, 1, ceil(workload.runs / ceil(cards / len(groups))))

    def rate(device: str) -> float:
        """Over all workloads, each by its share of the work; 0 for a device that fails."""
        child = Child()
        timed = measure or (lambda *race: child.call(samples_per_second, *race))
        try:
            seconds = sum(
                workload.samples / timed(workload, lane(workload, device)) for workload in workloads
            )
        except (RuntimeError, ProcessLost) as error:
            warn(f"{device} could not be timed ({str(error).splitlines()[0]})")
            return 0
        finally:
            child.close()
        return sum(workload.samples for workload in workloads) / seconds

    with ThreadPoolExecutor(len(gpus)) as threads:
        rates = dict(zip(gpus, threads.map(rate, gpus), strict=True))
    working = sorted((gpu for gpu in gpus if rates[gpu]), key=lambda gpu: -rates[gpu])
    if not working:
        note("no GPU works; using the CPU")
        return []
    on_gpu, on_cpu = sum(rates[gpu] for gpu in working[:cards]), rate("cpu")
    note(
        f"{counted(len(working[:cards]), 'GPU')}: {on_gpu:,.0f} samples a second; "
        f"{counted(cores, 'CPU core')}: {on_cpu:,.0f}; "
        f"using the {'GPU' if on_gpu > on_cpu else 'CPU'} (--device chooses otherwise)"
    )
    return working if on_gpu > on_cpu else []


def samples_per_second(workload: Workload, lane: Lane) -> float:
    """Native workers are timed together, as threads. PyTorch's would share the GIL, so one is."""
    from lenet_bench.engines.torch.engine import block_steps
    from lenet_bench.engines.torch.replay import CHECKS

    recipe, data = workload.recipe, workload.data
    runs = min(lane.stack, stack_size(recipe, data, free_memory(lane.device)))
    network = build_network(recipe, data.train.images.shape[1:], len(data.classes))
    members = [Member(recipe, 0, initial_weights(network, recipe, 0))] * runs
    engines = [
        make_engine(lane.engine, lane.device, network, members, data.train)
        for _ in range(lane.workers if ENGINES[lane.engine].threads else 1)
    ]

    def timed(steps: int) -> float:
        order = np.tile(np.arange(steps * recipe.batch_size) % len(data.train), (runs, 1))

        def train(engine: Engine) -> None:
            # At a rate of zero nothing diverges, and the work is the same.
            engine.train_epoch(0, order, np.zeros((runs, steps)), np.ones(runs, bool))

        start = perf_counter()
        list(threads.map(train, engines))
        return perf_counter() - start

    with ThreadPoolExecutor(len(engines)) as threads:
        # First, enough steps to load the kernels, or to capture and check a graph.
        timed(1 if lane.device == "cpu" else CHECKS * block_steps(recipe.batch_size))
        steps = 1
        while (seconds := timed(steps)) < SECONDS:
            steps *= 4
    return lane.workers * runs * steps * recipe.batch_size / seconds


def _workload(group: list[Recipe], data: Splits) -> Workload:
    few = Examples(data.train.images[:_IMAGES].copy(), data.train.labels[:_IMAGES].copy())
    samples = len(group) * (group[0].presentations or group[0].epochs * len(data.train))
    return Workload(
        group[0], replace(data, train=few, validation=None, test=None), samples, len(group)
    )
