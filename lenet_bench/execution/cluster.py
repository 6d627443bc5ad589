"""Tasks on the workers of a Dask scheduler, which need share no disk with this machine."""

import warnings
from concurrent.futures import CancelledError, Future
from functools import partial
from importlib.metadata import version
from itertools import count
from typing import Any
from uuid import uuid4

from lenet_bench.data.splits import Splits
from lenet_bench.engines.torch.devices import check_device
from lenet_bench.errors import InputError
from lenet_bench.execution.worker import Progress, Task, perform
from lenet_bench.notices import note
from lenet_bench.training.outcome import Outcome

try:
    import distributed
except ImportError:
    raise InputError('--scheduler needs Dask: pip install "lenet-bench[cluster]"') from None

CONNECT_SECONDS = 10
RELEASE = version("lenet-bench")


class SchedulerLost(ConnectionError):
    """No run is at fault, so none is recorded as crashed."""

    def __init__(self, address: str) -> None:
        super().__init__(f"lost the scheduler at {address}")


class ClusterExecutor:
    """Dask itself repeats the tasks of a worker that dies, three times by default."""

    def __init__(self, address: str, device: str) -> None:
        self._address = address
        try:
            self._client = distributed.Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"no Dask scheduler answers at {address} ({error}); start one with `dask scheduler`"
            ) from None
        self._topic = f"lenet-bench-{uuid4().hex}"
        self._numbers = count()
        self._listeners: dict[int, Progress] = {}
        try:
            self._check_workers(device)
            self._client.subscribe_topic(self._topic, self._hear)
        except BaseException:
            self.close()
            raise

    @property
    def workers(self) -> int:
        """Workers come and go, so the scheduler is asked each time."""
        try:
            return max(1, sum(self._client.nthreads().values()))
        except Exception as error:
            raise SchedulerLost(self._address) from error

    def share(self, data: Splits) -> Any:
        """A task that returns the data. Unlike scattered data, it outlives the workers."""
        return self._send(partial(_identity, data), key=f"data-{uuid4().hex}")

    def release(self, shared: Any) -> None:
        shared.release()

    def submit(self, task: Task, shared: Any, progress: Progress) -> Future[list[Outcome]]:
        number = next(self._numbers)
        self._listeners[number] = progress
        local: Future[list[Outcome]] = Future()

        def collect(remote: Any) -> None:
            del self._listeners[number]
            try:
                local.set_result(remote.result())
            except (CancelledError, OSError):
                local.set_exception(SchedulerLost(self._address))
            except Exception as error:
                local.set_exception(error)
            remote.release()

        job = partial(_perform_on_worker, task, self._topic, number)
        remote = self._send(job, shared, key=f"run-{uuid4().hex}", priority=-number)
        remote.add_done_callback(collect)
        return local

    def close(self) -> None:
        self._client.close()

    def _send(self, *call: Any, **options: Any) -> Any:
        """Images and snapshots can pass the size at which Dask warns."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(*call, **options)

    def _check_workers(self, device: str) -> None:
        if not self._client.nthreads():
            note(f"waiting for a worker to join {self._address}")
            self._client.wait_for_workers(1)
        theirs = self._client.run(version, "lenet-bench", on_error="return")
        try:
            theirs["the scheduler"] = self._client.run_on_scheduler(version, "lenet-bench")
        except ImportError:
            theirs["the scheduler"] = None
        for place, found in theirs.items():
            if found != RELEASE and not isinstance(found, OSError):
                has = found if isinstance(found, str) else "none"
                raise InputError(f"{place} needs lenet-bench {RELEASE} installed, and has {has}")
        for place, found in self._client.run(check_device, device, on_error="return").items():
            if isinstance(found, InputError):
                raise InputError(f"{place}: {found}")

    def _hear(self, event: tuple[float, Any]) -> None:
        number, share = event[1]
        if listener := self._listeners.get(number):
            listener(share)


def _identity(data: Splits) -> Splits:
    return data


def _perform_on_worker(task: Task, topic: str, number: int, data: Splits) -> list[Outcome]:
    worker = distributed.get_worker()
    return perform(task, data, lambda share: worker.log_event(topic, (number, share)))
