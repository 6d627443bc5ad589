"""From a network and a recipe to nodes, and from nodes to programs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from math import inf
from typing import Any

import numpy as np

from lenet_bench.engines.native import nodes
from lenet_bench.engines.native import training_kernels as kernels
from lenet_bench.engines.native.memory import Layout, Memory, Parameter, States
from lenet_bench.engines.native.program import Program, Writer
from lenet_bench.engines.native.sparse_nodes import (
    LITTLE_INK,
    BelowMaximum,
    FewWeightsNode,
    InkNode,
    WinnersNode,
    with_first_layers_fused,
)
from lenet_bench.engines.native.training_kernels import Loss
from lenet_bench.engines.native.weighted_nodes import ConvolutionNode, DenseNode, DepthwiseNode
from lenet_bench.engines.native.winograd import WinogradNode
from lenet_bench.engines.protocol import OFF_TARGETS, RMSPROP_DECAY, RMSPROP_EPSILON
from lenet_bench.networks.layers import (
    IMAGE,
    RBF,
    BatchNorm,
    Convolution,
    Dense,
    Dropout,
    Layer,
    Merge,
    Network,
    Pooling,
)
from lenet_bench.recipes.recipe import Recipe

GROUP = 64
"""Samples that go through the network together. A larger batch adds up its groups' gradients."""
_RISING = {*nodes.SQUASHES, *nodes.CEILINGS, "leaky-relu", "elu"}
"""The activations that never decrease."""


class Lowered:
    """One recipe's memory map, and its programs for each size of batch."""

    def __init__(self, network: Network, recipe: Recipe, largest_batch: int, ink: float) -> None:
        """`ink` is the share of the training pixels that are not blank."""
        self.ink = ink
        self.recipe = recipe
        self.classes = network.classes
        merges = any(isinstance(layer, Merge) for layer in network.layers)
        self.tries_winograd = merges and recipe.optimizer != "sdlm"
        """It has no curvature pass, and would change the rounding of chains that are on record."""
        normalised = any(isinstance(layer, BatchNorm) for layer in network.layers)
        self.memory = memory = Memory(max(GROUP, largest_batch) if normalised else GROUP)
        self.image = memory.states(Layout.map_by_map(network.input), learns=False)
        self.nodes: list[nodes.Node] = []
        self.scores = self._connect(network.layers)
        self.loss = _loss(recipe, network.layers[-1])
        self._programs = _shared_programs(
            recipe.model_dump_json(), network.input, self.classes, ink < LITTLE_INK, *memory.starts
        )

    def program(self, task: str, batch: int) -> Program:
        """The program for one batch: `train`, `evaluate`, `gradient`, `curvature` or `update`."""
        if (task, batch) not in self._programs:
            self._programs[task, batch] = self._write(task, batch)
        return self._programs[task, batch]

    def distorts(self, task: str) -> bool:
        """Whether the task's program reads distorted images, which are floats, or bytes."""
        return task in ("train", "gradient") and self.recipe.augment != "none"

    def _write(self, task: str, batch: int) -> Program:
        if task not in ("train", "evaluate", "gradient", "curvature", "update"):
            raise _no_kernel("task", task)
        recipe = self.recipe
        plain = recipe.optimizer in ("sgd", "sdlm") and not recipe.weight_decay
        code = Writer(
            batch,
            training=task in ("train", "gradient"),
            squared=task == "curvature",
            fused=recipe.optimizer if task == "train" and batch == 1 and plain else None,
        )
        backward = [n for n in self.nodes if n.y.learns and (code.training or code.squared)]
        forward = self.nodes
        if self.ink < LITTLE_INK:
            forward = with_first_layers_fused(forward, recipe.background, bool(backward))
        taken_over = [node.pool for node in backward if isinstance(node, BelowMaximum)]
        backward = [node for node in backward if node not in taken_over]
        for node in forward:
            node.begin(code)
        for node in backward:
            node.prepare(code)
        pixels = dict(size=self.image.layout.index.size, background=recipe.background)
        pixels["distorted"] = self.distorts(task)
        gain = (recipe.ink - recipe.background) / 255
        outputs = dict(dy=self.scores.gradient, scores=self.scores.value, classes=self.classes)
        for _ in code.groups(self.memory.capacity) if task != "update" else ():
            code.each(kernels.read_pixels, y=self.image.value, gain=gain, **pixels)
            for node in forward:
                node.forward(code)
            mean_over = 1 if code.squared else batch
            code.each(kernels.loss, batch=mean_over, squared=code.squared, **outputs, **self.loss)
            for node in reversed(backward):
                node.backward(code)
        for node in backward:
            node.finish(code)
        done = [node.weight for node in self.nodes if code.fused and isinstance(node, DenseNode)]
        for p in self.memory.parameters.values() if task in ("train", "update") else ():
            if p.trained and p not in done:
                _update(code, recipe, p)
        program = code.finish()
        program.share_copies(self.memory.starts)
        program.check(self.memory.starts)
        return program

    def _connect(self, layers: Sequence[Layer]) -> States:
        """Add the nodes of all layers, and return the last one's states."""
        readers = Counter(source for layer in layers for source in layer.sources)
        unread = {IMAGE: [self.image] * readers[IMAGE]}
        for layer, following in _with_following(_pooled_before_activation(layers)):
            sources = [unread[source].pop() for source in layer.sources]
            if isinstance(layer, Merge):
                y = self._merge(layer, sources)
            else:
                x = self._input(layer, sources[0])
                y = self._add(self._node(layer, following, x, self._output(layer, following, x)))
            if layer.activation != "none":
                self._add(self._activation(layer.activation, y))
            unread[layer.name] = [y] * readers[layer.name]
            if readers[layer.name] > 1:
                self.nodes.append(fork := nodes.ForkNode(self.memory, y, readers[layer.name]))
                unread[layer.name] = list(fork.branches)
        return y

    def _add(self, node: nodes.Node) -> States:
        self.nodes.append(node)
        return node.y

    def _input(self, layer: Layer, x: States) -> States:
        """x, or a copy of it that has the layout and the border that the layer needs."""
        border, outside, by_map = (0, 0), 0.0, x.layout.pitch == 1
        match layer:
            case Convolution():
                border, outside = layer.padding, layer.padding_value
                by_map = by_map and not x.learns
            case Dense():
                border, outside = layer.padding, layer.padding_value
            case Pooling():
                border, outside, by_map = layer.padding, -inf if _is_max(layer) else 0, False
            case BatchNorm() | Merge():
                by_map = False
        if not any(border) and by_map == (x.layout.pitch == 1):
            return x
        return self._add(nodes.bordered(self.memory, x, border, outside, by_map))

    def _merge(self, layer: Merge, sources: list[States]) -> States:
        y = self.memory.states(Layout.channels_last(layer.output), any(x.learns for x in sources))
        if layer.kind == "add":
            return self._add(nodes.AddNode([self._input(layer, x) for x in sources], y))
        ends = np.cumsum([x.layout.index.size for x in sources])
        for x, inner in zip(sources, np.split(y.layout.index.ravel(), ends[:-1]), strict=True):
            self._add(nodes.CopyNode(x, y, inner.reshape(x.layout.index.shape)))
        return y

    def _output(self, layer: Layer, following: Layer | None, x: States) -> States:
        if isinstance(layer, Pooling):
            layout = nodes.pooled_layout(layer)
        elif isinstance(layer, BatchNorm | Dropout):
            layout = x.layout
        elif isinstance(layer, Convolution) or isinstance(following, Pooling | BatchNorm | Merge):
            layout = Layout.channels_last(layer.output)
        else:
            layout = Layout.map_by_map(layer.output)
        return self.memory.states(layout, x.learns or layer.parameters > 0)

    def _node(self, layer: Layer, following: Layer | None, x: States, y: States) -> nodes.Node:
        match layer:
            case Convolution():
                return self._convolution(layer, following, x)(self.memory, layer, x, y)
            case Dense() if x is self.image and InkNode.serves(layer, self.ink):
                return InkNode(self.memory, layer, x, y, self.recipe.background)
            case Dense():
                return DenseNode(self.memory, layer, x, y)
            case Pooling(kind="max"):
                pool = nodes.MaxPoolingNode(self.memory, layer, x, y)
                if self.nodes and isinstance(below := self.nodes[-1], BelowMaximum):
                    below.read_winners(self.memory, pool)
                return pool
            case Pooling(kind="subsample" | "average"):
                return nodes.SubsamplingNode(self.memory, layer, x, y)
            case BatchNorm():
                return nodes.BatchNormNode(self.memory, layer, x, y)
            case Dropout():
                return nodes.DropoutNode(self.memory, layer, x, y)
            case RBF():
                return nodes.RBFNode(self.memory, layer, x, y, self.recipe.loss == "cross-entropy")
        raise _no_kernel("layer", getattr(layer, "kind", layer.name))

    def _convolution(
        self, layer: Convolution, following: Layer | None, x: States
    ) -> type[ConvolutionNode]:
        if x.layout.pitch > 1 and layer.groups == layer.input[0] == layer.output[0] > 1:
            return DepthwiseNode
        if isinstance(following, Pooling) and BelowMaximum.can_use(layer, following):
            if WinnersNode.serves(layer, x):
                return WinnersNode
            if FewWeightsNode.serves(layer, following, x.layout, self.recipe.batch_size):
                return FewWeightsNode
        if self.tries_winograd and WinogradNode.serves(layer, x):
            return WinogradNode
        return ConvolutionNode

    def _activation(self, name: str, x: States) -> nodes.Node:
        if name in nodes.SQUASHES:
            return nodes.SquashNode(self.memory, name, x)
        if name in nodes.WITH_SLOPES:
            return nodes.SlopeNode(self.memory, name, x)
        if name in nodes.CEILINGS:
            return nodes.ReLUNode(name, x)
        raise _no_kernel("activation", name)


@lru_cache(maxsize=32)
def _shared_programs(*identity: object) -> dict[tuple[str, int], Program]:
    """The programs that a recipe's seeds share. Writing them takes as long as a small run."""
    return {}


def _no_kernel(setting: str, value: str) -> ValueError:
    return ValueError(f'the native engine has no {setting} "{value}"')


def _is_max(layer: Layer | None) -> bool:
    return isinstance(layer, Pooling) and layer.kind == "max"


def _with_following(layers: Sequence[Layer]) -> Iterator[tuple[Layer, Layer | None]]:
    """Each layer, with the next one if that is its only reader."""
    readers = Counter(source for layer in layers for source in layer.sources)
    for layer, after in zip(layers, [*layers[1:], None], strict=True):
        follows = after is not None and layer.name in after.sources and readers[layer.name] == 1
        yield layer, after if follows else None


def _pooled_before_activation(layers: Sequence[Layer]) -> list[Layer]:
    """An activation that never decreases can follow max pooling, where it sees fewer units."""
    moved = list(layers)
    for i, (layer, following) in enumerate(_with_following(layers)):
        takes_it = following and _is_max(following) and following.activation == "none"
        if takes_it and layer.activation in _RISING:
            moved[i] = replace(layer, activation="none")
            moved[i + 1] = replace(layers[i + 1], activation=layer.activation)
    return moved


def _loss(recipe: Recipe, head: Layer) -> dict[str, Any]:
    """The loss kernel's settings. They also say where curvature starts."""
    squared = Loss.DISTANCE if isinstance(head, RBF) else Loss.SQUARED
    kinds = {"mse": squared, "map": Loss.MAP, "cross-entropy": Loss.CROSS_ENTROPY}
    if recipe.loss not in kinds:
        raise _no_kernel("loss", recipe.loss)
    if recipe.targets not in OFF_TARGETS:
        raise _no_kernel("targets", recipe.targets)
    smoothing = recipe.label_smoothing if recipe.loss == "cross-entropy" else 0
    scale, rubbish = np.float32(recipe.loss_scale), np.float32(-recipe.map_j)
    constants = dict(scale=scale, rubbish=rubbish, smoothing=smoothing)
    return dict(constants, kind=kinds[recipe.loss], off_target=OFF_TARGETS[recipe.targets])


def _update(code: Writer, recipe: Recipe, p: Parameter) -> None:
    shared = dict(
        w=p.value, gradient=p.gradient, steps=p.steps, size=p.size, decay=recipe.weight_decay
    )
    moments = dict(shared, first=p.first_moment, second=p.second_moment)
    match recipe.optimizer:
        case "sgd" | "sdlm":
            code.once(kernels.descend, **shared)
        case "momentum":
            rule = dict(memory=recipe.momentum, nesterov=recipe.nesterov)
            code.once(kernels.momentum, first=p.first_moment, **rule, **shared)
        case "adam" | "adamw" as name:
            rule = dict(
                beta1=recipe.adam_beta1, beta2=recipe.adam_beta2, epsilon=recipe.adam_epsilon
            )
            code.once(kernels.adam, decoupled=name == "adamw", corrected=True, **rule, **moments)
        case "rmsprop":
            rule = dict(beta1=0, beta2=RMSPROP_DECAY, epsilon=RMSPROP_EPSILON)
            code.once(kernels.adam, decoupled=False, corrected=False, **rule, **moments)
        case other:
            raise _no_kernel("optimizer", other)
