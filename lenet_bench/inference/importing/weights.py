"""Trained weights, put back into the user's own module."""

from collections.abc import Mapping
from copy import deepcopy

import torch
from torch import Tensor, nn

from lenet_bench.engines.torch.module import LeNet
from lenet_bench.errors import InputError
from lenet_bench.inference.importing.finding import trying
from lenet_bench.inference.importing.proving import agree, paired, sample
from lenet_bench.inference.importing.reading import Reading
from lenet_bench.notices import warn
from lenet_bench.recipes.plugin_files import described


def fill_by_name(module: nn.Module, state: Mapping[str, Tensor]) -> None:
    """From a module that trained whole. One that does not fit is left as it was."""
    try:
        deepcopy(module).load_state_dict(state)
    except RuntimeError as error:
        raise _misfit(module, " ".join(str(error).split())) from None
    module.load_state_dict(state)


def fill_by_layer(module: nn.Module, model: LeNet) -> None:
    """From our layers, after a copy of the module has given the model's scores with them."""
    copy, ours = deepcopy(module).cpu().float().eval(), deepcopy(model).cpu().double().eval()
    with trying(), torch.enable_grad():
        try:
            x = sample(model.input_shape)
            copy(x.float())  # gives lazy layers their sizes
            copy.double().requires_grad_()
            theirs = Reading(copy, x)
            lacking: Tensor | float = 0.0
            for mine, their in paired(ours, theirs):
                if their is None:
                    lacking = mine.data
                    continue
                their.data.copy_(mine.data.view(their.shape))
                if not isinstance(their, nn.Parameter):  # the mean comes first, and takes the bias
                    their.data -= lacking
                    lacking = 0.0
            background, ink = model.recipe.background, model.recipe.ink
            ends = [(value - theirs.offset) / theirs.scale for value in (background, ink)]
            same = agree(ours(x), Reading(copy, ends[0] + (ends[1] - ends[0]) * x), [])
        except Exception as error:
            raise _misfit(module, described(error).removeprefix("Unreadable: ")) from None
    if not same:
        raise _misfit(module, "with them it gives other scores, so its layers are not the run's")
    if abs(ends[0]) + abs(ends[1] - 1) > 1e-9:
        warn(f"give {type(module).__name__} pixels from {ends[0]:g} (blank) to {ends[1]:g} (ink)")
    module.load_state_dict(copy.state_dict())


def _misfit(module: nn.Module, why: str) -> InputError:
    return InputError(f"these weights do not fit {type(module).__name__}: {why}")
