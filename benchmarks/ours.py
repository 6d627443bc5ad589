"""The native engine as a loop to time, in this process or in one with other code or features."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.timing import Loop
from lenet_bench.data.prepare import prepare
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.data.splits import Examples
from lenet_bench.engines.native.engine import NativeEngine
from lenet_bench.engines.protocol import Member
from lenet_bench.networks.build import build_network
from lenet_bench.networks.layers import Network
from lenet_bench.networks.weights import initial_weights
from lenet_bench.recipes.recipe import Recipe

MNIST_EPOCH = 60_000
_SERVE = """
import json, sys, time
from benchmarks import ours

loop = getattr(ours, sys.argv[1])(ours.Recipe(**json.loads(sys.argv[2])))
for _ in sys.stdin:
    start = time.process_time()
    print(loop(), time.process_time() - start, flush=True)
"""


def set_up(recipe: Recipe) -> tuple[Network, Examples]:
    data = prepare(load_dataset("mnist-5k", DataOptions()), recipe).train
    return build_network(recipe), Examples(data.images[:3840], data.labels[:3840])


def engine_of(recipe: Recipe) -> tuple[NativeEngine, Examples]:
    network, data = set_up(recipe)
    if network.connections > 5_000_000:  # so that a turn stays short
        data = Examples(data.images[:640], data.labels[:640])
    return NativeEngine(
        network, [Member(recipe, 0, initial_weights(network, recipe, 0))], data
    ), data


def evaluating(recipe: Recipe) -> Loop:
    engine, data = engine_of(recipe)
    return lambda: engine.evaluate(data).losses.size


def native(recipe: Recipe) -> Loop:
    """One epoch, with as large a share of curvature estimation as an epoch of MNIST has."""
    engine, data = engine_of(recipe)
    order = np.random.default_rng(0).permutation(len(data))[None]
    probes = order[:, : recipe.curvature_samples * len(data) // MNIST_EPOCH]
    rates = np.full((1, len(data) // recipe.batch_size), recipe.lr)
    epochs = count()

    def loop() -> float:
        if recipe.optimizer == "sdlm":
            engine.estimate_curvature(probes)
        engine.train_epoch(next(epochs), order, rates, np.array([True]))
        return len(data)

    return loop


@contextmanager
def apart(
    work: Callable[[Recipe], Loop], recipe: Recipe, checkout: Path, **environment: str
) -> Iterator[Callable[[], list[float]]]:
    """A checkout's own `native` or `evaluating` loop, in another process.

    Each call runs it once, and returns its samples and its seconds of processor time.
    """
    settings = json.dumps(recipe.model_dump(exclude_defaults=True))
    command = [sys.executable, "-c", _SERVE, work.__name__, settings]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=checkout, env=os.environ | environment, **pipes) as child:

        def turn() -> list[float]:
            print(file=child.stdin, flush=True)
            return [float(number) for number in child.stdout.readline().split()]

        yield turn
