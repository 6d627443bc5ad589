"""From `my_net.py:Net` to something that makes the module, and the images that the module takes."""

import ast
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module
from inspect import Parameter, signature
from pathlib import Path
from typing import Any
from unittest.mock import patch
from warnings import catch_warnings

import torch
from torch import nn

from lenet_bench.engines.torch.user_code import seeded, shape_or_type
from lenet_bench.engines.torch.user_modules import first_scores
from lenet_bench.errors import InputError, unknown
from lenet_bench.inference.importing.scripts import defined_names, needed_for
from lenet_bench.networks.layers import Shape
from lenet_bench.recipes.plugin_files import loading_fault, module_at, source_text
from lenet_bench.recipes.plugins import Registration, add_plugins, collected
from lenet_bench.recipes.registry import Registry

CLASSES = 10
"""What a module is read with. Its last layer is the head, which follows the data."""

_CLASSES = ("classes", "n_class", "n_classes", "nb_classes", "nclasses", "num_class", "num_classes")
_CHANNELS = ("in_channel", "in_channels", "in_chans", "input_channels")
_OUTPUTS = ("n_outputs", "num_outputs", "out_features", "output_dim", "output_size")
"""These are filled in only where they are required."""
_SIDES = (16, 8, 64, *range(4, 65), 96, 128, 224, 227, 256)
_SHAPES = [(1, 28), (1, 32), (3, 32), (3, 28), *((c, side) for side in _SIDES for c in (1, 3))]


class Maker:
    """Makes a fresh module from a class, a function or an instance, as an `architecture` does."""

    def __init__(self, target: Any) -> None:
        self.target = _reset(target) if isinstance(target, nn.Module) else target

    def __call__(self, shape: Shape, classes: int) -> nn.Module:
        if isinstance(self.target, nn.Module):
            return _reset(self.target)
        offered: dict[str, Any] = dict.fromkeys(_CLASSES, classes)
        offered |= dict.fromkeys(_CHANNELS, shape[0])
        required = offered | dict.fromkeys(_OUTPUTS, classes) | {"shape": shape}
        arguments = {}
        for name, parameter in signature(self.target).parameters.items():
            if isinstance(parameter.default, int) and name in offered:
                arguments[name] = offered[name]
            elif _is_required(parameter):
                if name not in required:
                    raise InputError(
                        f'it needs the argument "{name}"; give that a default, or name a function '
                        "that returns the module"
                    )
                arguments[name] = required[name]
        module = self.target(**arguments)
        if not isinstance(module, nn.Module):
            raise InputError(f"it must give an nn.Module, not {type(module).__name__}")
        return module.cpu().float()


@dataclass(frozen=True)
class Found:
    maker: Maker
    file: str = ""
    text: str = ""
    """The source of `file`, if the module came from one."""

    def add_to(self, registry: Registry, architecture: str) -> None:
        """Make the module a plugin of this name, which trains whole."""
        new = Registration(self.maker, Path(self.file).name or architecture, {})
        add_plugins(registry, {("architecture", architecture): new}, self.file, self.text)


@contextmanager
def found_in(target: Any) -> Iterator[Found]:
    """A class, function or instance that the calling program has passed."""
    with trying():
        yield Found(Maker(target))


@contextmanager
def found_at(place: str, name: str, folder: Path) -> Iterator[Found]:
    """What a file or an importable module calls `name`. What is beside it can be imported within.

    A file runs only as far as the name needs, so that a script's own training does not.
    """
    is_file = place.lower().endswith(".py")
    path = folder / Path(place).expanduser()
    text = source_text(path, "module") if is_file else ""
    file = str(path.resolve())
    with module_at(Path(file)) as module, trying():
        with collected(file), patch.object(sys, "argv", [file]):
            if is_file:
                tree = ast.parse(text, file)
                name = _spelled(name, defined_names(tree))
                exec(compile(needed_for(name, tree), file, "exec"), vars(module))
            else:
                module = import_module(place)
                name = _spelled(name, set(vars(module)))
            target = getattr(module, name, None)
            maker = Maker(target)
        if not callable(target):
            nets = _classes(ast.parse(text)) if is_file else dir(module)
            advice = f": {unknown('name', name, nets)}" if nets else ""
            raise InputError(f"{place} has no such class, function or module{advice}")
        yield Found(maker, file, text)


@contextmanager
def trying() -> Iterator[None]:
    """Seeded, silent, and on one thread, which on a busy machine is ten times as fast."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with redirect_stdout(io.StringIO()), catch_warnings(action="ignore"), seeded(0):
            yield
    finally:
        torch.set_num_threads(threads)


def fitted(maker: Maker, label: str) -> tuple[nn.Module, Shape]:
    """The module, and the likeliest shape of image that it turns into scores."""
    faults = []
    for channels, side in dict.fromkeys(_SHAPES):
        shape = channels, side, side
        module = _made(maker, shape, label)
        try:
            outputs_of(module, shape)
            return module, shape
        except Exception as error:
            faults.append(error)
    raise InputError(
        f"{label} takes no square images of 1 or 3 channels that were tried. On a batch of shape "
        f"(3, 1, 28, 28): {loading_fault(faults[0], label)}"
    )


def _made(maker: Maker, shape: Shape, label: str) -> nn.Module:
    try:
        with seeded(0):
            return maker(shape, CLASSES)
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    except (Exception, SystemExit) as error:
        raise loading_fault(error, label) from None


def outputs_of(module: nn.Module, shape: Shape) -> int:
    """How many scores it gives an image of this shape. Raises whatever the module does."""
    with seeded(0), torch.no_grad():
        result = module.eval()(torch.zeros(3, *shape))
    if (scores := first_scores(result, 3)) is None:
        raise InputError(f"it returned {shape_or_type(result)}, not scores of shape (3, classes)")
    return scores.shape[1]


def _is_required(parameter: Parameter) -> bool:
    gathers = parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return parameter.default is Parameter.empty and not gathers


def _spelled(name: str, names: set[str]) -> str:
    """A record holds the name in lower case."""
    alike = sorted(other for other in names if other.lower() == name.lower())
    return alike[0] if alike and name not in alike else name


def _classes(tree: ast.Module) -> list[str]:
    return [s.name for s in tree.body if isinstance(s, ast.ClassDef | ast.FunctionDef)]


def _reset(module: nn.Module) -> nn.Module:
    """A copy with new weights, so that seeds differ and nothing that it has learned is kept."""
    copy = deepcopy(module).cpu().float()
    copy.zero_grad()
    for part in copy.modules():
        if reset := getattr(part, "reset_parameters", None):
            reset()
    return copy
