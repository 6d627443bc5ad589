"""The search as Optuna sees it. Only this module imports Optuna."""

import hashlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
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

from lenet_bench.studies.plan import Range, Search, Space
from lenet_bench.studies.points import Params
from lenet_bench.studies.trials import Trial
from lenet_bench.studies.values import number_kind, show

Point = dict[str, Any]

_OPENING = 8
_MAX_LISTED = 10_000
_STATES = {
    "complete": TrialState.COMPLETE,
    "diverged": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}

optuna.logging.set_verbosity(optuna.logging.WARNING)


class Sampler:
    """Proposes one search's points. Where each of a study's seeds searches, `seed` moves them.

    Optuna stores no sampler state, so each trial has a sampler of its own, seeded by its number.
    A search opens with points spread over the space, the same for every variant. One that lists
    all its values and has no seed needs none, as it repeats no point: it draws them as release
    1.0 did, whose trials it thus finds.
    """

    def __init__(self, search: Search, space: Space, seed: int | None = None) -> None:
        search = search if seed is None else replace(search, seed=_hashed(search.seed, seed))
        self._search, self._space = search, space
        self._distributions = _distributions(space)
        self._study = optuna.create_study(direction="minimize")
        self._open: dict[int, optuna.Trial] = {}
        self._listed = _every_point(space)
        self._startup = max(search.batch, 2 * len(space) + 2)
        spread = search.seed or any(isinstance(values, Range) for values in space.values())
        self._opening = _opening(search, space, max(self._startup, _OPENING)) if spread else []

    def ask(self, number: int, tried: Callable[[Point], bool], stored: Params | None) -> Point:
        """The next point, which is the `stored` one if this trial was proposed before.

        In a space of few points, none is repeated until all have been tried.
        """
        seed = _hashed(self._search.seed, number) if self._opening else number
        self._study.sampler = (
            optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=self._startup, constant_liar=True
            )
            if self._search.sampler == "tpe"
            else optuna.samplers.RandomSampler(seed=seed)
        )
        if number < len(self._opening):
            self._study.enqueue_trial(params_of(self._opening[number]))
        trial = self._study.ask(self._distributions)
        point = drawn = _point(self._space, trial.params)
        if stored and number >= len(self._opening):
            point = _point(self._space, stored)
        elif tried(point):
            point = next((p for p in self._listed if not tried(p)), point)
        if point != drawn:
            self._study.tell(trial, state=TrialState.FAIL)
            self._study.enqueue_trial(params_of(point))
            trial = self._study.ask(self._distributions)
        self._open[number] = trial
        return point

    def tell(self, result: Trial) -> None:
        trial = self._open.pop(result.number)
        state = _STATES[result.state]
        if state == TrialState.PRUNED:
            trial.report(result.curve[-1], len(result.curve))
        score = result.validation_error if state == TrialState.COMPLETE else None
        self._study.tell(trial, score, state=state)


def _opening(search: Search, space: Space, count: int) -> list[Point]:
    """Sobol's points: the first 2^k have one in each 2^k-th of every range.

    Flipping binary digits keeps that, and is how the seed moves them. Each lies in the middle of
    a cell, out of which rounding cannot take it. Optuna's QMC sampler is not used, as it draws its
    first point and all listed values at random.
    """
    from scipy.stats import qmc

    names, bits = search.settings, max((count - 1).bit_length(), 6)
    cells = (qmc.Sobol(len(names), scramble=False).random_base2(bits) * 2**bits).astype(int)
    flips = np.array([_hashed(search.seed, name) % 2**bits for name in names])
    shares = ((cells[:count] ^ flips) + 0.5) / 2**bits
    return [
        {name: _at(name, values, float(row[names.index(name)])) for name, values in space.items()}
        for row in shares
    ]


def _at(name: str, values: Range | tuple[Any, ...], share: float) -> Any:
    if not isinstance(values, Range):
        return values[int(share * len(values))]
    whole = number_kind(name) is int
    low, high = values.low - whole / 2, values.high + whole / 2
    value = low * (high / low) ** share if values.log else low + (high - low) * share
    return round(value) if whole else _rounded(value, values)


def _hashed(*parts: object) -> int:
    """Generators with consecutive seeds may well start alike."""
    return int.from_bytes(hashlib.sha256(ascii(parts).encode()).digest()[:4])


def as_study(
    space: Space, name: str, trials: Sequence[Trial], storage: JournalStorage | None = None
) -> optuna.Study:
    study = optuna.create_study(study_name=name, direction="minimize", storage=storage)
    distributions = _distributions(space)
    for trial in trials:
        frozen = optuna.trial.create_trial(
            state=_STATES[trial.state],
            value=trial.validation_error,
            params=params_of(trial.settings),
            distributions=distributions,
            intermediate_values=dict(enumerate(trial.curve, 1)),
            user_attrs={"run_id": trial.run_id, "state": trial.state, "seed": trial.run.seed},
        )
        if trial.period:  # Optuna's times are local and naive
            frozen.datetime_start, frozen.datetime_complete = (
                datetime.fromisoformat(time).astimezone().replace(tzinfo=None)
                for time in trial.period
            )
        study.add_trial(frozen)
    return study


def journal_at(path: Path) -> JournalStorage:
    # The default lock is a symbolic link, which Windows restricts.
    return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))


def points_in(journal: Path) -> dict[tuple[str, ...], Params]:
    storage, points = journal_at(journal), {}
    for name in optuna.get_all_study_names(storage):
        key: tuple[str, ...] = (name.partition(": ")[2],)
        for trial in optuna.load_study(study_name=name, storage=storage).trials:
            points[key] = trial.params
            key += (trial.user_attrs["run_id"],)
    return points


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


def _distributions(space: Space) -> dict[str, BaseDistribution]:
    distributions: dict[str, BaseDistribution] = {}
    for name, values in space.items():
        if not isinstance(values, Range):
            distributions[name] = CategoricalDistribution([_choice(value) for value in values])
        elif number_kind(name) is int:
            distributions[name] = IntDistribution(int(values.low), int(values.high), values.log)
        else:
            distributions[name] = FloatDistribution(values.low, values.high, values.log)
    return distributions


def _choice(value: Any) -> Any:
    """Optuna takes no tuples, so layer sizes go by their label."""
    return show(value) if isinstance(value, tuple) else value


def params_of(point: Point) -> Params:
    return {name: _choice(value) for name, value in point.items()}


def _point(space: Space, params: dict[str, Any]) -> Point:
    """Reals are rounded to a hundredth of their range or finer, to be easy to type."""
    point = {}
    for name, values in space.items():
        value = params[name]
        if not isinstance(values, Range):
            value = next(choice for choice in values if _choice(choice) == value)
        elif number_kind(name) is not int:
            value = _rounded(value, values)
        point[name] = value
    return point


def _rounded(value: float, limits: Range) -> float:
    span = limits.high - limits.low
    scale = min(value, span) if limits.log else span
    return min(max(round(value, 2 - floor(log10(scale))), limits.low), limits.high)


def _every_point(space: Space) -> Iterator[Point]:
    """All the points of a small space in a fixed random order, and none of any other."""
    axes: list[Sequence[Any]] = []
    for name, values in space.items():
        if not isinstance(values, Range):
            axes.append(values)
        elif number_kind(name) is int and values.high - values.low < _MAX_LISTED:
            axes.append(range(int(values.low), int(values.high) + 1))
        else:
            return
    if prod(map(len, axes)) <= _MAX_LISTED:
        points = list(product(*axes))
        for i in np.random.default_rng(0).permutation(len(points)):
            yield dict(zip(space, points[i], strict=True))
