"""What a worker does with a task. It reads no workspace and writes nothing."""

import os
import re
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from threadpoolctl import threadpool_limits

from lenet_bench.data.splits import Splits
from lenet_bench.engines.choice import ENGINES
from lenet_bench.engines.torch.devices import GRAPHS, device_fault, in_stacks
from lenet_bench.errors import InputError
from lenet_bench.methods.run import MethodRun, ParentResult
from lenet_bench.notices import warn
from lenet_bench.recipes.plugins import plugin_fault
from lenet_bench.results.provenance import machine, now
from lenet_bench.results.run import Run
from lenet_bench.training.loop import Curve, train
from lenet_bench.training.outcome import Outcome

Progress = Callable[[float], None]
"""Is told the share of a task that is done."""

_FOLDERS = re.compile(r"""(?<![\w.:/])(?:[A-Za-z]:)?[/\\](?=\S)(?:[^/\\\n"']+[/\\])+""")


@dataclass(frozen=True, eq=False)
class Task:
    """One run, or a stack of networks, with all that it needs but the data."""

    runs: tuple[Run, ...]
    engine: str
    """A name in `ENGINES`."""
    device: str = "cpu"
    parents: list[ParentResult] = field(default_factory=list)
    candidates: Sequence[Outcome | None] = ()
    """For each run, its outcome as a candidate, if it only remains to test that."""
    graphs: bool = True
    """Whether a GPU may capture its steps."""


def failure(message: str) -> Outcome:
    """The outcome of a run that crashed. Records hold no machine's paths."""
    return Outcome("failed", {}, error=_FOLDERS.sub("", message))


def perform(task: Task, data: Splits, progress: Progress) -> list[Outcome]:
    """One outcome for each of the task's runs, whatever they raise.

    An error that leaves a GPU unusable ends the process, so that the task goes to a new one.
    """
    started = now()
    GRAPHS.allowed = task.graphs
    try:
        results = _results(task, data, progress)
    except (Exception, SystemExit) as error:
        if task.device != "cpu" and (GRAPHS.failed or device_fault(task.device)):
            warn(f"{task.device} failed: {str(error).strip().partition(chr(10))[0]}")
            os._exit(1)
        if len(task.runs) > 1:  # alone, only the run at fault will crash
            alone = (
                replace(task, runs=(run,), candidates=task.candidates[place : place + 1])
                for place, run in enumerate(task.runs)
            )
            return [perform(one, data, progress)[0] for one in alone]
        results = [failure(_traceback(error, task.runs[0]))]
    provenance = {**machine(task.engine, task.device), "started": started, "ended": now()}
    return [replace(result, provenance=provenance | result.provenance) for result in results]


def end_if_spent() -> None:
    """A process that has failed a capture may finish its task, but takes no other."""
    if GRAPHS.failed:
        os._exit(0)


def _results(task: Task, data: Splits, progress: Progress) -> list[Outcome]:
    _one_thread(task.engine)
    first = task.runs[0]
    if len(task.parents) < len(first.parents):
        raise LookupError("a run that this one builds on has no result")
    # Now, so that it is not counted as training.
    ENGINES[task.engine].load([run.recipe for run in task.runs], lambda _: None)
    if isinstance(first, MethodRun):
        return [first.compute(data, task.parents, task.engine)]

    def train_stack(places: range) -> list[Outcome]:
        runs = [task.runs[place] for place in places]
        outcomes = train(
            [(run.recipe, run.seed) for run in runs],
            data,
            engine=task.engine,
            device=task.device,
            kind=first.kind,
            candidates=task.candidates[places.start : places.stop],
            should_prune=lambda place, curve: _falls_behind(runs[place], curve),
            on_progress=lambda done: progress((places.start + len(runs) * done) / len(task.runs)),
        )
        return [replace(o, provenance={"stack": len(runs)} | o.provenance) for o in outcomes]

    if len(task.runs) == 1:
        return train_stack(range(1))
    return in_stacks(first.recipe, len(task.runs), data, task.device, train_stack)


@cache
def _one_thread(engine: str) -> None:
    """A cluster's workers were not started with our environment, and sums depend on threads."""
    if "torch" in ENGINES[engine].libraries:
        import torch

        torch.set_num_threads(1)
    threadpool_limits(1)


def _falls_behind(run: Run, curve: Curve) -> bool:
    limit = run.pruning[len(curve) - 1] if len(curve) <= len(run.pruning) else None
    return limit is not None and curve[-1][f"{run.recipe.tuned_on}_error"] > limit


def _traceback(error: BaseException, run: Run) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f"  at {Path(f.filename).name}:{f.lineno} in {f.name}" for f in reversed(frames)]
    reason = error if isinstance(error, InputError) else plugin_fault(error, run.recipe.registry)
    return "\n".join([str(reason or f"{type(error).__name__}: {error}"), *lines])
