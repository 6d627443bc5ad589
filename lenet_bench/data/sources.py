"""From the `dataset` setting to a loaded data set."""

import os
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from lenet_bench.data.cache import cache_folder
from lenet_bench.data.dataset import Dataset
from lenet_bench.data.own.arrays import read_plugin_result
from lenet_bench.data.own.reading import read_own
from lenet_bench.data.published import EMBEDDED, SOURCES, find_files, read_embedded, read_published
from lenet_bench.data.shifted import SHIFTED, shifted_digits
from lenet_bench.errors import InputError, SettingError, unknown
from lenet_bench.notices import note
from lenet_bench.recipes.registry import Registry, plain_name


@dataclass(frozen=True, eq=False)
class DataOptions:
    """Where data is found. The user's own is read once for each of these objects."""

    data_dir: Path | None = None
    """A torchvision root; else LENET_BENCH_DATA, else the user's cache folder."""
    mirror: str | None = None
    """An address to download from instead of the publishers'; else LENET_BENCH_MIRROR."""
    base: Path = Path()
    """Where relative paths to the user's own data start."""
    download: bool = True
    registry: Registry = field(default_factory=Registry)
    """The plugins, some of which may be data sets."""

    @property
    def root(self) -> Path:
        root = self.data_dir or os.environ.get("LENET_BENCH_DATA") or cache_folder() / "data"
        return Path(root).expanduser().absolute()


def load_dataset(name: str, options: DataOptions) -> Dataset:
    """A built-in data set, a plugin's, or the one at a path. Raises `SettingError`."""
    if ("dataset", plain_name(name)) in options.registry.plugins:
        return _own(plain_name(name), options)
    if name == EMBEDDED:
        return read_embedded()
    if name == SHIFTED:
        return shifted_digits(read_embedded())
    if name in SOURCES:
        mirror = options.mirror or os.environ.get("LENET_BENCH_MIRROR")
        paths = find_files(name, options.root, mirror, options.download)
        return _published(name, paths, tuple(path.stat().st_mtime_ns for path in paths))
    return _own(name, options)


@lru_cache(maxsize=len(SOURCES))
def _published(name: str, paths: tuple[Path, ...], _versions: tuple[int, ...]) -> Dataset:
    return _announced(read_published(name, paths))


@lru_cache(maxsize=8)
def _own(name: str, options: DataOptions) -> Dataset:
    try:
        return _announced(_read(name, options))
    except InputError as error:
        raise SettingError(str(error), "dataset") from None


def _read(name: str, options: DataOptions) -> Dataset:
    if plugin := options.registry.plugins.get(("dataset", name)):
        return read_plugin_result(name, plugin.implementation())
    path = options.base / os.path.expanduser(name)  # noqa: PTH111 (Path's raises on ~nobody)
    if os.path.exists(path):  # noqa: PTH110 (Path's raises on an overlong name)
        return read_own(path)
    absent = f"there is no file or folder {path.absolute()}"
    if set(name) & set("./\\"):
        raise InputError(absent)
    names = options.registry.names("dataset")
    raise InputError(f"{unknown('dataset', name, names)} ({absent} either)")


def _announced(dataset: Dataset) -> Dataset:
    for sentence in dataset.notes:
        note(sentence)
    return dataset
