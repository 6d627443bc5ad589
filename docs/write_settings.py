"""Writes settings.md from the registry and `settings.md.j2`: `python docs/write_settings.py`."""

import json
from pathlib import Path
from typing import Any

from jinja2 import Template

from lenet_bench.networks import build
from lenet_bench.recipes.choices import CHOICES
from lenet_bench.recipes.layer_text import MAX_LAYERS, MAX_SIDE
from lenet_bench.recipes.presets import PRESETS
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.training.checks import GIB, MAX_MEMORY

_BOUNDS = {"gt": "> {:,}", "ge": "≥ {:,}", "lt": "< {:,}", "le": "≤ {:,}"}
_LIMITS = {
    "layers": MAX_LAYERS,
    "side": MAX_SIDE,
    "maps": build.MAX_MAPS,
    "units": build.MAX_UNITS,
    "parameters": build.MAX_PARAMETERS,
    "connections": build.MAX_CONNECTIONS,
    "memory": MAX_MEMORY // GIB,
}


def _row(name: str, default: Any) -> dict[str, str]:
    field = Recipe.model_fields[name]
    bounds = [
        text.format(value if value % 1 else int(value))
        for key, text in _BOUNDS.items()
        for limit in field.metadata
        if (value := getattr(limit, key, None)) is not None
    ]
    shown = default if isinstance(default, str) else json.dumps(default)
    return {
        "name": name,
        "default": "unset" if default is None else f"`{shown}`",
        "values": f"[names](#{name.removeprefix('dense_')})"
        if name in CHOICES
        else ", ".join(bounds),
        "meaning": str(field.description),
    }


def page() -> str:
    source = Path(__file__).with_name("settings.md.j2").read_text("utf-8")
    return Template(source, trim_blocks=True, keep_trailing_newline=True).render(
        settings=[_row(name, default) for name, default in Recipe().settings().items()],
        choices={name: values for name, values in CHOICES.items() if name != "dense_activation"},
        presets=PRESETS,
        limits={name: f"{limit:,}" for name, limit in _LIMITS.items()},
    )


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), "utf-8")
