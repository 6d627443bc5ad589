"""Mirrors records in MLflow while training goes on.

MLflow lives in a process of its own. Its start-up and logging hold up nothing, whatever goes wrong
there is a warning, and a notebook's own MLflow settings and active run are left alone.
"""

import gc
import hashlib
import json
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Self

from rich.console import Console
from rich.live import Live

from lenet_bench.errors import InputError
from lenet_bench.notices import counted, note, warn, without_passwords
from lenet_bench.processes import Child, ProcessLost
from lenet_bench.results import database, ledger
from lenet_bench.results.record import Record
from lenet_bench.results.store import workspace_lock

if TYPE_CHECKING:
    from lenet_bench.results.mirror import Mirror

# By default MLflow spends four minutes on a server that is down.
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
_REVISION = 1
"""Raised when the same calls put something else in MLflow."""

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

    def name_of(self, record: Record) -> str:
        return f"{self.label}, seed {record.seed}"


class Tracker:
    """A context manager. Calls return at once, and leaving it waits for them to be carried out.

    Make every call every time. Calls that the ledger knows are held back, and if there turn out to
    be no others, MLflow is never started.
    """

    def __init__(
        self, workspace: Path, experiment: str, options: TrackingOptions, description: str = ""
    ) -> None:
        self.working = options.enabled
        """Whether everything so far has reached MLflow."""
        self._experiment = Experiment(workspace.absolute(), options.uri, experiment, description)
        impatient = {name: os.environ.get(name, value) for name, value in _IMPATIENT.items()}
        self._child = Child({**database.MLFLOW_ENVIRONMENT, **impatient})
        self._thread = ThreadPoolExecutor(1)
        self._last: Future[Any] | None = None
        self._state = "" if options.uri else database.state(self._experiment.workspace)
        self._told = set(ledger.told(workspace, self._state).get(experiment, []))
        self._calls: set[str] = set()
        self._held: list[tuple[str, tuple[Any, ...]]] = []
        self._runs = self._logged = 0

    def __enter__(self) -> Self:
        self._send("states", about=(_REVISION, self._experiment.description))
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            if self.working and not error:
                self._finish()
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
        self._runs += 1
        about = (vars(group), record.id, record.checksum, bool(load_model))
        self._send("log", group, record, name or group.name_of(record), load_model, about=about)

    def add_metrics(self, group: Group, record: Record, metrics: Mapping[str, float]) -> None:
        """Add to a record's run what was measured on it later, such as its errors on probes."""
        figures = {name: float(value) for name, value in metrics.items()}
        about = (vars(group), record.id, record.checksum, figures)
        self._send("add_metrics", group, record, figures, about=about)

    def summarise(
        self, group: Group, metrics: Mapping[str, float], tags: Mapping[str, str] | None = None
    ) -> None:
        """Set the metrics of a parent run, such as the mean and spread of its children."""
        summary = ({name: float(value) for name, value in metrics.items()}, dict(tags or {}))
        self._send("summarise", group, *summary, about=(vars(group), summary))

    def attach_report(self, group: Group, folder: Path) -> None:
        """Make a report an artifact of this parent run, and link the others to it."""
        if self.working:
            with workspace_lock(self._experiment.workspace, "report"):
                files = sorted(path for path in folder.rglob("*") if path.is_file())
                content = digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in files])
            about = (vars(group), content)
            self._send("attach_report", group, folder.absolute(), content, about=about)

    def _send(self, operation: str, *arguments: Any, about: Any) -> None:
        """`about` is all that tells this call from another."""
        if self.working:
            self._calls.add(call := digest(operation, about))
            self._held.append((operation, arguments))
            if self._last or call not in self._told:
                self._release()

    def _release(self) -> None:
        for operation, arguments in self._held:
            self._last = self._thread.submit(self._carry_out, operation, arguments)
        self._held.clear()

    def _finish(self) -> None:
        states = (self._state, self._state)
        if self._last or self._calls != self._told:
            self._held.append(("states", ()))
            self._release()
            states = self._await_last()
        if self.working and not self._experiment.uri:
            calls = self._calls if states[1] else ()
            with suppress(OSError):
                ledger.enter(self._experiment.workspace, self._experiment.name, calls, *states)

    def _await_last(self) -> Any:
        """With a live count on a terminal, and elsewhere a line after 10 s and then each minute."""
        assert self._last
        console, next_line = Console(stderr=True), monotonic() + 10
        with Live(console=console, transient=True, auto_refresh=False) as live:
            while wait([self._last], timeout=0.25).not_done:
                text = f"waiting for MLflow: {self._logged:,} of {counted(self._runs, 'run')}"
                text += "; after Ctrl-C, the next run logs the rest"
                if console.is_interactive or console.is_jupyter:
                    live.update(text, refresh=True)
                elif monotonic() > next_line:
                    next_line += 60
                    note(text)
        return self._last.result()

    def _carry_out(self, operation: str, arguments: tuple[Any, ...]) -> Any:
        apply = partial(self._child.call, _apply, self._experiment, operation, arguments)
        try:
            if self.working:
                try:
                    answer = apply()
                except ProcessLost:
                    answer = apply()  # every operation can be repeated, in a new process
                self._logged += operation == "log"
                return answer
        except (RuntimeError, ProcessLost, OSError) as error:
            if self.working:
                self.working = False
                self._complain(str(error))

    def _complain(self, error: str) -> None:
        uri, file = self._experiment.uri, database.DATABASE
        text = f"cannot log to MLflow at {uri or file} ({error.splitlines()[0][:200]})"
        advice = "" if uri else f", even if you delete {file}"
        warn(f"{without_passwords(text)}. Nothing is lost: the next run fills the gap{advice}.")


def digest(*parts: Any) -> str:
    """Runs in MLflow are known by these, so it must never change."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def _apply(experiment: Experiment, operation: str, arguments: tuple[Any, ...]) -> Any:
    mirror = _mirror(experiment)
    with mirror.turn():
        return getattr(mirror, operation)(*arguments)


@cache
def _mirror(experiment: Experiment) -> "Mirror":
    gc.disable()  # importing makes many objects, and little garbage
    from lenet_bench.results.mirror import Mirror

    try:
        return Mirror(experiment)
    finally:
        gc.freeze()
        gc.enable()
