"""A user's module wherever a preset's name goes. PyTorch is imported only if there is one."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from lenet_bench.errors import InputError, SettingError
from lenet_bench.inference.readings import Followed, ModuleSource
from lenet_bench.networks.build import build_network
from lenet_bench.networks.effective import OF_LAYERS
from lenet_bench.networks.layers import Shape
from lenet_bench.recipes.presets import Preset, preset_named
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
    if notebook := re.match(r"(.+)\.ipynb(:.*|$)", name, re.IGNORECASE):
        raise SettingError(
            f"{notebook[1]}.ipynb is a notebook. Call run_study(Net) inside it, or copy the net's "
            f'class into a Python file and name that, as in "{notebook[1]}.py:Net"',
            "base",
        )
    found = None if name in _objects else REFERENCE.fullmatch(name)
    name = f"{found[1]}:{found[2]}" if found else name
    if name in registry.presets:
        return name
    if found or name in _objects:
        from lenet_bench.inference.importing.finding import found_at, found_in

        find = (
            partial(found_at, found[1], found[2], folder)
            if found
            else partial(found_in, _objects[name])
        )
        # Without the folder, so that a file can move and keep its runs.
        taken = [Path(other).name.lower() for other in registry.presets]
        own = Path(name).name.lower()
        plugin = f"{own}-{taken.count(own) + 1}" if own in taken else own
        source = ModuleSource(find, name, plugin, registry)
        reading = source.read({}, (None, 10))
        registry.presets[name] = replace(reading, module=Followed(source, reading))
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


def entry_of(preset: str, recipe: Recipe) -> Preset:
    """A variant's preset, or the reading of its module with its arguments and data."""
    return recipe.module.reading if recipe.module else preset_named(preset, recipe.registry)


def net_name(preset: str, recipe: Recipe) -> str:
    """What to call the network that a variant trains."""
    own = entry_of(preset, recipe).settings
    if "architecture" in recipe.plugin_choices():
        return preset if own.get("architecture") == recipe.architecture else recipe.architecture
    if recipe.layers:
        return preset if own.get("layers") == recipe.layers else "a custom net"
    return (
        preset if own.get("architecture", "lenet5") == recipe.architecture else recipe.architecture
    )


def for_data(recipe: Recipe, image: Shape | None, classes: int, given: Collection[str]) -> Recipe:
    """With its module, if it has one, read for such images, and given the right initial weights.

    `given` are the settings that the user has set.
    """
    if recipe.module:
        side = recipe.image_size if "image_size" in recipe.module.given else None
        image = (image[0], side, side) if image and side else image
        recipe = recipe.module.on(recipe, (image, classes))
    if "architecture" not in recipe.plugin_choices() or "module_weights" in given:
        return recipe
    if "init" in given:
        return recipe.with_settings({"module_weights": "init"})
    from lenet_bench.engines.torch.user_modules import seeds_itself

    with suppress(InputError):  # which `check_module` and `check_trainable` report
        image = (recipe.module and recipe.module.reading.input) or image or (1, 28, 28)
        if seeds_itself(build_network(recipe, image, classes).layers[0], recipe):
            return recipe.with_settings({"module_weights": "reseeded"})
    return recipe


def check_module(preset: str, recipe: Recipe, given: Collection[str] = ()) -> list[str]:
    """Warnings about a variant's module.

    Raises `SettingError` if that cannot take the data, or if a `given` setting cannot reach it.
    """
    entry, whole = entry_of(preset, recipe), recipe.plugin_choices().get("architecture")
    image, classes = recipe.module.data if recipe.module else (None, 0)
    if entry.fault:
        raise SettingError(entry.fault, *recipe.model_extra or (), "base")
    if image and entry.input and entry.input[0] != image[0]:
        kinds = {1: "grey images, of 1 channel", 3: "colour images, of 3 channels"}
        raise SettingError(
            f"{preset} takes {kinds[entry.input[0]]}, and the data has "
            f"{kinds.get(image[0], 'others')}; change its first layer, or set dataset",
            *("dataset", "base"),
        )
    unreached = [*OF_LAYERS.split(), *["init_sd", "bias_init"] * ("init" not in given)]
    if whole and (refused := [name for name in given if name in unreached]):
        own = ", ".join(f"{whole.module or recipe.architecture}.{k}" for k in whole.parameters)
        raise SettingError(
            f"{refused[0]} cannot reach into {net_name(preset, recipe)}, which trains whole. "
            + (f"Vary an argument of its constructor: {own}" if own else "")
            + ("" if own else "Make the choice an argument of its constructor, and vary that"),
            *refused,
        )
    if entry.outputs in (None, classes) or whole:
        return list(entry.warnings)
    resized = f"{preset} has {entry.outputs} outputs; it gets {classes}, one for each class"
    return [*entry.warnings, resized]


def add_recorded_module(registry: Registry, architecture: str, reference: str = "") -> None:
    """Add a module that trained whole, under the name that it has in a record.

    Without a `REFERENCE` to its file, it is added if the calling program has passed it before.
    """
    from lenet_bench.inference.importing.finding import found_at, found_in

    passed = {name.lower(): target for name, target in _objects.items()}
    if place := REFERENCE.fullmatch(reference):
        with found_at(place[1], place[2], Path.cwd()) as found:
            found.add_to(registry, "architecture", architecture)
    elif architecture in passed:
        with found_in(passed[architecture]) as found:
            found.add_to(registry, "architecture", architecture)


def _name_object(target: Any, registry: Registry) -> str:
    """`Net()`, or `Net()-2` if another module of the study has that name."""
    first = f"{getattr(target, '__name__', type(target).__name__)}()"
    names = (f"{first}-{number}" if number > 1 else first for number in count(1))
    name = next(n for n in names if n not in registry.presets or _objects[n] is target)
    _objects[name] = target
    return name
