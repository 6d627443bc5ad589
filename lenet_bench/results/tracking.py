"""Mirrors records in MLflow while training goes on.

MLflow lives in a process of its own. Its start-up and logging hold up nothing, whatever goes wrong
there is a warning, and a notebook's own MLflow settings and active run are left alone.
"""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from lenet_bench.errors import InputError
from lenet_bench.notices import note, warn, without_passwords
from lenet_bench.processes import Child, ProcessLost
from lenet_bench.results.database import DATABASE, MLFLOW_ENVIRONMENT
from lenet_bench.results.record import Record

if TYPE_CHECKING:
    from lenet_bench.results.mirror import Mirror

# By default MLflow spends four minutes on a server that is down.
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}

ModelLoader = Callable[[Record], Any]


@dataclass(frozen=True)
class TrackingOptions:
    enabled: bool = True
    uri: str | None = None
    """An MLflow server or database; the workspace's `mlflow.db` if None."""
    log_models: bool = False

    def __post_init__(self) -> None:
        if not self.enabled and (self.uri or self.log_models):
            flag = "--tracking-uri" if self.uri else "--log-models"
            raise InputError(f"{flag} needs MLflow; leave out --no-tracking")


@dataclass(frozen=True)
class Experiment:
    workspace: Path
    uri: str | None
    name: str
    description: str


@dataclass(frozen=True, eq=False)
class Group:
    """A parent run: a variant, a variant's search, or a row of a paper's table."""

    label: str
    identity: str = ""
    """Tells this group from one that had its label before an edit, which stays as history."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """Shared by its runs. They take the rest of their params from their records."""


class Tracker:
    """A context manager. Calls return at once, and leaving it waits for them to be carried out."""

    def __init__(
        self, workspace: Path, experiment: str, options: TrackingOptions, description: str = ""
    ) -> None:
        self.working = options.enabled
        """Whether everything so far has reached MLflow."""
        self._experiment = Experiment(workspace.absolute(), options.uri, experiment, description)
        impatient = {name: os.environ.get(name, value) for name, value in _IMPATIENT.items()}
        self._child = Child({**MLFLOW_ENVIRONMENT, **impatient})
        self._thread = ThreadPoolExecutor(1)
        self._last: Future[None] | None = None

    def __enter__(self) -> Self:
        self._send("tidy")
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            if self._last and not error and wait([self._last], timeout=10).not_done:
                note("waiting for MLflow; after Ctrl-C, the next run logs the rest")
                self._last.result()
        finally:
            if self._last and not self._last.done():
                self.working = False
                wait([self._last], timeout=1)  # lets a run that is half logged be closed
            self._child.close()
            self._thread.shutdown()

    def log(
        self,
        group: Group,
        record: Record,
        name: str | None = None,
        load_model: ModelLoader | None = None,
    ) -> None:
        """Mirror a record under its group, once. `load_model`, picklable, adds its network."""
        self._send("log", group, record, name or f"{group.label}, seed {record.seed}", load_model)

    def summarise(
        self, group: Group, metrics: Mapping[str, float], tags: Mapping[str, str] | None = None
    ) -> None:
        """Set the metrics of a parent run, such as the mean and spread of its children."""
        self._send("summarise", group, dict(metrics), dict(tags or {}))

    def attach_report(self, group: Group, folder: Path) -> None:
        """Make a report an artifact of this parent run, and link the others to it."""
        self._send("attach_report", group, folder.absolute())

    def _send(self, operation: str, *arguments: Any) -> None:
        if self.working:
            self._last = self._thread.submit(self._carry_out, operation, arguments)

    def _carry_out(self, operation: str, arguments: tuple[Any, ...]) -> None:
        apply = partial(self._child.call, _apply, self._experiment, operation, arguments)
        try:
            if self.working:
                try:
                    apply()
                except ProcessLost:
                    apply()  # every operation can be repeated, and this starts a new process
        except (RuntimeError, ProcessLost, OSError) as error:
            if self.working:
                self.working = False
                self._complain(str(error))

    def _complain(self, error: str) -> None:
        uri = self._experiment.uri
        text = f"cannot log to MLflow at {uri or DATABASE} ({error.splitlines()[0][:200]})"
        advice = "" if uri else f", even if you delete {DATABASE}"
        warn(f"{without_passwords(text)}. Nothing is lost: the next run fills the gap{advice}.")


def _apply(experiment: Experiment, operation: str, arguments: tuple[Any, ...]) -> None:
    mirror = _mirror(experiment)
    with mirror.lock:
        getattr(mirror, operation)(*arguments)


@cache
def _mirror(experiment: Experiment) -> "Mirror":
    from lenet_bench.results.mirror import Mirror

    return Mirror(experiment)
