"""A study's tuning: which walks or searches it has, and what they make of its variants."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import Any

from lenet_bench.networks.effective import inert_settings
from lenet_bench.results.record import Record
from lenet_bench.results.run import Run
from lenet_bench.studies.plan import FIRST_ROUND, Plan, Variant
from lenet_bench.studies.points import Points
from lenet_bench.studies.search import Searcher, SearcherOnce
from lenet_bench.studies.shortfalls import about_searches, about_seeds
from lenet_bench.studies.trials import Budget, Trial, Tuner
from lenet_bench.studies.walk import PILOTS, Pilot, Walk, median_rate
from lenet_bench.training.outcome import Outcome

Train = Callable[..., Any]
"""`Runner.run`, with its runs, a title and the keyword `sequel`."""

_SPARE_SEEDS = 1_000_000


class Tuning:
    """`on_kept` is told of each seed's result, with its trials, as soon as that is known."""

    def __init__(
        self,
        train: Train,
        points: Points | None = None,
        on_kept: Callable[[Tuner], None] = lambda tuner: None,
    ) -> None:
        self._train, self._points, self._on_kept = train, points or Points(), on_kept
        self._tuners: dict[tuple[str, int], dict[int, Tuner]] = defaultdict(dict)

    @property
    def trials(self) -> list[Trial]:
        tuners = [tuner for own in self._tuners.values() for tuner in own.values()]
        bests = {tuner.best for tuner in tuners if not isinstance(tuner, Pilot)}
        return [replace(trial, best=trial in bests) for tuner in tuners for trial in tuner.trials]

    @property
    def finished(self) -> bool:
        return all(tuner.finished for own in self._tuners.values() for tuner in own.values())

    def tune(self, plan: Plan, title: str = "") -> Plan:
        """The plan with each variant's winners, and with warnings about them.

        A later round of seeds carries on from the earlier ones.
        """
        if plan.walks:
            self._walk(plan, _spare_seeds(plan, PILOTS, plan.seeds[0]), title)
        elif plan.tunes_each_seed:
            new = self._new(plan, plan.seeds)
            self._finish([Searcher(plan, v, seed, self._points) for v, seed in new], title)
        elif plan.search:
            seeds = _spare_seeds(plan, 1 + plan.search.runoff)
            new = self._new(plan, seeds[:1])
            searches = [SearcherOnce(plan, v, seeds, self._points) for v, _ in new]
            self._finish(searches, f"{plan.name}, search")
        else:
            return plan
        tuned = self._with_kept if plan.tunes_each_seed else self._with_winner
        warnings = dict.fromkeys(self._warnings(plan))
        variants = tuple(
            replace(tuned(plan, v), other_folds=tuple(tuned(plan, x) for x in v.other_folds))
            for v in plan.variants
        )
        return replace(plan, variants=variants, warnings=(*plan.warnings, *warnings))

    def trials_left(self, plan: Plan) -> Budget:
        """Of a plan that tunes each seed."""
        budgets = dict.fromkeys(plan.seeds, Walk.budget)
        if plan.search:
            budgets = dict.fromkeys(plan.seeds, Budget(*[plan.search.trials] * 3))
        else:
            budgets |= dict.fromkeys(_spare_seeds(plan, PILOTS, plan.seeds[0]), Pilot.budget)
        left = [[0.0, 0.0, 0.0]]
        for variant in {(v.identity, str(v.space)): v for v in plan.folds}.values():
            for seed, budget in budgets.items():
                tuner = self._of(variant).get(seed)
                if not (tuner and tuner.finished):
                    left.append([max(x - len(tuner.trials if tuner else ()), 1) for x in budget])
        return Budget(*map(sum, zip(*left, strict=True)))

    def _walk(self, plan: Plan, spare: Sequence[int], title: str) -> None:
        """The pilots, then the seeds in the rounds of `seeds: auto`, however many there are.

        Each round starts from the median of those before it, or else the luck of three pilots would
        lean every seed one way. More seeds thus leave the first ones as they are.
        """

        def runs_after(done: int) -> float:
            return len(self._new(plan, plan.seeds[done:])) * Walk.budget.usual

        pilots = [Pilot(plan, v, seed, v.recipe.lr) for v, seed in self._new(plan, spare)]
        self._finish(pilots, f"{plan.name}, pilots", runs_after(0))
        done = 0
        while done < len(plan.seeds):
            starts = {}
            for variant in plan.folds:
                own = self._of(variant)
                before = [[own.get(seed) for seed in seeds] for seeds in (plan.seeds[:done], spare)]
                if all(walk and walk.finished for walks in before for walk in walks):
                    rates = (median_rate(list(filter(None, walks))) for walks in before)
                    starts[variant] = next(filter(None, rates), None)
            seeds, done = plan.seeds[done : max(2 * done, FIRST_ROUND)], max(2 * done, FIRST_ROUND)
            new = [(v, seed) for v, seed in self._new(plan, seeds) if v in starts]
            walks = [Walk(plan, v, seed, starts[v]) for v, seed in new]
            self._finish(walks, title, runs_after(done))

    def _of(self, variant: Variant) -> dict[int, Tuner]:
        """By seed. Folds share nothing, since one's training images are another's test images."""
        return self._tuners[variant.label, variant.recipe.fold]

    def _new(self, plan: Plan, seeds: Sequence[int]) -> list[tuple[Variant, int]]:
        """Seed by seed, so that a study that stops half way is already a fair comparison."""
        return [(v, s) for s in seeds for v in plan.folds if s not in self._of(v)]

    def _finish(self, tuners: Sequence[Tuner], title: str, runs_after: float = 0) -> None:
        for tuner in tuners:
            self._of(tuner.variant)[tuner.seed] = tuner
        batches = _Batches(runs_after, self._on_kept)
        if runs := [run for tuner in tuners for run in batches.next_of(tuner)]:
            self._train(runs, title, sequel=batches)
        for tuner in batches.awaited:
            tuner.learn(batches.records)

    def _with_kept(self, plan: Plan, variant: Variant) -> Variant:
        """A seed whose tuning is unfinished gets a run that has no record."""
        own, kept = self._of(variant), {}
        for seed in plan.seeds:
            best = own[seed].best if seed in own else None
            kept[seed] = best.run if best else replace(variant.run(seed), kind="unfinished")
        return replace(variant, kept=kept)

    def _with_winner(self, plan: Plan, variant: Variant) -> Variant:
        (search,) = self._of(variant).values()
        best = search.best
        inert = inert_settings(best.run.recipe) if best else {}
        tuned = {name: x for name, x in best.settings.items() if name not in inert} if best else {}
        held_out = {} if plan.measured_by.part == "validation" else {"validation": 0}
        return replace(variant, recipe=variant.recipe.with_settings(tuned | held_out), tuned=tuned)

    def _warnings(self, plan: Plan) -> list[str]:
        tuners = {
            v: [tuner for fold in v.folds for tuner in self._of(fold).values()]
            for v in plan.variants
        }
        if plan.tunes_each_seed:
            return [line for v in plan.variants for line in about_seeds(v, tuners[v])]
        return list(about_searches([tuner for own in tuners.values() for tuner in own]))


class _Batches:
    """Gives each tuner's next batch as soon as its last one has records. It is a `Sequel`."""

    def __init__(self, runs_after: float, on_kept: Callable[[Tuner], None]) -> None:
        self.records: dict[str, Record] = {}
        self.candidates: dict[str, Outcome] = {}
        self.awaited: dict[Tuner, set[str]] = {}
        """The ids of the runs for which each unfinished tuner waits."""
        self._waiting: dict[str, list[Tuner]] = defaultdict(list)
        self._left: dict[Tuner, float] = {}
        self._runs_after, self._on_kept = runs_after, on_kept

    def next_of(self, tuner: Tuner) -> Sequence[Run]:
        if runs := tuner.propose():
            self.awaited[tuner] = {run.id for run in runs}
            self._left[tuner] = max(self._left.get(tuner, tuner.budget.usual) - len(runs), 0)
            for run_id in self.awaited[tuner]:
                self._waiting[run_id].append(tuner)
        else:
            tuner.finished = True
            del self.awaited[tuner], self._left[tuner]
            if tuner.kind == "candidate":
                self._on_kept(tuner)
        self._drop_snapshots(tuner)
        return runs

    def _drop_snapshots(self, tuner: Tuner) -> None:
        """All but its leader's, and those too once it is finished."""
        leader = tuner.leader
        for trial in tuner.trials if self.candidates else ():
            if tuner.finished or (leader and trial.run_id != leader.run_id):
                self.candidates.pop(trial.run.tested.id, None)

    def after(self, record: Record) -> list[Run]:
        self.records[record.id] = record
        runs: list[Run] = []
        for tuner in self._waiting.pop(record.id, ()):
            self.awaited[tuner].remove(record.id)
            if not self.awaited[tuner]:
                tuner.learn(self.records)
                runs += self.next_of(tuner)
        return runs

    def to_come(self) -> float:
        return sum(self._left.values()) + self._runs_after


def _spare_seeds(plan: Plan, wanted: int, offset: int = 0) -> list[int]:
    return list(islice((s for s in count(_SPARE_SEEDS + offset) if s not in plan.seeds), wanted))
