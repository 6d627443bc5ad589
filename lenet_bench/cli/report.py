"""`lenet-bench report`"""

from pathlib import Path

from lenet_bench.cli import options
from lenet_bench.cli.output import conduct_study


def report(
    study: options.Study,
    settings: options.Set = None,
    seeds: options.StudySeeds = None,
    test_images: options.TestImages = None,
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
    from lenet_bench.results.store import Store
    from lenet_bench.session import SessionOptions
    from lenet_bench.studies.study_file import parse_overrides
    from lenet_bench.subjects.stored import recall
    from lenet_bench.subjects.study import StudySubject
    from lenet_bench.tracking.options import TrackingOptions

    tracking = TrackingOptions(not no_tracking, tracking_uri, log_models)
    overrides = parse_overrides(settings or [])
    data = DataOptions(data_dir, mirror)
    flags = {"seeds": seeds, "test_images": test_images, "name": name}
    plan, command = recall(study, Store(out), data, overrides, **flags)
    session = SessionOptions(out, RunnerOptions(plan.data), tracking, training=False)
    conduct_study(StudySubject(plan, command), session, command, as_json, fail_on or ())
