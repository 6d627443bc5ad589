"""`lenet-bench describe`: a preset's layers, counts, recipe and departures."""

import json
import re
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from lenet_bench.cli.options import DataDir, Plugins, Set
from lenet_bench.notices import warn

_COUNTS = ("parameters", "connections")


def describe(
    preset: Annotated[
        str,
        typer.Argument(
            metavar="PRESET", help="One from `lenet-bench list`, or your module: my_net.py:Net."
        ),
    ],
    assignments: Set = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    plugins: Plugins = None,
    data_dir: DataDir = None,
    against: Annotated[
        str | None, typer.Option(metavar="PRESET", help="List how it differs from this one.")
    ] = None,
) -> None:
    """Show a preset's layers, counts, settings and departures from its source."""
    from lenet_bench.inference.facts import differences, facts_of
    from lenet_bench.inference.modules import resolve_base
    from lenet_bench.recipes.plugins import load_plugins
    from lenet_bench.recipes.presets import make_recipe
    from lenet_bench.studies.study_file import parse_overrides

    registry = load_plugins(plugins or ())
    preset = resolve_base(preset, Path.cwd(), registry)
    given = parse_overrides(assignments or ())
    recipe = make_recipe(preset, registry, **given)
    facts = facts_of(preset, recipe, given, data_dir)
    if against is not None:
        against = resolve_base(against, Path.cwd(), registry)
        other = make_recipe(against, registry, dataset=recipe.dataset)
        facts["against"] = facts_of(against, other, given.keys() & {"dataset"}, data_dir)
        facts["differences"] = differences(recipe, other, facts, facts["against"])
    for warning in (*facts["warnings"], *facts.get("against", {}).get("warnings", ())):
        warn(warning)
    if as_json:
        typer.echo(json.dumps(facts, indent=2))
        return
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(f"{facts['preset']}: {facts['description']}", style="bold")
    if facts["source"] != preset:
        console.print(f"Source: {facts['source']}")
    if assignments:
        console.print(f"Changed by --set: {', '.join(assignments)}")
    (_print_alone if against is None else _print_differences)(console, facts)
    for key, title in (("unspecified", "Left open by the source"), ("departures", "Departures")):
        if facts[key]:
            console.print(f"\n{title}", style="bold")
        for sentence in facts[key]:
            console.print(f"- {sentence}")


def _print_alone(console: Console, facts: dict[str, Any]) -> None:
    from lenet_bench.networks.description import shape_text

    def numbers(row: dict[str, Any]) -> list[str]:
        return [f"{row[count]:,}" for count in _COUNTS]

    counts = (Column(count.capitalize(), justify="right", no_wrap=True) for count in _COUNTS)
    table = Table("Layer", "Shape", "Wiring", "Then", *counts, box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_row("input", shape_text(facts["input"]))
    for layer in facts["layers"]:
        activation = "" if layer["activation"] == "none" else layer["activation"]
        shape = shape_text(layer["shape"])
        table.add_row(layer["name"], shape, layer["wiring"], activation, *numbers(layer))
    table.add_row("total", "", "", "", *numbers(facts), style="bold")
    console.print(table)

    console.print("Settings", style="bold")
    chosen = ((name, value) for name, value in facts["settings"].items() if value is not None)
    console.print(", ".join(f"{name}={_shown(value, quoted=True)}" for name, value in chosen))


def _print_differences(console: Console, facts: dict[str, Any]) -> None:
    sides = facts, facts["against"]
    names = [side["preset"] for side in sides]
    console.print(f"against {names[1]}: {sides[1]['description']}", style="bold")
    ours, theirs = ([(row["name"], _layer_text(row)) for row in side["layers"]] for side in sides)
    table = Table("Layer", names[0], names[1], box=box.SIMPLE_HEAD, pad_edge=False)
    kinds = [[_kind(row) for row in side["layers"]] for side in sides]
    matcher = SequenceMatcher(None, kinds[0], kinds[1])
    for _, a, a_end, b, b_end in matcher.get_opcodes():
        pairs = zip_longest(ours[a:a_end], theirs[b:b_end], fillvalue=("", "–"))
        for (name, text), (other_name, other) in pairs:
            label = " / ".join(dict.fromkeys(filter(None, (name, other_name))))
            table.add_row(label, text, "the same" if text == other else other)
    for count in _COUNTS:
        table.add_row(count, *(f"{side[count]:,}" for side in sides), style="bold")
    console.print(table)

    table = Table("Setting", names[0], names[1], box=box.SIMPLE_HEAD, pad_edge=False)
    for row in facts["differences"]:
        table.add_row(row["setting"], _shown(row["value"]), _shown(row["against"]))
    console.print(table if facts["differences"] else "No setting differs.")


def _kind(layer: dict[str, Any]) -> str:
    """Equal for the layers of two networks that belong side by side."""
    if layer["name"] == "output":
        return "output"
    window = re.match(r"\d+×\d+( ?)", layer["wiring"])
    return ("pool" if window[1] else "conv") if window else layer["wiring"].split()[0]


def _layer_text(layer: dict[str, Any]) -> str:
    from lenet_bench.networks.description import shape_text

    then = "" if layer["activation"] == "none" else f", {layer['activation']}"
    return f"{shape_text(layer['shape'])}, {layer['wiring']}{then}"


def _shown(value: Any, quoted: bool = False) -> str:
    if isinstance(value, bool) or (quoted and isinstance(value, str) and "," in value):
        return json.dumps(value)
    return "–" if value is None else str(value)
