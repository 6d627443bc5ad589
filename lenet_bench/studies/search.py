"""A search with Optuna, on validation data and equal budgets.

Trials go in batches fixed by their numbers, and each draws on its own seed and the earlier batches
alone.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from ruamel.yaml import YAML, YAMLError

from lenet_bench.networks.effective import inert_settings
from lenet_bench.results.record import Record
from lenet_bench.results.report_folder import contents_of
from lenet_bench.results.store import Store
from lenet_bench.studies.command import STORED_STUDY
from lenet_bench.studies.plan import Plan, Variant
from lenet_bench.studies.points import Points, point_key
from lenet_bench.studies.pruning import thresholds
from lenet_bench.studies.trials import FINALISTS, Budget, Trial, TrialRun, Tuner, finalists, winner

if TYPE_CHECKING:
    import optuna

JOURNAL = "optuna.log"


class Searcher(Tuner):
    """One seed's search, whose best trial is that seed's result."""

    kind = "candidate"

    def __init__(self, plan: Plan, variant: Variant, seed: int, points: Points) -> None:
        from lenet_bench.studies.sampling import Sampler

        super().__init__(plan, variant, seed)
        assert plan.search
        self._search = search = plan.search
        self.budget = Budget(*[search.trials] * 3)
        self._points = points
        self._keys: dict[int, str] = {}
        self._sampler = Sampler(search, variant.space, None if search.once else seed)
        self._runs: dict[str, TrialRun] = {}
        self._proposed: list[tuple[int, dict[str, Any], TrialRun]] = []

    def _propose_trials(self) -> list[TrialRun]:
        """A repeated point gets the run that it had before."""
        search, done = self._search, len(self.trials)
        distinct = {trial.run_id: trial for trial in self.trials}.values()
        complete = [trial.curve for trial in distinct if trial.state == "complete"]
        pruned = [trial.curve for trial in distinct if trial.state == "pruned"]
        label, self._proposed = self.variant.label, []
        for number in range(done, min(done + search.batch, search.trials)):
            earlier = [trial.run_id for trial in self.trials] + [r.id for *_, r in self._proposed]
            key = point_key(search, self.variant.space, [self._unpruned({}).id, *earlier])
            known = self._points.get(key) or self._points.reported.get((label, *earlier))
            point = self._sampler.ask(number, lambda p: self._unpruned(p).id in self._runs, known)
            self._keys[number] = key
            run = self._unpruned(point)
            budgeted = run.recipe.presentations
            length = min(map(len, complete), default=1) if budgeted else run.recipe.epochs
            limits = thresholds(search.pruner, number, length, complete, pruned)
            run = self._runs.setdefault(run.id, replace(run, pruning=limits, number=number))
            self._proposed.append((number, point, run))
        return [run for *_, run in self._proposed]

    def _learn_trials(self, records: Mapping[str, Record]) -> None:
        from lenet_bench.studies.sampling import params_of

        for number, point, run in self._proposed:
            if run.id in records:
                self._points.put(self._keys[number], params_of(point))
                self.trials.append(self._trial(number, point, run, records[run.id]))
                self._sampler.tell(self.trials[-1])

    def _unpruned(self, point: Mapping[str, Any]) -> TrialRun:
        variant = self.variant
        recipe = variant.recipe.with_settings(point)
        return TrialRun(recipe, self.seed, variant.fingerprint, self.kind, variant=variant.label)


class SearcherOnce(Searcher):
    """A variant's only search, whose winner is then trained on the study's seeds.

    The first of `seeds` is the search's, and the others are the run-off's.
    """

    kind = "trial"

    def __init__(self, plan: Plan, variant: Variant, seeds: Sequence[int], points: Points) -> None:
        super().__init__(plan, variant, seeds[0], points)
        trials, runoff = self._search.trials, FINALISTS * len(seeds[1:])
        self.budget = Budget(trials, trials + runoff / 2, trials + runoff)
        self.runoff_lacks = False
        self._further = seeds[1:]
        self._runoff: dict[Trial, list[Any]] = {}

    @property
    def best(self) -> Trial | None:
        """So far, if the search is unfinished."""
        return winner(self.trials)

    def _propose_trials(self) -> list[TrialRun]:
        if batch := super()._propose_trials():
            return batch
        if self._runoff or not self._further:
            return []
        self._runoff = {
            trial: [replace(trial.run, seed=seed, pruning=()) for seed in self._further]
            for trial in finalists(self.trials)
        }
        return [run for own in self._runoff.values() for run in own]

    def _learn_trials(self, records: Mapping[str, Record]) -> None:
        super()._learn_trials(records)
        found = [records.get(run.id) for own in self._runoff.values() for run in own]
        self.runoff_lacks = any(record is None or record.status == "failed" for record in found)
        if not self.runoff_lacks:
            repeats = {
                t.run_id: tuple(self._trial(t.number, t.settings, r, records[r.id]) for r in own)
                for t, own in self._runoff.items()
            }
            self.trials = [replace(t, runoff=repeats.get(t.run_id, ())) for t in self.trials]


def stored_points(plan: Plan, store: Store, writable: bool) -> Points:
    """With those in the study's report, if that is of release 1.1 and of the same search."""
    report, reported = store.reports / plan.name, {}
    if plan.search and (report / JOURNAL).is_file() and not contents_of(report):
        from lenet_bench.studies.sampling import points_in

        with suppress(OSError, ValueError, LookupError, TypeError, YAMLError):
            stored = YAML(typ="safe", pure=True).load(report / STORED_STUDY)["search"]
            budgets = {"trials": 0, "runoff": 0, "once": True}  # which change no point
            if stored | budgets == plan.resolved["search"] | budgets:
                reported = points_in(report / JOURNAL)
    return Points(store.points, writable, reported)


def optuna_studies(plan: Plan, trials: Sequence[Trial]) -> dict[str, "optuna.Study"]:
    """Each variant's trials, of all its seeds, as an Optuna study in memory, by label."""
    return _studies(plan, trials, None)


def journal(plan: Plan, trials: Sequence[Trial]) -> bytes:
    """The search as an Optuna journal, which `optuna-dashboard` opens."""
    with TemporaryDirectory() as folder:
        _studies(plan, trials, path := Path(folder, JOURNAL))
        return path.read_bytes()


def importances(plan: Plan, trials: Sequence[Trial]) -> dict[str, dict[str, float]]:
    """For each variant whose trials can say, each searched setting's share by PED-ANOVA."""
    studies = optuna_studies(plan, trials)
    if not studies:
        return {}
    from lenet_bench.studies.sampling import ped_anova

    effective: dict[str, set[str]] = defaultdict(set)
    for trial in trials:
        effective[trial.variant] |= trial.settings.keys() - inert_settings(trial.run.recipe).keys()
    shares = {label: ped_anova(study, sorted(effective[label])) for label, study in studies.items()}
    return {label: own for label, own in shares.items() if own}


def _studies(plan: Plan, trials: Sequence[Trial], path: Path | None) -> dict[str, "optuna.Study"]:
    if plan.search is None or not trials:
        return {}
    from lenet_bench.studies.sampling import as_study, journal_at

    by_variant = defaultdict(list)
    for trial in trials:
        by_variant[trial.variant].append(trial)
    storage = journal_at(path) if path else None
    return {
        v.label: as_study(v.space, f"{plan.name}: {v.label}", by_variant[v.label], storage)
        for v in plan.variants
        if v.label in by_variant
    }
