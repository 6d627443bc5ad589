"""A user's module in a study, from its file to its trained weights."""

import numpy as np
import pytest
import torch

from lenet_bench import InputError, build_model, load_model
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.execution.runner import Runner, RunnerOptions
from lenet_bench.inference.modules import net_name
from lenet_bench.studies.planning import plan_study
from tests.commands import invoke
from tests.inference.written import SMALL, class_of, source
from tests.plugged import forget_plugins, plugin  # noqa: F401

# ruff: noqa: F811

PLAIN = "return s.f(F.max_pool2d(F.relu(s.n(s.c(x))), 2).flatten(1))"
NORMED = SMALL + "; s.n = nn.BatchNorm2d(4)"
READ, WHOLE = source(PLAIN, NORMED), source("x = x * x\n" + PLAIN, NORMED)


def planned(study, **options):
    return plan_study(study, data=DataOptions(), **options)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    (folder / "read.py").write_text(READ)
    (folder / "my-whole.py").write_text(WHOLE + "raise SystemExit('it would train here')")
    (folder / "study.yaml").write_text(
        "set: {train_size: 65, batch_size: 16, epochs: 1}\n"
        "grid: {base: [read.py:Net, my-whole.py:Net]}"
    )
    runs = [variant.run(0) for variant in planned(folder / "study.yaml").variants]
    with Runner(folder, RunnerOptions(workers=1, device="cpu")) as runner:
        records = list(runner.run(runs, "modules").values())
    forget_plugins()
    return folder, dict(zip((READ, WHOLE), records, strict=True))


@pytest.mark.parametrize("text", [READ, WHOLE], ids=["read", "whole"])
def test_into_gives_the_users_class_the_runs_scores_without_its_file(trained, plugin, text):
    folder, records = trained
    module = load_model(records[text].id, folder).into(class_of(text)())
    images = load_dataset("mnist-5k", DataOptions()).test.images[:20]
    scores = module(torch.tensor(images / 255).float()).detach()
    np.testing.assert_allclose(scores, records[text].arrays()["test_scores"][:20], atol=1e-4)


@pytest.mark.parametrize("named", ["my-whole.py", "my-whole.py:Net"])
def test_a_whole_module_is_loaded_like_a_plugin(trained, plugin, capsys, named):
    folder, records = trained
    blank = torch.zeros(1, 1, 28, 28)
    with pytest.raises(InputError, match=r"my-whole\.py:net.*name its file"):
        load_model(records[WHOLE].id, folder)(blank)
    assert load_model(records[WHOLE].id, folder, plugins=folder / named)(blank).shape == (1, 10)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "change", "message"),
    [
        (READ, ("F.relu", "F.elu"), "other scores"),
        (READ, ("s.n(s.c(x))", "s.c(x)"), "2 layers with weights, not 3"),
        (READ, ("64, 10", "64, 9"), '"full 9" differs from output'),
        (WHOLE, ("64, 10", "64, 9"), "size mismatch"),
    ],
    ids=["activation", "depth", "size", "whole"],
)
def test_into_refuses_another_net_and_leaves_it_as_it_was(trained, plugin, text, change, message):
    folder, records = trained
    module = class_of(text.replace(*change))()
    before = module.c.weight.clone()
    with pytest.raises(InputError, match=message):
        load_model(records[text].id, folder).into(module)
    assert torch.equal(module.c.weight, before)


def test_a_file_an_import_a_class_and_an_instance_give_the_same_runs(tmp_path, plugin):
    (tmp_path / "zoo").mkdir()
    (tmp_path / "zoo/small.py").write_text(READ)
    Net = class_of(READ)
    bases = ["zoo/small.py:Net", "zoo.small:Net", Net, Net()]
    plan = plan_study({"grid": {"base": bases}}, data=DataOptions(base=tmp_path))
    assert [v.preset for v in plan.variants] == [*bases[:2], "Net()", "Net()-2"]
    assert len({variant.run(0).id for variant in plan.variants}) == 1


def test_whole_modules_of_one_name_stay_apart_and_an_instance_is_drawn_anew(tmp_path, plugin):
    for folder, text in (("a", WHOLE), ("b", WHOLE.replace("x * x", "x + x"))):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "net.py").write_text(text)
    plan = planned({"grid": {"base": [f"{tmp_path}/{folder}/net.py:Net" for folder in "ab"]}})
    assert len({variant.run(0).id for variant in plan.variants}) == 2
    Net = class_of(WHOLE)
    assert len({planned({"base": Net()}).variants[0].run(0).id for _ in range(2)}) == 1
    one, other = (build_model(Net(), seed=seed).module.c.weight for seed in (0, 1))
    assert not torch.equal(one, other)
    bare = class_of(WHOLE.replace("s.n = ", "s.k = nn.Parameter(torch.rand(2)); s.n = "))
    assert "starts from the same k" in planned({"base": bare()}).warnings[1]


def test_planning_holds_a_module_to_its_data(tmp_path, plugin):
    images = np.random.default_rng(0).integers(0, 256, (30, 28, 28, 3), dtype=np.uint8)
    np.savez(tmp_path / "colour.npz", images=images, labels=np.arange(30) % 3)
    colour = {"dataset": str(tmp_path / "colour.npz")}
    with pytest.raises(InputError, match=r"takes grey images.* has colour"):
        planned({"base": class_of(READ), "set": colour})
    flexible = source(PLAIN, NORMED.replace("(1,", "(in_channels,"), ", in_channels=1")
    (warning,) = planned({"base": class_of(flexible), "set": colour}).warnings
    assert "has 10 outputs; it gets 3" in warning
    with pytest.raises(InputError, match=r"fails on images of shape \(2, 1, 40, 40\)"):
        planned({"base": class_of(WHOLE), "set": {"image_size": 40}})


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (READ, {"tanh", "average pooling", "half as wide", "with dropout", "no normalisation"}),
        (WHOLE, {"momentum", "constant rate", "shifts"}),
    ],
    ids=["read", "whole"],
)
def test_new_writes_a_study_of_distinct_nets_that_finds_its_module(tmp_path, plugin, text, labels):
    (tmp_path / "my #1.py").write_text(text)
    invoke("new", "studies/mine", "--from", "my #1.py:Net", cwd=tmp_path)
    first, *others = planned(tmp_path / "studies/mine.yaml").variants
    assert labels <= {variant.label for variant in others if variant.baseline == first.label}
    assert len({variant.run(0).id for variant in (first, *others)}) == 1 + len(others)
    assert net_name(first.preset, first.recipe) == "../my #1.py:Net"
    direct, *rest = planned(class_of(text)).variants
    assert [v.label for v in rest] == [v.label for v in others]
    assert first.recipe.schedule == direct.recipe.schedule == "cosine"
