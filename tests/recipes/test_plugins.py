import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

from lenet_bench import InputError
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.data.splits import Splits
from lenet_bench.recipes import plugins, presets
from lenet_bench.recipes.choices import CHOICES
from lenet_bench.studies.planning import plan_study
from lenet_bench.training.loop import train
from tests.engines.torch.stacked import assert_same_weights, engine_of, images_for, one_epoch
from tests.plugged import (
    DOUBLE,
    REGISTRY,
    TWINS,
    as_on_a_worker,
    implementation_of,
    make_recipe,
    plugin,  # noqa: F401
    run_id,
)

# ruff: noqa: F811


def weights_after(recipe, seed=0):
    data = Splits(images_for(recipe, 6), None, None, tuple("0123456789"))
    (outcome,) = train([(recipe.with_settings({"epochs": 2}), seed)], data, engine="torch")
    return outcome.weights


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
    by_hand = implementation_of("architecture", "net")((1, 28, 28), 10).double()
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


def test_a_name_that_an_edit_removes_is_gone(plugin):
    plugin(DOUBLE)
    plugin(DOUBLE.replace("double", "twice"))
    assert list(REGISTRY.plugins) == [("activation", "twice")]


def test_a_worker_imports_torch_only_when_it_calls_a_plugin_that_needs_it(plugin):
    plugin(TWINS)
    code = (
        "import pickle, sys, numpy\n"
        "lush = pickle.load(sys.stdin.buffer).plugin_choices()['init'].implementation\n"
        "lush(numpy.random.default_rng(), (2,), 1, 1)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", code],
        input=pickle.dumps(make_recipe("net2", init="my-lush")),
        check=True,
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
    REGISTRY.plugins = plugins._installed.__wrapped__().plugins
    assert 'plugin "bad" is left out: installed_bad.py:1: ZeroDivision' in capsys.readouterr().err
    before = run_id(activation="double")
    del sys.modules["installed_good"]
    (site / "installed_good.py").write_text(
        "from lenet_bench import register\n" + DOUBLE[:-1] + "+0"
    )
    REGISTRY.plugins = plugins._installed.__wrapped__().plugins
    assert run_id(activation="double") != before
    as_on_a_worker()
    del sys.modules["installed_good"]
    assert implementation_of("activation", "double")(4) == 8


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
            plugins.load_plugins([tmp_path / name])
    plugin(DOUBLE)
    with pytest.raises(InputError, match=r"second\.py:3: .* also registered in ideas\.py"):
        plugin(DOUBLE, "second.py")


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
    assert str(plugins.plugin_fault(caught.value, REGISTRY)).startswith(
        "ideas.py:5: ZeroDivisionError"
    )


def test_a_data_set_that_fails_is_bad_input_with_its_line(plugin):
    plugin('@register("dataset")\ndef mine():\n    return open("absent.npz")')
    with pytest.raises(InputError, match=r"ideas\.py:5: FileNotFoundError"):
        load_dataset("mine", DataOptions(registry=REGISTRY))


def test_a_metric_is_no_setting_and_its_failure_is_bad_input_with_its_line(plugin):
    plugin('@register("metric")\ndef margin(scores, labels):\n    return -scores[labels]')
    assert "metric" not in CHOICES
    with pytest.raises(InputError, match=r"ideas\.py:5: IndexError"):
        implementation_of("metric", "margin")(np.ones(2), 7)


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
    assert REGISTRY.parameters() == expected
    as_on_a_worker()
    assert REGISTRY.parameters() == expected


SHADOWS = [
    ("activation", "torch.nn.Tanh", "tanh"),
    ("pooling", "torch.nn.AvgPool2d(2)", "average"),
    ("optimizer", "torch.optim.Adam", "adam"),
    ("loss", "torch.nn.CrossEntropyLoss", "cross-entropy"),
    ("schedule", "lambda progress: 1 - progress", "linear"),
    ("augment", "lambda images: images", "none"),
    ("init", "lambda rng, shape, fan_in, _: rng.uniform(-1, 1, shape) / fan_in**0.5", "lush"),
]


@pytest.mark.parametrize(("kind", "code", "twin"), SHADOWS, ids=[kind for kind, *_ in SHADOWS])
def test_a_plugin_takes_the_place_of_any_built_in_choice_of_its_name(plugin, kind, code, twin):
    small = {"layers": "conv 2 3x3, pool, full 7", "image_size": 8, "batch_size": 3}
    small |= {"optimizer": "sgd", "lr": 0.1, "init": "he"}
    expected = weights_after(make_recipe("lenet5-modern", **small | {kind: twin}))
    for name in CHOICES[kind].keys() - {"none"}:
        plugin(f'register("{kind}", "{name}")({code})')
        recipe = make_recipe("lenet5-modern", **small | {kind: name})
        assert recipe.settings()[kind] == name
        assert_same_weights(weights_after(pickle.loads(pickle.dumps(recipe))), expected, 1e-5)


def test_a_plugin_reaches_only_the_study_that_names_it_and_says_what_it_replaces(plugin):
    path = plugin(
        DOUBLE.replace("double", "relu")
        + 'register("preset", "lenet1")(lambda: {"base": "lenet5-modern", "epochs": 7})\n'
        'register("metric", "test_loss")(lambda scores, labels: labels)\n'
        'register("dataset", "usps")(lambda: (torch.rand(40, 8, 8).numpy(), [0, 1] * 20))\n'
    )
    study = {"base": "lenet1", "grid": {"activation": ["relu", "tanh"]}, "metric": "test_loss"}
    own = study | {"plugins": [path], "set": {"dataset": "usps"}}
    plugged, plain = (plan_study(keys, data=DataOptions()) for keys in (own, study))
    relu, tanh = plugged.variants
    assert (relu.label, relu.recipe.epochs) == ("activation=relu", 7)
    assert relu.recipe.plugin_choices().keys() - tanh.recipe.plugin_choices().keys() == {
        "activation"
    }
    assert len(load_dataset(relu.recipe.dataset, plugged.data).classes) == 2
    assert 'your plugin takes the place of the built-in activation "relu"' in plugged.warnings
    assert (plugged.measured_by.noun, plain.measured_by.noun) == ("test_loss", "test loss")
    assert plain.variants[0].recipe == presets.make_recipe(
        "lenet1", activation="relu", seed_validation=0.1
    )
