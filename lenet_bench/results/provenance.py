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
    if device.startswith("cuda"):
        import torch

        hardware = torch.cuda.get_device_name(device) if torch.cuda.is_available() else "no GPU"
    else:
        hardware = processor()
    libraries = ("lenet-bench", "numpy", *ENGINES[engine].libraries)
    packages = {name: version(name) for name in libraries}
    return {
        "hardware": hardware,
        "platform": f"{platform.system()} {platform.machine()}",
        "versions": {"python": platform.python_version(), **packages},
    }


def processor() -> str:
    """The CPU's model, which on Linux the `platform` module does not give."""
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return model[1] if model else platform.processor() or platform.machine()
