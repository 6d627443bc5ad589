"""From a network and a recipe to stages, and from stages to programs."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

from lenet_bench.engines.native import stages
from lenet_bench.engines.native.memory import Layout, Memory, Tensor
from lenet_bench.engines.native.program import Op, Program, Writer
from lenet_bench.engines.native.training_kernels import Loss
from lenet_bench.engines.native.weighted_stages import ConvolutionStage, DenseStage
from lenet_bench.networks.layers import (
    RBF,
    BatchNorm,
    Convolution,
    Dense,
    Dropout,
    Layer,
    Network,
    Pooling,
)
from lenet_bench.recipes.recipe import Recipe

GROUP = 64
"""Samples that go through the network together. A larger batch adds up its groups' gradients."""


class Lowered:
    """One recipe's memory map, and its programs for each size of batch."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        self.recipe = recipe
        self.classes = network.classes
        normalised = any(isinstance(layer, BatchNorm) for layer in network.layers)
        self.memory = memory = Memory(max(GROUP, recipe.batch_size) if normalised else GROUP)
        self.pixel_map = memory.constants(
            [recipe.background, (recipe.ink - recipe.background) / 255]
        )
        off_target = -1 if recipe.targets == "plus-minus" else 0
        self.loss_constants = memory.constants([recipe.loss_scale, off_target, recipe.map_j])
        self.optimizer_constants = memory.constants([recipe.weight_decay, recipe.momentum])

        self.image = x = replace(self._tensor(Layout.map_by_map(network.input)), learns=False)
        self.stages: list[stages.Stage] = []
        layers = _pooled_before_activation(network.layers)
        for layer, following in zip(layers, [*layers[1:], None], strict=True):
            if isinstance(layer, Convolution | Dense) and layer.padding:
                self.stages.append(stages.PaddingStage(memory, layer, x))
                x = self.stages[-1].y
            self.stages.append(self._stage(layer, x, self._output(layer, following, x)))
            x = self.stages[-1].y
            if layer.activation != "none":
                self.stages.append(stages.ActivationStage(memory, layer.activation, x))
        self.scores = x
        self.program = cache(self._program)

    def _program(self, task: str, batch: int) -> Program:
        """The program for one batch: `train`, `evaluate`, `gradient`, `curvature` or `update`."""
        recipe = self.recipe
        plain = recipe.optimizer in ("sgd", "sdlm") and not recipe.weight_decay
        code = Writer(
            batch,
            training=task in ("train", "gradient"),
            squared=task == "curvature",
            fused=recipe.optimizer if task == "train" and batch == 1 and plain else None,
        )
        backward = task in ("train", "gradient", "curvature")
        for stage in self.stages if backward else ():
            stage.prepare(code)
        for first in range(0, batch, self.memory.capacity) if task != "update" else ():
            code.group = range(first, min(first + self.memory.capacity, batch))
            code.each(Op.READ_PIXELS, [self.image.value, self.pixel_map])
            for stage in self.stages:
                stage.forward(code)
            places = [self.scores.gradient, self.scores.value, self.loss_constants]
            mean_over = 1 if code.squared else batch
            code.each(Op.LOSS, places, _loss(recipe), self.classes, mean_over, code.squared)
            for stage in reversed(self.stages) if backward else ():
                stage.backward(code)
        if task in ("train", "update"):
            self._update(code)
        return code.finish()

    def _update(self, code: Writer) -> None:
        optimizer = self.recipe.optimizer
        done = [s.weight for s in self.stages if code.fused and isinstance(s, DenseStage)]
        for p in self.memory.parameters.values():
            if not p.trained or p in done:
                continue
            places = [p.value, p.gradient, p.steps, self.optimizer_constants]
            if optimizer == "momentum":
                code.once(Op.MOMENTUM, [*places, p.first_moment], p.size)
            elif optimizer in ("adam", "adamw"):
                moments = [p.first_moment, p.second_moment]
                code.once(Op.ADAM, places + moments, p.size, optimizer == "adamw")
            else:
                code.once(Op.DESCEND, places, p.size)

    def _tensor(
        self, layout: Layout, keep_value: bool = True, keep_gradient: bool = True
    ) -> Tensor:
        value = self.memory.reserve(layout.size, per_sample=keep_value)
        return Tensor(layout, value, self.memory.reserve(layout.size, per_sample=keep_gradient))

    def _output(self, layer: Layer, following: Layer | None, x: Tensor) -> Tensor:
        if isinstance(layer, Pooling):
            layout = stages.pooled_layout(layer)
        elif isinstance(layer, BatchNorm | Dropout):
            layout = x.layout
        elif isinstance(layer, Convolution) or isinstance(following, Pooling | BatchNorm):
            layout = Layout.channels_last(layer.output)
        else:
            layout = Layout.map_by_map(layer.output)
        # What is made and used up within one sample's loop needs one copy, which stays in cache.
        one_loop = all(isinstance(each, Convolution | Pooling) for each in (layer, following))
        return self._tensor(layout, not (one_loop and _is_max(following)), not one_loop)

    def _stage(self, layer: Layer, x: Tensor, y: Tensor) -> stages.Stage:
        match layer:
            case Convolution():
                return ConvolutionStage(self.memory, layer, x, y)
            case Dense():
                return DenseStage(self.memory, layer, x, y)
            case Pooling(kind="max"):
                return stages.MaxPoolingStage(self.memory, layer, x, y)
            case Pooling(kind="subsample" | "average"):
                return stages.SubsamplingStage(self.memory, layer, x, y)
            case BatchNorm():
                return stages.BatchNormStage(self.memory, layer, x, y)
            case Dropout():
                return stages.DropoutStage(self.memory, layer.rate, x, y)
            case RBF():
                softmax = self.recipe.loss == "cross-entropy"
                return stages.RBFStage(self.memory, layer, x, y, softmax)
        raise NotImplementedError(f"layer {layer.name} has no native kernel")


def _is_max(layer: Layer | None) -> bool:
    return isinstance(layer, Pooling) and layer.kind == "max"


def _pooled_before_activation(layers: tuple[Layer, ...]) -> list[Layer]:
    """No activation decreases, so it can follow max pooling and see a quarter of the units."""
    moved = list(layers)
    for i, (layer, following) in enumerate(pairwise(layers)):
        if _is_max(following):
            moved[i] = replace(layer, activation="none")
            moved[i + 1] = replace(following, activation=layer.activation)
    return moved


def _loss(recipe: Recipe) -> Loss:
    if recipe.loss == "mse":
        return Loss.DISTANCE if recipe.head == "rbf" else Loss.SQUARED
    return Loss.MAP if recipe.loss == "map" else Loss.CROSS_ENTROPY
