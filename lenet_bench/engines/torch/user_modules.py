"""A user's whole `nn.Module`: made, tried, counted, and called as its author would call it."""

from contextlib import nullcontext
from inspect import signature
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lenet_bench.engines.torch.calling import Caller, WithoutSkips
from lenet_bench.engines.torch.user_code import layer_functions, own_seeds_ignored, seeded
from lenet_bench.errors import InputError
from lenet_bench.networks.layers import Layer, Network, UserModule
from lenet_bench.networks.weights import connected, layer_stream
from lenet_bench.randomness import Stream, noise_key
from lenet_bench.recipes.plugins import plugin_fault
from lenet_bench.recipes.recipe import Recipe


class WholeModule:
    """The module that a `UserModule` layer names, with the seed's initial weights.

    It is tried on a blank batch in evaluation mode. Raises `InputError`.
    """

    def __init__(self, layer: Layer, recipe: Recipe, seed: int) -> None:
        self._layer, self._registry, self._skips = layer, recipe.registry, recipe.skips
        self._label = f'architecture "{layer.name}"'
        self._caller: Caller | None = None
        make = recipe.plugin_choices()["architecture"].implementation
        offered = {"shape": layer.input, "classes": layer.units}
        arguments = {k: v for k, v in offered.items() if k in signature(make).parameters}
        ignores_own_seeds = {"own": False, "reseeded": True, "init": True}[recipe.module_weights]
        seeding = own_seeds_ignored() if ignores_own_seeds else nullcontext()
        with seeded(noise_key(seed, Stream.WEIGHTS, 0)), torch.no_grad():
            try:
                with seeding:
                    self.module = make(**arguments, **recipe.arguments("architecture", layer.name))
            except Exception as error:
                raise plugin_fault(error, self._registry) or InputError(
                    f"{self._label}: {error}"
                ) from None
            if not isinstance(self.module, nn.Module):
                given = type(self.module).__name__
                raise InputError(f"{self._label} must give an nn.Module, not {given}")
            self.module.eval()
            self._tried(torch.zeros(2, *layer.input))
            try:
                self._tried(torch.zeros(1, *layer.input))
                self._needs_two = False
            except InputError:
                self._needs_two = True  # as after a squeeze()
            if recipe.module_weights == "init":
                _draw_again(self.module, recipe, seed)
        if not any(parameter.requires_grad for parameter in self.module.parameters()):
            raise InputError(f"{self._label} has no parameters to train")

    def __call__(self, x: Tensor) -> Tensor:
        """(n, classes) scores, also for a batch of one."""
        if not (self.module.training or self._needs_two) or x.shape[0] > 1:
            return self._scores(x)
        # One value has no variance, so a norm that would see only one uses its running statistics.
        norms = [m for m in self.module.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
        norms = [norm for norm in norms if norm.training]
        count = 2 if self._needs_two else 1
        hooks = [
            norm.register_forward_pre_hook(
                lambda m, inputs: setattr(m, "training", inputs[0][:, 0].numel() > count)
            )
            for norm in norms
        ]
        try:
            return self._scores(torch.cat([x] * count))[:1]
        finally:
            for norm, hook in zip(norms, hooks, strict=True):
                hook.remove()
                norm.training = True

    def advice(self, batch_size: int) -> list[str]:
        """Try it in training mode too, which uses it up. Gives warnings; raises `InputError`."""
        with seeded(0), torch.no_grad():
            x = torch.rand(4, *self._layer.input)
            random = not torch.equal(self._tried(x).nan_to_num(), self._tried(x).nan_to_num())
        with seeded(0), torch.enable_grad():
            self.module.train()
            count = 2 if self._needs_two else min(batch_size, 2)
            self._tried(torch.zeros(count, *self._layer.input), backward=True)
        warning = (
            f"{self._label} gives the same images different scores in evaluation mode, which adds "
            "noise to its errors; F.dropout stays on unless it is given training=self.training"
        )
        return [warning] if random else []

    def multiply_adds(self) -> int:
        """Of one example's products and convolutions, with one for each bias, as for our layers."""
        from torch.utils.flop_counter import FlopCounterMode, conv_flop_count

        def convolution(x: Any, w: Any, bias: Any, *more: Any, out_shape: Any, **_: Any) -> int:
            return conv_flop_count(x, w, out_shape, more[3]) + 2 * prod(out_shape) * bool(bias)

        def linear(_bias: Any, x: Any, *_more: Any, out_shape: Any, **_: Any) -> int:
            return 2 * prod(out_shape) * (x[1] + 1)

        biased = {torch.ops.aten.convolution: convolution, torch.ops.aten.addmm: linear}
        with seeded(0), FlopCounterMode(display=False, custom_mapping=biased) as counter:
            self._scores(torch.zeros(2, *self._layer.input))
        return counter.get_total_flops() // 4  # two operations each, and two examples

    def parameters(self) -> int:
        """The trained ones, less those of any branches that `skips: false` leaves out."""
        trained = [parameter for parameter in self.module.parameters() if parameter.requires_grad]
        if self._skips:
            return sum(parameter.numel() for parameter in trained)
        with seeded(0), torch.enable_grad():
            total = self._scores(torch.zeros(2, *self._layer.input)).sum()
        slopes = torch.autograd.grad(total, trained, allow_unused=True)
        return sum(slope.numel() for slope in slopes if slope is not None)

    def states(self) -> int:
        """The numbers that it keeps of each example for the backward pass."""

        def kept(count: int) -> int:
            sizes: dict[int, int] = {}
            note = lambda t: sizes.update({t.data_ptr(): t.numel()}) or t  # noqa: E731
            with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda t: t):
                self._scores(torch.zeros(count, *self._layer.input))
            return sum(sizes.values())

        with seeded(0):
            return kept(3) - kept(2)

    def _scores(self, x: Tensor) -> Tensor:
        self._caller = self._caller or Caller(self.module, x, self._layer.units)
        with nullcontext() if self._skips else WithoutSkips(x) as cutter:
            scores = self._caller(self.module, x)
        if cutter and not cutter.removed:
            raise InputError("it adds no branch to a deeper one, so skips: false changes nothing")
        if scores.shape[1] != self._layer.units:
            raise InputError(
                f"it must turn images of shape {tuple(x.shape)} into scores of shape "
                f"{(x.shape[0], self._layer.units)}, but returned {tuple(scores.shape)}"
            )
        return scores

    def _tried(self, x: Tensor, backward: bool = False) -> Tensor:
        try:
            scores = self._scores(x)
            if backward:
                scores.sum().backward()
            return scores
        except InputError as error:
            raise InputError(f"{self._label} {str(error).removeprefix('it ')}") from None
        except Exception as error:
            mode = " in training mode" if self.module.training else ""
            sizes = "count is batch_size and whose " if x.shape[0] == 1 else ""
            raise InputError(
                f"{self._label} fails{mode} on images of shape {tuple(x.shape)}, whose {sizes}"
                f"side is the image_size setting: {plugin_fault(error, self._registry) or error}"
            ) from None


def plugged_counts(network: Network, recipe: Recipe) -> tuple[int, int]:
    """The parameters and connections of a network, with those of its plugins."""
    if isinstance(network.layers[0], UserModule):
        whole = WholeModule(network.layers[0], recipe, 0)
        return whole.parameters(), whole.multiply_adds()
    made = [f for layer in network.layers for f in layer_functions(layer, recipe, 0).values()]
    own = (p for module in made if isinstance(module, nn.Module) for p in module.parameters())
    return network.parameters + sum(p.numel() for p in own if p.requires_grad), network.connections


def seeds_itself(layer: Layer, recipe: Recipe) -> bool:
    """Whether the module's constructor sets a seed that bears on its weights."""
    recipes = (recipe.with_settings({"module_weights": way}) for way in ("own", "reseeded"))
    one, other = (WholeModule(layer, each, 0).module.parameters() for each in recipes)
    return not all(map(torch.equal, one, other))


def _draw_again(module: nn.Module, recipe: Recipe, seed: int) -> None:
    """Its trained convolutions, linear layers and norms, as they would be if it were read."""
    for name, part in module.named_modules():
        if not all(parameter.requires_grad for parameter in part.parameters()):
            continue
        if isinstance(part, nn.modules.batchnorm._BatchNorm):
            part.reset_parameters()
        elif isinstance(part, nn.Linear | nn.Conv1d | nn.Conv2d):
            biases = None if part.bias is None else part.bias.shape
            with layer_stream(recipe, seed, name) as rng:
                drawn = connected(np.ones(part.weight.shape, bool), biases, recipe, rng)
            for which, values in drawn.items():
                getattr(part, which).copy_(torch.tensor(values))
