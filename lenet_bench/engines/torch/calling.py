"""How a user's module is given images, and which of its outputs are the scores."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lenet_bench.engines.torch.user_code import shape_or_type
from lenet_bench.errors import InputError

USUAL_CLASSES = 10
"""What a module is made with where no data says otherwise."""


class Caller:
    """Gives a module's (n, classes) scores for a batch of images.

    It finds out how on the batch `x`, in evaluation mode, and raises whatever the module does.
    """

    def __init__(self, module: nn.Module, x: Tensor, classes: int) -> None:
        self._classes, self._flat = classes, False
        with torch.enable_grad():
            try:
                outputs = self._outputs(module.eval(), x)
            except Exception as error:
                self._flat, outputs = True, []  # its training loop may flatten the images
                with suppress(Exception):
                    outputs = self._outputs(module, x)
                if not outputs:
                    raise error from None
        # An output from which another is made, by further weights, holds features and not scores.
        weights = [_weights_behind(output) for output in outputs]
        self._choice = next(
            at for at, own in enumerate(weights) if not any(own < other for other in weights)
        )
        self.outputs = outputs[self._choice].shape[1]

    def __call__(self, module: nn.Module, x: Tensor) -> Tensor:
        outputs = self._outputs(module, x)
        return outputs[min(self._choice, len(outputs) - 1)]

    def _outputs(self, module: nn.Module, x: Tensor) -> list[Tensor]:
        """Those that could be scores."""
        result = module(x.flatten(1).clone() if self._flat else x.clone())
        rows = [t for t in tensors_in(result) if t.dim() == 2 and t.shape[0] == x.shape[0]]
        if not rows:
            raise InputError(
                f"it must turn images of shape {tuple(x.shape)} into scores of shape "
                f"{(x.shape[0], self._classes)}, but returned {shape_or_type(result)}"
            )
        return [t for t in rows if t.shape[1] in (self._classes, USUAL_CLASSES)] or rows


class WithoutSkips(TorchFunctionMode):
    """Within it, a sum of two results of the images keeps only the one that is deeper.

    Depth is the count of layers with weights on the way, then the sum of their kernels' areas.
    """

    def __init__(self, images: Tensor) -> None:
        super().__init__()
        self.removed = 0
        vars(images)["depth"] = 0, 0

    def __torch_function__(
        self, function: Any, _types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        given = list(tensors_in(arguments, named or {}))
        depths = [vars(t)["depth"] for t in given if "depth" in vars(t)]
        is_sum = function.__name__ in ("add", "add_") and len(given) == 2
        if is_sum and len(set(depths)) == 2 and given[0].shape == given[1].shape:
            self.removed += 1
            kept = given[depths.index(max(depths))]
            result = given[0].copy_(kept) if function.__name__ == "add_" else kept.clone()
        else:
            result = function(*arguments, **named or {})
        if depths:
            areas = [
                prod(t.shape[2:]) for t in given if isinstance(t, nn.Parameter) and t.dim() > 1
            ]
            layers, area = max(depths)
            for tensor in tensors_in(result):
                vars(tensor)["depth"] = layers + len(areas), area + sum(areas)
        return result


def tensors_in(*values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, tuple | list | Mapping):
            yield from tensors_in(*(value.values() if isinstance(value, Mapping) else value))


def _weights_behind(output: Tensor) -> set[int]:
    nodes = [output.grad_fn] if output.grad_fn else []
    seen = set(nodes)
    for node in nodes:
        new = {source for source, _ in node.next_functions if source} - seen
        nodes += new
        seen |= new
    return {id(node.variable) for node in nodes if hasattr(node, "variable")}
