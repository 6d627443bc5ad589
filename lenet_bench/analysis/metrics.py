"""What a study can compare. A metric is one entry here, and nothing else tests its name.

Planning imports this module, so it must stay light: no pandas, no SciPy, nothing from `studies`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf, isnan
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_bench.errors import InputError
from lenet_bench.networks.effective import effective_settings
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.recipes.registry import Registry
from lenet_bench.results.record import Record

Part = Literal["test", "validation"]

_CHANCE = 0.9


class Observation(NamedTuple):
    value: float
    by_example: NDArray | None = None
    """Its mean is `value`."""
    censored: bool = False
    """The true value is known only to exceed `value`."""
    weight: float = 1
    """Of the example that counts most, where the usual one has 1."""


@dataclass(frozen=True)
class Metric:
    """Lower is better. In the words, `{target}` stands for the study's target."""

    part: Part
    """The examples on which it is measured."""
    read: Callable[[Record, str, float | None], Observation]
    """From a record, a part of its data and the study's target. Tuning reads a held-out part."""
    noun: str
    """As in "lowers …"."""
    title: str = ""
    """For a column or an axis, if not the noun."""
    unit: str = ""
    """Of a difference."""
    digits: int | None = None
    """Decimals; None where they must suit the values."""
    margin: float = 0
    """The default. A loss or a count of samples has no natural one."""
    bounds: tuple[float, float] = (0, inf)
    step: float | None = 0
    """How far apart two values of one example can be, for a metric on which runs often agree
    exactly. 0 if they never do, and None for the range of the values that are seen."""
    by_example: bool = True
    """Whether it is a mean over examples, whose luck the wide interval then allows for."""
    curve: str | None = None
    """The column of the learning curves that leads to it."""
    needs_target: bool = False
    defined_by: tuple[str, ...] = ()
    """Settings in which variants must agree for their values to compare."""
    balanced: bool = False
    """Whether every class counts alike, and not every example."""

    def observe(self, records: Sequence[Record], part: str, target: float | None) -> Observation:
        """Over the examples of all these records together."""
        first, *others = (self.read(record, part, target) for record in records)
        if others:
            values = [x.by_example for x in (first, *others) if x.by_example is not None]
            mean = np.average([x.value for x in (first, *others)], weights=list(map(len, values)))
            first = Observation(float(mean), np.concatenate(values))
        if self.balanced and first.by_example is not None:
            return _balanced(first.by_example, joined(records, f"{part}_labels"))
        return first

    def unlike(self, recipes: Iterable[Recipe]) -> list[str]:
        """The settings that keep these recipes' values from comparing."""
        definitions = list(map(self._definition, recipes)) if self.defined_by else []
        names = dict.fromkeys(name for definition in definitions for name in definition)
        return [name for name in names if len({d.get(name) for d in definitions}) > 1]

    def _definition(self, recipe: Recipe) -> dict[str, Any]:
        """The values of `defined_by`, with the parameters of any plugin among them."""
        settings = effective_settings(recipe)
        plugins = [
            settings.get(name) for name in self.defined_by if name in recipe.plugin_choices()
        ]
        parameters = [name for name in settings if name.rpartition(".")[0] in plugins]
        return {name: settings.get(name) for name in (*self.defined_by, *parameters)}


def joined(records: Sequence[Record], name: str) -> NDArray:
    """One array of several records, end to end; empty if they lack it."""
    return np.concatenate([record.arrays(name).get(name, ()) for record in records])


def _balanced(values: NDArray, labels: NDArray) -> Observation:
    """The mean of the classes' means.

    An example is given what it adds to the doubt in that: how far it lies from its own class's
    mean, times its weight. The sizes of the classes are thus no source of luck.
    """
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    means, weights = np.bincount(classes, values) / sizes, sizes.mean() / sizes
    by_example = means.mean() + weights[classes] * (values - means[classes])
    return Observation(float(means.mean()), by_example.astype(np.float32), False, weights.max())


def _mistakes(record: Record, part: str, _target: float | None) -> Observation:
    arrays = record.arrays(f"{part}_predictions", f"{part}_labels")
    wrong = arrays[f"{part}_predictions"] != arrays[f"{part}_labels"]
    return Observation(record.metrics[f"{part}_error"], wrong * np.int8(100))


def _losses(record: Record, part: str, _target: float | None) -> Observation:
    value, name = record.metrics[f"{part}_loss"], f"{part}_losses"
    return Observation(inf if isnan(value) else value, record.arrays(name).get(name))


def _samples(record: Record, part: str, target: float | None) -> Observation:
    """A run that misses the target, or diverges on the way, needs more than all its epochs."""
    assert target is not None
    hits = [point["samples"] for point in record.curves if point[f"{part}_error"] <= target]
    settings = record.settings
    budget = settings.get("presentations") or record.curves[0]["samples"] * settings["epochs"]
    return Observation(hits[0] if hits else budget, censored=not hits)


def _plugged(
    name: str, function: Callable, record: Record, part: str, _target: float | None
) -> Observation:
    """A run without finite scores has diverged, which is worse than any value."""
    arrays = record.arrays(f"{part}_scores", f"{part}_labels")
    scores, labels = arrays[f"{part}_scores"], arrays[f"{part}_labels"].astype(np.int64)
    if not np.isfinite(scores).all():
        return Observation(inf, np.full(len(labels), inf, np.float32))
    result = function(scores, labels)
    try:
        values = np.asarray(result, np.float32)
    except (TypeError, ValueError):
        values = np.zeros((), np.float32)
    if values.shape != labels.shape:
        got = f"the shape {values.shape}" if values.ndim else f"a {type(result).__name__}"
        raise InputError(
            f'the metric "{name}" must return one number for each of {len(labels):,} examples, '
            f"but gave {got}"
        )
    if bad := np.flatnonzero(~(values > -inf)).tolist():
        raise InputError(f'the metric "{name}" gave {values[bad[0]]} for example {bad[0]}')
    return Observation(float(values.mean(dtype=np.float64)), values)


def _error(part: Part) -> Metric:
    return Metric(
        part,
        _mistakes,
        f"{part} error",
        unit="points",
        digits=2,
        margin=0.1,
        bounds=(0, 100),
        step=100,
        curve=f"{part}_error",
    )


TEST_ERROR = _error("test")
BALANCED_ERROR = replace(TEST_ERROR, noun="balanced error", balanced=True)
METRICS = {
    "test_error": TEST_ERROR,
    "balanced_error": BALANCED_ERROR,
    "validation_error": _error("validation"),
    "test_loss": Metric(
        "test",
        _losses,
        "test loss",
        curve="test_loss",
        defined_by=(
            "loss",
            "loss_scale",
            "head",
            "targets",
            "prototypes",
            "map_j",
            "label_smoothing",
        ),
    ),
    "samples_to_target": Metric(
        "validation",
        _samples,
        "the number of samples needed for {target:g}% validation error",
        title="Samples to {target:g}% error",
        unit="samples",
        digits=0,
        by_example=False,
        curve="validation_error",
        needs_target=True,
    ),
}


def metrics_of(registry: Registry) -> dict[str, Metric]:
    """The built-in metrics and the plugins', by name."""
    metrics = dict(METRICS)
    for (kind, name), plugin in registry.plugins.items():
        if kind == "metric":
            read = partial(_plugged, name, plugin.implementation)
            metrics[name] = Metric("test", read, name, bounds=(-inf, inf), step=None)
    return metrics


def at_chance(record: Record, part: str = "test") -> bool:
    """Whether it did not diverge, yet its balanced error is above nine tenths of a guess's."""
    if record.status != "finished":
        return False
    arrays = record.arrays(f"{part}_labels", f"{part}_predictions")
    labels = arrays[f"{part}_labels"]
    error = _balanced(arrays[f"{part}_predictions"] != labels, labels).value
    guess = 1 - 1 / len(np.unique(labels))
    return guess > 0 and round(error / guess, 9) > _CHANCE
