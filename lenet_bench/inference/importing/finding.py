"""From `my_net.py:Net`, or an object, to what makes the module."""

import ast
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

from torch import nn

from lenet_bench.errors import InputError, unknown
from lenet_bench.inference.importing.making import (
    Maker,
    not_among,
    pytorchs_draws,
    trying,
    with_advice,
)
from lenet_bench.inference.importing.scripts import defined_names, needed_for
from lenet_bench.inference.importing.weights import OwnWeights
from lenet_bench.recipes.plugin_files import module_at, source_text
from lenet_bench.recipes.plugins import Registration, add_plugins, collected
from lenet_bench.recipes.registry import Registry


@dataclass(frozen=True)
class Found:
    maker: Maker
    name: str
    """As its arguments' settings begin: `Net` in `Net.maps`."""
    file: str = ""
    text: str = ""
    """The source of `file`, if the module came from one."""

    def add_to(self, registry: Registry, kind: str, name: str) -> None:
        """Make the module a plugin: an `architecture`, which trains whole, or just an `init`."""
        if (kind, name) not in registry.plugins:
            code = OwnWeights(self.maker) if kind == "init" else self.maker
            new = Registration(code, Path(self.file).name or name, self.maker.keywords(), self.name)
            add_plugins(registry, {(kind, name): new}, self.file, self.text)


@contextmanager
def found_in(target: Any) -> Iterator[Found]:
    """A class, function or instance that the calling program has passed."""
    with trying():
        yield Found(Maker(target), getattr(target, "__name__", type(target).__name__))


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
        try:
            with collected(file), patch.object(sys, "argv", [file]), pytorchs_draws() as drawn:
                if is_file:
                    tree = ast.parse(text, file)
                    name = _spelled(name, defined_names(tree))
                    exec(compile(needed_for(name, tree), file, "exec"), vars(module))
                else:
                    module = import_module(place)
                    name = _spelled(name, set(vars(module)))
                target: Any = getattr(module, name, None)
                is_new = is_file and isinstance(target, nn.Module)
                maker = Maker(target, not_among(drawn, target) if is_new else ())
        except InputError as error:
            raise with_advice(error) from None
        if not callable(target):
            nets = _classes(ast.parse(text)) if is_file else dir(module)
            advice = f": {unknown('name', name, nets)}" if nets else ""
            raise InputError(f"{place} has no such class, function or module{advice}")
        yield Found(maker, name, file, text)


def _spelled(name: str, names: set[str]) -> str:
    """A record holds the name in lower case."""
    alike = sorted(other for other in names if other.lower() == name.lower())
    return alike[0] if alike and name not in alike else name


def _classes(tree: ast.Module) -> list[str]:
    return [s.name for s in tree.body if isinstance(s, ast.ClassDef | ast.FunctionDef)]
