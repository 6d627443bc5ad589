"""From a recipe to its list of layers, refusing the combinations that have no meaning."""

from dataclasses import replace
from functools import cache
from math import prod
from typing import Any

import numpy as np

from lenet_bench.errors import SettingError
from lenet_bench.networks.architectures import Architecture, architecture_of
from lenet_bench.networks.layers import (
    IMAGE,
    OUTPUT,
    RBF,
    BatchNorm,
    Convolution,
    Dense,
    Dropout,
    Layer,
    Mask,
    Merge,
    Network,
    Pooling,
    Shape,
    UserModule,
)
from lenet_bench.networks.prototypes import BITMAPS
from lenet_bench.networks.specs import with_settings
from lenet_bench.recipes.choices import CHOICES, SIGMOIDAL
from lenet_bench.recipes.layer_specs import ConnectionTable, LayerSpec, Sides, Specs, flattened
from lenet_bench.recipes.recipe import Recipe

MAX_MAPS = 2_048
MAX_UNITS = 10_000_000
MAX_PARAMETERS = 50_000_000
MAX_CONNECTIONS = 2_000_000_000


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
    shapes = {IMAGE: shape}

    def add(layer: Layer, *sources: str) -> str:
        layers.append(replace(layer, sources=sources))
        shapes[layer.name] = layer.output
        _check_size(recipe, layers)
        return layer.name

    def add_sequence(specs: Specs, below: str) -> str:
        for spec in specs:
            spec = replace(spec, count=classes) if spec.name == OUTPUT else spec
            sources = [add_sequence(branch, below) for branch in spec.branches] or [below]
            below = add(_layer(recipe, spec, [shapes[name] for name in sources], layers), *sources)
        return below

    last = add_sequence(with_settings(recipe, architecture.layers), IMAGE)
    if recipe.head != "none":
        add(_head(recipe, shapes[last], classes), last)
    elif OUTPUT not in shapes or shapes[last] != (classes, 1, 1):
        raise SettingError(
            'head: none needs layers that end in a full layer, or in a conv and "pool global"',
            *("head", "layers"),
        )
    network = Network(tuple(layers))
    if recipe.optimizer == "sdlm" and any(len(layer.sources) > 1 for layer in layers):
        raise SettingError(
            "sdlm cannot find the curvature of a network with branches; use another optimizer",
            *("optimizer", "layers"),
        )
    if not network.parameters:
        raise SettingError(
            "an rbf head with fixed prototypes and no hidden layer has nothing to train; "
            "use prototypes: learned or head: linear",
            *("head", "prototypes", "architecture"),
        )
    return network


def _check(recipe: Recipe, architecture: Architecture) -> None:
    own_module = "architecture" in recipe.plugin_choices()
    if own_module and recipe.optimizer == "sdlm":
        raise SettingError(
            "sdlm cannot find the curvature of your own module; use another optimizer",
            *("optimizer", "architecture"),
        )
    if recipe.optimizer == "sdlm" and "loss" in recipe.plugin_choices():
        raise SettingError(
            "sdlm cannot find the curvature of your own loss; use another optimizer",
            *("optimizer", "loss"),
        )
    if recipe.loss == "map" and (own_module or recipe.head != "rbf"):
        raise SettingError(
            "loss: map needs head: rbf on a built-in architecture; use that, or loss: mse or "
            "cross-entropy",
            *("loss", "head"),
        )
    alone = recipe.batch_size == 1 and recipe.norms
    if alone and recipe.batch_norm:
        raise SettingError(
            "batch_norm needs a batch_size of 2 or more", *("batch_norm", "batch_size")
        )
    if alone and any(spec.word == "norm" for spec in flattened(architecture.layers)):
        raise SettingError("norm needs a batch_size of 2 or more", *("batch_size", "layers"))
    if architecture.plane and (recipe.image_size or 0) > architecture.plane:
        raise SettingError(
            f"image_size {recipe.image_size} does not fit {recipe.architecture}'s input; "
            f"use {architecture.plane} or less",
            *("image_size", "architecture"),
        )
    if recipe.ink == recipe.background:
        raise SettingError("ink and background must differ", *("ink", "background"))


def _layer(recipe: Recipe, spec: LayerSpec, shapes: list[Shape], below: list[Layer]) -> Layer:
    shape = shapes[0]
    match spec.word:
        case "conv":
            return _convolution(recipe, spec, shape)
        case "pool":
            return _pooling(recipe, spec, shape)
        case "full":
            wiring = None
            if spec.table and _uses_tables(recipe):
                wiring = _table(recipe, spec, shape[0]).repeat(prod(shape[1:]), axis=1)
            return Dense(
                **_fields(spec, shape, (spec.count, 1, 1)), wiring=wiring, biased=spec.biased
            )
        case "norm":
            fields = _fields(spec, shape, shape, epsilon=spec.epsilon, momentum=spec.momentum)
            return BatchNorm(**fields)
        case "add" | "activation":
            if len(set(shapes)) > 1:
                given = " and ".join("{} maps of {}×{}".format(*x) for x in dict.fromkeys(shapes))
                raise SettingError(
                    f"{spec.name} cannot sum {given}; pad or stride its branches to one shape",
                    *_sizing(recipe),
                )
            return Merge(**_fields(spec, shape, shape), kind="add")
        case "join":
            output = (sum(maps for maps, _, _ in shapes), *shape[1:])
            if len({other[1:] for other in shapes}) > 1:
                output = (sum(map(prod, shapes)), 1, 1)
            return Merge(**_fields(spec, shape, output), kind="join")
        case "dropout" | "dropout-maps":
            return Dropout(
                name=spec.name,
                input=shape,
                output=shape,
                rate=spec.rate,
                whole_maps=spec.word == "dropout-maps",
                first_element=sum(layer.units for layer in below if isinstance(layer, Dropout)),
            )
    raise NotImplementedError(f"layer {spec.word}")


def _pooling(recipe: Recipe, spec: LayerSpec, shape: Shape) -> Layer:
    if spec.to:
        if shape[1] % spec.to[0] or shape[2] % spec.to[1]:
            raise SettingError(
                f"{spec.name} cannot part its input of {shape[1]}×{shape[2]} into "
                f"{spec.to[0]}×{spec.to[1]} equal windows",
                *_sizing(recipe),
            )
        size = shape[1] // spec.to[0], shape[2] // spec.to[1]
        spec = replace(spec, size=size, stride=size)
    halves = (spec.size, spec.stride, spec.padding) == ((2, 2), (2, 2), (0, 0))
    if spec.pooling not in CHOICES["pooling"] and not halves:
        raise SettingError(
            f'pooling "{spec.pooling}" is a plugin, which halves maps, so it cannot be '
            f"{spec.name}'s; use a 2x2 window with stride 2",
            *("pooling", "layers"),
        )
    output = (shape[0] * spec.copies, *_sides(recipe, spec, shape))
    fields = _fields(spec, shape, output, size=spec.size, stride=spec.stride, padding=spec.padding)
    return Pooling(**fields, kind=str(spec.pooling))


def _convolution(recipe: Recipe, spec: LayerSpec, shape: Shape) -> Layer:
    assert spec.size
    if spec.count > MAX_MAPS:
        raise _too_large(recipe, f"{spec.name} has {spec.count:,} maps", MAX_MAPS)
    if shape[0] % spec.groups or spec.count % spec.groups:
        raise SettingError(
            f"{spec.name} cannot part its {shape[0]} input maps and {spec.count} maps into "
            f"{spec.groups} equal groups",
            *_sizing(recipe),
        )
    output = (spec.count, *_sides(recipe, spec, shape))
    outside = recipe.background if recipe.padding_value is None else recipe.padding_value
    fields = _fields(spec, shape, output, padding=spec.padding, padding_value=outside)
    if spec.shared:
        return Convolution(
            **fields,
            kernel=spec.size,
            stride=spec.stride,
            dilation=spec.dilation,
            groups=spec.groups,
            table=_table(recipe, spec, shape[0]),
            biased=spec.biased,
            per_unit_bias={"shared": False, "per-unit": True}[recipe.biases] and spec.biased,
        )
    if (stored := Dense(**fields).parameters) > MAX_PARAMETERS:
        raise _too_large(recipe, f"{spec.name} stores {stored:,} weights", MAX_PARAMETERS)
    # Only the papers' networks have unshared weights, and those are square.
    padded, corners = shape[1] + 2 * spec.padding[0], spec.stride[0] * np.arange(output[1])
    reach = np.arange(padded) - corners[:, None]
    near = (reach >= 0) & (reach < spec.size[0])
    return Dense(**fields, wiring=np.tile(np.kron(near, near), (spec.count, shape[0])))


def _fields(spec: LayerSpec, shape: Shape, output: Shape, **more: Any) -> dict[str, Any]:
    return {
        "name": spec.name,
        "input": shape,
        "output": output,
        "activation": spec.activation,
    } | more


def _sides(recipe: Recipe, spec: LayerSpec, shape: Shape) -> Sides:
    """The height and width of the maps that a kernel or a window gives."""
    assert spec.size
    axes = zip(shape[1:], spec.padding, spec.dilation, spec.size, spec.stride, strict=True)
    height, width = (
        (side + 2 * padding - apart * (size - 1) - 1) // stride + 1
        for side, padding, apart, size, stride in axes
    )
    if min(height, width) < 1:
        what = "kernel" if spec.word == "conv" else "window"
        raise SettingError(
            f"{spec.name}'s {spec.size[0]}×{spec.size[1]} {what} does not fit its input of "
            f"{shape[1]}×{shape[2]}; use smaller kernels, padding or less pooling",
            *_sizing(recipe),
        )
    return height, width


def _uses_tables(recipe: Recipe) -> bool:
    return {"table": True, "dense": False}[recipe.connections]


def _table(recipe: Recipe, spec: LayerSpec, maps: int) -> Mask:
    if spec.table is None or not _uses_tables(recipe):
        return np.ones((spec.count, maps // spec.groups), bool)
    mask = _table_mask(spec.table)
    if mask.shape != (spec.count, maps):
        raise SettingError(
            f"{spec.name}'s connection table joins {mask.shape[1]} maps to {len(mask)}, and here "
            f"there are {maps} and {spec.count}; use connections: dense",
            *("width", "connections"),
        )
    return mask


def _check_size(recipe: Recipe, layers: list[Layer]) -> None:
    limits = {"units": MAX_UNITS, "parameters": MAX_PARAMETERS, "connections": MAX_CONNECTIONS}
    for what, limit in limits.items():
        if (count := sum(getattr(layer, what) for layer in layers)) > limit:
            fault = f"up to {layers[-1].name}, the network has {count:,} {what}"
            raise _too_large(recipe, fault, limit)


def _too_large(recipe: Recipe, fault: str, limit: int) -> SettingError:
    return SettingError(f"{fault}; the limit is {limit:,}", *_sizing(recipe))


def _sizing(recipe: Recipe) -> list[str]:
    """The settings that may be at fault when a size is wrong."""
    given = [name for name in ("kernel", "width", "layers") if getattr(recipe, name)]
    return [*given, "hidden", "image_size", "pooling", "dataset"]


def _head(recipe: Recipe, shape: Shape, classes: int) -> Layer:
    output = (classes, 1, 1)
    if recipe.head != "rbf":
        squash = recipe.dense_activation or recipe.activation
        squash = squash if squash in SIGMOIDAL else "scaled-tanh"
        activation = {"squashed": squash, "linear": "none"}[recipe.head]
        return Dense(name=OUTPUT, input=shape, output=output, activation=activation)
    if recipe.prototypes == "bitmap" and (classes, prod(shape)) != BITMAPS.shape:
        raise SettingError(
            f"prototypes: bitmap needs 84 features and 10 classes, and this network "
            f"has {prod(shape)} and {classes}; use prototypes: random or learned, or head: linear",
            *("prototypes", "head", "width", "layers", "architecture", "dataset"),
        )
    learned = {"bitmap": False, "random": False, "learned": True}[recipe.prototypes]
    return RBF(name=OUTPUT, input=shape, output=output, learned=learned)


@cache
def _table_mask(table: ConnectionTable) -> Mask:
    columns = range(max(map(max, table)) + 1)
    return np.array([[column in row for column in columns] for row in table])
