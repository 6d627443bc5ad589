"""`lenet-bench describe`: a preset's layers, counts, recipe and departures."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from lenet_bench.cli.options import DataDir, Plugins, Set

if TYPE_CHECKING:
    from lenet_bench.recipes.recipe import Recipe


def describe(
    preset: Annotated[str, typer.Argument(metavar="PRESET", help="See `lenet-bench list`.")],
    assignments: Set = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    plugins: Plugins = None,
    data_dir: DataDir = None,
) -> None:
    """Show a preset's layers, counts, settings and departures from its source."""
    from lenet_bench.networks.effective import inert_settings
    from lenet_bench.recipes.plugins import load_entry_points, load_plugin
    from lenet_bench.recipes.presets import make_recipe, preset_named
    from lenet_bench.studies.study_file import parse_overrides

    load_entry_points()
    for path in plugins or ():
        load_plugin(path)
    entry = preset_named(preset)
    recipe = make_recipe(preset, **parse_overrides(assignments or ()))
    inert = inert_settings(recipe)
    facts = {
        "preset": preset.strip().lower(),
        "description": entry.description,
        "source": entry.source,
        **_counts(recipe, data_dir),
        "settings": {name: v for name, v in recipe.settings().items() if name not in inert},
        "unspecified": list(entry.unspecified),
        "departures": list(entry.departures),
    }
    if as_json:
        typer.echo(json.dumps(facts, indent=2))
    else:
        _print(facts, assignments or [])


def _counts(recipe: "Recipe", data_dir: Path | None) -> dict[str, Any]:
    """The network for the recipe's data, or for MNIST's shape if that is not downloaded yet."""
    from lenet_bench.data.prepare import prepared_shape
    from lenet_bench.data.published import EMBEDDED, NotDownloaded
    from lenet_bench.data.sources import DataOptions, load_dataset
    from lenet_bench.networks.build import build_network
    from lenet_bench.networks.description import describe_layers
    from lenet_bench.notices import warn

    options = DataOptions(data_dir, download=False)
    try:
        dataset = load_dataset(recipe.dataset, options)
    except NotDownloaded:
        warn(f"{recipe.dataset} is not downloaded, so this describes the network for 28×28 digits")
        dataset = load_dataset(EMBEDDED, options)
    shape, classes = prepared_shape(dataset, recipe), len(dataset.classes)
    network = build_network(recipe, shape, classes)
    counts: dict[str, Any] = {"parameters": network.parameters, "connections": network.connections}
    layers = describe_layers(network)
    if "architecture" in recipe.plugin_choices():
        from lenet_bench.engines.torch.module import LeNet

        module = LeNet(network, recipe, {}, dataset.classes, 0, dataset.margin)
        counts = {"parameters": sum(p.numel() for p in module.parameters()), "connections": None}
        layers[0] |= counts
    return {"input": list(network.input), **counts, "layers": layers}


def _print(facts: dict[str, Any], assignments: list[str]) -> None:
    from lenet_bench.networks.description import shape_text

    def numbers(row: dict[str, Any]) -> list[str]:
        return ["" if row[k] is None else f"{row[k]:,}" for k in ("parameters", "connections")]

    console = Console(highlight=False, markup=False, emoji=False)
    console.print(f"{facts['preset']}: {facts['description']}", style="bold")
    console.print(f"Source: {facts['source']}")
    if assignments:
        console.print(f"Changed by --set: {', '.join(assignments)}")
    counts = (Column(name, justify="right", no_wrap=True) for name in ("Parameters", "Connections"))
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
    words = (f"{name}={json.dumps(v) if isinstance(v, bool) else v}" for name, v in chosen)
    console.print(", ".join(words))
    for key, title in (("unspecified", "Left open by the source"), ("departures", "Departures")):
        if facts[key]:
            console.print(f"\n{title}", style="bold")
        for sentence in facts[key]:
            console.print(f"- {sentence}")
