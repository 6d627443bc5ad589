"""A fresh module, from whatever the user named, and the images that it takes."""

import io
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partialmethod
from inspect import Parameter, signature
from typing import Any
from unittest.mock import patch
from warnings import catch_warnings

import torch
from torch import Tensor, nn

from lenet_bench.engines.torch.calling import Caller
from lenet_bench.engines.torch.user_code import own_seeds_ignored, seeded
from lenet_bench.errors import InputError
from lenet_bench.inference.importing.reading import largest_pixel
from lenet_bench.networks.layers import Shape
from lenet_bench.recipes.plugin_files import loading_fault

_CLASSES = (
    *("classes", "class_num", "n_class", "n_classes", "nb_classes", "nclasses", "nClasses"),
    *("num_class", "num_classes", "num_labels"),
)
_CHANNELS = ("in_channel", "in_channels", "in_chans", "input_channels")
_OUTPUTS = ("n_outputs", "num_outputs", "out_features", "output_dim", "output_size")
"""These are filled in only where they are required."""
_SIDES = (28, 32, 16, 8, 64, *range(4, 65), 96, 128, 224, 227, 256)
_DRAWN = nn.Linear, nn.modules.conv._ConvNd, nn.modules.batchnorm._NormBase


class Maker:
    """Makes a fresh module from a class, a function or an instance, as an `architecture` does."""

    shuffled: tuple[str, ...] = ()
    """The parameters to which an instance's file gave values of its own."""

    def __init__(self, target: Any, shuffled: tuple[str, ...] = ()) -> None:
        if isinstance(target, nn.Module) and has_hooks(target):
            raise InputError(
                "a copy of an instance loses the hooks on its gradients; name a class or a "
                "function that makes the module and adds them"
            )
        if shuffled:
            self.shuffled = shuffled
        self.target = self._redrawn(target) if isinstance(target, nn.Module) else target

    def keywords(self) -> dict[str, Any]:
        """The arguments that a study may set, with their defaults. A required one has None."""
        free = [p for p in self._parameters() if not self._is_filled_in(p)]
        defaults = {p.name: None if p.default is p.empty else p.default for p in free}
        plain = bool | int | float | str | None
        return {
            name: tuple(x) if isinstance(x, list) else x
            for name, x in defaults.items()
            if all(isinstance(item, plain) for item in (x if isinstance(x, list | tuple) else [x]))
        }

    def __call__(self, shape: Shape, classes: int, **arguments: Any) -> nn.Module:
        if isinstance(self.target, nn.Module):
            return self._redrawn(self.target)
        known = dict.fromkeys((*_CLASSES, *_OUTPUTS), classes) | {"shape": shape}
        known |= dict.fromkeys(_CHANNELS, shape[0])
        parameters = {p.name: p for p in self._parameters()}
        arguments |= {name: known[name] for name, p in parameters.items() if self._is_filled_in(p)}
        if str(getattr(self.target, "__module__", "")).startswith("torchvision."):
            arguments["num_classes"] = classes  # which its functions hand on without naming it
        required = (name for name, p in parameters.items() if p.default is p.empty)
        if missing := [name for name in required if name not in arguments]:
            own = getattr(self.target, "__name__", "")
            raise InputError(
                f"it needs values for {', '.join(missing)}. Name a function that returns the "
                f"module, give defaults, or in a study set {own}.{missing[0]} and so on"
            )
        module = self.target(**arguments)
        if not isinstance(module, nn.Module):
            raise InputError(f"it must give an nn.Module, not {type(module).__name__}")
        return module.cpu().float()

    def _parameters(self) -> list[Parameter]:
        own = {} if isinstance(self.target, nn.Module) else signature(self.target).parameters
        return [p for p in own.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]

    @staticmethod
    def _is_filled_in(parameter: Parameter) -> bool:
        if parameter.default is parameter.empty:
            return parameter.name in (*_CLASSES, *_CHANNELS, *_OUTPUTS, "shape")
        return parameter.name in (*_CLASSES, *_CHANNELS) and isinstance(parameter.default, int)

    def _redrawn(self, module: nn.Module) -> nn.Module:
        """A copy with new weights, so that seeds differ and nothing that it has learned is kept."""
        copy = deepcopy(module).cpu().float()
        copy.zero_grad()
        for part in copy.modules():
            if reset := getattr(part, "reset_parameters", None):
                reset()
        for name in self.shuffled:
            values = module.get_parameter(name).detach()
            moved = values.flatten()[torch.randperm(values.numel())]
            copy.get_parameter(name).data.copy_(moved.view_as(values))
        return copy


@dataclass(frozen=True, eq=False)
class Made:
    module: nn.Module
    shape: Shape
    caller: Caller
    own_weights: tuple[str, ...]
    """The parameters that it draws otherwise than PyTorch would."""

    @cached_property
    def has_own_start(self) -> bool:
        """Whether its weights, or its norms' running statistics, start otherwise than PyTorch's."""
        usual = {"running_mean": 0, "running_var": 1}
        return bool(self.own_weights) or any(
            (values != usual[part]).any()
            for name, values in self.module.named_buffers()
            if (part := name.rpartition(".")[2]) in usual
        )

    @cached_property
    def largest_pixel(self) -> int:
        return largest_pixel(deepcopy(self.module), self.caller, sample(self.shape).float())


@dataclass(frozen=True)
class Order:
    """What is asked of a `Maker`, apart from the shape of the images."""

    maker: Maker
    classes: int
    arguments: Mapping[str, Any]
    seed: int = 0

    def fitted(self, image: Shape | None) -> Made:
        """For this `image` if the module takes it, or else for the likeliest square that it does.

        Raises `InputError`.
        """
        first = image[0] if image else 1
        squares = ((c, side, side) for side in _SIDES for c in (first, 3 if first == 1 else 1))
        shapes, faults = dict.fromkeys(filter(None, (image, *squares))), []
        for shape in shapes:
            if isinstance(made := self.tried(shape), Made):
                return made
            faults.append(made)
        raise InputError(
            f"it takes neither images of shape {next(iter(shapes))} nor any square ones that were "
            f"tried: {loading_fault(faults[0], 'it')}"
        )

    def tried(self, shape: Shape) -> Made | Exception:
        """The module, or what it raises on such images. If it cannot be made: `InputError`."""
        with seeded(self.seed), own_seeds_ignored(), pytorchs_draws() as drawn:
            try:
                module = self.maker(shape, self.classes, **self.arguments)
            except InputError:
                raise
            except (Exception, SystemExit) as error:
                raise with_advice(loading_fault(error, "it")) from None
            try:
                caller = Caller(module, torch.zeros(3, *shape), self.classes)
            except Exception as error:
                return error
        return Made(module, shape, caller, not_among(drawn, module))


@contextmanager
def pytorchs_draws() -> Iterator[dict[Tensor, Tensor]]:
    """Gathers the values that PyTorch's own layers give their parameters within."""
    drawn: dict[Tensor, Tensor] = {}

    def noted(layer: nn.Module, reset: Any) -> None:
        reset(layer)
        drawn.update({p: p.detach().clone() for p in layer.parameters() if _has_values(p)})

    with ExitStack() as undo:
        for kind in _DRAWN:
            spy = partialmethod(noted, kind.reset_parameters)
            undo.enter_context(patch.object(kind, "reset_parameters", spy))
        yield drawn


def not_among(drawn: dict[Tensor, Tensor], module: nn.Module) -> tuple[str, ...]:
    """The names of those parameters of PyTorch's layers that have other values than were drawn."""
    return tuple(
        name
        for prefix, layer in module.named_modules()
        for name, p in layer.named_parameters(prefix, recurse=False)
        if isinstance(layer, _DRAWN)
        and _has_values(p)
        and not (p in drawn and torch.equal(p.detach().cpu().float(), drawn[p].cpu().float()))
    )


def _has_values(parameter: Tensor) -> bool:
    return not nn.parameter.is_lazy(parameter)


def has_hooks(module: nn.Module) -> bool:
    """Whether any changes a gradient."""
    kinds = ("_backward_hooks", "_backward_pre_hooks", "_post_accumulate_grad_hooks")
    owners = (*module.modules(), *filter(_has_values, module.parameters()))
    return any(getattr(owner, kind, None) for owner in owners for kind in kinds)


def with_advice(error: InputError) -> InputError:
    if not any(word in str(error) for word in ("CUDA", "NVIDIA")):
        return error
    return InputError(
        f"{error}. Name the module's class, or leave out its move to the GPU: --device chooses that"
    )


def sample(shape: Shape, count: int = 3) -> Tensor:
    """Noise, since on blank images many different nets agree."""
    return torch.rand(count, *shape, dtype=torch.float64)


@contextmanager
def trying() -> Iterator[None]:
    """Seeded, silent, and on one thread, which on a busy machine is ten times as fast."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with redirect_stdout(io.StringIO()), catch_warnings(action="ignore"), seeded(0):
            yield
    finally:
        torch.set_num_threads(threads)
