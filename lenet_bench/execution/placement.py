"""Which devices train a study's networks, and which runs go to one together."""

from collections.abc import Sequence
from math import ceil

from lenet_bench.data.prepare import prepare
from lenet_bench.data.sources import load_dataset
from lenet_bench.engines.choice import ENGINES, stack_key
from lenet_bench.engines.torch.devices import check_device, cuda_devices, stackable
from lenet_bench.execution.options import RunnerOptions
from lenet_bench.notices import note
from lenet_bench.results.run import Run

MAX_STACK = 256
"""The most runs in one task, which bounds what an interruption loses. Memory may allow fewer."""


def choose_gpus(runs: Sequence[Run], options: RunnerOptions, workers: int) -> list[str]:
    """The devices that each take a worker; none if the CPU's `workers` are to train."""
    if options.device == "cpu" or not options.allows_gpus:
        return []
    if options.device != "auto":
        return check_device(options.device)
    recipes = [run.recipe for run in runs if not run.method]
    gpus = cuda_devices() if recipes else []
    if not gpus:
        return []
    from lenet_bench.execution.race import faster_gpus

    load_engines(runs, options, "cpu")
    return faster_gpus(
        recipes,
        lambda recipe: prepare(load_dataset(recipe.dataset, options.data), recipe),
        gpus,
        workers,
        options.engine,
    )


def load_engines(runs: Sequence[Run], options: RunnerOptions, device: str) -> None:
    """In this process first, or each worker would compile for itself."""
    for engine in {options.engine_for(run, device) for run in runs}:
        ENGINES[engine].load([run.recipe for run in runs], note)


def stacks(runs: Sequence[Run], gpus: int) -> list[tuple[Run, ...]]:
    """Runs of one shape together, in enough stacks to keep every GPU busy. With none, alone."""
    groups: dict[object, list[Run]] = {}
    for run in runs:
        together = gpus and not run.method and stackable(run.recipe)
        key = (stack_key(run.recipe), run.fingerprint, run.kind) if together else run.id
        groups.setdefault(key, []).append(run)
    result = []
    for group in groups.values():
        pieces = min(len(group), max(ceil(len(group) / MAX_STACK), ceil(gpus / len(groups))))
        result += [tuple(group[i::pieces]) for i in range(pieces)]
    return result
