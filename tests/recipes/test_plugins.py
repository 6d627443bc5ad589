import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

from lenet_bench import InputError, register
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.data.splits import Splits
from lenet_bench.recipes import plugins
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.recipes.recipe import plugin_parameters
from lenet_bench.recipes.registry import BUILT_IN, CHOICES
from lenet_bench.results.run import Run
from lenet_bench.training.loop import train
from tests.engines.torch.stacked import assert_same_weights, engine_of, images_for, one_epoch
from tests.plugged import forget_plugins, plugin  # noqa: F401

# ruff: noqa: F811

DOUBLE = '@register("activation")\ndef double(x):\n    return 2 * x\n'
TWINS = """
register("activation", "my-tanh")(torch.nn.Tanh)
register("activation", "my-relu")(torch.nn.ReLU(inplace=True))
register("pooling", "my-average")(torch.nn.AvgPool2d(2))
register("optimizer", "my-adam")(torch.optim.Adam)

@register("init", "my-lush")
def lush(rng, shape, fan_in, fan_out):
    return rng.uniform(-1, 1, shape) / fan_in**0.5
"""


def run_id(**settings):
    return Run(make_recipe("lenet5-modern", **settings), 0, "data").id


def weights_after(recipe, seed=0):
    data = Splits(images_for(recipe, 6), None, None, tuple("0123456789"))
    (outcome,) = train([(recipe.with_settings({"epochs": 2}), seed)], data, engine="torch")
    return outcome.weights


def as_on_a_worker():
    sources = pickle.dumps(plugins.loaded_plugins())
    forget_plugins()
    plugins.install_plugins(pickle.loads(sources))


@pytest.mark.parametrize(
    "settings",
    [
        {"activation": "tanh"},
        {"activation": "relu"},
        {"pooling": "average"},
        {"init": "lush"},
        {"optimizer": "adam", "weight_decay": 0.1, "schedule": "linear"},
    ],
    ids=lambda settings: next(iter(settings.values())),
)
def test_a_plugin_that_rewrites_a_built_in_choice_trains_as_that_does(plugin, settings):
    plugin(TWINS)
    built_in = make_recipe("lenet1", head="linear", batch_size=3, **settings)
    setting, value = next(iter(settings.items()))
    twin = built_in.with_settings({setting: f"my-{value}"})
    as_on_a_worker()
    assert_same_weights(weights_after(twin), weights_after(built_in), 1e-5)


def test_sdlm_squares_the_slopes_of_overlapping_pooling_windows(plugin):
    plugin('register("pooling", "wide")(torch.nn.AvgPool2d(4, 2, 1))')
    recipe = make_recipe("lenet1", pooling="wide", activation="none", head="linear")
    engine = engine_of([(recipe, 0)], images_for(recipe, 1))
    engine.estimate_curvature(np.array([[0]]))
    above = (engine.weights(0)["output.weight"] ** 2).sum(axis=0).reshape(12, 4, 4)
    inside = np.outer([3, 4, 4, 3], [3, 4, 4, 3])  # of each window's inputs, those not padding
    expected = (above * inside / 16**2).sum(axis=(1, 2))
    np.testing.assert_allclose(engine.curvature(0)["H3.bias"], expected)


def test_a_whole_module_trains_as_it_would_by_hand_and_repeats_for_a_seed(plugin):
    plugin(
        '@register("architecture")\n'
        "def net(shape, classes):\n"
        "    layers = torch.nn.Flatten(), torch.nn.Linear(shape[1] * shape[2], classes)\n"
        "    return torch.nn.Sequential(*layers, torch.nn.BatchNorm1d(classes))\n"
    )
    recipe = make_recipe("lenet5-modern", architecture="Net", optimizer="sgd", lr=0.1)
    data = images_for(recipe, 6)
    engine = engine_of([(recipe, 0)], data)
    by_hand = plugins.implementation_of("architecture", "net")((1, 28, 28), 10).double()
    by_hand.load_state_dict({k: torch.tensor(v) for k, v in engine.weights(0).items()})
    one_epoch(engine, [(recipe, 0)], 6)
    scores = by_hand(torch.tensor(data.images / 255))
    torch.nn.functional.cross_entropy(scores, torch.tensor(data.labels)).backward()
    torch.optim.SGD(by_hand.parameters(), lr=0.1).step()
    expected = {name: value.numpy() for name, value in by_hand.state_dict().items()}
    assert_same_weights(engine.weights(0), expected, 1e-12)
    assert engine.stack.flat.numel() == 784 * 10 + 10 + 2 * 10
    assert_same_weights(weights_after(recipe), weights_after(recipe))
    assert not np.allclose(weights_after(recipe)["1.weight"], weights_after(recipe, 1)["1.weight"])


def test_a_plugins_random_draws_come_from_the_runs_seed(plugin):
    plugin('register("activation", "noisy")(lambda x: x + torch.randn_like(x))')
    recipe = make_recipe("net2", activation="noisy")
    first = weights_after(recipe)
    torch.manual_seed(1234)
    assert_same_weights(first, weights_after(recipe))


def test_a_preset_starts_from_its_base_and_may_use_what_the_file_registers_later(plugin):
    plugin(
        '@register("preset")\ndef mine():\n    return {"base": "caffe", "activation": "double"}\n'
        + DOUBLE
    )
    assert make_recipe("mine") == make_recipe("caffe", activation="double")


def test_editing_a_file_changes_the_ids_of_the_runs_that_use_it_and_no_others(plugin):
    plugin(TWINS, "twins.py")
    plugin(DOUBLE)
    uses = [{"activation": "double"}, {"activation": "my-tanh"}, {}]
    before = [run_id(**settings) for settings in uses]
    plugin(DOUBLE.replace("2", "3"))
    assert [run_id(**settings) in before for settings in uses] == [False, True, True]


def test_a_copy_of_a_file_elsewhere_with_a_bom_and_crlf_keeps_its_ids(plugin, tmp_path):
    plugin(DOUBLE)
    before = run_id(activation="double")
    copy = tmp_path / "копия 2.py"
    copy.write_text((tmp_path / "ideas.py").read_text(), encoding="utf-8-sig", newline="\r\n")
    plugins.load_plugin(copy)
    assert run_id(activation="double") == before


def test_a_name_that_an_edit_removes_is_gone(plugin):
    plugin(DOUBLE)
    plugin(DOUBLE.replace("double", "twice"))
    assert "twice" in CHOICES["activation"] and "double" not in CHOICES["activation"]


def test_a_module_beside_the_file_counts_in_ids_and_goes_to_workers(plugin, tmp_path):
    ids = set()
    for factor in (2, 3):
        (tmp_path / "beside.py").write_text(f"def scale(x):\n    return {factor} * x\n")
        plugin('import beside\nregister("activation", "scale")(lambda x: beside.scale(x))')
        ids.add(run_id(activation="scale"))
    assert len(ids) == 2 and not (tmp_path / "__pycache__").exists()
    (tmp_path / "beside.py").unlink()
    as_on_a_worker()
    assert plugins.implementation_of("activation", "scale")(5) == 15


def test_a_direct_registration_follows_the_helpers_and_constants_that_it_uses(plugin):
    notebook = {"__name__": "__main__", "register": register, "torch": torch}
    cell = (
        '@register("activation")\n'
        "class Leaky(torch.nn.Module):\n"
        "    def __init__(self):\n"
        "        super(Leaky, self).__init__()\n"
        "    def forward(self, x):\n"
        "        return helper(x)\n"
        "def helper(x):\n"
        "    return SLOPE * x\n"
    )

    def id_after(code):
        exec(code, notebook)
        plugins.refresh_registered()
        return run_id(activation="leaky")

    first = id_after(cell + "SLOPE = torch.tensor(2.0)")
    assert id_after("\n\nunrelated = 1\n" + cell + "SLOPE = torch.tensor(2.0)") == first
    assert id_after("SLOPE = torch.tensor(3.0)") != first
    as_on_a_worker()
    assert plugins.implementation_of("activation", "leaky")()(2) == 6


def test_a_worker_imports_torch_only_when_it_calls_a_plugin_that_needs_it(plugin):
    plugin(TWINS)
    code = (
        "import pickle, sys, numpy; from lenet_bench.recipes import plugins\n"
        "plugins.install_plugins(pickle.load(sys.stdin.buffer))\n"
        "plugins.implementation_of('init', 'my-lush')(numpy.random.default_rng(), (2,), 1, 1)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(plugins.loaded_plugins()), check=True
    )


def test_entry_points_register_and_a_broken_one_is_only_a_warning(
    plugin, tmp_path, monkeypatch, capsys
):
    site = tmp_path / "site-packages"
    (site / "ideas-1.dist-info").mkdir(parents=True)
    (site / "ideas-1.dist-info/METADATA").write_text("Name: ideas\nVersion: 1\n")
    (site / "ideas-1.dist-info/entry_points.txt").write_text(
        "[lenet_bench.plugins]\nbad = installed_bad\ngood = installed_good\n"
    )
    (site / "installed_good.py").write_text("from lenet_bench import register\n" + DOUBLE)
    (site / "installed_bad.py").write_text("1 / 0")
    monkeypatch.syspath_prepend(site)
    plugins.load_entry_points.__wrapped__()
    assert 'plugin "bad" is left out: installed_bad.py:1: ZeroDivision' in capsys.readouterr().err
    before = run_id(activation="double")
    del sys.modules["installed_good"]
    (site / "installed_good.py").write_text(
        "from lenet_bench import register\n" + DOUBLE[:-1] + "+0"
    )
    plugins.load_entry_points.__wrapped__()
    assert run_id(activation="double") != before
    as_on_a_worker()
    del sys.modules["installed_good"]
    assert plugins.implementation_of("activation", "double")(4) == 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(:", "ideas.py:3: SyntaxError"),
        ("\nimport nowhere", "ideas.py:4: ModuleNotFoundError: No module named 'nowhere'"),
        ("torch.ones(2) @ torch.ones(3)", "ideas.py:3: RuntimeError"),
        ("raise SystemExit(3)", "ideas.py:3: SystemExit"),
        ("x = 1", "ideas.py registers nothing"),
        ("@register\ndef f(x): ...", "ideas.py:3: register needs the kind"),
        ('register("poolin")', 'ideas.py:3: unknown kind .* did you mean "pooling"'),
        (DOUBLE.replace("double", "ReLU"), 'ideas.py:3: activation "relu" is built in'),
        ('register("preset", "lenet5")(dict)', 'preset "lenet5" is built in'),
        ('register("activation")(lambda x: x)', "needs a name"),
        ('register("activation", "a b")(abs)', "needs a name"),
        ('register("activation", "a")(3)', "takes a function or a class"),
        (DOUBLE + DOUBLE, "ideas.py:6: .* already registered at ideas.py:3"),
        ('register("init", "a")(lambda shape: 0)', r"as a\(rng, shape, fan_in, fan_out\)"),
        ('register("architecture", "a")(lambda width: 0)', "required argument: 'width'"),
        ('register("preset", "a")(lambda: {"poolin": 1})', 'ideas.py:3: .* mean "pooling"'),
        ('register("preset", "a")(lambda: 1)', "must return a dict"),
        (
            'numbers = (n for n in [1])\nregister("pooling", "a")(lambda x: numbers)',
            'ideas.py:4: pooling "a" uses something that cannot be sent to a worker',
        ),
    ],
)
def test_a_mistake_in_a_plugin_file_is_named_with_its_line(plugin, text, message):
    with pytest.raises(InputError, match=message):
        plugin(text)


def test_a_missing_or_utf_16_file_and_one_name_in_two_files_are_refused(plugin, tmp_path):
    (tmp_path / "wide.py").write_text(DOUBLE, encoding="utf-16")
    for name, message in (("wide.py", "save it as UTF-8"), ("absent.py", "no plugin file")):
        with pytest.raises(InputError, match=message):
            plugins.load_plugin(tmp_path / name)
    with pytest.raises(InputError, match=r"second\.py:3: .* also registered in ideas\.py"):
        plugin(DOUBLE, "second.py", beside=[plugin(DOUBLE)])


@pytest.mark.parametrize(
    ("kind", "code", "message"),
    [
        ("activation", "lambda x: None", "but returned NoneType"),
        ("pooling", "lambda x: x", r"\(1, 4, 12, 12\), but returned \(1, 4, 24, 24\)"),
        ("optimizer", "lambda parameters, lr: 1", "must give a torch.optim.Optimizer"),
        ("architecture", "lambda: 1", "must give an nn.Module"),
        ("architecture", "lambda: torch.nn.Flatten()", r"\(2, 10\), but returned \(2, 256\)"),
        ("architecture", "lambda: torch.nn.Linear(3, 3)", r"fails on images of shape \(2, 1, 16"),
    ],
)
def test_a_plugin_that_gives_the_wrong_thing_is_named(plugin, kind, code, message):
    plugin(f'register("{kind}", "bad")({code})')
    recipe = make_recipe("lenet1", **{"optimizer": "sgd", kind: "bad"})
    as_on_a_worker()
    with pytest.raises(InputError, match=message):
        weights_after(recipe)


@pytest.mark.parametrize("kind", ["activation", "init"])
def test_a_fault_on_a_worker_is_traced_to_the_plugins_file_and_line(plugin, kind):
    plugin(f'@register("{kind}")\ndef bad(*_):\n    return [1 / n for n in [0]]')
    recipe = make_recipe("net2", **{kind: "bad"})
    as_on_a_worker()
    with pytest.raises(ZeroDivisionError) as caught:
        weights_after(recipe)
    assert str(plugins.plugin_fault(caught.value)).startswith("ideas.py:5: ZeroDivisionError")


def test_a_data_set_that_fails_is_bad_input_with_its_line(plugin):
    plugin('@register("dataset")\ndef mine():\n    return open("absent.npz")')
    with pytest.raises(InputError, match=r"ideas\.py:5: FileNotFoundError"):
        load_dataset("mine", DataOptions())


def test_a_metric_is_no_setting_and_its_failure_is_bad_input_with_its_line(plugin):
    plugin('@register("metric")\ndef margin(scores, labels):\n    return -scores[labels]')
    assert "metric" not in CHOICES
    with pytest.raises(InputError, match=r"ideas\.py:5: IndexError"):
        plugins.PLUGIN_METRICS["margin"].implementation(np.ones(2), 7)
    with pytest.raises(InputError, match='metric "test_error" is built in'):
        plugin('register("metric", "test_error")(lambda scores, labels: labels)')


def test_comments_layout_and_other_plugins_in_the_file_leave_ids_alone(plugin):
    plugin(DOUBLE)
    before = run_id(activation="double")
    plugin(
        'import numpy\nregister("metric", "top")(lambda scores, labels: scores.max(1))\n'
        "@register('activation')  # mine\ndef double(\n  x,\n):\n  '''Twice.'''\n  return (2*x)"
    )
    assert run_id(activation="double") == before


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ("K = 2\ndef f(x): return K * x", "2", "3"),
        ("def g(x): return x + 2\ndef f(x): return g(x)", "2", "3"),
        ("a = abs; b = min; c = abs\ndef f(x): return a(b(c(x)))", "c = abs", "c = min"),
        ("f = torch.nn.LeakyReLU(0.2)", "2", "3"),
        ("g = 0; f = lambda x: 2 * x", "2", "3"),
        ("from torch import tanh as f", "tanh", "relu"),
    ],
)
def test_an_edit_to_whatever_a_plugin_reaches_changes_its_id(plugin, text, old, new):
    ids = set()
    for version in (text, text.replace(old, new)):
        plugin(version + '\nregister("activation", "f")(f)')
        ids.add(run_id(activation="f"))
    assert len(ids) == 2


def test_an_id_holds_no_address_and_no_state_of_a_global_generator(plugin):
    text = (
        "from random import random\nfrom numpy.random import rand\nsome = {lambda: 1, lambda: 2}\n"
        'register("activation", "f")(lambda x: (some and random(), rand()))'
    )
    plugin(text)
    before = run_id(activation="f")
    first = plugins.implementation_of("activation", "f")(0)
    plugin(text)
    assert run_id(activation="f") == before
    draws = []
    for _ in range(2):
        as_on_a_worker()
        draws.append(plugins.implementation_of("activation", "f")(0))
    assert len({*first, *draws[0], *draws[1]}) == 6


@pytest.mark.parametrize(
    ("kind", "code", "keywords"),
    [
        ("activation", "lambda x, beta=1.0, *, on=True, table=(1, 2): x", {"beta": 1, "on": True}),
        ("activation", "torch.nn.Hardshrink", {"lambd": 0.5}),
        ("activation", "torch.nn.Hardshrink(0.1)", {}),
        ("optimizer", "lambda p, lr=1, weight_decay=0, rho=0.9: p", {"rho": 0.9}),
        ("architecture", "lambda classes=10, maps=6: maps", {"maps": 6}),
        ("loss", "lambda scores, labels, gamma=2, reduction='mean': 0", {"gamma": 2}),
        ("schedule", "lambda progress=0, warm=None: 1", {"warm": None}),
        ("augment", "lambda images, mode='cut': images", {"mode": "cut"}),
        ("dataset", "lambda size=3: size", {}),
    ],
)
def test_the_keywords_that_we_do_not_pass_are_settings_on_workers_too(plugin, kind, code, keywords):
    plugin(f'register("{kind}", "mine")({code})')
    expected = {f"mine.{keyword}": default for keyword, default in keywords.items()}
    assert plugin_parameters() == expected
    as_on_a_worker()
    assert plugin_parameters() == expected


@pytest.mark.parametrize(
    "next_study",
    [plugins.restore_built_ins, lambda: (as_on_a_worker(), plugins.install_plugins(()))],
)
def test_a_plugin_wins_a_name_that_release_1_left_free_for_its_own_study(plugin, next_study):
    plugin(DOUBLE.replace("double", "gelu"))
    assert plugins.implementation_of("activation", "gelu")(4) == 8
    next_study()
    assert CHOICES["activation"].get("gelu") == BUILT_IN["activation"].get("gelu")
