"""A search's trials, which of them wins, and whether the space was wide enough."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf, isfinite, log, nextafter, sqrt
from statistics import mean
from typing import Any, Literal

from lenet_bench.errors import SettingError
from lenet_bench.networks.effective import inert_settings
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.results.record import Record
from lenet_bench.results.run import Run
from lenet_bench.studies.plan import Range, Space
from lenet_bench.studies.values import is_numeric, number_kind, show

State = Literal["complete", "pruned", "diverged", "failed"]

WORST_ERROR = 100.0
FINALISTS = 3
"""The most trials in a variant's run-off."""
_EDGE = 0.15
"""The share of a range, at each end, that counts as its edge: an opening has a point in it."""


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
    run: TrialRun
    """Trials at one point share one run."""
    state: State
    validation_error: float | None
    """After its last epoch; the worst there is if it diverged, and None if it failed."""
    validation_loss: float = inf
    curve: tuple[float, ...] = ()
    """The validation error after each epoch."""
    best: bool = False
    validation_images: int = 0
    period: tuple[str, str] | None = None
    """When its training started and ended."""
    runoff: tuple["Trial", ...] = ()
    """Of a finalist: the same point on further seeds."""

    @property
    def run_id(self) -> str:
        return self.run.id

    @property
    def runoff_error(self) -> float | None:
        """A finalist's mean validation error over all its seeds."""
        return mean(t.validation_error or 0 for t in (self, *self.runoff)) if self.runoff else None

    @classmethod
    def of(
        cls, variant: str, number: int, settings: dict[str, Any], run: TrialRun, record: Record
    ) -> "Trial":
        if record.status == "failed":
            return cls(variant, number, settings, run, "failed", None)
        period = record.provenance["started"], record.provenance["ended"]
        if record.status == "diverged":
            return cls(variant, number, settings, run, "diverged", WORST_ERROR, period=period)
        loss = record.metrics["validation_loss"]
        return cls(
            *(variant, number, settings, run),
            state="pruned" if record.status == "pruned" else "complete",
            validation_error=record.metrics["validation_error"],
            validation_loss=loss if isfinite(loss) else inf,
            curve=tuple(point["validation_error"] for point in record.curves),
            validation_images=record.provenance["examples"]["validation"],
            period=period,
        )


def winner(trials: Sequence[Trial]) -> Trial | None:
    """The complete trial of lowest validation error; the loss, then the number, breaks a tie.

    After a run-off it is the finalist of lowest mean.
    """
    complete = [trial for trial in trials if trial.state == "complete"]
    return min(complete, key=_score, default=None)


def within_noise(trials: Sequence[Trial]) -> list[Trial]:
    """One variant's trials that trail its lowest error by less than luck could explain, best first.

    Two networks commonly share half their mistakes, so a difference of counts has about the
    variance of one count.
    """
    ranked = sorted((t for t in trials if t.state == "complete" and t.validation_images), key=_own)

    def is_close(trial: Trial) -> bool:
        error, least = (_own(t)[0] / 100 for t in (trial, ranked[0]))
        share = (error + least) / 2
        return error - least <= 1.96 * sqrt(share * (1 - share) / trial.validation_images)

    return list(filter(is_close, ranked))


def finalists(trials: Sequence[Trial]) -> list[Trial]:
    """The best few points that are within noise; none if one is clearly ahead."""
    distinct: dict[str, Trial] = {}
    for trial in within_noise(trials):
        distinct.setdefault(trial.run_id, trial)
    return list(distinct.values())[:FINALISTS] if len(distinct) > 1 else []


def unbracketed(space: Space, trials: Sequence[Trial], best: Trial) -> Iterator[str]:
    """A warning for each side of the winner on which no value that was tried did worse."""
    inert = inert_settings(best.run.recipe)
    worse = [t for t in trials if t.state == "pruned" or _score(t) > _score(best)]
    for name, value in best.settings.items():
        values = space[name]
        ends = (values.low, values.high) if isinstance(values, Range) else values
        if name in inert or len(ends) < 2 or not is_numeric(name, ends):
            continue
        low, high = min(ends), max(ends)
        for end, side, limit, direction in (
            ("lower", "below", low, -1),
            ("upper", "above", high, 1),
        ):
            at_edge = _distance(values, value, limit) <= _EDGE
            if any(direction * (t.settings[name] - value) > 0 for t in worse) or (
                at_edge and not _can_pass(best.run.recipe, name, limit, direction)
            ):
                continue
            advice = (
                f"it is at the {end} edge of its range ({show(low)} to {show(high)}), and a wider "
                "range may do better"
                if at_edge
                else "more trials may find a better one"
            )
            yield (
                f'the best {name} for "{best.variant}", {value:.3g}, is not bracketed, as no value '
                f"tried {side} it did worse: {advice}"
            )


def _own(trial: Trial) -> tuple[float, float]:
    """A trial that crashed says nothing of its settings."""
    error = -inf if trial.validation_error is None else trial.validation_error
    return error, trial.validation_loss


def _score(trial: Trial) -> tuple[bool, float, float]:
    """A finalist's mean is not set against the single runs that it has already beaten."""
    if trial.runoff_error is not None:
        return False, trial.runoff_error, trial.validation_loss
    return trial.state != "failed", *_own(trial)


def _distance(values: Range | tuple[Any, ...], value: float, limit: float) -> float:
    """From one end, as a share of the range. Of listed values, only the last is near the end."""
    if not isinstance(values, Range):
        return float(value != limit)
    scale = log if values.log else float
    return abs(scale(value) - scale(limit)) / (scale(values.high) - scale(values.low))


def _can_pass(recipe: Recipe, name: str, limit: float, direction: int) -> bool:
    """Whether the setting has values beyond `limit`: a dropout of 0 is no edge."""
    beyond = limit + direction if number_kind(name) is int else nextafter(limit, direction * inf)
    try:
        recipe.with_settings({name: beyond})
    except SettingError:
        return False
    return True
