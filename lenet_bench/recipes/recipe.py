"""Recipe: every setting of a run, frozen and validated."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from math import isfinite
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from lenet_bench.errors import SettingError, unknown
from lenet_bench.recipes.choices import CHOICES
from lenet_bench.recipes.layer_specs import Specs, as_text, each_layer, flattened
from lenet_bench.recipes.layer_text import FORMS, parse_layers
from lenet_bench.recipes.registry import NO_PLUGINS, Plugin, Registry, plain_name

if TYPE_CHECKING:
    from lenet_bench.inference.readings import Followed

Units = Annotated[int, Field(ge=1, le=10_000)]

# What other tools call our settings, without underscores and hyphens.
_OTHER_NAMES = {
    "lr": "learningrate rate eta stepsize",
    "batch_size": "batch bs minibatch minibatchsize",
    "epochs": "numepochs nepochs maxepochs passes",
    "weight_decay": "wd l2 decay regularization regularisation",
    "optimizer": "opt optim solver",
    "schedule": "lrschedule lrscheduler lrdecay",
    "activation": "act actfn nonlinearity activationfunction",
    "loss": "criterion lossfn lossfunction objective",
    "init": "initializer initialization initialisation weightinit",
    "augment": "augmentation dataaugmentation transform transforms",
    "architecture": "arch model net network",
    "batch_norm": "bn norm batchnormalization batchnormalisation",
    "skips": "skip skipconnections residual residuals shortcut shortcuts",
    "dropout": "dropoutrate droprate",
    "hidden": "hiddensize hiddensizes hiddenunits hiddendim units",
    "kernel": "kernelsize filtersize",
    "width": "channels filters maps widthmult widthmultiplier",
    "warmup": "warmupsteps warmupepochs warmupratio",
    "keep_epoch": "earlystopping earlystop patience bestepoch",
    "image_size": "inputsize imgsize resolution",
    "group_by": "groupby group groups groupcolumn",
    "validation": "valsplit validationsplit valsize",
    "adam_beta1": "beta1 betas b1",
    "adam_beta2": "beta2 b2",
    "adam_epsilon": "eps epsilon",
    "label_smoothing": "smoothing",
}


def _setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Recipe(BaseModel):
    """One flat namespace for study files, `--set`, MLflow params and table columns.

    A run's id leaves out settings that are at their default here, so a default never changes.
    The parameters of plugins, such as `swish.beta`, are the model's extras.
    """

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)
    _registry: Registry = PrivateAttr(default_factory=lambda: NO_PLUGINS)
    _module: "Followed | None" = PrivateAttr(default=None)

    architecture: str = _setting("lenet5", "The layers and their sizes.")
    layers: str | None = _setting(
        None, "The hidden layers in place of `architecture`'s, as in `conv 6 5x5, pool, full 84`."
    )
    width: float | None = _setting(
        None, "Multiplies the maps and units of every hidden layer.", gt=0, le=64
    )
    kernel: int | None = _setting(None, "The side of every convolution's kernel.", ge=1, le=64)
    hidden: tuple[Units, ...] = _setting((300,), "Hidden layer sizes of `mlp`.", max_length=16)
    pooling: str = _setting("subsample", "How each convolution's maps are halved.")
    activation: str = _setting("scaled-tanh", "What follows each layer.")
    dense_activation: str | None = _setting(None, "Overrides `activation` in the full layers.")
    connections: str = _setting("table", "Which maps feed which.")
    biases: str = _setting("shared", "The biases of convolutions.")
    padding_value: float | None = _setting(
        None, "What padded layers read outside the plane; `background` if unset.", ge=-100, le=100
    )
    batch_norm: bool = _setting(False, "Normalise each convolution and hidden layer by batch.")
    norms: bool = _setting(True, "If false, every norm is left out; the layer below gets a bias.")
    dropouts: bool = _setting(True, "If false, every dropout that `layers` lists is left out.")
    skips: bool = _setting(True, "If false, every sum of branches keeps only its deepest one.")
    dropout: float = _setting(
        0.0, "Share of inputs dropped at the first full layer above a hidden one.", ge=0, lt=1
    )
    head: str = _setting("rbf", "The output layer.")
    prototypes: str = _setting("bitmap", "The centres of the `rbf` head.")

    targets: str = _setting("plus-minus", "What `mse` aims at, under a linear or squashed head.")
    loss: str = _setting("mse", "The loss of one example; a batch takes the mean.")
    loss_scale: float = _setting(1.0, "Multiplies the loss.", gt=0, le=1e6)
    label_smoothing: float = _setting(
        0.0, "Share of `cross-entropy`'s target that is spread over all classes.", ge=0, lt=1
    )
    map_j: float = _setting(1.0, "The rubbish class's penalty j in `map`.", gt=0, le=1e6)

    init: str = _setting("lush", "How weights are drawn.")
    module_weights: str = _setting(
        "own", "The initial weights of a module that trains whole. A study sets it if need be."
    )
    init_sd: float = _setting(0.1, "The deviation of `truncated-normal`.", gt=0, le=100)
    bias_init: str = _setting("zero", "How biases are drawn.")
    output_bias: float = _setting(0.0, "Added to the initial output biases.", ge=-100, le=100)
    subsample_init: float = _setting(0.5, "Initial subsampling coefficient.", ge=-100, le=100)

    optimizer: str = _setting("sgd", "The update rule.")
    lr: float = _setting(0.001, "The learning rate; η under `sdlm`.", gt=0, le=1e12)
    momentum: float = _setting(0.9, "The decay of `momentum`'s velocity.", ge=0, lt=1)
    nesterov: bool = _setting(False, "Make `momentum` Nesterov's.")
    adam_beta1: float = _setting(0.9, "The decay of Adam's mean gradient.", ge=0, lt=1)
    adam_beta2: float = _setting(0.999, "The decay of Adam's mean squared gradient.", ge=0, lt=1)
    adam_epsilon: float = _setting(1e-8, "Added to the root in Adam's divisor.", gt=0, le=1e3)
    mu: float = _setting(0.02, "μ of `sdlm`, which caps each step at lr / mu.", gt=0, le=1e6)
    curvature_samples: int = _setting(
        500, "Examples from which `sdlm` estimates curvature before each epoch.", ge=1, le=10**7
    )
    weight_decay: float = _setting(
        0.0, "L2 penalty on every parameter; decoupled under `adamw`.", ge=0, le=1e3
    )
    schedule: str = _setting("constant", "How the rate changes from update to update.")
    warmup: float = _setting(
        0.0, "Share of the updates over which the rate first rises from zero.", ge=0, le=1
    )
    final_lr_ratio: float = _setting(
        0.0, "Where `linear` and `cosine` end, as a share of `lr`.", ge=0, le=1
    )
    step_factor: float = _setting(0.3, "What `step` multiplies the rate by.", gt=0, le=1)
    step_epochs: int | None = _setting(
        None, "Epochs between the drops of `step`; a third of the run if unset.", ge=1
    )
    batch_size: int = _setting(1, "Examples an update; 1 is per-sample.", ge=1, le=65_536)
    epochs: int = _setting(20, "Passes over the training images.", ge=1, le=10_000)
    presentations: int | None = _setting(
        None, "Training images to present in all, in place of `epochs`.", ge=1, le=10**9
    )
    keep_epoch: str = _setting("last", "Which epoch's weights are the result.")
    order: str = _setting("shuffled", "The order of the training images.")

    dataset: str = _setting("mnist-5k", "A data set's name, or a path to your own.", min_length=1)
    by_columns: bool = _setting(
        False, "Read flat images column by column. A study sets it for those in a `.mat` file."
    )
    group_by: str = _setting(
        "none",
        "Which images stay on one side of every split: `auto` (copies and subjects), a column's "
        "name, `folders` or `none`. A study sets `auto` if your data has groups.",
        min_length=1,
    )
    fold: int = _setting(0, "Which fifth is the test part, of data that has none.", ge=0, le=4)
    train_size: int | None = _setting(None, "Training images to use; all if unset.", ge=1)
    validation: float = _setting(0.0, "Share of those held out for validation.", ge=0, lt=1)
    seed_validation: float = _setting(
        0.0, "Share of the rest that each seed holds out for itself. Tuning sets it.", ge=0, lt=1
    )
    label_noise: float = _setting(
        0.0, "Share of training labels replaced by a wrong one.", ge=0, le=1
    )
    split_seed: int = _setting(
        0, "Draws the subsets and the wrong labels, whatever the run's seed.", ge=0, lt=2**32
    )
    deslant: bool = _setting(False, "Shear each image until its principal axis is upright.")
    crop: bool = _setting(False, "Cut off the data set's blank margin: 28×28 to 20×20 on MNIST.")
    image_size: int | None = _setting(
        None,
        "Resize to this side; if unset, only to fit the network's input. A study sets it to "
        "enlarge your own small images.",
        ge=4,
        le=256,
    )
    resample: str = _setting("bilinear", "How images are resized.")
    background: float = _setting(0.0, "The input value of a blank pixel.", ge=-1e3, le=1e3)
    ink: float = _setting(1.0, "The input value of a fully inked pixel.", ge=-1e3, le=1e3)
    augment: str = _setting(
        "none", "Distortion of training images, drawn anew each epoch; or several: `flip + shift`."
    )
    distortion: float = _setting(1.0, "Multiplies the size of that distortion.", gt=0, le=10)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """Read a value as people type it, and refuse a name that is not registered."""
        name = str(info.field_name)
        kind = cls.model_fields[name].annotation
        if name in LISTED:
            value = value if isinstance(value, list | tuple) else (value,)
        if kind is not bool and any(
            isinstance(item, bool) for item in (value if name in LISTED else (value,))
        ):
            raise ValueError(f"{name} cannot be true or false")
        if name == "layers" and not isinstance(value, str | None):
            raise ValueError('layers is one text, as in "conv 6 5x5, pool, full 84"')
        if not isinstance(value, str):
            return value
        registry: Registry = info.context or NO_PLUGINS
        word = plain_name(value).strip().lower()
        if name in CHOICES and word in registry.names(_kind(name)):
            return registry.value(_kind(name), word)
        if word == "none" and type(None) in get_args(kind):
            return None
        if name == "augment" and "+" in word:
            return _distortions(word, registry)
        if name == "group_by":
            return " ".join(value.lower().split())
        if name == "layers":
            return as_text(parse_layers(value, registry))
        if name in CHOICES and name != "dataset":
            raise ValueError(unknown(name, value, registry.names(_kind(name))))
        return value

    @model_validator(mode="before")
    @classmethod
    def _with_parameters(cls, given: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        others = [name for name in given if name not in cls.__pydantic_fields__]
        registry = info.context or NO_PLUGINS
        return given | {name: _parameter_value(name, given[name], registry) for name in others}

    def model_post_init(self, context: Registry | None) -> None:
        self._registry = context or NO_PLUGINS

    @property
    def registry(self) -> Registry:
        """The plugins that its values may name."""
        return self._registry

    @property
    def module(self) -> "Followed | None":
        """The user's module from which it was read, if any."""
        return self._module

    def following(self, module: "Followed | None") -> "Recipe":
        copy = self.model_copy()
        copy._module = module
        return copy

    @property
    def tuned_on(self) -> str:
        """The name of the held-out images that choose among trials.

        A seed's own are its `validation` images, unless it has those besides.
        """
        return "tuning" if self.validation and self.seed_validation else "validation"

    def __getattr__(self, name: str) -> Any:
        """A plugin's parameter that is not set has its default."""
        if "." in name and name in (given := self.registry.parameters() | (self.model_extra or {})):
            return given[name]
        return super().__getattr__(name)  # type: ignore[misc]

    def settings(self) -> dict[str, Any]:
        """Every setting, with those parameters of plugins that are set, as plain JSON values."""
        values = self.model_dump(mode="json")
        return values | {setting: plain_name(values[setting]) for setting in CHOICES}

    def all_settings(self) -> dict[str, Any]:
        """The same with every argument of its module."""
        source = self._module.source if self._module else None
        own = {f"{source.name}.{k}": x for k, x in source.keywords.items()} if source else {}
        return self.settings() | own | self.settings()

    def with_settings(self, settings: Mapping[str, Any]) -> "Recipe":
        """A validated copy with `settings` changed. Raises `SettingError`."""
        try:
            changed = Recipe.model_validate({**dict(self), **settings}, context=self.registry)
        except ValidationError as error:
            problem = error.errors()[0]
            if not problem["loc"]:
                raise problem["ctx"]["error"] from None
            raise _refusal(str(problem["loc"][0]), error) from None
        return self._module.after(changed, settings) if self._module else changed

    def layer_specs(self) -> Specs:
        """The layers that `layers` lists, if it is set."""
        registry = self.registry
        specs = parse_layers(self.layers, registry) if self.layers else ()
        if not registry.plugins:
            return specs
        return each_layer(
            specs,
            lambda spec: replace(
                spec,
                activation=spec.activation and registry.value("activation", spec.activation),
                pooling=spec.pooling and registry.value("pooling", spec.pooling),
            ),
        )

    def choices(self) -> dict[str, tuple[str, str]]:
        """The kind and value of each choice, by its setting.

        One that a layer names for itself comes under its kind and name, as in `activation gelu`.
        """
        chosen = {setting: (_kind(setting), getattr(self, setting)) for setting in CHOICES}
        for spec in flattened(self.layer_specs()):
            own = {"activation": spec.activation, "pooling": spec.pooling}
            chosen |= {f"{kind} {plain_name(value)}": (kind, value) for kind, value in own.items()}
        registry = self.registry
        return {
            place: (kind, value)
            for place, (kind, value) in chosen.items()
            if value in CHOICES[kind] or registry.plugin(kind, value)
        }

    def plugin_choices(self) -> dict[str, Plugin]:
        """Those of `choices` that come from a plugin."""
        registry = self.registry
        choices = self.choices() if registry.plugins else {}
        found = {place: registry.plugin(*choice) for place, choice in choices.items()}
        return {place: plugin for place, plugin in found.items() if plugin}

    def arguments(self, kind: str, value: str) -> dict[str, Any]:
        """The keywords that the settings give to one plugin."""
        plugin = self.registry.plugins[kind, plain_name(value)]
        return self.keywords_of(plugin.module or plain_name(value), plugin.parameters)

    def keywords_of(self, name: str, keywords: Iterable[str]) -> dict[str, Any]:
        given = self.model_extra or {}
        return {k: given[f"{name}.{k}"] for k in keywords if f"{name}.{k}" in given}


LISTED = frozenset(n for n, f in Recipe.model_fields.items() if get_origin(f.annotation) is tuple)
"""The settings of which one value is a list."""


def default_recipe(registry: Registry) -> Recipe:
    return Recipe.model_validate({}, context=registry)


def setting_names(registry: Registry) -> list[str]:
    return [*Recipe.model_fields, *registry.parameters()]


def _kind(setting: str) -> str:
    return setting.removeprefix("dense_")


def _distortions(text: str, registry: Registry) -> str:
    """Built-in ones, in the order in which they are listed and applied."""
    names, known = [name.strip() for name in text.split("+")], list(CHOICES["augment"])[1:]
    for name in names:
        if ("augment", name) in registry.plugins:
            raise ValueError(f'"{name}" is a plugin, and only built-in distortions combine')
        if name not in known:
            raise ValueError(unknown("augment", name, known))
        if names.count(name) > 1:
            raise ValueError(f"augment lists {name} twice; distortion makes it stronger")
    return " + ".join(sorted(names, key=known.index))


def unknown_setting(name: str, registry: Registry) -> str:
    """The message for a name that is no setting, with the one that was probably meant."""
    bare = str(name).lower().replace("_", "").replace("-", "").replace(" ", "")
    for ours, others in _OTHER_NAMES.items():
        if bare in others.split():
            return f'unknown setting "{name}"; did you mean "{ours}"?'
    if str(name).partition(" ")[0] in FORMS:  # YAML has split a value of layers at its commas
        meant = 'did you mean "pooling"? If' if name == "pool" else "if"
        return f'unknown setting "{name}"; {meant} it is part of layers, put that text in quotes'
    plugin = str(name).rpartition(".")[0]
    if own := [other for other in registry.parameters() if other.rpartition(".")[0] == plugin]:
        return f'unknown setting "{name}"; {plugin} has {", ".join(own)}'
    if plugin and not registry.parameters():
        return f'unknown setting "{name}"; no plugin or module here has a keyword with a default'
    return unknown("setting", name, setting_names(registry))


def _parameter_value(name: str, value: Any, registry: Registry) -> Any:
    """A value of the same kind as the keyword's default. A default of `1` admits `0.5`."""
    defaults = registry.parameters()
    if name not in defaults:
        raise SettingError(unknown_setting(name, registry), name)
    default = defaults[name]
    if name in registry.arguments and isinstance(default, tuple | None):
        if isinstance(value, list | tuple):
            if any(isinstance(item, list | tuple | dict) for item in value):
                raise SettingError(f"{name} takes a list of plain values", name)
            return tuple(map(_as_literal, value))
        if default is not None:
            raise SettingError(f"{name} takes a list; in a grid, write [[1, 2], [3, 4]]", name)
        value = _as_literal(value)
    if default is None and (value is None or isinstance(value, bool)):
        return value
    if isinstance(value, bool) and not isinstance(default, bool):
        raise SettingError(f"{name} cannot be true or false", name)
    kinds = {int: [int, float], type(None): [int, float, str]}.get(type(default), [type(default)])
    for kind in kinds:
        try:
            return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False)).validate_python(value)
        except ValidationError as error:
            refusal = _refusal(name, error)
    raise refusal


def _as_literal(value: Any) -> Any:
    """For an argument whose type no default shows. The text "false" would count as true."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        return int(value)
    with suppress(ValueError):
        return float(value) if isfinite(float(value)) else value
    return {"true": True, "false": False, "none": None}.get(value.lower(), value)


def _refusal(name: str, error: ValidationError) -> SettingError:
    problem = error.errors()[0]
    if problem["type"] == "value_error":
        return SettingError(str(problem["ctx"]["error"]), name)
    if problem["type"] == "too_long":
        count, most = len(problem["input"]), problem["ctx"]["max_length"]
        return SettingError(f"{name} lists {count:,} layers; the limit is {most}", name)
    reason = problem["msg"].removeprefix("Input ").split(", unable")[0]
    return SettingError(f"{name} {reason}, not {problem['input']!r}", name)
