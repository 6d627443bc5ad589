"""The native engine as a loop to time, in this process or in one without AVX-512."""

from functools import cache, partial
from itertools import count

import numpy as np
from llvmlite import binding

from benchmarks.timing import Loop
from lenet_bench.data.prepare import prepare
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.data.splits import Examples
from lenet_bench.engines.native.engine import NativeEngine
from lenet_bench.engines.protocol import Member
from lenet_bench.networks.build import build_network
from lenet_bench.networks.layers import Network
from lenet_bench.networks.weights import initial_weights
from lenet_bench.processes import Child
from lenet_bench.recipes.recipe import Recipe

MNIST_EPOCH = 60_000


def set_up(recipe: Recipe) -> tuple[Network, Examples]:
    data = prepare(load_dataset("mnist-5k", DataOptions()), recipe).train
    return build_network(recipe), Examples(data.images[:3840], data.labels[:3840])


def native(recipe: Recipe) -> Loop:
    """One epoch, with as large a share of curvature estimation as an epoch of MNIST has."""
    network, data = set_up(recipe)
    engine = NativeEngine(network, [Member(recipe, 0, initial_weights(network, recipe, 0))], data)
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


def without_avx512(recipe: Recipe) -> Loop:
    """The same loop, in a process whose kernels are compiled for narrower registers."""
    return partial(_narrow_process().call, _turn, recipe)


@cache
def _narrow_process() -> Child:
    features = binding.get_host_cpu_features().flatten().replace("+avx512", "-avx512")
    return Child({"NUMBA_CPU_FEATURES": features})


_kept = cache(native)


def _turn(recipe: Recipe) -> float:
    return _kept(recipe)()
