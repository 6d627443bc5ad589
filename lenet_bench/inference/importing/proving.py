"""A reading as settings, and the proof that our network is then the module."""

import random
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lenet_bench.engines.torch.module import LayerModule, LeNet
from lenet_bench.inference.importing.reading import ENDINGS, Reading, Step
from lenet_bench.inference.importing.watching import Unreadable
from lenet_bench.networks.build import build_network
from lenet_bench.networks.layers import BatchNorm, Convolution, Dense, Dropout, Shape
from lenet_bench.networks.weights import initial_weights
from lenet_bench.recipes.capture import Captured
from lenet_bench.recipes.choices import SIGMOIDAL
from lenet_bench.recipes.layer_text import ACTIVATED, LayerSpec
from lenet_bench.recipes.presets import make_recipe

TRAINING = "lenet5-modern"
"""The preset that gives a module everything but its layers."""


def proved(module: nn.Module, shape: Shape) -> tuple[dict[str, Any], Reading]:
    """The settings that give this very module, and its reading in training. Raises `Unreadable`.

    With the module's weights, our network must give its scores and gradients in both modes.
    """
    if any(parameter._backward_hooks for parameter in module.parameters()):  # a copy loses these
        raise Unreadable("a hook changes its gradients")
    module = deepcopy(module).double()
    with torch.enable_grad():
        reading = Reading(module.train(), sample(shape))
        _check_repeats(module, sample(shape))
        settings = settings_of(reading) | {"image_size": shape[1]}
        recipe = make_recipe(TRAINING, **settings)
        network = build_network(recipe, shape, reading.scores.shape[1])
        ours = LeNet(network, recipe, initial_weights(network, recipe, 0), ()).double()
        for step in reading.steps:  # new statistics and weights would hide a misplaced norm
            for tensor in step.tensors.values() if step.spec.word == "norm" else ():
                assert tensor is not None
                tensor.data.uniform_(0.5, 1.5)
        for training in (False, True):
            x = sample(shape, 5)
            theirs = Reading(module.train(training), x)
            pairs = list(paired(ours, theirs))
            for mine, their in pairs:
                mine.data.copy_(torch.zeros(()) if their is None else their.data.view(mine.shape))
            for child in layers_of(ours):
                child.train(training and not isinstance(child.layer, Dropout))
            trained = [pair for pair in pairs if pair[1] is not None and pair[1].requires_grad]
            if not agree(ours(x), theirs, trained):
                mode = "training" if training else "evaluation"
                raise Unreadable(f"the layers that were read give other results than it in {mode}")
    return settings, reading


def settings_of(reading: Reading) -> dict[str, Any]:
    """What most layers do becomes a setting, so that it can be ablated. The rest name their own."""
    *hidden, head = (step.spec for step in reading.steps)
    first_full = next((at for at, spec in enumerate(hidden) if spec.word == "full"), len(hidden))
    below, above = _commonest(hidden[:first_full]), _commonest(hidden[first_full:])
    below = below or (above if not any(spec.count for spec in hidden[:first_full]) else "none")
    below = below or (head.activation if not hidden else None) or "none"
    above = above or ("none" if hidden[first_full:] else below)
    kinds = Counter(spec.pooling for spec in hidden if spec.pooling)
    settings: dict[str, Any] = {"activation": below}
    if above != below:
        settings["dense_activation"] = above
    if kinds:
        settings["pooling"] = kinds.most_common(1)[0][0]
    if head.activation != "none":
        if head.activation not in SIGMOIDAL or head.activation != above:
            raise Unreadable(f"it ends in {head.activation}, unlike its other layers")
        settings["head"] = "squashed"
    if (reading.scale, reading.offset) != (1, 0):
        settings |= {"background": reading.offset, "ink": reading.scale + reading.offset}
    if any(spec.padding for spec in hidden):
        settings["padding_value"] = 0
    specs = [
        _as_written(hidden, at, below if at < first_full else above, settings.get("pooling"))
        for at in range(len(hidden))
    ]
    layers = {"layers": ", ".join(map(str, specs))} if specs else {"hidden": ()}
    return layers | settings | ({} if specs else {"architecture": "mlp"})


def paired(ours: LeNet, theirs: Reading) -> Iterator[tuple[Tensor, Tensor | None]]:
    """Each tensor of our network with the module's, which may lack a bias before a norm."""
    weighted = [c for c in layers_of(ours) if isinstance(c.layer, Convolution | Dense | BatchNorm)]
    steps = [step for step in theirs.steps if step.tensors]
    if len(weighted) != len(steps):
        raise Unreadable(f"it has {len(steps)} layers with weights, not {len(weighted)}")
    for child, step in zip(weighted, steps, strict=True):
        _check_fit(child, step)
        yield from ((getattr(child, part), tensor) for part, tensor in step.tensors.items())


def agree(scores: Tensor, theirs: Reading, trained: list[Any]) -> bool:
    """Whether `scores` are the module's, and the `trained` pairs of tensors get equal gradients."""
    for name in theirs.ending:
        scores = ENDINGS[name](scores)
    results = [[scores], [theirs.scores]]
    weights = torch.randn_like(scores)
    for found, tensors in zip(results, zip(*trained, strict=True), strict=False):
        found += torch.autograd.grad((found[0] * weights).sum(), tensors, materialize_grads=True)
    # The constants of the scaled tanh are often typed to four places.
    rounded = any(step.spec.activation == "scaled-tanh" for step in theirs.steps)
    return all(
        (a.flatten() - b.flatten()).abs().max()
        <= (5e-3 if rounded else 1e-6) * a.abs().max() + 1e-11
        for a, b in zip(*results, strict=True)
    )


def sample(shape: Shape, count: int = 3) -> Tensor:
    """Noise, since on blank images many different nets agree."""
    return torch.rand(count, *shape, dtype=torch.float64)


def layers_of(ours: LeNet) -> list[LayerModule]:
    return [child for child in ours.children() if isinstance(child, LayerModule)]


def _check_fit(child: LayerModule, step: Step) -> None:
    for part, tensor in step.tensors.items():
        mine = getattr(child, part, None)
        sizes = [None if t is None else (len(t), t.numel()) for t in (mine, tensor)]
        if mine is None or (tensor is not None and sizes[0] != sizes[1]):
            raise Unreadable(
                f'its layer "{replace(step.spec, activation=None)}" differs from {child.layer.name}'
            )


def _check_repeats(module: nn.Module, images: Tensor) -> None:
    """A pass must leave no trace, or the next could take another path than the one watched."""

    def state() -> Any:
        Reading(module, images)
        for part in module.modules():
            if reset := getattr(part, "reset_running_stats", None):
                reset()
        draws = random.getstate(), np.random.get_state(), torch.get_rng_state()
        return Captured(draws).digest, Captured(module).digest

    first, second = state(), state()
    if first != second:
        draws = first[0] != second[0]
        raise Unreadable("it draws random numbers" if draws else "it changes from call to call")


def _commonest(specs: list[LayerSpec]) -> str | None:
    counts = Counter(spec.activation for spec in specs if spec.activation != "none")
    return counts.most_common(1)[0][0] if counts else None


def _as_written(specs: list[LayerSpec], at: int, activation: str, pooling: Any) -> LayerSpec:
    """The layer without what the settings give it."""

    def norm_between(at: int) -> bool:
        below, above = specs[at], specs[at + 1]
        bare = bool(below.count) and below.activation == "none"
        return bare and above.word == "norm" and above.activation == activation

    spec = specs[at]
    own = spec.activation
    if (at > 0 and norm_between(at - 1)) or (at + 1 < len(specs) and norm_between(at)):
        own = None
    elif spec.count:
        own = None if own == activation else own
    elif own == "none":
        own = own if spec.word == "norm" else None
    elif own == activation:
        own = ACTIVATED
    return replace(spec, activation=own, pooling=None if spec.pooling == pooling else spec.pooling)
