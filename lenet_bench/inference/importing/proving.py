"""The proof that the network which a reading gives is the module itself."""

import random
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lenet_bench.engines.torch.module import LayerModule, LeNet
from lenet_bench.inference.importing.making import Made, has_hooks, sample
from lenet_bench.inference.importing.reading import ENDINGS, Reading
from lenet_bench.inference.importing.watching import Unreadable
from lenet_bench.inference.importing.writing import settings_of
from lenet_bench.networks.build import build_network
from lenet_bench.networks.layers import BatchNorm, Convolution, Dense, Dropout, Network
from lenet_bench.networks.weights import initial_weights
from lenet_bench.recipes.capture import Captured
from lenet_bench.recipes.layer_specs import flattened
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.recipes.recipe import Recipe

TRAINING = "lenet5-modern"
"""The preset that gives a module everything but its layers."""

WEIGHTED = Convolution | Dense | BatchNorm


class Pair(NamedTuple):
    """One of our tensors with the module's, which may lack a bias that a norm would cancel."""

    ours: Tensor
    theirs: Tensor | None
    columns: Tensor | None

    def as_theirs(self, values: Tensor) -> Tensor:
        """Values that are laid out as ours."""
        return values if self.columns is None else values[:, self.columns]


def proved(made: Made) -> tuple[dict[str, Any], Reading]:
    """The settings that give this very module, and its reading in training. Raises `Unreadable`.

    With the module's weights, our network must give its scores and gradients in both modes.
    """
    if has_hooks(made.module):
        raise Unreadable("a hook changes its gradients")
    module, top = deepcopy(made.module).double(), made.largest_pixel
    with torch.enable_grad():
        x = top * sample(made.shape)
        reading = Reading(module.train(), made.caller, x)
        _check_repeats(module, lambda: Reading(module, made.caller, x))
        settings = settings_of(reading, top)
        recipe, network = network_of(made, settings)
        ours = LeNet(network, recipe, initial_weights(network, recipe, 0), ()).double()
        for step in reading.weighted:  # a new norm or a layer of zeros would hide a mistake
            for tensor in step.tensors.values():
                if step.spec.word == "norm":
                    tensor.data.uniform_(0.5, 1.5)
                elif tensor.min() == tensor.max():
                    tensor.data.normal_(0, 0.5 * step.tensors["weight"][0].numel() ** -0.5)
        for training in (False, True):
            x = sample(made.shape, 5)
            theirs = Reading(module.train(training), made.caller, top * x)
            pairs = list(paired(ours, theirs))
            for mine, their, columns in pairs:
                assert their is not None
                values = their.data if columns is None else their.data[:, columns.argsort()]
                mine.data.copy_(values.view(mine.shape))
            for child in ours.children():
                child.train(training and not isinstance(child.layer, Dropout))
            if not agree(ours(x), theirs, [pair for pair in pairs if pair.ours.requires_grad]):
                mode = "training" if training else "evaluation"
                raise Unreadable(f"the layers that were read give other results than it in {mode}")
    return settings, reading


def network_of(made: Made, settings: dict[str, Any]) -> tuple[Recipe, Network]:
    recipe = make_recipe(TRAINING, **{"architecture": "mlp", **settings})
    return recipe, build_network(recipe, made.shape, made.caller.outputs)


def paired(ours: LeNet, theirs: Reading) -> Iterator[Pair]:
    children = (child for child in ours.children() if isinstance(child, LayerModule))
    weighted = [child for child in children if isinstance(child.layer, WEIGHTED)]
    if len(weighted) != len(theirs.weighted):
        raise Unreadable(f"it has {len(theirs.weighted)} layers with weights, not {len(weighted)}")
    for child, step in zip(weighted, theirs.weighted, strict=True):
        for part in ("weight", "bias", "mean", "variance"):
            mine, their = getattr(child, part, None), step.tensors.get(part)
            sizes = [None if t is None else (len(t), t.numel()) for t in (mine, their)]
            if sizes[0] != sizes[1] and (part != "bias" or their is not None):
                spec = replace(step.spec, activation=None)
                raise Unreadable(f'its layer "{spec}" differs from {child.layer.name}')
            if mine is not None:
                yield Pair(mine, their, step.columns if part == "weight" else None)


def agree(scores: Tensor, theirs: Reading, trained: list[Pair]) -> bool:
    """Whether `scores` are the module's, and the `trained` pairs of tensors get equal gradients."""
    for name in theirs.ending:
        scores = ENDINGS[name](scores)
    weights = torch.randn_like(scores)

    def gradients(scores: Tensor, tensors: list[Any]) -> tuple[Tensor, ...]:
        loss = (scores * weights).sum()
        return torch.autograd.grad(loss, tensors, materialize_grads=True) if tensors else ()

    mine = map(Pair.as_theirs, trained, gradients(scores, [pair.ours for pair in trained]))
    their = gradients(theirs.scores, [pair.theirs for pair in trained])
    # The constants of the scaled tanh are often typed to four places.
    rounded = any(spec.activation == "scaled-tanh" for spec in flattened(theirs.specs))
    return all(
        (a.flatten() - b.flatten()).abs().max()
        <= (5e-3 if rounded else 1e-6) * a.abs().max() + 1e-11
        for a, b in zip((scores, *mine), (theirs.scores, *their), strict=True)
    )


def _check_repeats(module: nn.Module, run: Callable[[], object]) -> None:
    """A pass must leave no trace, or the next could take another path than the one watched."""

    def state() -> Any:
        run()
        for part in module.modules():
            if getattr(part, "momentum", 0) is None:
                raise Unreadable("a norm of it has momentum=None")
            if reset := getattr(part, "reset_running_stats", None):
                reset()
        draws = random.getstate(), np.random.get_state(), torch.get_rng_state()
        return Captured(draws).digest, Captured(module).digest

    first, second = state(), state()
    if first != second:
        draws = first[0] != second[0]
        raise Unreadable("it draws random numbers" if draws else "it changes from call to call")
