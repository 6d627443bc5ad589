"""Finding release 1's records of a plugin, whose ids cover every byte of its file."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from lenet_bench.recipes.capture import Captured
from lenet_bench.recipes.plugins import Key, know_as, written_plugins
from lenet_bench.results.record import MANIFEST
from lenet_bench.results.store import Store

_MOST_GUESSES = 10_000


def recognise_plugins(store: Store, remember: bool = False) -> None:
    """Give each loaded plugin the digest under which release 1 stored its runs here, if it did.

    Call it before any run's id is taken. What is remembered survives any later change of layout.
    """
    plugins = written_plugins()
    folder = store.workspace / ".plugins"
    recorded = _recorded(store) if plugins else {}
    for key, captured in plugins.items():
        note, digests = folder / captured.digest, recorded.get(key, set())
        former = note.read_text() if note.is_file() else None
        former = former if former in digests else _matched(captured, digests)
        know_as(key, former or captured.digest)
        if former and remember:
            with suppress(OSError):
                folder.mkdir(exist_ok=True)
                note.write_text(former)


def plugin_at(place: str, settings: Mapping[str, Any]) -> Key:
    """The plugin that a record lists under a setting, or under its own kind and name."""
    kind, _, name = place.partition(" ")
    return kind.removeprefix("dense_"), name or settings[place]


def _recorded(store: Store) -> dict[Key, set[str]]:
    found: dict[Key, set[str]] = {}
    for path in store.folder.glob(f"*/{MANIFEST}"):
        with suppress(OSError, ValueError, LookupError, TypeError):  # a damaged record
            body = json.loads(path.read_bytes())
            for setting, digest in body["provenance"]["plugins"].items():
                if len(digest) == 16:
                    found.setdefault(plugin_at(setting, body["settings"]), set()).add(digest)
    return found


def _matched(captured: Captured, digests: set[str]) -> str | None:
    """Records hold no code, so this tries the file as it is, then before one or two comments."""
    now = captured.text
    earlier = (text for once in _uncommented(now) for text in _uncommented(once))
    for text in islice(chain([now], _uncommented(now), earlier), _MOST_GUESSES if digests else 0):
        digest = captured.former_digest(text)
        if digest in digests and ast.dump(ast.parse(text)) == ast.dump(ast.parse(now)):
            return digest
    return None


def _uncommented(text: str) -> Iterator[str]:
    """The text without one line's trailing comment, or one run of comments and blank lines."""
    lines = text.splitlines(keepends=True)
    for first, line in enumerate(lines):
        if re.match(r"\s*[^\s#].*#", line):
            yield "".join([*lines[:first], re.sub(r"\s*#[^#\n]*$", "", line), *lines[first + 1 :]])
        for last in range(first, len(lines)):
            if lines[last].strip()[:1] not in ("", "#"):
                break
            yield "".join(lines[:first] + lines[last + 1 :])
