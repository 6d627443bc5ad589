"""How each kind of plugin is called, and which of its keywords become settings."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

from lenet_bench.errors import InputError

Kind = Literal[
    "activation",
    "pooling",
    "init",
    "optimizer",
    "loss",
    "schedule",
    "augment",
    "architecture",
    "dataset",
    "preset",
    "metric",
]

ARGUMENTS = {
    "activation": ("x",),
    "pooling": ("x",),
    "init": ("rng", "shape", "fan_in", "fan_out"),
    "optimizer": ("parameters", "lr"),
    "loss": ("scores", "labels"),
    "schedule": ("progress",),
    "augment": ("images",),
    "architecture": ("shape", "classes"),
    "dataset": (),
    "preset": (),
    "metric": ("scores", "labels"),
}
_MADE_FIRST = ("activation", "pooling", "loss", "augment")
"""A class of these kinds is made with no arguments, and its instance is called."""
_OURS = {"optimizer": "weight_decay", "loss": "reduction"}
"""Keywords that the engine fills in."""


def checked_keywords(kind: str, name: str, implementation: Callable[..., Any]) -> dict[str, Any]:
    """The keywords that are left free, with their plain defaults. Raises `InputError`."""
    arguments = ARGUMENTS[kind]
    try:
        signature = inspect.signature(implementation)
        if kind == "architecture":
            bound = signature.bind(**{a: None for a in arguments if a in signature.parameters})
        elif kind == "optimizer":
            decay = {"weight_decay": None} if "weight_decay" in signature.parameters else {}
            bound = signature.bind(None, lr=None, **decay)
        else:
            arguments = () if kind in _MADE_FIRST and inspect.isclass(implementation) else arguments
            bound = signature.bind(*arguments)
    except ValueError:
        return {}  # written in C, so its signature is unknown
    except TypeError as error:
        call = f"{name}({', '.join(arguments)})"
        raise InputError(f'{kind} "{name}" will be called as {call}: {error}') from None
    return {
        keyword: parameter.default
        for keyword, parameter in signature.parameters.items()
        if keyword not in (*bound.arguments, _OURS.get(kind))
        and parameter.kind is not parameter.POSITIONAL_ONLY
        and isinstance(parameter.default, bool | int | float | str | None)
    }
