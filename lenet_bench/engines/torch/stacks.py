"""The weights of a stack of runs, and the forward pass over them.

All trained weights are views of one (runs, weights) buffer, so that an update costs the same few
operations however many layers and runs there are.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lenet_bench.engines.protocol import Member
from lenet_bench.engines.torch import layers
from lenet_bench.engines.torch.user_code import layer_functions
from lenet_bench.engines.torch.user_modules import WholeModule
from lenet_bench.networks.layers import RBF, Convolution, Dense, Layer, Network, Weights

Kept = Mapping[str, Tensor]
"""What each dropout layer multiplies by in training."""


class Stack(ABC):
    """`trained` has views of the buffer; `fixed` has prototypes and running statistics.

    `modules` are the user's, by the prefix of their weights' names. Their parameters are moved
    into the buffer, which then holds one run.
    """

    unconnected: Tensor | None = None
    """Which of the buffer's columns a table leaves out, if any."""

    def __init__(
        self,
        trained: Mapping[str, Tensor],
        fixed: Mapping[str, Tensor],
        modules: Mapping[str, nn.Module],
    ) -> None:
        own = {
            prefix + name: parameter
            for prefix, module in modules.items()
            for name, parameter in module.named_parameters()
            if parameter.requires_grad
        }
        trained = {**trained, **{name: p.detach().unsqueeze(0) for name, p in own.items()}}
        self.shapes = {name: value.shape[1:] for name, value in trained.items()}
        self.flat = self.joined(trained)
        self.trained = {n: v.detach().requires_grad_() for n, v in self.named(self.flat).items()}
        for name, parameter in own.items():
            parameter.data = self.trained[name].detach()[0]
        self._leaves = list((self.trained | own).values())
        self._fixed, self._modules = dict(fixed), modules
        self._gradient = torch.empty_like(self.flat)

    @property
    def fixed(self) -> dict[str, Tensor]:
        """Found anew each time: a module may replace its buffers, rather than change them."""
        return self._fixed | {
            name: value.unsqueeze(0)
            for prefix, module in self._modules.items()
            for name, value in module.state_dict(prefix=prefix).items()
            if name not in self.trained
        }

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

    def _load_modules(self, weights: Weights) -> None:
        """A module keeps the weights that it drew for itself, unless it has some among these."""
        for prefix, module in self._modules.items():
            own = {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
            if own:
                module.load_state_dict({name: torch.tensor(v) for name, v in own.items()})

    def scores(self, x: Tensor, kept: Kept | None = None) -> Tensor:
        """(runs, examples, classes): in training if `kept` is given, else in evaluation."""
        self.set_training(kept is not None)
        return self._forward(x, kept)

    def set_training(self, training: bool) -> None:
        for module in self._modules.values():
            if module.training != training:
                module.train(training)

    def gradient(self, losses: Tensor, shares: Tensor) -> Tensor:
        """Of the sum of `losses` times `shares`, in the buffer's layout, until the next call."""
        pieces = torch.autograd.grad(losses, self._leaves, shares, materialize_grads=True)
        rows = [piece.reshape(len(self.flat), -1) for piece in pieces]
        return self.connected(torch.cat(rows, 1, out=self._gradient))

    @abstractmethod
    def _forward(self, x: Tensor, kept: Kept | None) -> Tensor: ...


class LayerStack(Stack):
    """Any number of runs of a network of our own layers."""

    def __init__(
        self, network: Network, members: Sequence[Member], device: torch.device, dtype: torch.dtype
    ) -> None:
        self.network = network
        first = members[0]
        by_name = {layer.name: layer for layer in network.layers}
        self.by_layer: dict[str, dict[str, Any]] = {
            name: layer_functions(layer, first.recipe, first.seed)
            for name, layer in by_name.items()
        }
        modules = {
            f"{name}.{kind}.": function.to(device, dtype)
            for name, functions in self.by_layer.items()
            for kind, function in functions.items()
            if isinstance(function, nn.Module)
        }
        trained: dict[str, Tensor] = {}
        fixed: dict[str, Tensor] = {}
        ours = [name for name in first.weights if name.count(".") == 1]
        for name in ours:
            owner, part = name.split(".")
            values = np.stack([member.weights[name] for member in members])
            group = trained if is_trained(by_name[owner], part) else fixed
            group[name] = torch.tensor(values, dtype=dtype, device=device)
        super().__init__(trained, fixed, modules)
        self._load_modules(first.weights)
        for name in ours:
            owner, part = name.split(".")
            self.by_layer[owner][part] = (self.trained | fixed)[name]
        absent = {name: np.zeros(shape, bool) for name, shape in self.shapes.items()} | {
            f"{name}.weight": ~layer.mask
            for name, layer in by_name.items()
            if isinstance(layer, Convolution | Dense)
        }
        unconnected = np.concatenate([values.ravel() for values in absent.values()])
        if unconnected.any():
            self.unconnected = torch.tensor(unconnected, device=device)

    def _forward(self, x: Tensor, kept: Kept | None) -> Tensor:
        def step(layer: Layer, sources: list[Tensor]) -> Tensor:
            parts, share = self.by_layer[layer.name], kept.get(layer.name) if kept else None
            x = layers.merged(layer, sources)
            return layers.activate(
                layer, parts, layers.weighted_sums(layer, parts, x, kept is not None, share)
            )

        return layers.scores_of(self.network.layers[-1], self.network.forward(x, step))


class ModuleStack(Stack):
    """One run of a user's whole module."""

    def __init__(
        self, layer: Layer, member: Member, device: torch.device, dtype: torch.dtype
    ) -> None:
        self._whole = WholeModule(layer, member.recipe, member.seed)
        super().__init__({}, {}, {"": self._whole.module.to(device, dtype)})
        self._load_modules(member.weights)

    def _forward(self, x: Tensor, kept: Kept | None) -> Tensor:
        return self._whole(x[0]).unsqueeze(0)


def is_trained(layer: Layer, part: str) -> bool:
    return layer.learned if isinstance(layer, RBF) else part in ("weight", "bias")
