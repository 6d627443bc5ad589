"""What the settings make of an architecture's layers, before any shape is known."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import prod

from lenet_bench.errors import SettingError
from lenet_bench.networks.layers import IMAGE, OUTPUT
from lenet_bench.recipes.layer_specs import (
    ACTIVATED,
    DROPOUTS,
    LayerSpec,
    Specs,
    each_layer,
    each_sequence,
    flattened,
)
from lenet_bench.recipes.recipe import Recipe


def with_settings(recipe: Recipe, specs: Specs) -> Specs:
    """The specs with their final sizes, names, poolings and activations."""
    specs = each_sequence(written_out(resized(recipe, specs)), partial(_activated, recipe))
    if not recipe.norms:
        specs = each_sequence(specs, _without_norms)
    if not recipe.dropouts:
        specs = each_sequence(specs, lambda own: (s for s in own if s.word not in DROPOUTS))
    specs = each_sequence(specs, _with_strides)
    specs = named(_with_dropout(specs, recipe.dropout), IMAGE, [])
    return specs if recipe.skips else each_layer(specs, _without_skips)


def written_out(specs: Specs) -> Specs:
    """Where a branch of an `add` ends in `norm none`, the layer below that is not activated."""

    def ended(branch: Specs) -> Specs:
        if len(branch) < 2 or not branch[-2].count or branch[-2].activation:
            return branch
        bare = (branch[-1].word, branch[-1].activation) == ("norm", "none")
        return (
            (*branch[:-2], replace(branch[-2], activation="none"), branch[-1]) if bare else branch
        )

    def summed(spec: LayerSpec) -> LayerSpec:
        return replace(spec, branches=tuple(map(ended, spec.branches)))

    return each_layer(specs, lambda spec: summed(spec) if spec.word == "add" else spec)


def resized(recipe: Recipe, specs: Specs) -> Specs:
    """With `width` and `kernel`.

    A convolution that is padded to keep its size stays so. Where there are branches or groups, a
    kernel's side of 1 is part of the design, and stays too.
    """
    if recipe.width:
        specs, _, _ = _widened(specs, recipe.width, 0, 0)
    keeps_ones = any(spec.branches or spec.groups > 1 for spec in flattened(specs))

    def with_kernel(spec: LayerSpec) -> LayerSpec:
        if not (recipe.kernel and spec.word == "conv" and spec.size):
            return spec
        size, padding = list(spec.size), list(spec.padding)
        for axis, (old, apart) in enumerate(zip(spec.size, spec.dilation, strict=True)):
            if old > 1 or (spec.size == (1, 1) and not keeps_ones):
                size[axis] = recipe.kernel
                if padding[axis] and 2 * padding[axis] == apart * (old - 1):
                    padding[axis] = apart * (recipe.kernel // 2)
        return replace(spec, size=(size[0], size[1]), padding=(padding[0], padding[1]))

    return each_layer(specs, with_kernel)


def named(specs: Specs, below: str, taken: list[str]) -> Specs:
    """A layer that has no name gets that of the last one that has, as in `C1-norm`."""
    done = []
    for spec in specs:
        branches = tuple(named(branch, below, taken) for branch in spec.branches)
        below = spec.name if spec.numbered or spec.branches else below
        name = spec.name or f"{below}-{spec.word.removesuffix('-maps')}"
        taken.append(f"{name}{len(taken)}" if name in taken else name)
        done.append(replace(spec, name=taken[-1], branches=branches))
    return tuple(done)


def _widened(specs: Specs, width: float, old: int, new: int) -> tuple[Specs, int, int]:
    """`old` and `new` count the input's maps, as written and widened, and so do the results."""
    done = []
    for spec in specs:
        if spec.branches:
            branches, olds, news = zip(
                *(_widened(branch, width, old, new) for branch in spec.branches), strict=True
            )
            total = sum if spec.word == "join" else max
            spec, old, new = replace(spec, branches=branches), total(olds), total(news)
        elif spec.count and spec.name != OUTPUT:
            each, old_groups = spec.count // spec.groups, spec.groups
            if 1 < old_groups == old:  # depthwise: a group for each map below
                spec = replace(spec, count=each * new, groups=new)
            else:
                spec = replace(spec, count=max(1, int(each * width + 0.5)) * spec.groups)
            old, new = each * old_groups, spec.count
        done.append(spec)
    return tuple(done), old, new


def _activated(recipe: Recipe, specs: Specs) -> Iterator[LayerSpec]:
    """With activations, poolings and `batch_norm`. A bare `norm` goes before the activation."""
    handed_on = "none"
    for spec, following in zip(specs, (*specs[1:], None), strict=False):
        setting = (spec.dense and recipe.dense_activation) or recipe.activation
        own = None if spec.activation == ACTIVATED else spec.activation
        activation = setting if spec.follows_setting(recipe.pooling) else own or handed_on
        handed_on = "none"
        made = replace(spec, activation=activation)
        if spec.word == "pool":
            yield replace(made, pooling=spec.pooling or recipe.pooling)
        elif spec.count and following and following.word == "norm":
            if not spec.activation and not following.activation:
                made, handed_on = replace(made, activation="none"), activation
            yield made
        elif spec.count and recipe.batch_norm and spec.name != OUTPUT:
            yield replace(made, activation="none")
            yield LayerSpec("norm", activation=activation)
        else:
            yield made


def _without_norms(specs: Specs) -> list[LayerSpec]:
    """A norm's activation passes to the layer below it, or else stands alone."""
    kept: list[LayerSpec] = []
    for spec, following in zip(specs, (*specs[1:], None), strict=False):
        if spec.word != "norm":
            normed = following is not None and following.word == "norm"
            kept.append(replace(spec, biased=spec.biased or normed))
        elif kept and kept[-1].activation == "none" and kept[-1].word not in DROPOUTS:
            kept[-1] = replace(kept[-1], activation=spec.activation)
        elif spec.activation != "none":
            kept.append(LayerSpec("activation", activation=spec.activation))
    return kept


def _with_strides(specs: Specs) -> list[LayerSpec]:
    """Under `pooling: stride`. A dropout of nothing is left out too."""
    done: list[LayerSpec] = []
    for spec in specs:
        if spec.pooling == "stride":
            _fold_into_stride(done, spec)
        elif spec.rate or spec.word not in DROPOUTS:
            done.append(spec)
    return done


def _fold_into_stride(below: list[LayerSpec], pool: LayerSpec) -> None:
    """The convolution below takes the pool's stride, and makes as many maps as the pool would."""
    at = max((at for at, spec in enumerate(below) if spec.numbered or spec.branches), default=None)
    if at is None or below[at].word != "conv" or pool.to:
        fault = "has no stride" if pool.to else "has no convolution below it to take its stride"
        raise SettingError(
            f'{pool.name} {fault}; give it a pooling of its own, as in "pool max"',
            *("pooling", "layers"),
        )
    conv = below[at]
    stride = conv.stride[0] * pool.stride[0], conv.stride[1] * pool.stride[1]
    below[at] = replace(conv, stride=stride, count=conv.count * pool.copies)
    if pool.activation != "none":
        last = max(at for at, spec in enumerate(below) if not spec.rate)
        if below[last].activation != "none":
            raise SettingError(
                f"{pool.name} becomes a stride, which leaves its activation straight after "
                f"{conv.name}'s; make one of them none",
                *("pooling", "layers"),
            )
        below[last] = replace(below[last], activation=pool.activation)


def _with_dropout(specs: Specs, rate: float) -> Specs:
    hidden = [at for at, spec in enumerate(specs) if spec.numbered or spec.branches]
    if not rate or not hidden:
        return specs
    takers = (at for at in hidden[1:] if specs[at].word == "full" or specs[at].name == OUTPUT)
    at = next(takers, len(specs))
    return (*specs[:at], LayerSpec("dropout", rate=rate, name="dropout"), *specs[at:])


def _without_skips(spec: LayerSpec) -> LayerSpec:
    return replace(spec, branches=(max(spec.branches, key=_depth),)) if spec.word == "add" else spec


def _depth(specs: Specs) -> tuple[int, int]:
    """The most layers with weights on any path, then the sum of their kernels' areas."""
    depths = [
        max(map(_depth, spec.branches)) if spec.branches else (1, prod(spec.size or ()))
        for spec in specs
        if spec.count or spec.branches
    ]
    return sum(layers for layers, _ in depths), sum(area for _, area in depths)
