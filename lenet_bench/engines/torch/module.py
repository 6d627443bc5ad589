"""One run's network as an ordinary `nn.Module`, made of the engine's own layer functions."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lenet_bench.data.prepare import prepare_images
from lenet_bench.engines.torch import layers
from lenet_bench.engines.torch.losses import example_losses
from lenet_bench.engines.torch.stacks import is_trained
from lenet_bench.engines.torch.user_code import Function, layer_functions
from lenet_bench.engines.torch.user_modules import WholeModule
from lenet_bench.errors import InputError
from lenet_bench.networks.layers import (
    BatchNorm,
    Convolution,
    Dense,
    Dropout,
    Layer,
    Network,
    UserModule,
    Weights,
)
from lenet_bench.recipes.recipe import Recipe


class LayerModule(nn.Module):
    """One layer with its activation. A table's missing connections are never read or trained."""

    connected: Tensor | None

    def __init__(
        self, layer: Layer, weights: Mapping[str, NDArray], functions: Mapping[str, Function]
    ) -> None:
        super().__init__()
        self.layer = layer
        self._functions = tuple(functions)
        self._parts = tuple(part for part in weights if "." not in part)
        for part in self._parts:
            if is_trained(layer, part):
                self.register_parameter(part, nn.Parameter(torch.tensor(weights[part])))
            else:
                self.register_buffer(part, torch.tensor(weights[part]))
        for kind, function in functions.items():
            setattr(self, kind, function)
        if learned := {name: torch.tensor(v) for name, v in weights.items() if "." in name}:
            self.load_state_dict({part: getattr(self, part) for part in self._parts} | learned)
        mask = None
        if isinstance(layer, Convolution | Dense) and not layer.mask.all():
            mask = torch.tensor(layer.mask)
        self.register_buffer("connected", mask, persistent=False)

    def forward(self, *sources: Tensor) -> Tensor:
        x = layers.merged(self.layer, [source.unsqueeze(0) for source in sources])
        parts = {part: getattr(self, part).unsqueeze(0) for part in self._parts}
        parts |= {kind: getattr(self, kind) for kind in self._functions}
        if self.connected is not None:
            parts["weight"] = parts["weight"] * self.connected
        a = layers.weighted_sums(self.layer, parts, x, self.training)
        return layers.activate(self.layer, parts, a).squeeze(0)

    def extra_repr(self) -> str:
        layer = self.layer
        shapes = " → ".join("×".join(map(str, shape)) for shape in (layer.input, layer.output))
        kind = getattr(layer, "kind", type(layer).__name__.lower())
        return f"{kind}, {shapes}, activation {layer.activation}, {layer.parameters:,} parameters"


class LeNet(nn.Module):
    """Turns images into (n, classes) scores, of which the largest wins.

    Images are (n, *input_shape), with 0 for background and 1 for full ink; `prepare` makes them
    from a data set's own. The layers are children under their papers' names, such as `model.C1`.
    A plugin's whole module is the one child, `model.module`.
    """

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        weights: Weights,
        classes: Sequence[str],
        seed: int = 0,
        margin: int = 0,
    ) -> None:
        super().__init__()
        self.recipe = recipe
        self.input_shape = network.input
        self.classes = tuple(classes)
        self._network = network
        self._head = network.layers[-1]
        self._margin = margin
        if isinstance(self._head, UserModule):
            self._whole = WholeModule(self._head, recipe, seed)
            self.module = self._whole.module.train()
            if weights:
                self.module.load_state_dict({k: torch.tensor(v) for k, v in weights.items()})
            return
        for layer in network.layers:
            prefix = f"{layer.name}."
            own = {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
            self.add_module(
                layer.name, LayerModule(layer, own, layer_functions(layer, recipe, seed))
            )

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[1:] != self.input_shape or not images.is_floating_point():
            raise InputError(
                f"this network takes floats in 0..1 of shape (n, "
                f"{', '.join(map(str, self.input_shape))}), not {images.dtype} of shape "
                f"{tuple(images.shape)}; model.prepare(images) makes them from uint8 pixels"
            )
        x = self.recipe.background + (self.recipe.ink - self.recipe.background) * images
        if isinstance(self._head, UserModule):
            return self._whole(x)
        x = self._network.forward(x, lambda layer, sources: getattr(self, layer.name)(*sources))
        return layers.scores_of(self._head, x.unsqueeze(0)).squeeze(0)

    def __prepare_scriptable__(self) -> nn.Module:
        """What `torch.jit.script` compiles: a trace, since the layers are chosen by Python."""
        modal = (Dropout, BatchNorm, UserModule)
        if self.training and any(isinstance(layer, modal) for layer in self._network.layers):
            raise InputError("a scripted network keeps one mode; call model.eval() first")
        blank = next(self.parameters()).new_zeros(2, *self.input_shape)
        with warnings.catch_warnings(action="ignore", category=torch.jit.TracerWarning):
            return nn.Sequential(torch.jit.trace(self, blank, check_trace=False))

    def maps(self, images: Tensor) -> dict[str, Tensor]:
        """Each layer's (n, maps, height, width) states, in order.

        For a plugin's module, those of its own children that give maps or vectors.
        """
        found: dict[str, Tensor] = {}
        owner = self.module if isinstance(self._head, UserModule) else self
        names = {child: name for name, child in owner.named_children()}

        def keep(child: nn.Module, _inputs: Any, states: Any) -> None:
            if isinstance(states, Tensor) and states.dim() in (2, 4):
                maps = states if states.dim() == 4 else states[:, :, None, None]
                found.setdefault(names[child], maps.clone())

        hooks = [child.register_forward_hook(keep) for child in names]
        try:
            self(images)
        finally:
            for hook in hooks:
                hook.remove()
        return found

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """The recipe's loss, as the mean over a batch."""
        return example_losses(self.recipe, self._head, scores[None], labels[None]).mean()

    def prepare(self, images: Any) -> Tensor:
        """Inputs from (n, height, width) or (n, channels, height, width) pixels in 0..255.

        They are deslanted, cropped, resized and centred as the recipe's training images are.
        """
        pixels = np.asarray(images)
        pixels = pixels[:, None] if pixels.ndim == 3 else pixels
        if pixels.dtype != np.uint8 or pixels.ndim != 4 or pixels.shape[1] != self.input_shape[0]:
            raise InputError(
                f"prepare takes uint8 images of shape (n, {self.input_shape[0]}, height, width), "
                f"not {pixels.dtype} of shape {np.shape(images)}"
            )
        prepared = torch.from_numpy(prepare_images(pixels, self.recipe, self._margin))
        return prepared.to(next(self.parameters())) / 255
