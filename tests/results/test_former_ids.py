import json

import pytest

from lenet_bench.results.former_ids import use_former_digests
from lenet_bench.results.store import Store
from tests.plugged import REGISTRY, plugin  # noqa: F401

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
        use_former_digests(REGISTRY, store, remember)
        return REGISTRY.plugins["activation", "double"].digest

    return load


def test_release_1s_records_serve_any_layout_once_the_file_was_seen_but_never_other_code(digest_of):
    reformatted = WRITTEN.replace("# mine\n", "").replace('"', "'").replace(" * ", "*")
    assert digest_of(WRITTEN) == RELEASE_1
    assert digest_of(reformatted) != RELEASE_1
    digest_of(WRITTEN, remember=True)
    assert digest_of(reformatted) == RELEASE_1
    assert digest_of(WRITTEN.replace("2", "3")) != RELEASE_1
