"""A child process that runs one call at a time, may be killed, and never outlives its parent.

It is a loky process, so it does not import the user's `__main__`. Each child has a pipe of its
own, unlike those of a pool: when one dies, we know which call was lost, and no other is.
"""

import os
import pickle
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

import cloudpickle
from loky.backend.process import LokyProcess

from lenet_bench.notices import prepare_streams

Tell = Callable[[Any], None]

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")} | {
    "VECLIB_MAXIMUM_THREADS": "1"
}
_SPECIAL = re.compile(r'[^\s"]*[&|<>^(),;{}\'][^\s"]*(?<!\\)')
"""A word that Windows' shells would take apart, though its C library would not."""
_starting = threading.Lock()  # while one child starts, its pipes are inheritable


def command_line(words: Sequence[str]) -> str:
    """A command for the user to type on this system. Windows knows no single quotes."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(
        f'"{w}"' if _SPECIAL.fullmatch(w) else subprocess.list2cmdline([w]) for w in words
    )


class ProcessLost(Exception):
    """The process died before it answered."""


class Child:
    """Starts at its first call, and again after a death."""

    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        self._env = {**_ONE_THREAD, **(env or {})}
        self._live: tuple[LokyProcess, Connection] | None = None
        self._closed = False

    def call(
        self, function: Callable[..., Any], *arguments: Any, listen: Tell | None = None
    ) -> Any:
        """`function(*arguments)` in the child. Its errors come back as `RuntimeError`.

        With `listen`, the function gets one more argument: a callback that reaches the listener.
        """
        request = cloudpickle.dumps((function, arguments, listen is not None))
        process, pipe = self._start()
        try:
            pipe.send_bytes(request)
            kind, content = pipe.recv()
            while listen and kind == "news":
                listen(content)
                kind, content = pipe.recv()
        except (EOFError, OSError):
            self._stop()
            raise ProcessLost(f"the process ended with status {process.exitcode}") from None
        if kind == "error":
            raise RuntimeError(content)
        return content

    def close(self) -> None:
        """Stop the child, from any thread. A call in progress raises `ProcessLost`."""
        self._closed = True
        self._stop()

    def _stop(self) -> None:
        with _starting:
            if self._live:
                self._live[0].terminate()
                self._live[0].join()
                self._live = None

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
    prepare_streams()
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
            function, arguments, listening = pickle.loads(request)
            tell = [partial(send, "news")] if listening else []
            send("result", function(*arguments, *tell))
        except Exception as error:
            send("error", f"{type(error).__name__}: {error}")
