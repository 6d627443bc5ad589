"""Keeps a test's plugins from the other tests."""

import pytest

from lenet_bench.inference.modules import forget_modules, is_module
from lenet_bench.recipes import plugins
from lenet_bench.recipes.presets import PRESETS


def forget_plugins():
    """As on a fresh worker."""
    for key in list(plugins._entries):
        plugins.unload(key)
    for name in list(filter(is_module, PRESETS)):
        del PRESETS[name]
    forget_modules()


@pytest.fixture
def plugin(tmp_path):
    """Writes a plugin file, whose own text starts at line 3, and loads it."""

    def load(text, name="ideas.py", **options):
        header = "import torch\nfrom lenet_bench import register\n"
        (tmp_path / name).write_text(header + text)
        return plugins.load_plugin(tmp_path / name, **options)

    forget_plugins()
    yield load
    forget_plugins()
