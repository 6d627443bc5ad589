"""SDLM in both engines, against the 1998 paper's equations worked connection by connection."""

from collections import defaultdict
from itertools import product

import numpy as np
import pytest

from lenet_bench.networks.layers import RBF, Convolution, Dense, Pooling
from lenet_bench.recipes.presets import make_recipe
from tests.engines.cases import Case, assert_all_close


def connections(layer, weights):
    """Each connection as (unit i, input j, weight's name, weight's index); j is None for a bias,
    and "outside" for padding."""
    w, b = f"{layer.name}.weight", f"{layer.name}.bias"
    maps, height, width = layer.input
    for i, (m, y, x) in enumerate(np.ndindex(layer.output)):
        if isinstance(layer, Dense):
            yield from ((i, j, w, (i, j)) for j in range(maps * height * width))
            yield i, None, b, (i,)
        elif isinstance(layer, Pooling):
            for dy, dx in product(range(2), repeat=2):
                yield i, (m * height + 2 * y + dy) * width + 2 * x + dx, w, (m,)
            yield i, None, b, (m,)
        elif isinstance(layer, Convolution):
            for source, dy, dx in product(np.flatnonzero(layer.table[m]), range(5), range(5)):
                row, column = (
                    layer.stride[0] * p + d - layer.padding[0] for p, d in ((y, dy), (x, dx))
                )
                inside = 0 <= row < height and 0 <= column < width
                j = (source * height + row) * width + column if inside else "outside"
                yield i, j, w, (m, source, dy, dx)
            yield i, None, b, (m, y, x)[: weights[b].ndim]


def slow_curvature(case, example):
    recipe = case.recipe
    weights = {name: values.astype(float) for name, values in case.weights.items()}
    pixels = case.data.images[example].ravel() / 255
    state = recipe.background + (recipe.ink - recipe.background) * pixels
    passes = []
    for layer in (layer for layer in case.network.layers if not isinstance(layer, RBF)):
        inputs = dict(enumerate(state.tolist())) | {None: 1.0, "outside": recipe.background}
        wires, sums = list(connections(layer, weights)), [0.0] * layer.units
        for i, j, name, k in wires:
            sums[i] += weights[name].item(k) * inputs[j]
        a = np.array(sums)
        state, slope = 1.7159 * np.tanh(2 * a / 3), 1.7159 * 2 / 3 / np.cosh(2 * a / 3) ** 2
        if layer.activation == "none":
            state, slope = a, np.ones_like(a)
        passes.append((wires, inputs, slope))

    if recipe.loss == "cross-entropy":
        p = np.exp(state) / np.exp(state).sum()
        d2_states = p * (1 - p)
    else:
        d2_states = np.full(len(state), recipe.loss_scale)  # 2 for equation 8 as printed
    h = {name: np.zeros_like(w) for name, w in weights.items() if "prototypes" not in name}
    for wires, inputs, slope in reversed(passes):
        d2_sums, below = (slope**2 * d2_states).tolist(), defaultdict(float)
        for i, j, name, k in wires:
            h[name][k] += d2_sums[i] * inputs[j] ** 2  # equations 23 to 25
            below[j] += weights[name].item(k) ** 2 * d2_sums[i]  # equation 27
        d2_states = np.array([below[j] for j in range(len(inputs) - 2)])
    return h


@pytest.mark.parametrize(
    ("preset", "settings", "examples"),
    [
        ("lenet5", {"loss_scale": 2, "init": "lecun"}, [5]),
        ("lenet1989", {"init": "lecun", "bias_init": "torch"}, [2, 7]),
        ("lenet1", {"head": "linear", "loss": "cross-entropy", "init": "lecun"}, [0, 1]),
    ],
)
def test_curvature_follows_equations_23_to_27(preset, settings, examples):
    case = Case(make_recipe(preset, **settings))
    each = [slow_curvature(case, example) for example in examples]
    expected = {name: np.mean([h[name] for h in each], axis=0) for name in each[0]}
    for engine, tolerance in zip(case.engines(), (1e-4, 1e-9), strict=True):
        engine.estimate_curvature(np.array([examples]))
        assert_all_close(engine.curvature(0), expected, tolerance)


@pytest.mark.parametrize("name", ["native", "torch"])
def test_each_weight_steps_by_equation_21(name):
    case = Case(make_recipe("lenet5", mu=0.05))
    engine = case.engine(name)
    engine.estimate_curvature(np.array([[1, 2]]))
    h, gradients = engine.curvature(0), engine.gradients(0, np.array([3]))
    engine.train_epoch(0, np.array([[3]]), np.array([[0.01]]), np.array([True]))
    moved = {key: engine.weights(0)[key] - case.weights[key] for key in h}
    assert_all_close(moved, {key: -0.01 / (0.05 + h[key]) * gradients[key] for key in h}, 1e-4)
