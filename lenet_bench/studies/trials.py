"""Trials, which of them wins, and whether a search's space was wide enough."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf, isfinite, log, nextafter, sqrt
from statistics import mean
from typing import Any, Literal, NamedTuple, get_args

from lenet_bench.analysis.metrics import at_chance
from lenet_bench.errors import SettingError
from lenet_bench.networks.effective import inert_settings
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.results.record import Record
from lenet_bench.results.run import Run
from lenet_bench.studies.plan import Plan, Range, Space, Variant
from lenet_bench.studies.values import is_numeric, number_kind, show

State = Literal["complete", "pruned", "diverged", "failed"]

WORST_ERROR = 100.0
FINALISTS = 3
"""The most trials in a variant's run-off."""
_GUESSING = 45
"""An error below this is no guess's, unless one class is most of the images. The few of the others
among the validation images then cannot show that a net has learned nothing."""
_EDGE = 0.15
"""The share of a range, at each end, that counts as its edge: an opening has a point in it."""


@dataclass(frozen=True, eq=False)
class TrialRun(Run):
    """A search's. Its variant and the number of its first trial are not in its id."""

    libraries = ("optuna",)

    kind: str = "trial"
    variant: str = ""
    number: int = 0


@dataclass(frozen=True, eq=False)
class Trial:
    variant: str
    number: int
    """From 0, within its walk or search."""
    settings: dict[str, Any]
    """The value of each tuned setting."""
    run: Run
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
    at_chance: bool = False
    value: float = inf
    """The study's metric on the validation images, where every seed is tuned."""

    @property
    def learned(self) -> bool:
        """Or may have, for all that its validation images show."""
        return self.state == "complete" and not (self.at_chance and _own(self)[0] > _GUESSING)

    @property
    def outcome(self) -> str:
        return "at chance" if self.at_chance else self.state

    @property
    def rank(self) -> tuple[int, bool, float, tuple[float, float]]:
        """A seed keeps its trial of lowest rank. One that learned nothing never beats another."""
        return get_args(State).index(self.state), not self.learned, self.value, _own(self)

    @property
    def run_id(self) -> str:
        return self.run.id

    @property
    def runoff_error(self) -> float | None:
        """A finalist's mean validation error over all its seeds."""
        return mean(t.validation_error or 0 for t in (self, *self.runoff)) if self.runoff else None


class Budget(NamedTuple):
    """A number of trials."""

    least: float
    usual: float
    most: float


class Tuner(ABC):
    """Proposes trials for one variant on one seed, batch by batch.

    A batch depends on the results of the earlier ones alone. So tuning again replays it from the
    records, on any number of workers, and carries on from wherever it stopped.
    """

    budget: Budget
    kind: str
    """Of its runs: `candidate` if one of them becomes the seed's result, else `trial`."""

    def __init__(self, plan: Plan, variant: Variant, seed: int) -> None:
        self.plan, self.variant, self.seed = plan, variant, seed
        self.trials: list[Trial] = []
        self.finished = False
        self._in_test: Run | None = None

    def propose(self) -> Sequence[Run]:
        """The next batch: further trials, then the test of a candidate that has won, then none."""
        runs, best = self._propose_trials(), self.leader
        if not runs and best and best.run.kind == "candidate" and best.state != "failed":
            self._in_test = best.run
            return [best.run.tested]
        return runs

    def learn(self, records: Mapping[str, Record]) -> None:
        """Take in the last batch. If any of its records is lacking, no other batch follows.

        A tested run takes its candidate's place. If it had to be trained again, as after an
        interruption, then on a GPU it is another net, which must win on its own merits.
        """
        candidate, self._in_test = self._in_test, None
        if candidate is None:
            self._learn_trials(records)
        elif record := records.get((run := candidate.tested).id):
            self.trials = [
                self._trial(t.number, t.settings, run, record) if t.run_id == candidate.id else t
                for t in self.trials
            ]

    @abstractmethod
    def _propose_trials(self) -> Sequence[Run]: ...

    @abstractmethod
    def _learn_trials(self, records: Mapping[str, Record]) -> None: ...

    @property
    def leader(self) -> Trial | None:
        """The best trial so far."""
        return min(self.trials, key=lambda trial: trial.rank, default=None)

    @property
    def best(self) -> Trial | None:
        return self.leader if self.finished else None

    def _trial(self, number: int, settings: dict[str, Any], run: Run, record: Record) -> Trial:
        """It is read from the held-out images alone."""
        plan, part, given = self.plan, run.recipe.tuned_on, (self.variant.label, number, settings)
        if record.status == "failed":
            return Trial(*given, run, "failed", None)
        period = record.provenance["started"], record.provenance["ended"]
        if record.status == "diverged":
            return Trial(*given, run, "diverged", WORST_ERROR, period=period)
        error, loss = (record.metrics[f"{part}_{name}"] for name in ("error", "loss"))
        metric = plan.measured_by if plan.tunes_each_seed else None
        return Trial(
            *(*given, run, "pruned" if record.status == "pruned" else "complete"),
            validation_error=error,
            validation_loss=loss if isfinite(loss) else inf,
            curve=tuple(point[f"{part}_error"] for point in record.curves),
            validation_images=record.provenance["examples"][part],
            period=period,
            at_chance=at_chance(record, part),
            value=metric.observe([record], part, plan.target).value if metric else inf,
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


def unbracketed(
    space: Space, trials: Sequence[Trial], best: Trial
) -> Iterator[tuple[str, str, str]]:
    """Each setting and side of the winner on which no value tried did worse, with advice."""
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
            yield name, side, advice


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
