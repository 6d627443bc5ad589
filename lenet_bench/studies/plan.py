"""A plan: a study file, validated and expanded into variants."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from lenet_bench.data.sources import DataOptions
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.results.run import Run

Design = Literal["base", "variants", "ablate", "ladder", "attribute"]
SamplerName = Literal["tpe", "random"]
Pruner = Literal["median", "hyperband", "none"]

DEFAULT_VALIDATION = 0.1
"""The share of the training images held out where something is chosen or measured by it."""


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, both included; whole numbers if these are."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True, eq=False)
class Search:
    space: Mapping[str, Range | tuple[Any, ...]]
    """For each searched setting, a range or the values to choose from."""
    trials: int
    """The budget of each variant."""
    sampler: SamplerName
    pruner: Pruner
    batch: int


@dataclass(frozen=True, eq=False)
class Variant:
    label: str
    preset: str
    recipe: Recipe
    """After a search, the winning recipe."""
    fingerprint: str
    baseline: str | None
    """The label that it is compared with; None for a baseline."""
    cell: Mapping[str, Any] = field(default_factory=dict)
    """Its value on each axis of the grid."""
    arm: str = ""
    """Its label within the design, without the cell."""
    changes: tuple[str, ...] = ()
    """The ladder's or attribution's changes that it has."""
    tuned: Mapping[str, Any] = field(default_factory=dict)
    """The settings that a search chose for it."""
    test_fingerprint: str = ""
    """Equal for variants that have the same test examples."""

    def run(self, seed: int) -> Run:
        if seed not in self._runs:  # an id takes a while to hash
            self._runs[seed] = Run(self.recipe, seed, self.fingerprint)
        return self._runs[seed]

    @cached_property
    def _runs(self) -> dict[int, Run]:
        return {}


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    question: str
    variants: tuple[Variant, ...]
    seeds: tuple[int, ...]
    design: Design = "base"
    """What the grid crosses. A grid alone crosses `base`."""
    grid: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    changes: tuple[str, ...] = ()
    """The labels of a ladder's or attribution's changes, in order."""
    metric: str = "test_error"
    target: float | None = None
    margin: float = 0.1
    resolved: Mapping[str, Any] = field(default_factory=dict)
    """The study as plain data, overrides applied: saved as YAML, it gives this plan again."""
    warnings: tuple[str, ...] = ()
    search: Search | None = None
    data: DataOptions = field(default_factory=DataOptions)
    """Where its data is, with `base` set to what its relative paths start from."""

    def runs(self) -> list[Run]:
        """Seed by seed, so that a study that stops half way is already a fair comparison."""
        return [variant.run(seed) for seed in self.seeds for variant in self.variants]
