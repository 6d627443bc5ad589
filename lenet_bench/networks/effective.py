"""Which of a recipe's settings have an effect. Only those identify a run."""

from typing import Any

from lenet_bench.networks.build import architecture_of
from lenet_bench.recipes.recipe import Recipe

_DEFAULTS = Recipe().settings()


def inert_settings(recipe: Recipe) -> dict[str, str]:
    """The settings that cannot change this recipe's result, each with the reason."""
    net = architecture_of(recipe)
    name = recipe.architecture
    own_module = "architecture" in recipe.plugin_choices()
    rbf = recipe.head == "rbf" and not own_module
    squashed = recipe.head == "squashed" and not own_module
    has_hidden = bool(net.stages or net.hidden)
    has_table = any(s.table for s in net.stages) or any(h.table for h in net.hidden)
    activates_dense = bool(net.hidden) or squashed
    rules: list[tuple[str, bool, str]] = [
        ("head init init_sd bias_init output_bias", own_module, f"{name} is your own module"),
        ("hidden", name != "mlp", "only mlp takes its sizes from it"),
        ("pooling", not net.stages, f"{name} has no maps to pool"),
        ("connections", not has_table, f"{name} has no connection table"),
        ("biases", not any(s.shared for s in net.stages), f"{name} has no convolution"),
        ("padding_value", not any(s.padding for s in net.stages), f"{name} pads no layer"),
        ("padding_value", recipe.padding_value == recipe.background, "it equals background"),
        ("batch_norm dropout", not has_hidden, f"{name} has no hidden layer"),
        (
            "activation",
            not net.stages and not (activates_dense and recipe.dense_activation is None),
            "no layer uses it",
        ),
        ("dense_activation", not activates_dense, "no layer uses it"),
        (
            "dense_activation",
            bool(net.stages) and recipe.dense_activation == recipe.activation,
            "it equals activation",
        ),
        ("subsample_init", not net.stages or recipe.pooling != "subsample", "nothing subsamples"),
        ("prototypes", not rbf, "only the rbf head has prototypes"),
        ("targets", rbf, "the rbf head aims at its prototypes"),
        ("targets", recipe.loss != "mse", "only mse has targets"),
        ("output_bias", rbf, "the rbf head has no biases"),
        ("map_j", recipe.loss != "map", "only the map loss uses it"),
        ("init_sd", recipe.init != "truncated-normal", "only truncated-normal uses it"),
        ("bias_init", recipe.init == "torch", "init: torch draws the biases too"),
        ("momentum", recipe.optimizer != "momentum", "only optimizer: momentum uses it"),
        ("mu curvature_samples", recipe.optimizer != "sdlm", "only sdlm uses it"),
        (
            "final_lr_ratio",
            recipe.schedule not in ("linear", "cosine"),
            "only the linear and cosine schedules use it",
        ),
        ("step_factor step_epochs", recipe.schedule != "step", "only schedule: step uses it"),
        ("distortion", recipe.augment == "none", "there is no augmentation"),
        (
            "split_seed",
            recipe.train_size is None and not recipe.validation and not recipe.label_noise,
            "no subset is drawn",
        ),
    ]
    return {setting: why for names, inert, why in rules if inert for setting in names.split()}


def effective_settings(recipe: Recipe) -> dict[str, Any]:
    """The canonical form of a recipe: what has an effect and is not at its default."""
    inert = inert_settings(recipe)
    return {
        name: value
        for name, value in recipe.settings().items()
        if name not in inert and value != _DEFAULTS[name]
    }
