"""A plan: a study file, validated and expanded into variants."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from lenet_bench.analysis.metrics import Metric, metrics_of
from lenet_bench.data.arrangement import arranged
from lenet_bench.data.dataset import Dataset
from lenet_bench.data.prepare import Subsets
from lenet_bench.data.probes import Probe
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.methods.evaluation import EvaluationRun, probe_examples
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.recipes.registry import Registry
from lenet_bench.results.run import Run

Design = Literal["base", "variants", "ablate", "ladder", "attribute"]
SamplerName = Literal["tpe", "random"]
Pruner = Literal["median", "hyperband", "none"]
TestImages = Literal["official", "all"]

FIRST_ROUND = 10
"""The seeds that `seeds: auto` starts with. Each further round doubles them."""
REPEATING = ("dataset", "fold", "split_seed", "train_size")
"""Settings that say what is trained on. In a grid they repeat a comparison of something else."""
DEFAULT_VALIDATION = 0.1
"""The share of the training images held out where something is chosen or measured by it."""


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, both included; whole numbers if these are."""

    low: float
    high: float
    log: bool = False


Space = Mapping[str, Range | tuple[Any, ...]]
"""For each searched setting, a range or the values to choose from."""


class Unused(NamedTuple):
    """The training images that no variant or trial of a study trains or validates on."""

    outside: Subsets
    images: int


@dataclass(frozen=True, eq=False)
class Search:
    space: Space
    trials: int
    """The budget of each variant."""
    sampler: SamplerName
    pruner: Pruner
    batch: int
    seed: int = 0
    spaces: Mapping[str, Space] = field(default_factory=dict)
    """By label, as written. A variant's `space` has them applied."""
    runoff: int = 0
    """Further seeds for each finalist."""
    once: bool | None = None
    """Whether a variant has one search, not one for each seed. Planning decides it if unset."""

    @property
    def settings(self) -> list[str]:
        """Those that any variant searches."""
        return list({name: None for own in (self.space, *self.spaces.values()) for name in own})


@dataclass(frozen=True, eq=False)
class Variant:
    label: str
    preset: str
    recipe: Recipe
    """After a search that ran once, the winning recipe."""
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
    """The settings that such a search chose for it."""
    test_fingerprint: str = ""
    """Equal for variants that have the same test examples."""
    space: Space = field(default_factory=dict)
    """What its search ranges over."""
    kept: Mapping[int, Run] = field(default_factory=dict)
    """Where every seed is tuned, the trial that is each seed's result."""
    other_folds: tuple["Variant", ...] = ()
    """Under cross-validation, the same variant on each fold but the first."""

    @property
    def folds(self) -> tuple["Variant", ...]:
        return self, *self.other_folds

    @property
    def identity(self) -> str:
        """A hash of its recipe and data."""
        return Run(self.recipe, 0, self.fingerprint).id

    def run(self, seed: int) -> Run:
        if seed in self.kept:
            return self.kept[seed]
        if seed not in self._runs:  # an id takes a while to hash
            self._runs[seed] = Run(self.recipe, seed, self.fingerprint)
        return self._runs[seed]

    def evaluation(self, seed: int, images: Probe | Subsets) -> Run:
        if (seed, images) not in self._runs:
            self._runs[seed, images] = EvaluationRun.of(self.run(seed), images)
        return self._runs[seed, images]

    @cached_property
    def _runs(self) -> dict[object, Run]:
        return {}


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    question: str
    variants: tuple[Variant, ...]
    seeds: tuple[int, ...]
    """Under `seeds: auto`, those of one round."""
    design: Design = "base"
    """What the grid crosses. A grid alone crosses `base`."""
    grid: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    repeats: tuple[str, ...] = ()
    """The axes of the grid that are `REPEATING` the study. Nothing is compared across them."""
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
    folders: tuple[Path, ...] = ()
    """Where the code that it names is looked for: the study's folder, then that of `--set`."""
    max_seeds: int | None = None
    """None unless the study has `seeds: auto`."""
    test_images: TestImages = "official"
    unused: Mapping[str, Unused] = field(default_factory=dict)
    """By the fingerprint of each data set that has any, whatever `test_images` is."""
    probes: Mapping[str, Probe] = field(default_factory=dict)
    walks: bool = False
    """The key `tune`: whether each seed finds its own learning rate."""
    former: bool = False
    """Whether it is planned as release 1.1 did."""
    foldable: int = 0
    """How many images cross-validation judges, or would; 0 if the data has its own test part."""
    notes: tuple[str, ...] = ()
    """Sentences on how the data is split."""

    @property
    def cross_validates(self) -> bool:
        return any(variant.other_folds for variant in self.variants)

    @property
    def folds(self) -> list[Variant]:
        """Every variant on each of its folds. Each is tuned and trained for itself."""
        return [fold for variant in self.variants for fold in variant.folds]

    @property
    def tunes_each_seed(self) -> bool:
        return self.walks or bool(self.search and not self.search.once)

    @property
    def tunes_each_rate(self) -> bool:
        """Whether no verdict can be the luck of one rate."""
        return all("lr" in self.chosen_by_seed(variant) for variant in self.variants)

    def chosen_by_seed(self, variant: Variant) -> list[str]:
        """The settings that each of a variant's seeds chooses for itself."""
        return ["lr"] if self.walks else list(variant.space) if self.tunes_each_seed else []

    @property
    def registry(self) -> Registry:
        return self.data.registry

    @cached_property
    def measured_by(self) -> Metric:
        """The metric that `metric` names."""
        return metrics_of(self.registry)[self.metric]

    @property
    def unused_images(self) -> int:
        """How many images `test_images: all` adds, or would add."""
        return max((unused.images for unused in self.unused.values()), default=0)

    def rounds(self) -> Iterator["Plan"]:
        """This plan, and under `seeds: auto` those of the later rounds."""
        yield self
        if self.max_seeds and len(self.seeds) < self.max_seeds:
            first = self.seeds[0]
            seeds = range(first, first + min(2 * len(self.seeds), self.max_seeds))
            yield from replace(self, seeds=tuple(seeds)).rounds()

    def runs(self) -> list[Run]:
        """Seed by seed, so that a study that stops half way is already a fair comparison."""
        return [variant.run(seed) for seed in self.seeds for variant in self.folds]

    def evaluation(self, variant: Variant, seed: int, probe: str | None = None) -> Run | None:
        """A run's network on a probe's images, or on the unused ones if the study judges any."""
        if probe is not None:
            return variant.evaluation(seed, self.probes[probe])
        unused = self.test_images == "all" and self.unused.get(variant.fingerprint)
        return variant.evaluation(seed, unused.outside) if unused else None

    def judged(self, variant: Variant, seed: int) -> list[Run]:
        """The runs whose test images together give a seed's result."""
        unused = self.evaluation(variant, seed)
        return [*(fold.run(seed) for fold in variant.folds), *filter(None, [unused])]

    def evaluations(self) -> list[Run]:
        runs = (
            self.evaluation(variant, seed, probe)
            for probe in (None, *self.probes)
            for seed in self.seeds
            for variant in self.variants
        )
        return list(filter(None, runs))

    def dataset(self, variant: Variant) -> Dataset:
        """As the variant splits it."""
        return arranged(load_dataset(variant.recipe.dataset, self.data), variant.recipe)

    def probe_images(self, variant: Variant, probe: str | None, count: int) -> NDArray:
        """A probe's first images, or the test set's, before the variant's preprocessing."""
        chosen = Probe() if probe is None else self.probes[probe]
        return probe_examples(chosen, self.dataset(variant), self.data, count).images
