"""Logs to MLflow while training goes on.

MLflow lives in a process of its own. Its start-up and logging hold up nothing, whatever goes wrong
there is a warning, and a notebook's own MLflow settings and active run are left alone.
"""

import gc
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Self

from rich.console import Console
from rich.live import Live

from lenet_bench.notices import counted, note, warn, without_passwords
from lenet_bench.processes import Child, ProcessLost
from lenet_bench.recipes.registry import NO_PLUGINS, Registry
from lenet_bench.results.record import Record
from lenet_bench.results.store import workspace_lock
from lenet_bench.tracking.entries import Entry
from lenet_bench.tracking.options import DATABASE, MLFLOW_ENVIRONMENT, TrackingOptions

if TYPE_CHECKING:
    from lenet_bench.tracking.mirror import Mirror

# By default MLflow spends four minutes on a server that is down.
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}


class Tracker:
    """A context manager. Calls return at once, and leaving it waits for them to be carried out.

    Nothing is started or written until a method is called.
    """

    def __init__(
        self, workspace: Path, experiment: str, question: str, options: TrackingOptions
    ) -> None:
        self.working = options.enabled
        """Whether everything so far has reached MLflow."""
        self._options, self._question = options, question
        self._destination = (workspace.absolute(), options.uri, experiment)
        impatient = {name: os.environ.get(name, value) for name, value in _IMPATIENT.items()}
        self._child = Child(MLFLOW_ENVIRONMENT | impatient)
        self._thread = ThreadPoolExecutor(1)
        self._last_call: Future[None] | None = None
        self._logging: dict[str, Future[None]] = {}
        """The call that logs each child run, by key."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            if self._last_call and not error:
                self._wait_for(self._last_call)
        finally:
            if self._last_call and not self._last_call.done():
                self.working = False
                wait([self._last_call], timeout=1)  # lets a run that is half logged be closed
            self._child.close()
            self._thread.shutdown()

    def start(self) -> None:
        """Import MLflow and open the experiment now, while the workers start."""
        self._send(lambda mirror: None)

    def _log(self, entry: Entry) -> None:
        if entry.key not in self._logging:
            self._logging[entry.key] = self._send(lambda mirror: mirror.log(entry))

    def _conclude(
        self,
        entries: Iterable[Entry],
        columns: Sequence[str],
        folder: Path,
        files: Iterable[str | Path],
        registry: Registry = NO_PLUGINS,
    ) -> None:
        """`entries` are all of today's runs, each after its parent. The first gets the report."""
        runs = list({entry.key: entry for entry in entries}.values())
        parents = [entry.key for entry in runs if not entry.parent]
        question, folder = self._question, folder.absolute()
        for entry in runs:
            if entry.parent:
                self._log(entry)  # so that the count of runs that are waiting includes it
        self._send(lambda mirror: mirror.conclude(runs, columns, question))
        if parents and (names := sorted(Path(file).as_posix() for file in files)):
            self._send(lambda mirror: mirror.attach_report(parents, folder, names))
        for entry in runs if self._options.log_models else ():
            if entry.record and (entry.record.kind, entry.record.status) == ("network", "finished"):
                call = partial(_attach_model, entry.key, entry.record, registry)
                self._logging[entry.key] = self._send(call)

    def _send(self, call: Callable[["Mirror"], None]) -> Future[None]:
        self._last_call = self._thread.submit(self._carry_out, call)
        return self._last_call

    def _carry_out(self, call: Callable[["Mirror"], None]) -> None:
        try:
            if self.working:
                try:
                    self._child.call(_call_mirror, self._destination, call)
                except ProcessLost:  # every call can be repeated, in a new process
                    self._child.call(_call_mirror, self._destination, call)
        except (RuntimeError, ProcessLost, OSError) as error:
            if self.working:
                self.working = False
                self._warn(str(error))

    def _warn(self, error: str) -> None:
        cause = error.partition("\n")[0]
        advice = "The records are kept, so `run` or `report` can log them later."
        is_ours = cause.startswith("InputError: ")
        cause = cause.removeprefix("InputError: ") if is_ours else without_passwords(cause)[:200]
        store = without_passwords(self._options.uri or DATABASE)
        warn(f"cannot log to MLflow at {store}: {cause}. {advice}")

    def _wait_for(self, call: Future[None]) -> None:
        """With a live count on a terminal, and elsewhere a line after 10 s and then each minute."""
        console, next_line = Console(stderr=True), monotonic() + 10
        with Live(console=console, transient=True, auto_refresh=False) as live:
            while wait([call], timeout=0.25).not_done:
                done = sum(each.done() for each in self._logging.values())
                text = f"waiting for MLflow: {done:,} of {counted(len(self._logging), 'run')}"
                text += "; after Ctrl-C, the next run logs the rest"
                if console.is_interactive or console.is_jupyter:
                    live.update(text, refresh=True)
                elif monotonic() > next_line:
                    next_line += 60
                    note(text)
        call.result()


def _call_mirror(
    destination: tuple[Path, str | None, str], call: Callable[["Mirror"], None]
) -> None:
    """This function and those below run in MLflow's process."""
    mirror = _open_mirror(*destination)
    with workspace_lock(destination[0], "mlflow"):
        call(mirror)


@cache
def _open_mirror(workspace: Path, uri: str | None, experiment: str) -> "Mirror":
    gc.disable()  # importing makes many objects, and little garbage
    from lenet_bench.tracking.mirror import Mirror

    with workspace_lock(workspace, "mlflow"):
        mirror = Mirror(workspace, uri, experiment)
    gc.freeze()
    gc.enable()
    return mirror


def _attach_model(key: str, record: Record, registry: Registry, mirror: "Mirror") -> None:
    def load_model() -> Any:
        from lenet_bench.inference.models import model_of

        return model_of(record, registry)

    mirror.attach_model(key, load_model)
