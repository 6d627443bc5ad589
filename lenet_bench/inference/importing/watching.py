"""The operations that lead from a module's input to its scores, seen as they run."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lenet_bench.engines.torch.user_modules import first_scores

DROPOUTS = ("dropout", "dropout2d", "feature_dropout")

_CONVERSIONS = ("to", "float", "double", "type", "type_as", "cpu", "contiguous")
_ABOUT_A_TENSOR = {
    *("size", "shape", "dim", "ndim", "ndimension", "numel", "nelement", "len", "is_contiguous"),
    *("device", "dtype", "is_cuda", "is_floating_point", "requires_grad", "repr", "format"),
}
"""What can be asked of a tensor without looking at its values."""


class Unreadable(Exception):
    """Why a module cannot be written as layers, as a clause that follows "because"."""


@dataclass(eq=False)
class Call:
    name: str
    arguments: tuple[Any, ...] = ()
    named: dict[str, Any] = field(default_factory=dict)
    sources: list["Call"] = field(default_factory=list)
    """Those that made its arguments from the images."""
    where: str = ""
    shape: tuple[int, ...] = ()
    """Of its result."""
    learns: bool = True
    """Whether gradients pass through it."""

    def given(self, names: str, **defaults: Any) -> dict[str, Any]:
        """Its arguments after the first, by `names`, however they were passed."""
        return defaults | dict(zip(names.split(), self.arguments[1:], strict=False)) | self.named

    def refusal(self, what: str) -> Unreadable:
        return Unreadable(f"{what} ({self.where})" if self.where else what)


def watch(module: nn.Module, images: Tensor) -> tuple[list[Call], Tensor]:
    """The one chain of operations from `images`, and the scores, with nothing dropped out."""
    x = images.clone()
    with _Watcher(x) as watcher:
        result = module(x)
    scores = first_scores(result, len(x))
    chain = [watcher.source_of(scores)] if scores is not None else []
    if scores is None or not chain[0]:
        raise Unreadable("its scores come from code that cannot be watched")
    while chain[-1] and chain[-1].sources:
        last = chain[-1]
        if len(last.sources) > 1:
            raise last.refusal(f'"{last.name}" joins two branches')
        chain.append(last.sources[0])
    if watcher.doubts:
        raise watcher.doubts[0]
    return [operation for operation in reversed(chain[:-1]) if operation], scores


class _Watcher(TorchFunctionMode):
    """Sees the calls that the module's own code makes, and not those within PyTorch's functions."""

    def __init__(self, images: Tensor) -> None:
        super().__init__()
        self.doubts: list[Unreadable] = []
        """What happened beside the chain, and could change it."""
        first = Call("input", shape=tuple(images.shape))
        self._made = {id(images): (first, images, images._version)}

    def source_of(self, tensor: Tensor) -> Call | None:
        if id(tensor) not in self._made:
            return None
        operation, _, version = self._made[id(tensor)]
        if tensor._version != version:
            raise operation.refusal(f'the result of "{operation.name}" is overwritten in place')
        return operation

    def __torch_function__(
        self, function: Any, _types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        named = named or {}
        getter = function.__name__ == "__get__"
        called = getattr(function.__self__ if getter else function, "__name__", "")
        name = called.strip("_")
        tensors = [] if name in _ABOUT_A_TENSOR else list(_tensors(arguments, named))
        if not any(id(tensor) in self._made for tensor in tensors):
            if any(isinstance(tensor, nn.Parameter) for tensor in tensors):
                self.doubt(f'"{name}" works on its weights')
            return function(*arguments, **named)
        given = (*arguments, *named.values())
        narrows = any(isinstance(a, torch.dtype) and a.itemsize < 4 for a in given)
        if called in _CONVERSIONS and not narrows and id(given[0]) in self._made:
            return given[0]  # it is read in float64, which the proof needs

        sources = [source for t in tensors if (source := self.source_of(t))]
        operation = Call(name, arguments, named, sources, _line(), (), torch.is_grad_enabled())
        if name in DROPOUTS:
            in_place = called.endswith("_") or operation.given("p training inplace").get("inplace")
            result = given[0] if in_place else given[0].clone()
        else:
            result = function(*arguments, **named)
        for tensor in _tensors(result):
            operation.shape = tuple(tensor.shape)
            self._made[id(tensor)] = operation, tensor, tensor._version
        if name == "setitem":
            self._made[id(given[0])] = operation, given[0], given[0]._version
        elif not any(True for _ in _tensors(result)):
            self.doubt(f'"{name}" may make it act on the values that it sees')
        return result

    def doubt(self, what: str) -> None:
        self.doubts.append(Call("", where=_line()).refusal(what))


def _tensors(*values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, tuple | list | dict):
            yield from _tensors(*(value.values() if isinstance(value, dict) else value))


def _line() -> str:
    """The innermost line that is neither PyTorch's nor ours; none within a bare `Sequential`."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not watch.__code__:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("torch", "lenet_bench"):
            return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        frame = frame.f_back
    return ""
