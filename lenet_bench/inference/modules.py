"""A user's module wherever a preset's name goes. PyTorch is imported only if there is one."""

import re
from itertools import count
from pathlib import Path
from typing import Any

from lenet_bench.errors import SettingError
from lenet_bench.networks.layers import Network, UserModule
from lenet_bench.recipes.presets import preset_named
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.recipes.registry import Registry

REFERENCE = re.compile(r"(.+\.py|\w+(?:\.\w+)*)\s*::?\s*(\w+)(?:\(\))?", re.IGNORECASE)
"""`my_net.py:Net` or `package.module:Net`."""

_objects: dict[str, Any] = {}
"""The modules that the calling program has passed, by names such as `Net()`. They have no file, so
this is where `load_study` and `load_model` find them again."""


def resolve_base(value: Any, folder: Path, registry: Registry) -> str:
    """The name of a preset, which for a module is added to `registry`. Raises `InputError`.

    `value` is a preset's name, a `REFERENCE` from `folder`, or a class, function or instance.
    """
    name = _name_object(value, registry) if callable(value) else str(value).strip()
    found = None if name in _objects else REFERENCE.fullmatch(name)
    name = f"{found[1]}:{found[2]}" if found else name
    if name in registry.presets:
        return name
    if found or name in _objects:
        from lenet_bench.inference.importing.finding import found_at, found_in
        from lenet_bench.inference.importing.presets import preset_of

        with found_at(found[1], found[2], folder) if found else found_in(_objects[name]) as module:
            # Without the folder, so that a file can move and keep its runs.
            taken = [Path(other).name.lower() for other in registry.presets]
            own = Path(name).name.lower()
            architecture = f"{own}-{taken.count(own) + 1}" if own in taken else own
            registry.presets[name] = preset_of(module, name, architecture, registry)
        return name
    if name.lower().endswith(".py"):
        raise SettingError(f'name the class in the file too, as in "{name}:Net"', "base")
    if "()" in name:
        raise SettingError(
            f'"{name}" was an object; name it by its file, as in my_net.py:Net', "base"
        )
    preset_named(name, registry)
    return name.lower()


def is_module(preset: str) -> bool:
    return ":" in preset or "()" in preset


def net_name(preset: str, recipe: Recipe) -> str:
    """What to call the network that a variant trains."""
    own = preset_named(preset, recipe.registry).settings
    if "architecture" in recipe.plugin_choices():
        return preset if own.get("architecture") == recipe.architecture else recipe.architecture
    if recipe.layers:
        return preset if own.get("layers") == recipe.layers else "a custom net"
    return (
        preset if own.get("architecture", "lenet5") == recipe.architecture else recipe.architecture
    )


def check_module(preset: str, recipe: Recipe, network: Network) -> list[str]:
    """Warnings about a variant's module. Raises `SettingError` if it cannot take the data."""
    entry, head = preset_named(preset, recipe.registry), network.layers[-1]
    warnings = list(entry.warnings)
    if entry.channels not in (None, network.input[0]):
        kinds = {1: "grey images, of 1 channel", 3: "colour images, of 3 channels"}
        raise SettingError(
            f"{preset} takes {kinds[entry.channels or 1]}, and the data has "
            f"{kinds.get(network.input[0], 'others')}; change its first layer, or set dataset",
            *("dataset", "base"),
        )
    if entry.outputs not in (None, network.classes) and not isinstance(head, UserModule):
        warnings.append(
            f"{preset} has {entry.outputs} outputs; it gets {network.classes}, one for each class"
        )
    return warnings


def add_recorded_module(registry: Registry, architecture: str, reference: str = "") -> None:
    """Add a module that trained whole, under the name that it has in a record.

    Without a `REFERENCE` to its file, it is added if the calling program has passed it before.
    """
    from lenet_bench.inference.importing.finding import found_at, found_in

    passed = {name.lower(): target for name, target in _objects.items()}
    if place := REFERENCE.fullmatch(reference):
        with found_at(place[1], place[2], Path.cwd()) as found:
            found.add_to(registry, architecture)
    elif architecture in passed:
        with found_in(passed[architecture]) as found:
            found.add_to(registry, architecture)


def _name_object(target: Any, registry: Registry) -> str:
    """`Net()`, or `Net()-2` if another module of the study has that name."""
    first = f"{getattr(target, '__name__', type(target).__name__)}()"
    names = (f"{first}-{number}" if number > 1 else first for number in count(1))
    name = next(n for n in names if n not in registry.presets or _objects[n] is target)
    _objects[name] = target
    return name
