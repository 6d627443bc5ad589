"""The keys of a study file, each checked and brought into one form."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lenet_bench.analysis.metrics import metric_named, metric_names
from lenet_bench.errors import InputError, unknown
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.recipes.registry import CHOICES
from lenet_bench.studies.document import Document, Place
from lenet_bench.studies.plan import Design, Pruner, Range, SamplerName, Search
from lenet_bench.studies.values import (
    REAL,
    WHOLE,
    check_name,
    read_number,
    read_numbers,
    read_value,
    show,
)

MAX_RUNS = 100_000
MAX_LABEL = 200
DESIGNS: tuple[Design, ...] = ("variants", "ablate", "ladder", "attribute")
UNTUNABLE = {
    "base": "list the presets in grid: instead",
    **dict.fromkeys(
        ("dataset", "train_size", "validation", "split_seed"),
        "it decides what trials are scored on",
    ),
}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")

Settings = dict[str, Any]
Model = TypeVar("Model", bound=BaseModel)


def _listed(value: Any) -> list[Any]:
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
Labelled = dict[str, Annotated[Settings, BeforeValidator(lambda value: value or {})]]


class _Keys(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class RangeKeys(_Keys):
    low: Any = Field(description="The smallest value to try.")
    high: Any = Field(description="The largest value to try.")
    log: bool = Field(False, description="Spread the trials evenly over orders of magnitude.")


class SearchKeys(_Keys):
    space: Settings = Field(description="Each setting to tune, with its range or its values.")
    trials: Count = Field(20, description="Trials for each variant.")
    sampler: Annotated[SamplerName, _word("sampler", SamplerName)] = Field(
        "tpe", description="How the next point is chosen."
    )
    pruner: Annotated[Pruner, _word("pruner", Pruner)] = Field(
        "median", description="What stops a poor trial early."
    )
    batch: Count = Field(4, description="Trials of one variant that are chosen together.")


class Study(_Keys):
    name: str | None = Field(None, description="Names the report; the file's stem by default.")
    question: str = Field("", max_length=1000, description="The report opens with it.")
    plugins: Annotated[list[str], BeforeValidator(_listed)] = Field(
        [], description="Python files to load, relative to the study file."
    )
    base: str = Field("lenet5-modern", description="The preset that every variant starts from.")
    set: Settings = Field({}, description="Settings for every variant.")
    grid: Settings = Field({}, description="Every combination of these values.")
    variants: Labelled = Field({}, description="Labelled variants, each with its own settings.")
    ablate: Settings = Field({}, description="The base, then one change at a time.")
    ladder: Labelled = Field({}, description="The base, then these changes piled up in order.")
    attribute: Labelled = Field({}, description="Every subset of these changes, with shares.")
    exclude: Annotated[list[Settings], BeforeValidator(_listed)] = Field(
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
    search: Any = Field(None, description="Tunes each variant on validation data.")
    seeds: Any = Field(10, description="How many seeds, counted from 0, or a list of them.")

    @property
    def design(self) -> Design:
        return next((design for design in DESIGNS if getattr(self, design)), "base")

    def plain(self) -> dict[str, Any]:
        """The keys that were given, as data that reads back as this study."""
        return self.model_dump(mode="json", exclude_unset=True)


class _SeedCount(_Keys):
    seeds: Count


class _SeedList(_Keys):
    seeds: list[Seed]


def read_keys(document: Document) -> Study:
    """The study's outline. Its settings wait for `read_settings`, as plugins add to them."""
    if not isinstance(document.data, dict) or not document.data:
        raise document.error(
            (), "a study is a mapping of keys such as base:, set: and grid:; try `lenet-bench new`"
        )
    study = _validated(Study, document.data, document, ())
    given = [key for key in document.data if key in DESIGNS]
    if len(given) > 1:
        raise document.error(
            (given[1],), f"{given[0]} and {given[1]} cannot be combined; only grid crosses a design"
        )
    for key in ("grid", *given):
        if key in document.data and not document.data[key]:
            raise document.error((key,), f"{key} is empty; fill it in or remove it")
    return study


def read_settings(study: Study, document: Document) -> Study:
    """The study with every setting and value checked, and in the form that a recipe holds."""
    if "base" in study.set:
        raise document.error(("set", "base"), "base is a key of the study; move it out of set:")
    with document.at("base"):
        read: dict[str, Any] = {"base": read_value("base", study.base)}
    read["seeds"] = _seeds(study.seeds, document)
    if "metric" in study.model_fields_set or study.target is not None:
        read["metric"] = _metric(study, document)
    if study.set:
        read["set"] = read_mapping(study.set, document, ("set",))
    for key in ("grid", "ablate"):
        if axes := getattr(study, key):
            read[key] = _axes(axes, document, (key,))
    for key in ("variants", "ladder", "attribute"):
        if labelled := getattr(study, key):
            read[key] = _labelled(labelled, document, key)
    if study.exclude:
        read["exclude"] = [_rule(r, document, ("exclude", i)) for i, r in enumerate(study.exclude)]
    if "search" in study.model_fields_set:
        read["search"] = _search(
            _validated(SearchKeys, study.search, document, ("search",)), document
        )
    return study.model_copy(update=read)


def read_mapping(settings: Settings, document: Document, place: Place) -> Settings:
    read = {}
    for name, value in settings.items():
        with document.at(*place, name):
            read[name] = read_value(name, value)
    return read


def parse_overrides(assignments: Sequence[str]) -> Settings:
    """The settings of `--set KEY=VALUE` options. A value is spelled as in a study file."""
    overrides: Settings = {}
    for assignment in assignments:
        name, _, text = (part.strip() for part in assignment.partition("="))
        if not name or not text:
            raise InputError(f'--set takes KEY=VALUE, as in epochs=5, not "{assignment}"')
        if name in overrides:
            raise InputError(f"--set {name} is given twice")
        value = text
        if text[0] in "[\"'" or text in ("null", "~"):
            value = Document.parse(text.encode(errors="replace"), f"--set {name}").data
        with Document().at("--set", name):
            overrides[name] = read_numbers(name, value)
    return overrides


def _validated(model: type[Model], data: Any, document: Document, place: Place) -> Model:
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


def _metric(study: Study, document: Document) -> str:
    name = study.metric.lower()
    if name not in metric_names():
        raise document.error(("metric",), unknown("metric", study.metric, metric_names()))
    if metric_named(name).needs_target and study.target is None:
        raise document.error(("metric",), f"{name} needs target:, a validation error in percent")
    if not metric_named(name).needs_target and study.target is not None:
        waiting = " or ".join(other for other in metric_names() if metric_named(other).needs_target)
        raise document.error(("target",), f"target needs metric: {waiting}")
    return name


def _seeds(value: Any, document: Document) -> int | tuple[int, ...]:
    if not isinstance(value, list):
        return _validated(_SeedCount, {"seeds": value}, document, ()).seeds
    seeds = _validated(_SeedList, {"seeds": value}, document, ()).seeds
    return _distinct("seeds", seeds, document, ("seeds",))


def _distinct(name: str, values: list[Any], document: Document, place: Place) -> tuple[Any, ...]:
    if not values:
        raise document.error(place, f"{name} has no values")
    seen = set()
    for i, value in enumerate(values):
        if value in seen:
            raise document.error((*place, i), f"{name} lists {show(value)} twice")
        seen.add(value)
    return tuple(values)


def _axes(axes: Settings, document: Document, place: Place) -> dict[str, tuple[Any, ...]]:
    read = {}
    for name, given in axes.items():
        with document.at(*place, name):
            check_name(name)
            if isinstance(given, dict):
                raise InputError(f"{name} takes a list of values here; a range belongs in search:")
            if isinstance(given, str) and "," in given and name in CHOICES and name != "dataset":
                raise InputError(f"put several values in brackets: [{given}]")
        values = []
        for i, value in enumerate(_listed(given)):
            with document.at(*place, name, i):
                values.append(read_value(name, value))
        read[name] = _distinct(name, values, document, (*place, name))
    return read


def _labelled(labelled: dict[str, Settings], document: Document, key: str) -> dict[str, Settings]:
    for label, settings in labelled.items():
        if not label.strip() or len(label) > MAX_LABEL or _CONTROL.search(label):
            raise document.error(
                (key, label), f"a label is one line of 1 to {MAX_LABEL} characters"
            )
        if not settings and key != "variants":
            raise document.error((key, label), f'"{label}" changes nothing; give it settings')
    return {label: read_mapping(s, document, (key, label)) for label, s in labelled.items()}


def _rule(rule: Settings, document: Document, place: Place) -> dict[str, tuple[Any, ...]]:
    if not rule:
        raise document.error(place, "an empty entry in exclude would match every variant")
    return _axes(rule, document, place)


def _search(keys: SearchKeys, document: Document) -> Search:
    if not keys.space:
        raise document.error(("search", "space"), "space names no setting to tune")
    space: dict[str, Range | tuple[Any, ...]] = {}
    for name, values in keys.space.items():
        place = ("search", "space", name)
        with document.at(*place):
            check_name(name)
            if name in UNTUNABLE:
                raise InputError(f"{name} cannot be tuned: {UNTUNABLE[name]}")
        if isinstance(values, dict):
            space[name] = _range(name, values, document, place)
        else:
            space |= _axes({name: values}, document, place[:-1])
    return Search(space, keys.trials, keys.sampler, keys.pruner, keys.batch)


def _range(name: str, given: Settings, document: Document, place: Place) -> Range:
    if name not in REAL | WHOLE:
        raise document.error(place, f"{name} has no range; list its values, as in [a, b]")
    keys = _validated(RangeKeys, given, document, place)
    ends = []
    for end in ("low", "high"):
        with document.at(*place, end):
            ends.append(read_value(name, getattr(keys, end)))
    low, high = ends
    if low is None or high is None or low >= high:
        raise document.error(place, f"{name} needs a low that is below its high")
    if keys.log and low <= 0:
        raise document.error(place, f"log: true needs a low above 0, not {show(low)}")
    return Range(low, high, keys.log)
