"""Users' own choices: from a study's plugin files, from entry points, or registered directly."""

import inspect
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from pickle import loads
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
from lenet_bench.recipes.presets import PRESETS, Preset, preset_named
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.recipes.registry import BUILT_IN, CHOICES, OPEN_NAMES, Choice

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

ENTRY_POINTS = "lenet_bench.plugins"

PLUGIN_METRICS: dict[str, Choice] = {}
"""Users' metrics. They are no settings, so they enter no run's id."""
_RELEASED_METRICS = ("test_error", "validation_error", "test_loss", "samples_to_target")

Key = tuple[str, str]
"""A kind and a name."""


@dataclass(frozen=True)
class Registration:
    """One choice, as it travels to a worker."""

    key: Key
    digest: str
    files: Mapping[CodeKey, str]
    pickled: bytes
    keywords: Mapping[str, Any]


@dataclass(frozen=True)
class PluginSource:
    """What one file, one entry point or the calling program has registered."""

    origin: str
    entries: tuple[Registration, ...]


@dataclass(frozen=True)
class _Registration:
    key: Key
    implementation: Callable[..., Any]
    where: str
    keywords: Mapping[str, Any]


_entries: dict[Key, tuple[str, Registration]] = {}
"""Each plugin choice with its origin."""
_captured: dict[Key, Captured] = {}
_files: set[str] = set()
_direct: dict[Key, _Registration] = {}
_collecting: list[dict[Key, _Registration]] = []
"""While a file or an entry point is being run, what it has registered so far."""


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
        keywords = checked_keywords(*key, implementation)
        caller = traceback.extract_stack(limit=2)[0]
        where = f"{Path(caller.filename).name}:{caller.lineno}"
        new = _Registration(key, implementation, where, keywords if _travels(key) else {})
        if not _collecting:
            _adopt(new, Captured(implementation), "", pickle=False)
            _direct[key] = new
        elif (old := _collecting[-1].setdefault(key, new)) is not new:
            raise InputError(f'{kind} "{key[1]}" is already registered at {old.where}')
        return implementation

    return decorate


def load_plugin(path: Path | str, beside: Iterable[PluginSource] = ()) -> PluginSource:
    """Run a plugin file, in place of any earlier version. Raises `InputError`.

    It may not reuse a name from the sources `beside` it, which are its study's other plugins.
    """
    path = Path(path)
    text = source_text(path)
    file = str(path.resolve())
    _files.add(file)
    with module_at(Path(file)) as module:
        with collected(file) as found:
            exec(compile(text, file, "exec"), vars(module))
        if not found:
            raise InputError(
                f"{path.name} registers nothing; mark a function or class with a decorator such "
                'as @register("activation")'
            )
        for other in (source for source in beside if source.origin != file):
            for kind, name in found.keys() & {entry.key for entry in other.entries}:
                raise InputError(
                    f'{found[kind, name].where}: {kind} "{name}" is also registered in '
                    f"{Path(other.origin).name}; rename one"
                )
        return _adopt_all(found, file, text)


@cache
def load_entry_points() -> None:
    """Import the modules that installed packages name under `lenet_bench.plugins`."""
    for point in entry_points(group=ENTRY_POINTS):
        try:
            with collected(point.module) as found:
                module = import_module(point.module)
            _adopt_all(found, str(module.__file__), inspect.getsource(module))
        except (InputError, OSError) as error:
            warn(f'the installed plugin "{point.name}" is left out: {error}')


def refresh_registered() -> None:
    """Take directly registered choices as they are now: a helper or constant may have changed."""
    for registration in _direct.values():
        _adopt(registration, Captured(registration.implementation), "")


def loaded_plugins() -> tuple[PluginSource, ...]:
    """Everything registered in this process, for `install_plugins` in another."""
    if any(_travels(key) and not _entries[key][1].pickled for key in _direct):
        refresh_registered()
    return tuple(_source(origin) for origin in dict.fromkeys(o for o, _ in _entries.values()))


def install_plugins(sources: Iterable[PluginSource]) -> None:
    """Register on a worker. Nothing is unpickled, and so nothing imported, until it is called."""
    sent = {entry.key: (source.origin, entry) for source in sources for entry in source.entries}
    for kind, name in OPEN_NAMES & _entries.keys() - sent.keys():
        if isinstance(CHOICES[kind][name].implementation, _Deferred):  # an earlier study's
            unload((kind, name))
    for (kind, name), (origin, entry) in sent.items():
        known = _entries.get(entry.key)
        if entry.pickled and not (known and known[1].digest == entry.digest):
            _entries[entry.key] = origin, entry
            CHOICES[kind][name] = Choice("", _Deferred(entry.pickled), entry.digest, entry.keywords)


def adopt_architecture(name: str, make: Callable[..., Any], file: str, text: str) -> None:
    """Register a module that trains whole, from a file that knows nothing of `register`."""
    new = _Registration(("architecture", name), make, Path(file).name or name, {})
    _adopt(new, Captured(make, file, text), f"{file}:{name}")


def unload(key: Key) -> None:
    """Forget a plugin, which gives its name back to any built-in choice."""
    kind, name = key
    del _entries[key]
    _direct.pop(key, None)
    if name in BUILT_IN.get(kind, ()):
        CHOICES[kind][name] = BUILT_IN[kind][name]  # in its own place, which lists and draws follow
    else:
        del _table(kind)[name]


def restore_built_ins() -> None:
    """A plugin file hides a built-in choice only from the studies that name the file."""
    for key in OPEN_NAMES & _entries.keys():
        if _entries[key][0] in _files:
            unload(key)


def implementation_of(kind: str, name: str) -> Callable[..., Any]:
    """The very function or class that was registered."""
    implementation = CHOICES[kind][name].implementation
    assert implementation is not None
    return implementation.load() if isinstance(implementation, _Deferred) else implementation


def written_plugins() -> dict[Key, Captured]:
    """The plugins that came from a file and can enter a run's id."""
    return {key: c for key, c in _captured.items() if key in _entries and c.text and _travels(key)}


def know_as(key: Key, digest: str) -> None:
    """Let a plugin go by another digest, under which a workspace has its records."""
    origin, entry = _entries[key]
    _entries[key] = origin, replace(entry, digest=digest)
    CHOICES[key[0]][key[1]] = replace(CHOICES[key[0]][key[1]], digest=digest)


def plugin_fault(error: BaseException) -> InputError | None:
    """The error with its file and line, if it came by way of a plugin's code."""
    files = {code: file for _, entry in _entries.values() for code, file in entry.files.items()}
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if file := files.get(code_key(frame.f_code)):
            return located(error, file, line)
    return None


def _checked_name(kind: str, name: str | None, implementation: Any) -> str:
    if not callable(implementation):
        raise InputError(f'register("{kind}") takes a function or a class')
    chosen = str(getattr(implementation, "__name__", "") if name is None else name).lower()
    if not re.fullmatch(r"\w[\w.+-]{0,63}", chosen):
        raise InputError(
            f"this {kind} needs a name of up to 64 letters, digits, hyphens and underscores, as "
            f'in register("{kind}", "my-idea")'
        )
    taken = _RELEASED_METRICS if kind == "metric" else _table(kind)
    if chosen in taken and (kind, chosen) not in {*_entries, *OPEN_NAMES}:
        raise InputError(
            f'{kind} "{chosen}" is built in; give yours another name, as in '
            f'register("{kind}", "my-{chosen}")'
        )
    return chosen


def _table(kind: str) -> dict[str, Any]:
    tables: dict[str, dict[str, Any]] = {**CHOICES, "preset": PRESETS, "metric": PLUGIN_METRICS}
    return tables[kind]


def _travels(key: Key) -> bool:
    """Presets become settings, and data sets arrays, before any worker; metrics come after."""
    return key[0] not in ("preset", "dataset", "metric")


def _source(origin: str) -> PluginSource:
    return PluginSource(origin, tuple(entry for o, entry in _entries.values() if o == origin))


def _adopt_all(found: Mapping[Key, _Registration], file: str, text: str) -> PluginSource:
    for entry in _source(file).entries:
        unload(entry.key)
    for key in sorted(found, key=lambda key: key[0] == "preset"):  # presets may use the rest
        _direct.pop(key, None)
        _adopt(found[key], Captured(found[key].implementation, file, text), file)
    return _source(file)


def _adopt(new: _Registration, captured: Captured, origin: str, pickle: bool = True) -> None:
    kind, name = new.key
    function = new.implementation
    description = (function.__doc__ or "").strip().partition("\n")[0] or "from a plugin"
    try:
        pickled = captured.pickled() if pickle and _travels(new.key) else b""
    except Exception as error:
        raise InputError(
            f'{new.where}: {kind} "{name}" uses something that cannot be sent to a worker: {error}'
        ) from None
    if kind == "preset":
        PRESETS[name] = _preset(new, description)
    else:
        implementation = function if _travels(new.key) else _blaming(new)
        _table(kind)[name] = Choice(description, implementation, captured.digest, new.keywords)
    _captured[new.key] = captured
    _entries[new.key] = (
        origin,
        Registration(new.key, captured.digest, captured.files, pickled, new.keywords),
    )


def _preset(new: _Registration, description: str) -> Preset:
    try:
        returned = new.implementation()
        if not isinstance(returned, Mapping):
            raise InputError(f"it must return a dict of settings, not {type(returned).__name__}")
        settings = dict(returned)
        if "base" in settings:
            settings = {**preset_named(settings.pop("base")).settings, **settings}
        Recipe().with_settings(settings)
    except Exception as error:
        raise InputError(f'{new.where}: preset "{new.key[1]}": {described(error)}') from None
    return Preset(description, f"Your plugin, {new.where.rpartition(':')[0]}", settings)


class _Deferred:
    """A worker's stand-in for a plugin's function or class."""

    def __init__(self, pickled: bytes) -> None:
        self.load = cache(lambda: loads(pickled))

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.load()(*arguments, **named)


def _blaming(new: _Registration) -> Callable[..., Any]:
    """A data set or a metric is called outside any run, where its failure is bad input."""

    def call(*arguments: Any) -> Any:
        try:
            return new.implementation(*arguments)
        except Exception as error:
            raise plugin_fault(error) or InputError(f"{new.where}: {described(error)}") from None

    return call


@contextmanager
def collected(origin: str) -> Iterator[dict[Key, _Registration]]:
    """Gathers what the code run within registers, and names the line of its errors."""
    _collecting.append({})
    try:
        yield _collecting[-1]
    except (Exception, SystemExit) as error:
        raise loading_fault(error, origin) from None
    finally:
        _collecting.pop()
