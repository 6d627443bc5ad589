"""The study that ablates each of a network's choices."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lenet_bench.errors import SettingError
from lenet_bench.networks.build import build_network
from lenet_bench.networks.effective import effective_settings
from lenet_bench.recipes.layer_specs import LayerSpec
from lenet_bench.recipes.layer_text import parse_layers
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.recipes.registry import Registry

Variants = Iterator[tuple[str, dict[str, Any]]]


def ablation_of(preset: str, registry: Registry) -> dict[str, Any]:
    """A study's keys, with one variant for each change that makes another, valid network."""
    recipe = make_recipe(preset, registry)
    whole = "architecture" in recipe.plugin_choices()
    seen = [effective_settings(recipe)]
    variants: dict[str, dict[str, Any]] = {"as written": {}}
    for label, settings in _of_training() if whole else _of_layers(recipe):
        try:
            build_network(changed := recipe.with_settings(settings))
        except SettingError:
            continue
        if effective_settings(changed) not in seen:
            seen.append(effective_settings(changed))
            variants[label] = settings
    what = f"in training {preset}" if whole else f"in {preset}"
    return {
        "question": f"Which choices matter {what}?",
        "base": preset,
        "set": {"dataset": "mnist-5k", "epochs": 5, "batch_size": 32},
        "variants": variants,
        "seeds": 5,
    }


def _of_training() -> Variants:
    yield "momentum", {"optimizer": "momentum"}
    yield "cosine schedule", {"schedule": "cosine"}
    yield "shifts", {"augment": "shift"}


def _of_layers(recipe: Recipe) -> Variants:
    both = {"dense_activation": None} if recipe.dense_activation else {}
    for activation in ("relu", "tanh"):
        yield activation, {"activation": activation, **both}
    for pooling in ("max", "average"):
        yield f"{pooling} pooling", {"pooling": pooling}
    yield "half as wide", {"width": 0.5}
    specs = parse_layers(recipe.layers, recipe.registry) if recipe.layers else ()
    kernel = 5 if all(spec.size == 3 for spec in specs if spec.word == "conv") else 3
    yield f"{kernel}x{kernel} kernels", {"kernel": kernel}
    if any(spec.rate for spec in specs):
        yield "no dropout", _layers([spec for spec in specs if not spec.rate])
    else:
        yield "with dropout", {"dropout": 0.25}
    if any(spec.word == "norm" for spec in specs):
        yield "no normalisation", _layers(_without_norms(specs))
    else:
        yield "with normalisation", {"batch_norm": True}
    if not specs:
        yield "a hidden layer", {"hidden": [100], "activation": "relu"}


def _without_norms(specs: tuple[LayerSpec, ...]) -> list[LayerSpec]:
    """A norm's own activation passes to the layer below it."""
    kept: list[LayerSpec] = []
    for spec in specs:
        if spec.word != "norm":
            kept.append(spec)
        elif kept and spec.activation not in (None, "none"):
            at = max((at for at, below in enumerate(kept) if not below.rate), default=0)
            kept[at] = replace(kept[at], activation=spec.activation)
    return kept


def _layers(specs: list[LayerSpec]) -> dict[str, Any]:
    return {"layers": ", ".join(map(str, specs))}
