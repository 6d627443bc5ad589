"""What is particular to the native engine: compilation, tiling and its own tanh."""

import os
import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding
from scipy.special import expit

from lenet_bench.engines.native.kernels import ensure_compiled
from lenet_bench.engines.native.tiles import tiling
from lenet_bench.recipes.presets import make_recipe
from tests.engines.cases import Case

TRAIN = """
import hashlib, sys
from lenet_bench.data.prepare import prepare
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.engines.native.kernels import ensure_compiled
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.training.loop import train

digits = load_dataset("mnist-5k", DataOptions())
ensure_compiled(lambda message: print(message, file=sys.stderr))
for preset in ("lenet5", "lenet5-modern", "lenet1989", "lenet1"):
    recipe = make_recipe(preset, train_size=300, epochs=2)
    (outcome,) = train([(recipe, 0)], prepare(digits, recipe))
    print(hashlib.sha256(outcome.arrays["test_scores"].tobytes()).hexdigest())
    print(outcome.metrics["test_loss"])
assert "torch" not in sys.modules
"""


def train_apart(**environment):
    command = [sys.executable, "-c", TRAIN]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=True
    )


@pytest.fixture(scope="module")
def from_the_cache():
    ensure_compiled(print)
    return train_apart()


def test_kernels_compile_once_say_so_and_give_the_same_bits_from_the_cache(
    tmp_path, from_the_cache
):
    fresh = train_apart(NUMBA_CACHE_DIR=str(tmp_path))
    assert fresh.stderr.count("Compiling") == 1
    assert "Compiling" not in from_the_cache.stderr
    assert len(set(fresh.stdout.split())) == 8
    assert fresh.stdout == from_the_cache.stdout


def test_tiles_for_narrower_registers_differ_only_by_rounding(from_the_cache):
    features = binding.get_host_cpu_features().flatten().replace("+avx512", "-avx512")
    narrow, native = (
        [float(loss) for loss in result.stdout.split()[1::2]]
        for result in (train_apart(NUMBA_CPU_FEATURES=features), from_the_cache)
    )
    assert narrow == pytest.approx(native, rel=1e-4)


@pytest.mark.parametrize("width", [8, 16, 40, 88, 304])
def test_tiles_cover_a_product_exactly_once(width):
    terms = np.stack([np.arange(20), 8 * np.arange(20)], axis=1)
    for rows in [*range(1, 30), 150, 784]:
        covered = np.zeros((rows, width), int)
        for tile, down, across in tiling(np.arange(rows), terms, width):
            assert len(down) % tile.rows == len(across) % tile.width == 0
            covered[np.ix_(down, across)] += 1
        assert (covered == 1).all()


@pytest.mark.parametrize(
    ("activation", "exact"),
    [("tanh", np.tanh), ("sigmoid", expit), ("scaled-tanh", lambda a: 1.7159 * np.tanh(2 * a / 3))],
)
def test_squashing_is_exact_to_float32_and_passes_nan_on(activation, exact):
    inputs = np.float32([*np.linspace(-25, 25, 2001), 1e-20, 1e30, -np.inf, np.nan])
    case = Case(make_recipe("net1", activation=activation), count=1, classes=len(inputs))
    case.weights["output.weight"][:] = 0
    case.weights["output.bias"][:] = inputs
    scores = case.engine("native").evaluate(case.data).scores[0, 0]
    np.testing.assert_allclose(scores, exact(inputs.astype(float)), rtol=5e-7, atol=2e-7)


def test_training_leaves_the_callers_floating_point_mode_alone():
    case = Case(make_recipe("net1"))
    case.engine("native").evaluate(case.data)
    assert (np.float32([1e-38]) / 100).view(np.int32)[0] != 0
