"""Studies from Python."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lenet_bench.analysis.tables import Tables
from lenet_bench.data import sources
from lenet_bench.data.prepare import prepare
from lenet_bench.data.sources import DataOptions
from lenet_bench.data.splits import Splits
from lenet_bench.execution.options import RunnerOptions
from lenet_bench.recipes.plugins import refresh_registered
from lenet_bench.results.store import Store
from lenet_bench.session import Conclusion, Session, SessionOptions, conduct
from lenet_bench.studies import search
from lenet_bench.studies.naming import recorded_command
from lenet_bench.studies.planning import plan_study
from lenet_bench.subjects.stored import recall
from lenet_bench.subjects.study import Analysis, StudySubject
from lenet_bench.tracking.options import TrackingOptions

if TYPE_CHECKING:
    import optuna
    import pandas as pd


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
    _ending: Conclusion[Analysis]

    def optuna_studies(self) -> dict[str, "optuna.Study"]:
        """Each variant's search, by label; empty if the study has none."""
        return search.optuna_studies(self._ending.found.plan, self._ending.found.trials)

    def predictions(self) -> "pd.DataFrame":
        """One row for each run and test example: its label, and the class that the run chose."""
        from lenet_bench.analysis.predictions import predictions

        return predictions(self._ending.found.plan, self._ending.records)

    def _repr_html_(self) -> str:
        from lenet_bench.reports.study.page import notebook_html

        return notebook_html(self._ending.found.plan, self._ending.found.tables)

    def __repr__(self) -> str:
        return f"{self.name}: {self.report}\n{self.summary.to_string(index=False)}"


def run_study(
    study: Path | str | Mapping[str, Any] | Callable[..., Any],
    *,
    overrides: Mapping[str, Any] | None = None,
    seeds: int | str | None = None,
    test_images: str | None = None,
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

    `study` is a study file, a shipped study's name, or a mapping of a study file's keys, whose
    `base` may be your module's class or an instance. Such a module alone is ablated.
    `overrides` is `--set`, and the other options are the flags of the same names. Bad input raises
    `InputError`. A run that crashes raises nothing: see the result's `crashed`.
    """
    tracker = TrackingOptions(tracking, tracking_uri, log_models)
    refresh_registered()
    data = DataOptions(Path(data_dir) if data_dir else None, mirror)
    chosen: dict[str, Any] = {"seeds": seeds, "test_images": test_images, "name": name}
    plan = plan_study(study, overrides=overrides or {}, data=data, **chosen)
    computing = RunnerOptions(plan.data, workers, engine, device, scheduler, force)
    flags: dict[str, Any] = {"engine": engine, "device": device}
    if isinstance(study, Mapping) or callable(study):
        command = recorded_command(["run", f"reports/{plan.name}/study.yaml"], None, **flags)
    else:
        command = recorded_command(["run", str(study)], overrides, **chosen, **flags)
    options = SessionOptions(Path(out).expanduser(), computing, tracker)
    return _result(conduct(StudySubject(plan, command), options))


def load_study(
    study: Path | str,
    out: Path | str = ".",
    *,
    overrides: Mapping[str, Any] | None = None,
    seeds: int | str | None = None,
    test_images: str | None = None,
    data_dir: Path | str | None = None,
    mirror: str | None = None,
) -> StudyResult:
    """A study's result from the records in the workspace `out`. Nothing is trained or drawn.

    `study` is the name of one of its reports, or a study file. Raises `InputError`.
    """
    store = Store(Path(out).expanduser())
    data = DataOptions(Path(data_dir) if data_dir else None, mirror)
    flags = {"seeds": seeds, "test_images": test_images}
    plan, command = recall(study, store, data, dict(overrides or {}), **flags)
    subject = StudySubject(plan, command)
    options = SessionOptions(
        store.workspace, RunnerOptions(plan.data), TrackingOptions(False), False
    )
    with Session(subject, options) as session:
        return _result(session.conclusion(subject.investigate(session)))


def load_dataset(
    dataset: Path | str,
    base: str | Callable[..., Any] = "lenet5-modern",
    *,
    data_dir: Path | str | None = None,
    mirror: str | None = None,
    **settings: Any,
) -> Splits:
    """A data set's arrays, as the preset or module `base` prepares them with these settings.

    The result has `classes`, and the parts `train`, `validation` (or None) and `test`, each with
    `uint8` `images` of (count, channels, height, width) and `labels`. Raises `InputError`.
    """
    data = DataOptions(Path(data_dir) if data_dir else None, mirror)
    plan = plan_study({"base": base, "set": {"dataset": dataset, **settings}}, data=data)
    recipe = plan.variants[0].recipe
    return prepare(sources.load_dataset(recipe.dataset, plan.data), recipe)


def _result(ending: Conclusion[Analysis]) -> StudyResult:
    return StudyResult(
        **vars(ending.found.tables),
        name=ending.found.plan.name,
        report=ending.report,
        crashed=ending.crashed,
        tracked=ending.tracked,
        _ending=ending,
    )
