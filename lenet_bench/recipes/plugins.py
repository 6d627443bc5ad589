"""Users' own choices: from a study's plugin files, from entry points, or registered directly."""

import inspect
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

from lenet_bench.errors import InputError, unknown
from lenet_bench.notices import warn
from lenet_bench.recipes.capture import Captured, CodeKey, code_key
from lenet_bench.recipes.plugin_calls import ARGUMENTS, Kind, checked_keywords
from lenet_bench.recipes.plugin_files import (
    described,
    loading_fault,
    located,
    module_at,
    source_text,
)
from lenet_bench.recipes.presets import Preset, preset_named
from lenet_bench.recipes.recipe import default_recipe
from lenet_bench.recipes.registry import Key, Plugin, Registry

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

ENTRY_POINTS = "lenet_bench.plugins"


@dataclass(frozen=True)
class Registration:
    """One call of `register`."""

    implementation: Callable[..., Any]
    where: str
    """Its file and line."""
    keywords: Mapping[str, Any]
    module: str = ""


Registrations = dict[Key, Registration]

_registered: list[Registrations] = [{}]
"""What the calling program has registered, and above it what a file being loaded has so far."""


def register(kind: Kind, name: str | None = None) -> Callable[[Implementation], Implementation]:
    """A decorator that makes a function or class a value of a setting, or a preset.

    `name` defaults to its own, in lower case. A keyword with a default becomes a setting, as in
    `swish.beta`. What each `kind` is given and returns:

    - `activation(x)`: a tensor of the same shape, element by element
    - `pooling(x)`: (n, maps, height // 2, width // 2), from (n, maps, height, width)
    - `init(rng, shape, fan_in, fan_out)`: a NumPy array of that shape
    - `optimizer(parameters, lr)`: a `torch.optim.Optimizer`
    - `loss(scores, labels)`: a tensor of one loss an example
    - `schedule(progress)`: the factor on `lr`, at a share of the training from 0 to 1
    - `augment(images)`: a tensor of the same shape, from one of (1, channels, height, width)
    - `architecture(shape, classes)`, either or neither: an `nn.Module` that gives scores
    - `dataset()`: `(images, labels)`, or a training and a test pair of them
    - `preset()`: a dict of settings, which may name a `base`
    - `metric(scores, labels)`: one number an example, lower being better, from NumPy arrays
    """
    if not isinstance(kind, str):
        raise InputError('register needs the kind of plugin, as in @register("activation")')
    if kind not in ARGUMENTS:
        raise InputError(unknown("kind of plugin", kind, ARGUMENTS))

    def decorate(implementation: Implementation) -> Implementation:
        key = kind, _checked_name(kind, name, implementation)
        caller = traceback.extract_stack(limit=2)[0]
        where = f"{Path(caller.filename).name}:{caller.lineno}"
        *outer, found = _registered
        if outer and key in found:  # a notebook may run a cell again, but a file has made a mistake
            raise InputError(f'{kind} "{key[1]}" is already registered at {found[key].where}')
        found[key] = Registration(implementation, where, checked_keywords(*key, implementation))
        return implementation

    return decorate


def load_plugins(paths: Iterable[Path | str] = ()) -> Registry:
    """A new registry of the installed plugins, the calling program's, and those in these files.

    Raises `InputError`.
    """
    installed = _installed()
    registry = Registry(dict(installed.plugins), dict(installed.presets))
    add_plugins(registry, _registered[0])
    files: dict[Key, Path] = {}
    for path in paths:
        add_plugin_file(registry, Path(path), files)
    return registry


def add_plugin_file(registry: Registry, path: Path, files: dict[Key, Path]) -> None:
    """Run a plugin file. `files` says which file gave each name so far, and is updated."""
    text, file = source_text(path), path.resolve()
    with module_at(file) as module:
        with collected(str(file)) as found:
            exec(compile(text, file, "exec"), vars(module))
        if not found:
            raise InputError(
                f"{path.name} registers nothing; mark a function or class with a decorator such "
                'as @register("activation")'
            )
        for (kind, name), new in found.items():
            if (other := files.setdefault((kind, name), file)) != file:
                raise InputError(
                    f'{new.where}: {kind} "{name}" is also registered in {other.name}; rename one'
                )
        add_plugins(registry, found, str(file), text)


def add_plugins(registry: Registry, found: Registrations, file: str = "", text: str = "") -> None:
    """Take their code as it is now. `text` is the source of `file`, if they came from one."""
    for (kind, name), new in found.items():
        if kind != "preset":
            registry.plugins[kind, name] = _plugin(kind, name, new, file, text)
    for (kind, name), new in found.items():  # last, since they may use the others
        if kind == "preset":
            registry.presets[name] = _preset(name, new, registry)


@contextmanager
def collected(origin: str) -> Iterator[Registrations]:
    """Gathers what the code run within registers, and names the line of its errors."""
    _registered.append({})
    try:
        yield _registered[-1]
    except (Exception, SystemExit) as error:
        raise loading_fault(error, origin) from None
    finally:
        _registered.pop()


def plugin_fault(error: BaseException, registry: Registry) -> InputError | None:
    """The error with its file and line, if it came by way of a plugin's code."""
    plugins = registry.plugins.values()
    return _located_in(error, {code: f for plugin in plugins for code, f in plugin.files.items()})


def _located_in(error: BaseException, files: Mapping[CodeKey, str]) -> InputError | None:
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if file := files.get(code_key(frame.f_code)):
            return located(error, file, line)
    return None


@cache
def _installed() -> Registry:
    """The plugins of the modules that installed packages name under `lenet_bench.plugins`."""
    registry = Registry()
    for point in entry_points(group=ENTRY_POINTS):
        try:
            with collected(point.module) as found:
                module = import_module(point.module)
            add_plugins(registry, found, str(module.__file__), inspect.getsource(module))
        except (InputError, OSError) as error:
            warn(f'the installed plugin "{point.name}" is left out: {error}')
    return registry


def _checked_name(kind: str, name: str | None, implementation: Any) -> str:
    if not callable(implementation):
        raise InputError(f'register("{kind}") takes a function or a class')
    chosen = str(getattr(implementation, "__name__", "") if name is None else name).lower()
    if not re.fullmatch(r"\w[\w.+-]{0,63}", chosen):
        raise InputError(
            f"this {kind} needs a name of up to 64 letters, digits, hyphens and underscores, as "
            f'in register("{kind}", "my-idea")'
        )
    return chosen


def _plugin(kind: str, name: str, new: Registration, file: str, text: str) -> Plugin:
    code = Captured(new.implementation, file, text)
    facts = code.digest, code.former_digest, _description(new)
    if kind in ("dataset", "metric"):
        return Plugin(*facts, {}, code.files, b"", partial(_call_outside_a_run, new, code.files))
    try:
        pickled = code.pickled()
    except Exception as error:
        raise InputError(
            f'{new.where}: {kind} "{name}" uses something that cannot be sent to a worker: {error}'
        ) from None
    return Plugin(*facts, new.keywords, code.files, pickled, new.implementation, new.module)


def _call_outside_a_run(new: Registration, files: Mapping[CodeKey, str], *arguments: Any) -> Any:
    """There is no run to record as crashed, so a failure is bad input."""
    try:
        return new.implementation(*arguments)
    except Exception as error:
        raise _located_in(error, files) or InputError(f"{new.where}: {described(error)}") from None


def _preset(name: str, new: Registration, registry: Registry) -> Preset:
    try:
        returned = new.implementation()
        if not isinstance(returned, Mapping):
            raise InputError(f"it must return a dict of settings, not {type(returned).__name__}")
        settings = dict(returned)
        if "base" in settings:
            settings = {**preset_named(settings.pop("base"), registry).settings, **settings}
        default_recipe(registry).with_settings(settings)
    except Exception as error:
        raise InputError(f'{new.where}: preset "{name}": {described(error)}') from None
    return Preset(_description(new), f"Your plugin, {new.where.rpartition(':')[0]}", settings)


def _description(new: Registration) -> str:
    return (new.implementation.__doc__ or "").strip().partition("\n")[0] or "from a plugin"
