"""The search as Optuna sees it. Only this module imports Optuna."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import floor, log10, prod
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from lenet_bench.studies.plan import Range, Search
from lenet_bench.studies.trials import Trial
from lenet_bench.studies.values import WHOLE, show

Point = dict[str, Any]

_MAX_LISTED = 10_000
_STATES = {
    "complete": TrialState.COMPLETE,
    "diverged": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}

optuna.logging.set_verbosity(optuna.logging.WARNING)


class Sampler:
    """Proposes one variant's points.

    Optuna stores no sampler state, so each trial has a sampler of its own, seeded by its number.
    That also gives every variant the same opening points.
    """

    def __init__(self, search: Search) -> None:
        self._search = search
        self._distributions = _distributions(search)
        self._study = optuna.create_study(direction="minimize")
        self._open: dict[int, optuna.Trial] = {}
        self._listed = _every_point(search)

    def ask(self, number: int, tried: Callable[[Point], bool]) -> Point:
        """The next point. In a space of few points, none is repeated until all have been tried."""
        search = self._search
        opening = max(search.batch, 2 * len(search.space) + 2)
        self._study.sampler = (
            optuna.samplers.TPESampler(seed=number, n_startup_trials=opening, constant_liar=True)
            if search.sampler == "tpe"
            else optuna.samplers.RandomSampler(seed=number)
        )
        trial = self._study.ask(self._distributions)
        point = _point(search, trial.params)
        if tried(point) and (fresh := next((p for p in self._listed if not tried(p)), None)):
            self._study.tell(trial, state=TrialState.FAIL)
            self._study.enqueue_trial(_params(fresh))
            trial, point = self._study.ask(self._distributions), fresh
        self._open[number] = trial
        return point

    def tell(self, result: Trial) -> None:
        trial = self._open.pop(result.number)
        state = _STATES[result.state]
        if state == TrialState.PRUNED:
            trial.report(result.curve[-1], len(result.curve))
        score = result.validation_error if state == TrialState.COMPLETE else None
        self._study.tell(trial, score, state=state)


def as_study(
    search: Search, name: str, trials: Sequence[Trial], storage: JournalStorage | None = None
) -> optuna.Study:
    study = optuna.create_study(study_name=name, direction="minimize", storage=storage)
    distributions = _distributions(search)
    study.add_trials(
        optuna.trial.create_trial(
            state=_STATES[trial.state],
            value=trial.validation_error,
            params=_params(trial.settings),
            distributions=distributions,
            intermediate_values=dict(enumerate(trial.curve, 1)),
            user_attrs={"run_id": trial.run_id, "state": trial.state},
        )
        for trial in trials
    )
    return study


def new_journal(path: Path) -> JournalStorage:
    path.unlink(missing_ok=True)
    # The default lock is a symbolic link, which Windows restricts.
    return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))


def ped_anova(study: optuna.Study, settings: list[str]) -> dict[str, float]:
    """Each setting's share of what sets the best trials apart; empty if the trials cannot say."""
    complete = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    if len({trial.value for trial in complete}) < 2 or not settings:
        return {}
    with warnings.catch_warnings(action="ignore"):
        shares = get_param_importances(
            study, evaluator=PedAnovaImportanceEvaluator(), params=settings
        )
    return {name: float(share) for name, share in shares.items()}


def _distributions(search: Search) -> dict[str, BaseDistribution]:
    distributions: dict[str, BaseDistribution] = {}
    for name, values in search.space.items():
        if not isinstance(values, Range):
            distributions[name] = CategoricalDistribution([_choice(value) for value in values])
        elif name in WHOLE:
            distributions[name] = IntDistribution(int(values.low), int(values.high), values.log)
        else:
            distributions[name] = FloatDistribution(values.low, values.high, values.log)
    return distributions


def _choice(value: Any) -> Any:
    """Optuna takes no tuples, so layer sizes go by their label."""
    return show(value) if isinstance(value, tuple) else value


def _params(point: Point) -> dict[str, Any]:
    return {name: _choice(value) for name, value in point.items()}


def _point(search: Search, params: dict[str, Any]) -> Point:
    """Reals are rounded to a hundredth of their range or finer, to be easy to type."""
    point = {}
    for name, values in search.space.items():
        value = params[name]
        if not isinstance(values, Range):
            value = next(choice for choice in values if _choice(choice) == value)
        elif name not in WHOLE:
            value = _rounded(value, values)
        point[name] = value
    return point


def _rounded(value: float, limits: Range) -> float:
    span = limits.high - limits.low
    scale = min(value, span) if limits.log else span
    return min(max(round(value, 2 - floor(log10(scale))), limits.low), limits.high)


def _every_point(search: Search) -> Iterator[Point]:
    """All the points of a small space in a fixed random order, and none of any other."""
    axes: list[Sequence[Any]] = []
    for name, values in search.space.items():
        if not isinstance(values, Range):
            axes.append(values)
        elif name in WHOLE and values.high - values.low < _MAX_LISTED:
            axes.append(range(int(values.low), int(values.high) + 1))
        else:
            return
    if prod(map(len, axes)) <= _MAX_LISTED:
        points = list(product(*axes))
        for i in np.random.default_rng(0).permutation(len(points)):
            yield dict(zip(search.space, points[i], strict=True))
