"""A change to a study, and the check that the study still asks the same question."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from lenet_bench.data.published import EMBEDDED
from lenet_bench.errors import InputError
from lenet_bench.studies.keys import DESIGNS
from lenet_bench.studies.naming import with_suffix
from lenet_bench.studies.plan import Plan, Variant
from lenet_bench.studies.planning import plan_again

EMBEDDED_TRAINING = 4000
"""The training images of `mnist-5k`."""
_PLANNED = ("validation", "seed_validation", "group_by", "by_columns", "image_size")
"""Settings that planning may add, and no change sets."""


@dataclass(frozen=True)
class Change:
    """What is left at its default stays as the study has it."""

    seeds: int | str | tuple[int, ...] | None = None
    test_images: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """For every variant. A `dataset` takes the place of `mnist-5k`, wherever the study names it."""
    tune: bool = False
    """Tune every seed's rate. A search over that alone gives way to the walk, which costs less."""

    def applied_to(self, plan: Plan) -> dict[str, Any]:
        """The keys of the changed study. With other settings it gets another name."""
        study = dict(plan.resolved)
        if dataset := self.settings.get("dataset"):
            named = study.keys() & {"grid", "exclude", *DESIGNS}
            study |= {key: _with_dataset(study[key], dataset) for key in named}
        if self.settings:
            study["name"] = with_suffix(plan.name, self.settings)
            study["set"] = {**study.get("set", {}), **self.settings}
        if self.tune and plan.search and plan.search.settings != ["lr"]:
            search = {key: value for key, value in study["search"].items() if key != "runoff"}
            rates = [variant.recipe.lr for variant in plan.variants]
            wide = {"lr": {"low": min(rates) / 100, "high": max(rates) * 100, "log": True}}
            rate = {} if all("lr" in variant.space for variant in plan.variants) else wide
            space = rate | search.get("space", {})
            study["search"] = search | {"once": False} | ({"space": space} if space else {})
        elif self.tune:
            study.pop("search", None)
            study["tune"] = True
        own = {"seeds": self.seeds, "test_images": self.test_images}
        return study | {key: value for key, value in own.items() if value}

    def fits_flags(self, plan: Plan) -> bool:
        """Flags cannot list seeds, or change a search or a setting that the study varies."""
        study = plan.resolved
        labelled = [study.get(design, {}) for design in ("variants", "ladder", "attribute")]
        groups = [study.get("grid", {}), study.get("ablate", {})]
        groups += [settings for design in labelled for settings in design.values()]
        groups += study.get("exclude", [])
        varies = any(name in group for group in groups for name in self.settings)
        return not (varies or isinstance(self.seeds, tuple) or (self.tune and plan.search))

    def keeps_the_question(self, plan: Plan) -> bool:
        """Whether the changed study plans, with the same variants, training sizes and seeds."""
        study = self.applied_to(plan)
        study.pop("probes", None)  # no change bears on them
        try:
            data = replace(plan.data, download=False) if self.settings else plan.data
            changed = plan_again(study, data)
        except InputError:
            return False
        tuned = {*_PLANNED, *(plan.search.settings if plan.search else ())}
        before, after = ([_question(v, tuned) for v in x.variants] for x in (plan, changed))
        both_auto = plan.max_seeds and changed.max_seeds
        return before == after and bool(both_auto or set(plan.seeds) <= set(changed.seeds))


def _question(variant: Variant, tuned: set[str]) -> dict[str, Any]:
    """A variant's settings, without what tuning decides and with its true training size."""
    settings = variant.recipe.settings()
    if settings.pop("dataset") == EMBEDDED:
        settings["train_size"] = settings["train_size"] or EMBEDDED_TRAINING
    return {name: value for name, value in settings.items() if name not in tuned}


def _with_dataset(value: Any, dataset: str) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_dataset(item, dataset) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_dataset(item, dataset) for item in value]
    return dataset if value == EMBEDDED else value
