"""`lenet-bench list`: what there is to choose from."""

from collections.abc import Callable, Iterator
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table

from lenet_bench.errors import InputError, unknown

Rows = Iterator[tuple[str, str]]


def _presets() -> Rows:
    from lenet_bench.recipes.plugins import load_plugins
    from lenet_bench.recipes.presets import PRESETS

    presets = PRESETS | load_plugins().presets
    return ((name, preset.description) for name, preset in presets.items())


def _settings() -> Rows:
    from lenet_bench.recipes.choices import CHOICES
    from lenet_bench.recipes.plugins import load_plugins
    from lenet_bench.recipes.recipe import Recipe

    names = load_plugins().names
    for name, field in Recipe.model_fields.items():
        values = f"\n{', '.join(names(name.removeprefix('dense_')))}" if name in CHOICES else ""
        yield name, f"{field.description}{values}".replace("`", "")


def _datasets() -> Rows:
    from lenet_bench.recipes.choices import CHOICES
    from lenet_bench.recipes.plugins import load_plugins

    plugins = load_plugins().plugins.items()
    own = {name: plugin.description for (kind, name), plugin in plugins if kind == "dataset"}
    yield from (CHOICES["dataset"] | own).items()


def _studies() -> Rows:
    from ruamel.yaml import YAML

    from lenet_bench.studies.shipped import shipped_studies

    for name, path in shipped_studies().items():
        yield name, YAML(typ="safe", pure=True).load(path)["question"]


def _tables() -> Rows:
    from lenet_bench.papers.catalogue import TABLES

    return ((name, table.description) for name, table in TABLES.items())


_SECTIONS: dict[str, tuple[str, Callable[[], Rows]]] = {
    "presets": ("Presets (lenet-bench describe NAME, or my_net.py:Net for yours)", _presets),
    "settings": ("Settings (--set NAME=VALUE)", _settings),
    "datasets": ("Data sets (--set dataset=NAME)", _datasets),
    "studies": ("Shipped studies (lenet-bench run NAME)", _studies),
    "tables": ("Paper tables (lenet-bench reproduce NAME)", _tables),
}


def list_all(
    section: Annotated[
        str | None,
        typer.Argument(
            metavar="[SECTION]",
            help=f"Only one of {', '.join(_SECTIONS)}.",
            autocompletion=lambda: list(_SECTIONS),
        ),
    ] = None,
) -> None:
    """List presets, settings and their values, data sets, shipped studies and paper tables."""
    if section and section.lower() not in _SECTIONS:
        raise InputError(unknown("section", section, _SECTIONS))
    console = Console(highlight=False, markup=False, emoji=False)
    for title, rows in [_SECTIONS[section.lower()]] if section else _SECTIONS.values():
        table = Table(Column(style="cyan", no_wrap=True), Column(), box=None, show_header=False)
        for row in rows():
            table.add_row(*row)
        console.print(title, style="bold")
        console.print(table, "")
