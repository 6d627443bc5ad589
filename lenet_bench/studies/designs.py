"""From a study's design to its variants: their labels, settings and baselines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from math import prod
from typing import Any

from lenet_bench.data.safeguards import SAFEGUARDS
from lenet_bench.errors import unknown
from lenet_bench.networks.effective import effective_settings
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.recipes.registry import plain_name
from lenet_bench.studies.document import Document, Place
from lenet_bench.studies.keys import Settings, Study
from lenet_bench.studies.plan import REPEATING, Search, Space
from lenet_bench.studies.values import label_of

BASE = "base"

Placed = dict[str, tuple[Any, Place]]
"""Settings, each with its value and where that was written."""


@dataclass(frozen=True, eq=False)
class Draft:
    """A variant that has not yet been checked against its data."""

    arm: str
    cell: Settings
    changes: tuple[str, ...]
    given: Placed
    recipe: Recipe
    baseline: str | None = None
    space: Space = field(default_factory=dict)

    @property
    def label(self) -> str:
        return ", ".join(filter(None, (self.arm, label_of(self.cell)))) or BASE

    @property
    def preset(self) -> str:
        return self.given["base"][0]

    def place_of(self, *settings: str) -> Place:
        """Where the first of `settings` that the study gives was written, or else its preset."""
        return next(self.given[name][1] for name in (*settings, "base") if name in self.given)


def count_variants(study: Study) -> int:
    """How many variants there are before `exclude`, found without making them."""
    arms = {
        "base": 1,
        "variants": len(study.variants),
        "ablate": 1 + sum(map(len, study.ablate.values())),
        "ladder": 1 + len(study.ladder),
        "attribute": 2 ** len(study.attribute),
    }
    return arms[study.design] * prod(map(len, study.grid.values()))


def varied_by_design(study: Study) -> dict[str, Place]:
    """The settings that the design changes, each with the first place where it does."""
    places: dict[str, Place] = {name: ("ablate", name) for name in study.ablate}
    for key in ("variants", "ladder", "attribute"):
        for label, settings in getattr(study, key).items():
            for name in settings:
                places.setdefault(name, (key, label, name))
    return places


def expand(
    study: Study, overrides: Settings, repeats: Sequence[str], document: Document
) -> tuple[list[Draft], list[str]]:
    """The variants, cell by cell, and warnings about them. `repeats` are its `repeating_axes`."""
    _check_overlaps(study, overrides, document)
    common = _placed({"base": study.base}) | _placed(study.set, "set") | _placed(overrides, "--set")
    arms = list(_arms(study))
    matched: set[int] = set()
    groups: dict[str, tuple[Recipe, list[Draft]]] = {}
    apart = repeats if study.design == "base" else study.grid
    for picks in product(*map(enumerate, study.grid.values())):
        in_grid: Placed = {
            name: (value, ("grid", name, i))
            for name, (i, value) in zip(study.grid, picks, strict=True)
        }
        cell = {name: value for name, (value, _) in in_grid.items()}
        drafts = []
        for arm, changes, changed in arms:
            given = common | in_grid | changed
            drafts.append(Draft(arm, cell, changes, given, _recipe(given, document)))
        if study.design == "ablate":
            drafts[1:] = [draft for draft in drafts[1:] if _differs(draft, drafts[0])]
        kept = _not_excluded(study, drafts, matched, document)
        key = label_of({name: cell[name] for name in apart})
        if kept and key not in groups:
            groups[key] = (_recipe(common | {name: in_grid[name] for name in apart}, document), [])
        if kept:
            groups[key][1].extend(kept)
    if not groups:
        raise document.error(("exclude",), "exclude leaves no variant")
    drafts = [
        d for base, own in groups.values() for d in _compared(study, base, own, repeats, document)
    ]
    _check_labels(study, drafts, document)
    if study.tune:
        _check_rates(drafts, document)
    if study.search:
        drafts = _with_spaces(study.search, drafts, document)
    unmatched = (rule for i, rule in enumerate(study.exclude) if i not in matched)
    return drafts, [f"exclude matches no variant with {label_of(rule)}" for rule in unmatched]


def repeating_axes(study: Study, former: bool) -> tuple[str, ...]:
    """Where the study varies nothing else, the last of them is what it compares.

    In release 1.1 only data sets repeated a study.
    """
    varied = [name for name, values in study.grid.items() if len(values) > 1]
    axes = tuple(name for name in (REPEATING[:1] if former else REPEATING) if name in varied)
    return axes[:-1] if study.design == "base" and len(axes) == len(varied) else axes


def _differs(draft: Draft, base: Draft) -> bool:
    only_given = draft.given.keys() - base.given.keys()
    return draft.recipe != base.recipe or not only_given.isdisjoint(SAFEGUARDS)


def _placed(settings: Settings, *place: str) -> Placed:
    return {name: (value, (*place, name)) for name, value in settings.items()}


def _recipe(given: Placed, document: Document) -> Recipe:
    settings = {name: value for name, (value, _) in given.items()}
    return make_recipe(settings.pop("base"), document.registry, **settings)


def _arms(study: Study) -> Iterator[tuple[str, tuple[str, ...], Placed]]:
    """The label, changes and settings of each variant within one cell of the grid."""
    if study.design == "variants":
        for label, settings in study.variants.items():
            yield label, (), _placed(settings, "variants", label)
        return
    yield ("" if study.design == "base" else BASE), (), {}
    for name, values in study.ablate.items():
        for i, value in enumerate(values):
            yield label_of({name: value}), (), {name: (value, ("ablate", name, i))}
    piled: Placed = {}
    for height, (label, settings) in enumerate(study.ladder.items(), 1):
        piled = piled | _placed(settings, "ladder", label)
        yield label, tuple(study.ladder)[:height], piled
    for size in range(1, len(study.attribute) + 1):
        for subset in combinations(study.attribute, size):
            together: Placed = {}
            for label in subset:
                together |= _placed(study.attribute[label], "attribute", label)
            yield " + ".join(subset), subset, together


def _check_overlaps(study: Study, overrides: Settings, document: Document) -> None:
    """Refuse a setting that two parts of the study both mean to decide."""
    varied = varied_by_design(study)
    searched = study.search.settings if study.search else []
    for name in study.grid:
        if name in varied:
            raise document.error(
                varied[name], f"grid and {study.design} both vary {name}; keep it in one of them"
            )
    for label, settings in study.attribute.items():
        for name in settings:
            if (first := varied[name][1]) != label:
                raise document.error(
                    ("attribute", label, name),
                    f'"{first}" and "{label}" both change {name}; group them as one change',
                )
    if searched and ("validation" in study.grid or "validation" in varied):
        raise document.error(
            varied.get("validation", ("grid", "validation")),
            "with search:, validation is what trials are scored on, so variants must share it",
        )
    for name in searched:
        if name in study.grid or name in study.ablate:
            raise document.error(
                place_in_search(study.search, name),
                f"the study both compares and tunes {name}; keep it in one of the two places",
            )
        for i, rule in enumerate(study.exclude):
            if name in rule:
                raise document.error(
                    ("exclude", i, name), f"{name} is tuned, so narrow its search space instead"
                )
    for name in overrides:
        for key, names in (("grid", study.grid), (study.design, varied), ("search", searched)):
            if name in names:
                raise document.error(
                    ("--set", name), f"the study varies {name} in its {key}; change it there"
                )


def _check_rates(drafts: Sequence[Draft], document: Document) -> None:
    """Refuse to tune away the only difference between two variants."""
    firsts: dict[str, Draft] = {}
    for draft in drafts:
        rest = effective_settings(draft.recipe.with_settings({"lr": 1}))
        first = firsts.setdefault(str(rest), draft)
        given = [d.place_of("lr") for d in (draft, first) if "lr" in d.given]
        if given and first.recipe.lr != draft.recipe.lr:
            raise document.error(
                given[0],
                f'"{first.label}" and "{draft.label}" differ only in lr, so the study cannot also '
                "tune it; leave out tune",
            )


def _not_excluded(
    study: Study, drafts: list[Draft], matched: set[int], document: Document
) -> list[Draft]:
    """The drafts that match no entry of `exclude`. Entries that do match join `matched`."""
    kept = []
    for draft in drafts:
        settings = vars(draft.recipe) | {"base": draft.preset}
        hits = {
            i
            for i, rule in enumerate(study.exclude)
            if all(plain_name(settings[name]) in values for name, values in rule.items())
        }
        matched |= hits
        if not hits:
            kept.append(draft)
    if study.design == "attribute" and 0 < len(kept) < len(drafts):
        raise document.error(
            ("exclude",),
            "attribute needs every subset of its changes; group those that belong together",
        )
    return kept


def _compared(
    study: Study, base: Recipe, group: list[Draft], repeats: Sequence[str], document: Document
) -> list[Draft]:
    """The drafts of one comparison group, each with its baseline."""
    if study.baseline is not None:
        baseline = _named(study, group, repeats, document)
    elif study.design == "ladder":
        steps = zip(group[1:], group, strict=False)
        return [group[0], *(replace(rung, baseline=below.label) for rung, below in steps)]
    else:
        effect = effective_settings(base)
        same = [draft for draft in group if draft.recipe == base] or [
            draft for draft in group if effective_settings(draft.recipe) == effect
        ]
        baseline = (same or group)[0]
    label = baseline.label
    return [draft if draft is baseline else replace(draft, baseline=label) for draft in group]


def _named(study: Study, group: Sequence[Draft], axes: Sequence[str], document: Document) -> Draft:
    """Where the grid repeats a comparison, the name may hold any of the repeats, or none."""
    name = str(study.baseline)
    labels = {draft.arm or draft.label: draft for draft in group}
    loosely = {_squeezed(label): draft for label, draft in labels.items()}
    if study.design == "base" and axes:
        for draft, values in product(group, product(*([*study.grid[x], ...] for x in axes))):
            cell = draft.cell | dict(zip(axes, values, strict=True))
            loosely[_squeezed(label_of({n: x for n, x in cell.items() if x is not ...}))] = draft
    found = labels.get(name) or loosely.get(_squeezed(name))
    if found is None:
        raise document.error(("baseline",), unknown("baseline", name, list(labels)[:100]))
    return found


def _squeezed(label: str) -> str:
    return label.lower().replace(" ", "")


def _with_spaces(search: Search, drafts: list[Draft], document: Document) -> list[Draft]:
    """A key of `spaces` is a variant's label, or a part of it such as `optimizer=adam`."""
    unmatched, result = dict.fromkeys(search.spaces), []
    for draft in drafts:
        parts = (label_of({name: value}) for name, value in draft.cell.items())
        names = set(map(_squeezed, (draft.label, draft.arm or draft.label, *parts)))
        space = dict(search.space)
        for key, own in search.spaces.items():
            if _squeezed(key) in names:
                space |= own
                unmatched.pop(key, None)
        result.append(replace(draft, space=space))
    for key in unmatched:
        labels = [draft.label for draft in drafts[:100]]
        raise document.error(("search", "spaces", key), unknown("variant", key, labels))
    for draft in result:
        if not draft.space:
            raise document.error(
                ("search", "spaces"),
                f'"{draft.label}" has nothing to tune, which is not fair to it',
            )
    return result


def place_in_search(search: Search, setting: str) -> Place:
    own = (("spaces", key) for key, space in search.spaces.items() if setting in space)
    return "search", *(("space",) if setting in search.space else next(own)), setting


def _check_labels(study: Study, drafts: list[Draft], document: Document) -> None:
    seen = set()
    for draft in drafts:
        if draft.label in seen:
            raise document.error(
                (study.design, draft.arm), f'two variants are labelled "{draft.label}"; rename one'
            )
        seen.add(draft.label)
