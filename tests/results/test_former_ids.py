import json

import pytest

from lenet_bench.recipes.registry import CHOICES
from lenet_bench.results.former_ids import recognise_plugins
from lenet_bench.results.store import Store
from tests.plugged import plugin  # noqa: F401

# ruff: noqa: F811

WRITTEN = '# mine\n@register("activation")\ndef double(x):\n    return torch.tanh(x) * 2\n'
RELEASE_1 = "00d3dae25e0f6c46"
"""The digest that release 1 gives that file."""


@pytest.fixture
def digest_of(plugin, tmp_path):
    store = Store(tmp_path)
    (store.folder / "0a").mkdir(parents=True)
    body = {
        "settings": {"activation": "double"},
        "provenance": {"plugins": {"activation": RELEASE_1}},
    }
    (store.folder / "0a/record.json").write_text(json.dumps(body))

    def load(text, remember=False):
        plugin(text)
        recognise_plugins(store, remember)
        return CHOICES["activation"]["double"].digest

    return load


@pytest.mark.parametrize(
    "text",
    [
        WRITTEN,
        WRITTEN + "\n# two more\n# lines",
        WRITTEN.replace("* 2", "* 2  # twice"),
        "# above\n" + WRITTEN.replace("    return", "    # within\n\n    return"),
    ],
)
def test_release_1s_records_serve_a_plugin_that_has_gained_comments(digest_of, text):
    assert digest_of(text) == RELEASE_1


def test_they_serve_any_layout_once_the_file_was_seen_but_never_other_code(digest_of):
    reformatted = WRITTEN.replace("# mine\n", "").replace('"', "'").replace(" * ", "*")
    digest_of(WRITTEN)
    assert digest_of(reformatted) != RELEASE_1
    digest_of(WRITTEN, remember=True)
    assert digest_of(reformatted) == RELEASE_1
    assert digest_of(WRITTEN.replace("2", "3")) != RELEASE_1
