"""A plugin's function or class as a digest, for run ids, and as bytes, for workers.

Both cover what it reaches in the user's own code: helpers, constants and modules beside it.
Installed libraries count by name alone, and workers import their own.
"""

import ast
import hashlib
import io
import random
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

_NEVER_OWN = {"lenet_bench", "numpy", "torch", *sys.stdlib_module_names}

_GLOBAL_DRAWS = {
    id(function): (module, name)
    for module in (random, np.random)
    for name, function in vars(module).items()
    if hasattr(getattr(function, "__self__", None), "seed")
}
"""Methods of the generators that a run seeds. Their state here is no part of a plugin."""

CodeKey = tuple[str, int, bytes]


def code_key(code: CodeType) -> CodeKey:
    """Recognises code on a worker, where it has lost its file's name."""
    return code.co_qualname, code.co_firstlineno, code.co_code


def is_own(module_name: str) -> bool:
    """Whether a module is the user's own code, rather than something installed."""
    module = sys.modules.get(module_name)
    if module_name.partition(".")[0] in _NEVER_OWN:
        return False
    if module is None or module_name == "__main__":
        return True
    return _is_own_file(Path(getattr(module, "__file__", None) or ""))


def _is_own_file(path: Path) -> bool:
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return path.suffix == ".py" and not (
        installed or path.is_relative_to(sysconfig.get_path("stdlib"))
    )


def statements(text: str) -> dict[range, str]:
    """Each top-level statement by its lines, without comments, docstrings or layout."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    found: dict[range, str] = {}
    for node in tree.body:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        lines = range(first, (node.end_lineno or first) + 1)
        found[lines] = found.get(lines, "") + ast.unparse(node)
    return found


class Captured:
    """`text` is the source of `file`, where the plugin came from one."""

    def __init__(self, implementation: Any, file: str = "", text: str = "") -> None:
        self._implementation = implementation
        self._file = file
        self._statements = statements(text)
        self._reached = bytearray()
        self._written: list[Any] = [] if _is_own_file(Path(file)) else [*self._statements.values()]
        """What stands for the file's text: the statements reached, or all of an installed one."""
        self._seen: dict[int, tuple[int, Any]] = {}
        self._modules: set[str] = set()
        self.files: dict[CodeKey, str] = {}
        """The file of each piece of the user's code that it reaches."""
        self._add(implementation)
        written = hashlib.sha256(repr(self._written).encode() + self._reached).hexdigest()
        self.former_digest = hashlib.sha256(text.encode() + self._reached).hexdigest()[:16]
        """As release 1.0 computed it, from every byte of the file."""
        self.digest = written[:20] if text else self.former_digest

    def pickled(self) -> bytes:
        """With the user's own code by value, since workers share no disk."""
        names = self._modules - cloudpickle.list_registry_pickle_by_value() - {"__main__"}
        with ExitStack() as undo:
            for module in (sys.modules[name] for name in names if name in sys.modules):
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
            _Pickler(stream := io.BytesIO()).dump(self._implementation)
            return stream.getvalue()

    def _add(self, value: Any) -> None:
        if isinstance(value, bytes):
            self._reached += value
        elif value is None or isinstance(value, int | float | complex | str):
            self._reached += f"{value!r},".encode()
        elif isinstance(value, tuple) or id(value) not in self._seen:
            # Kept alive, so that its id is not used again.
            self._seen[id(value)] = len(self._reached), value
            self._reached += b"("
            for part in self._parts(value):
                self._add(part)
            self._reached += b")"
        else:
            self._written.append(self._seen[id(value)][0])

    def _parts(self, value: Any) -> Iterator[Any]:
        """What a value's behaviour depends on: never a line number, a path or an address."""
        match value:
            case tuple() | list():
                yield from value
            case dict():
                yield from value.items()
            case set() | frozenset():
                yield from sorted(Captured(x).digest if callable(x) else repr(x) for x in value)
            case CodeType():
                self.files |= {code_key(code): code.co_filename for code in _nested(value)}
                if value.co_filename == self._file:  # as text, whatever Python's version
                    line = value.co_firstlineno
                    self._written += [s for lines, s in self._statements.items() if line in lines]
                else:
                    yield from (value.co_code, value.co_consts, value.co_names)
            case _ if id(value) in _GLOBAL_DRAWS:
                yield from _GLOBAL_DRAWS[id(value)]
            case FunctionType():
                yield from self._function_parts(value)
            case ModuleType():
                yield value.__name__
                yield from _members(value) if self._owns(value.__name__) else ()
            case type():
                own = self._owns(value.__module__)
                self._written.append(None if own else value.__module__.partition(".")[0])
                yield from (*value.__bases__, *_members(value)) if own else (value.__qualname__,)
            case property():
                yield value.fget
            case _ if hasattr(value, "__wrapped__"):
                yield value.__wrapped__
            case _ if hasattr(type(value), "__dlpack__"):  # an array or a tensor
                array = value.detach().cpu().numpy() if hasattr(value, "detach") else value
                yield from (array.shape, array.tolist() if array.dtype == "O" else array.tobytes())
            case _:
                yield from _state(value)

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        if self._owns(function.__globals__.get("__name__", "")):
            yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
            used = {name for code in _nested(function.__code__) for name in code.co_names}
            names = sorted(used & function.__globals__.keys())
            yield from (function.__globals__[name] for name in names if not name.startswith("__"))
        else:
            yield from (function.__module__, function.__qualname__)
        for cell in function.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:  # a variable that is not assigned yet
                yield None

    def _owns(self, module_name: str) -> bool:
        if own := is_own(module_name):
            self._modules.add(module_name)
        return own


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        draw = _GLOBAL_DRAWS.get(id(value))
        return (getattr, draw) if draw else super().reducer_override(value)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _members(owner: Any) -> list[tuple[str, Any]]:
    """A class's or module's attributes, without Python's bookkeeping."""
    return [
        (name, value)
        for name, value in vars(owner).items()
        if not name.startswith("__") or isinstance(value, FunctionType)
    ]


def _state(value: Any) -> list[Any]:
    """What pickle would keep of an object."""
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # it cannot go to a worker either, and `pickled` will say so
        return [type(value)]
    parts = [reduced] if isinstance(reduced, str) else reduced
    return [list(part) if isinstance(part, Iterator) else part for part in parts]
