"""Studies from Python."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lenet_bench.data import sources
from lenet_bench.data.prepare import prepare
from lenet_bench.data.sources import DataOptions
from lenet_bench.data.splits import Splits
from lenet_bench.execution.options import RunnerOptions
from lenet_bench.studies.planning import plan_study
from lenet_bench.tracking.options import TrackingOptions
from lenet_bench.workflows import study as workflow
from lenet_bench.workflows.request import Options, Request, by_report_name
from lenet_bench.workflows.result import StudyResult


def run_study(
    study: Path | str | Mapping[str, Any] | Callable[..., Any],
    *,
    overrides: Mapping[str, Any] | None = None,
    seeds: int | str | None = None,
    test_images: str | None = None,
    tune: bool | None = None,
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
    options = Options(
        Path(out).expanduser(),
        RunnerOptions(_data(data_dir, mirror), workers, engine, device, scheduler, force),
        TrackingOptions(tracking, tracking_uri, log_models),
    )
    request = Request(study, overrides or {}, seeds, test_images, tune, name)
    return workflow.run_study(request, options)


def load_study(
    study: Path | str,
    out: Path | str = ".",
    *,
    overrides: Mapping[str, Any] | None = None,
    seeds: int | str | None = None,
    test_images: str | None = None,
    tune: bool | None = None,
    data_dir: Path | str | None = None,
    mirror: str | None = None,
) -> StudyResult:
    """A study's result from the records in the workspace `out`. Nothing is trained or drawn.

    `study` is the name of one of its reports, or a study file. Raises `InputError`.
    """
    computing = RunnerOptions(_data(data_dir, mirror), training=False)
    options = Options(Path(out).expanduser(), computing, TrackingOptions(enabled=False))
    request = Request(study, overrides or {}, seeds, test_images, tune)
    return workflow.run_study(by_report_name(request, options.workspace), options, publish=False)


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
    study = {"base": base, "set": {"dataset": dataset, **settings}}
    plan = plan_study(study, data=_data(data_dir, mirror))
    recipe = plan.variants[0].recipe
    return prepare(sources.load_dataset(recipe.dataset, plan.data), recipe)


def _data(data_dir: Path | str | None, mirror: str | None) -> DataOptions:
    return DataOptions(Path(data_dir) if data_dir else None, mirror)
