"""What `describe` says of a preset, and how two differ, as plain JSON values."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from lenet_bench.data.prepare import cropped_shape, prepared_shape
from lenet_bench.data.published import EMBEDDED, NotDownloaded
from lenet_bench.data.safeguards import safe_settings
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.engines.choice import network_counts
from lenet_bench.inference.modules import check_module, entry_of, for_data
from lenet_bench.networks.build import architecture_of, build_network
from lenet_bench.networks.description import describe_layers, shape_text
from lenet_bench.networks.effective import inert_settings
from lenet_bench.notices import warn
from lenet_bench.recipes.layer_specs import as_text
from lenet_bench.recipes.recipe import Recipe, setting_names

Facts = dict[str, Any]


def facts_of(preset: str, recipe: Recipe, given: Collection[str], data_dir: Path | None) -> Facts:
    """The network for the recipe's data, or for MNIST's shape if that is not downloaded yet.

    `given` are the settings that the user has set. Without a data set among them, a module is
    described for the images that it takes.
    """
    options = DataOptions(data_dir, download=False, registry=recipe.registry)
    try:
        dataset = load_dataset(recipe.dataset, options)
    except NotDownloaded:
        warn(f"{recipe.dataset} is not downloaded, so this describes the network for 28×28 digits")
        dataset = load_dataset(EMBEDDED, options)
    channels, height, width = cropped_shape(dataset, recipe)
    if "dataset" not in given and (own := entry_of(preset, recipe).input):
        channels = own[0]
    recipe = for_data(recipe, (channels, height, width), len(dataset.classes), given)
    recipe = recipe.with_settings(safe_settings(dataset, recipe, given=["group_by"]))
    warnings = check_module(preset, recipe, given)
    shape = channels, *prepared_shape(dataset, recipe)[1:]
    network = build_network(recipe, shape, len(dataset.classes))
    counts = dict(zip(("parameters", "connections"), network_counts(network, recipe), strict=True))
    layers = describe_layers(network)
    if "architecture" in recipe.plugin_choices():
        layers[0] |= counts
    entry, inert = entry_of(preset, recipe), inert_settings(recipe)
    arguments = {name: getattr(recipe, name) for name in recipe.registry.arguments}
    settings = recipe.settings() | arguments
    return {
        "preset": preset,
        "description": entry.description,
        "source": entry.source,
        "input": list(network.input),
        **counts,
        "layers": layers,
        "settings": {name: v for name, v in settings.items() if name not in inert},
        "unspecified": list(entry.unspecified),
        "departures": list(entry.departures),
        "warnings": warnings,
    }


def differences(recipe: Recipe, other: Recipe, facts: Facts, other_facts: Facts) -> list[Facts]:
    """The settings that differ. One that has no effect on a side is None there."""
    ours, theirs = _comparable(recipe, facts), _comparable(other, other_facts)
    alike = {
        name
        for name in setting_names(recipe.registry)
        if getattr(recipe, name) == getattr(other, name)
    }
    if ours["layers"] and theirs["layers"] and (recipe.layers or other.layers):
        alike.add("architecture")
    alike -= {"layers", "connections"}
    return [
        {"setting": name, "value": ours.get(name), "against": theirs.get(name)}
        for name in ("input", *setting_names(recipe.registry))
        if name not in alike and ours.get(name) != theirs.get(name)
    ]


def _comparable(recipe: Recipe, facts: Facts) -> dict[str, Any]:
    """With a built-in architecture's layers written out."""
    layers = as_text(architecture_of(recipe).layers) or None
    dense = {"connections": "dense"} if layers else {}
    return dense | facts["settings"] | {"input": shape_text(facts["input"]), "layers": layers}
