"""Recipe: every setting of a run, frozen and validated."""

from collections.abc import Mapping
from typing import Annotated, Any, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from lenet_bench.errors import SettingError, unknown
from lenet_bench.recipes.registry import CHOICES, Choice

Width = Annotated[int, Field(ge=1, le=10_000)]


def _setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Recipe(BaseModel):
    """One flat namespace for study files, `--set`, MLflow params and table columns.

    A run's id leaves out settings that are at their default here, so a default never changes.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    architecture: str = _setting("lenet5", "The layers and their sizes.")
    hidden: tuple[Width, ...] = _setting((300,), "Hidden layer sizes of `mlp`.", max_length=16)
    pooling: str = _setting("subsample", "How each convolution's maps are halved.")
    activation: str = _setting("scaled-tanh", "What follows each layer.")
    dense_activation: str | None = _setting(None, "Overrides `activation` after the last pooling.")
    connections: str = _setting("table", "Which maps feed which.")
    biases: str = _setting("shared", "The biases of convolutions.")
    padding_value: float | None = _setting(
        None, "What padded layers read outside the plane; `background` if unset.", ge=-100, le=100
    )
    batch_norm: bool = _setting(False, "Normalise each convolution and hidden layer by batch.")
    dropout: float = _setting(
        0.0, "Share of inputs dropped at the first full layer above a hidden one.", ge=0, lt=1
    )
    head: str = _setting("rbf", "The output layer.")
    prototypes: str = _setting("bitmap", "The centres of the `rbf` head.")

    targets: str = _setting("plus-minus", "What `mse` aims at, under a linear or squashed head.")
    loss: str = _setting("mse", "The loss of one example; a batch takes the mean.")
    loss_scale: float = _setting(1.0, "Multiplies the loss.", gt=0, le=1e6)
    map_j: float = _setting(1.0, "The rubbish class's penalty j in `map`.", gt=0, le=1e6)

    init: str = _setting("lush", "How weights are drawn.")
    init_sd: float = _setting(0.1, "The deviation of `truncated-normal`.", gt=0, le=100)
    bias_init: str = _setting("zero", "How biases are drawn.")
    output_bias: float = _setting(0.0, "Added to the initial output biases.", ge=-100, le=100)
    subsample_init: float = _setting(0.5, "Initial subsampling coefficient.", ge=-100, le=100)

    optimizer: str = _setting("sgd", "The update rule.")
    lr: float = _setting(0.001, "The learning rate; η under `sdlm`.", gt=0, le=1e12)
    momentum: float = _setting(0.9, "The decay of `momentum`'s velocity.", ge=0, lt=1)
    mu: float = _setting(0.02, "μ of `sdlm`, which caps each step at lr / mu.", gt=0, le=1e6)
    curvature_samples: int = _setting(
        500, "Examples from which `sdlm` estimates curvature before each epoch.", ge=1, le=10**7
    )
    weight_decay: float = _setting(
        0.0, "L2 penalty on every parameter; decoupled under `adamw`.", ge=0, le=1e3
    )
    schedule: str = _setting("constant", "How the rate changes from update to update.")
    final_lr_ratio: float = _setting(
        0.0, "Where `linear` and `cosine` end, as a share of `lr`.", ge=0, le=1
    )
    step_factor: float = _setting(0.3, "What `step` multiplies the rate by.", gt=0, le=1)
    step_epochs: int | None = _setting(
        None, "Epochs between the drops of `step`; a third of the run if unset.", ge=1
    )
    batch_size: int = _setting(1, "Examples an update; 1 is per-sample.", ge=1, le=65_536)
    epochs: int = _setting(20, "Passes over the training images.", ge=1, le=10_000)
    order: str = _setting("shuffled", "The order of the training images.")

    dataset: str = _setting("mnist-5k", "A data set's name, or a path to your own.", min_length=1)
    train_size: int | None = _setting(None, "Training images to use; all if unset.", ge=1)
    validation: float = _setting(0.0, "Share of those held out for validation.", ge=0, lt=1)
    label_noise: float = _setting(
        0.0, "Share of training labels replaced by a wrong one.", ge=0, le=1
    )
    split_seed: int = _setting(
        0, "Draws the subsets and the wrong labels, whatever the run's seed.", ge=0, lt=2**32
    )
    deslant: bool = _setting(False, "Shear each image until its principal axis is upright.")
    crop: bool = _setting(False, "Cut off the data set's blank margin: 28×28 to 20×20 on MNIST.")
    image_size: int | None = _setting(
        None, "Resize to this side; if unset, only to fit the network's input.", ge=4, le=256
    )
    resample: str = _setting("bilinear", "How images are resized.")
    background: float = _setting(0.0, "The input value of a blank pixel.", ge=-1e3, le=1e3)
    ink: float = _setting(1.0, "The input value of a fully inked pixel.", ge=-1e3, le=1e3)
    augment: str = _setting("none", "Distortion of training images, drawn anew each epoch.")
    distortion: float = _setting(1.0, "Multiplies the size of that distortion.", gt=0, le=10)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """Read a value as people type it, and refuse a name that is not registered."""
        name = str(info.field_name)
        kind = cls.model_fields[name].annotation
        if name == "hidden":
            value = value if isinstance(value, list | tuple) else (value,)
        if kind is not bool and any(
            isinstance(item, bool) for item in (value if name == "hidden" else (value,))
        ):
            raise ValueError(f"{name} cannot be true or false")
        if not isinstance(value, str):
            return value
        word = value.strip().lower()
        if word in CHOICES.get(name, ()):
            return word
        if word == "none" and type(None) in get_args(kind):
            return None
        if name in CHOICES and name != "dataset":
            raise ValueError(unknown(name, value, CHOICES[name]))
        return value

    def settings(self) -> dict[str, Any]:
        """Every setting, as plain JSON values."""
        return self.model_dump(mode="json")

    def with_settings(self, settings: Mapping[str, Any]) -> "Recipe":
        """A validated copy with `settings` changed. Raises `SettingError`."""
        for name in settings:
            if name not in Recipe.model_fields:
                raise SettingError(unknown("setting", name, Recipe.model_fields), name)
        try:
            return Recipe.model_validate({**self.__dict__, **settings})
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if problem["type"] == "value_error":
                raise SettingError(str(problem["ctx"]["error"]), name) from None
            reason = problem["msg"].removeprefix("Input ").split(", unable")[0]
            raise SettingError(f"{name} {reason}, not {problem['input']!r}", name) from None

    def plugin_choices(self) -> dict[str, Choice]:
        """The settings whose value comes from a plugin."""
        chosen = {name: values.get(getattr(self, name)) for name, values in CHOICES.items()}
        return {name: c for name, c in chosen.items() if c and c.implementation}
