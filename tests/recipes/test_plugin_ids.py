"""Which edits to a plugin change the ids of its runs, and which do not."""

import pytest
import torch

from lenet_bench import register
from lenet_bench.recipes import plugins
from tests.plugged import (
    DOUBLE,
    REGISTRY,
    TWINS,
    as_on_a_worker,
    implementation_of,
    plugin,  # noqa: F401
    run_id,
)

# ruff: noqa: F811


def test_editing_a_file_changes_the_ids_of_the_runs_that_use_it_and_no_others(plugin):
    plugin(TWINS, "twins.py")
    plugin(DOUBLE)
    uses = [{"activation": "double"}, {"activation": "my-tanh"}, {}]
    before = [run_id(**settings) for settings in uses]
    plugin(DOUBLE.replace("2", "3"))
    assert [run_id(**settings) in before for settings in uses] == [False, True, True]


def test_a_copy_of_a_file_elsewhere_with_a_bom_and_crlf_keeps_its_ids(plugin, tmp_path):
    plugin(DOUBLE)
    before = run_id(activation="double")
    copy = tmp_path / "копия 2.py"
    copy.write_text((tmp_path / "ideas.py").read_text(), encoding="utf-8-sig", newline="\r\n")
    REGISTRY.plugins = plugins.load_plugins([copy]).plugins
    assert run_id(activation="double") == before


def test_a_module_beside_the_file_counts_in_ids_and_goes_to_workers(plugin, tmp_path):
    ids = set()
    for factor in (2, 3):
        (tmp_path / "beside.py").write_text(f"def scale(x):\n    return {factor} * x\n")
        plugin('import beside\nregister("activation", "scale")(lambda x: beside.scale(x))')
        ids.add(run_id(activation="scale"))
    assert len(ids) == 2 and not (tmp_path / "__pycache__").exists()
    (tmp_path / "beside.py").unlink()
    as_on_a_worker()
    assert implementation_of("activation", "scale")(5) == 15


def test_comments_layout_and_other_plugins_in_the_file_leave_ids_alone(plugin):
    plugin(DOUBLE)
    before = run_id(activation="double")
    plugin(
        'import numpy\nregister("metric", "top")(lambda scores, labels: scores.max(1))\n'
        "@register('activation')  # mine\ndef double(\n  x,\n):\n  '''Twice.'''\n  return (2*x)"
    )
    assert run_id(activation="double") == before


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ("K = 2\ndef f(x): return K * x", "2", "3"),
        ("def g(x): return x + 2\ndef f(x): return g(x)", "2", "3"),
        ("a = abs; b = min; c = abs\ndef f(x): return a(b(c(x)))", "c = abs", "c = min"),
        ("f = torch.nn.LeakyReLU(0.2)", "2", "3"),
        ("g = 0; f = lambda x: 2 * x", "2", "3"),
        ("from torch import tanh as f", "tanh", "relu"),
    ],
)
def test_an_edit_to_whatever_a_plugin_reaches_changes_its_id(plugin, text, old, new):
    ids = set()
    for version in (text, text.replace(old, new)):
        plugin(version + '\nregister("activation", "f")(f)')
        ids.add(run_id(activation="f"))
    assert len(ids) == 2


def test_an_id_holds_no_address_and_no_state_of_a_global_generator(plugin):
    text = (
        "from random import random\nfrom numpy.random import rand\nsome = {lambda: 1, lambda: 2}\n"
        'register("activation", "f")(lambda x: (some and random(), rand()))'
    )
    plugin(text)
    before = run_id(activation="f")
    first = implementation_of("activation", "f")(0)
    plugin(text)
    assert run_id(activation="f") == before
    draws = []
    for _ in range(2):
        as_on_a_worker()
        draws.append(implementation_of("activation", "f")(0))
    assert len({*first, *draws[0], *draws[1]}) == 6


def test_a_direct_registration_follows_the_helpers_and_constants_that_it_uses(plugin):
    notebook = {"__name__": "__main__", "register": register, "torch": torch}
    cell = (
        '@register("activation")\n'
        "class Leaky(torch.nn.Module):\n"
        "    def __init__(self):\n"
        "        super(Leaky, self).__init__()\n"
        "    def forward(self, x):\n"
        "        return helper(x)\n"
        "def helper(x):\n"
        "    return SLOPE * x\n"
    )

    def id_after(code):
        exec(code, notebook)
        REGISTRY.plugins = plugins.load_plugins().plugins
        return run_id(activation="leaky")

    first = id_after(cell + "SLOPE = torch.tensor(2.0)")
    assert id_after("\n\nunrelated = 1\n" + cell + "SLOPE = torch.tensor(2.0)") == first
    assert id_after("SLOPE = torch.tensor(3.0)") != first
    as_on_a_worker()
    assert implementation_of("activation", "leaky")()(2) == 6
