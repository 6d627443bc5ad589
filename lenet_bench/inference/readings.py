"""A user's module as a variant has it: read again for each value of its arguments, and its data."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from lenet_bench.networks.layers import Shape
from lenet_bench.recipes.presets import Preset
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.recipes.registry import Registry

if TYPE_CHECKING:
    from lenet_bench.inference.importing.finding import Found

READ = (
    *("architecture", "layers", "hidden", "activation", "dense_activation", "pooling", "head"),
    *("padding_value", "background", "ink", "image_size", "init"),
)
"""The settings that a reading decides, unless the study does."""

Data = tuple[Shape | None, int]
"""The shape of an image, if that is known, and the count of classes."""


class ModuleSource:
    """Reads a module. `find` runs its file, if it has one. Raises `InputError`."""

    def __init__(
        self,
        find: Callable[[], AbstractContextManager["Found"]],
        label: str,
        plugin: str,
        registry: Registry,
    ) -> None:
        self.label, self.plugin = label, plugin
        self._find, self._registry = find, registry
        self._readings: dict[str, Preset] = {}
        with find() as found:
            self.name, self.text, self.keywords = found.name, found.text, found.maker.keywords()
        registry.arguments |= {f"{self.name}.{k}": value for k, value in self.keywords.items()}

    def __getstate__(self) -> dict[str, Any]:
        """A worker reads nothing, and must not need PyTorch to unpickle a recipe."""
        return {"name": self.name, "keywords": self.keywords}

    def read(self, arguments: Mapping[str, Any], data: Data) -> Preset:
        from lenet_bench.inference.importing.presets import preset_of

        if (key := repr((arguments, data))) not in self._readings:
            with self._find() as found:
                preset = preset_of(found, self.label, self.plugin, arguments, *data)
            self.add_plugins(preset.settings)
            self._readings[key] = preset
        return self._readings[key]

    def add_plugins(self, settings: Mapping[str, Any]) -> None:
        """Register the module's code for those of these settings that name it."""
        for kind in ("architecture", "init"):
            if (
                settings.get(kind) == self.plugin
                and (kind, self.plugin) not in self._registry.plugins
            ):
                with self._find() as found:
                    found.add_to(self._registry, kind, self.plugin)


@dataclass(frozen=True)
class Followed:
    """Keeps a recipe's `READ` settings those of its module, as the module's arguments change."""

    source: ModuleSource = field(compare=False)
    reading: Preset = field(compare=False)
    data: Data = field(default=(None, 10), compare=False)
    arguments: Mapping[str, Any] = field(default_factory=dict, compare=False)
    given: frozenset[str] = field(default=frozenset(), compare=False)
    """The settings that have been set since, and so stay."""

    def after(self, recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
        """The recipe that has just been given these settings."""
        own = recipe.keywords_of(self.source.name, self.source.keywords)
        changed = replace(self, given=self.given | settings.keys(), arguments=own)
        return recipe.following(changed) if own == self.arguments else changed.on(recipe, self.data)

    def on(self, recipe: Recipe, data: Data) -> Recipe:
        """The recipe for other data."""
        return replace(self, data=data).read_as(recipe, self.source.read(self.arguments, data))

    def read_as(self, recipe: Recipe, reading: Preset) -> Recipe:
        settings = {
            name: reading.settings.get(name, Recipe.model_fields[name].default)
            for name in READ
            if name not in self.given
        }
        return (
            recipe.following(None).with_settings(settings).following(replace(self, reading=reading))
        )


@dataclass(frozen=True)
class FormerNets:
    """The networks of a report of release 1.1, which read modules otherwise, as its records say."""

    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Those of one run, by its variant's label."""
    files: Collection[str] = ()
    """The text of each Python file that the report carries."""

    def recipe(self, label: str, recipe: Recipe) -> Recipe | None:
        """None unless the variant has a module, which is unchanged since it ran."""
        module, recorded = recipe.module, self.settings.get(label)
        if not (module and recorded and module.source.text in ("", *self.files)):
            return None
        module.source.add_plugins(recorded)
        reading = Preset("Your module, as release 1.1 read it", module.source.label, recorded)
        return module.read_as(recipe, reading)
