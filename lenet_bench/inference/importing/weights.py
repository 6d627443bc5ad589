"""Weights on their way between the user's own module and our layers."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lenet_bench.engines.torch.calling import Caller
from lenet_bench.engines.torch.module import LeNet
from lenet_bench.engines.torch.user_code import seeded
from lenet_bench.errors import InputError
from lenet_bench.inference.importing.making import Maker, Order, sample, trying
from lenet_bench.inference.importing.proving import WEIGHTED, agree, network_of, paired
from lenet_bench.inference.importing.reading import Reading
from lenet_bench.inference.importing.writing import settings_of
from lenet_bench.networks.layers import Layer, Shape
from lenet_bench.notices import warn
from lenet_bench.recipes.plugin_files import described

_OTHER_SCORES = "with them it gives other scores, so its layers are not the run's"


@dataclass
class OwnWeights:
    """The `init` of a module that was read: the weights that it would start from if run whole."""

    maker: Maker

    def __call__(
        self, shape: Shape, classes: int, seed: int, /, **arguments: Any
    ) -> dict[Layer, dict[str, NDArray]]:
        """For each layer of the network as it was read."""
        with trying():
            made = Order(self.maker, classes, arguments, seed).fitted(shape)
            module = made.module.double().train()
            # Reading runs the module, which moves its norms' statistics.
            statistics = {buffer: buffer.clone() for buffer in module.buffers()}
            reading = Reading(module, made.caller, sample(made.shape))
        _, network = network_of(made, settings_of(reading, 1))
        layers = [layer for layer in network.layers if isinstance(layer, WEIGHTED)]
        drawn: dict[Layer, dict[str, NDArray]] = {}
        for layer, step in zip(layers, reading.weighted, strict=True):
            own = {part: statistics.get(t, t).detach() for part, t in step.tensors.items()}
            if step.spec.word == "full":
                order = slice(None) if step.columns is None else step.columns.argsort()
                own["weight"] = own["weight"].flatten(1)[:, order]
            drawn[layer] = {part: values.numpy() for part, values in own.items()}
        return drawn


def fill_by_name(module: nn.Module, state: Mapping[str, Tensor], model: LeNet | None) -> None:
    """From a module that trained whole, whose `model` can check it. A misfit is left as it was."""
    try:
        (copy := deepcopy(module).cpu().float()).load_state_dict(state)
    except RuntimeError as error:
        raise _misfit(module, " ".join(str(error).split())) from None
    if model:
        with trying():
            x, ours = sample(model.input_shape).float(), deepcopy(model).cpu().float().eval()
            pixels = model.recipe.background + (model.recipe.ink - model.recipe.background) * x
            caller = Caller(copy, pixels, len(model.classes))
            theirs, mine = seeded(0)(caller)(copy, pixels), seeded(0)(ours)(x)
        if not torch.allclose(theirs, mine, rtol=1e-3, atol=1e-4):
            raise _misfit(module, _OTHER_SCORES)
    module.load_state_dict(state)


def fill_by_layer(module: nn.Module, model: LeNet) -> None:
    """From our layers, after a copy of the module has given the model's scores with them."""
    copy, ours = deepcopy(module).cpu().float(), deepcopy(model).cpu().double().eval()
    with trying(), torch.enable_grad():
        try:
            x = sample(model.input_shape)
            caller = Caller(copy, x.float(), len(model.classes))
            theirs = Reading(copy.double().requires_grad_(), caller, x)
            lacking: Tensor | float = 0.0
            for pair in paired(ours, theirs):
                if pair.theirs is None:
                    lacking = pair.ours.data
                    continue
                pair.theirs.data.copy_(pair.as_theirs(pair.ours.data).view(pair.theirs.shape))
                if not isinstance(pair.theirs, nn.Parameter):  # the mean, which takes the bias
                    pair.theirs.data -= lacking
                    lacking = 0.0
            background, ink = model.recipe.background, model.recipe.ink
            ends = [(value - theirs.offset) / theirs.scale for value in (background, ink)]
            same = agree(ours(x), Reading(copy, caller, ends[0] + (ends[1] - ends[0]) * x), [])
        except Exception as error:
            raise _misfit(module, described(error).removeprefix("Unreadable: ")) from None
    if not same:
        raise _misfit(module, _OTHER_SCORES)
    if abs(ends[0]) + abs(ends[1] - 1) > 1e-9:
        warn(f"give {type(module).__name__} pixels from {ends[0]:g} (blank) to {ends[1]:g} (ink)")
    module.load_state_dict(copy.state_dict())


def _misfit(module: nn.Module, why: str) -> InputError:
    return InputError(f"these weights do not fit {type(module).__name__}: {why}")
