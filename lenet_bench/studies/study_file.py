"""A study's keys and settings, each checked and brought into one form."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lenet_bench.analysis.metrics import metrics_of
from lenet_bench.errors import InputError, unknown
from lenet_bench.recipes.choices import CHOICES
from lenet_bench.studies.document import Document, Place
from lenet_bench.studies.keys import (
    DESIGNS,
    Count,
    Keys,
    ProbeKeys,
    RangeKeys,
    SearchKeys,
    Seed,
    Settings,
    Study,
    listed,
    validated,
)
from lenet_bench.studies.plan import REPEATING, Range, Search, Space
from lenet_bench.studies.values import check_name, number_kind, read_numbers, read_value, show

MAX_LABEL = 200
MAX_PROBES = 64
UNTUNABLE = {
    "base": "list the presets in grid: instead",
    **dict.fromkeys(
        (*REPEATING, "validation", "seed_validation", "group_by", "by_columns"),
        "it decides what trials are scored on",
    ),
}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class _SeedCount(Keys):
    seeds: Count


class _SeedList(Keys):
    seeds: list[Seed]


def read_keys(document: Document) -> Study:
    """The study's outline. Its settings wait for `read_settings`, as plugins add to them."""
    if not isinstance(document.data, dict) or not document.data:
        raise document.error(
            (), "a study is a mapping of keys such as base:, set: and grid:; try `lenet-bench new`"
        )
    study = validated(Study, document.data, document, ())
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
    read = read_mapping({"base": study.base}, document, ())
    _read_other_bases(study, document)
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
    if study.probes:
        read["probes"] = _probes(study.probes, document)
    if study.exclude:
        read["exclude"] = [_rule(r, document, ("exclude", i)) for i, r in enumerate(study.exclude)]
    if "search" in study.model_fields_set:
        read["search"] = _search(
            validated(SearchKeys, study.search, document, ("search",)), document
        )
    return study.model_copy(update=read)


def _read_other_bases(study: Study, document: Document) -> None:
    """They come first, since the arguments of a module are settings anywhere in the study."""
    for key in ("grid", "ablate"):
        _axes({k: v for k, v in getattr(study, key).items() if k == "base"}, document, (key,))
    for key in ("variants", "ladder", "attribute"):
        for label, settings in getattr(study, key).items():
            read_mapping({k: v for k, v in settings.items() if k == "base"}, document, (key, label))


def read_mapping(settings: Settings, document: Document, place: Place) -> Settings:
    read = {}
    for name, value in settings.items():
        with document.at(*place, name):
            read[name] = read_value(name, value, document.registry, document.folder)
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


def _metric(study: Study, document: Document) -> str:
    name, metrics = study.metric.lower(), metrics_of(document.registry)
    if name not in metrics:
        raise document.error(("metric",), unknown("metric", study.metric, metrics))
    if metrics[name].needs_target and study.target is None:
        raise document.error(("metric",), f"{name} needs target:, a validation error in percent")
    if not metrics[name].needs_target and study.target is not None:
        waiting = " or ".join(other for other in metrics if metrics[other].needs_target)
        raise document.error(("target",), f"target needs metric: {waiting}")
    return name


def _seeds(value: Any, document: Document) -> int | str | tuple[int, ...]:
    if str(value).lower() == "auto":
        return "auto"
    if not isinstance(value, list):
        return validated(_SeedCount, {"seeds": value}, document, ()).seeds
    seeds = validated(_SeedList, {"seeds": value}, document, ()).seeds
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
            check_name(name, document.registry)
            if isinstance(given, dict):
                raise InputError(f"{name} takes a list of values here; a range belongs in search:")
            if isinstance(given, str) and "," in given and name in CHOICES and name != "dataset":
                raise InputError(f"put several values in brackets: [{given}]")
        values = []
        for i, value in enumerate(listed(given)):
            with document.at(*place, name, i):
                values.append(read_value(name, value, document.registry, document.folder))
        read[name] = _distinct(name, values, document, (*place, name))
    return read


def _labelled(labelled: dict[str, Settings], document: Document, key: str) -> dict[str, Settings]:
    for label, settings in labelled.items():
        _check_label(label, document, key)
        if not settings and key != "variants":
            raise document.error((key, label), f'"{label}" changes nothing; give it settings')
    return {label: read_mapping(s, document, (key, label)) for label, s in labelled.items()}


def _check_label(label: str, document: Document, key: str) -> None:
    if not label.strip() or len(label) > MAX_LABEL or _CONTROL.search(label):
        raise document.error((key, label), f"a label is one line of 1 to {MAX_LABEL} characters")


def _probes(given: dict[str, Any], document: Document) -> dict[str, ProbeKeys]:
    if len(given) > MAX_PROBES:
        raise document.error(
            ("probes",), f"a study may have {MAX_PROBES} probes, not {len(given):,}"
        )
    probes = {}
    for name, keys in given.items():
        place = ("probes", name)
        _check_label(name, document, "probes")
        if name in ProbeKeys.model_fields and not isinstance(keys, dict):
            raise document.error(place, f"give the probe a name, as in mine: {{{name}: {keys}}}")
        probes[name] = validated(ProbeKeys, keys or {}, document, place)
        if not probes[name].model_dump(exclude_defaults=True):
            raise document.error(place, f'"{name}" alters nothing; give it a shift, for example')
    return probes


def _rule(rule: Settings, document: Document, place: Place) -> dict[str, tuple[Any, ...]]:
    if not rule:
        raise document.error(place, "an empty entry in exclude would match every variant")
    return _axes(rule, document, place)


def _search(keys: SearchKeys, document: Document) -> Search:
    if not keys.space and not keys.spaces:
        raise document.error(("search", "space"), "search needs space:, with a setting to tune")
    space = _space(keys.space, document, ("search", "space"))
    spaces = {k: _space(own, document, ("search", "spaces", k)) for k, own in keys.spaces.items()}
    if keys.runoff and keys.once is False:
        raise document.error(("search", "runoff"), "runoff needs once: true; remove one of them")
    return replace(Search(**vars(keys)), space=space, spaces=spaces)


def _space(given: Settings, document: Document, within: Place) -> Space:
    space: dict[str, Range | tuple[Any, ...]] = {}
    for name, values in given.items():
        place = (*within, name)
        with document.at(*place):
            check_name(name, document.registry)
            if name in UNTUNABLE:
                raise InputError(f"{name} cannot be tuned: {UNTUNABLE[name]}")
        if isinstance(values, dict):
            space[name] = _range(name, values, document, place)
        else:
            space |= _axes({name: values}, document, within)
    return space


def _range(name: str, given: Settings, document: Document, place: Place) -> Range:
    if not number_kind(name, document.registry):
        raise document.error(place, f"{name} has no range; list its values, as in [a, b]")
    keys = validated(RangeKeys, given, document, place)
    ends = []
    for end in ("low", "high"):
        with document.at(*place, end):
            ends.append(read_value(name, getattr(keys, end), document.registry))
    low, high = ends
    if not (isinstance(low, int | float) and isinstance(high, int | float) and low < high):
        raise document.error(place, f"{name} needs a low that is below its high")
    if keys.log and low <= 0:
        raise document.error(place, f"log: true needs a low above 0, not {show(low)}")
    return Range(low, high, keys.log)
