"""What one study adds to the built-in choices: its plugins, and the presets made from its code.

Planning makes a registry, and every recipe carries it, to the workers too. So one study's plugins
never reach another.

A plugin may take a built-in name, such as `relu`. A recipe then holds the value `relu (plugin)`, so
that no code can mistake it for the built-in choice. Whatever is stored has the plain name.
"""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from lenet_bench.recipes.choices import CHOICES

if TYPE_CHECKING:
    from lenet_bench.recipes.capture import CodeKey
    from lenet_bench.recipes.presets import Preset

Key = tuple[str, str]
"""A kind of plugin, such as `activation`, and a name."""

_MARK = " (plugin)"


@dataclass(frozen=True)
class Plugin:
    digest: str
    """A hash of its code, which goes into the id of every run that uses it."""
    former_digest: str = field(compare=False)
    """The same as release 1.0 computed it."""
    description: str = field(compare=False)
    parameters: Mapping[str, Any] = field(compare=False)
    """Its keywords with their defaults. Each is a setting, as in `swish.beta`."""
    files: Mapping["CodeKey", str] = field(compare=False)
    """The file of each piece of the user's code that it reaches, for error messages."""
    pickled: bytes = field(compare=False, repr=False)
    """Empty for a data set or a metric, which no worker calls."""
    original: Callable[..., Any] | None = field(compare=False)
    """None on a worker, which unpickles a plugin, and imports its libraries, only to call it."""
    module: str = field(default="", compare=False)
    """If it is a module that a study names as its `base`, that one's name, as in `Net.maps`."""

    @property
    def implementation(self) -> Callable[..., Any]:
        return _unpickled(self.pickled) if self.original is None else self.original

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"original": None}


_unpickled = lru_cache(maxsize=64)(pickle.loads)


@dataclass
class Registry:
    plugins: dict[Key, Plugin] = field(default_factory=dict)
    presets: dict[str, "Preset"] = field(default_factory=dict, compare=False)
    """From plugins, and from the modules that the study names as its `base`."""
    arguments: dict[str, Any] = field(default_factory=dict, compare=False)
    """The settings that those modules' constructors add, with their defaults."""

    def names(self, kind: str) -> list[str]:
        """The names that a user may give for this kind of choice."""
        own = (name for its_kind, name in self.plugins if its_kind == kind)
        return list(dict.fromkeys([*CHOICES.get(kind, ()), *own]))

    def value(self, kind: str, name: str) -> str:
        """What a recipe holds for a name that a user gave."""
        shadows = (kind, name) in self.plugins and name in CHOICES[kind]
        return name + _MARK if shadows else name

    def plugin(self, kind: str, value: str) -> Plugin | None:
        """The plugin behind a recipe's value, or None if that is built in."""
        return None if value in CHOICES[kind] else self.plugins.get((kind, plain_name(value)))

    def parameters(self) -> dict[str, Any]:
        """The settings that the plugins and modules add, with their defaults."""
        return self.arguments | {
            f"{plugin.module or name}.{keyword}": default
            for (_, name), plugin in self.plugins.items()
            for keyword, default in plugin.parameters.items()
        }


NO_PLUGINS = Registry()
"""Shared, so never add to it."""


def plain_name(value: Any) -> Any:
    """A recipe's value as the user gave it."""
    return value.removesuffix(_MARK) if isinstance(value, str) else value
