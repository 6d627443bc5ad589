"""MLflow's own UI server, on a workspace's database and on loopback."""

import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil

from lenet_bench.errors import InputError
from lenet_bench.processes import Child
from lenet_bench.results import database, ledger

HOST = "127.0.0.1"
USUAL_PORT = 5000


def experiments(workspace: Path) -> dict[str, str]:
    """The ids of a workspace's experiments by name, the latest first. There is at least one."""
    path = workspace / database.DATABASE
    try:
        if path.is_file():
            database.follow_move(workspace)
            with closing(Child(database.MLFLOW_ENVIRONMENT)) as child:
                if ids := child.call(_experiment_ids, workspace):
                    latest = [name for name in reversed(ledger.told(workspace, "")) if name in ids]
                    return {name: ids[name] for name in (*latest, *ids)}
    except (sqlite3.Error, RuntimeError) as error:
        raise InputError(
            f"cannot open {path} ({error}); delete it, and `lenet-bench report STUDY` "
            "logs a study again from its records"
        ) from None
    raise InputError(
        f"no runs are logged in {path}; name the workspace with --out, or log a study with "
        "`lenet-bench run STUDY`"
    )


def _experiment_ids(workspace: Path) -> dict[str, str]:
    from mlflow import MlflowClient

    os.chdir(workspace)
    found = MlflowClient(database.RELATIVE_URI).search_experiments(
        order_by=["last_update_time DESC"]
    )
    return {each.name: each.experiment_id for each in found if each.name != "Default"}


def runs_page(address: str, experiment: str) -> str:
    """Without `workflowType`, the UI opens in its mode for generative AI."""
    query = f"workflowType=machine_learning&viewStateShareKey={database.VIEW}"
    return f"{address}/#/experiments/{experiment}/runs?{query}"


@contextmanager
def serve(workspace: Path, port: int | None) -> Iterator[tuple[str, subprocess.Popen]]:
    """The address and process of a server that is ready to answer."""
    port = _free_port(port)
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--backend-store-uri", database.RELATIVE_URI, "--workers", "1"]
    environment = os.environ | database.MLFLOW_ENVIRONMENT | {"PYTHONSAFEPATH": "1"}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        server = subprocess.Popen(command, cwd=workspace, env=environment, stdout=log, stderr=log)
        try:
            while not _answers(port):
                if server.poll() is not None:
                    log.seek(0)
                    raise OSError(f"MLflow's server did not start:\n{log.read()[-2000:]}")
                time.sleep(0.2)
            yield f"http://{HOST}:{port}", server
        finally:
            _stop(server)


def _stop(server: subprocess.Popen) -> None:
    """With the process that listens, its child: on Windows a terminated parent cannot stop it."""
    if server.poll() is None:
        family = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
    server.wait()


def _free_port(wanted: int | None) -> int:
    try:
        with socket.create_server((HOST, USUAL_PORT if wanted is None else wanted)) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        if wanted is None:
            return _free_port(0)
        raise InputError(
            f"cannot listen on port {wanted}: {str(error.strerror).partition(' (')[0]}; "
            "leave out --port to get a free one"
        ) from None


def _answers(port: int) -> bool:
    try:
        with closing(HTTPConnection(HOST, port, timeout=5)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
