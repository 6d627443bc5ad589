"""Plugins for one test, kept from the other tests."""

import pickle

import pytest

from lenet_bench.inference import modules
from lenet_bench.recipes import plugins, presets
from lenet_bench.recipes.registry import Registry

REGISTRY = Registry()
"""Of the files that the fixture `plugin` has written."""


def forget_plugins():
    """As in a new process."""
    for table in (REGISTRY.plugins, REGISTRY.presets, plugins._registered[0], modules._objects):
        table.clear()


def make_recipe(preset, **settings):
    return presets.make_recipe(preset, REGISTRY, **settings)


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
