"""Finding release 1.0's records of a plugin, whose ids cover every byte of its file."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from lenet_bench.recipes.registry import Key, Registry
from lenet_bench.results.record import MANIFEST
from lenet_bench.results.store import Store


def use_former_digests(registry: Registry, store: Store, remember: bool = False) -> None:
    """Give each plugin the digest under which release 1.0 stored its runs here, if it did.

    That digest changes with the file's comments, so `remember` notes it in `.plugins/`.
    """
    recorded = _recorded_digests(store) if registry.plugins else set()
    for key, plugin in registry.plugins.items():
        note = store.workspace / ".plugins" / plugin.digest
        former = note.read_text() if note.is_file() else plugin.former_digest
        if former != plugin.digest and former in recorded:
            registry.plugins[key] = replace(plugin, digest=former)
            if remember:
                with suppress(OSError):
                    note.parent.mkdir(exist_ok=True)
                    note.write_text(former)


def plugin_at(place: str, settings: Mapping[str, Any]) -> Key:
    """The plugin that a record lists under a setting, or under its own kind and name."""
    kind, _, name = place.partition(" ")
    return kind.removeprefix("dense_"), name or settings[place]


def _recorded_digests(store: Store) -> set[str]:
    digests = set()
    for path in store.folder.glob(f"*/{MANIFEST}"):
        with suppress(OSError, ValueError, LookupError, TypeError):  # a damaged record
            digests |= {*json.loads(path.read_bytes())["provenance"]["plugins"].values()}
    return digests
