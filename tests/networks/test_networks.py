"""Counts and wiring, against the papers' own tables."""

from itertools import combinations

import numpy as np
import pytest

from lenet_bench.errors import SettingError
from lenet_bench.networks.architectures import ARCHITECTURES, Architecture
from lenet_bench.networks.build import build_network
from lenet_bench.networks.description import describe_layers
from lenet_bench.networks.layers import Layer, Network
from lenet_bench.networks.prototypes import BITMAPS
from lenet_bench.networks.weights import initial_weights
from lenet_bench.recipes.layer_text import LayerSpec
from lenet_bench.recipes.presets import make_recipe


def network(preset, **settings):
    return build_network(make_recipe(preset, **settings))


@pytest.mark.parametrize(
    ("preset", "parameters", "connections"),
    [
        ("lenet1989", [1068, 2592, 5790, 310], [19968, 38592, 5790, 310]),
        ("lenet1", [104, 8, 512, 24, 1930], [59904, 2880, 32768, 960, 1930]),
        (
            "lenet5",
            [156, 12, 1516, 32, 48120, 10164, 0],
            [122304, 5880, 151600, 2000, 48120, 10164, 840],
        ),
        ("net1", [2570], [2570]),
        ("net2", [3084, 130], [3084, 130]),
        ("net3", [640, 416, 170], [640, 416, 170]),
        ("net4", [146, 816, 170], [1280, 816, 170]),
        ("net5", [146, 264, 650], [1280, 3264, 650]),
    ],
)
def test_each_layer_has_the_papers_counts(preset, parameters, connections):
    layers = network(preset).layers
    assert [layer.parameters for layer in layers] == parameters
    assert [layer.connections for layer in layers] == connections


@pytest.mark.parametrize(
    ("preset", "settings", "parameters"),
    [
        ("lenet1989", {"biases": "shared"}, 8824),
        ("tutorial-1989", {}, 10024),
        ("lenet5-modern", {}, 61706),
        ("tutorial-tensorflow", {}, 61706),
        ("tutorial-relu", {}, 61706),
        ("caffe", {}, 431080),
        ("lenet4", {"connections": "table"}, 16998),
        ("lenet5-modern", {"architecture": "mlp", "hidden": [500, 150]}, 469160),
    ],
)
def test_variants_have_their_published_totals(preset, settings, parameters):
    assert network(preset, **settings).parameters == parameters


def test_the_linear_tutorial_has_62006_parameters_in_colour():
    assert build_network(make_recipe("tutorial-linear"), (3, 32, 32)).parameters == 62006


@pytest.mark.parametrize(
    ("preset", "printed"),
    [
        (
            "lenet5",
            "X...XXX..XXXX.XX XX...XXX..XXXX.X XXX...XXX..X.XXX "
            ".XXX..XXXX..X.XX ..XXX..XXXX.XX.X ...XXX..XXXX.XXX",
        ),
        ("lenet1", "XXX.XX...... .XXXXX...... ......XXX.XX .......XXXXX"),
    ],
)
def test_connection_tables_are_as_printed(preset, printed):
    table = network(preset).layers[2].table
    assert ["".join(".X"[int(cell)] for cell in row) for row in table.T] == printed.split()


def test_the_bitmaps_have_figure_3s_ink_and_closest_pair():
    assert (BITMAPS > 0).sum(axis=1).tolist() == [35, 27, 33, 32, 41, 35, 39, 25, 43, 39]
    pairs = combinations(range(10), 2)
    assert min((np.sum(BITMAPS[a] != BITMAPS[b]), a, b) for a, b in pairs) == (12, 6, 8)


@pytest.mark.parametrize("pooling", ["subsample", "average", "max", "stride"])
@pytest.mark.parametrize(("preset", "maps"), [("lenet5", (16, 5, 5)), ("lenet1989", (12, 4, 4))])
def test_every_pooling_gives_the_full_layers_the_same_maps(preset, maps, pooling):
    layers = network(preset, pooling=pooling).layers
    assert next(layer.input for layer in layers if layer.output[1:] == (1, 1)) == maps


@pytest.mark.parametrize(("activation", "squash"), [("relu", "scaled-tanh"), ("tanh", "tanh")])
def test_a_squashed_head_uses_the_activation_only_if_it_is_sigmoidal(activation, squash):
    assert network("lenet1", activation=activation).layers[-1].activation == squash


@pytest.mark.parametrize(
    ("preset", "settings", "advice"),
    [
        ("lenet1989", {"head": "rbf"}, "prototypes: random"),
        ("lenet5-modern", {"loss": "map"}, "head: rbf"),
        ("lenet5", {"batch_norm": True}, "batch_size of 2"),
        ("lenet1989", {"image_size": 20}, "16 or less"),
        ("net1", {"head": "rbf", "prototypes": "random"}, "prototypes: learned"),
        ("lenet5-modern", {"architecture": "mlp", "hidden": [10000, 10000]}, "limit"),
        ("lenet5-modern", {"ink": 0}, "must differ"),
    ],
)
def test_an_impossible_combination_is_refused_with_what_would_work(preset, settings, advice):
    with pytest.raises(SettingError, match=advice):
        network(preset, **settings)


@pytest.mark.parametrize("word", ["novel", "dropout-novel"])
def test_a_layer_word_that_nothing_builds_is_an_error_and_not_dropout(monkeypatch, word):
    monkeypatch.setitem(ARCHITECTURES, "net1", Architecture(16, (LayerSpec(word),)))
    with pytest.raises(NotImplementedError, match=f"layer {word}"):
        network("net1")


def test_a_new_kind_of_layer_is_not_taken_for_a_users_module_or_one_without_weights():
    novel = Network((Layer(name="novel", input=(1, 4, 4), output=(1, 4, 4)),))
    with pytest.raises(NotImplementedError, match="wiring of Layer"):
        describe_layers(novel)
    with pytest.raises(NotImplementedError, match="initial weights of Layer"):
        initial_weights(novel, make_recipe("net1"), 0)
