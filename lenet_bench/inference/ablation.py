"""The study that ablates each of a network's choices."""

from collections.abc import Iterator
from typing import Any

from lenet_bench.errors import SettingError
from lenet_bench.inference.modules import check_module, entry_of
from lenet_bench.networks.build import build_network
from lenet_bench.networks.effective import effective_settings
from lenet_bench.recipes.layer_specs import flattened
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.recipes.registry import Registry
from lenet_bench.training.checks import check_trainable

Variants = Iterator[tuple[str, dict[str, Any]]]
TRAINING = {"dataset": "mnist-5k", "epochs": 5, "batch_size": 32, "schedule": "cosine"}
"""At a constant rate, the error of a net with norms jumps by points from one epoch to the next."""


def ablation_of(preset: str, registry: Registry) -> dict[str, Any]:
    """A study's keys, with one variant for each change that makes another, valid network."""
    recipe = make_recipe(preset, registry, schedule=TRAINING["schedule"])
    check_module(preset, recipe)
    whole = "architecture" in recipe.plugin_choices()
    seen = [effective_settings(recipe)]
    variants: dict[str, dict[str, Any]] = {"as written": {}}
    for label, settings in (
        ("no skips", {"skips": False}),
        *(_of_training() if whole else _of_layers(recipe)),
        *_of_switches(recipe),
    ):
        try:
            check_module(preset, changed := recipe.with_settings(settings))
            network = build_network(changed, entry_of(preset, changed).input or (1, 28, 28))
            check_trainable(changed, network, 1)
        except SettingError:
            continue
        if effective_settings(changed) not in seen:
            seen.append(effective_settings(changed))
            variants[label] = settings
    return {
        "question": f"Which choices matter in {preset}?",
        "base": preset,
        "set": dict(TRAINING),
        "variants": variants,
        "seeds": 5,
    }


def _of_switches(recipe: Recipe) -> Variants:
    """Not `pretrained`, which would download weights."""
    source = recipe.module.source if recipe.module else None
    for keyword, default in source.keywords.items() if source else ():
        if source and isinstance(default, bool) and keyword != "pretrained":
            yield f"{keyword}={not default}", {f"{source.name}.{keyword}": not default}


def _of_training() -> Variants:
    yield "momentum", {"optimizer": "momentum"}
    yield "constant rate", {"schedule": "constant"}
    yield "shifts", {"augment": "shift"}


def _of_layers(recipe: Recipe) -> Variants:
    specs = list(flattened(recipe.layer_specs()))
    if any(spec.word == "norm" for spec in specs):
        yield "no normalisation", {"norms": False}
    else:
        yield "with normalisation", {"batch_norm": True}
    both = {"dense_activation": None} if recipe.dense_activation else {}
    for activation in ("relu", "tanh"):
        yield activation, {"activation": activation, **both}
    for pooling in ("max", "average"):
        yield f"{pooling} pooling", {"pooling": pooling}
    yield "half as wide", {"width": 0.5}
    # Where there are branches or 1×1 kernels, the kernels' sizes are the design itself.
    is_plain = not any(s.branches or (s.word == "conv" and 1 in (s.size or ())) for s in specs)
    if is_plain:
        kernel = 5 if all(spec.size == (3, 3) for spec in specs if spec.word == "conv") else 3
        yield f"{kernel}x{kernel} kernels", {"kernel": kernel}
    if any(spec.rate for spec in specs):
        yield "no dropout", {"dropouts": False}
    elif is_plain:
        yield "with dropout", {"dropout": 0.25}
    if not specs:
        yield "a hidden layer", {"hidden": [100], "activation": "relu"}
