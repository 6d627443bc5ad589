"""A module as a preset, with the sentences that say what was read and what was not."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from lenet_bench.errors import InputError
from lenet_bench.inference.importing.finding import Found
from lenet_bench.inference.importing.making import Made, Order, sample
from lenet_bench.inference.importing.proving import TRAINING, proved
from lenet_bench.inference.importing.reading import Reading
from lenet_bench.inference.importing.scripts import training_calls
from lenet_bench.inference.importing.watching import Unreadable
from lenet_bench.inference.importing.writing import settings_of
from lenet_bench.networks.layers import Shape
from lenet_bench.recipes.plugin_files import described
from lenet_bench.recipes.presets import PRESETS, Preset

_MISTAKES = {
    "softmax": "cross-entropy applies a softmax of its own, so the gradients shrink",
    "relu": "a class whose score falls below zero gets no gradient",
}


def preset_of(
    found: Found,
    label: str,
    plugin: str,
    arguments: Mapping[str, Any],
    image: Shape | None,
    classes: int,
) -> Preset:
    """The module as made with these arguments, for data with that `image` and so many `classes`.

    Where its own code must run, `architecture` or `init` has the value `plugin`.
    """
    order, training = Order(found.maker, classes, arguments), PRESETS[TRAINING].settings
    whole: dict[str, Any] = {"architecture": plugin}
    try:
        made = order.fitted(image)
        if any(p._post_accumulate_grad_hooks for p in made.module.parameters()):
            raise InputError(
                "its hooks on accumulated gradients would never run; use register_hook"
            )
    except InputError as error:
        fault = f"{label}: {str(error).replace('it: ', '', 1)}"
        return Preset("Your module", label, {**training, **whole}, fault=fault)
    channels, height, width = made.shape
    larger: object = None
    with suppress(InputError):
        larger = order.tried((channels, height + 16, width + 16))
    notes = []
    try:
        settings, reading = proved(made)
    except Exception as error:
        why = str(error) if isinstance(error, Unreadable) else described(error)
        settings = whole | ({"ink": made.largest_pixel} if made.largest_pixel > 1 else {})
        any_size = isinstance(larger, Made)
        description = f"Your module, which trains whole on PyTorch because {why}"
        warnings = [
            f"{label} is not read as layers, so it trains as it is, on PyTorch: {why}. Of the net "
            "itself, only skips, init and its constructor's arguments can be varied"
        ]
        warnings += _endings(label, _ends_in(made), "It is kept")
    else:
        any_size = isinstance(larger, Made) and _reads_alike(larger, settings)
        settings |= {"init": plugin} if made.has_own_start else {}
        description = f"Your module, read as {_summary(settings)}"
        warnings = list(_endings(label, reading.ending, "It was left out"))
        if settings.get("head") == "squashed":
            warnings.append(
                f"{label} squashes its scores, which bounds what cross-entropy can reach. That is "
                "kept, as head: squashed"
            )
        notes = list(_not_taken(made, reading))
    if height != width or (any_size and image in (None, made.shape)):
        settings = {"architecture": "mlp", **settings}
    else:
        settings["image_size"] = height
        notes.insert(0, f"It takes {height}×{height} images, so any others are resized.")
    if plugin in settings.values():
        warnings += _about_seeds(label, order, made)
    return Preset(
        description,
        label,
        {**training, **settings},
        departures=(*notes, *_about_training(found, made)),
        warnings=tuple(warnings),
        input=made.shape,
        outputs=made.caller.outputs,
    )


def _about_seeds(label: str, order: Order, made: Made) -> Iterator[str]:
    """Warnings of initial weights that do not follow the run's seed."""
    again, other = (replace(order, seed=seed).fitted(made.shape).module for seed in (0, 1))
    own = zip(made.module.named_parameters(), again.parameters(), other.parameters(), strict=False)
    drawn = [(n, a, b, c) for (n, a), b, c in own if a.requires_grad and a.min() < a.max()]
    if fixed := [name for name, first, _, other in drawn if first.equal(other)]:
        yield f"every seed of {label} starts from the same {', '.join(fixed)}"
    if loose := [name for name, first, again, _ in drawn if not first.equal(again)]:
        yield f"{label} draws {', '.join(loose)} from a generator of its own, so no run repeats"


def _reads_alike(made: Made, settings: dict[str, Any]) -> bool:
    with suppress(Exception):
        reading = Reading(made.module.double().train(), made.caller, sample(made.shape))
        return settings_of(reading, 255 if abs(reading.scale) < 1 / 32 else 1) == settings
    return False


def _summary(settings: dict[str, Any]) -> str:
    names = ("activation", "dense_activation", "pooling")
    choices = ", ".join(f"{name} {settings[name]}" for name in names if name in settings)
    return f"{settings['layers']}; with {choices}" if "layers" in settings else "one full layer"


def _ends_in(made: Made) -> list[str]:
    """What the scores of a module that was not read show of its last operation."""
    with suppress(Exception), torch.enable_grad():
        scores = made.caller(deepcopy(made.module).train(), sample(made.shape).float())
        return [type(scores.grad_fn).__name__.lower().partition("backward")[0]]
    return []


def _endings(label: str, ending: list[str], fate: str) -> Iterator[str]:
    for name, following in zip(ending, [*ending[1:], ""], strict=False):
        if name in _MISTAKES and following != "log":
            word = "ReLU" if name == "relu" else name
            yield f"{label} ends in a {word}, a classic mistake: {_MISTAKES[name]}. {fate}"


def _not_taken(made: Made, reading: Reading) -> Iterator[str]:
    if reading.ending:
        loss = "log" in reading.ending[-1]
        why = ", as part of the loss" if loss else ""
        yield f"Its last {' and '.join(reading.ending)} is left out{why}."
    trained = [tensor for step in reading.weighted for tensor in step.tensors.values()]
    used = sum(tensor.numel() for tensor in trained if isinstance(tensor, nn.Parameter))
    if unused := sum(parameter.numel() for parameter in made.module.parameters()) - used:
        yield f"{unused:,} of its parameters do not bear on its scores, and are left out."


def _about_training(found: Found, made: Made) -> Iterator[str]:
    if found.maker.shuffled:
        yield "Each seed shuffles, within each layer, the initial weights that its file gives it."
    elif isinstance(found.maker.target, nn.Module):
        yield (
            "Each seed draws its layers' weights as PyTorch does, in place of the instance's. To "
            "keep an initialisation of your own, name the class."
        )
    elif made.has_own_start:
        yield "It draws its own initial weights, under each run's seed, unless you set init."
    if made.largest_pixel > 1:
        yield "It scales its input down, so it gets pixels from 0 to 255."
    calls = training_calls(ast.parse(found.text))
    theirs = f" Not taken over from its file: {'; '.join(calls)}." if calls else ""
    yield f"Training is {TRAINING}'s unless you set it.{theirs}"
