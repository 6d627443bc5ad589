"""A chain of operations as layers. Whatever is not known to mean the same is refused."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from math import isclose, prod
from typing import Any

import torch
from torch import Tensor, nn

from lenet_bench.engines.protocol import LEAKY_SLOPE, SCALED_TANH
from lenet_bench.inference.importing.watching import DROPOUTS, Call, Unreadable, watch
from lenet_bench.networks.layers import BatchNorm
from lenet_bench.recipes.layer_text import LayerSpec

ENDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "log_softmax": partial(torch.log_softmax, dim=1),
    "softmax": partial(torch.softmax, dim=1),
    "log": torch.log,
    "relu": torch.relu,
}
"""What may follow the output layer, and is left out."""

_RESHAPES = ("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "clone")
_ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "relu": ("relu", {}),
    "tanh": ("tanh", {}),
    "sigmoid": ("sigmoid", {}),
    "silu": ("silu", {}),
    "gelu": ("gelu", {"approximate": "none"}),
    "elu": ("elu", {"alpha": 1}),
    "leaky_relu": ("leaky-relu", {"negative_slope": LEAKY_SLOPE}),
}
"""Each function's name here, and the arguments with which it is ours."""
_RISING = ("relu", "leaky-relu", "elu", "tanh", "scaled-tanh", "sigmoid")
"""These give the same before max pooling as after it."""
_PROPORTIONAL = ("relu", "leaky-relu")
"""These give the same before dropout as after it."""


@dataclass(eq=False)
class Step:
    """A layer, with its own activation and pooling named, and the module's tensors for it."""

    spec: LayerSpec
    tensors: dict[str, Tensor | None] = field(default_factory=dict)


class Reading:
    """One pass of a module, in the mode that it is in. Raises `Unreadable`."""

    def __init__(self, module: nn.Module, images: Tensor) -> None:
        self.steps: list[Step] = []
        """The last is the output layer."""
        self.ending: list[str] = []
        self.scale, self.offset = 1.0, 0.0
        """What it does to the images before its first layer."""
        self._training = module.training
        self._maps = tuple(images.shape[1:])
        self._padding = 0
        self._chain, self.scores = watch(module, images)
        self.ending = ending_of(self._chain)
        del self._chain[len(self._chain) - len(self.ending) :]
        while self._chain:
            self._read(self._chain.pop(0))
        if not self.steps or self.steps[-1].spec.word != "full":
            raise Unreadable("its last layer is not a full one")
        held = [id(t) for step in self.steps for t in step.tensors.values() if t is not None]
        if len(set(held)) < len(held):
            raise Unreadable("two of its layers share their weights")
        for step, above in zip(self.steps, [*self.steps[1:], None], strict=True):
            cancelled = above and above.spec.word == "norm" and step.spec.activation == "none"
            if step.spec.count and step.tensors["bias"] is None and not cancelled:
                raise Unreadable(f'its layer "{replace(step.spec, activation=None)}" has no bias')

    def _read(self, op: Call) -> None:
        if not op.learns:
            raise op.refusal(f'"{op.name}" runs without gradients')
        if self._padding and op.name != "conv2d":
            raise op.refusal(f'"{op.name}" follows a padding')
        if op.name in _RESHAPES:
            if op.shape[:1] != op.sources[0].shape[:1]:
                raise op.refusal(f'"{op.name}" mixes the images of a batch')
        elif op.name in DROPOUTS:
            self._dropout(op)
        elif activation := self._activation(op):
            self._activate(op, activation)
        elif (line := _line_of(op)) and not self.steps:
            self.scale, self.offset = self.scale * line[0], self.offset * line[0] + line[1]
        elif op.name == "linear":
            self._linear(op)
        elif op.name == "batch_norm":
            self._norm(op)
        elif op.name in _ON_MAPS and (self._padding or op.sources[0].shape[1:] == self._maps):
            _ON_MAPS[op.name](self, op)
        else:
            raise op.refusal(f'"{op.name}" has no counterpart among the layers here')

    def _add(self, op: Call, spec: LayerSpec, **tensors: Tensor | None) -> None:
        for part in {"weight", "bias"} & tensors.keys():
            tensor = tensors[part]
            if tensor is not None and not (
                isinstance(tensor, nn.Parameter) and tensor.requires_grad
            ):
                raise op.refusal(f'the {part} of "{op.name}" is frozen or computed')
        self.steps.append(Step(replace(spec, activation="none"), tensors))
        if spec.count or spec.size:
            self._maps = (*op.shape[1:], 1, 1)[:3]

    def _linear(self, op: Call) -> None:
        given = op.given("weight bias", bias=None)
        if len(op.shape) != 2:
            raise op.refusal('"linear" works on rows, not on whole images')
        self._add(op, LayerSpec("full", op.shape[1]), weight=given["weight"], bias=given["bias"])

    def _conv(self, op: Call) -> None:
        given = op.given(
            "weight bias stride padding dilation groups", bias=None, stride=1, padding=0
        )
        _require(op, given, dilation=1, groups=1)
        size = _square(op, given["weight"].shape[2:])
        half = (size // 2, (size - 1) // 2)
        padding = {"valid": 0, "same": half}.get(str(given["padding"]), given["padding"])
        padding, self._padding = _square(op, padding) + self._padding, 0
        spec = LayerSpec("conv", op.shape[1], size, padding, _square(op, given["stride"]))
        if not padding and self._maps[1:] == (size, size):  # as LeNet-5's C5
            spec = LayerSpec("full", op.shape[1])
        self._add(op, spec, weight=given["weight"], bias=given["bias"])

    def _pad(self, op: Call) -> None:
        given = op.given("pad mode value")
        _require(op, given | {"value": given.get("value") or 0}, mode="constant", value=0)
        self._padding = _square(op, (*given["pad"], 0, 0)[: max(4, len(given["pad"]))])
        if self._padding < 0 or op.shape[1] != self._maps[0]:
            raise op.refusal('"pad" does more than add a border')

    def _pool(self, op: Call) -> None:
        kind = "max" if "max" in op.name else "average"
        more = "dilation" if kind == "max" else "ceil_mode count_include_pad divisor_override"
        given = op.given(f"kernel_size stride padding {more}")
        _require(op, given, padding=0, dilation=1, divisor_override=None)
        size = _square(op, given["kernel_size"])
        stride = _square(op, given.get("stride") or size)
        if op.shape[2:] != tuple((side - size) // stride + 1 for side in self._maps[1:]):
            raise op.refusal(f'"{op.name}" has ceil_mode=True')
        self._add(op, LayerSpec("pool", size=size, stride=stride, pooling=kind))

    def _adaptive_pool(self, op: Call) -> None:
        if op.name == "mean":
            axes = op.given("dim").get("dim")
            if not isinstance(axes, tuple | list) or sorted(a % 4 for a in axes) != [2, 3]:
                raise op.refusal('"mean" is not over whole maps')
        size, rest = divmod(_square(op, self._maps[1:]), _square(op, op.shape[2:] or 1))
        if rest:
            raise op.refusal(f'"{op.name}" has windows of several sizes')
        if size > 1:
            kind = "max" if "max" in op.name else "average"
            self._add(op, LayerSpec("pool", size=size, stride=size, pooling=kind))

    def _norm(self, op: Call) -> None:
        given = op.given("running_mean running_var weight bias training momentum eps")
        _require(op, given, momentum=BatchNorm.MOMENTUM, eps=BatchNorm.EPSILON)
        _require(op, given, training=self._training)
        names = {
            "weight": "weight",
            "bias": "bias",
            "mean": "running_mean",
            "variance": "running_var",
        }
        tensors = {part: given.get(name) for part, name in names.items()}
        if any(tensor is None or len(tensor) != self._maps[0] for tensor in tensors.values()):
            raise op.refusal('"batch_norm" lacks a weight, a bias or running statistics a map')
        self._add(op, LayerSpec("norm"), **tensors)

    def _dropout(self, op: Call) -> None:
        given = op.given("p training", p=0.5, training=True)
        if not given["p"] or not given.get("train", given["training"]):
            return
        if not self._training:
            raise op.refusal("its dropout stays on in evaluation")
        whole_maps = op.name != "dropout" and prod(self._maps[1:]) > 1
        if op.name != "dropout" and op.shape[1:] != self._maps:
            raise op.refusal(f'"{op.name}" is not given maps')
        self._add(op, LayerSpec("dropout-maps" if whole_maps else "dropout", rate=given["p"]))

    def _activation(self, op: Call) -> str | None:
        if op.name in _ACTIVATIONS:
            name, ours = _ACTIVATIONS[op.name]
            _require(op, op.given(" ".join(ours)), **ours)
            return name
        # The papers' 1.7159 tanh(2a/3), written as several operations.
        chain = [op, *self._chain]
        factors = [line[0] if (line := _line_of(o)) and not line[1] else None for o in chain]
        at = [*factors, None].index(None)
        if self.steps and 0 < at < len(chain) - 1 and chain[at].name == "tanh":
            found = factors[at + 1] or 0, prod(filter(None, factors[:at]))
            if all(isclose(a, b, rel_tol=2e-4) for a, b in zip(found, SCALED_TANH, strict=True)):
                del self._chain[: at + 1]
                return "scaled-tanh"
        return None

    def _activate(self, op: Call, name: str) -> None:
        """Give it to the lowest layer for which the net stays the same."""
        taker = None
        for step in reversed(self.steps):
            spec = step.spec
            if spec.activation != "none" or (spec.rate and name not in _PROPORTIONAL):
                break
            taker = taker if spec.rate else step
            if not (spec.rate or (spec.pooling == "max" and name in _RISING)):
                break
        if taker is None:
            raise op.refusal(f'"{op.name}" does not follow a layer that could take it')
        taker.spec = replace(taker.spec, activation=name)


_ON_MAPS = {
    "conv2d": Reading._conv,
    "pad": Reading._pad,
    **dict.fromkeys(("max_pool2d", "avg_pool2d"), Reading._pool),
    **dict.fromkeys(("adaptive_max_pool2d", "adaptive_avg_pool2d", "mean"), Reading._adaptive_pool),
}


def ending_of(chain: list[Call]) -> list[str]:
    """The names of the last operations, as far as they are among `ENDINGS`."""
    ending: list[str] = []
    for op in reversed(chain):
        if op.name not in ENDINGS or len(op.shape) != 2:
            break
        if "softmax" in op.name and op.given("dim").get("dim") not in (None, 1, -1):
            raise op.refusal(f'"{op.name}" is taken over the batch, not over the classes')
        ending.insert(0, op.name)
    return ending


def _line_of(op: Call) -> tuple[float, float] | None:
    """The factor and the term of arithmetic with one plain number."""
    if len(op.arguments) != 2 or op.named or not isinstance(op.arguments[1], int | float):
        return None
    k = float(op.arguments[1])
    lines = {"mul": (k, 0.0), "add": (1.0, k), "sub": (1.0, -k), "rsub": (-1.0, k)}
    return (1 / k, 0.0) if op.name == "div" and k else lines.get(op.name)


def _square(op: Call, sides: Any) -> int:
    distinct = set(sides) if isinstance(sides, tuple | list) else {sides}
    if len(distinct) != 1:
        raise op.refusal(f'"{op.name}" is not the same on every side')
    return int(distinct.pop())


def _require(op: Call, given: dict[str, Any], **ours: Any) -> None:
    for name, value in ours.items():
        theirs = given.get(name, value)
        if any(
            item != value for item in (theirs if isinstance(theirs, tuple | list) else [theirs])
        ):
            raise op.refusal(f'"{op.name}" has {name}={theirs!r}')
