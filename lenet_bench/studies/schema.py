"""A JSON Schema of study files, which gives editors completion and help."""

from typing import Any

from lenet_bench.analysis.metrics import METRICS
from lenet_bench.recipes.choices import CHOICES
from lenet_bench.recipes.presets import PRESETS
from lenet_bench.recipes.recipe import LISTED, Recipe
from lenet_bench.studies.keys import ProbeKeys, RangeKeys, SearchKeys, Study
from lenet_bench.studies.study_file import UNTUNABLE
from lenet_bench.studies.values import number_kind

SCHEMA_FILE = "study.schema.json"

Schema = dict[str, Any]


def study_schema() -> Schema:
    """Built-in names are offered, and others allowed, since a plugin may define them."""
    values = _keys(Recipe.model_json_schema())
    for name, choices in CHOICES.items():
        kinds = values[name].pop("anyOf", None) or [{"type": values[name].pop("type")}]
        values[name]["anyOf"] = [{"enum": list(choices)}, *kinds]
    for name in LISTED:
        values[name] = _one_or_more(values[name].pop("items")) | _help(values[name])
    values["base"] = {
        "description": Study.model_fields["base"].description,
        "anyOf": [{"enum": list(PRESETS)}, {"type": "string"}],
    }
    one = {name: _ref(name) for name in values}
    several = {name: _one_or_more(one[name]) | _help(values[name]) for name in values}

    ends = {end: {"type": "number"} for end in ("low", "high")}
    span = _mapping(_keys(RangeKeys.model_json_schema(), ends)) | {"required": list(ends)}
    space = {
        name: {"anyOf": [*listed["anyOf"], _ref("range")]} if number_kind(name) else listed
        for name, listed in several.items()
        if name not in UNTUNABLE
    }
    search = _keys(
        SearchKeys.model_json_schema(), {"space": _ref("space"), "spaces": _named(_ref("space"))}
    )
    labelled = _named({"anyOf": [_ref("settings"), {"type": "null"}]})
    seeds = {"type": "array", "items": {"type": "integer", "minimum": 0}, "uniqueItems": True}
    shapes = {
        "plugins": _one_or_more({"type": "string"}),
        "base": _ref("base"),
        "set": _settings({name: value for name, value in one.items() if name != "base"}),
        "grid": _ref("axes"),
        "ablate": _ref("axes"),
        **dict.fromkeys(("variants", "ladder", "attribute"), labelled),
        "exclude": _one_or_more(_ref("axes")),
        "metric": {"anyOf": [{"enum": list(METRICS)}, {"type": "string"}]},
        "search": _mapping(search)
        | {"anyOf": [{"required": [key]} for key in ("space", "spaces")]},
        "probes": _named(_mapping(_keys(ProbeKeys.model_json_schema()))),
        "seeds": {"anyOf": [{"type": "integer", "minimum": 1}, seeds, {"const": "auto"}]},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "lenet-bench study",
        **_mapping(_keys(Study.model_json_schema(), shapes)),
        "if": {"required": ["plugins"]},
        "else": {"properties": {"metric": {"enum": list(METRICS)}}},
        "definitions": {
            **values,
            "settings": _settings(one),
            "axes": _settings(several),
            "space": _settings(space),
            "range": span,
        },
    }


def _keys(model: Schema, shapes: Schema | None = None) -> Schema:
    """A model's properties, with `shapes` in place of those that it reads for itself."""
    keys = {
        name: {word: value for word, value in key.items() if word != "title"}
        for name, key in model["properties"].items()
    }
    return keys | {name: _help(keys[name]) | shape for name, shape in (shapes or {}).items()}


def _help(schema: Schema) -> Schema:
    return {"description": schema["description"]}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _mapping(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _settings(properties: Schema) -> Schema:
    """A name with a dot is a plugin's parameter."""
    return _mapping(properties) | {"patternProperties": {r"\.": {}}}


def _named(item: Schema) -> Schema:
    return {"type": "object", "additionalProperties": item}


def _one_or_more(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}
