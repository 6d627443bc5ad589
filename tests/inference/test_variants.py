"""Each variant of a module is the net that its author would have written, and starts alike."""

import numpy as np
import pytest
import torch

from lenet_bench import InputError, build_model
from lenet_bench.data.prepare import prepared_shape
from lenet_bench.data.sources import DataOptions
from lenet_bench.inference.ablation import ablation_of
from lenet_bench.inference.modules import resolve_base
from lenet_bench.recipes.registry import Registry
from lenet_bench.studies.planning import plan_study
from tests.inference.written import HEADER, SMALL, class_of, source

RESIDUAL = source(
    "x = s.c(x).relu()\n"
    "y = s.n(s.d(s.e(x).relu()))\n"
    "x = (y + s.p(x) if s.skip else y).relu()\n"
    "return s.f((x * 1.0001 if s.odd else x).mean((2, 3)))",
    "s.skip, s.odd = skip, odd; s.c = nn.Conv2d(1, maps, k, 3); "
    "s.e = nn.Conv2d(maps, maps, k, 1, k // 2, groups=maps); "
    "s.d = nn.Conv2d(maps, 2 * maps, 1, bias=not norm); "
    "s.n = nn.BatchNorm2d(2 * maps) if norm else nn.Identity(); "
    "s.p = nn.Conv2d(maps, 2 * maps, 1) if skip else None; s.f = nn.Linear(2 * maps, 10); "
    "[nn.init.normal_(c.weight, 0, 3 * c.weight[0].numel() ** -0.5) for c in (s.c, s.d, s.f)]; "
    "nn.init.constant_(s.f.bias, 0.1); norm and nn.init.constant_(s.n.weight, 0.5)",
    ", maps=16, k=3, skip=True, norm=True, odd=False",
)
Net = class_of(RESIDUAL)
IMAGES = torch.rand(3, 1, 28, 28, generator=torch.Generator().manual_seed(0))
POOL = "nn.Conv2d(1, 4, 5), nn.ReLU(), nn.MaxPool2d(4), nn.Flatten()"


def planned(study):
    return plan_study(study, data=DataOptions())


def count(module):
    return sum(parameter.numel() for parameter in module.parameters() if parameter.requires_grad)


def built(folder, text, name="Net", **settings):
    (folder / "net.py").write_text(text)
    return build_model(f"{folder}/net.py:{name}", **settings)


@pytest.mark.parametrize(
    ("settings", "arguments"),
    [
        ({}, {}),
        ({"skips": False}, {"skip": False}),
        ({"norms": False}, {"norm": False}),
        ({"width": 0.5}, {"maps": 8}),
        ({"kernel": 5}, {"k": 5}),
        ({"Net.maps": 4, "Net.skip": False}, {"maps": 4, "skip": False}),
    ],
    ids=str,
)
def test_a_setting_gives_the_net_that_the_constructor_would(settings, arguments):
    ours, theirs = build_model(Net, **settings).eval(), Net(**arguments)
    assert count(ours) == count(theirs)
    torch.testing.assert_close(ours.into(theirs)(IMAGES), ours(IMAGES))


@pytest.mark.parametrize("settings", [{}, {"skips": False}, {"Net.norm": False}], ids=str)
def test_a_module_starts_from_the_same_weights_whether_it_is_read_or_trains_whole(settings):
    read, whole, other = (
        build_model(Net, seed=seed, **settings, **{"Net.odd": odd}).eval()
        for seed, odd in ((3, False), (3, True), (4, False))
    )
    assert hasattr(whole, "module") and not hasattr(read, "module")
    torch.testing.assert_close(read(IMAGES), whole(IMAGES), rtol=1e-3, atol=1e-2)
    assert not torch.equal(read.C1.weight, other.C1.weight)


def test_a_norm_starts_from_its_own_running_statistics():
    own = "s.n = nn.BatchNorm2d(4, momentum=0.001); s.n.running_var *= 4; s.n.running_mean += 0.5"
    text = source("return s.f(F.max_pool2d(s.n(s.c(x)).relu(), 2).flatten(1))", f"{SMALL}; {own}")
    norm = getattr(build_model(class_of(text)), "C1-norm")
    assert (norm.mean.tolist(), norm.variance.tolist()) == ([0.5] * 4, [4] * 4)


def test_a_resized_layer_keeps_its_scale_and_its_constants_until_init_is_set():
    wide = build_model(Net, width=4)
    assert wide.C3.weight.std().item() == pytest.approx(3 / 64**0.5, rel=0.1)
    assert wide.output.bias.unique().tolist() == [pytest.approx(0.1)]
    assert getattr(wide, "C3-norm").weight.unique().tolist() == [0.5]
    read, whole = (build_model(Net, init="he", **{"Net.odd": odd}) for odd in (False, True))
    for layer, norm in (read.C3, getattr(read, "C3-norm")), (whole.module.d, whole.module.n):
        assert layer.weight.std().item() == pytest.approx((2 / 16) ** 0.5, rel=0.15)
        assert norm.weight.unique().tolist() == [1]


def test_arguments_are_settings_in_grids_and_searches_and_ids_follow_their_effect(tmp_path):
    text = source(
        "return s.f(s.c(x).relu().mean((2, 3)))",
        "s.c = nn.Conv2d(1, maps, 3); s.f = nn.Linear(maps, 10)",
        ", maps, name='a'",
    )
    plain = class_of(text)
    plan = planned({"base": plain, "grid": {"Net.maps": [2, 3], "Net.name": ["a", "b"]}})
    assert [v.recipe.layers[:6] for v in plan.variants] == ["conv 2"] * 2 + ["conv 3"] * 2
    assert len({variant.identity for variant in plan.variants}) == 2
    assert any("they have the same layers" in warning for warning in plan.warnings)
    search = {"space": {"Net.maps": [2, 3]}}
    (variant,) = planned({"base": plain, "set": {"activation": "tanh"}, "search": search}).variants
    trial = variant.recipe.with_settings({"Net.maps": 3})
    assert (trial.layers[:6], trial.activation) == ("conv 3", "tanh")
    late = {"set": {"Net.name": "b"}, "variants": {"own": {"base": "net.py:Net"}}}
    (tmp_path / "net.py").write_text(text)
    plan = plan_study(late, overrides={"Net.maps": "5"}, data=DataOptions(base=tmp_path))
    assert plan.variants[0].recipe.layers.startswith("conv 5")
    with pytest.raises(InputError, match=r"needs values for maps.* set Net\.maps"):
        planned({"base": plain})


def test_a_setting_that_cannot_reach_a_whole_module_is_refused_with_those_that_can():
    whole = {"base": Net, "set": {"Net.odd": True}}
    with pytest.raises(InputError, match=r"activation cannot reach .*: Net\.maps, Net\.k, "):
        planned(whole | {"ablate": {"activation": "tanh"}})
    with pytest.raises(InputError, match="adds no branch to a deeper one"):
        planned(whole | {"variants": {"a": {"skips": False, "Net.skip": False}}})
    plan = planned(whole | {"ablate": {"skips": False, "Net.maps": 8, "init": "he"}})
    assert len({variant.identity for variant in plan.variants}) == 4


def test_a_whole_module_too_large_for_memory_is_refused():
    settings = {"Net.odd": True, "Net.maps": 64, "batch_size": 4000, "image_size": 200}
    with pytest.raises(InputError, match="lower batch_size to"):
        planned({"base": Net, "set": settings})


def test_the_study_of_a_residual_net_asks_what_its_author_would():
    variants = ablation_of(resolve_base(Net, ".", registry := Registry()), registry)["variants"]
    assert list(variants.values()) == [
        *({}, {"skips": False}, {"norms": False}, {"activation": "tanh"}, {"width": 0.5}),
        *({"Net.skip": False}, {"Net.norm": False}, {"Net.odd": True}),
    ]


@pytest.mark.parametrize("whole", ["", "x = x * x\n"], ids=["read", "whole"])
@pytest.mark.parametrize("features", [10, 2, 40])
def test_features_that_come_before_the_scores_are_not_taken_for_them(whole, features):
    layers = f"s.c = nn.Linear(784, {features}); s.f = nn.Linear({features}, 10)"
    Two = class_of(source(whole + "h = s.c(x.flatten(1)).relu()\nreturn h, s.f(h)", layers))
    model = build_model(Two).eval()
    assert count(model) == 785 * features + 10 * (features + 1)
    torch.testing.assert_close(model.into(Two())(IMAGES)[1], model(IMAGES))


@pytest.mark.parametrize("whole", ["", " * 1.0001"], ids=["read", "whole"])
def test_a_module_gets_the_pixels_and_the_flat_rows_that_it_expects(whole):
    Rows = class_of(source(f"return s.f(x / 255){whole}", "s.f = nn.Linear(784, 10)"))
    model = build_model(Rows).eval()
    torch.testing.assert_close(model.into(Rows())(255 * IMAGES.flatten(1)), model(IMAGES))


@pytest.mark.parametrize("whole", ["", "x = x * x\n"], ids=["read", "whole"])
def test_a_constructor_that_sets_a_seed_still_gives_each_run_its_own_weights(whole):
    layers = f"torch.manual_seed(7); {SMALL}; nn.init.normal_(s.c.weight)"
    Seeded = class_of(source(whole + "return s.f(F.max_pool2d(s.c(x), 2).flatten(1))", layers))
    one, again, other = (next(build_model(Seeded, seed=s).parameters()) for s in (0, 0, 1))
    assert torch.equal(one, again) and not torch.equal(one, other)


@pytest.mark.parametrize(
    "edit",
    [
        "for layer in model.modules():\n  if isinstance(layer, nn.Dropout): layer.p = 0.1",
        "for i, layer in enumerate(model[4:5]): layer.p = 0.1",
        "last = model[4]\nlast.p = 0.1",
        "def lower(net):\n  for part in net: part.p = 0.1\nlower(model)",
    ],
)
def test_an_instance_is_as_its_file_leaves_it_before_training(tmp_path, edit):
    script = (
        f"{HEADER}model = nn.Sequential({POOL}, nn.Dropout(0.5), nn.Linear(144, 10))\n{edit}\n"
        "for x in absent:\n  model(x).backward()\n  for p in model.parameters(): p.data.sub_(1)"
    )
    assert "dropout 0.1" in built(tmp_path, script, "model").recipe.layers


def test_an_instance_keeps_its_frozen_layers_and_the_spread_of_its_own_weights(tmp_path):
    script = f"{HEADER}model = nn.Sequential({POOL}, nn.Linear(144, 10))\n"
    frozen = script + "for p in model[0].parameters(): p.requires_grad_(False)"
    assert count(built(tmp_path, frozen, "model")) == 1450
    drawn = script + "nn.init.normal_(model[4].weight, 0, 2)"
    one, other = (built(tmp_path, drawn, "model", seed=seed).output.weight for seed in (0, 1))
    assert one.std().item() == pytest.approx(2, rel=0.1) and not torch.equal(one, other)


@pytest.mark.parametrize(
    ("pools", "inputs", "data", "taken"),
    [
        (5, 2, (28, 28), (32, 32)),
        (5, 2, (64, 64), (32, 32)),
        (1, 2 * 8 * 32, (16, 64), (16, 64)),
        (1, 2 * 7 * 11, (14, 22), (14, 22)),
    ],
)
def test_a_module_takes_the_data_as_it_is_if_it_can(tmp_path, pools, inputs, data, taken):
    images = np.random.default_rng(0).integers(0, 256, (30, *data), dtype=np.uint8)
    np.savez(tmp_path / "own.npz", images=images, labels=np.arange(30) % 10)
    forward = (
        f"x = s.c(x)\nfor _ in range({pools}): x = F.max_pool2d(x, 2)\nreturn s.f(x.flatten(1))"
    )
    text = source(forward, f"s.c = nn.Conv2d(1, 2, 1); s.f = nn.Linear({inputs}, 10)")
    plan = planned({"base": class_of(text), "set": {"dataset": str(tmp_path / "own.npz")}})
    (variant,) = plan.variants
    assert variant.recipe.layers
    assert prepared_shape(plan.dataset(variant), variant.recipe)[1:] == taken


def test_an_argument_with_no_telling_default_gets_booleans_numbers_and_lists_as_typed(tmp_path):
    (tmp_path / "net.py").write_text(
        f"{HEADER}def Net(drop, sizes=(3,)):\n  full = map(nn.LazyLinear, [*sizes, 10])\n"
        "  return nn.Sequential(nn.Flatten(), nn.Dropout(0.5 if drop else 0), *full)"
    )
    (tmp_path / "study.yaml").write_text(
        "base: net.py:Net\nset: {Net.sizes: [4, 5]}\ngrid: {Net.drop: [False, true, 0.1, none]}"
    )
    layers = [v.recipe.layers for v in planned(tmp_path / "study.yaml").variants]
    assert layers == [drops * "dropout 0.5, " + "full 4, full 5" for drops in (0, 1, 1, 0)]


def test_a_layer_that_a_setting_adds_does_not_take_after_a_layer_of_zeros():
    layers = f"{SMALL}; s.n = nn.BatchNorm2d(4); [nn.init.zeros_(m.weight) for m in (s.f, s.n)]"
    Zeros = class_of(source("return s.f(F.max_pool2d(s.n(s.c(x)), 2).flatten(1))", layers))
    model = build_model(Zeros, layers="conv 4 5x5, norm, full 9, norm")
    assert model.F2.weight.all() and getattr(model, "F2-norm").weight.all()
    assert not model.output.weight.any()


def test_a_whole_module_keeps_a_deeper_branch_whose_weights_are_computed():
    layers = "s.a, s.b, s.p = (nn.Linear(784, n) for n in (784, 10, 10))"
    forward = "x = x.flatten(1)\nreturn s.p(x) + F.linear(F.linear(x, 2 * s.a.weight), -s.b.weight)"
    Computed = class_of(source(forward, layers))
    model = build_model(Computed, skips=False)
    model(IMAGES).sum().backward()
    assert model.module.a.weight.grad.any() and model.module.p.weight.grad is None
    with pytest.raises(InputError, match="gives other scores"):
        model.into(Computed())


def test_a_script_is_never_trained(tmp_path):
    script = (
        f"{HEADER}model = nn.Sequential({POOL}, nn.Linear(144, 10))\n"
        "def fit(net): net(torch.zeros(1, 1, 28, 28)).sum().backward(); return 1 / 0\n"
    )
    assert built(tmp_path, script + "model = fit(model)", "model").recipe.layers
    with pytest.raises(InputError, match=r"net\.py:7: this trains"):
        built(tmp_path, script + "model = (lambda: fit(model))()", "model")


def test_a_module_whose_backward_pass_fails_is_refused_before_training():
    forward = "y = s.c(x).relu()\ny += 1\nreturn s.f(F.max_pool2d(y, 2).flatten(1))"
    with pytest.raises(InputError, match=r"fails in training mode.* inplace"):
        planned({"base": class_of(source(forward))})
