"""From a study to its plan, with everything that can be refused found before any training."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, get_args

from lenet_bench.analysis.metrics import metrics_of
from lenet_bench.data.sources import DataOptions
from lenet_bench.errors import InputError, unknown
from lenet_bench.inference.ablation import ablation_of
from lenet_bench.inference.modules import resolve_base
from lenet_bench.inference.readings import FormerNets
from lenet_bench.recipes.plugins import add_plugin_file, load_plugins
from lenet_bench.recipes.registry import Key
from lenet_bench.studies.checks import Checker, advice
from lenet_bench.studies.designs import (
    Draft,
    count_variants,
    expand,
    repeating_axes,
    varied_by_design,
)
from lenet_bench.studies.document import Document
from lenet_bench.studies.judging import planned_probes, unused_images
from lenet_bench.studies.keys import MAX_RUNS, Settings, Study
from lenet_bench.studies.naming import checked_name, with_suffix
from lenet_bench.studies.plan import DEFAULT_VALIDATION, FIRST_ROUND, Plan, TestImages
from lenet_bench.studies.shipped import shipped_studies
from lenet_bench.studies.study_file import read_keys, read_mapping, read_settings
from lenet_bench.studies.trials import FINALISTS
from lenet_bench.studies.walk import PILOTS, Pilot, Walk


class Home(NamedTuple):
    """What a report's stored study takes from its workspace, and not from its own file."""

    name: str | None
    code: Path
    data: Path
    """The folders from which its paths start."""


def plan_study(
    source: Path | str | Mapping[str, Any] | Callable[..., Any],
    *,
    overrides: Mapping[str, Any] = MappingProxyType({}),
    seeds: int | str | None = None,
    test_images: str | None = None,
    tune: bool | None = None,
    name: str | None = None,
    data: DataOptions,
    home: Home | None = None,
    former: bool = False,
    former_nets: Callable[[str], FormerNets] = lambda name: FormerNets(),
    engine: str = "auto",
) -> Plan:
    """Plan a study file, a shipped study or a mapping of a study's keys. Raises `InputError`.

    `overrides` is the option `--set`, and the others are those of their names.
    A module's class or instance stands for the study that ablates it.

    A `former` study gets the defaults of release 1.1. So does the study in a report's folder, if it
    does not say how it was tuned, as those of later releases do. `former_nets` looks into the
    report of that name.
    """
    registry = load_plugins()
    if callable(source):
        source = ablation_of(resolve_base(source, data.base, registry), registry)
    stored = bool(home)
    if isinstance(source, Mapping):
        document, stem = Document.of(source, data.base, registry), "study"
    else:
        path = find_study(source)
        document, stem = Document.read(path), path.stem
        stored |= stem in ("study", "next") and _is_report(path.parent)
    home = home or Home(None, document.folder, document.folder)
    document = replace(document, folder=home.code, registry=registry)
    study = read_keys(document)
    with document.at("name"):
        own_name = home.name or checked_name(study.name or stem) if name is None else ""

    files: dict[Key, Path] = {}
    for i, file in enumerate(study.plugins):
        with document.at("plugins", i):
            add_plugin_file(registry, home.code / file, files)
    options = Document.of(overrides, data.base, registry)
    read_mapping({k: v for k, v in options.data.items() if k == "base"}, options, ("--set",))
    study = read_settings(study, document)
    changed = read_mapping(options.data, options, ("--set",))  # some may be a module's arguments
    former |= stored and not (changed or tune or _says_tuning(study))
    study = _with_flags(study, seeds, test_images, tune)
    if study.test_images == "all" and metrics_of(registry)[study.metric].part != "test":
        reason = f"test_images: all cannot serve {study.metric}, which is of the validation images"
        raise InputError(reason) if test_images else document.error(("test_images",), reason)

    name = with_suffix(own_name, changed) if name is None else checked_name(name)
    # A path on the command line starts from the current folder, and one in a file from the file.
    folders = (home.code, data.base.absolute())
    data = replace(data, base=data.base if "dataset" in changed else home.data, registry=registry)
    nets = former_nets(name) if former else None
    plan = _plan(study, name, changed, document, data, home.data, nets, engine)
    return replace(plan, folders=folders)


def plan_again(keys: Mapping[str, Any], data: DataOptions) -> Plan:
    """Plan a changed copy of a plan's `resolved` study, with the code and data that it loaded."""
    document = Document.of(keys, data.base, data.registry)
    study = read_settings(read_keys(document), document)
    nets = None if _says_tuning(study) else FormerNets()
    return _plan(study, str(study.name), {}, document, data, data.base, nets, "auto")


def _plan(
    study: Study,
    name: str,
    changed: Settings,
    document: Document,
    data: DataOptions,
    data_folder: Path,
    former_nets: FormerNets | None,
    engine: str,
) -> Plan:
    former = former_nets is not None
    study = _with_tuning(study, changed, former, document)
    _check_size(study, document)
    metric = metrics_of(data.registry)[study.metric]
    repeats = repeating_axes(study, former)
    drafts, warnings = expand(study, changed, repeats, document)
    keeps_best = any(d.recipe.keep_epoch == "best" or "keep_epoch" in d.space for d in drafts)
    drafts = [_with_validation(draft, study, keeps_best, document) for draft in drafts]
    checker = Checker(study, document, data, former_nets, engine)
    variants = tuple(checker.check(draft, drafts) for draft in drafts)
    _check_size(study, document, max(len(variant.folds) for variant in variants))
    probes = planned_probes(study, variants, checker, document, data_folder)
    auto = study.seeds == "auto"
    count = min(FIRST_ROUND, study.max_seeds) if auto else study.seeds
    return Plan(
        name=name,
        question=" ".join(study.question.split()),
        variants=variants,
        seeds=tuple(range(count)) if isinstance(count, int) else count,
        design=study.design,
        grid=study.grid,
        repeats=repeats,
        changes=tuple(study.ladder or study.attribute),
        metric=study.metric,
        target=study.target,
        margin=metric.margin if study.margin is None else study.margin,
        resolved=_resolved(study, name, changed, former),
        warnings=(*warnings, *checker.warnings, *advice(study, variants, changed)),
        search=study.search,
        data=data,
        max_seeds=study.max_seeds if auto else None,
        test_images=study.test_images,
        unused=unused_images(variants, checker),
        probes=probes,
        walks=bool(study.tune),
        former=former,
        foldable=checker.foldable,
        notes=tuple(checker.notes),
    )


def _is_report(folder: Path) -> bool:
    return all((folder / f"{table}.csv").is_file() for table in ("runs", "comparisons"))


def _says_tuning(study: Study) -> bool:
    return (study.search.once if study.search else study.tune) is not None


def _with_tuning(study: Study, overrides: Settings, former: bool, document: Document) -> Study:
    """The study with `tune`, or else its search's `once`, decided."""
    each_seed = count_variants(study) > 1
    if search := study.search:
        if study.tune:
            raise document.error(("search",), "search already tunes this study; leave out tune")
        once = bool(search.runoff or not each_seed) if search.once is None else search.once
        return study.model_copy(update={"search": replace(search, once=once or former)})
    sets_rate = "lr" in {*study.set, *overrides, *study.grid, *varied_by_design(study)}
    tune = each_seed and not sets_rate if study.tune is None else study.tune
    return study.model_copy(update={"tune": tune and not former})


def _with_flags(
    study: Study, seeds: int | str | None, test_images: str | None, tune: bool | None
) -> Study:
    flags: dict[str, Any] = {} if tune is None else {"tune": tune}
    if seeds is not None:
        flags["seeds"] = word = str(seeds).strip().lower()
        if word != "auto":
            if not re.fullmatch(r"[+-]?\d{1,30}", word):
                raise InputError(f'--seeds takes a whole number or auto, not "{seeds}"')
            flags["seeds"] = int(word)
            if int(word) < 1:
                raise InputError(f"--seeds must be at least 1, not {seeds}")
    if test_images is not None:
        flags["test_images"] = word = str(test_images).strip().lower()
        if word not in get_args(TestImages):
            raise InputError(unknown("--test-images", test_images, get_args(TestImages)))
    return study.model_copy(update=flags)


def find_study(source: Path | str) -> Path:
    path = Path(source)
    shipped = shipped_studies()
    if os.path.isfile(path):  # noqa: PTH113, pathlib raises on a name that is too long
        return path
    if str(source).lower() in shipped:
        return shipped[str(source).lower()]
    if path.suffix or len(path.parts) > 1:
        hint = f'; the shipped study runs as "{path.stem}"' if path.stem in shipped else ""
        raise InputError(f"there is no study file {source}{hint}")
    if os.path.isfile(f"{path}.yaml"):  # noqa: PTH113
        return Path(f"{path}.yaml")
    raise InputError(unknown("study", source, shipped))


def _check_size(study: Study, document: Document, folds: int = 1) -> None:
    variants = count_variants(study)
    seeds = study.max_seeds if study.seeds == "auto" else study.seeds
    seeds = seeds if isinstance(seeds, int) else len(seeds)
    each = round(PILOTS * Pilot.budget.usual + seeds * Walk.budget.usual) if study.tune else seeds
    if search := study.search:
        once = seeds + search.trials + FINALISTS * search.runoff
        each = once if search.once else seeds * search.trials
    each *= folds
    if variants * each <= MAX_RUNS:
        return
    size = (
        f"{variants:,} variants of {each:,} runs each make {variants * each:,} runs"
        if variants * each < 10**15
        else "this study has over 10^15 runs"
    )
    cause = "grid" if study.grid else study.design if variants > 1 else "seeds"
    raise document.error(
        (cause,), f"{size}; the limit is {MAX_RUNS:,}. Use fewer values, seeds or trials"
    )


def _with_validation(draft: Draft, study: Study, keeps_best: bool, document: Document) -> Draft:
    """Hold out validation data where the metric, the tuning or any variant's `keep_epoch` needs it.

    Images that choose a seed's run would flatter it, so a metric is never measured on them.
    """
    recipe, settings = draft.recipe, {}
    measured = metrics_of(document.registry)[study.metric].part == "validation"
    once = study.search and study.search.once
    if measured and not recipe.validation and "validation" in draft.given:
        raise document.error(
            draft.place_of("validation"), f"metric: {study.metric} needs a validation above 0"
        )
    share = recipe.validation or DEFAULT_VALIDATION
    if measured or once:
        settings["validation"] = share
    seeds_choose = keeps_best or study.tune or (study.search and not once)
    if seeds_choose and not recipe.seed_validation:
        if measured or once or "validation" in {*study.grid, *varied_by_design(study)}:
            settings["seed_validation"] = DEFAULT_VALIDATION
        else:
            settings = {"validation": 0, "seed_validation": share}
    return replace(draft, recipe=recipe.with_settings(settings)) if settings else draft


def _resolved(study: Study, name: str, overrides: Settings, former: bool) -> dict[str, Any]:
    settings = study.set | overrides
    update = {"name": name, "base": settings.pop("base", study.base)}
    keys = study.model_copy(update=update | ({"set": settings} if settings else {})).plain()
    if former:  # which it stays by not saying how it is tuned
        keys.pop("tune", None)
        keys.get("search", {}).pop("once", None)
    return keys
