"""A search's trials, which of them wins, and whether the space was wide enough."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf, isfinite, log, nextafter
from typing import Any, Literal

from lenet_bench.errors import SettingError
from lenet_bench.networks.effective import inert_settings
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.results.record import Record
from lenet_bench.results.run import Run
from lenet_bench.studies.plan import Range, Search
from lenet_bench.studies.values import REAL, WHOLE, show

State = Literal["complete", "pruned", "diverged", "failed"]

WORST_ERROR = 100.0
_EDGE = 0.1
"""The share of a range, at each end, that counts as its edge."""


@dataclass(frozen=True, eq=False)
class TrialRun(Run):
    """With the variant and the number of the first trial that ran it, which are not in its id."""

    libraries = ("optuna",)

    kind: str = "trial"
    variant: str = ""
    number: int = 0


@dataclass(frozen=True, eq=False)
class Trial:
    variant: str
    number: int
    """From 0, within its variant."""
    settings: dict[str, Any]
    """The value of each searched setting."""
    run: Run
    """Trials at one point share one run."""
    state: State
    validation_error: float | None
    """After its last epoch; the worst there is if it diverged, and None if it failed."""
    validation_loss: float = inf
    curve: tuple[float, ...] = ()
    """The validation error after each epoch."""
    best: bool = False

    @property
    def run_id(self) -> str:
        return self.run.id

    @classmethod
    def of(
        cls, variant: str, number: int, settings: dict[str, Any], run: Run, record: Record
    ) -> "Trial":
        if record.status == "failed":
            return cls(variant, number, settings, run, "failed", None)
        if record.status == "diverged":
            return cls(variant, number, settings, run, "diverged", WORST_ERROR)
        loss = record.metrics["validation_loss"]
        return cls(
            *(variant, number, settings, run),
            state="pruned" if record.status == "pruned" else "complete",
            validation_error=record.metrics["validation_error"],
            validation_loss=loss if isfinite(loss) else inf,
            curve=tuple(point["validation_error"] for point in record.curves),
        )


def winner(trials: Sequence[Trial]) -> Trial | None:
    """The complete trial of lowest validation error; the loss, then the number, breaks a tie."""
    complete = [trial for trial in trials if trial.state == "complete"]
    return min(complete, key=lambda t: (t.validation_error, t.validation_loss), default=None)


def edges(search: Search, best: Trial) -> Iterator[str]:
    """A warning for each setting whose best value may lie beyond the space."""
    inert = inert_settings(best.run.recipe)
    for name, value in best.settings.items():
        values = search.space[name]
        if isinstance(values, Range):
            scale = log if values.log else float
            low, high = values.low, values.high
            position = (scale(value) - scale(low)) / (scale(high) - scale(low))
            ends = {"lower": position <= _EDGE, "upper": position >= 1 - _EDGE}
        elif name in REAL | WHOLE and len(values) > 2 and None not in values:
            low, high = min(values), max(values)
            ends = {"lower": value == low, "upper": value == high}
        else:
            continue
        for end, limit, direction in (("lower", low, -1), ("upper", high, 1)):
            if ends[end] and name not in inert and _can_pass(name, limit, direction):
                yield (
                    f'the best {name} for "{best.variant}", {value:.3g}, is at the {end} edge of '
                    f"its range ({show(low)} to {show(high)}); a wider range may do better"
                )


def _can_pass(name: str, limit: float, direction: int) -> bool:
    """Whether the setting has values beyond `limit`: a dropout of 0 is no edge."""
    beyond = limit + direction if name in WHOLE else nextafter(limit, direction * inf)
    try:
        Recipe().with_settings({name: beyond})
    except SettingError:
        return False
    return True
