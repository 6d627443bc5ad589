"""What a worker does with a task. It reads no workspace and writes nothing."""

import os
import re
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from lenet_bench.data.splits import Splits
from lenet_bench.engines.torch.devices import GRAPHS, device_fault, in_stacks
from lenet_bench.errors import InputError
from lenet_bench.methods.run import MethodRun, ParentResult
from lenet_bench.notices import warn
from lenet_bench.recipes.plugins import PluginSource, install_plugins, plugin_fault
from lenet_bench.results.provenance import machine, now
from lenet_bench.results.run import Run
from lenet_bench.training.loop import Curve, train
from lenet_bench.training.outcome import NUMERICS_REVISION, Outcome

Progress = Callable[[float], None]
"""Is told the share of a task that is done."""

_FOLDERS = re.compile(r"""(?<![\w.:/])(?:[A-Za-z]:)?[/\\](?=\S)(?:[^/\\\n"']+[/\\])+""")


@dataclass(frozen=True, eq=False)
class Task:
    """One run, or a stack of networks, with all that it needs but the data."""

    runs: tuple[Run, ...]
    engine: str
    """`native`, `torch`, or `method` for a run that is no network."""
    device: str = "cpu"
    plugins: tuple[PluginSource, ...] = ()
    parents: list[ParentResult] = field(default_factory=list)
    graphs: bool = True
    """Whether a GPU may capture its steps."""


@dataclass(frozen=True, eq=False)
class Result:
    outcome: Outcome
    provenance: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    numerics: int = field(default_factory=lambda: NUMERICS_REVISION)


def failure(message: str) -> Result:
    """The result of a run that crashed. Records hold no machine's paths."""
    return Result(Outcome("failed", {}), error=_FOLDERS.sub("", message))


def load_kernels(runs: Sequence[Run], announce: Callable[[str], None]) -> None:
    """Compile what the native engine needs for these runs, or load it from Numba's cache."""
    from lenet_bench.engines.native.kernels import ensure_compiled

    ensure_compiled(announce)
    if any(run.recipe.augment != "none" for run in runs):
        from lenet_bench.data.distortions import warm_up

        warm_up()


def perform(task: Task, data: Splits, progress: Progress) -> list[Result]:
    """One result for each of the task's runs, whatever they raise.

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
            alone = (replace(task, runs=(run,)) for run in task.runs)
            return [perform(one, data, progress)[0] for one in alone]
        results = [failure(_traceback(error))]
    provenance = {**machine(task.engine, task.device), "started": started, "ended": now()}
    return [replace(result, provenance=result.provenance | provenance) for result in results]


def end_if_spent() -> None:
    """A process that has failed a capture may finish its task, but takes no other."""
    if GRAPHS.failed:
        os._exit(0)


def _results(task: Task, data: Splits, progress: Progress) -> list[Result]:
    install_plugins(task.plugins)
    _one_thread(task.engine)
    first = task.runs[0]
    if len(task.parents) < len(first.parents):
        raise LookupError("a run that this one builds on has no result")
    if task.engine == "native":
        load_kernels(task.runs, lambda _: None)  # now, so that it is not counted as training
    if isinstance(first, MethodRun):
        return [Result(first.compute(data, task.parents, task.engine))]

    def train_stack(places: range) -> list[Result]:
        runs = [task.runs[place] for place in places]
        outcomes = train(
            [(run.recipe, run.seed) for run in runs],
            data,
            engine=task.engine,
            device=task.device,
            should_prune=lambda place, curve: _falls_behind(runs[place], curve),
            on_epoch=lambda epochs: progress(
                (places.start + len(runs) * epochs / first.recipe.epochs) / len(task.runs)
            ),
        )
        return [Result(outcome, {"stack": len(runs)}) for outcome in outcomes]

    if len(task.runs) == 1:
        return train_stack(range(1))
    return in_stacks(first.recipe, len(task.runs), data, task.device, train_stack)


@cache
def _one_thread(engine: str) -> None:
    """A cluster's workers were not started with our environment, and sums depend on threads."""
    if engine == "torch":
        import torch

        torch.set_num_threads(1)
    threadpool_limits(1)


def _falls_behind(run: Run, curve: Curve) -> bool:
    limit = run.pruning[len(curve) - 1] if len(curve) <= len(run.pruning) else None
    return limit is not None and curve[-1]["validation_error"] > limit


def _traceback(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f"  at {Path(f.filename).name}:{f.lineno} in {f.name}" for f in reversed(frames)]
    reason = error if isinstance(error, InputError) else plugin_fault(error)
    return "\n".join([str(reason or f"{type(error).__name__}: {error}"), *lines])
