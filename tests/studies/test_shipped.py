import json

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from lenet_bench.data.sources import DataOptions
from lenet_bench.networks.effective import effective_settings
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.studies.planning import plan_study
from lenet_bench.studies.schema import study_schema
from lenet_bench.studies.shipped import shipped_studies
from tests.commands import invoke

VARIANTS = {
    "pooling": 4,
    "activation": 4,
    "head": 4,
    "targets": 2,
    "connections": 2,
    "init": 4,
    "batch-size": 4,
    "optimizer": 4,
    "schedule": 5,
    "faithful-vs-simplified": 8,
    "1989-to-today": 6,
    "search": 1,
    "width": 5,
    "invariance": 5,
    "residual": 8,
}


def test_these_studies_are_shipped():
    assert shipped_studies().keys() == VARIANTS.keys()


@pytest.mark.parametrize("name", VARIANTS)
def test_a_shipped_study_dry_runs_by_name_without_its_data(tmp_path, name):
    result = invoke("run", name, "--dry-run", "--data-dir", "absent", cwd=tmp_path)
    assert f"{VARIANTS[name]} variant" in result.stdout
    assert all("a run downloads it" in line for line in result.stderr.splitlines())
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", sorted(VARIANTS.keys() - {"search"}))
def test_a_shipped_comparison_tunes_every_seed(tmp_path, name):
    assert plan_study(name, data=DataOptions(tmp_path, download=False)).walks


def test_the_attribution_leads_from_lenet5_all_the_way_to_lenet5_modern(tmp_path):
    plan = plan_study("faithful-vs-simplified", data=DataOptions(tmp_path, download=False))
    shared = plan.resolved["set"] | {"lr": 1, "seed_validation": 0.1}
    for variant, preset in ((plan.variants[0], "lenet5"), (plan.variants[-1], "lenet5-modern")):
        recipe = variant.recipe.with_settings({"lr": 1})
        assert effective_settings(recipe) == effective_settings(make_recipe(preset, **shared))


@pytest.mark.parametrize("name", VARIANTS)
def test_the_schema_accepts_a_shipped_study(name):
    study = YAML(typ="safe", pure=True).load(shipped_studies()[name])
    assert not list(Draft7Validator(study_schema()).iter_errors(study))


@pytest.mark.parametrize(
    "study",
    [
        {"gird": {}},
        {"grid": {"poolin": ["max"]}},
        {"set": {"epochs": 0}},
        {"metric": "accuracy"},
        {"target": 100},
        {"ladder": {"a": {"lr": "fast"}}},
        {"search": {"space": {"lr": {"low": 1}}}},
        {"search": {"trials": 0, "space": {}}},
    ],
)
def test_the_schema_rejects_a_mistake(study):
    Draft7Validator.check_schema(study_schema())
    assert not Draft7Validator(study_schema()).is_valid(study)


def test_the_schema_beside_the_shipped_studies_is_up_to_date():
    path = shipped_studies()["pooling"].with_name("study.schema.json")
    advice = "replace it with the one that `lenet-bench new` writes"
    assert json.loads(path.read_text()) == study_schema(), advice
