"""Running a plugin file as a module, and naming the file and line of what goes wrong."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import invalidate_caches
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from lenet_bench.errors import InputError
from lenet_bench.recipes.capture import is_own

_MODULE = "_lenet_bench_plugin"


def source_text(path: Path, what: str = "plugin") -> str:
    """With plain newlines, so that a checkout on Windows keeps its run ids."""
    if not path.is_file():
        raise InputError(f"no {what} file {path}; a path in a study starts from the study's folder")
    try:
        return decode_source(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}") from None
    except (SyntaxError, ValueError):
        raise InputError(f"cannot read the {what} {path}: save it as UTF-8 text") from None


@contextmanager
def module_at(path: Path) -> Iterator[ModuleType]:
    """A module that can import the files beside it. All are forgotten after, so edits count."""
    module = ModuleType(_MODULE)
    module.__file__ = str(path)
    before, no_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.modules[_MODULE], sys.dont_write_bytecode = module, True
    if added := str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    invalidate_caches()
    try:
        yield module
    finally:
        sys.dont_write_bytecode = no_bytecode
        sys.modules.pop(_MODULE, None)
        if added:
            sys.path.remove(str(path.parent))
        for name in [name for name in sys.modules.keys() - before if is_own(name)]:
            if Path(str(sys.modules[name].__file__)).is_relative_to(path.parent):
                del sys.modules[name]


def located(error: BaseException, file: str, line: int | None) -> InputError:
    return InputError(f"{Path(file).name}{f':{line}' if line else ''}: {described(error)}")


def described(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"


def loading_fault(error: BaseException, origin: str) -> InputError:
    """An error raised while `origin` was run, at the last line of the user's own that it passed."""
    if isinstance(error, SyntaxError):
        return located(error, error.filename or origin, error.lineno)
    own = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_own(frame.f_globals.get("__name__", ""))
    ]
    return located(error, *(own[-1] if own else (origin, None)))
