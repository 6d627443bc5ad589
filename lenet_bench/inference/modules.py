"""A user's module wherever a preset's name goes. PyTorch is imported only if there is one."""

import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from lenet_bench.errors import SettingError
from lenet_bench.networks.layers import Network, UserModule
from lenet_bench.recipes.plugins import adopt_architecture
from lenet_bench.recipes.presets import PRESETS, preset_named
from lenet_bench.recipes.recipe import Recipe

REFERENCE = re.compile(r"(.+\.py|\w+(?:\.\w+)*)\s*::?\s*(\w+)(?:\(\))?", re.IGNORECASE)
"""`my_net.py:Net` or `package.module:Net`."""


@dataclass(frozen=True)
class _Read:
    name: str
    architecture: str


_read: dict[Any, _Read] = {}
"""The modules of the study being planned, by their place or as the objects themselves."""
_outputs: dict[str, int | None] = {}


def forget_modules() -> None:
    """Start on another study: its files are read anew."""
    _read.clear()


def resolve_base(value: Any, folder: Path) -> str:
    """The name under which `PRESETS` has a preset or a module. Raises `InputError`.

    `value` is a preset's name, a `REFERENCE` from `folder`, or a class, function or instance.
    """
    if callable(value):
        return _resolved(value, None)
    text = str(value).strip()
    if found := REFERENCE.fullmatch(text):
        return _resolved((found[1], found[2], folder.absolute()), f"{found[1]}:{found[2]}")
    if text.lower().endswith(".py"):
        raise SettingError(f'name the class in the file too, as in "{text}:Net"', "base")
    if "()" in text and text not in PRESETS:
        raise SettingError(
            f'"{text}" was an object; name it by its file, as in my_net.py:Net', "base"
        )
    preset_named(text)
    return text if text in PRESETS else text.lower()


def is_module(preset: str) -> bool:
    return ":" in preset or "()" in preset


def net_name(preset: str, recipe: Recipe) -> str:
    """What to call the network that a variant trains."""
    own = PRESETS[preset].settings if preset in PRESETS else {}
    if "architecture" in recipe.plugin_choices():
        return preset if own.get("architecture") == recipe.architecture else recipe.architecture
    if recipe.layers:
        return preset if own.get("layers") == recipe.layers else "a custom net"
    return (
        preset if own.get("architecture", "lenet5") == recipe.architecture else recipe.architecture
    )


def check_module(preset: str, recipe: Recipe, network: Network) -> list[str]:
    """Warnings about a variant's module. Raises `SettingError` if it cannot take the data."""
    entry, head = preset_named(preset), network.layers[-1]
    warnings = list(entry.warnings)
    if entry.channels not in (None, network.input[0]):
        kinds = {1: "grey images, of 1 channel", 3: "colour images, of 3 channels"}
        raise SettingError(
            f"{preset} takes {kinds[entry.channels or 1]}, and the data has "
            f"{kinds.get(network.input[0], 'others')}; change its first layer, or set dataset",
            *("dataset", "base"),
        )
    outputs = _outputs.get(preset)
    if outputs not in (None, network.classes) and not isinstance(head, UserModule):
        warnings.append(
            f"{preset} has {outputs} outputs; it gets {network.classes}, one for each class"
        )
    return warnings


def load_whole(place: str, name: str, architecture: str) -> None:
    """Register a module under the name that it has in a record."""
    from lenet_bench.inference.importing.finding import found_at

    with found_at(place, name, Path.cwd()) as found:
        adopt_architecture(architecture, found.maker, found.file, found.text)


def _resolved(key: Any, name: str | None) -> str:
    if key not in _read:
        from lenet_bench.inference.importing.finding import Found, Maker, found_at, trying
        from lenet_bench.inference.importing.presets import preset_of

        taken = {word for read in _read.values() for word in (read.name, read.architecture)}
        if name:
            # Without the folder, so that a file can move and keep its runs.
            architecture = _free(f"{Path(key[0]).name}:{key[1]}".lower(), taken)
            with found_at(*key) as found:
                PRESETS[name], _outputs[name] = preset_of(found, name, architecture)
        else:
            name = _free(f"{getattr(key, '__name__', type(key).__name__)}()", taken)
            architecture = name.lower()
            with trying():
                PRESETS[name], _outputs[name] = preset_of(Found(Maker(key)), name, architecture)
        _read[key] = _Read(name, architecture)
    return _read[key].name


def _free(name: str, taken: set[str]) -> str:
    names = (f"{name}-{number}" if number > 1 else name for number in count(1))
    return next(name for name in names if not {name, name.lower()} & taken)
