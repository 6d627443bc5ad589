"""Keeps a test's plugins from the other tests."""

import pytest

from lenet_bench.recipes import plugins


def forget_plugins():
    """As on a fresh worker."""
    for kind, name in plugins._entries:
        del plugins._table(kind)[name]
    plugins._entries.clear()
    plugins._direct.clear()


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
