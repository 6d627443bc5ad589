"""What is particular to the native engine: compilation, tiling, bounds and its own functions."""

import os
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding
from scipy.special import expit, ndtr

import lenet_bench
from lenet_bench.data.distortions import distort
from lenet_bench.data.splits import Examples
from lenet_bench.engines.native import lowering
from lenet_bench.engines.native.first_layer_kernels import convolve_and_pool
from lenet_bench.engines.native.kernels import OPERATIONS, ensure_compiled, run_program
from lenet_bench.engines.native.layer_kernels import clear, copy_rows
from lenet_bench.engines.native.lowering import Lowered
from lenet_bench.engines.native.memory import Memory
from lenet_bench.engines.native.program import Writer, table
from lenet_bench.engines.native.support import SUPPORTED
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


WITHOUT_A_CACHE = """
import sys
import numpy as np
from lenet_bench.data.distortions import distort
from lenet_bench.engines.native.kernels import ensure_compiled

print(distort(np.uint8(np.arange(64).reshape(1, 1, 8, 8)), np.arange(1), "shift", 3, 0))
ensure_compiled(sys.exit)  # the announcement ends the process, as the kernels take long
"""


def test_where_no_cache_folder_can_be_written_kernels_compile_and_say_so(tmp_path):
    package = tmp_path / "lenet_bench"
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(lenet_bench.__file__).parent, package, ignore=caches)
    # A file in the folder's place stops root too, which permissions do not.
    for folder in (package / "data", package / "engines" / "native", tmp_path):
        (folder / "__pycache__").touch()
    homes = dict.fromkeys(
        ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(tmp_path / "__pycache__")
    )
    command = [sys.executable, "-Bc", WITHOUT_A_CACHE]
    ended = subprocess.run(
        command, cwd=tmp_path, env=os.environ | homes, capture_output=True, text=True
    )
    expected = distort(np.uint8(np.arange(64).reshape(1, 1, 8, 8)), np.arange(1), "shift", 3, 0)
    assert ended.stdout == f"{expected}\n"
    assert ended.stderr.startswith("Compiling") and "set NUMBA_CACHE_DIR" in ended.stderr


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


@pytest.mark.parametrize(
    ("activation", "exact"),
    [
        ("gelu", lambda a: a * ndtr(a)),
        ("silu", lambda a: a * expit(a)),
        ("elu", lambda a: np.where(a > 0, a, np.expm1(np.minimum(a, 0)))),
        ("leaky-relu", lambda a: np.maximum(a, 0.01 * a)),
    ],
)
def test_the_other_activations_are_exact_to_float32_far_out_and_pass_nan_on(activation, exact):
    def outputs(inputs):
        recipe = make_recipe(
            "lenet5-modern", layers=f"full {len(inputs)} {activation}", image_size=4
        )
        case = Case(recipe, count=1, classes=len(inputs))
        case.weights["F1.weight"][:], case.weights["F1.bias"][:] = 0, inputs
        case.weights["output.weight"][:], case.weights["output.bias"][:] = np.eye(len(inputs)), 0
        return case.engine("native").evaluate(case.data).scores[0, 0]

    inputs = np.float32([*np.linspace(-12, 12, 401), -86, -88, -1e-20, 1e-20, -1e30, 1e30])
    np.testing.assert_allclose(outputs(inputs), exact(inputs.astype(float)), rtol=1e-6, atol=4e-7)
    assert np.isnan(outputs([np.nan, np.nan])).all()


def test_an_edit_to_the_noise_compiles_the_distortions_anew(tmp_path):
    package = tmp_path / "lenet_bench"
    (package / "data").mkdir(parents=True)
    (package / "__init__.py").touch()
    for name in ("compiled.py", "randomness.py", "data/distortions.py"):
        shutil.copy(Path(lenet_bench.__file__).parent / name, package / name)
    script = (
        "import numpy as np; from lenet_bench.data.distortions import distort; "
        "print(distort(np.uint8(np.arange(64).reshape(1, 1, 8, 8)), np.arange(1), 'shift', 3, 0))"
    )
    before = subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path)
    noise = package / "randomness.py"
    noise.write_bytes(noise.read_bytes().replace(b"return x >> 8", b"return x >> 9"))
    assert subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path) != before


@pytest.mark.parametrize("setting", sorted(SUPPORTED.keys() - {"head"}))  # a head is a layer
def test_an_unknown_choice_is_an_error_and_not_some_other_choice(setting):
    recipe = make_recipe("lenet5", head="linear").model_copy(update={setting: "novel"})
    case = Case(recipe, count=1)
    with pytest.raises(ValueError, match='"novel"'):
        case.engine("native").train_epoch(0, np.array([[0]]), np.ones((1, 1)), np.array([True]))


@pytest.mark.parametrize(
    ("shape", "label", "fault"),
    [
        ((1, 64, 64), 0, "images of"),
        ((3, 16, 16), 0, "images of"),
        ((1, 8, 32), 0, "images of"),
        ((1, 16, 16), 10, "label"),
        ((1, 16, 16), -1, "label"),
    ],
)
def test_a_batch_that_does_not_fit_the_network_is_refused(shape, label, fault):
    engine = Case(make_recipe("net1")).engine("native")
    with pytest.raises(ValueError, match=fault):
        engine.evaluate(Examples(np.zeros((1, *shape), np.uint8), np.array([label])))


@pytest.mark.parametrize(("example", "rates", "fault"), [(12, 1, "example"), (0, 2, "rates")])
def test_an_epoch_that_does_not_fit_the_data_is_refused(example, rates, fault):
    engine = Case(make_recipe("net1", augment="shift"), count=12).engine("native")
    with pytest.raises(ValueError, match=fault):
        engine.train_epoch(0, np.array([[example]]), np.ones((1, rates)), np.array([True]))


def test_the_checker_passes_an_arrays_last_float_and_refuses_any_beyond():
    memory = Memory(capacity=2)
    one, each = memory.reserve(16), memory.reserve(16, per_sample=True)

    def check(samples, operation, **operands):
        code = Writer(samples, training=False, squared=False, fused=None)
        code.each(operation, **operands)
        code.finish().check(memory.starts)

    check(2, copy_rows, y=one, x=each, rows=table([0, 12], 12), length=4)
    for samples, operation, operands in [
        (1, clear, {"y": one, "size": 17}),
        (1, clear, {"y": one.plus(-8), "size": 8}),
        (3, clear, {"y": each, "size": 8}),
        (2, copy_rows, {"y": one, "x": each, "rows": table([0, 13], 12), "length": 4}),
        (2, copy_rows, {"y": one, "x": each, "rows": table(0, [0, -1]), "length": 4}),
    ]:
        with pytest.raises(IndexError, match="leaves its array"):
            check(samples, operation, **operands)


SMALL = {"image_size": 9, "head": "rbf", "prototypes": "learned", "batch_size": 2}
EVERY_KERNEL = [
    {"layers": "conv 3 3x3 pad 1 gelu, pool 3x3 stride 2 max, norm, dropout 0.5, full 5 tanh"},
    {"layers": "conv 9 2x2 silu, pool subsample elu, conv 2 2x2 relu", "optimizer": "momentum"},
    {"layers": "full 20 leaky-relu, full 7", "optimizer": "sdlm", "batch_size": 1},
    {"layers": "full 100", "optimizer": "sgd", "batch_size": 1, "background": -1},
    {"layers": "full 100"},
    {"layers": "conv 30 4x4, conv 3 3x3, pool"},
    {"layers": "conv 6 5x5, pool, conv 9 5x5, pool", "image_size": 16, "batch_size": 8},
    {"layers": "conv 6 5x5 tanh, pool subsample", "image_size": 18},
    {"layers": "conv 20 1x2, add(conv 20 3x3 pad 1 groups 20 | same), pool 2x3 pad 1 relu6"},
]


def test_no_kernel_touches_more_than_it_declares_to_the_checker():
    """Each instruction runs alone, amid two kinds of junk that it must neither change nor heed."""
    rng, tried = np.random.default_rng(0), set()
    for settings, task in product(EVERY_KERNEL, ("train", "evaluate")):
        case = Case(make_recipe("lenet5-modern", **SMALL | settings))
        lowered = Lowered(case.network, case.recipe, 8, ink=0.2)
        program = lowered.program(task, case.recipe.batch_size)
        start = rng.random(lowered.memory.starts[-1], np.float32)
        for line, (code, *_) in enumerate(program.instructions):
            tried.add(code)
            declared = np.zeros(len(start), bool)
            for _, place, floats in program.spans(line):
                declared[place.offset :][:floats] = True
            blocks = [np.where(declared, start, np.float32(junk)) for junk in (-7, np.nan)]
            for block in blocks:
                run_alone(program, line, block)
            name = OPERATIONS[code].compiled.__name__
            assert (blocks[0][~declared] == -7).all(), name
            assert blocks[0][declared].tobytes() == blocks[1][declared].tobytes(), name
    assert tried == set(range(len(OPERATIONS)))


def run_alone(program, line, block):
    loops, zero = np.array([[line, line + 1, 1, 0]]), np.zeros(1, np.int64)
    pixels = np.ones((1, 18 * 18), np.uint8)
    scores, losses = np.ones((1, 10), np.float32), np.ones(1, np.float32)
    example = (pixels, zero, zero, np.ones(1), 0, 0, scores, losses)
    run_program(program.instructions, loops, program.tables, block, *example)


@pytest.mark.parametrize("background", [0, -0.1])
@pytest.mark.parametrize("plane", [(32, 32), (21, 16), (14, 22)])
@pytest.mark.parametrize(
    "layers",
    [
        "conv 6 5x5, pool",
        "conv 8 5x5 pad 2 tanh, pool subsample tanh",
        "conv 1 5x5 sigmoid, pool average",
    ],
)
def test_skipping_the_blank_parts_of_an_image_changes_no_bit(
    layers, plane, background, monkeypatch
):
    settings = {"architecture": "mlp", "layers": layers, "background": background, "batch_size": 12}
    height, width = (side - 4 * ("pad" in layers) for side in plane)
    case = Case(make_recipe("lenet5-modern", **settings), plane=(height, width), ink=0.02)
    case.data.images[0], case.data.images[1] = 0, 255

    def results():
        engine = case.engine("native")
        codes = engine._learners[0].lowered.program("evaluate", 12).instructions[:, 0]
        arrays = engine.evaluate(case.data).scores, *engine.gradients(0, np.arange(12)).values()
        return OPERATIONS.index(convolve_and_pool) in codes, [a.tolist() for a in arrays]

    skipped, expected = results()
    monkeypatch.setattr(lowering, "LITTLE_INK", 0)
    assert skipped and results() == (False, expected)


def test_denormals_count_as_zero_inside_the_kernels():
    case = Case(make_recipe("net1", head="linear"), count=1)
    case.weights["output.weight"][:] = 1e-39
    assert not case.engine("native").evaluate(case.data).scores.any()
