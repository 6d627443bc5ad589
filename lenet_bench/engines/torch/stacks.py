"""The weights of a stack of runs, and the forward pass over them.

All trained weights are views of one (runs, weights) buffer, so that an update costs the same few
operations however many layers and runs there are.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from inspect import signature

import numpy as np
import torch
from torch import Tensor, nn

from lenet_bench.engines.protocol import Member
from lenet_bench.engines.torch import layers
from lenet_bench.errors import InputError
from lenet_bench.networks.layers import RBF, Convolution, Dense, Layer, Network
from lenet_bench.randomness import Stream, noise_key
from lenet_bench.recipes.plugins import implementation_of, plugin_fault


class Stack(ABC):
    """`trained` holds autograd's leaves; `fixed` has prototypes and running statistics."""

    parameters: int
    unconnected: Tensor | None = None
    """Which of the buffer's columns a table leaves out, if any."""

    def __init__(self, trained: Mapping[str, Tensor], fixed: Mapping[str, Tensor]) -> None:
        self.shapes = {name: value.shape[1:] for name, value in trained.items()}
        self.flat = self.joined(trained)
        self.trained = {n: v.detach().requires_grad_() for n, v in self.named(self.flat).items()}
        self.fixed = dict(fixed)
        self._gradient = torch.empty_like(self.flat)

    def joined(self, named: Mapping[str, Tensor]) -> Tensor:
        """One (runs, weights) tensor in the buffer's layout."""
        return torch.cat([named[name].reshape(len(named[name]), -1) for name in self.shapes], 1)

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        """Views of a tensor in the buffer's layout."""
        pieces = flat.split([shape.numel() for shape in self.shapes.values()], 1)
        return {
            name: piece.view(len(flat), *shape)
            for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)
        }

    def connected(self, flat: Tensor) -> Tensor:
        """Zero, in place, what belongs to weights that do not exist."""
        return flat if self.unconnected is None else flat.masked_fill_(self.unconnected, 0)

    @abstractmethod
    def scores(self, x: Tensor, training: bool = False, kept: Tensor | None = None) -> Tensor:
        """(runs, examples, classes). `kept` is what dropout multiplies by."""

    @abstractmethod
    def gradient(self, losses: Tensor, shares: Tensor) -> Tensor:
        """Of the sum of `losses` times `shares`, in the buffer's layout, until the next call."""


class LayerStack(Stack):
    """Any number of runs of a built-in architecture."""

    def __init__(
        self, network: Network, members: Sequence[Member], device: torch.device, dtype: torch.dtype
    ) -> None:
        self.network = network
        self.parameters = network.parameters
        by_name = {layer.name: layer for layer in network.layers}
        trained: dict[str, Tensor] = {}
        fixed: dict[str, Tensor] = {}
        unconnected = []
        for name, first in members[0].weights.items():
            owner, part = name.split(".")
            layer = by_name[owner]
            values = np.stack([member.weights[name] for member in members])
            group = trained if is_trained(layer, part) else fixed
            group[name] = torch.tensor(values, dtype=dtype, device=device)
            if isinstance(layer, Convolution | Dense) and part == "weight":
                unconnected.append(~layer.mask.ravel())
            elif group is trained:
                unconnected.append(np.zeros(first.size, bool))
        super().__init__(trained, fixed)
        if self.parameters < self.flat.shape[1]:
            self.unconnected = torch.tensor(np.concatenate(unconnected), device=device)
        self.by_layer: dict[str, dict[str, Tensor]] = {name: {} for name in by_name}
        for name, value in (self.trained | self.fixed).items():
            owner, part = name.split(".")
            self.by_layer[owner][part] = value

    def scores(self, x: Tensor, training: bool = False, kept: Tensor | None = None) -> Tensor:
        for layer in self.network.layers:
            a = layers.weighted_sums(layer, self.by_layer[layer.name], x, training, kept)
            x = layers.activate(layer.activation, a)
        return layers.scores_of(self.network.layers[-1], x)

    def gradient(self, losses: Tensor, shares: Tensor) -> Tensor:
        pieces = torch.autograd.grad(losses, list(self.trained.values()), shares)
        return self.connected(torch.cat([p.flatten(1) for p in pieces], 1, out=self._gradient))


class ModuleStack(Stack):
    """One run of a plugin's `nn.Module`, whose parameters are moved into the buffer."""

    def __init__(self, layer: Layer, seed: int, device: torch.device, dtype: torch.dtype) -> None:
        self.module = user_module(layer, seed).to(device, dtype)
        self._own = {name: p for name, p in self.module.named_parameters() if p.requires_grad}
        if not self._own:
            raise InputError(f'architecture "{layer.name}" has no parameters to train')
        super().__init__({name: p.detach().unsqueeze(0) for name, p in self._own.items()}, {})
        for name, parameter in self._own.items():
            parameter.data = self.trained[name].detach()[0]
        self.parameters = self.flat.shape[1]
        self._find_fixed()

    def scores(self, x: Tensor, training: bool = False, kept: Tensor | None = None) -> Tensor:
        if self.module.training != training:
            self.module.train(training)
        scores = self.module(x[0].clone()).unsqueeze(0)
        if not training:
            self._find_fixed()
        return scores

    def gradient(self, losses: Tensor, shares: Tensor) -> Tensor:
        pieces = torch.autograd.grad(
            losses, list(self._own.values()), shares, materialize_grads=True
        )
        return torch.cat([piece.reshape(1, -1) for piece in pieces], 1, out=self._gradient)

    def _find_fixed(self) -> None:
        """A module may replace its buffers, rather than change them, as it trains."""
        state = self.module.state_dict()
        self.fixed = {name: v.unsqueeze(0) for name, v in state.items() if name not in self._own}


def is_trained(layer: Layer, part: str) -> bool:
    return layer.learned if isinstance(layer, RBF) else part in ("weight", "bias")


def user_module(layer: Layer, seed: int) -> nn.Module:
    """A plugin's module with the seed's initial weights, tried on a blank batch."""
    make = implementation_of("architecture", layer.name)
    offered = {"shape": layer.input, "classes": layer.units}
    asked = signature(make).parameters
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(noise_key(seed, Stream.WEIGHTS, 0))
        module = make(**{name: value for name, value in offered.items() if name in asked})
        if not isinstance(module, nn.Module):
            raise InputError(
                f'architecture "{layer.name}" must give an nn.Module, not {type(module).__name__}'
            )
        try:
            scores = module.eval()(torch.zeros(2, *layer.input))
        except Exception as error:
            raise InputError(
                f'architecture "{layer.name}" fails on images of shape {(2, *layer.input)}, whose '
                f"side is the image_size setting: {plugin_fault(error) or error}"
            ) from None
    if not isinstance(scores, Tensor) or scores.shape != (2, layer.units):
        given = tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
        raise InputError(
            f'architecture "{layer.name}" must turn images of shape {(2, *layer.input)} into '
            f"scores of shape {(2, layer.units)}, but returned {given}"
        )
    return module
