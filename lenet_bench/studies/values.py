"""One setting's value: read from the text that was typed, and written into a label."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_args

from lenet_bench.errors import InputError, unknown
from lenet_bench.recipes.presets import preset_named
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.studies.document import NUMBER_ADVICE

_DEFAULTS = Recipe()
_ANNOTATIONS = {name: info.annotation for name, info in Recipe.model_fields.items()}
REAL = frozenset(name for name, kind in _ANNOTATIONS.items() if kind in (float, float | None))
WHOLE = frozenset(name for name, kind in _ANNOTATIONS.items() if kind in (int, int | None))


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


def read_numbers(setting: str, value: Any) -> Any:
    """`value` with its numbers read, if the setting takes numbers."""
    if setting == "hidden" and isinstance(value, list):
        return [read_number(item, whole=True) for item in value]
    if setting in REAL or setting in WHOLE or setting == "hidden":
        return read_number(value, whole=setting not in REAL)
    return value


def check_name(setting: str) -> None:
    if setting == "base" or setting in Recipe.model_fields:
        return
    if ":" in setting or "=" in setting:
        key, value = re.split("[:=]", setting, maxsplit=1)
        raise InputError(f'write "{key.strip()}: {value.strip()}", with a colon and a space')
    if setting in ("seed", "seeds"):
        raise InputError("seeds are not a setting; use the study's seeds: key, or --seeds")
    raise InputError(unknown("setting", setting, Recipe.model_fields))


def read_value(setting: str, value: Any) -> Any:
    """The value as a recipe holds it. `base`, which names a preset, counts as a setting here."""
    check_name(setting)
    if value is None and type(None) not in get_args(_ANNOTATIONS.get(setting)):
        raise InputError(f"{setting} has no value")
    if isinstance(value, dict | list) and setting != "hidden":
        raise InputError(f"{setting} takes one value here; to compare several, list them in grid:")
    if setting == "base":
        preset_named(value)
        return value.strip().lower()
    return getattr(_DEFAULTS.with_settings({setting: read_numbers(setting, value)}), setting)


def show(value: Any) -> str:
    """A value as a study file would spell it."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(show, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def label_of(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={show(value)}" for name, value in settings.items())
