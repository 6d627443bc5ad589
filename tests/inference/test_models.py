import copy
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from lenet_bench import InputError, build_model, load_model
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.execution.runner import Runner, RunnerOptions
from lenet_bench.inference.models import model_of
from lenet_bench.networks.build import build_network
from lenet_bench.networks.weights import initial_weights
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.results.store import Store
from lenet_bench.studies.planning import plan_study
from tests.engines.torch.stacked import RECIPES, engine_of, images_for
from tests.plugged import REGISTRY, forget_plugins, plugin  # noqa: F401

# ruff: noqa: F811

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", RECIPES)
def test_a_model_gives_the_scores_and_loss_that_a_run_of_its_seed_starts_with(name):
    recipe = RECIPES[name]
    data = images_for(recipe, 3)
    expected = engine_of([(recipe, 7)], data).evaluate(data)
    model = build_model("lenet5", seed=7, **recipe.settings()).double().eval()
    scores = model(torch.tensor(data.images / 255))
    np.testing.assert_allclose(scores.detach(), expected.scores[0])
    loss = model.loss(scores, torch.tensor(data.labels))
    assert loss.item() == pytest.approx(expected.losses.mean())


def test_the_linear_tutorial_has_62006_parameters_in_colour():
    model = build_model("tutorial-linear", channels=3)
    assert sum(p.numel() for p in model.parameters()) == 62_006
    assert model(torch.rand(2, 3, 32, 32)).shape == (2, 10)


def test_torch_optim_trains_a_model_and_keeps_table_i_and_the_prototypes():
    model = build_model("lenet5")
    prototypes = model.output.prototypes.clone()
    x, labels = torch.rand(4, 1, 32, 32, generator=torch.manual_seed(0)), torch.arange(4)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)
    losses = []
    for _ in range(10):
        optimizer.zero_grad()
        losses.append(model.loss(model(x), labels))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.7 * losses[0]
    assert (model.C3.weight != 0).any(3).any(2).sum() == 60
    assert torch.equal(model.output.prototypes, prototypes)


def test_a_model_has_the_usual_modes_and_can_be_saved_and_copied(tmp_path):
    settings = {"dropout": 0.5, "batch_norm": True}
    model, x = build_model("lenet5-modern", **settings), torch.rand(4, 1, 32, 32)
    assert not torch.equal(model(x), model(x))
    torch.save(model.eval().state_dict(), tmp_path / "weights.pt")
    other = build_model("lenet5-modern", seed=1, **settings).eval()
    other.load_state_dict(torch.load(tmp_path / "weights.pt"))
    assert torch.equal(other(x), model(x)) and torch.equal(copy.deepcopy(model)(x), model(x))
    assert model.to("meta")(x.to("meta")).device.type == "meta"


def test_maps_have_the_shapes_of_figure_2():
    maps = build_model("lenet5").maps(torch.zeros(1, 1, 32, 32))
    assert {name: m.shape[1:3] for name, m in maps.items()} == {
        **{"C1": (6, 28), "S2": (6, 14), "C3": (16, 10), "S4": (16, 5)},
        **{"C5": (120, 1), "F6": (84, 1), "output": (10, 1)},
    }


def test_an_exported_model_takes_any_batch_size():
    model, x = build_model("lenet5").eval(), torch.rand(5, 1, 32, 32)
    exported = torch.export.export(model, (x[:2],), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    for batch in (x, x[:1]):
        torch.testing.assert_close(exported.module()(batch), model(batch))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: build_model("lenet"), "did you mean"),
        (lambda: build_model("lenet5", poolin="max"), 'did you mean "pooling"'),
        (lambda: build_model("lenet5", channels=0), "channels must be"),
        (lambda: build_model("lenet5")(torch.zeros(1, 1, 28, 28)), r"\(n, 1, 32, 32\).*prepare"),
        (lambda: build_model("lenet5").prepare(np.zeros((1, 28, 28))), "takes uint8"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Run ids by variant, from the examples' plugins on a real worker."""
    out = tmp_path_factory.mktemp("models")
    study = {
        "plugins": [str(EXAMPLES / "my_lenet.py"), str(EXAMPLES / "my_ideas.py")],
        "base": "quick",
        "set": {"train_size": 64, "epochs": 1},
        "variants": {
            "native": {"base": "lenet1", "init": "signs"},
            "ideas": {"activation": "swish", "pooling": "mixed", "optimizer": "rmsprop"},
            "module": {"architecture": "my-lenet"},
        },
    }
    runs = {v.label: v.run(0) for v in plan_study(study, data=DataOptions()).variants}
    with Runner(out, RunnerOptions(workers=1, device="cpu")) as runner:
        records = runner.run(list(runs.values()), "models").values()
    assert [record.provenance["engine"] for record in records] == ["native", "torch", "torch"]
    forget_plugins()
    return out, {label: run.id for label, run in runs.items()}


@pytest.mark.parametrize(
    ("variant", "files"), [("native", []), ("ideas", ["my_ideas.py"]), ("module", ["my_lenet.py"])]
)
def test_a_loaded_model_gives_its_runs_test_scores(workspace, plugin, capsys, variant, files):
    out, ids = workspace
    model = load_model(ids[variant][:8], out, plugins=[EXAMPLES / file for file in files])
    images = load_dataset("mnist-5k", DataOptions()).test.images[:20]
    recorded = Store(out).get(ids[variant]).arrays()["test_scores"][:20]
    np.testing.assert_allclose(model(model.prepare(images)).detach(), recorded, atol=1e-4)
    assert not model.training and not capsys.readouterr().err


def test_a_missing_plugin_is_asked_for_and_a_changed_one_is_reported(workspace, plugin, capsys):
    out, ids = workspace
    with pytest.raises(InputError, match=r'architecture "my-lenet", from a plugin.*--plugin'):
        load_model(ids["module"], out)
    changed = plugin((EXAMPLES / "my_lenet.py").read_text().replace("84", "85"))
    with pytest.raises(InputError, match='do not fit "my-lenet" as it is now'):
        load_model(ids["module"], out, plugins=changed)
    assert "has changed since run" in capsys.readouterr().err


def test_a_plugin_and_a_built_in_choice_of_one_name_never_stand_in_for_each_other(
    workspace, plugin
):
    out, ids = workspace
    record = Store(out).get(ids["module"])
    weights = initial_weights(build_network(recipe := make_recipe("lenet5-modern")), recipe, 0)

    def stored(**plugins):
        settings = recipe.settings() | {"activation": "gelu"}
        changed = {"settings": settings, "provenance": record.provenance | {"plugins": plugins}}
        return Store(out).put(
            replace(record, id="ab", input_shape=(1, 32, 32), **changed), {}, weights
        )

    with pytest.raises(InputError, match='activation "gelu", from a plugin'):
        model_of(stored(activation="0123"))
    x = torch.rand(2, 1, 32, 32)
    expected = build_model("lenet5-modern", activation="gelu")(x)
    plugin('register("activation", "gelu")(torch.nn.Tanh)')
    torch.testing.assert_close(model_of(stored(), REGISTRY)(x), expected)


def test_a_users_module_shows_the_maps_of_its_children(plugin):
    runpy.run_path(EXAMPLES / "my_lenet.py")
    maps = build_model("lenet5-modern", architecture="my-lenet").maps(torch.zeros(1, 1, 28, 28))
    assert list(maps) == ["conv1", "conv2", "fc1", "fc2", "fc3"]
    assert maps["conv2"].shape == (1, 16, 10, 10)


@pytest.mark.parametrize("name", ["my-lenet", "my-ideas", "more-ideas"])
def test_the_example_studies_plan_with_their_plugins(plugin, name):
    baseline, *others = plan_study(EXAMPLES / f"{name}.yaml", data=DataOptions()).variants
    assert others
    for variant in others:
        assert variant.recipe.plugin_choices().keys() - baseline.recipe.plugin_choices().keys()
