"""A study as a session's subject: its search, then its seeds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isfinite, nan
from pathlib import Path

from lenet_bench.analysis.tables import Tables, tabulate
from lenet_bench.errors import InputError
from lenet_bench.notices import warn
from lenet_bench.results.record import Record
from lenet_bench.results.store import Store
from lenet_bench.results.tracking import Group, Tracker
from lenet_bench.session import Records, Session
from lenet_bench.studies import search
from lenet_bench.studies.naming import portable_word
from lenet_bench.studies.plan import Plan, Variant
from lenet_bench.studies.trials import Trial, TrialRun
from lenet_bench.studies.values import show
from lenet_bench.subjects.rounds import follow_rounds
from lenet_bench.subjects.stored import remember

JOURNAL = "optuna.log"
_SPREAD = ("n", "mean", "median", "sd", "ci_low", "ci_high")


@dataclass(frozen=True, eq=False)
class Analysis:
    plan: Plan
    """With a search's winners."""
    trials: Sequence[Trial]
    tables: Tables


class StudySubject:
    """In MLflow each variant is a parent run, and so is each variant's search."""

    def __init__(self, plan: Plan, command: str) -> None:
        self.name, self.description = plan.name, plan.question
        self._plan, self._command = plan, command
        self._searches: dict[str, Group] = {}
        self._groups: dict[str, Group] = {}

    def investigate(self, session: Session) -> Analysis:
        _warn(self._plan.warnings)
        searching = (v for v in self._plan.variants if v.space)
        self._searches = {v.label: _group(v, f"{v.label}, search", v.space) for v in searching}
        plan, trials = search.tune(self._plan, lambda *batch: self._try(session, *batch))
        self._groups = {v.label: _group(v, v.label) for v in plan.variants}
        if session.records or session.options.training:
            _warn(plan.warnings[len(self._plan.warnings) :])
        plan = follow_rounds(plan, lambda *round_: self._train(session, *round_))
        if not session.records:
            raise InputError(
                f"{session.store.folder} has no run of {self.name}; "
                f"train them with: {self._command}"
            )
        return Analysis(plan, trials, tabulate(plan, _judged(session.records), trials))

    def _try(self, session: Session, runs: Sequence[TrialRun], title: str) -> Records:
        def log(record: Record) -> None:
            for run in runs:
                if run.id == record.id:
                    name = f"{run.variant}, trial {run.number}"
                    name += f", seed {run.seed}" * (title == search.RUNOFF)
                    session.log(self._searches[run.variant], record, name)

        for run in runs:
            if run.id in session.records:  # another variant has tried it
                log(session.records[run.id])
        return session.obtain(runs, f"{self.name}, {title}", log)

    def _train(self, session: Session, plan: Plan, title: str) -> Records:
        holders = defaultdict(list)
        for variant in plan.variants:
            for seed in plan.seeds:
                holders[variant.run(seed).id].append(self._groups[variant.label])

        def log(record: Record) -> None:
            for group in holders[record.id]:
                session.log(group, record)

        return session.obtain([*plan.runs(), *plan.evaluations()], title, log)

    def write(self, folder: Path, found: Analysis, records: Records) -> None:
        from lenet_bench.reports.study.page import write_report

        write_report(folder, found.plan, found.tables, records, command=self._command)
        remember(Store(folder.parent.parent), found.plan, self._command)
        if found.trials:
            search.export_journal(found.plan, found.trials, folder / JOURNAL)

    def summarise(self, tracker: Tracker, found: Analysis, records: Records) -> Group | None:
        tuned = {variant.label: variant.tuned for variant in found.plan.variants}
        for trial in found.trials:
            if trial.best and trial.validation_error is not None:
                tags = {f"best.{name}": show(x) for name, x in tuned[trial.variant].items()}
                metrics = {"validation_error": trial.validation_error}
                tracker.summarise(self._searches[trial.variant], metrics, tags)
        self._add_evaluations(tracker, found, records)
        comparisons = found.tables.comparisons.set_index("variant").to_dict("index")
        rows = [row for row in found.tables.summary.to_dict("records") if row["n"] or row["failed"]]
        for row in rows:
            metrics = {f"{found.plan.metric}_{name}": float(row[name]) for name in _SPREAD}
            tags = {}
            if comparison := comparisons.get(row["variant"]):
                metrics["difference"] = float(comparison["difference"])
                tags = {name: str(comparison[name]) for name in ("baseline", "verdict")}
            tracker.summarise(self._groups[row["variant"]], metrics, tags)
        return self._groups[rows[0]["variant"]] if rows else None

    def _add_evaluations(self, tracker: Tracker, found: Analysis, records: Records) -> None:
        """They are metrics of the run that trained the network."""
        plan, runs = found.plan, found.tables.runs
        all_errors = dict(zip(runs.run_id, runs.get("all_error", ()), strict=False))
        for variant in plan.variants if plan.probes or plan.test_images == "all" else ():
            for seed in plan.seeds:
                own = {probe: plan.evaluation(variant, seed, probe) for probe in plan.probes}
                done = {k: records[r.id] for k, r in own.items() if r and r.id in records}
                metrics = {
                    f"probe.{k}": r.metrics["test_error"] for k, r in done.items() if r.metrics
                }
                run_id = variant.run(seed).id
                if isfinite(error := all_errors.get(run_id, nan)):
                    metrics["all_error"] = error
                if metrics:
                    tracker.add_metrics(self._groups[variant.label], records[run_id], metrics)

    def inputs(self, found: Analysis) -> Iterable[object]:
        """The summary stands for a plugin metric's code, which no record reflects."""
        from lenet_bench.reports.study.bundle import bundle

        carried = bundle(found.plan, self._command)
        return [self._command, carried, found.plan.warnings, found.tables.summary.to_csv()]


def _group(variant: Variant, label: str, searched: Iterable[str] = ()) -> Group:
    params = {"base": variant.preset, **variant.recipe.settings()}
    params["dataset"] = portable_word(variant.recipe.dataset)
    shared = {name: value for name, value in params.items() if name not in searched}
    return Group(label, variant.run(0).id, shared)


def _judged(records: Records) -> Records:
    return {run_id: record for run_id, record in records.items() if record.kind != "trial"}


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        warn(warning)
