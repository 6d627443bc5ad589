"""The runner: finds the runs that have no record, spreads them over workers, records them."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol, Self

from loky import cpu_count

from lenet_bench.data.arrangement import arranged
from lenet_bench.data.sources import load_dataset
from lenet_bench.engines.choice import ENGINES, without_kernel
from lenet_bench.engines.torch.devices import check_device
from lenet_bench.errors import InputError
from lenet_bench.execution.executors import Executor, LocalExecutor, NoGPULeft
from lenet_bench.execution.options import RunnerOptions
from lenet_bench.execution.placement import choose_gpus, load_engines, stacks
from lenet_bench.execution.progress import ProgressDisplay
from lenet_bench.execution.worker import Task, failure
from lenet_bench.methods.run import ParentResult
from lenet_bench.notices import counted, note, warn
from lenet_bench.results.record import Record
from lenet_bench.results.run import Run
from lenet_bench.results.store import Store
from lenet_bench.training.outcome import NUMERICS_REVISION, Outcome

Records = dict[str, Record]
OnRecord = Callable[[Any, Record], None]


class Sequel(Protocol):
    """Runs that depend on the results of others, as a search's do."""

    candidates: dict[str, Outcome]
    """The runner leaves each candidate's outcome here, by the id of its `tested` run, which then
    needs no training. The sequel removes those that have lost."""

    def after(self, record: Record) -> Sequence[Run]:
        """Those that this record makes due."""

    def to_come(self) -> float:
        """About how many are not due yet."""


@dataclass(frozen=True, eq=False)
class _Prepared:
    """Data that the workers have, and what a record says of it."""

    shared: Any
    classes: tuple[str, ...]
    shape: tuple[int, ...]
    provenance: dict[str, Any]
    arrays: dict[str, Any]
    """The groups of the images that are judged, if they have any."""


@dataclass(eq=False)
class _Flight:
    task: Task
    share_done: float = 0.0

    def progress(self, share: float) -> None:
        self.share_done = share


class Runner:
    """A context manager. Its workers start when first needed and stay alive across calls."""

    def __init__(
        self, workspace: Path | str, options: RunnerOptions | None = None, dry: bool = False
    ) -> None:
        """A `dry` runner only looks records up."""
        self.store = Store(workspace)
        self.options = options or RunnerOptions()
        self.records: Records = {}
        """All that it has found or made, failures included. None is computed twice."""
        self._dry = dry
        self._executor: Executor | None = None
        self._device = "cpu"
        self._gpus = 0
        self._prepared: dict[Hashable, _Prepared] = {}
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        if self.options.device != "auto" and not self.options.scheduler:
            check_device(self.options.device)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the workers. Another call of `run` would start new ones."""
        executor, self._executor, self._prepared = self._executor, None, {}
        if executor:
            executor.close()

    def cached(self, runs: Iterable[Run]) -> dict[str, Record]:
        """The records that `run` would reuse, by run id. Nothing is trained or written."""
        unique = {run.id: run for run in runs}

        @cache
        def reused(run_id: str) -> Record | None:
            stay = all(reused(parent) for parent in unique[run_id].parents if parent in unique)
            return self.records.get(run_id) or (self._reusable(unique[run_id]) if stay else None)

        return {run_id: record for run_id in unique if (record := reused(run_id))}

    def run(
        self,
        runs: Sequence[Run],
        title: str,
        on_record: OnRecord | None = None,
        sequel: Sequel | None = None,
    ) -> Records:
        """The records of the runs and their sequel, by run id.

        Those missing are computed roughly in the order given, and a sequel's as soon as they are
        due. `on_record` gets each run with its record, once that is there. A crash gives a `failed`
        record. Without `training`, the runs that would need it are left out.
        """
        waiting: dict[str, list[Run]] = defaultdict(list)  # variants can share a run

        def keep(record: Record) -> Sequence[Run]:
            self.records[record.id] = record
            if on_record:
                for run in waiting[record.id]:
                    on_record(run, record)
            waiting[record.id].clear()
            return sequel.after(record) if sequel else ()

        def missing_of(due: Sequence[Run]) -> list[Run]:
            missing = []
            while due:
                new = {run.id: run for run in due if not waiting[run.id]}
                for run in due:
                    waiting[run.id].append(run)
                found = self.cached(new.values())
                missing += [run for run in new.values() if run.id not in found]
                due = [run for record in found.values() for run in keep(record)]
            return missing

        missing = missing_of(runs)
        found = [self.records[run_id] for run_id in waiting if not waiting[run_id]]
        if not self.options.training:
            results = {record.id for record in found if record.status != "failed"}
            missing = [run for run in missing if not run.trains and results.issuperset(run.parents)]
        if missing and not self._dry:
            to_come = sequel.to_come if sequel else lambda: 0.0
            work = _work(missing, sum(r.kind != "evaluation" for r in found), round(to_come()))
            candidates = sequel.candidates if sequel else {}
            self._compute(missing, title, work, lambda r: missing_of(keep(r)), to_come, candidates)
        return {run_id: self.records[run_id] for run_id in waiting if not waiting[run_id]}

    def crashed(self) -> dict[str, str]:
        """Tracebacks by run id. A run that only lacks its parent is not among them."""
        failed = {run_id: record for run_id, record in self.records.items() if record.error}
        return {k: str(r.error) for k, r in failed.items() if failed.keys().isdisjoint(r.parents)}

    def _reusable(self, run: Run) -> Record | None:
        record = self.store.usable(run.id)
        reported = run.trains and not self.options.training  # a report shows crashes too
        return record if record and (reported or self.options.accepts(record)) else None

    def _compute(
        self,
        runs: list[Run],
        title: str,
        work: str,
        keep: Callable[[Record], list[Run]],
        to_come: Callable[[], float],
        candidates: dict[str, Outcome],
    ) -> None:
        """`keep` takes each record, and returns any further runs to compute."""
        executor = self._get_ready(runs)
        damaged = [r.id for r in runs if self.store.has_folder(r.id) and not self.store.get(r.id)]
        if damaged:
            warn(f"{counted(len(damaged), 'damaged record')} will be replaced: {damaged[0]}")
        note(f"{title}: {work}")

        unfinished = {run.id for run in runs}
        users = Counter(run.data_key() for run in runs)
        for key in self._prepared.keys() - users.keys():
            executor.release(self._prepared.pop(key).shared)
        ready = deque(stacks([r for r in runs if unfinished.isdisjoint(r.parents)], self._gpus))
        children = defaultdict(list)
        for run in reversed(runs):
            for parent in run.parents:
                children[parent].append(run)
        flights: dict[Future[list[Outcome]], _Flight] = {}

        def store(run: Run, task: Task, outcome: Outcome) -> Record:
            record = self._record(run, task, outcome)
            if run.kind == "candidate" and not outcome.error:
                candidates[run.tested.id] = replace(outcome, provenance=record.provenance)
            return record

        def finish(stack: Sequence[Run], records: Iterable[Record]) -> None:
            if further := [run for record in records for run in keep(record)]:
                self._get_ready(further)
                # Progress counts a winner's test as part of a trial.
                runs.extend(run for run in further if run.id not in candidates)
                unfinished.update(run.id for run in further)
                users.update(run.data_key() for run in further)
                ready.extendleft(stacks(further, self._gpus))
            for run in stack:
                unfinished.remove(run.id)
                key = run.data_key()
                users[key] -= 1
                if not users[key] and key in self._prepared and len(self._prepared) > 4:
                    executor.release(self._prepared.pop(key).shared)
                ready.extendleft((c,) for c in children[run.id] if unfinished.isdisjoint(c.parents))

        with ProgressDisplay(title) as display:
            while ready or flights:
                # Two tasks a worker: it starts the second while we record the first.
                while len(flights) < 2 * executor.workers and (stack := self._next(ready, flights)):
                    ready.remove(stack)
                    if len(stack) == 1 and (record := self._reusable(stack[0])):
                        finish(stack, [record])  # another command has just made it
                        continue
                    flight = _Flight(self._task(stack, candidates))
                    shared = self._data(stack[0], executor).shared
                    flights[executor.submit(flight.task, shared, flight.progress)] = flight
                for future in wait(flights, timeout=0.25, return_when=FIRST_COMPLETED).done:
                    task = flights.pop(future).task
                    if isinstance(future.exception(), NoGPULeft):
                        self._fall_back(runs)
                        ready = deque((run,) for stack in (task.runs, *ready) for run in stack)
                        continue
                    results = zip(task.runs, _results(future, task), strict=True)
                    finish(task.runs, (store(run, task, x) for run, x in results))
                under_way = sum(f.share_done * len(f.task.runs) for f in flights.values())
                display.show(len(runs) - len(unfinished), under_way, len(runs), to_come())

    def _next(
        self, ready: Iterable[tuple[Run, ...]], flights: dict[Future[list[Outcome]], _Flight]
    ) -> tuple[Run, ...] | None:
        """The first stack that may start beside those under way."""
        busy = Counter(flight.task.engine for flight in flights.values())
        full = [name for name, count in busy.items() if count == ENGINES[name].most_at_once]
        if self.options.scheduler or not full:
            return next(iter(ready), None)
        return next((s for s in ready if self.options.engine_for(s[0], "cpu") not in full), None)

    def _get_ready(self, runs: list[Run]) -> Executor:
        """Check what can be checked before any training, and start the executor."""
        options = self.options
        for run in runs:
            options.engine_for(run, "cpu")
        self.store.create()
        if self._executor is None and options.scheduler:
            from lenet_bench.execution.cluster import ClusterExecutor

            self._device = "cpu" if options.device == "auto" else options.device
            self._executor = ClusterExecutor(options.scheduler, self._device)
            self._gpus = 0 if self._device == "cpu" else self._executor.workers
        elif self._executor is None:
            workers = options.workers or cpu_count()
            gpus = choose_gpus(runs, options, workers)
            self._executor = LocalExecutor(workers, gpus)
            self._device = gpus[0] if gpus else "cpu"
            self._gpus = len(gpus)
        if not options.scheduler:
            load_engines(runs, options, self._device)
        if options.engine == "auto" and self._device == "cpu":
            new = {c for r in runs if not r.method for c in without_kernel(r.recipe)} - self._said
            if new:
                note(f"{', '.join(sorted(new))}: no native kernel, so the PyTorch engine runs it")
                self._said |= new
        return self._executor

    def _fall_back(self, runs: list[Run]) -> None:
        """With every GPU dropped, `auto` goes on with the CPU."""
        if self.options.device != "auto":
            raise InputError(
                f"--device {self.options.device} does not work. Finished runs are kept; leave out "
                "--device to go on with the CPU"
            )
        if self._gpus:
            warn("no GPU is left; going on with the CPU")
            self._device, self._gpus = "cpu", 0
            self._get_ready(runs)

    def _task(self, stack: tuple[Run, ...], candidates: dict[str, Outcome]) -> Task:
        run = stack[0]
        if not run.method:
            engine = self.options.engine_for(run, self._device)
            return Task(stack, engine, self._device, [], [candidates.get(r.id) for r in stack])
        parents = [
            ParentResult(r.settings, r.seed, r.weights(), r.checksum) for r in self._parents(run)
        ]
        return Task(stack, self.options.engine_for(run, "cpu"), "cpu", parents)

    def _parents(self, run: Run) -> list[Record]:
        """Those of a run's parents that have results; the worker refuses it if any is missing."""
        records = (self.records.get(parent) or self.store.get(parent) for parent in run.parents)
        return [record for record in records if record and record.status != "failed"]

    def _data(self, run: Run, executor: Executor) -> _Prepared:
        key = run.data_key()
        if key not in self._prepared:
            dataset = arranged(load_dataset(run.recipe.dataset, self.options.data), run.recipe)
            if dataset.fingerprint != run.fingerprint:
                raise InputError(f"{run.recipe.dataset} has changed since planning; run again")
            data = run.data(dataset, self.options.data)
            parts = {"train": data.train, "validation": data.validation, "test": data.test}
            provenance = {
                "dataset": dataset.name,
                "fingerprint": dataset.fingerprint,
                "data_profile": dataset.profile,
                "data_notes": list(dataset.notes),
                "examples": {name: len(part) for name, part in parts.items() if part},
            }
            shape = data.train.images.shape[1:]
            groups = {
                f"{name}_groups": part.groups
                for name, part in parts.items()
                if name != "train" and part and part.groups is not None
            }
            shared = executor.share(data)
            self._prepared[key] = _Prepared(shared, data.classes, shape, provenance, groups)
        return self._prepared[key]

    def _record(self, run: Run, task: Task, outcome: Outcome) -> Record:
        prepared = self._prepared[run.data_key()]
        settings = run.recipe.settings()
        if Path(run.recipe.dataset).is_absolute():
            settings["dataset"] = Path(run.recipe.dataset).name
        provenance = {
            **prepared.provenance,
            "plugins": {name: c.digest for name, c in run.recipe.plugin_choices().items()},
            "engine": task.engine,
            "device": task.device.partition(":")[0],
            **outcome.provenance,
        }
        if run.parents:
            provenance["parents"] = [parent.checksum for parent in task.parents]
        if run.libraries:
            chosen_by = {name: version(name) for name in run.libraries}
            provenance["versions"] = provenance.get("versions", {}) | chosen_by
        record = Record(
            id=run.id,
            kind=run.kind,
            status=outcome.status,
            seed=run.seed,
            settings=settings,
            method=dict(run.method) if run.method else None,
            parents=run.parents,
            metrics=outcome.metrics,
            curves=outcome.curves,
            provenance=provenance,
            classes=prepared.classes,
            input_shape=prepared.shape,
            error=outcome.error,
            numerics=NUMERICS_REVISION,
        )
        if outcome.error and len(task.parents) == len(run.parents):
            warn(f"run {run.id} (seed {run.seed}) crashed: {record.reason}")
        # If another command finished this run meanwhile, both report and mirror its record.
        arrays = outcome.arrays | prepared.arrays
        return self.store.put(record, arrays, outcome.weights, keep=self.options.accepts)


def _work(runs: Sequence[Run], cached: int, to_come: int) -> str:
    trained = sum(run.trains for run in runs)
    evaluations = counted(len(runs) - trained, "evaluation")
    if not trained:
        return f"{evaluations} from stored weights"
    text = f"training {counted(trained, 'run')}" + (f" ({cached:,} cached)" if cached else "")
    text += f", then about {to_come:,} more" * bool(to_come)
    return text if trained == len(runs) else f"{text}, with {evaluations}"


def _results(future: Future[list[Outcome]], task: Task) -> list[Outcome]:
    try:
        return future.result()
    except OSError:
        raise  # of this machine or the scheduler, so no run is at fault
    except Exception as error:
        return [failure(f"its worker failed: {error}")] * len(task.runs)
