"""Each variant's value of the study's metric, seed by seed and example by example."""

from collections.abc import Mapping
from dataclasses import dataclass

from lenet_bench.analysis.metrics import Reading, metric_named
from lenet_bench.results.record import Record
from lenet_bench.studies.plan import Plan, Variant


@dataclass(frozen=True, eq=False)
class Sample:
    """What there is of one variant."""

    identity: str
    """Equal for variants that are one recipe."""
    examples: tuple
    """Equal for variants that are measured on the same examples."""
    records: list[Record]
    """Failed runs too."""
    readings: dict[int, Reading]
    """By seed."""
    missing: int
    """Seeds that are still to run."""

    @property
    def images(self) -> int | None:
        """How many its values rest on."""
        lengths = (len(r.by_example) for r in self.readings.values() if r.by_example is not None)
        return next(lengths, None)


def measure(plan: Plan, records: Mapping[str, Record]) -> dict[str, Sample]:
    """Each variant's sample, by label. Runs may be missing from `records`."""
    return {variant.label: _sample(plan, variant, records) for variant in plan.variants}


def _sample(plan: Plan, variant: Variant, records: Mapping[str, Record]) -> Sample:
    metric, recipe = metric_named(plan.metric), variant.recipe
    ids = [variant.run(seed).id for seed in plan.seeds]
    found = [records[run] for run in ids if run in records]
    readings = {r.seed: metric.read(r, plan.target) for r in found if r.status != "failed"}
    split = (variant.fingerprint, recipe.train_size, recipe.validation, recipe.split_seed)
    examples = (variant.test_fingerprint,) if metric.part == "test" else split
    return Sample(ids[0], examples, found, readings, len(ids) - len(found))
