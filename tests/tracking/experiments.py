"""Logs studies without training them, and reads back what MLflow has."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np

from lenet_bench.analysis.tables import tabulate
from lenet_bench.data.sources import DataOptions
from lenet_bench.results.store import Store
from lenet_bench.studies.planning import plan_study
from lenet_bench.tracking.options import TrackingOptions
from lenet_bench.tracking.study import StudyLog
from tests.analysis.made_up import MadeUp
from tests.studies.tuned import Trainer, tune

FORMAT_1 = Store(Path(__file__).parents[1] / "cli/format_1")
RECORDS = [FORMAT_1.find(path.name) for path in sorted(FORMAT_1.folder.iterdir())]
NETWORK = next(r for r in RECORDS if (r.kind, r.status) == ("network", "finished"))
SETTINGS = "set: {architecture: mlp, hidden: 4, dataset: shapes.npz, train_size: 30, epochs: 2}\n"


def invented(run):
    """A record for this run, whose errors are random numbers that depend on its id."""
    chance = random.Random(run.id)
    names = ("test_error", "validation_error", "validation_loss")
    curves = [{"epoch": n} | {name: chance.uniform(1, 50) for name in names} for n in (1, 2)]
    examples = NETWORK.provenance["examples"] | {"validation": 3}
    record = replace(
        NETWORK,
        id=run.id,
        kind=run.kind,
        seed=run.seed,
        settings=run.recipe.settings(),
        curves=curves,
        metrics=NETWORK.metrics | {name: curves[-1][name] for name in names},
        provenance=NETWORK.provenance | {"examples": examples},
    )
    held = dict.fromkeys(("validation_labels", "validation_predictions"), np.arange(3))
    return MadeUp(**vars(record), held=held) if run.kind == "trial" else record


def planned(workspace, text):
    """`text` is a study file's name, or a study without its name and settings."""
    if not text.endswith(".yaml"):
        (workspace / "study.yaml").write_text(SETTINGS + text)
        text = "study.yaml"
    return plan_study(workspace / text, former=True, data=DataOptions())


def log(workspace, text, files=(), record_of=None, edit=None, working=True, **options):
    """Log a study by `conclude` alone, and return its tables. `edit` may change them first."""
    untuned, records = planned(workspace, text), {}

    def obtain(run):
        records[run.id] = Store(workspace).get(run.id) or (record_of or invented)(run)
        return records[run.id]

    plan, trials = tune(untuned, Trainer(obtain))
    for run in (*plan.runs(), *plan.evaluations()):
        obtain(run)
    tables = tabulate(plan, records, trials)
    if edit:
        edit(tables)
    with StudyLog(workspace, untuned, TrackingOptions(**options)) as study_log:
        study_log.conclude(plan, tables, trials, records, workspace / "report", files)
    assert study_log.working == working
    return tables


def client(folder):
    import mlflow

    return mlflow.MlflowClient(f"sqlite:///{folder}/mlflow.db")


def every_run(folder, name="study", deleted=False):
    from mlflow.entities import ViewType

    experiment = client(folder).get_experiment_by_name(name).experiment_id
    view = ViewType.DELETED_ONLY if deleted else ViewType.ACTIVE_ONLY
    return client(folder).search_runs([experiment], run_view_type=view)


def shown(folder, name="study"):
    """The runs in view, by name. Each child's parent is among them."""
    runs = every_run(folder, name)
    by_name = {run.info.run_name: run for run in runs}
    assert len(by_name) == len(runs), "a name is there twice"
    for run in runs:
        if parent := run.data.tags.get("mlflow.parentRunId"):
            assert by_name[run.data.tags["variant"]].info.run_id == parent
    return by_name


def ids(folder, name="study"):
    return {run.info.run_id for run in every_run(folder, name)}
