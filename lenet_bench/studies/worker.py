"""What a worker does with a task. It reads no workspace and writes nothing."""

import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from lenet_bench.data.splits import Splits
from lenet_bench.networks.layers import Weights
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.results.provenance import machine, now
from lenet_bench.results.run import Run
from lenet_bench.training.loop import Curve, train
from lenet_bench.training.outcome import NUMERICS_REVISION, Outcome

Progress = Callable[[float], None]
"""Is told the share of a task that is done."""

_FOLDERS = re.compile(r"""(?<![\w.:/])(?:[A-Za-z]:)?[/\\](?=\S)(?:[^/\\\n"']+[/\\])+""")


class ParentResult(NamedTuple):
    """What a combination is given of each run that it builds on."""

    recipe: Recipe
    seed: int
    arrays: dict[str, NDArray]
    weights: Weights
    metrics: dict[str, float]


Methods = Callable[[Run, Splits, list[ParentResult]], Outcome]


@dataclass(frozen=True, eq=False)
class Task:
    """One run, or a stack of networks, with all that it needs but the data."""

    runs: tuple[Run, ...]
    engine: str
    """`native`, `torch`, or `method` for a run that `methods` computes."""
    device: str = "cpu"
    plugins: tuple[Any, ...] = ()
    methods: Methods | None = None
    parents: list[ParentResult] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Result:
    outcome: Outcome
    provenance: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    numerics: int = field(default_factory=lambda: NUMERICS_REVISION)


def failure(message: str) -> Result:
    """The result of a run that crashed. Records hold no machine's paths."""
    return Result(Outcome("failed", {}), error=_FOLDERS.sub("", message))


def perform(task: Task, data: Splits, progress: Progress) -> list[Result]:
    """One result for each of the task's runs, whatever they raise."""
    started = now()
    try:
        results = [Result(outcome) for outcome in _outcomes(task, data, progress)]
    except Exception as error:
        if len(task.runs) > 1:  # alone, only the run at fault will crash
            alone = (replace(task, runs=(run,)) for run in task.runs)
            return [perform(one, data, progress)[0] for one in alone]
        results = [failure(_traceback(error))]
    provenance = {
        "device": task.device.partition(":")[0],
        "stack": len(task.runs),
        **machine(task.engine, task.device),
        "started": started,
        "ended": now(),
    }
    return [replace(result, provenance=provenance) for result in results]


def _outcomes(task: Task, data: Splits, progress: Progress) -> list[Outcome]:
    if task.plugins:
        from lenet_bench.recipes.plugins import install_plugins

        install_plugins(task.plugins)
    threadpool_limits(1)  # a cluster's workers were not started with our environment
    if task.methods:
        if len(task.parents) < len(task.runs[0].parents):
            raise LookupError("a run that this one builds on has no result")
        return [task.methods(task.runs[0], data, task.parents)]
    if task.engine == "torch":
        import torch

        torch.set_num_threads(1)

    def should_prune(place: int, curve: Curve) -> bool:
        thresholds = task.runs[place].pruning
        limit = thresholds[len(curve) - 1] if len(curve) <= len(thresholds) else None
        return limit is not None and curve[-1]["validation_error"] > limit

    return train(
        [(run.recipe, run.seed) for run in task.runs],
        data,
        engine=task.engine,
        device=task.device,
        should_prune=should_prune,
        on_epoch=lambda done: progress(done / task.runs[0].recipe.epochs),
    )


def _traceback(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f"  at {Path(f.filename).name}:{f.lineno} in {f.name}" for f in reversed(frames)]
    return "\n".join([f"{type(error).__name__}: {error}", *lines])
