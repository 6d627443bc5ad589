"""The operations that lead from a module's input to its scores, seen as they run."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lenet_bench.engines.torch.calling import tensors_in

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
    function: Any = None
    arguments: tuple[Any, ...] = ()
    named: dict[str, Any] = field(default_factory=dict)
    sources: list["Call"] = field(default_factory=list)
    """Those that made its arguments from the images."""
    where: str = ""
    shape: tuple[int, ...] = ()
    """Of its result."""
    learns: bool = True
    """Whether gradients pass through it."""
    branches: list[list["Call"]] = field(default_factory=list)
    """Of a merge: see `as_sequence`."""

    def given(self, names: str, **defaults: Any) -> dict[str, Any]:
        """Its arguments after the first, by `names`, however they were passed."""
        return defaults | dict(zip(names.split(), self.arguments[1:], strict=False)) | self.named

    def refusal(self, what: str) -> Unreadable:
        return Unreadable(f"{what} ({self.where})" if self.where else what)


class Watcher(TorchFunctionMode):
    """Sees the calls that the module's own code makes, and not those within PyTorch's functions."""

    def __init__(self, images: Tensor) -> None:
        super().__init__()
        self.doubts: list[Unreadable] = []
        """What happened beside the calls, and could change them."""
        self.calls = [Call("input", shape=tuple(images.shape))]
        self._images = images
        self._made = {id(images): (self.calls[0], images, images._version)}

    def watch(self, scores_of: Callable[[Tensor], Tensor]) -> tuple[Call, Tensor]:
        """The last call and its scores, with nothing dropped out. Raises `Unreadable`."""
        try:
            with self:
                scores = scores_of(self._images)
        finally:  # a doubt may be why it failed
            if self.doubts:
                raise self.doubts[0]
        if not (last := self._source_of(scores)) or self.doubts:
            raise next(iter(self.doubts), Unreadable("its scores come from code that is not seen"))
        return last, scores

    def __torch_function__(
        self, function: Any, _types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        named = named or {}
        getter = function.__name__ == "__get__"
        called = getattr(function.__self__ if getter else function, "__name__", "")
        name = called.strip("_")
        tensors = [] if name in _ABOUT_A_TENSOR else list(tensors_in(arguments, named))
        if not any(id(tensor) in self._made for tensor in tensors):
            if any(isinstance(tensor, nn.Parameter) for tensor in tensors):
                self._doubt(f'"{name}" works on its weights')
            return function(*arguments, **named)
        if any(map(torch.is_autocast_enabled, ("cpu", "cuda"))):
            self._doubt("autocast lowers its precision")
        given = (*arguments, *named.values())
        if called in _CONVERSIONS and id(given[0]) in self._made:
            kind = getattr(function(*arguments, **named), "dtype", None)
            if kind in (torch.float32, torch.float64):
                return given[0]  # it is read in float64, which the proof needs
            self._doubt(f'"{name}" casts its values to {kind}')

        sources = [source for t in tensors if (source := self._source_of(t))]
        # A module may go on to change a list that it has passed.
        arguments = tuple(list(a) if isinstance(a, list) else a for a in arguments)
        call = Call(name, function, arguments, named, sources, _line(), (), torch.is_grad_enabled())
        self.calls.append(call)
        if name in DROPOUTS:
            in_place = called.endswith("_") or call.given("p training inplace").get("inplace")
            result = given[0] if in_place else given[0].clone()
        else:
            result = function(*arguments, **named)
        for tensor in tensors_in(result):
            call.shape = tuple(tensor.shape)
            self._made[id(tensor)] = call, tensor, tensor._version
        if name == "setitem":
            self._made[id(given[0])] = call, given[0], given[0]._version
        elif name == "register_hook":
            self._doubt("a hook changes its gradients")
        elif not any(True for _ in tensors_in(result)):
            self._doubt(f'"{name}" may make it act on the values that it sees')
        return result

    def _source_of(self, tensor: Tensor) -> Call | None:
        if id(tensor) not in self._made:
            return None
        call, _, version = self._made[id(tensor)]
        if tensor._version != version:
            self.doubts.append(call.refusal(f'the result of "{call.name}" is overwritten in place'))
        return call

    def _doubt(self, what: str) -> None:
        self.doubts.append(Call("", where=_line()).refusal(what))


def _line() -> str:
    """The innermost line that is neither PyTorch's nor ours; none within a bare `Sequential`."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not Watcher.watch.__code__:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("torch", "lenet_bench"):
            return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        frame = frame.f_back
    return ""
