"""A JSON Schema of study files, which gives editors completion and help."""

from typing import Any

from lenet_bench.analysis.metrics import METRICS
from lenet_bench.recipes.presets import PRESETS
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.recipes.registry import CHOICES
from lenet_bench.studies.study_file import UNTUNABLE, RangeKeys, SearchKeys, Study
from lenet_bench.studies.values import REAL, WHOLE

SCHEMA_FILE = "study.schema.json"

Schema = dict[str, Any]


def study_schema() -> Schema:
    """Built-in names are offered, and others allowed, since a plugin may define them."""
    values = _keys(Recipe.model_json_schema())
    for name, choices in CHOICES.items():
        kinds = values[name].pop("anyOf", None) or [{"type": values[name].pop("type")}]
        values[name]["anyOf"] = [{"enum": list(choices)}, *kinds]
    values["hidden"] = _one_or_more(values["hidden"].pop("items")) | _help(values["hidden"])
    values["base"] = {
        "description": Study.model_fields["base"].description,
        "anyOf": [{"enum": list(PRESETS)}, {"type": "string"}],
    }
    one = {name: _ref(name) for name in values}
    several = {name: _one_or_more(one[name]) | _help(values[name]) for name in values}

    ends = {end: {"type": "number"} for end in ("low", "high")}
    span = _mapping(_keys(RangeKeys.model_json_schema(), ends)) | {"required": list(ends)}
    space = {
        name: {"anyOf": [*listed["anyOf"], _ref("range")]} if name in REAL | WHOLE else listed
        for name, listed in several.items()
        if name not in UNTUNABLE
    }
    search = _keys(SearchKeys.model_json_schema(), {"space": _mapping(space)})
    labelled = {"additionalProperties": {"anyOf": [_ref("settings"), {"type": "null"}]}}
    seeds = {"type": "array", "items": {"type": "integer", "minimum": 0}, "uniqueItems": True}
    shapes = {
        "plugins": _one_or_more({"type": "string"}),
        "base": _ref("base"),
        "set": _mapping({name: value for name, value in one.items() if name != "base"}),
        "grid": _ref("axes"),
        "ablate": _ref("axes"),
        **dict.fromkeys(("variants", "ladder", "attribute"), {"type": "object"} | labelled),
        "exclude": _one_or_more(_ref("axes")),
        "metric": {"anyOf": [{"enum": list(METRICS)}, {"type": "string"}]},
        "search": _mapping(search) | {"required": ["space"]},
        "seeds": {"anyOf": [{"type": "integer", "minimum": 1}, seeds]},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "lenet-bench study",
        **_mapping(_keys(Study.model_json_schema(), shapes)),
        "if": {"required": ["plugins"]},
        "else": {"properties": {"metric": {"enum": list(METRICS)}}},
        "definitions": {
            **values,
            "settings": _mapping(one),
            "axes": _mapping(several),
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


def _one_or_more(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}
