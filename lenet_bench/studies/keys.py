"""The keys of a study file, and the message for a wrong one."""

import re
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lenet_bench.errors import unknown
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.studies.document import Document, Place
from lenet_bench.studies.plan import Design, Pruner, SamplerName, TestImages
from lenet_bench.studies.values import read_number

MAX_RUNS = 100_000
DESIGNS: tuple[Design, ...] = ("variants", "ablate", "ladder", "attribute")

Settings = dict[str, Any]
Model = TypeVar("Model", bound=BaseModel)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _word(what: str, choices: Any) -> BeforeValidator:
    def read(value: Any) -> str:
        if str(value).lower() not in get_args(choices):
            raise ValueError(unknown(what, value, get_args(choices)))
        return value.lower()

    return BeforeValidator(read)


def _whole(value: Any) -> Any:
    return read_number(value, whole=True)


def _percent(value: Any) -> Any:
    return read_number(value.removesuffix("%").strip() if isinstance(value, str) else value)


Count = Annotated[int, Field(ge=1, le=MAX_RUNS), BeforeValidator(_whole)]
Seed = Annotated[int, Field(ge=0, lt=2**32), BeforeValidator(_whole)]
Real = Annotated[float, BeforeValidator(read_number)]
Labelled = dict[str, Annotated[Settings, BeforeValidator(lambda value: value or {})]]


class Keys(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class RangeKeys(Keys):
    low: Any = Field(description="The smallest value to try.")
    high: Any = Field(description="The largest value to try.")
    log: bool = Field(False, description="Spread the trials evenly over orders of magnitude.")


class SearchKeys(Keys):
    space: Settings = Field({}, description="Each setting to tune, with its range or its values.")
    spaces: Labelled = Field({}, description="Ranges of a variant's own, by label, over space.")
    trials: Count = Field(20, description="Trials in each search.")
    sampler: Annotated[SamplerName, _word("sampler", SamplerName)] = Field(
        "tpe", description="How the next point is chosen."
    )
    pruner: Annotated[Pruner, _word("pruner", Pruner)] = Field(
        "median", description="What stops a poor trial early."
    )
    batch: Count = Field(4, description="Trials of one variant that are chosen together.")
    seed: Seed = Field(0, description="Moves the points that are tried.")
    runoff: Seed = Field(0, description="Further seeds that decide among trials within noise.")
    once: bool | None = Field(
        None, description="One search for each variant, in place of one for each of its seeds."
    )


class ProbeKeys(Keys):
    shift: Real = Field(0, ge=0, le=256, description="Pixels, in a direction fixed for each image.")
    rotate: Real = Field(0, ge=0, le=180, description="Degrees, either way.")
    scale: Real = Field(
        1, ge=0.1, le=10, description="Multiplies the size of each image's content."
    )
    noise: Real = Field(0, ge=0, le=1, description="The share of pixels that are flipped.")
    dataset: str | None = Field(None, description="Another data set with the same classes.")


class Study(Keys):
    name: str | None = Field(None, description="Names the report; the file's stem by default.")
    question: str = Field("", max_length=1000, description="The report opens with it.")
    plugins: Annotated[list[str], BeforeValidator(listed)] = Field(
        [], description="Python files to load, relative to the study file."
    )
    base: str = Field(
        "lenet5-modern",
        description="The preset that every variant starts from, or your module: my_net.py:Net.",
    )
    set: Settings = Field({}, description="Settings for every variant.")
    grid: Settings = Field({}, description="Every combination of these values.")
    variants: Labelled = Field({}, description="Labelled variants, each with its own settings.")
    ablate: Settings = Field({}, description="The base, then one change at a time.")
    ladder: Labelled = Field({}, description="The base, then these changes piled up in order.")
    attribute: Labelled = Field({}, description="Every subset of these changes, with shares.")
    exclude: Annotated[list[Settings], BeforeValidator(listed)] = Field(
        [], description="Leave out the variants that match one of these."
    )
    baseline: str | None = Field(None, description="The label that the others are compared with.")
    metric: str = Field("test_error", description="What is compared.")
    target: Annotated[float | None, Field(ge=0, lt=100), BeforeValidator(_percent)] = Field(
        None, description="The validation error, in percent, that samples_to_target waits for."
    )
    margin: Annotated[float | None, Field(ge=0), BeforeValidator(_percent)] = Field(
        None, description="The difference below which two variants count as equivalent."
    )
    tune: bool | None = Field(
        None, description="Each seed finds its own rate; so it does if a comparison sets no lr."
    )
    search: Any = Field(None, description="Tunes these settings on validation data.")
    seeds: Any = Field(10, description="How many seeds, counted from 0, a list of them, or auto.")
    max_seeds: Count = Field(160, description="Where seeds: auto stops at the latest.")
    test_images: Annotated[TestImages, _word("test_images", TestImages)] = Field(
        "official",
        description="The official test set, or all images that a net has not trained on.",
    )
    probes: dict[str, Any] = Field({}, description="Altered test images, each set under a name.")

    @property
    def design(self) -> Design:
        return next((design for design in DESIGNS if getattr(self, design)), "base")

    def plain(self) -> dict[str, Any]:
        """The keys that were given, as data that reads back as this study."""
        keys = self.model_dump(mode="json", exclude_unset=True)
        if self.search:
            search = keys["search"]
            keys["search"] = {name: x for name, x in search.items() if x or x is False}
        return keys


def validated(model: type[Model], data: Any, document: Document, place: Place) -> Model:
    if isinstance(data, dict):
        for key, value in data.items():
            if key not in model.model_fields:
                raise document.error((*place, key), _unknown_key(key, model))
            if value is None:
                raise document.error((*place, key), f"{key} has no value; give one or remove it")
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
    place = (*place, *problem["loc"])
    key = next(key for key in reversed(place) if isinstance(key, str))
    match problem["type"]:
        case "value_error":
            message = str(problem["ctx"]["error"])
        case "missing":
            message = f"{place[-2]} needs {key}:"
        case "dict_type" | "model_type":
            message = f'{key} should hold "name: value" pairs, not {_quoted(problem["input"])}'
        case _:
            reason = re.sub(r"^(Input|String) ", "", problem["msg"]).split(", unable")[0]
            message = f"{key} {reason}, not {_quoted(problem['input'])}"
    raise document.error(place, message)


def _quoted(value: Any) -> str:
    return "a list" if isinstance(value, list) else f"{value!r:.60}"


def _unknown_key(key: str, model: type[BaseModel]) -> str:
    if model is Study and key in Recipe.model_fields:
        return f"{key} is a setting; indent it under set: or grid:"
    return unknown("key", key, model.model_fields)
