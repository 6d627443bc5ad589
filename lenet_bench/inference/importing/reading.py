"""A module's operations as layers. Whatever is not known to mean the same is refused."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from math import isclose, prod
from typing import Any

import torch
from torch import Tensor, nn

from lenet_bench.engines.protocol import LEAKY_SLOPE, SCALED_TANH
from lenet_bench.engines.torch.calling import Caller, tensors_in
from lenet_bench.inference.importing.branches import JOINS, as_sequence
from lenet_bench.inference.importing.watching import DROPOUTS, Call, Unreadable, Watcher
from lenet_bench.recipes.layer_specs import LayerSpec, Sides, Specs

ENDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "log_softmax": partial(torch.log_softmax, dim=1),
    "softmax": partial(torch.softmax, dim=1),
    "log": torch.log,
    "relu": torch.relu,
}
"""What may follow the output layer, and is left out."""

_RESHAPES = ("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "clone")
_REORDERS = ("permute", "transpose", "movedim")
_ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "relu": ("relu", {}),
    "relu6": ("relu6", {}),
    "hardtanh": ("relu6", {"min_val": 0, "max_val": 6}),
    "tanh": ("tanh", {}),
    "sigmoid": ("sigmoid", {}),
    "silu": ("silu", {}),
    "gelu": ("gelu", {"approximate": "none"}),
    "elu": ("elu", {"alpha": 1}),
    "leaky_relu": ("leaky-relu", {"negative_slope": LEAKY_SLOPE}),
}
"""Each function's name here, and the arguments with which it is ours."""
_RISING = ("relu", "relu6", "leaky-relu", "elu", "tanh", "scaled-tanh", "sigmoid")
"""These give the same before max pooling as after it."""
_PROPORTIONAL = ("relu", "leaky-relu")
"""These give the same before dropout as after it."""


@dataclass(eq=False)
class Step:
    """A layer, with its own activation and pooling named, and the module's tensors for it."""

    spec: LayerSpec
    tensors: dict[str, Tensor] = field(default_factory=dict)
    branches: list[list["Step"]] = field(default_factory=list)
    columns: Tensor | None = None
    """Which of our inputs each column of its weights reads, if the module reorders them."""
    covers: bool = False
    """Whether it is a convolution whose kernel covers its input, as LeNet-5's C5 does."""


class Reading:
    """One pass of a module, in the mode that it is in. Raises `Unreadable`."""

    def __init__(self, module: nn.Module, caller: Caller, images: Tensor) -> None:
        watcher = Watcher(images)
        last, self.scores = watcher.watch(partial(caller, module))
        chain = as_sequence(last, watcher.calls)
        self.ending = _ending_of(chain)
        self.scale, self.offset, start = _scaling(chain)
        """What it does to the images before its first layer."""
        chain = chain[start : len(chain) - len(self.ending)]
        steps = _Sequence(chain, tuple(images.shape[1:]), module.training).steps
        for step in reversed(steps):
            if step.covers:
                step.spec = replace(step.spec, word="full", size=None, stride=(1, 1))
            elif step.spec.word in ("conv", "pool") or step.branches:
                break
        self.specs = _specs(steps)
        self.weighted = list(_weighted(steps))
        """In the order in which they compute."""
        held = [id(tensor) for step in self.weighted for tensor in step.tensors.values()]
        if len(set(held)) < len(held):
            raise Unreadable("two of its layers share their weights")


def largest_pixel(module: nn.Module, caller: Caller, images: Tensor) -> int:
    """255 if the module begins by shrinking its input as far as such pixels need, or else 1."""
    watcher = Watcher(images)
    with suppress(Exception):
        watcher.watch(partial(caller, module))
    return 255 if 0 < abs(_scaling(watcher.calls[1:])[0]) < 1 / 32 else 1


def _scaling(chain: list[Call]) -> tuple[float, float, int]:
    """The factor and the term that its first calls apply, and how many calls those are."""
    first = list(takewhile(lambda op: _line_of(op) or _is_reshape(op), chain))
    scale, offset = 1.0, 0.0
    for factor, term in filter(None, map(_line_of, first)):
        scale, offset = scale * factor, offset * factor + term
    return scale, offset, len(first)


def _is_reshape(op: Call) -> bool:
    keeps_images = op.name in _RESHAPES and op.shape[:1] == op.sources[0].shape[:1]
    return keeps_images or (op.name in JOINS and len(list(tensors_in(op.arguments))) == 1)


def _specs(steps: list[Step]) -> Specs:
    return tuple(replace(s.spec, branches=tuple(map(_specs, s.branches))) for s in steps)


def _weighted(steps: list[Step]) -> Iterator[Step]:
    for step in steps:
        yield from _weighted([inner for branch in step.branches for inner in branch])
        yield from [step] if step.tensors else []


class _Sequence:
    """The steps that a chain of calls makes, from an input of these `maps`."""

    def __init__(self, chain: list[Call], maps: tuple[int, ...], training: bool) -> None:
        self.steps: list[Step] = []
        self.maps, self._chain, self._training = maps, list(chain), training
        self._padding = 0, 0
        self._columns: Tensor | None = None
        while self._chain:
            self._read(op := self._chain.pop(0))
        if any(self._padding) or self._columns is not None:
            raise op.refusal("a branch, or the net, ends in padded or reordered maps")

    def _read(self, op: Call) -> None:
        if not op.learns:
            raise op.refusal(f'"{op.name}" runs without gradients')
        if any(self._padding) and op.name != "conv2d":
            raise op.refusal(f'"{op.name}" follows a padding')
        is_on_maps = any(self._padding) or op.sources[0].shape[1:] == self.maps
        if _is_reshape(op) or _line_of(op) == (1, 0):  # sum() starts by adding 0
            pass
        elif op.name in _RESHAPES:
            raise op.refusal(f'"{op.name}" mixes the images of a batch')
        elif op.name in _REORDERS:
            self._reorder(op)
        elif op.name in DROPOUTS:
            self._dropout(op)
        elif activation := self._activation(op):
            self._activate(activation)
        elif op.name == "linear":
            self._linear(op)
        elif self._columns is not None:
            raise op.refusal(f'"{op.name}" is given reordered maps')
        elif op.branches and op.name in ("add", *JOINS):
            self._merge(op)
        elif op.name == "batch_norm":
            self._norm(op)
        elif op.name in ("mean", "amax"):
            self._reduce(op)
        elif op.name in _ON_MAPS and is_on_maps and not op.branches:
            _ON_MAPS[op.name](self, op)
        else:
            raise op.refusal(f'"{op.name}" has no counterpart among the layers here')

    def _add(self, op: Call, spec: LayerSpec, **given: Tensor | None) -> Step:
        tensors = {part: tensor for part, tensor in given.items() if tensor is not None}
        for part in {"weight", "bias"} & tensors.keys():
            if not (isinstance(tensors[part], nn.Parameter) and tensors[part].requires_grad):
                raise op.refusal(f'the {part} of "{op.name}" is frozen or computed')
        biased = "bias" in tensors or not spec.count
        self.steps.append(Step(replace(spec, activation="none", biased=biased), tensors))
        if spec.numbered:
            self.maps = (*op.shape[1:], 1, 1)[:3]
        return self.steps[-1]

    def _merge(self, op: Call) -> None:
        branches = [_Sequence(branch, self.maps, self._training) for branch in op.branches]
        shapes = [branch.maps for branch in branches]
        if len(op.sources) < len(list(tensors_in(op.arguments, op.named))):
            raise op.refusal(f'"{op.name}" takes a tensor that does not come from the images')
        if op.name == "add":
            _require(op, op.named, alpha=1)
            if len(set(shapes)) > 1:
                raise op.refusal(f'"{op.name}" sums branches of unlike shapes')
            self.maps = shapes[0]
        elif op.given("dim", dim=op.named.get("axis", 0))["dim"] % len(op.shape) != 1:
            raise op.refusal(f'"{op.name}" does not stack maps')
        elif len({shape[1:] for shape in shapes}) > 1:
            self.maps = sum(map(prod, shapes)), 1, 1
        else:
            self.maps = sum(shape[0] for shape in shapes), *shapes[0][1:]
        step = self._add(op, LayerSpec("add" if op.name == "add" else "join"))
        step.branches = [branch.steps for branch in branches]

    def _reorder(self, op: Call) -> None:
        count, *shape = op.sources[0].shape
        places = torch.arange(prod(shape)) if self._columns is None else self._columns
        moved = op.function(places.view(shape).expand(count, *shape), *op.arguments[1:], **op.named)
        self._columns = moved[0].flatten()
        if len(moved) != count or not (moved.flatten(1) == self._columns).all():
            raise op.refusal(f'"{op.name}" mixes the images of a batch')

    def _linear(self, op: Call) -> None:
        given = op.given("weight bias", bias=None)
        if len(op.shape) != 2:
            raise op.refusal('"linear" works on rows, not on whole images')
        spec = LayerSpec("full", op.shape[1])
        step = self._add(op, spec, weight=given["weight"], bias=given["bias"])
        step.columns, self._columns = self._columns, None

    def _conv(self, op: Call) -> None:
        names = "weight bias stride padding dilation groups"
        given = op.given(names, bias=None, stride=1, padding=0, dilation=1, groups=1)
        size, stride = _sides(given["weight"].shape[2:]), _sides(given["stride"])
        dilation = _sides(given["dilation"])
        reach = [apart * (side - 1) for side, apart in zip(size, dilation, strict=True)]
        if given["padding"] == "same" and any(side % 2 for side in reach):
            raise op.refusal('"conv2d" pads one side more than the other')
        named = {"valid": 0, "same": [side // 2 for side in reach]}
        own = _sides(named.get(str(given["padding"]), given["padding"]))
        padding, self._padding = (own[0] + self._padding[0], own[1] + self._padding[1]), (0, 0)
        spec = LayerSpec("conv", op.shape[1], size, padding, stride, dilation, given["groups"])
        covers = (self.maps[1:], padding, dilation, spec.groups) == (size, (0, 0), (1, 1), 1)
        self._add(op, spec, weight=given["weight"], bias=given["bias"]).covers = covers

    def _pad(self, op: Call) -> None:
        given = op.given("pad mode value")
        _require(op, given | {"value": given.get("value") or 0}, mode="constant", value=0)
        left, right, top, bottom, *others = [*given["pad"], 0, 0]
        if (left, top) != (right, bottom) or min(left, top) < 0 or any(others):
            raise op.refusal('"pad" does more than add an even border')
        self._padding = top, left

    def _pool(self, op: Call) -> None:
        kind = "max" if "max" in op.name else "average"
        more = "dilation" if kind == "max" else "ceil_mode count_include_pad divisor_override"
        given = op.given(f"kernel_size stride padding {more}", padding=0)
        size, padding = _sides(given["kernel_size"]), _sides(given["padding"])
        stride = _sides(given.get("stride") or size)
        _require(op, given, dilation=1, divisor_override=None)
        _require(op, given if any(padding) else {}, count_include_pad=True)
        axes = zip(self.maps[1:], padding, size, stride, strict=True)
        if op.shape[2:] != tuple((side + 2 * p - k) // step + 1 for side, p, k, step in axes):
            raise op.refusal(f'"{op.name}" has ceil_mode=True')
        spec = LayerSpec("pool", size=size, padding=padding, stride=stride, pooling=kind)
        # A window as large as the map is meant to be so, unless it is just one more halving.
        if size == self.maps[1:] and op.shape[2:] == (1, 1) and not any(padding) and max(size) > 2:
            spec = LayerSpec("pool", to=(1, 1), pooling=kind)
        self._add(op, spec)

    def _adaptive_pool(self, op: Call) -> None:
        to = _sides(op.shape[2:] or 1)
        if self.maps[1] % to[0] or self.maps[2] % to[1]:
            raise op.refusal(f'"{op.name}" has windows of several sizes')
        self._add(op, LayerSpec("pool", to=to, pooling="max" if "max" in op.name else "average"))

    def _reduce(self, op: Call) -> None:
        """Over whole maps, in one call or in two."""
        if prod(op.shape[1:]) == self.maps[0] == op.sources[0].shape[1]:
            self._adaptive_pool(op)
        elif [following.name for following in self._chain[:1]] != [op.name]:
            raise op.refusal(f'"{op.name}" is not over whole maps')

    def _norm(self, op: Call) -> None:
        given = op.given("running_mean running_var weight bias training momentum eps")
        _require(op, given, training=self._training)
        names = {"mean": "running_mean", "variance": "running_var"}
        tensors = {part: given.get(names.get(part, part)) for part in ("weight", "bias", *names)}
        if any(tensor is None or len(tensor) != self.maps[0] for tensor in tensors.values()):
            raise op.refusal('"batch_norm" lacks a weight, a bias or running statistics a map')
        constants = {"epsilon": given.get("eps"), "momentum": given.get("momentum")}
        given = {name: float(value) for name, value in constants.items() if value is not None}
        self._add(op, LayerSpec("norm", **given), **tensors)

    def _dropout(self, op: Call) -> None:
        given = op.given("p training", p=0.5, training=True)
        if not given["p"] or not given.get("train", given["training"]):
            return
        if not self._training:
            raise op.refusal("its dropout stays on in evaluation")
        whole_maps = op.name != "dropout" and prod(self.maps[1:]) > 1
        if op.name != "dropout" and (op.shape[1:] != self.maps or self._columns is not None):
            raise op.refusal(f'"{op.name}" is not given maps')
        self._add(op, LayerSpec("dropout-maps" if whole_maps else "dropout", rate=given["p"]))

    def _activation(self, op: Call) -> str | None:
        if op.name in _ACTIVATIONS:
            name, ours = _ACTIVATIONS[op.name]
            _require(op, op.given(" ".join(ours), min_val=-1), **ours)
            return name
        # The papers' 1.7159 tanh(2a/3), written as several operations.
        chain = [op, *self._chain]
        factors = [line[0] if (line := _line_of(o)) and not line[1] else None for o in chain]
        at = [*factors, None].index(None)
        if 0 < at < len(chain) - 1 and chain[at].name == "tanh":
            found = factors[at + 1] or 0, prod(filter(None, factors[:at]))
            if all(isclose(a, b, rel_tol=2e-4) for a, b in zip(found, SCALED_TANH, strict=True)):
                del self._chain[: at + 1]
                return "scaled-tanh"
        return None

    def _activate(self, name: str) -> None:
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
            self.steps.append(taker := Step(LayerSpec("activation")))
        taker.spec = replace(taker.spec, activation=name)


_ON_MAPS = {
    "conv2d": _Sequence._conv,
    "pad": _Sequence._pad,
    **dict.fromkeys(("max_pool2d", "avg_pool2d"), _Sequence._pool),
    **dict.fromkeys(("adaptive_max_pool2d", "adaptive_avg_pool2d"), _Sequence._adaptive_pool),
}


def _ending_of(chain: list[Call]) -> list[str]:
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
    if len(op.arguments) != 2 or op.named or len(op.sources) != 1:
        return None
    k = op.arguments[1]
    if type(k) is Tensor and k.numel() == 1 and not k.requires_grad:  # as in a buffer
        k = k.item()
    if not isinstance(k, int | float):
        return None
    k = float(k)
    lines = {"mul": (k, 0.0), "add": (1.0, k), "sub": (1.0, -k), "rsub": (-1.0, k)}
    return (1 / k, 0.0) if op.name == "div" and k else lines.get(op.name)


def _sides(given: Any) -> Sides:
    sides = list(given) if isinstance(given, tuple | list) else [given]
    return int(sides[0]), int(sides[-1])


def _require(op: Call, given: dict[str, Any], **ours: Any) -> None:
    for name, value in ours.items():
        theirs = given.get(name, value)
        if any(
            item != value for item in (theirs if isinstance(theirs, tuple | list) else [theirs])
        ):
            raise op.refusal(f'"{op.name}" has {name}={theirs!r}')
