"""Plugins and whole modules on the PyTorch engine, against the same thing done by hand."""

import numpy as np
import pytest
import torch

from lenet_bench import InputError, build_model, register
from lenet_bench.data.splits import Splits
from lenet_bench.engines.choice import make_engine, network_counts, without_kernel
from lenet_bench.engines.protocol import Member
from lenet_bench.engines.torch.devices import stackable
from lenet_bench.engines.torch.module import LeNet
from lenet_bench.networks.build import build_network
from lenet_bench.networks.effective import effective_settings, inert_settings
from lenet_bench.results.run import Run
from lenet_bench.training.checks import check_trainable
from lenet_bench.training.loop import train
from tests.engines.torch.stacked import assert_same_weights, engine_of, images_for
from tests.plugged import implementation_of, make_recipe, plugin  # noqa: F401

# ruff: noqa: F811

SMALL = {"layers": "conv 2 3x3, pool, full 7", "image_size": 8, "batch_size": 4, "epochs": 2}
NET = """
import random, numpy
from torch import nn
from torch.nn import functional as F

@register("architecture")
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.fc = nn.Conv2d(1, 12, 8), nn.BatchNorm1d(12), nn.Linear(12, 10)
        {}

    def forward(self, x):
        x = self.conv(x)
        return {}
"""


def small(**settings):
    return make_recipe("lenet5-modern", **SMALL | settings)


def run_id(**settings):
    return Run(small(**settings), 0, "data").id


def trained(recipe, seed=0):
    """Five images, so that the last batch has one."""
    data = images_for(recipe, 5)
    return train([(recipe, seed)], Splits(data, None, data, tuple("0123456789")), engine="torch")[0]


def whole(plugin, forward, init="", **settings):
    plugin(NET.format(init, forward))
    return small(architecture="net", **settings)


def model_with(recipe, weights):
    return LeNet(build_network(recipe), recipe, weights, "0123456789").eval()


@pytest.mark.parametrize(
    ("code", "mine", "built_in"),
    [
        (
            "torch.optim.AdamW",
            {"optimizer": "mine", "weight_decay": 0.1},
            {"optimizer": "adamw", "weight_decay": 0.1},
        ),
        ("torch.optim.AdamW", {"optimizer": "mine"}, {"optimizer": "adamw"}),
        (
            "lambda parameters, lr: torch.optim.Adam(parameters, lr)",
            {"optimizer": "mine", "weight_decay": 0.1},
            {"weight_decay": 0.1},
        ),
        ("torch.optim.Adam", {"optimizer": "mine", "mine.eps": 0.1}, {"adam_epsilon": 0.1}),
        (
            "torch.nn.CrossEntropyLoss",
            {"loss": "mine", "mine.label_smoothing": 0.2},
            {"label_smoothing": 0.2},
        ),
        (
            "lambda progress, end=0: 1 - (1 - end) * progress",
            {"schedule": "mine", "mine.end": 0.5},
            {"schedule": "linear", "final_lr_ratio": 0.5},
        ),
        ("lambda images, by=1.0: by * images", {"augment": "mine", "mine.by": 0.5}, {"ink": 0.5}),
        ("torch.nn.LeakyReLU", {"activation": "mine", "mine.negative_slope": 0}, {}),
    ],
)
def test_a_plugin_with_its_parameters_trains_as_its_built_in_twin(plugin, code, mine, built_in):
    plugin(f'register("{next(iter(mine))}", "mine")({code})')
    ours, theirs = (trained(small(lr=0.05, **settings)).weights for settings in (mine, built_in))
    assert_same_weights(ours, theirs, 2e-5)
    assert bool(without_kernel(make_recipe("lenet1", **mine))) == ("schedule" not in mine)


def test_only_runs_whose_decay_release_1_got_wrong_have_new_ids(plugin):
    plugin(
        "import functools\n"
        'register("optimizer", "decoupled")(torch.optim.AdamW)\n'
        'register("optimizer", "coupled")(torch.optim.Adam)\n'
        'register("optimizer", "fixed")(functools.partial(torch.optim.AdamW, weight_decay=0.5))\n'
        'register("optimizer", "plain")(lambda parameters, lr: torch.optim.SGD(parameters, lr))\n'
    )
    as_released = {
        (name, decay)
        for name in ("decoupled", "coupled", "fixed", "plain")
        for decay in (0, 0.1)
        if effective_settings(small(optimizer=name, weight_decay=decay)).get("weight_decay", 0)
        == decay
    }
    assert as_released == {
        ("coupled", 0),
        ("fixed", 0),
        ("fixed", 0.1),
        ("plain", 0),
        ("plain", 0.1),
    }


def test_a_parameter_counts_in_an_id_only_where_it_is_used_and_changed(plugin):
    plugin('register("activation", "swish")(lambda x, beta=1.0: x * (beta * x).sigmoid())')
    named = {"layers": "full 7 swish"}
    for uses in ({"activation": "swish"}, named):
        assert run_id(**uses) == run_id(**uses, **{"swish.beta": "1"})
        assert run_id(**uses) != run_id(**uses, **{"swish.beta": 2})
    assert run_id() == run_id(**{"swish.beta": 2})
    assert inert_settings(small())["swish.beta"] == "swish is not used"
    assert getattr(small(), "swish.beta") == 1
    for settings, message in (
        ({"swish.bta": 2}, "swish has swish.beta"),
        ({"swish.beta": "high"}, "swish.beta should be a valid number"),
        ({"swish.beta": True}, "cannot be true or false"),
    ):
        with pytest.raises(InputError, match=message):
            small(**settings)
    before = run_id(**named)
    plugin('register("activation", "swish")(lambda x: x)')
    assert run_id(**named) != before


def test_a_plugin_with_a_built_in_name_has_no_kernel(plugin):
    plugin('register("activation", "gelu")(lambda x: x.relu())')
    assert without_kernel(make_recipe("lenet1", activation="gelu")) == ["activation: gelu (plugin)"]
    assert_same_weights(trained(small(activation="gelu")).weights, trained(small()).weights)


@pytest.mark.parametrize("code", ["torch.nn.PReLU", "torch.nn.PReLU()"])
def test_an_activation_that_learns_has_a_copy_in_each_layer(plugin, code):
    plugin(f'register("activation", "prelu")({code})')
    recipe = small(activation="prelu", optimizer="sgd", lr=0.5)
    outcome = trained(recipe)
    slopes = [float(outcome.weights[f"{name}.activation.weight"][0]) for name in ("C1", "F3")]
    assert len({0.25, *slopes}) == 3 and not stackable(recipe)
    assert outcome.metrics["parameters"] == build_network(recipe).parameters + 2
    assert_same_weights(trained(recipe).weights, outcome.weights)
    scores = model_with(recipe, outcome.weights)(torch.tensor(images_for(recipe, 5).images) / 255)
    np.testing.assert_allclose(scores.detach(), outcome.arrays["test_scores"], atol=1e-5)
    with pytest.raises(InputError, match="sdlm cannot"):
        check_trainable(recipe.with_settings({"optimizer": "sdlm"}), build_network(recipe), 5)


def test_a_plugins_buffers_move_to_the_engines_device_and_the_models(plugin):
    plugin(
        '@register("activation")\n'
        "class Scaled(torch.nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        '        self.register_buffer("by", torch.ones(1))\n'
        "    def forward(self, x):\n"
        "        return self.by * x\n"
    )
    x = torch.zeros(2, 1, 8, 8, device="meta")
    recipe = small(activation="scaled")
    engine = engine_of([(recipe, 0)], images_for(recipe, 2), "meta", torch.float32)
    assert engine.stack.scores(x[None]).is_meta
    register("activation")(implementation_of("activation", "scaled"))
    assert build_model("lenet5-modern", **SMALL, activation="scaled").to("meta")(x).is_meta


@pytest.mark.parametrize(
    "forward",
    [
        "x, self.fc(x.flatten(1)), 3",
        '{"scores": self.fc(x.flatten(1))}',
        "F.log_softmax(self.fc(x.squeeze()), dim=1)",
        "self.fc(self.norm(x.flatten(1)))",
        "self.fc(self.norm(x.squeeze()))",
    ],
)
def test_ordinary_modules_train_and_predict_on_a_batch_of_one(plugin, forward):
    recipe = whole(plugin, forward)
    assert check_trainable(recipe, build_network(recipe), 5) == []
    outcome = trained(recipe)
    assert outcome.status == "finished"
    assert outcome.weights["norm.num_batches_tracked"] == (2 if "norm" in forward else 0)
    first = torch.tensor(images_for(recipe, 5).images[:1]) / 255
    scores = model_with(recipe, outcome.weights)(first).detach()
    np.testing.assert_allclose(scores, outcome.arrays["test_scores"][:1], atol=1e-5)


@pytest.mark.parametrize("settings", [{"architecture": "net"}, {"activation": "prelu"}])
def test_an_engine_given_stored_weights_gives_their_runs_scores(plugin, settings):
    code = NET.format("", "self.fc(self.norm(x.flatten(1)))")
    plugin(code + 'register("activation", "prelu")(nn.PReLU)')
    recipe = small(lr=0.1, **settings)
    outcome, data = trained(recipe), images_for(recipe, 5)
    members = [Member(recipe, 1, outcome.weights)]
    scores = make_engine("torch", "cpu", build_network(recipe), members, data).evaluate(data).scores
    np.testing.assert_array_equal(scores[0], outcome.arrays["test_scores"])


def test_a_whole_module_is_counted_as_the_same_layers_are(plugin):
    recipe = whole(plugin, "self.fc(self.norm(x.flatten(1)))")
    twin = build_network(small(layers="conv 12 8x8, norm"))
    expected = (12 * 65 + 24 + 130, 12 * 65 + 130)
    assert network_counts(build_network(recipe), recipe) == expected
    assert (twin.parameters, twin.connections) == expected


def test_draws_from_numpy_and_random_come_from_the_seed_and_leave_the_callers_alone(plugin):
    noise = "numpy.random.rand() + random.random()"
    recipe = whole(plugin, f"self.fc(x.flatten(1) * ({noise}))", f"self.fc.bias.data += {noise}")
    first = trained(recipe)
    np.random.seed(1)
    assert_same_weights(trained(recipe).weights, first.weights)
    assert np.random.rand() == np.random.RandomState(1).rand()


def test_dropout_that_stays_on_in_evaluation_gets_a_warning(plugin):
    recipe = whole(plugin, "self.fc(F.dropout(x.flatten(1)))")
    (warning,) = check_trainable(recipe, build_network(recipe), 5)
    assert "training=self.training" in warning


@pytest.mark.parametrize(
    ("forward", "settings", "message"),
    [
        ("self.fc(x.flatten(1))", {"image_size": 9}, r"\(2, 1, 9, 9\).*image_size.*ideas.py:\d+"),
        ("x.flatten(1)", {}, r"scores of shape \(2, 10\), but returned \(2, 12\)"),
        ("self.fc(x if self.training else x.flatten(1))", {}, "fails in training mode"),
        ("self.fc(self.norm(x.flatten(1)))", {"batch_size": 1}, "count is batch_size"),
    ],
)
def test_a_module_that_would_fail_is_refused_at_planning(plugin, forward, settings, message):
    recipe = whole(plugin, forward, **settings)
    with pytest.raises(InputError, match=message):
        check_trainable(recipe, build_network(recipe), 5)


@pytest.mark.parametrize(
    ("kind", "code", "message"),
    [
        ("loss", "torch.nn.functional.cross_entropy", "one loss an example and not their mean"),
        ("schedule", "lambda progress: -1", "0 or more"),
        ("augment", "lambda images: images[0]", r"\(1, 1, 8, 8\), but returned \(1, 8, 8\)"),
    ],
)
def test_a_loss_schedule_or_augment_that_gives_the_wrong_thing_is_named(
    plugin, kind, code, message
):
    plugin(f'register("{kind}", "bad")({code})')
    with pytest.raises(InputError, match=message):
        trained(small(**{kind: "bad"}))
