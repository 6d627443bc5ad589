import json

import numpy as np
import pytest

from lenet_bench.recipes.presets import PRESETS
from tests.commands import invoke
from tests.inference.written import source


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


TAUGHT = source(
    "x = F.avg_pool2d(s.d(F.avg_pool2d(s.c(x).tanh(), 2)).tanh(), 2)\nprint(x.shape)\n"
    "return s.g(s.f(s.e(x).tanh().flatten(1)).tanh())",
    "s.c = nn.Conv2d(1, 6, 5); s.d = nn.Conv2d(6, 16, 5); s.e = nn.Conv2d(16, 120, 5); "
    "s.f = nn.Linear(120, 84); s.g = nn.Linear(84, 10)",
)


def test_against_lists_how_a_module_differs_from_the_papers_net(tmp_path):
    (tmp_path / "My Net.py").write_text(TAUGHT)
    found = facts("My Net.py:Net", "--against", "LeNet5", cwd=tmp_path)
    assert (found["parameters"], found["against"]["parameters"]) == (61_706, 60_000)
    differing = {row["setting"]: (row["value"], row["against"]) for row in found["differences"]}
    assert differing["pooling"] == ("average", "subsample")
    assert differing["connections"] == ("dense", "table")
    assert not {"layers", "input", "architecture", "prototypes"} & differing.keys()
    text = invoke("describe", "My Net.py:Net", "--against", "caffe", cwd=tmp_path).stdout
    assert "61,706" in text and "431,080" in text and "S4 / pool2" in text


def test_set_changes_only_the_first_of_two_presets(tmp_path):
    assert facts("caffe", "--against", "caffe", cwd=tmp_path)["differences"] == []
    found = facts("caffe", "--set", "width=2", "--against", "caffe", cwd=tmp_path)
    assert found["differences"] == [{"setting": "width", "value": 2, "against": None}]


def test_a_module_for_colour_is_described_unless_grey_data_is_named(tmp_path):
    (tmp_path / "net.py").write_text(TAUGHT.replace("Conv2d(1,", "Conv2d(3,"))
    assert facts("net.py:Net", cwd=tmp_path)["input"] == [3, 32, 32]
    said = invoke(
        "describe", "net.py:Net", "--set", "dataset=mnist-5k", cwd=tmp_path, status=2
    ).stderr
    assert "takes colour images, of 3 channels, and the data has grey" in said
    assert '"net.py:Net"' in invoke("describe", "net.py", cwd=tmp_path, status=2).stderr
