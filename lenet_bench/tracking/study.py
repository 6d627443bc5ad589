"""A study in MLflow."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property, partial
from math import isfinite, nan
from types import SimpleNamespace
from typing import Any

from lenet_bench.recipes.registry import NO_PLUGINS
from lenet_bench.results.tracking import Group, Tracker
from lenet_bench.studies.naming import portable_word
from lenet_bench.studies.plan import Variant
from lenet_bench.studies.values import show

_SPREAD = ("n", "mean", "median", "sd", "ci_low", "ci_high")


def _load(registry: Any, record: Any) -> Any:
    from lenet_bench.inference.models import model_of

    return model_of(record, registry)


class Log(ExitStack):
    registry = NO_PLUGINS

    def __init__(self, workspace: Any, name: str, description: str, options: Any) -> None:
        super().__init__()
        self._options, self._arguments = options, (workspace, name, options, description)

    @cached_property
    def tracker(self) -> Tracker:
        return self.enter_context(Tracker(*self._arguments))

    @property
    def working(self) -> bool:
        return self.tracker.working

    def start(self) -> Any:
        return self.tracker

    def _log(self, group: Group, record: Any, name: Any = None) -> None:
        model = self._options.log_models and (record.kind, record.status) == ("network", "finished")
        self.tracker.log(group, record, name, partial(_load, self.registry) if model else None)


class StudyLog(Log):
    def __init__(self, workspace: Any, plan: Any, options: Any) -> None:
        super().__init__(workspace, plan.name, plan.question, options)
        self.registry = plan.registry
        self._searches = {v.label: _group(v, f"{v.label}, search", v.space) for v in plan.variants}

    def log_trial(self, run: Any, record: Any) -> None:
        name = f"{run.variant}, trial {run.number}, seed {run.seed}"
        self._log(self._searches[run.variant], record, name)

    def log_run(self, variant: Any, record: Any) -> None:
        self._log(_group(variant, variant.label), record)

    def conclude(
        self, plan: Any, tables: Any, trials: Any, records: Any, folder: Any, files: Any
    ) -> None:
        self._groups = {v.label: _group(v, v.label) for v in plan.variants}
        found = SimpleNamespace(plan=plan, tables=tables, trials=trials)
        if group := self.summarise(self.tracker, found, records):
            self.tracker.attach_report(group, folder)

    def summarise(self, tracker: Tracker, found: Any, records: Any) -> Group | None:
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

    def _add_evaluations(self, tracker: Tracker, found: Any, records: Any) -> None:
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


def _group(variant: Variant, label: str, searched: Iterable[str] = ()) -> Group:
    params = {"base": variant.preset, **variant.recipe.settings()}
    params["dataset"] = portable_word(variant.recipe.dataset)
    shared = {name: value for name, value in params.items() if name not in searched}
    return Group(label, variant.run(0).id, shared)
