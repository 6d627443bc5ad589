"""One setting's value: read from the text that was typed, and written into a label."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from lenet_bench.errors import InputError
from lenet_bench.inference.modules import resolve_base
from lenet_bench.recipes.recipe import (
    LISTED,
    Recipe,
    default_recipe,
    setting_names,
    unknown_setting,
)
from lenet_bench.recipes.registry import NO_PLUGINS, Registry, plain_name
from lenet_bench.studies.document import NUMBER_ADVICE

_ANNOTATIONS = {name: info.annotation for name, info in Recipe.model_fields.items()}
_NUMBERS = (int, float, type(None))


def number_kind(setting: str, registry: Registry = NO_PLUGINS) -> type[int] | type[float] | None:
    """Whether the setting is a whole number, a real one, or neither.

    A plugin's parameter whose default is a number, or None, counts as real.
    """
    if setting not in _ANNOTATIONS:
        return float if type(registry.parameters().get(setting, "")) in _NUMBERS else None
    kind = _ANNOTATIONS[setting]
    return float if kind in (float, float | None) else int if kind in (int, int | None) else None


def is_numeric(setting: str, values: Iterable[Any]) -> bool:
    """Whether these values of a setting lie on a line."""
    takes_numbers = bool(number_kind(setting)) or "." in setting
    return takes_numbers and all(type(x) in (int, float) for x in values)


def read_number(text: Any, *, whole: bool = False) -> Any:
    """The number that `text` spells, or `text` itself for the validator to refuse."""
    if not isinstance(text, str):
        return text
    text = text.replace("−", "-")
    grouped = whole and re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", text)
    if grouped or re.fullmatch(r"-?[\d.]+([,'’\s][\d.]+)+([eE]-?\d+)?", text):
        raise InputError(f'"{text}" is ambiguous; {NUMBER_ADVICE}, and lists as [1, 2]')
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def read_numbers(setting: str, value: Any, registry: Registry = NO_PLUGINS) -> Any:
    """`value` with its numbers read, if the setting takes numbers."""
    if setting in LISTED and isinstance(value, list):
        return [read_number(item, whole=True) for item in value]
    if (kind := number_kind(setting, registry)) or setting in LISTED:
        return read_number(value, whole=kind is not float)
    return value


def check_name(setting: str, registry: Registry) -> None:
    if setting == "base" or setting in setting_names(registry):
        return
    if ":" in setting or "=" in setting:
        key, value = re.split("[:=]", setting, maxsplit=1)
        raise InputError(f'write "{key.strip()}: {value.strip()}", with a colon and a space')
    if setting in ("seed", "seeds"):
        raise InputError("seeds are not a setting; use the study's seeds: key, or --seeds")
    raise InputError(unknown_setting(setting, registry))


def read_value(setting: str, value: Any, registry: Registry, folder: Path = Path()) -> Any:
    """The value, checked and in its one form.

    `base` counts as a setting here. It names a preset, or a module whose path starts from `folder`.
    """
    check_name(setting, registry)
    optional = type(None) in get_args(_ANNOTATIONS.get(setting)) or "." in setting
    if value is None and not optional:
        raise InputError(f"{setting} has no value")
    takes_list = setting in LISTED or isinstance(registry.arguments.get(setting, 0), tuple | None)
    if isinstance(value, dict) or (isinstance(value, list) and not takes_list):
        raise InputError(f"{setting} takes one value here; to compare several, list them in grid:")
    if setting == "base":
        return resolve_base(value, folder, registry)
    given = {setting: read_numbers(setting, value, registry)}
    return plain_name(getattr(default_recipe(registry).with_settings(given), setting))


def show(value: Any) -> str:
    """A value as a study file would spell it."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(show, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def label_of(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={show(value)}" for name, value in settings.items())
