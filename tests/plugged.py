"""Plugins for one test, kept from the other tests."""

import pickle

import pytest

from lenet_bench.inference import modules
from lenet_bench.recipes import plugins, presets
from lenet_bench.recipes.registry import Registry
from lenet_bench.results.run import Run

REGISTRY = Registry()
"""Of the files that the fixture `plugin` has written."""

DOUBLE = '@register("activation")\ndef double(x):\n    return 2 * x\n'
TWINS = """
register("activation", "my-tanh")(torch.nn.Tanh)
register("activation", "my-relu")(torch.nn.ReLU(inplace=True))
register("pooling", "my-average")(torch.nn.AvgPool2d(2))
register("optimizer", "my-adam")(torch.optim.Adam)

@register("init", "my-lush")
def lush(rng, shape, fan_in, fan_out):
    return rng.uniform(-1, 1, shape) / fan_in**0.5
"""


def forget_plugins():
    """As in a new process."""
    for table in (REGISTRY.plugins, REGISTRY.presets, plugins._registered[0], modules._objects):
        table.clear()


def make_recipe(preset, **settings):
    return presets.make_recipe(preset, REGISTRY, **settings)


def run_id(**settings):
    return Run(make_recipe("lenet5-modern", **settings), 0, "data").id


def implementation_of(kind, name):
    return REGISTRY.plugins[kind, name].implementation


def as_on_a_worker():
    REGISTRY.plugins = pickle.loads(pickle.dumps(REGISTRY.plugins))


@pytest.fixture
def plugin(tmp_path):
    """Writes a plugin file, whose own text starts at line 3, loads it, and returns its path."""
    files = set()

    def load(text, name="ideas.py"):
        header = "import torch\nfrom lenet_bench import register\n"
        (tmp_path / name).write_text(header + text)
        files.add(tmp_path / name)
        vars(REGISTRY).update(vars(plugins.load_plugins(sorted(files))))
        return tmp_path / name

    forget_plugins()
    yield load
    forget_plugins()
