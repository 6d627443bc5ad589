"""Where and when a run was computed."""

import platform
import re
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lenet_bench.engines.choice import ENGINES


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@cache
def machine(engine: str, device: str) -> dict[str, Any]:
    """This process's hardware, and the versions that bear on an engine's results."""
    libraries = ("lenet-bench", "numpy", *ENGINES[engine].libraries)
    packages = {name: version(name) for name in libraries}
    return {
        "hardware": processor() if device.startswith("cpu") else _accelerator(device),
        "platform": f"{platform.system()} {platform.machine()}",
        "versions": {"python": platform.python_version(), **packages},
    }


def _accelerator(device: str) -> str:
    """The model of a GPU or the like, or only its kind where PyTorch does not give the model."""
    import torch

    kind = device.partition(":")[0]
    backend = getattr(torch, kind, None)
    if backend and hasattr(backend, "get_device_name"):
        return backend.get_device_name(device) if backend.is_available() else "no GPU"
    return f"{kind.upper()} device"


def processor() -> str:
    """The CPU's model, which on Linux the `platform` module does not give."""
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return model[1] if model else platform.processor() or platform.machine()
