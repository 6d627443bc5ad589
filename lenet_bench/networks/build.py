"""From a recipe to its list of layers, refusing the combinations that have no meaning."""

from dataclasses import replace
from functools import cache
from math import prod

import numpy as np

from lenet_bench.errors import SettingError
from lenet_bench.networks.architectures import (
    ARCHITECTURES,
    Architecture,
    ConnectionTable,
    Hidden,
    Stage,
)
from lenet_bench.networks.layers import (
    RBF,
    BatchNorm,
    Convolution,
    Dense,
    Dropout,
    Layer,
    Mask,
    Network,
    Pooling,
    Shape,
    UserModule,
)
from lenet_bench.networks.prototypes import BITMAPS
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.recipes.registry import SIGMOIDAL

MAX_PARAMETERS = 50_000_000


def architecture_of(recipe: Recipe) -> Architecture:
    """The recipe's stages and hidden layers. A plugin's module has none that we know of."""
    if recipe.architecture == "mlp":
        hidden = (Hidden(f"F{i}", units) for i, units in enumerate(recipe.hidden, 1))
        return Architecture(None, hidden=tuple(hidden))
    return ARCHITECTURES.get(recipe.architecture, Architecture(None))


def build_network(recipe: Recipe, image: Shape = (1, 28, 28), classes: int = 10) -> Network:
    """The network for prepared images of shape `image`. Raises `SettingError`.

    The image's height and width matter only to architectures with no input plane of their own.
    """
    architecture = architecture_of(recipe)
    side = architecture.plane or recipe.image_size
    shape = (image[0], side, side) if side else image
    _check(recipe, architecture)
    if "architecture" in recipe.plugin_choices():
        return Network((UserModule(name=recipe.architecture, input=shape, output=(classes, 1, 1)),))

    layers: list[Layer] = []
    for stage in architecture.stages:
        layers += _stage(recipe, stage, shape)
        shape = layers[-1].output
    full: list[Layer] = []
    for hidden in architecture.hidden:
        full += _hidden(recipe, hidden, shape)
        shape = full[-1].output
    full.append(_head(recipe, shape, classes))
    network = Network(_with_dropout(layers, full, recipe.dropout))

    if not network.parameters:
        raise SettingError(
            "an rbf head with fixed prototypes and no hidden layer has nothing to train; "
            "use prototypes: learned or head: linear",
            *("head", "prototypes", "architecture"),
        )
    if network.parameters > MAX_PARAMETERS:
        raise SettingError(
            f"the network has {network.parameters:,} parameters; the limit is {MAX_PARAMETERS:,}",
            *("hidden", "image_size"),
        )
    return network


def _check(recipe: Recipe, architecture: Architecture) -> None:
    own_module = "architecture" in recipe.plugin_choices()
    if own_module and recipe.optimizer == "sdlm":
        raise SettingError(
            "sdlm cannot find the curvature of your own module; use sgd, momentum, adam or adamw",
            *("optimizer", "architecture"),
        )
    if recipe.loss == "map" and (own_module or recipe.head != "rbf"):
        raise SettingError(
            "loss: map needs head: rbf on a built-in architecture; use that, or loss: mse or "
            "cross-entropy",
            *("loss", "head"),
        )
    if recipe.batch_norm and recipe.batch_size == 1:
        raise SettingError(
            "batch_norm needs a batch_size of 2 or more", *("batch_norm", "batch_size")
        )
    if architecture.plane and (recipe.image_size or 0) > architecture.plane:
        raise SettingError(
            f"image_size {recipe.image_size} does not fit {recipe.architecture}'s input; "
            f"use {architecture.plane} or less",
            *("image_size", "architecture"),
        )
    if recipe.ink == recipe.background:
        raise SettingError("ink and background must differ", *("ink", "background"))


def _stage(recipe: Recipe, stage: Stage, shape: Shape) -> list[Layer]:
    stride = 2 if recipe.pooling == "stride" else 1
    padded = shape[1] + 2 * stage.padding
    side = (padded - stage.kernel) // stride + 1
    # With no pooling layer to copy the maps, the convolution makes as many as the next reads.
    maps = stage.maps * (stage.copies if stride == 2 else 1)
    output = (maps, side, side)
    outside = recipe.background if recipe.padding_value is None else recipe.padding_value
    layer: Layer
    if stage.shared:
        table = stage.table if recipe.connections == "table" else None
        layer = Convolution(
            name=stage.name,
            input=shape,
            output=output,
            kernel=stage.kernel,
            stride=stride,
            padding=stage.padding,
            padding_value=outside,
            table=_table_mask(table, maps, shape[0]),
            per_unit_bias=recipe.biases == "per-unit",
        )
    else:
        reach = np.arange(padded) - stride * np.arange(side)[:, None]
        near = (reach >= 0) & (reach < stage.kernel)
        layer = Dense(
            name=stage.name,
            input=shape,
            output=output,
            padding=stage.padding,
            padding_value=outside,
            wiring=np.tile(np.kron(near, near), (maps, shape[0])),
        )
    layers = _activated(layer, recipe.activation, recipe.batch_norm)
    if stride == 1:
        pooling = Pooling(
            name=stage.pooling_name,
            input=output,
            output=(maps * stage.copies, side // 2, side // 2),
            kind=recipe.pooling,
            activation=recipe.activation if recipe.pooling == "subsample" else "none",
        )
        layers.append(pooling)
    return layers


def _hidden(recipe: Recipe, hidden: Hidden, shape: Shape) -> list[Layer]:
    wiring = None
    if hidden.table and recipe.connections == "table":
        wiring = _table_mask(hidden.table, hidden.units, shape[0]).repeat(prod(shape[1:]), axis=1)
    layer = Dense(name=hidden.name, input=shape, output=(hidden.units, 1, 1), wiring=wiring)
    return _activated(layer, recipe.dense_activation or recipe.activation, recipe.batch_norm)


def _head(recipe: Recipe, shape: Shape, classes: int) -> Layer:
    output = (classes, 1, 1)
    if recipe.head != "rbf":
        squash = recipe.dense_activation or recipe.activation
        squash = squash if squash in SIGMOIDAL else "scaled-tanh"
        activation = squash if recipe.head == "squashed" else "none"
        return Dense(name="output", input=shape, output=output, activation=activation)
    if recipe.prototypes == "bitmap" and (classes, prod(shape)) != BITMAPS.shape:
        raise SettingError(
            f"prototypes: bitmap needs 84 features and 10 classes, and {recipe.architecture} here "
            f"has {prod(shape)} and {classes}; use prototypes: random or learned, or head: linear",
            *("prototypes", "head", "architecture", "dataset"),
        )
    return RBF(name="output", input=shape, output=output, learned=recipe.prototypes == "learned")


def _activated(layer: Layer, activation: str, batch_norm: bool) -> list[Layer]:
    if not batch_norm:
        return [replace(layer, activation=activation)]
    shape = layer.output
    name = f"{layer.name}-norm"
    return [layer, BatchNorm(name=name, input=shape, output=shape, activation=activation)]


def _with_dropout(stages: list[Layer], full: list[Layer], rate: float) -> tuple[Layer, ...]:
    """Drop inputs of the first full layer that does not read the image."""
    layers = stages + full
    for at in range(max(len(stages), 1), len(layers)):
        if rate and isinstance(layers[at], Dense | RBF):
            shape = layers[at].input
            layers.insert(at, Dropout(name="dropout", input=shape, output=shape, rate=rate))
            break
    return tuple(layers)


@cache
def _table_mask(table: ConnectionTable | None, rows: int, columns: int) -> Mask:
    if table is None:
        return np.ones((rows, columns), bool)
    return np.array([[column in row for column in range(columns)] for row in table])
