"""What is wrong with a study's variants, and what is legal but probably not meant."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from math import prod
from pathlib import Path

from lenet_bench.analysis.metrics import metrics_of
from lenet_bench.data.arrangement import arranged
from lenet_bench.data.dataset import FOLDS, Dataset
from lenet_bench.data.notes import scant_validation, split_notes
from lenet_bench.data.prepare import check_split, cropped_shape, prepared_shape
from lenet_bench.data.published import NotDownloaded
from lenet_bench.data.safeguards import safe_settings
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.engines.choice import PER_RUN
from lenet_bench.errors import SettingError
from lenet_bench.inference.modules import check_module, for_data
from lenet_bench.inference.readings import FormerNets
from lenet_bench.networks.build import build_network
from lenet_bench.networks.effective import inert_settings
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.recipes.registry import plain_name
from lenet_bench.results.run import Run
from lenet_bench.studies.designs import Draft, place_in_search
from lenet_bench.studies.document import Document
from lenet_bench.studies.keys import Settings, Study
from lenet_bench.studies.plan import Range, Space, Variant
from lenet_bench.studies.values import is_numeric, label_of, number_kind, read_value
from lenet_bench.training.checks import check_trainable

_MAX_CORNERS = 256
_PRESUMED_IMAGES = 60_000
"""In a data set that is not downloaded yet."""


def corners(space: Space) -> list[Settings]:
    """Points at which to check a search space: the extremes of each setting, in all combinations.

    Where those are too many, it is every combination of two settings. Rates and the like stay at
    one value, since they rule nothing out.
    """
    extremes = {}
    for name, values in space.items():
        if isinstance(values, Range):
            values = (values.low, values.high)
        elif is_numeric(name, values):
            values = (min(values), max(values))
        free = name in PER_RUN and number_kind(name)
        extremes[name] = values[:1] if free else values[:_MAX_CORNERS]
    first = {name: values[0] for name, values in extremes.items()}
    few = prod(map(len, extremes.values())) <= _MAX_CORNERS
    return [
        first | dict(zip(names, values, strict=True))
        for names in combinations(extremes, len(extremes) if few else 2)
        for values in product(*(extremes[name] for name in names))
    ]


class Checker:
    """Builds each variant's network for its data, and blames the right line if that fails."""

    def __init__(
        self,
        study: Study,
        document: Document,
        data: DataOptions,
        former: FormerNets | None,
        engine: str,
    ) -> None:
        """A `former` study is release 1.1's, which had no safeguards and no folds."""
        self.former = former
        self._engine = engine
        self._study = study
        self._document = document
        self._data = data
        self.datasets: dict[str, Dataset | None] = {}
        self.warnings: dict[str, None] = {}
        self.notes: dict[str, None] = {}
        """Each once, in order."""
        self.foldable = 0

    def check(self, draft: Draft, others: Sequence[Draft]) -> Variant:
        """The draft as a variant, with the settings that its data needs. Raises `InputError`."""
        dataset, draft, folds = self._dataset(draft), self._safe(draft), 1
        if dataset and dataset.in_one_piece and "fold" not in draft.given and not self.former:
            self.foldable = max(self.foldable, len(dataset.train) + len(dataset.test))
            folds = FOLDS if self._study.test_images == "all" else 1
        drafts = [draft, *(_with_settings(draft, {"fold": fold}) for fold in range(1, folds))]
        first, *rest = (self._variant(own, others, folds > 1) for own in drafts)
        if dataset and draft.recipe.seed_validation:
            self.warnings |= dict.fromkeys(filter(None, [scant_validation(dataset, draft.recipe)]))
        return replace(first, other_folds=tuple(rest))

    def _safe(self, draft: Draft) -> Draft:
        """A former study stays as it is, with a warning if a new one would not."""
        dataset, given = self._dataset(draft), {*draft.given, *draft.space}
        image = cropped_shape(dataset, draft.recipe) if dataset else (1, 28, 28)
        recipe = self.former and self.former.recipe(draft.label, draft.recipe)
        recipe = recipe or for_data(
            draft.recipe, image, len(dataset.classes) if dataset else 10, self._new(given)
        )
        draft = replace(draft, recipe=recipe)
        if not dataset:
            return draft
        try:
            safe = safe_settings(dataset, draft.recipe, given)
            today = f"set {label_of(safe)}" if safe else ""
        except SettingError as error:
            if not self.former:
                raise self._document.error(draft.place_of("dataset"), str(error)) from None
            today = f"be refused, as {error}"
        if not self.former:
            return _with_settings(draft, safe)
        if today:
            self.warnings[f"this study is as release 1.1 ran it; a new one would {today}"] = None
        return draft

    def _new(self, given: Collection[str]) -> Collection[str]:
        """Release 1.1 let no setting into a module that trains whole, and refused none."""
        return ["module_weights"] if self.former else given

    def _variant(self, draft: Draft, others: Sequence[Draft], all_folds: bool) -> Variant:
        if fault := self._fault(draft):
            raise self._blame(draft, others, *fault)
        if dataset := self._dataset(draft):
            dataset = arranged(dataset, draft.recipe)
            self.notes |= dict.fromkeys(split_notes(dataset, draft.recipe, all_folds))
        absent = f"absent {draft.recipe.dataset}"
        return Variant(
            *(draft.label, draft.preset, draft.recipe, dataset.fingerprint if dataset else absent),
            *(draft.baseline, draft.cell, draft.arm, draft.changes),
            test_fingerprint=dataset.test_fingerprint if dataset else absent,
            space=draft.space,
        )

    def load(self, name: str) -> Dataset | None:
        """None if it is yet to be downloaded."""
        if name not in self.datasets:
            try:
                self.datasets[name] = load_dataset(name, self._data)
            except NotDownloaded:
                self.datasets[name] = None
                self.warnings[f"{name} is not in {self._data.root}; a run downloads it"] = None
        return self.datasets[name]

    def named(self, dataset: str, folder: Path) -> str:
        """A name that loads the data set which a study file in `folder` means."""
        registry = self._data.registry
        elsewhere = folder != self._data.base and dataset.lower() not in registry.names("dataset")
        return str(folder / dataset) if elsewhere else read_value("dataset", dataset, registry)

    def _dataset(self, draft: Draft) -> Dataset | None:
        with self._document.at(*draft.place_of("dataset")):
            return self.load(draft.recipe.dataset)

    def _fault(self, draft: Draft) -> tuple[SettingError, Settings] | None:
        dataset = self._dataset(draft)
        for point in corners(draft.space):
            recipe = draft.recipe.with_settings(point) if point else draft.recipe
            try:
                advised = check_module(draft.preset, recipe, self._new([*draft.given, *point]))
                if dataset:
                    check_split(dataset, recipe)
                    shape, classes = prepared_shape(dataset, recipe), len(dataset.classes)
                    network, images = build_network(recipe, shape, classes), len(dataset.train)
                else:
                    network, images = build_network(recipe), _PRESUMED_IMAGES
                images = recipe.train_size or images
                advised += check_trainable(recipe, network, images, self._engine)
                self.warnings |= dict.fromkeys(advised)
            except SettingError as error:
                return error, point
        return None

    def _blame(
        self, draft: Draft, others: Sequence[Draft], error: SettingError, point: Settings
    ) -> Exception:
        study = self._study
        if searched := {name: point[name] for name in error.settings if name in point}:
            return self._document.error(
                place_in_search(study.search, next(iter(searched))),
                f'the search can give "{draft.label}" {label_of(searched)}, but {error}',
            )
        message = f'in "{draft.label}", {error}' if len(others) > 1 else str(error)
        if study.attribute and draft.changes:
            supersets = (
                other.changes
                for other in others
                if other.cell == draft.cell
                and set(other.changes) > set(draft.changes)
                and not self._fault(self._safe(other))
            )
            if group := next(supersets, draft.changes if len(draft.changes) > 1 else None):
                names = " and ".join(f'"{change}"' for change in group)
                message += (
                    f". attribute needs every subset to be valid: group {names} as one change"
                )
        elif study.grid and any(not self._fault(self._safe(x)) for x in others[:_MAX_CORNERS]):
            message += ". exclude: can leave this combination out"
        varied = [s for s in error.settings if draft.place_of(s)[0] not in ("set", "base")]
        return self._document.error(draft.place_of(*varied, *error.settings), message)


def _with_settings(draft: Draft, settings: Settings) -> Draft:
    return replace(draft, recipe=draft.recipe.with_settings(settings)) if settings else draft


def advice(study: Study, variants: Sequence[Variant], overrides: Settings) -> Iterator[str]:
    """Warnings about settings that have no effect and comparisons that mean little."""
    searched = study.search.settings if study.search else []
    if study.tune is False and study.search and not study.search.once:
        yield "every seed still runs the search; for one search a variant, give it once: true"
    unused = dict.fromkeys([*study.set, *overrides, *searched], "")
    untuned: dict[tuple[str, str], list[str]] = defaultdict(list)
    firsts: dict[tuple[str, ...], tuple[Variant, Recipe]] = {}
    twins: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for variant in variants:
        points = corners(variant.space)
        recipes = [variant.recipe.with_settings(p) if p else variant.recipe for p in points]
        idle = dict.fromkeys([*unused, *searched], "")
        for inert in map(inert_settings, recipes) if idle else ():
            idle = {name: inert[name] for name in idle if name in inert}
        unused = {name: idle[name] for name in unused if name in idle}
        for name in variant.space.keys() & idle.keys():
            untuned[name, idle[name]].append(variant.label)
        ids = tuple(Run(recipe, 0, variant.fingerprint).id for recipe in recipes)
        first, recipe = firsts.setdefault(ids, (variant, recipes[0]))
        if first is not variant:
            twins[_why_identical(recipe, recipes[0])].append((variant.label, first.label))

    for (name, why), labels in sorted(untuned.items()):
        more = f" and {len(labels) - 1:,} more" if len(labels) > 1 else ""
        if name not in unused:
            yield f'{name} has no effect on "{labels[0]}"{more}, so it is not tuned there: {why}'
    for why, pairs in twins.items():
        more = f" (and likewise {len(pairs) - 1:,} more)" if len(pairs) > 1 else ""
        yield f'"{pairs[0][0]}" is identical to "{pairs[0][1]}"{more}: {why}'
    for name, why in unused.items():
        yield f"{name} has no effect in this study: {why}"
    for name in searched:
        labelled = study.variants | study.ladder | study.attribute
        if any(name in settings for settings in labelled.values()):
            yield f"the search overrides the {name} that {study.design} gives"
    metric = metrics_of(variants[0].recipe.registry)[study.metric]
    if unlike := metric.unlike(v.recipe for v in variants):
        names = " and ".join(unlike)
        yield f"variants that differ in {names} get no verdict: their losses do not compare"
    for kind, value in dict.fromkeys(x for v in variants for x in v.recipe.choices().values()):
        if value != plain_name(value):
            yield f'your plugin takes the place of the built-in {kind} "{plain_name(value)}"'


def _why_identical(one: Recipe, other: Recipe) -> str:
    inert = inert_settings(one) | inert_settings(other)
    differing = [name for name in inert if getattr(one, name) != getattr(other, name)]
    reasons = (f"{name} has no effect, as {inert[name]}" for name in differing)
    alike = "settings" if one.model_extra == other.model_extra else "layers"
    return "; ".join(reasons) or f"they have the same {alike}"
