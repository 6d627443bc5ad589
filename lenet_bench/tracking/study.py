"""A study in MLflow.

Each variant is a parent run, with a child for each seed. A seed that is tuned lists its trials in a
tag. A search that runs once is another parent run, with a child for each distinct trial.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np

from lenet_bench.analysis.tables import Tables, value_column
from lenet_bench.results.record import Record
from lenet_bench.studies.naming import portable_word
from lenet_bench.studies.plan import Plan, Variant
from lenet_bench.studies.trials import Trial, TrialRun, Tuner
from lenet_bench.studies.values import label_of, show
from lenet_bench.tracking.entries import Curves, Entry, child_entry, parent_entry
from lenet_bench.tracking.options import TrackingOptions
from lenet_bench.tracking.tracker import Tracker

Records = Mapping[str, Record]

_SPREAD = ("n", "mean", "median", "sd", "ci_low", "ci_high")
_AVERAGED_CURVES = (
    *("test_error", "validation_error", "running_error"),
    *("test_loss", "validation_loss", "running_loss"),
)


class StudyLog(Tracker):
    def __init__(self, workspace: Path, plan: Plan, options: TrackingOptions) -> None:
        """`plan` is the study before any tuning."""
        super().__init__(workspace, plan.name, plan.question, options)
        self._plan = plan
        self._untuned = {variant.label: variant for variant in plan.variants}
        self._each_seed = plan.tunes_each_seed

    def log_trial(self, run: TrialRun, record: Record) -> None:
        if self.working and not self._each_seed:
            self._log(_trial_entry(self._search_entry(run.variant), run, record))

    def log_kept(self, tuner: Tuner, records: Records) -> None:
        if self.working and (best := tuner.best):
            variant = self._untuned[best.variant]
            parent = _parent_entry(variant, variant.label, self._plan.chosen_by_seed(variant))
            self._log(_seed_entry(parent, records[best.run_id], tuner.trials))

    def log_run(self, variant: Variant, record: Record) -> None:
        """An evaluation is no run of its own: `conclude` adds its errors to its network's run."""
        if self.working and record.kind != "evaluation":
            self._log(_seed_entry(_parent_entry(variant, variant.label), record, ()))

    def conclude(
        self,
        plan: Plan,
        tables: Tables,
        trials: Sequence[Trial],
        records: Records,
        folder: Path,
        files: Iterable[str | Path],
    ) -> None:
        """Bring the experiment into line with the study, and upload `files` from `folder`."""
        if not self.working:
            return
        entries: list[Entry] = []
        tried = defaultdict(list)
        for trial in trials:
            tried[trial.variant].append(trial)
        for variant in plan.variants:
            entries += _variant_entries(plan, variant, tables, records, tried[variant.label])
        for variant in () if self._each_seed else plan.variants:
            entries += self._search_entries(variant, tried[variant.label], records)
        value = value_column(plan)
        columns = [f"{value}_mean", "verdict", "baseline", "difference", value, f"{value}_sd"]
        columns += ["validation_error", *(f"best.{x}" for v in plan.variants for x in v.tuned)]
        self._conclude(entries, columns, folder, files, plan.registry)

    def _search_entry(self, label: str) -> Entry:
        variant = self._untuned[label]
        return _parent_entry(variant, f"{label}, search", searched=variant.space)

    def _search_entries(
        self, variant: Variant, trials: Sequence[Trial], records: Records
    ) -> Iterator[Entry]:
        if not trials:
            return
        parent = self._search_entry(variant.label)
        for trial in trials:
            if trial.best and trial.validation_error is not None:
                best = {f"best.{name}": show(value) for name, value in variant.tuned.items()}
                parent = parent.with_summary({"validation_error": trial.validation_error}, best)
        yield parent
        for trial in trials:
            for run in (trial.run, *(repeat.run for repeat in trial.runoff)):
                assert isinstance(run, TrialRun)
                yield _trial_entry(parent, run, records[run.id])


def _parent_entry(variant: Variant, name: str, searched: Iterable[str] = ()) -> Entry:
    params = {"base": variant.preset, **variant.recipe.settings()}
    params["dataset"] = portable_word(variant.recipe.dataset)
    own = {*searched, *(("fold", *variant.tuned) if variant.other_folds else ())}
    shared = {name: value for name, value in params.items() if name not in own}
    return parent_entry(name, variant.identity, shared)


def _trial_entry(search: Entry, run: TrialRun, record: Record) -> Entry:
    return child_entry(search, record, _name(f"{run.variant}, trial {run.number}", search, record))


def _name(stem: str, parent: Entry, record: Record) -> str:
    fold = "" if "fold" in parent.params else f", fold {record.settings.get('fold', 0)}"
    return f"{stem}, seed {record.seed}{fold}"


def _seed_entry(parent: Entry, record: Record, trials: Sequence[Trial]) -> Entry:
    lines = [
        f"{label_of(t.settings)}: " + (f"{t.validation_error:.3g}%" if t.learned else t.outcome)
        for t in sorted(trials, key=lambda trial: trial.run.recipe.lr)
        if (t.run.seed, t.run.recipe.fold) == (record.seed, record.settings.get("fold", 0))
    ]
    return child_entry(
        parent, record, _name(parent.name, parent, record), {"trials": "; ".join(lines)}
    )


def _variant_entries(
    plan: Plan, variant: Variant, tables: Tables, records: Records, trials: Sequence[Trial]
) -> Iterator[Entry]:
    rows = _rows(tables.runs, variant)
    if not rows:
        return
    (summary,) = _rows(tables.summary, variant)
    figures = {f"{value_column(plan)}_{name}": summary[name] for name in _SPREAD}
    tags = {}
    for comparison in _rows(tables.comparisons, variant):
        figures["difference"] = comparison["difference"]
        tags["baseline"] = comparison["baseline"]
        if isinstance(comparison["verdict"], str):
            tags["verdict"] = comparison["verdict"]
    curves = _mean_curves([records[row["run_id"]] for row in rows])
    parent = _parent_entry(variant, variant.label, plan.chosen_by_seed(variant))
    parent = replace(parent, curves=curves)
    yield parent.with_summary(figures, tags)
    for row in rows:
        entry = _seed_entry(parent, records[row["run_id"]], trials)
        yield entry.with_summary(_seed_figures(plan, variant, row, records))


def _seed_figures(
    plan: Plan, variant: Variant, row: Mapping[str, Any], records: Records
) -> dict[str, float]:
    """The value on which a seed is judged, and its errors on unused images and probes."""
    figures = {name: row[name] for name in (value_column(plan), "all_error")}
    for probe in plan.probes if row["fold"] == variant.recipe.fold else ():
        run = plan.evaluation(variant, row["seed"], probe)
        if run and run.id in records and records[run.id].metrics:
            figures[f"probe.{probe}"] = records[run.id].metrics["test_error"]
    return {name: value for name, value in figures.items() if not isnan(value)}


def _mean_curves(records: Sequence[Record]) -> Curves:
    """As in the report's figure, a run that stopped early keeps its last value."""
    seeds = [record.curves for record in records if record.curves]
    curves: Curves = {}
    longest: list[dict[str, float]] = max(seeds, key=len, default=[])
    for i, last in enumerate(longest):
        points = [seed[min(i, len(seed) - 1)] for seed in seeds]
        for name in _AVERAGED_CURVES:
            if all(name in point for point in points):
                mean = float(np.mean([point[name] for point in points]))
                curves.setdefault(f"{name}_mean_curve", {})[int(last["epoch"])] = mean
    return curves


def _rows(table: Any, variant: Variant) -> list[dict[str, Any]]:
    return table[table["variant"] == variant.label].to_dict("records")
