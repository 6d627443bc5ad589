"""Where tasks are performed: the interface, and the workers of this machine."""

import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from queue import LifoQueue
from typing import Any, Protocol

import numpy as np
from loky.backend import resource_tracker
from numpy.typing import NDArray

from lenet_bench.data.splits import Examples, Splits
from lenet_bench.engines.torch.devices import device_fault
from lenet_bench.execution.worker import Progress, Task, end_if_spent, perform
from lenet_bench.notices import warn
from lenet_bench.processes import Child, ProcessLost
from lenet_bench.training.outcome import Outcome

ATTEMPTS = 3
"""How many workers a run may take with it before it counts as crashed."""

_PARTS = ("train", "validation", "test")


class NoGPULeft(Exception):
    """Every GPU has been dropped, and the task has not been performed."""


class Executor(Protocol):
    @property
    def workers(self) -> int:
        """How many tasks can be performed at once."""

    def share(self, data: Splits) -> Any:
        """Make data available to every worker, and return the handle by which tasks name it."""

    def release(self, shared: Any) -> None:
        """Free what `share` took."""

    def submit(self, task: Task, shared: Any, progress: Progress) -> Future[list[Outcome]]:
        """Perform a task, again if its worker dies. The future raises if that keeps happening."""

    def close(self) -> None:
        """Abandon any tasks, and free everything."""


class LocalExecutor:
    """Single-threaded processes, started when first needed: `workers` of them, and one a GPU."""

    def __init__(self, workers: int, gpus: Sequence[str] = ()) -> None:
        self._cpu = _Pool(["cpu"] * workers)
        self._gpu = _Pool(gpus) if gpus else self._cpu
        self.workers = max(workers, len(gpus))
        self._folder = tempfile.mkdtemp(prefix="lenet-bench-")
        resource_tracker.register(self._folder, "folder")  # removes it even after kill -9

    def share(self, data: Splits) -> "_Mapped":
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        parts = {name: part for name in _PARTS if (part := getattr(data, name))}
        for name, part in parts.items():
            try:
                (folder / name).write_bytes(np.ascontiguousarray(part.images).data)
            except OSError as error:
                raise OSError(error.errno, error.strerror, self._folder) from None
        labels = {name: part.labels for name, part in parts.items()}
        return _Mapped(folder, labels, data.train.groups, data.train.images.shape[1:], data.classes)

    def release(self, shared: "_Mapped") -> None:
        shutil.rmtree(shared.folder, ignore_errors=True)

    def submit(self, task: Task, shared: "_Mapped", progress: Progress) -> Future[list[Outcome]]:
        return (self._cpu if task.device == "cpu" else self._gpu).submit(task, shared, progress)

    def close(self) -> None:
        self._cpu.close()
        self._gpu.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        resource_tracker.unregister(self._folder, "folder")


class _Pool:
    """A child process for each entry of `devices`, and as many threads to wait on them."""

    def __init__(self, devices: Sequence[str]) -> None:
        self._children = [Child() for _ in devices]
        self._idle: LifoQueue[tuple[Child, str] | None] = LifoQueue()  # the warmest comes first
        self._working = set(self._children)
        for worker in reversed(list(zip(self._children, devices, strict=True))):
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(len(devices))
        self._closed = False

    def submit(self, task: Task, shared: "_Mapped", progress: Progress) -> Future[list[Outcome]]:
        return self._threads.submit(self._perform, task, shared, progress)

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for child in self._children:
            child.close()
        self._threads.shutdown()

    def _perform(self, task: Task, shared: "_Mapped", progress: Progress) -> list[Outcome]:
        deaths = 0
        while worker := self._idle.get():
            child, device = worker
            try:
                again = replace(task, device=device, graphs=not deaths)
                results = child.call(_perform_mapped, again, shared, listen=progress)
                if device != "cpu":
                    with suppress(ProcessLost):
                        child.call(end_if_spent)
                return results
            except ProcessLost as error:
                if device != "cpu" and self._dropped(child, device):
                    continue
                deaths += 1
                if self._closed or deaths == ATTEMPTS:
                    raise
                warn(f"a worker died ({error}); run {task.runs[0].id} starts again")
            finally:
                if child in self._working:
                    self._idle.put(worker)
                elif not self._working:
                    self._idle.put(None)
        self._idle.put(None)  # for the next task that waits
        raise NoGPULeft

    def _dropped(self, child: Child, device: str) -> bool:
        """Drop a card that fails in a new process too: then the run was not at fault."""
        try:
            fault = child.call(device_fault, device)
        except ProcessLost as error:
            fault = None if self._closed else str(error)
        if fault:
            warn(f"{device} does not work ({fault}), and is left out")
            self._working.discard(child)
            child.close()
        return bool(fault)


@dataclass(frozen=True, eq=False)
class _Mapped:
    """Prepared data whose images are in files, so that all workers map one copy."""

    folder: Path
    labels: dict[str, NDArray[np.int64]]
    groups: NDArray[np.int64] | None
    """Of the training images, which each seed splits for itself."""
    shape: tuple[int, ...]
    classes: tuple[str, ...]

    def splits(self) -> Splits:
        parts = {"train": Examples(np.empty((0, *self.shape), np.uint8), np.empty(0, np.int64))}
        for name, labels in self.labels.items():
            images = np.memmap(self.folder / name, np.uint8, "r", shape=(len(labels), *self.shape))
            parts[name] = Examples(
                np.asarray(images), labels, self.groups if name == "train" else None
            )
        return Splits(parts["train"], parts.get("validation"), parts.get("test"), self.classes)


def _perform_mapped(task: Task, shared: _Mapped, progress: Progress) -> list[Outcome]:
    return perform(task, shared.splits(), progress)
