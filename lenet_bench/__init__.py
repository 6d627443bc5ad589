"""Exact, fast LeNets for benchmarks and ablations with honest verdicts.

These names are the whole Python interface. Each is imported when first used, so importing the
package loads neither PyTorch nor pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lenet_bench.errors import InputError

if TYPE_CHECKING:
    from lenet_bench.api import load_dataset, load_study, run_study
    from lenet_bench.engines.torch.module import LeNet
    from lenet_bench.inference.models import build_model, load_model
    from lenet_bench.recipes.plugins import register
    from lenet_bench.workflows.result import StudyResult

__all__ = [
    "InputError",
    "LeNet",
    "StudyResult",
    "build_model",
    "load_dataset",
    "load_model",
    "load_study",
    "register",
    "run_study",
]

_HOMES = {
    "LeNet": "engines.torch.module",
    "StudyResult": "workflows.result",
    "build_model": "inference.models",
    "load_dataset": "api",
    "load_model": "inference.models",
    "load_study": "api",
    "register": "recipes.plugins",
    "run_study": "api",
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("lenet-bench")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
