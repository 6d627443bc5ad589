"""What the settings make of an architecture's layers, before any shape is known."""

from collections.abc import Iterator
from dataclasses import replace

from lenet_bench.errors import SettingError
from lenet_bench.recipes.layer_text import ACTIVATED, LayerSpec
from lenet_bench.recipes.recipe import Recipe


def with_settings(recipe: Recipe, specs: tuple[LayerSpec, ...]) -> list[LayerSpec]:
    """The specs with their final sizes, names, poolings and activations."""
    done: list[LayerSpec] = []
    for spec in _with_norms(recipe, specs):
        if spec.word == "pool" and spec.pooling == "stride":
            _fold_into_stride(done, spec)
        elif spec.rate or spec.word not in ("dropout", "dropout-maps"):
            done.append(spec)
    hidden = [at for at, spec in enumerate(done) if spec.count or spec.size]
    if recipe.dropout and hidden:
        at = next((at for at in hidden[1:] if done[at].word == "full"), len(done))
        done.insert(at, LayerSpec("dropout", rate=recipe.dropout, name="dropout"))
    below = "input"
    names: list[str] = []
    for spec in done:
        below = spec.name if spec.count or spec.size else below
        name = spec.name or f"{below}-{spec.word.removesuffix('-maps')}"
        names.append(f"{name}{len(names)}" if name in names else name)
    return [replace(spec, name=name) for spec, name in zip(done, names, strict=True)]


def _with_norms(recipe: Recipe, specs: tuple[LayerSpec, ...]) -> Iterator[LayerSpec]:
    """Each spec as the settings make it. A bare `norm` goes before the activation below it."""
    setting, handed_on = recipe.activation, "none"
    for spec, following in zip(specs, (*specs[1:], None), strict=False):
        if spec.word == "full":
            setting = recipe.dense_activation or recipe.activation
        own = None if spec.activation == ACTIVATED else spec.activation
        activation = setting if spec.follows_setting(recipe.pooling) else own or handed_on
        handed_on = "none"
        made = replace(resized(recipe, spec), activation=activation)
        if spec.word == "pool":
            yield replace(made, pooling=spec.pooling or recipe.pooling)
        elif spec.count and following and following.word == "norm":
            if not spec.activation and not following.activation:
                made, handed_on = replace(made, activation="none"), activation
            yield made
        elif spec.count and recipe.batch_norm:
            yield replace(made, activation="none")
            yield LayerSpec("norm", activation=activation)
        else:
            yield made


def resized(recipe: Recipe, spec: LayerSpec) -> LayerSpec:
    """With `width` and `kernel`. A convolution that is padded to keep its size stays so."""
    if recipe.width and spec.count:
        spec = replace(spec, count=max(1, int(spec.count * recipe.width + 0.5)))
    if recipe.kernel and spec.word == "conv":
        same = spec.padding and 2 * spec.padding + 1 == spec.size
        spec = replace(
            spec, size=recipe.kernel, padding=recipe.kernel // 2 if same else spec.padding
        )
    return spec


def _fold_into_stride(below: list[LayerSpec], pool: LayerSpec) -> None:
    """The convolution below takes the pool's stride, and makes as many maps as the pool would."""
    at = max((at for at, spec in enumerate(below) if spec.size), default=None)
    if at is None or below[at].word != "conv":
        raise SettingError(
            f"{pool.name} has no convolution below it to take its stride; give it a pooling of "
            'its own, as in "pool max"',
            *("pooling", "layers"),
        )
    conv = below[at]
    below[at] = replace(conv, stride=conv.stride * pool.stride, count=conv.count * pool.copies)
    if pool.activation != "none":
        last = max(at for at, spec in enumerate(below) if not spec.rate)
        if below[last].activation != "none":
            raise SettingError(
                f"{pool.name} becomes a stride, which leaves its activation straight after "
                f"{conv.name}'s; make one of them none",
                *("pooling", "layers"),
            )
        below[last] = replace(below[last], activation=pool.activation)
