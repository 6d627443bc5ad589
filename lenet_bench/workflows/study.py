"""A study, from the command to its report."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from lenet_bench.analysis.tables import tabulate
from lenet_bench.errors import InputError
from lenet_bench.execution.runner import Records, Runner
from lenet_bench.notices import note, warn
from lenet_bench.reports.study.findings import Findings
from lenet_bench.results.record import Record
from lenet_bench.results.report_folder import Contents, records_used
from lenet_bench.results.run import Run
from lenet_bench.results.store import Store
from lenet_bench.studies.command import Command
from lenet_bench.studies.plan import Plan
from lenet_bench.studies.search import stored_points
from lenet_bench.studies.tuning import Tuning
from lenet_bench.tracking.study import StudyLog
from lenet_bench.workflows.publishing import would_lose_all_results, write_report
from lenet_bench.workflows.request import (
    Options,
    Request,
    plan_request,
    question_of,
    remember,
    variants_of,
)
from lenet_bench.workflows.result import StudyResult
from lenet_bench.workflows.rounds import follow_rounds


def run_study(
    request: Request,
    options: Options,
    on_report: Callable[[Findings, Command], None] | None = None,
    publish: bool = True,
) -> StudyResult:
    """Plan a study, obtain its runs, analyse them, and publish its report.

    `report` does the same without training, and `load_study` also without publishing.
    `on_report` is called as soon as the report is written, since MLflow may take longer.
    """
    store = Store(options.workspace)
    asked, command, origin = plan_request(request, options)
    folder, files = store.reports / asked.name, {}
    for sentence in asked.notes:
        note(sentence)
    for warning in asked.warnings:
        warn(warning)

    with StudyLog(store.workspace, asked, options.tracking) as log:
        with Runner(store.workspace, replace(options.computing, data=asked.data)) as runner:
            if options.computing.training:
                store.create()
                log.start()
            tuning = Tuning(
                partial(runner.run, on_record=log.log_trial),
                stored_points(asked, store, writable=publish),
                on_kept=lambda tuner: log.log_kept(tuner, runner.records),
            )
            again = not options.computing.training and request.seeds is None
            reported = records_used(folder) if again else ()
            plan = follow_rounds(asked, tuning, partial(_obtain_round, runner, log), reported)
        if not (records := runner.records):
            raise InputError(
                f"{store.folder} has no run of {plan.name}; train them with: {command}"
            )

        for warning in plan.warnings[len(asked.warnings) :]:
            warn(warning)
        trials = tuning.trials
        findings = Findings(plan, tabulate(plan, records, trials), records, trials)

        if publish and not would_lose_all_results(store, plan.name, records):
            from lenet_bench.reports.study.page import report_files

            files = report_files(findings, command)
            contents = Contents(origin, question_of(asked), variants_of(asked), sorted(records))
            moved_to = write_report(store, plan.name, files, contents)
            remember(store, plan, command, moved_to)
        if on_report:
            on_report(findings, command)
        log.conclude(plan, findings.tables, trials, records, folder, list(files))

    return StudyResult(
        **vars(findings.tables),
        name=plan.name,
        report=folder / "index.html",
        crashed=runner.crashed(),
        tracked=log.working,
        _findings=findings,
        _command=command,
    )


def _obtain_round(runner: Runner, log: StudyLog, plan: Plan, title: str) -> Records:
    variants = {x.run(seed): v for v in plan.variants for x in v.folds for seed in plan.seeds}

    def on_record(run: Run, record: Record) -> None:
        if run in variants and not plan.tunes_each_seed:
            log.log_run(variants[run], record)

    return runner.run([*plan.runs(), *plan.evaluations()], title, on_record)
