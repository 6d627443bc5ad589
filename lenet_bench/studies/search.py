"""Tuning each variant with Optuna, on validation data and equal budgets.

Trials go in batches fixed by their numbers, and each draws on its own seed and the earlier batches
alone. So running a search again replays it from the stored points and records, on any number of
workers, and carries on from wherever it stopped.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from ruamel.yaml import YAML, YAMLError

from lenet_bench.networks.effective import inert_settings
from lenet_bench.results.record import Record
from lenet_bench.results.report_folder import contents_of
from lenet_bench.results.store import Store
from lenet_bench.studies.command import STORED_STUDY
from lenet_bench.studies.plan import Plan, Search, Variant
from lenet_bench.studies.points import Points, point_key
from lenet_bench.studies.pruning import thresholds
from lenet_bench.studies.trials import Trial, TrialRun, finalists, unbracketed, winner

if TYPE_CHECKING:
    import optuna

Train = Callable[[Sequence[TrialRun], str], Mapping[str, Record]]

JOURNAL = "optuna.log"
_SEARCH_SEED = 1_000_000


def tune(plan: Plan, run: Train, points: Points | None = None) -> tuple[Plan, list[Trial]]:
    """The plan with each variant's winning recipe and the search's warnings, and the trials.

    `run` gets each batch of all the variants at once, which keeps the workers busy. A variant's
    search ends at the first batch for which `run` does not return every record.
    """
    search = plan.search
    if search is None:
        return plan, []
    taken = set(plan.seeds)
    seed, *further = islice((s for s in count(_SEARCH_SEED) if s not in taken), 1 + search.runoff)
    tuners = [_Tuner(search, variant, seed, points or Points()) for variant in plan.variants]
    for first in range(0, search.trials, search.batch):
        numbers = range(first, min(first + search.batch, search.trials))
        going = [tuner for tuner in tuners if len(tuner.trials) == first]
        if not going:
            break
        runs = [r for tuner in going for r in tuner.propose(numbers)]
        title = f"trials {first + 1}-{numbers.stop} of {search.trials}"
        records = run(runs, title)
        for tuner in going:
            tuner.learn(records)
    open_runoffs = _run_off([t for t in tuners if len(t.trials) == search.trials], further, run)

    variants, trials = [], []
    warnings: list[str] = []
    for tuner in tuners:
        variant, best = tuner.variant, winner(tuner.trials)
        inert = inert_settings(best.run.recipe) if best else {}
        tuned = {name: x for name, x in best.settings.items() if name not in inert} if best else {}
        held_out = {} if plan.measured_by.part == "validation" else {"validation": 0}
        recipe = variant.recipe.with_settings(tuned | held_out)
        variants.append(replace(variant, recipe=recipe, tuned=tuned))
        trials += [replace(trial, best=trial is best) for trial in tuner.trials]
        warnings += unbracketed(variant.space, tuner.trials, best) if best else ()
    warnings += _shortfalls(search, tuners)
    warnings += (f'the run-off of "{x}" is unfinished, so one seed chose' for x in open_runoffs)
    return replace(plan, variants=tuple(variants), warnings=(*plan.warnings, *warnings)), trials


def stored_points(plan: Plan, store: Store, writable: bool) -> Points:
    """With those in the study's report, if that is of release 1.1 and of the same search."""
    report, reported = store.reports / plan.name, {}
    if plan.search and (report / JOURNAL).is_file() and not contents_of(report):
        from lenet_bench.studies.sampling import points_in

        with suppress(OSError, ValueError, LookupError, TypeError, YAMLError):
            stored = YAML(typ="safe", pure=True).load(report / STORED_STUDY)["search"]
            budgets = {"trials": 0, "runoff": 0}  # which change no point
            if stored | budgets == plan.resolved["search"] | budgets:
                reported = points_in(report / JOURNAL)
    return Points(store.points, writable, reported)


class _Tuner:
    """One variant's search."""

    def __init__(self, search: Search, variant: Variant, seed: int, points: Points) -> None:
        from lenet_bench.studies.sampling import Sampler

        self.variant = variant
        self.trials: list[Trial] = []
        self._search = search
        self._seed = seed
        self._points = points
        self._keys: dict[int, str] = {}
        self._sampler = Sampler(search, variant.space)
        self._runs: dict[str, TrialRun] = {}
        self._proposed: list[tuple[int, dict[str, Any], TrialRun]] = []

    def propose(self, numbers: range) -> list[TrialRun]:
        """A batch's runs. A repeated point gets the run that it had before."""
        distinct = {trial.run_id: trial for trial in self.trials}.values()
        complete = [trial.curve for trial in distinct if trial.state == "complete"]
        pruned = [trial.curve for trial in distinct if trial.state == "pruned"]
        label, self._proposed = self.variant.label, []
        for number in numbers:
            earlier = [trial.run_id for trial in self.trials] + [r.id for *_, r in self._proposed]
            key = point_key(self._search, self.variant.space, [self._unpruned({}).id, *earlier])
            known = self._points.get(key) or self._points.reported.get((label, *earlier))
            point = self._sampler.ask(number, lambda p: self._unpruned(p).id in self._runs, known)
            self._keys[number] = key
            run = self._unpruned(point)
            limits = thresholds(self._search.pruner, number, run.recipe.epochs, complete, pruned)
            run = self._runs.setdefault(run.id, replace(run, pruning=limits, number=number))
            self._proposed.append((number, point, run))
        return [run for *_, run in self._proposed]

    def learn(self, records: Mapping[str, Record]) -> None:
        from lenet_bench.studies.sampling import params_of

        for number, point, run in self._proposed:
            if run.id in records:
                self._points.put(self._keys[number], params_of(point))
                self.trials.append(
                    Trial.of(self.variant.label, number, point, run, records[run.id])
                )
                self._sampler.tell(self.trials[-1])

    def _unpruned(self, point: Mapping[str, Any]) -> TrialRun:
        recipe = self.variant.recipe.with_settings(point)
        return TrialRun(recipe, self._seed, self.variant.fingerprint, variant=self.variant.label)


def _run_off(tuners: Sequence[_Tuner], seeds: Sequence[int], run: Train) -> list[str]:
    """Give finalists their results on `seeds`. Returns the variants for which one is lacking."""
    runs = {
        trial: [replace(trial.run, seed=seed, pruning=()) for seed in seeds]
        for tuner in tuners
        for trial in finalists(tuner.trials)
        if seeds
    }
    records = run([r for own in runs.values() for r in own], "run-off") if runs else {}
    results = {key: record for key, record in records.items() if record.status != "failed"}
    lacking = {
        trial.variant: None for trial, own in runs.items() for r in own if r.id not in results
    }
    for tuner in tuners:
        label = tuner.variant.label
        repeats = {
            t.run_id: tuple(
                Trial.of(label, t.number, t.settings, r, results[r.id]) for r in runs[t]
            )
            for t in tuner.trials
            if t in runs and label not in lacking
        }
        tuner.trials = [replace(t, runoff=repeats.get(t.run_id, ())) for t in tuner.trials]
    return list(lacking)


def _shortfalls(search: Search, tuners: Sequence[_Tuner]) -> list[str]:
    warnings = []
    done, due = sum(len(tuner.trials) for tuner in tuners), search.trials * len(tuners)
    if done < due:
        warnings.append(f"the search is unfinished: {done:,} of {due:,} trials have run")
    for tuner in tuners:
        if len(tuner.trials) == search.trials and not winner(tuner.trials):
            warnings.append(
                f'every trial of "{tuner.variant.label}" diverged or failed, so it is not tuned'
            )
    return warnings


def optuna_studies(plan: Plan, trials: Sequence[Trial]) -> dict[str, "optuna.Study"]:
    """Each variant's search as an Optuna study in memory, by label."""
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
