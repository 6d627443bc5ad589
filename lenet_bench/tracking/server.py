"""MLflow's UI on a workspace's database, served from this process on loopback."""

import json
import logging
import os
import socket
import warnings
from pathlib import Path

from lenet_bench.errors import InputError
from lenet_bench.results.store import workspace_lock
from lenet_bench.tracking.options import DATABASE, MLFLOW_ENVIRONMENT
from lenet_bench.tracking.view import VIEW_TAG

HOST = "127.0.0.1"
_USUAL_PORT = 5000

# The UI applies a saved view once, and forgets it on reload or Back. What lasts is the view in the
# browser's storage, so this page puts ours there. It also keeps the assistant's panel from opening
# over the columns, and selects the UI's mode for model training.
_ENTRANCE = """<!doctype html><script>
for (const [id, view] of Object.entries(%(views)s)) {
  const key = `MLflowLocalStorage-1.1-ExperimentPage-["${id}"]-ReactComponentState`;
  localStorage.setItem(key, JSON.stringify({...JSON.parse(localStorage.getItem(key)), ...view}));
}
localStorage.setItem("mlflow.assistant.panelOpen_v1", "false");
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
location.replace("/#/experiments/%(shown)d/runs?workflowType=machine_learning");
</script>"""


def listen(port: int | None) -> socket.socket:
    """With no port given, on the usual one or else a free one."""
    try:
        return socket.create_server((HOST, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        raise InputError(
            f"cannot listen on port {port}: {str(error.strerror).partition(' (')[0]}; "
            "leave out --port to get a free one"
        ) from None


def open_experiments(workspace: Path) -> dict[str, str]:
    """Open the workspace's database. Returns its experiments' ids by name, the latest first."""
    path = workspace / DATABASE
    if path.is_file() and path.stat().st_size:
        os.environ.update(MLFLOW_ENVIRONMENT)
        logging.disable(logging.CRITICAL)  # MLflow logs a traceback for each request that fails
        warnings.simplefilter("ignore")
        from lenet_bench.tracking.database import open_store
        from lenet_bench.tracking.mirror import CONCLUDED_TAG

        try:
            with workspace_lock(workspace, "mlflow"):
                found = open_store(workspace, None).client.search_experiments()
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"cannot open {path}: {cause}") from None
        found.sort(key=lambda x: -int(x.tags.get(CONCLUDED_TAG) or x.last_update_time or 0))
        if ids := {x.name: x.experiment_id for x in found if x.name != "Default"}:
            return ids
    raise InputError(
        f"no runs are logged in {path}; name the workspace with --out, or log a study with "
        "`lenet-bench run STUDY`"
    )


def entrance(listener: socket.socket, experiment: str) -> str:
    """The address that opens an experiment's runs with their results."""
    return f"http://{HOST}:{listener.getsockname()[1]}/lenet-bench/{experiment}"


def serve(listener: socket.socket) -> None:
    """Serve the database that `open_experiments` has opened, until a signal comes."""
    import mlflow
    import uvicorn

    # As `mlflow server` tells its workers. They are read when the server's modules are imported.
    os.environ |= {
        "_MLFLOW_SERVER_FILE_STORE": mlflow.get_tracking_uri(),
        "_MLFLOW_SERVER_REGISTRY_STORE": mlflow.get_tracking_uri(),
        "_MLFLOW_SERVER_SERVE_ARTIFACTS": "true",
        "_MLFLOW_SERVER_ARTIFACT_ROOT": "mlflow-artifacts:/",
        "_MLFLOW_SERVER_ARTIFACT_DESTINATION": "./mlartifacts",
    }
    from mlflow.server import app as pages
    from mlflow.server.fastapi_app import app

    pages.add_url_rule("/lenet-bench/<int:shown>", view_func=_entrance_page)
    uvicorn.Server(uvicorn.Config(app, timeout_graceful_shutdown=2)).run([listener])


def _entrance_page(shown: int) -> str:
    import mlflow

    views = {}
    for experiment in mlflow.MlflowClient().search_experiments():
        if experiment.tags.get(VIEW_TAG, "").startswith("{"):
            views[experiment.experiment_id] = json.loads(experiment.tags[VIEW_TAG])
    return _ENTRANCE % {"views": json.dumps(views).replace("<", "\\u003c"), "shown": shown}
