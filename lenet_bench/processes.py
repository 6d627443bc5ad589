"""A child process that runs one call at a time, may be killed, and never outlives its parent.

It is a loky process, so it does not import the user's `__main__`. Each child has a pipe of its
own, unlike those of a pool: when one dies, we know which call was lost, and no other is.
"""

import os
import pickle
import signal
import threading
from collections.abc import Callable, Mapping
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

import cloudpickle
from loky.backend.process import LokyProcess

Tell = Callable[[Any], None]

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")} | {
    "VECLIB_MAXIMUM_THREADS": "1"
}
_starting = threading.Lock()  # while one child starts, its pipes are inheritable


class ProcessLost(Exception):
    """The process died, or fell silent and was stopped."""


class Child:
    """Starts at its first call, and again after a death."""

    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        self._env = {**_ONE_THREAD, **(env or {})}
        self._live: tuple[LokyProcess, Connection] | None = None
        self._closed = False

    def call(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        listen: Tell = lambda news: None,
        patience: float | None = None,
    ) -> Any:
        """`function(*arguments, tell)` in the child. What it passes to `tell` reaches `listen`.

        A child that says nothing for `patience` seconds is stopped.
        """
        request = cloudpickle.dumps((function, arguments))
        process, pipe = self._start()
        try:
            pipe.send_bytes(request)
            while pipe.poll(patience):
                kind, content = pipe.recv()
                if kind != "news":
                    break
                listen(content)
            else:
                raise ProcessLost(f"no answer in {patience:g} s")
        except (EOFError, OSError, ProcessLost) as error:
            process.terminate()
            process.join()
            self._live = None
            if isinstance(error, ProcessLost):
                raise
            raise ProcessLost(f"the process ended with status {process.exitcode}") from None
        if kind == "error":
            raise RuntimeError(content)
        return content

    def close(self) -> None:
        """Stop the child, from any thread. A call in progress raises `ProcessLost`."""
        with _starting:
            self._closed = True
            live, self._live = self._live, None
        if live:
            live[0].terminate()
            live[0].join()

    def _start(self) -> tuple[LokyProcess, Connection]:
        with _starting:
            if self._closed:
                raise ProcessLost("the process was stopped")
            if self._live is None:
                ours, theirs = Pipe()
                process = LokyProcess(target=_serve, args=(theirs,), env=self._env, daemon=True)
                process.start()
                theirs.close()
                self._live = process, ours
            return self._live


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    requests: SimpleQueue[bytes] = SimpleQueue()

    def receive() -> None:
        try:
            while True:
                requests.put(pipe.recv_bytes())
        finally:
            os._exit(0)  # the pipe closes when the parent dies

    def send(kind: str, content: Any) -> None:
        try:
            pipe.send((kind, content))
        except OSError:
            os._exit(0)

    threading.Thread(target=receive, daemon=True).start()
    while True:
        request = requests.get()
        try:
            function, arguments = pickle.loads(request)
            send("result", function(*arguments, lambda news: send("news", news)))
        except Exception as error:
            send("error", f"{type(error).__name__}: {error}")
