"""Workers that serve one test after another, since starting one takes longer than a test's runs."""

import os
from pathlib import Path
from queue import Empty, LifoQueue

from lenet_bench.processes import Child

_idle = LifoQueue()


class KeptWorker:
    """Stands in for a worker's `Child`, with a real one that may have worked before."""

    def call(self, function, *arguments, listen=None):
        try:
            child = _idle.get_nowait()
        except Empty:
            child = Child()
        try:
            child.call(os.chdir, Path.cwd())
            return child.call(function, *arguments, listen=listen)
        finally:
            _idle.put(child)

    def close(self):
        pass
