"""`layers`, `width` and `kernel`, against counts worked by hand."""

import random

import pytest

from lenet_bench.errors import SettingError
from lenet_bench.networks.architectures import ARCHITECTURES
from lenet_bench.networks.build import build_network
from lenet_bench.networks.effective import inert_settings
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.results.run import Run
from lenet_bench.training.checks import check_trainable
from tests.networks.drawn import random_layers

EXAMPLE = "conv 32 3x3, conv 64 3x3, pool, dropout 0.25, full 128, dropout 0.5"


def recipe(preset="lenet5-modern", **settings):
    return make_recipe(preset, **settings)


def network(preset="lenet5-modern", **settings):
    return build_network(recipe(preset, **settings))


def outline(layers, **settings):
    built = network(layers=layers, **settings).layers[:-1]
    return " ".join(f"{x.name}:{x.activation}".removesuffix(":none") for x in built)


def test_pytorchs_mnist_example_has_its_1199882_parameters():
    built = network(layers=EXAMPLE, image_size=28)
    assert (built.parameters, built.layers[4].input) == (1_199_882, (64, 12, 12))
    assert network(layers=EXAMPLE).input == (1, 32, 32)
    assert network(layers=EXAMPLE, image_size=40).input == (1, 40, 40)


@pytest.mark.parametrize("name", ["lenet1989", "lenet1", "lenet5", "caffe", "simard"])
@pytest.mark.parametrize("pooling", ["subsample", "stride"])
def test_an_architecture_written_as_layers_is_the_same_network(name, pooling):
    text = ", ".join(map(str, ARCHITECTURES[name].layers))
    settings = {"architecture": name, "pooling": pooling, "batch_norm": True, "dropout": 0.5}
    built_in, written = (
        [
            (type(x), x.output, x.activation, x.connections)
            for x in network(**settings, **more).layers
        ]
        for more in ({}, {"layers": text})
    )
    assert written == built_in


@pytest.mark.parametrize(
    ("settings", "shapes"),
    [
        ({"width": 2}, [(12, 28), (12, 14), (32, 10), (32, 5), (240, 1), (168, 1)]),
        ({"width": 0.25}, [(2, 28), (2, 14), (4, 10), (4, 5), (30, 1), (21, 1)]),
        ({"width": 1e-9, "architecture": "mlp"}, [(1, 1)]),
        ({"kernel": 3}, [(6, 30), (6, 15), (16, 13), (16, 6), (120, 1), (84, 1)]),
        ({"kernel": 3, "layers": "conv 4 5x5 pad 2, conv 4 5x5 pad 1"}, [(4, 32), (4, 32)]),
        ({"layers": "conv 4 4x4 stride 3, pool 3x3 stride 2, pool 4x4"}, [(4, 10), (4, 4), (4, 1)]),
    ],
)
def test_sizes_follow_width_kernel_and_strides(settings, shapes):
    assert [layer.output[:2] for layer in network(**settings).layers[:-1]] == shapes


@pytest.mark.parametrize(
    ("layers", "settings", "expected"),
    [
        ("conv 2 3x3, norm, pool, full 9", {}, "C1 C1-norm:relu S2 F3:relu"),
        ("conv 2 3x3, norm none", {}, "C1:relu C1-norm"),
        ("conv 2 3x3 tanh, norm", {}, "C1:tanh C1-norm"),
        ("conv 2 3x3 none, pool activated", {}, "C1 S2:relu"),
        ("conv 2 3x3 none, norm, pool activated", {"pooling": "stride"}, "C1 C1-norm:relu"),
        ("pool subsample, full 9", {"dense_activation": "tanh"}, "S1:relu F2:tanh"),
        ("full 9, norm, full 9", {"batch_norm": True}, "F1 F1-norm:relu F2 F2-norm:relu"),
        ("dropout 0.1, dropout 0, full 9", {"dropout": 0.5}, "input-dropout F1:relu dropout"),
    ],
)
def test_activations_and_norms_land_where_they_are_written(layers, settings, expected):
    assert outline(layers, **settings) == expected


def test_dropout_layers_share_no_noise_and_map_dropout_draws_once_a_map():
    built = network(layers="conv 3 3x3, dropout-maps 0.5, dropout 0.5, full 4, dropout 0.5")
    maps, units, full = (set(x.elements.flat) for x in built.layers if hasattr(x, "rate"))
    assert (len(maps), len(units), len(full)) == (3, 2700, 4)
    assert len(maps | units | full) == 2707 and len({x.name for x in built.layers}) == 6


def test_layers_are_read_as_people_type_them_and_written_one_way():
    typed = " Conv 32 3×3 pad 0,conv  64 3 x 3 stride 1;\npool 2x2 stride 2, dropout .250,\n"
    assert recipe(layers=typed + "full 128,dropout 5e-1,").layers == EXAMPLE
    for draw in range(50):
        once = recipe(layers=random_layers(random.Random(draw), 32))
        assert recipe(layers=once.layers) == once and build_network(once).parameters


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {"width": 1, "kernel": 5}),
        ({"layers": "pool max"}, {"layers": "pool max", "pooling": "average", "width": 2}),
        ({"layers": "full 9 tanh"}, {"layers": "full 9 tanh", "activation": "sigmoid"}),
        ({"layers": "full 9, norm"}, {"layers": "full 9, norm", "batch_norm": True}),
        (
            {"layers": "full 9", "image_size": 28},
            {"layers": "full 9", "image_size": 28, "architecture": "mlp", "hidden": [5]},
        ),
    ],
)
def test_settings_that_change_no_layer_leave_the_id_alone(one, other):
    assert Run(recipe(**one), 0, "data").id == Run(recipe(**other), 0, "data").id


def test_no_setting_that_changes_a_drawn_network_is_called_inert():
    def built(settings):
        return [repr(layer) for layer in build_network(settings).layers]

    changes = {
        **{"pooling": "subsample", "activation": "tanh", "dense_activation": "sigmoid"},
        **{"batch_norm": True, "dropout": 0.5, "width": 2, "biases": "per-unit"},
    }
    for draw in range(40):
        drawn = recipe(layers=random_layers(random.Random(draw), 32))
        for name, value in changes.items():
            changed = drawn.with_settings({name: value})
            assert (name in inert_settings(changed)) == (built(changed) == built(drawn)), (
                drawn.layers
            )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": "conv 6 5x5, pol"}, 'layer 2 of layers, "pol": .*did you mean "pool"'),
        ({"layers": "conv 6"}, 'write it as "conv MAPS KxK'),
        ({"layers": "conv 0 3x3"}, 'write it as "conv MAPS KxK'),
        ({"layers": "conv 6 5x5 pad"}, 'write it as "conv MAPS KxK'),
        ({"layers": "conv 6 5x5 pool"}, 'unknown word "pool"'),
        ({"layers": "conv 6 5x5 rleu"}, 'did you mean "relu"'),
        ({"layers": "conv 6 5x5 groups 4"}, "6 maps do not divide into 4 groups"),
        ({"layers": "conv 6 5x5 groups 2"}, "C1 cannot part its 1 input maps"),
        ({"layers": "pool 3x3 pad 2"}, "half its window"),
        ({"layers": "pool global stride 2"}, "takes no size, pad or stride"),
        ({"layers": "pool to 5x5"}, "32×32 into 5×5 equal windows"),
        ({"layers": "conv 2 3x3, pool global", "pooling": "stride"}, "S2 has no stride"),
        ({"layers": "add(conv 1 3x3 | same)"}, "sum 1 maps of 30×30 and 1 maps of 32×32"),
        ({"layers": "add(conv 1 1x1 | same"}, 'layer 1 of layers, "add": its bracket is not'),
        ({"layers": "add(conv 1 1x1 | )"}, 'a branch is empty; .* "same"'),
        ({"layers": "add(conv 1 1x1, same)"}, "needs 2 to 64 branches"),
        ({"layers": "add(conv 1 1x1 | pol)"}, 'layer 3 of layers, "pol"'),
        ({"layers": "add"}, "write it as .add.LAYERS"),
        ({"layers": "conv(6, 5x5)"}, 'write it as "conv MAPS'),
        ({"layers": "pool | pool"}, "outside any add"),
        ({"layers": "(pool)"}, "unknown layer"),
        ({"layers": "add(" * 9 + "same" + " | same)" * 9}, "at most 8 deep"),
        ({"layers": "add(conv 1 1x1 | same)", "optimizer": "sdlm"}, "sdlm .* with branches"),
        ({"layers": "conv 10 3x3", "head": "none"}, "head: none needs layers that end in"),
        ({"head": "none"}, "head: none needs layers that end in"),
        ({"layers": "pool stride 0"}, "stride must be from 1 to 64"),
        ({"layers": "full 9, pool"}, "layer 2 .* no maps"),
        ({"layers": "dropout 1"}, "below 1"),
        ({"layers": "dropout 0,5"}, '"0,5" in layers is ambiguous'),
        ({"layers": " , "}, "layers is empty"),
        ({"layers": ["pool", "pool"]}, "one text"),
        ({"layers": "norm, " * 513}, "513 layers; the limit is 512"),
        ({"hidden": [5] * 17}, "hidden lists 17 layers; the limit is 16"),
        (
            {"layers": "pool, pool, pool, conv 6 5x5"},
            "C4's 5×5 kernel does not fit its input of 4×4",
        ),
        ({"kernel": 11}, "S4's 2×2 window does not fit its input of 1×1"),
        ({"layers": "pool, full 9", "pooling": "stride"}, "S1 has no convolution"),
        ({"layers": "norm", "batch_size": 1}, "batch_size of 2"),
        ({"layers": "conv 999999999 1x1"}, "C1 has 999,999,999 maps; the limit is 2,048"),
        ({"layers": "full 9, full 9000000"}, "up to F2, .* parameters; the limit is 50,000,000"),
        ({"layers": "conv 2000 1x1, conv 2000 1x1"}, "up to C2, .* connections; the limit"),
        ({"layers": "conv 999 1x1", "image_size": 256}, "up to C1, .* units; the limit"),
        ({"architecture": "net3", "width": 64, "kernel": 9}, "H2 stores .* weights; the limit"),
        ({"width": 2, "connections": "table"}, "C3's .* joins 6 maps to 16, .* connections: dense"),
        ({"width": 1.04, "connections": "table"}, "here there are 6 and 17"),
        ({"width": 2, "head": "rbf"}, "needs 84 features .* prototypes: random"),
    ],
)
def test_a_net_that_cannot_be_built_is_refused_with_the_layer_named(settings, message):
    with pytest.raises(SettingError, match=message):
        network(**settings)


def test_layers_that_yaml_has_split_at_their_commas_are_noticed():
    with pytest.raises(SettingError, match="put that text in quotes"):
        recipe(**{"layers": "conv 4 3x3", "full 16": None})
    (warning,) = check_trainable(recipe(layers="pool"), network(layers="pool"), 100)
    assert "in quotes" in warning


def test_a_batch_too_large_for_memory_is_refused_only_where_it_must_be_held_whole():
    def check(images, engine="auto", **settings):
        large = recipe("caffe", batch_size=65536, **settings)
        return check_trainable(large, build_network(large), images, engine)

    assert check(60_000) == check(1000, batch_norm=True) == []
    with pytest.raises(SettingError, match=r"about 2\d\.\d GiB.* lower batch_size to") as refused:
        check(60_000, batch_norm=True)
    assert refused.value.settings[0] == "batch_size"
    with pytest.raises(SettingError, match="lower batch_size to"):
        check(60_000, engine="torch", width=2)


RESIDUAL = "conv 4 3x3, add(conv 4 3x3 pad 1 no-bias, norm, conv 4 3x3 pad 1, norm none | same)"
PROJECTED = "add(conv 4 1x1 none | conv 4 3x3 pad 1 none)"


@pytest.mark.parametrize(
    ("layers", "settings", "expected"),
    [
        (RESIDUAL, {}, "C1:relu<input C2<C1 C2-norm:relu C3 C3-norm add1:relu<C3-norm+C1"),
        (RESIDUAL, {"skips": False}, "C1:relu<input C2<C1 C2-norm:relu C3 C3-norm add1:relu"),
        (RESIDUAL, {"norms": False}, "C1:relu<input C2:relu<C1 C3 add1:relu<C3+C1"),
        (PROJECTED, {"skips": False}, "C2<input add1:relu"),
        ("join(norm activated | same)", {"norms": False}, "input-activation:relu<input "
         "join1<input-activation+input"),
    ],
)  # fmt: skip
def test_branches_start_from_one_input_and_settings_reach_into_them(layers, settings, expected):
    built = network(layers=layers, **settings).layers[:-1]
    for layer, written in zip(built, expected.split(), strict=True):
        named, _, sources = written.partition("<")
        assert f"{layer.name}:{layer.activation}".removesuffix(":none") == named
        assert "+".join(layer.sources) == sources or not sources


def test_branches_are_read_as_people_lay_them_out():
    typed = "conv 4 3x3\nADD (\n conv 4 3×3 no-bias pad 1x1; norm,\n conv 4 3x3 pad 1, norm none"
    assert recipe(layers=typed + "\n|same\n)").layers == RESIDUAL
