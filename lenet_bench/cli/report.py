"""`lenet-bench report`"""

from pathlib import Path

from lenet_bench.cli import options
from lenet_bench.cli.output import run_and_print


def report(
    study: options.Study,
    settings: options.Set = None,
    seeds: options.StudySeeds = None,
    test_images: options.TestImages = None,
    tune: options.Tune = None,
    name: options.Name = None,
    as_json: options.Json = False,
    fail_on: options.FailOn = None,
    out: options.Out = Path(),
    data_dir: options.DataDir = None,
    mirror: options.Mirror = None,
    tracking_uri: options.TrackingUri = None,
    no_tracking: options.NoTracking = False,
    log_models: options.LogModels = False,
) -> None:
    """Write a study's report again from its records, finished or not. Trains nothing.

    STUDY may also be the name of a report in the workspace.
    """
    from lenet_bench.data.sources import DataOptions
    from lenet_bench.execution.options import RunnerOptions
    from lenet_bench.studies.study_file import parse_overrides
    from lenet_bench.tracking.options import TrackingOptions
    from lenet_bench.workflows.preview import beside_a_fuller_report
    from lenet_bench.workflows.request import Options, Request, by_report_name

    computing = RunnerOptions(DataOptions(data_dir, mirror), training=False)
    how = Options(out, computing, TrackingOptions(not no_tracking, tracking_uri, log_models))
    request = Request(study, parse_overrides(settings or []), seeds, test_images, tune, name)
    request = beside_a_fuller_report(by_report_name(request, out), how)
    run_and_print(request, how, as_json, fail_on or ())
