"""Each variant's value of a metric, seed by seed and example by example."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from numpy.typing import NDArray

from lenet_bench.analysis.metrics import Metric, Observation, joined
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.results.record import Record
from lenet_bench.studies.plan import Plan, Variant


@dataclass(eq=False)
class Sample:
    """What there is of one variant."""

    metric: Metric
    recipe: Recipe
    identity: tuple[str, ...]
    """Equal for variants that have the same runs."""
    examples: tuple
    """Equal for variants that are measured on the same examples."""
    readings: dict[int, Observation] = field(default_factory=dict)
    """By seed."""
    judged: list[list[Record]] = field(default_factory=list)
    """For each of those seeds, the records whose images together give its value."""
    groups: NDArray | None = None
    """Of those examples, unless each stands alone."""
    failed: int = 0
    missing: int = 0
    """Seeds that are still to train, or to be judged."""

    @property
    def images(self) -> int | None:
        """How many its values rest on."""
        lengths = (len(r.by_example) for r in self.readings.values() if r.by_example is not None)
        return next(lengths, None)


def measure(
    plan: Plan,
    records: Mapping[str, Record],
    metric: Metric | None = None,
    probe: str | None = None,
) -> dict[str, Sample]:
    """Each variant's sample, by label: by default, of the study's metric on the images it judges.

    Runs may be missing from `records`.
    """
    metric = metric or plan.measured_by
    samples = {}
    for variant in plan.variants:
        identity = tuple(variant.run(seed).id for seed in plan.seeds)
        sample = Sample(metric, variant.recipe, identity, _examples(plan, variant, metric, probe))
        for seed in plan.seeds:
            probed = plan.evaluation(variant, seed, probe) if probe else None
            runs = [variant.run(seed), probed] if probed else plan.judged(variant, seed)
            found = [records.get(run.id) for run in runs]
            usable = [record for record in found if record and record.status != "failed"]
            if len(usable) == len(found):
                judged = usable[1:] if probe else usable
                if not sample.readings and len(groups := joined(judged, f"{metric.part}_groups")):
                    sample.groups = groups
                sample.judged.append(judged)
                sample.readings[seed] = metric.observe(judged, metric.part, plan.target)
            elif len(usable) < sum(map(bool, found)):
                sample.failed += 1
            else:
                sample.missing += 1
        samples[variant.label] = sample
    return samples


def _examples(plan: Plan, variant: Variant, metric: Metric, probe: str | None) -> tuple:
    recipe = variant.recipe
    if probe:
        return (plan.probes[probe].dataset or variant.test_fingerprint,)
    if metric.part == "validation":
        return (variant.fingerprint, recipe.train_size, recipe.validation, recipe.split_seed)
    unused = plan.evaluation(variant, plan.seeds[0]) and variant.fingerprint
    return (*(fold.test_fingerprint for fold in variant.folds), unused)
