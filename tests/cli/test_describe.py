import json

import numpy as np
import pytest

from lenet_bench.recipes.presets import PRESETS
from tests.commands import invoke


def facts(*arguments, cwd):
    return json.loads(invoke("describe", *arguments, "--json", cwd=cwd).stdout)


@pytest.mark.parametrize(
    ("preset", "parameters", "connections"),
    [("lenet1989", 9760, 64660), ("lenet1", 2578, 98442), ("lenet5", 60000, 340908)],
)
def test_describe_derives_the_papers_totals(preset, parameters, connections, tmp_path):
    found = facts(preset, cwd=tmp_path)
    assert (found["parameters"], found["connections"]) == (parameters, connections)
    assert sum(layer["connections"] for layer in found["layers"]) == connections
    text = invoke("describe", preset, cwd=tmp_path).stdout
    assert f"{parameters:,}" in text
    assert f"{connections:,}" in text


def test_every_preset_names_its_source(tmp_path):
    for preset in PRESETS:
        assert "Source: " in invoke("describe", preset, cwd=tmp_path).stdout


def test_set_changes_the_network(tmp_path):
    assert facts("lenet5", "--set", "connections=dense", cwd=tmp_path)["parameters"] == 60900


def test_own_data_sets_the_channels(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (50, 32, 32, 3), dtype=np.uint8)
    np.savez(tmp_path / "colour.npz", images=images, labels=np.arange(50) % 10)
    assert (
        facts("tutorial-linear", "--set", "dataset=colour.npz", cwd=tmp_path)["parameters"] == 62006
    )


def test_a_misspelt_preset_gets_the_nearest_name(tmp_path):
    result = invoke("describe", "lenet5-modren", cwd=tmp_path, status=2)
    assert 'did you mean "lenet5-modern"' in result.stderr
