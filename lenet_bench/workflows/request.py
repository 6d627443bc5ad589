"""What a user asks of a study, and where that study is found: in a file, or in its report."""

import csv
import hashlib
import json
import os
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from lenet_bench.errors import InputError, unknown
from lenet_bench.execution.options import RunnerOptions
from lenet_bench.inference.readings import FormerNets
from lenet_bench.notices import without_passwords
from lenet_bench.recipes.plugin_files import source_text
from lenet_bench.results.former_ids import use_former_digests
from lenet_bench.results.report_folder import contents_of
from lenet_bench.results.run import Run
from lenet_bench.results.store import Store
from lenet_bench.studies.command import NEXT_STUDY, STORED_STUDY, Command
from lenet_bench.studies.plan import Plan
from lenet_bench.studies.planning import Home, find_study, plan_study
from lenet_bench.studies.shipped import shipped_studies
from lenet_bench.studies.tuning import Tuning
from lenet_bench.tracking.options import TrackingOptions


@dataclass(frozen=True)
class Options:
    """Where and how runs are computed, for a study or a paper's table."""

    workspace: Path = Path()
    computing: RunnerOptions = field(default_factory=RunnerOptions)
    tracking: TrackingOptions = field(default_factory=TrackingOptions)

    def computing_flags(self) -> dict[str, str]:
        """Those that bear on the results."""
        flags = {"engine": self.computing.engine, "device": self.computing.device}
        return {flag: value for flag, value in flags.items() if value != "auto"}

    def local_flags(self) -> dict[str, Any]:
        """Those that another command needs to work in the same place."""
        return {
            "out": None if self.workspace == Path() else self.workspace,
            "data_dir": self.computing.data.data_dir,
            "scheduler": self.computing.scheduler,
            "tracking_uri": without_passwords(self.tracking.uri) if self.tracking.uri else None,
            "tracking": None if self.tracking.enabled else False,
        }


@dataclass(frozen=True)
class Request:
    study: Path | str | Mapping[str, Any] | Callable[..., Any]
    overrides: Mapping[str, Any] = field(default_factory=dict)
    seeds: int | str | None = None
    test_images: str | None = None
    tune: bool | None = None
    name: str | None = None

    @property
    def flags(self) -> dict[str, Any]:
        flags = {flag: getattr(self, flag) for flag in ("seeds", "test_images", "tune", "name")}
        return {flag: value for flag, value in flags.items() if value is not None}


class Planned(NamedTuple):
    plan: Plan
    command: Command
    """It runs the study as it was asked for."""
    origin: str
    """As in `Contents`."""


def plan_request(request: Request, options: Options, writing: bool = True) -> Planned:
    """Raises `InputError`. Unless it is `writing`, the workspace is left as it is."""
    store, study = Store(options.workspace), request.study
    file = find_study(study).absolute() if isinstance(study, Path | str) else None
    report = _report_holding(file, store, options) if file else None
    home = _home(file, store) if file and report else None
    given = {"overrides": request.overrides, "data": options.computing.data, **request.flags}
    given["former_nets"] = lambda name: _former_nets(report or store.reports / name, store)
    given["engine"] = options.computing.engine if options.computing.training else "auto"

    def planned(**reading: Any) -> Plan:
        plan = plan_study(study, home=home, **given | reading)
        use_former_digests(plan.registry, store, remember=writing)
        return plan

    reporting = not options.computing.training
    flags = _remembered_flags(store, report.name) if report and reporting else {}
    flags = request.flags | flags | options.computing_flags() | options.local_flags()
    command = Command(str(study), request.overrides, flags)
    # A file may have been run with --no-tune, or by release 1.1, whose defaults were others.
    for reading in ({}, {"tune": False}, {"former": True}) * (reporting and not request.tune):
        with suppress(InputError):
            if _has_runs(plan := planned(**reading), store):
                command = command.of_stored(plan.name) if reading else command
                break
    else:
        plan = planned()
    if file is None:  # only its name can say that keys in a program are an earlier study's
        named = request.name or (isinstance(study, Mapping) and study.get("name"))
        origin = digest(plan.name) if named else question_of(plan)
        return Planned(plan, command.of_stored(plan.name), origin)
    if report and file.name == NEXT_STUDY:  # which its own report no longer has
        command, report = command.of_stored(plan.name), None
    stored = report and report.name == plan.name and not request.overrides and contents_of(report)
    if file.resolve().is_relative_to(store.workspace.resolve()):  # a workspace may move
        file = file.resolve().relative_to(store.workspace.resolve())
    return Planned(plan, command, stored.origin if stored else digest(file, request.overrides))


def by_report_name(request: Request, workspace: Path) -> Request:
    """The request for a report's stored study, if it names a report and no file.

    A shipped study's name means its report too, unless flags say what to report on.
    """
    name = str(request.study)
    reports = {
        path.parent.name: path for path in sorted(workspace.glob(f"reports/*/{STORED_STUDY}"))
    }
    shipped = name.lower() in shipped_studies()
    is_file = os.path.isfile(name) or os.path.isfile(f"{name}.yaml")  # noqa: PTH113, for long names
    if is_file or (shipped and (request.overrides or request.flags)):
        return request
    if name in reports:
        return replace(request, study=reports[name])
    if shipped or Path(name).suffix or Path(name).parent.name:
        return request
    if os.path.isfile(workspace / "reports" / name / "claims.csv"):  # noqa: PTH113
        raise InputError(f"{name} is a paper's table: lenet-bench reproduce {name} --no-training")
    raise InputError(unknown("study", name, {*reports, *shipped_studies()}))


def variants_of(plan: Plan) -> str:
    """As in `Contents`, from the plan before any tuning. It is the same with `tune` as without."""
    whole = {"validation": 0, "seed_validation": 0}
    variants = (replace(v, recipe=v.recipe.with_settings(whole)) for v in plan.variants)
    return digest(sorted(variant.identity for variant in variants), plan.resolved.get("search"))


def question_of(plan: Plan) -> str:
    """As in `Contents`, from the plan before any tuning."""
    comparisons = [(v.label, v.baseline) for v in plan.variants]
    judging = plan.metric, plan.target, plan.margin, list(plan.probes)
    return digest(plan.question, variants_of(plan), comparisons, judging)


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def remember(store: Store, plan: Plan, command: Command, moved_to: Path | None) -> None:
    """Note what a report leaves out because it gets shared: where its data is.

    `moved_to` is the folder that took the files of the previous report of that name.
    """
    paths = [Path(v.recipe.dataset) for v in plan.variants]
    data = next((path.parent for path in paths if path.is_absolute()), plan.data.base.absolute())
    if data.is_relative_to(store.workspace):
        data = data.relative_to(store.workspace)
    file = _memo_file(store, plan.name)
    file.parent.mkdir(exist_ok=True)
    if moved_to and file.is_file():
        file.replace(_memo_file(store, moved_to.name))
    file.write_text(json.dumps({"data": str(data), "command": str(command.portable(plan.name))}))


def _has_runs(plan: Plan, store: Store) -> bool:
    """Whether any of the runs with which the study begins is stored."""
    first: list[Run] = []
    Tuning(lambda runs, *_, **__: first.extend(runs)).tune(plan)
    return any(store.has_folder(run.id) for run in first or plan.runs())


def _former_nets(report: Path, store: Store) -> FormerNets:
    settings: dict[str, dict[str, Any]] = {}
    with suppress(OSError, KeyError):
        text = (report / "runs.csv").read_text("utf-8-sig", "replace")
        for row in csv.DictReader(text.split("\n")):
            if row["variant"] not in settings and (record := store.get(row["run_id"])):
                # A label that a spreadsheet would take for a formula follows an apostrophe.
                labels = row["variant"], row["variant"].removeprefix("'")
                settings |= dict.fromkeys(labels, record.settings)
    return FormerNets(settings, [source_text(file) for file in report.rglob("*.py")])


def _report_holding(file: Path, store: Store, options: Options) -> Path | None:
    """The folder of the workspace's report whose study this file is, if any."""
    folder = file.parent
    stored = folder.parent == store.reports and file.name in (STORED_STUDY, NEXT_STUDY)
    # A folder with no memo came from elsewhere. Its study runs as any file does.
    known = not options.computing.training or _memo_file(store, folder.name).is_file()
    return folder if stored and known else None


def _home(file: Path, store: Store) -> Home:
    """For a study file in a report's folder."""
    report = file.parent
    data = store.workspace / _memo(store, report.name).get("data", "")
    code = report if any(report.rglob("*.py")) else data  # release 1.0's reports carry none
    return Home(report.name if file.name == STORED_STUDY else None, code, data)


def _remembered_flags(store: Store, name: str) -> dict[str, str]:
    values = dict(pairwise(shlex.split(_memo(store, name).get("command", ""))))
    return {flag: values[f"--{flag}"] for flag in ("engine", "device") if f"--{flag}" in values}


def _memo(store: Store, name: str) -> dict[str, str]:
    file = _memo_file(store, name)
    return json.loads(file.read_bytes()) if file.is_file() else {}


def _memo_file(store: Store, name: str) -> Path:
    return store.workspace / ".memos" / f"{name}.json"
