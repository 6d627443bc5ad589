"""The one path from runs to a report: look up, execute, mirror, analyse, publish."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from lenet_bench.execution.options import RunnerOptions
from lenet_bench.execution.runner import Runner
from lenet_bench.notices import warn
from lenet_bench.results.former_ids import recognise_plugins
from lenet_bench.results.record import Record, ReplacedRecord
from lenet_bench.results.run import Run
from lenet_bench.results.store import workspace_lock
from lenet_bench.tracking.options import TrackingOptions

Found = TypeVar("Found")
Records = Mapping[str, Record]

_ATTEMPTS = 3


class Subject(Protocol[Found]):
    """A study or a paper's table. Its name is that of its report and its MLflow experiment."""

    name: str
    description: str

    def investigate(self, session: "Session") -> Found:
        """Obtain the runs that it needs, log them, and analyse their records."""

    def write(self, folder: Path, found: Found, records: Records) -> None: ...

    def open_log(self, workspace: Path, options: TrackingOptions) -> Any: ...

    def conclude(self, session: "Session", found: Found, files: Sequence[Path]) -> None: ...

    def inputs(self, found: Found) -> Iterable[object]:
        """All that its report shows besides records."""


@dataclass(frozen=True)
class SessionOptions:
    workspace: Path
    computing: RunnerOptions = field(default_factory=RunnerOptions)
    tracking: TrackingOptions = field(default_factory=TrackingOptions)
    training: bool = True
    """If not, the report is of the records that there are, and is always drawn."""


@dataclass(frozen=True, eq=False)
class Conclusion(Generic[Found]):
    found: Found
    records: Records
    report: Path
    """Its `index.html`."""
    tracked: bool
    """Whether everything reached MLflow."""
    crashed: dict[str, str]
    """Tracebacks by run id. A run that only lacks its parent is not among them."""


class Session(ExitStack):
    """A workspace, open for one subject. Until a run is trained or logged, it writes nothing."""

    def __init__(self, subject: Subject, options: SessionOptions) -> None:
        super().__init__()
        self.options = options
        self.runner = self.enter_context(Runner(options.workspace, options.computing))
        self.store = self.runner.store
        recognise_plugins(self.store, remember=True)
        self.folder = self.store.reports / subject.name
        self.records: dict[str, Record] = {}
        """All that were obtained or looked up, by run id."""
        self._subject = subject

    @cached_property
    def tracker(self) -> Any:
        subject, options = self._subject, self.options
        if options.tracking.enabled:
            self.store.create()
        return self.enter_context(subject.open_log(options.workspace, options.tracking))

    def obtain(self, runs: Sequence[Run], title: str, heard: Callable[[Record], None]) -> Records:
        """The runs' records, computed where they lack and the session may. Each is `heard`."""
        if self.options.training:
            due = list(runs)
        else:
            found = self.look_up(runs, heard)
            results = {run_id for run_id, record in found.items() if record.status != "failed"}
            due = [run for run in runs if not run.trains and results.issuperset(run.parents)]
        self.records |= self.runner.run([r for r in due if r.id not in self.records], title, heard)
        return {run.id: self.records[run.id] for run in runs if run.id in self.records}

    def look_up(self, runs: Sequence[Run], heard: Callable[[Record], None]) -> Records:
        """The usable records among these runs'."""
        for run in runs:
            if run.id not in self.records and (record := self.store.usable(run.id)):
                self.records[run.id] = record
                heard(record)
        return {run.id: self.records[run.id] for run in runs if run.id in self.records}

    def publish(self, found: Any) -> None:
        """Draw the report, unless it would be as it is, or would replace results by none."""
        results = (r.kind != "trial" and r.status != "failed" for r in self.records.values())
        stamp = self.store.memos / f"{self._subject.name}.stamp"
        self.store.create()
        with workspace_lock(self.store.workspace, "report"):
            earlier = self.folder / "runs.csv"
            if not any(results) and set(self.store.reported(earlier).values()) - {"failed"}:
                warn(f"no run has a result, so the earlier report stays in {self.folder}")
                return
            if self.options.training and stamp.exists() and stamp.read_text() == self._stamp(found):
                return
            self._subject.write(self.folder, found, self.records)
            stamp.write_text(self._stamp(found))

    def conclusion(self, found: Found) -> Conclusion[Found]:
        own = self.runner.computed if self.options.training else self.records
        errors = {run_id: record.error for run_id, record in own.items() if record.error}
        crashed = {
            k: text for k, text in errors.items() if errors.keys().isdisjoint(own[k].parents)
        }
        report = self.folder / "index.html"
        return Conclusion(found, self.records, report, self.tracker.working, crashed)

    def _stamp(self, found: Any) -> str:
        """Changes with anything that a report is made from, this code too, or with its files."""
        package = Path(__file__).parent
        files = [*package.rglob("*.py"), *package.rglob("templates/*"), *self.folder.rglob("*")]
        states = ((path.name, path.stat()) for path in files if path.is_file())
        inputs = [
            list(self._subject.inputs(found)),
            sorted((record.id, record.checksum) for record in self.records.values()),
            sorted((name, state.st_size, state.st_mtime_ns) for name, state in states),
        ]
        return hashlib.sha256(ascii(inputs).encode()).hexdigest()


def conduct(
    subject: Subject[Found],
    options: SessionOptions,
    on_found: Callable[[Found], None] = lambda found: None,
    on_published: Callable[[Found], None] = lambda found: None,
) -> Conclusion[Found]:
    """Take a subject to its report. The callbacks hear of each stage before the next begins."""
    with Session(subject, options) as session:
        if options.training:
            session.store.create()
            session.tracker.start()
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                found = subject.investigate(session)
                session.runner.close()  # the report should not share memory with idle workers
                on_found(found)
                session.publish(found)
                break
            except ReplacedRecord as error:
                if attempt == _ATTEMPTS:
                    raise
                warn(f"{error}; reading the records again")
                session.records.clear()
                session.runner.refresh()
        on_published(found)
        files = [x.relative_to(session.folder) for x in session.folder.rglob("*") if x.is_file()]
        subject.conclude(session, found, files)
    return session.conclusion(found)
