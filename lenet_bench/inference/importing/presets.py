"""A module as a preset, with the sentences that say what was read and what was not."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

import torch
from torch import nn

from lenet_bench.inference.importing.finding import CLASSES, Found, fitted, outputs_of
from lenet_bench.inference.importing.proving import TRAINING, proved, sample, settings_of
from lenet_bench.inference.importing.reading import Reading, Step
from lenet_bench.inference.importing.scripts import training_calls
from lenet_bench.inference.importing.watching import Unreadable
from lenet_bench.networks.layers import Shape
from lenet_bench.recipes.plugin_files import described
from lenet_bench.recipes.presets import PRESETS, Preset
from lenet_bench.recipes.registry import Registry

_MISTAKES = {
    "softmax": "cross-entropy applies a softmax of its own, so the gradients shrink",
    "relu": "a class whose score falls below zero gets no gradient",
}


def preset_of(found: Found, label: str, architecture: str, registry: Registry) -> Preset:
    """A module that cannot be read joins `registry` as `architecture`. Raises `InputError`."""
    module, shape = fitted(found.maker, label)
    channels, side, _ = shape
    larger, recoloured = (channels, side + 16, side + 16), (4 - channels, side, side)
    other_size, other_colour = _at(found, larger), _at(found, recoloured)
    other_classes = _at(found, shape, 5 * CLASSES)
    try:
        settings, reading = proved(module, shape)
        for other, its_shape in ((other_classes, shape), (other_colour, recoloured)):
            if other and not _reads_alike(other, settings, its_shape):
                raise Unreadable("its hidden layers depend on the data's classes or channels")
    except Exception as error:
        why = str(error) if isinstance(error, Unreadable) else described(error)
        found.add_to(registry, architecture)
        settings = {"architecture": architecture, "image_size": None if other_size else side}
        description = f"Your module, which trains whole on PyTorch because {why}"
        warnings = [f"{label} trains whole on PyTorch, and its layers cannot be varied: {why}"]
        warnings += _endings(label, _ends_in(module, shape), "It is kept")
        notes = []
        if isinstance(found.maker.target, nn.Module) and (kept := _never_reset(module)):
            warnings.append(
                f"every seed of {label} starts from the instance's own {kept}, as no "
                "reset_parameters draws it; name the class instead"
            )
    else:
        if other_size and _reads_alike(other_size, settings, larger):
            settings |= {"architecture": "mlp", "image_size": None}
        description = f"Your module, read as {_summary(settings)}"
        warnings = list(_endings(label, reading.ending, "It was left out"))
        if settings.get("head") == "squashed":
            warnings.append(
                f"{label} squashes its scores, which bounds what cross-entropy can reach. That is "
                "kept, as head: squashed"
            )
        notes = list(_not_taken(module, reading))
    if settings["image_size"]:
        notes.insert(0, f"It takes {side}×{side} images, so any others are resized.")
    if isinstance(found.maker.target, nn.Module):
        notes.append("Each seed draws its layers' weights anew, in place of the instance's.")
    calls = training_calls(ast.parse(found.text))
    theirs = f" Not taken over from its file: {'; '.join(calls)}." if calls else ""
    notes.append(f"Training and the pixels' range are {TRAINING}'s unless you set them.{theirs}")
    outputs = outputs_of(module, shape)
    follows_data = other_classes and outputs_of(other_classes, shape) != outputs
    return Preset(
        description,
        label,
        {**PRESETS[TRAINING].settings, **settings},
        departures=tuple(notes),
        warnings=tuple(warnings),
        channels=None if other_colour else channels,
        outputs=None if follows_data else outputs,
    )


def _at(found: Found, shape: Shape, classes: int = CLASSES) -> nn.Module | None:
    """The module as made for other data, if it takes that."""
    with suppress(Exception):
        outputs_of(module := found.maker(shape, classes), shape)
        return module
    return None


def _never_reset(module: nn.Module) -> str:
    owners = {n: m for n, m in module.named_modules() if not hasattr(m, "reset_parameters")}
    return ", ".join(n for at, m in owners.items() for n, _ in m.named_parameters(at, False))


def _reads_alike(module: nn.Module, settings: dict[str, Any], shape: Shape) -> bool:
    with suppress(Exception):
        other = settings_of(Reading(deepcopy(module).double().train(), sample(shape)))
        return other | {"image_size": settings["image_size"]} == settings
    return False


def _summary(settings: dict[str, Any]) -> str:
    names = ("activation", "dense_activation", "pooling")
    choices = ", ".join(f"{name} {settings[name]}" for name in names if name in settings)
    return f"{settings['layers']}; with {choices}" if "layers" in settings else "one full layer"


def _ends_in(module: nn.Module, shape: Shape) -> list[str]:
    """What the scores of a module that was not read show of its last operation."""
    with suppress(Exception), torch.enable_grad():
        result = deepcopy(module).train()(sample(shape).float())
        scores = result if isinstance(result, torch.Tensor) else result[0]
        return [type(scores.grad_fn).__name__.lower().partition("backward")[0]]
    return []


def _endings(label: str, ending: list[str], fate: str) -> Iterator[str]:
    for name, following in zip(ending, [*ending[1:], ""], strict=False):
        if name in _MISTAKES and following != "log":
            word = "ReLU" if name == "relu" else name
            yield f"{label} ends in a {word}, a classic mistake: {_MISTAKES[name]}. {fate}"


def _not_taken(module: nn.Module, reading: Reading) -> Iterator[str]:
    if reading.ending:
        loss = "log" in reading.ending[-1]
        why = ", as part of the loss" if loss else ""
        yield f"Its last {' and '.join(reading.ending)} is left out{why}."
    weighted = [step for step in reading.steps if step.spec.count]
    if not all(map(_drawn_by_default, weighted)):
        yield "Its own initial weights are not taken over: `init` draws them, as PyTorch would."
    if any(step.tensors["bias"] is None for step in weighted):
        yield "Layers that have no bias before a norm get one, which the norm cancels."
    trained = [tensor for step in reading.steps for tensor in step.tensors.values()]
    used = sum(tensor.numel() for tensor in trained if isinstance(tensor, nn.Parameter))
    if unused := sum(parameter.numel() for parameter in module.parameters()) - used:
        yield f"{unused:,} of its parameters do not bear on its scores, and are left out."


def _drawn_by_default(step: Step) -> bool:
    """Whether a layer's weights look uniform in ±1/√F, which has a deviation of 0.58/√F."""
    tensors = [tensor.detach() for tensor in step.tensors.values() if tensor is not None]
    scaled = [tensor * tensors[0][0].numel() ** 0.5 for tensor in tensors]
    return all(
        x.abs().max() <= 1.001 and (x.numel() < 3 or x.std() > (0.45 if x.numel() > 200 else 0))
        for x in scaled
    )
