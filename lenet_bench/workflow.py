"""A study from its plan to its report: search, training, statistics, MLflow."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from lenet_bench.analysis.tables import Tables, tabulate
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.errors import InputError
from lenet_bench.execution.runner import Runner, RunnerOptions
from lenet_bench.notices import warn
from lenet_bench.recipes.plugins import install_plugins, loaded_plugins, refresh_registered
from lenet_bench.results.record import Record
from lenet_bench.results.run import Run
from lenet_bench.results.store import Store, workspace_lock
from lenet_bench.results.tracking import Group, ModelLoader, Tracker, TrackingOptions
from lenet_bench.studies import search
from lenet_bench.studies.plan import Plan, Variant
from lenet_bench.studies.planning import plan_study
from lenet_bench.studies.values import show

if TYPE_CHECKING:
    import optuna

JOURNAL = "optuna.log"
_SPREAD = ("n", "mean", "median", "sd", "ci_low", "ci_high")


@dataclass(frozen=True, eq=False, repr=False)
class StudyResult(Tables):
    """A study's tables, as pandas data frames with the columns of its report's CSV files."""

    name: str
    report: Path
    """The report's `index.html`."""
    crashed: dict[str, str]
    """The traceback of each run or trial that crashed, by run id."""
    tracked: bool
    """Whether everything reached MLflow."""
    _plan: Plan
    _trials: Sequence[search.Trial] = field(default=())

    def optuna_studies(self) -> dict[str, "optuna.Study"]:
        """Each variant's search, by label; empty if the study has none."""
        return search.optuna_studies(self._plan, self._trials)

    def __repr__(self) -> str:
        return f"{self.name}: {self.report}\n{self.summary.to_string(index=False)}"


@dataclass(frozen=True)
class Preview:
    """What running a plan would do."""

    plan: Plan
    cached: dict[str, int]
    """How many seeds of each variant have a record, by label."""
    to_train: int
    """Runs that several variants share count once."""
    cached_trials: int


def run_study(
    study: Path | str | Mapping[str, Any],
    *,
    overrides: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    name: str | None = None,
    out: Path | str = ".",
    data_dir: Path | str | None = None,
    mirror: str | None = None,
    force: bool = False,
    workers: int | None = None,
    engine: str = "auto",
    device: str = "auto",
    scheduler: str | None = None,
    tracking: bool = True,
    tracking_uri: str | None = None,
    log_models: bool = False,
) -> StudyResult:
    """Do what `lenet-bench run` does, and return the tables.

    `study` is a study file, a shipped study's name, or a mapping of a study file's keys.
    `overrides` is `--set`, and the other options are the flags of the same names. Bad input raises
    `InputError`. A run that crashes raises nothing: see the result's `crashed`.
    """
    tracker = TrackingOptions(tracking, tracking_uri, log_models)
    refresh_registered()
    data = DataOptions(Path(data_dir) if data_dir else None, mirror)
    plan = plan_study(study, overrides=overrides or {}, seeds=seeds, name=name, data=data)
    options = RunnerOptions(plan.data, workers, engine, device, scheduler, force)
    flags = {"engine": engine, "device": device}
    if isinstance(study, Mapping):
        command = recorded_command(["run", f"reports/{plan.name}/study.yaml"], None, **flags)
    else:
        command = recorded_command(["run", str(study)], overrides, seeds=seeds, name=name, **flags)
    return run_plan(plan, Path(out).expanduser(), options, tracker, command)[1]


def run_plan(
    plan: Plan, workspace: Path, options: RunnerOptions, tracking: TrackingOptions, command: str
) -> tuple[Plan, StudyResult]:
    """Train what is missing, log it and report. The plan returned has a search's winners."""
    _warn(plan.warnings)
    with Runner(workspace, options) as runner:
        runner.store.create()
        with Tracker(workspace, plan.name, tracking, plan.question) as tracker:
            tuned, trials = search.tune(plan, lambda runs, t: runner.run(runs, f"{plan.name}, {t}"))
            _warn(tuned.warnings[len(plan.warnings) :])
            mirror = _StudyMirror(tracker, tuned, tracking)
            mirror.log_trials(plan, trials, runner.computed, runner.store)
            records = runner.run(_runs(tuned), plan.name, mirror.log)
            runner.close()  # the report should not have to share memory with idle workers
            tables = _publish(tuned, records, trials, runner.store, mirror, command)
    return tuned, _result(tuned, tables, trials, runner.computed, runner.store, tracker)


def report_plan(
    plan: Plan, workspace: Path, tracking: TrackingOptions, command: str
) -> tuple[Plan, StudyResult]:
    """Report on the records that there are, and mirror them. Nothing is trained."""
    store = Store(workspace)

    def recorded(runs: Iterable[Run], _title: str = "") -> dict[str, Record]:
        records = (store.get(run.id) for run in runs)
        return {record.id: record for record in records if record and not record.outdated}

    tuned, trials = search.tune(plan, recorded)
    records = recorded(_runs(tuned))
    if not records and not trials:
        raise InputError(f"{store.folder} has no run of {plan.name}; train them with: {command}")
    _warn(tuned.warnings)
    store.create()
    with Tracker(workspace, plan.name, tracking, plan.question) as tracker:
        mirror = _StudyMirror(tracker, tuned, tracking)
        mirror.log_trials(plan, trials, {}, store)
        for record in records.values():
            mirror.log(record)
        tables = _publish(tuned, records, trials, store, mirror, command)
    return tuned, _result(tuned, tables, trials, records, store, tracker)


def preview(plan: Plan, workspace: Path, options: RunnerOptions) -> Preview:
    """Count what is cached and what is not. Nothing is written."""
    with Runner(workspace, options) as runner:
        tuned, trials = search.tune(plan, lambda runs, _title: runner.cached(runs))
        for variant in tuned.variants:
            options.engine_for(variant.run(0), "cpu")
        ids = {v.label: [v.run(seed).id for seed in plan.seeds] for v in tuned.variants}
        # Until a search is over, nobody knows which runs follow it.
        searching = plan.search and len(trials) < plan.search.trials * len(plan.variants)
        cached = {} if searching else runner.cached(_runs(tuned))
    _warn(plan.warnings)
    return Preview(
        plan,
        {label: sum(run_id in cached for run_id in own) for label, own in ids.items()},
        len({run_id for own in ids.values() for run_id in own} - cached.keys()),
        len(trials),
    )


def recorded_command(
    words: Sequence[str], overrides: Mapping[str, Any] | None = None, **flags: Any
) -> str:
    """The command that gives a report again, with no machine's paths in it.

    Flags that are None or `auto` are left out. Pass only those that bear on the results.
    """
    line = ["lenet-bench", *map(_portable, words)]
    for setting, value in (overrides or {}).items():
        line += ["--set", f"{setting}={_portable(show(value))}"]
    for flag, value in flags.items():
        if value not in (None, "auto"):
            line += [f"--{flag}", str(value)]
    return shlex.join(line)


def model_loader(record: Record) -> ModelLoader | None:
    """What loads a record's network in the tracker's process; None if it has no network."""
    if record.kind != "network" or record.status != "finished":
        return None
    return partial(_load_model, loaded_plugins() if record.provenance["plugins"] else ())


def _load_model(plugins: Any, record: Record) -> Any:
    from lenet_bench.inference.models import model_of

    install_plugins(plugins)
    return model_of(record)


class _StudyMirror:
    """A study in MLflow: a parent run for each variant, and one for each variant's search."""

    def __init__(self, tracker: Tracker, plan: Plan, options: TrackingOptions) -> None:
        self._tracker = tracker
        self._log_models = options.log_models
        self._groups = {v.label: _group(v, v.label) for v in plan.variants}
        self._holders = defaultdict(list)
        for variant in plan.variants:
            for seed in plan.seeds:
                self._holders[variant.run(seed).id].append(self._groups[variant.label])

    def log(self, record: Record) -> None:
        loader = model_loader(record) if self._log_models else None
        for group in self._holders[record.id]:
            self._tracker.log(group, record, load_model=loader)

    def log_trials(
        self, plan: Plan, trials: Sequence[search.Trial], fresh: Mapping[str, Record], store: Store
    ) -> None:
        """`plan` is the one before tuning. A point that was tried twice is one run."""
        if not plan.search or not self._tracker.working:
            return
        groups = {
            v.label: _group(v, f"{v.label}, search", plan.search.space) for v in plan.variants
        }
        logged = set()
        for trial in trials:
            group = groups[trial.variant]
            record = fresh.get(trial.run_id) or store.get(trial.run_id)
            if record and (trial.variant, trial.run_id) not in logged:
                logged.add((trial.variant, trial.run_id))
                self._tracker.log(group, record, f"{trial.variant}, trial {trial.number}")
            if trial.best and trial.validation_error is not None:
                tags = {f"best.{name}": show(value) for name, value in trial.settings.items()}
                self._tracker.summarise(group, {"validation_error": trial.validation_error}, tags)

    def conclude(self, plan: Plan, tables: Tables, report: Path) -> None:
        comparisons = tables.comparisons.set_index("variant").to_dict("index")
        summarised = []
        for row in tables.summary.to_dict("records"):
            if row["n"] or row["failed"]:
                metrics = {f"{plan.metric}_{name}": float(row[name]) for name in _SPREAD}
                tags = {}
                if comparison := comparisons.get(row["variant"]):
                    metrics["difference"] = float(comparison["difference"])
                    tags = {name: str(comparison[name]) for name in ("baseline", "verdict")}
                summarised.append(self._groups[row["variant"]])
                self._tracker.summarise(summarised[-1], metrics, tags)
        if summarised:
            self._tracker.attach_report(summarised[0], report)


def _group(variant: Variant, label: str, searched: Iterable[str] = ()) -> Group:
    params = {"base": variant.preset, **variant.recipe.settings()}
    params["dataset"] = _portable(variant.recipe.dataset)
    shared = {name: value for name, value in params.items() if name not in searched}
    return Group(label, variant.run(0).id, shared)


def _runs(plan: Plan) -> list[Run]:
    """Seed by seed, so that a study that stops half way is already a fair comparison."""
    return [variant.run(seed) for seed in plan.seeds for variant in plan.variants]


def _publish(
    plan: Plan,
    records: Mapping[str, Record],
    trials: Sequence[search.Trial],
    store: Store,
    mirror: _StudyMirror,
    command: str,
) -> Tables:
    from lenet_bench.reports.study.page import write_report

    folder = _report_folder(store, plan)
    tables = tabulate(plan, records, trials)
    images = partial(_test_images, plan)
    with workspace_lock(store.workspace, "report"):
        write_report(folder, plan, tables, records, command=command, test_images=images)
        if trials:
            search.export_journal(plan, trials, folder / JOURNAL)
    mirror.conclude(plan, tables, folder)
    return tables


def _result(
    plan: Plan,
    tables: Tables,
    trials: Sequence[search.Trial],
    records: Mapping[str, Record],
    store: Store,
    tracker: Tracker,
) -> StudyResult:
    return StudyResult(
        **vars(tables),
        name=plan.name,
        report=_report_folder(store, plan) / "index.html",
        crashed={record.id: record.error for record in records.values() if record.error},
        tracked=tracker.working,
        _plan=plan,
        _trials=trials,
    )


def _report_folder(store: Store, plan: Plan) -> Path:
    return store.workspace / "reports" / plan.name


def _test_images(plan: Plan, variant: Variant) -> NDArray:
    return load_dataset(variant.recipe.dataset, plan.data).test.images


def _portable(word: str) -> str:
    """A path from the current folder if it lies inside; any other path's last part."""
    path = Path(word)
    if path.is_absolute() and path.is_relative_to(Path.cwd()):
        return path.relative_to(Path.cwd()).as_posix()
    return path.name if path.is_absolute() or ".." in path.parts else word


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        warn(warning)
