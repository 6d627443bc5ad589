"""Which of a recipe's settings have an effect. Only those identify a run."""

from functools import lru_cache, partial
from inspect import signature
from typing import Any

from lenet_bench.networks.architectures import architecture_of
from lenet_bench.networks.layers import OUTPUT
from lenet_bench.networks.specs import resized, written_out
from lenet_bench.recipes.layer_specs import Specs, flattened
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.recipes.registry import plain_name

_DEFAULTS = Recipe().settings()
OF_LAYERS = (
    "layers width kernel hidden pooling activation dense_activation connections biases "
    "padding_value batch_norm norms dropout head prototypes output_bias subsample_init"
)
"""The settings that cannot reach into a module that trains whole."""


def inert_settings(recipe: Recipe) -> dict[str, str]:
    """The settings that cannot change this recipe's result, each with the reason."""
    written = architecture_of(recipe).layers
    specs, unnormalised = _outline(written)
    plugins = recipe.plugin_choices()
    own_module = "architecture" in plugins
    name = "this network" if recipe.layers and not own_module else recipe.architecture
    rbf = recipe.head == "rbf" and not own_module
    squashed = recipe.head == "squashed" and not own_module
    drawn_by = plugins.get("init")
    words = [spec.word for spec in specs]
    convs = [spec for spec in specs if spec.word == "conv"]
    poolings = [spec.pooling for spec in specs if spec.word == "pool"]
    has_hidden = any(spec.numbered or spec.branches for spec in specs)
    follows = [spec.dense for spec in specs if spec.follows_setting(recipe.pooling)]
    activates_maps, activates_dense = False in follows, True in follows or squashed
    changed = flattened(resized(recipe, written)) if recipe.width or recipe.kernel else specs
    sizes = list(zip(specs, changed, strict=True))
    rules: list[tuple[str, bool, str]] = [
        (
            "architecture",
            bool(recipe.layers and recipe.image_size and not own_module),
            "layers and image_size take its place",
        ),
        ("hidden", name != "mlp", "only mlp takes its sizes from it"),
        ("width", all(a.count == b.count for a, b in sizes), "it changes no layer's size"),
        ("kernel", all(a.size == b.size for a, b in sizes), "it changes no kernel"),
        ("pooling", None not in poolings, "every pool names its own"),
        ("pooling", not poolings, f"{name} has no maps to pool"),
        ("connections", not any(s.table for s in specs), f"{name} has no connection table"),
        (
            "biases",
            not any(s.shared and (s.biased or not recipe.norms) for s in convs),
            f"{name} has no convolution with biases",
        ),
        ("padding_value", not any(any(s.padding) for s in convs), f"{name} pads no layer"),
        ("padding_value", recipe.padding_value == recipe.background, "it equals background"),
        ("skips", "add" not in words and not own_module, f"{name} adds no branches"),
        (
            "norms",
            "norm" not in words and not (recipe.batch_norm and unnormalised),
            f"{name} has no norm",
        ),
        ("batch_norm", not unnormalised, "every layer has a norm; norms: false leaves them out"),
        ("batch_norm dropout", not has_hidden, f"{name} has no hidden layer"),
        (
            "activation",
            not activates_maps and not (activates_dense and recipe.dense_activation is None),
            "no layer uses it",
        ),
        ("dense_activation", not activates_dense, "no layer uses it"),
        (
            "dense_activation",
            activates_maps and recipe.dense_activation == recipe.activation,
            "it equals activation",
        ),
        (
            "subsample_init",
            "subsample" not in (own or recipe.pooling for own in poolings),
            "nothing subsamples",
        ),
        (OF_LAYERS, own_module, f"{name} is your own module"),
        (
            "init init_sd bias_init",
            own_module and recipe.module_weights != "init",
            f"{name} draws its own weights",
        ),
        ("module_weights", not own_module, "no module trains whole"),
        ("bias_init", bool(drawn_by and drawn_by.module), "the module draws its own biases"),
        ("prototypes", not rbf, "only the rbf head has prototypes"),
        ("targets", rbf, "the rbf head aims at its prototypes"),
        ("targets", recipe.loss != "mse", "only mse has targets"),
        ("output_bias", rbf, "the rbf head has no biases"),
        ("map_j", recipe.loss != "map", "only the map loss uses it"),
        ("label_smoothing", recipe.loss != "cross-entropy", "only cross-entropy uses it"),
        ("init_sd", recipe.init != "truncated-normal", "only truncated-normal uses it"),
        ("bias_init", recipe.init == "torch", "init: torch draws the biases too"),
        ("momentum nesterov", recipe.optimizer != "momentum", "only optimizer: momentum uses it"),
        (
            "adam_beta1 adam_beta2 adam_epsilon",
            recipe.optimizer not in ("adam", "adamw"),
            "only adam and adamw use it",
        ),
        ("mu curvature_samples", recipe.optimizer != "sdlm", "only sdlm uses it"),
        (
            "final_lr_ratio",
            recipe.schedule not in ("linear", "cosine"),
            "only the linear and cosine schedules use it",
        ),
        ("step_factor step_epochs", recipe.schedule != "step", "only schedule: step uses it"),
        ("epochs", recipe.presentations is not None, "presentations takes its place"),
        ("distortion", "augment" in plugins, "a plugin sets its own strength"),
        ("distortion", recipe.augment == "flip", "a flip has no size"),
        ("distortion", recipe.augment == "none", "there is no augmentation"),
        (
            "split_seed",
            recipe.train_size is None and not recipe.validation and not recipe.label_noise,
            "no subset is drawn",
        ),
    ]
    inert = {setting: why for names, holds, why in rules if holds for setting in names.split()}
    if parameters := recipe.registry.parameters():
        used = {plain_name(x) for place, (_, x) in recipe.choices().items() if place not in inert}
        used |= {plugin.module for place, plugin in plugins.items() if place not in inert}
        used |= {recipe.module.source.name} if recipe.module else set()
        owners = {setting: setting.rpartition(".")[0] for setting in parameters}
        inert |= {s: f"{owner} is not used" for s, owner in owners.items() if owner not in used}
    return inert


@lru_cache(maxsize=1024)
def _outline(written: Specs) -> tuple[Specs, bool]:
    """All the layers, and whether `batch_norm` would add a norm to any."""
    specs = tuple(flattened(written_out(written)))
    sequences = [written, *(branch for spec in specs for branch in spec.branches)]
    return specs, any(
        spec.count and spec.name != OUTPUT and [s.word for s in own[at + 1 : at + 2]] != ["norm"]
        for own in sequences
        for at, spec in enumerate(own)
    )


def effective_settings(recipe: Recipe) -> dict[str, Any]:
    """The canonical form of a recipe: what has an effect and is not at its default."""
    inert = inert_settings(recipe)
    defaults = _DEFAULTS | recipe.registry.parameters()
    # The layers show what a module's arguments did. These count only where its own code runs too.
    shown = set(recipe.registry.arguments)
    for plugin in (p for place, p in recipe.plugin_choices().items() if place not in inert):
        own = {f"{plugin.module}.{keyword}": x for keyword, x in plugin.parameters.items()}
        defaults, shown = defaults | own, shown - own.keys()
    settings = {
        name: value
        for name, value in recipe.settings().items()
        if name not in inert and name not in shown and value != defaults[name]
    }
    # Release 1 left such an optimizer its own decay and added ours, so its records must not serve.
    decay = own_decay(recipe)
    if decay is not None and (decay or recipe.weight_decay):
        settings["weight_decay"] = {"optimizer": recipe.weight_decay}
    return settings


def own_decay(recipe: Recipe) -> Any:
    """The default of a plugin optimizer's `weight_decay`, or None if it leaves decay to us.

    One that `functools.partial` has fixed is the plugin's own business.
    """
    plugin = recipe.registry.plugin("optimizer", recipe.optimizer)
    if plugin is None:
        return None
    make = plugin.implementation
    taken = signature(make).parameters.get("weight_decay")
    if not taken or (isinstance(make, partial) and "weight_decay" in make.keywords):
        return None
    return 0 if taken.default is taken.empty else taken.default or 0
