"""Networks as ordinary `nn.Module`s: fresh from a preset, or trained, from a run's record."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from lenet_bench.engines.torch.module import LeNet
from lenet_bench.errors import InputError
from lenet_bench.inference.importing.weights import fill_by_layer, fill_by_name
from lenet_bench.inference.modules import (
    REFERENCE,
    add_recorded_module,
    check_module,
    for_data,
    is_module,
    resolve_base,
)
from lenet_bench.networks.build import build_network
from lenet_bench.networks.effective import inert_settings
from lenet_bench.networks.weights import initial_weights
from lenet_bench.notices import warn
from lenet_bench.recipes.plugins import load_plugins
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.recipes.recipe import Recipe, default_recipe, setting_names
from lenet_bench.recipes.registry import NO_PLUGINS, Registry
from lenet_bench.results.former_ids import plugin_at, use_former_digests
from lenet_bench.results.record import Record
from lenet_bench.results.store import Store

Files = Iterable[Path | str] | Path | str
Module = TypeVar("Module", bound=nn.Module)

_MNIST_SIDE, _MNIST_MARGIN = 28, 4
_TRAINING_ONLY = ("init", "optimizer", "loss", "schedule", "augment", "dataset")


class Model(LeNet):
    """A `LeNet` that can hand its weights on."""

    def into(self, module: Module) -> Module:
        """Copy the weights into your own module, and return that, in evaluation mode.

        It must have this network's layers, and then give its scores. Raises `InputError`.
        """
        if hasattr(self, "module"):
            fill_by_name(_instance(module), self.module.state_dict())
        else:
            fill_by_layer(_instance(module), self)
        return module.eval()


def build_model(
    preset: Any, *, seed: int = 0, channels: int = 1, classes: int = 10, **settings: Any
) -> Model:
    """A preset's untrained network, with the weights that a run of this `seed` starts from.

    `preset` is what a study's `base` takes, and `settings` are a study's too. Raises `InputError`.
    """
    for name, value, least in (
        ("seed", seed, 0),
        ("channels", channels, 1),
        ("classes", classes, 2),
    ):
        if not isinstance(value, int) or value < least:
            raise InputError(f"{name} must be a whole number from {least}, not {value!r}")
    registry = load_plugins()
    preset = resolve_base(preset, Path.cwd(), registry)
    recipe = make_recipe(preset, registry, **settings)
    margin = _MNIST_MARGIN if recipe.crop else 0
    side = _MNIST_SIDE - 2 * margin
    recipe = for_data(recipe, (channels, side, side), classes, settings)
    for warning in check_module(preset, recipe, settings):
        warn(warning)
    own = recipe.module and recipe.module.reading.input
    network = build_network(recipe, own or (channels, side, side), classes)
    weights = initial_weights(network, recipe, seed)
    return Model(network, recipe, weights, list(map(str, range(classes))), seed, margin)


def load_model(run: str, out: Path | str = ".", *, plugins: Files = ()) -> Model:
    """The trained network of a run in the workspace `out`, in evaluation mode.

    `run` is a run id or a unique prefix. Records hold no code, so a network that uses a plugin, or
    is a module that trained whole, needs its file among `plugins`. `into` needs no file.
    Raises `InputError`.
    """
    record = Store(out).find(run)
    registry = plugins_for(record, plugins)
    architecture = record.settings["architecture"]
    codeless = is_module(architecture) and ("architecture", architecture) not in registry.plugins
    if codeless and record.status != "failed":
        return _Codeless(record)
    return model_of(record, registry)


def plugins_for(record: Record, files: Files) -> Registry:
    """The registry of these plugin files, one of which may hold the record's own module."""
    architecture = record.settings["architecture"]
    own_file, _, name = architecture.rpartition(":")
    reference, others = "", []
    for path in map(str, [files] if isinstance(files, Path | str) else files):
        if REFERENCE.fullmatch(path):
            reference = path
        elif Path(path).name.lower() == own_file:
            reference = f"{path}:{name.partition('-')[0]}"
        else:
            others.append(path)
    registry = load_plugins(others)
    if is_module(architecture):
        add_recorded_module(registry, architecture, reference)
    if record.folder:
        use_former_digests(registry, Store(record.folder.parent.parent))
    return registry


def model_of(record: Record, registry: Registry = NO_PLUGINS) -> Model:
    """The network in a record, whichever engine trained it."""
    if record.method:
        raise InputError(f"run {record.id} is {record.method['name']}, not a single network")
    if record.status == "failed":
        raise InputError(f"run {record.id} crashed, so it has no network: {record.reason}")
    recipe = _recipe_of(record, registry)
    channels, height, width = record.input_shape
    network = build_network(recipe, (channels, height, width), len(record.classes))
    margin = record.provenance["data_profile"]["margin"]
    try:
        model = Model(network, recipe, record.weights(), record.classes, record.seed, margin)
    except RuntimeError as error:
        reason = " ".join(str(error).split())
        raise InputError(
            f'the weights of run {record.id} do not fit "{recipe.architecture}" as it is now: '
            f"{reason}"
        ) from None
    return model.eval()


class _Codeless(Model):
    """The weights of a module that trained whole, without its code: only `into` works."""

    def __init__(self, record: Record) -> None:
        nn.Module.__init__(self)
        self._record = record

    def __getattr__(self, name: str) -> Any:
        if name in ("recipe", "input_shape", "classes", "module", "_head"):
            raise _absent(self._record, "architecture", self._record.settings["architecture"])
        return super().__getattr__(name)

    def into(self, module: Module) -> Module:
        state = {name: torch.tensor(values) for name, values in self._record.weights().items()}
        fill_by_name(_instance(module), state)
        return module.eval()


def _instance(module: Any) -> nn.Module:
    if not isinstance(module, nn.Module):
        raise InputError(f"into takes an nn.Module, as in into(Net()), not {module!r:.60}")
    return module


def _recipe_of(record: Record, registry: Registry) -> Recipe:
    """The record's recipe, with defaults for absent plugins that a trained network does not use."""
    digests = record.provenance["plugins"]
    places = {place: plugin_at(place, record.settings) for place in digests}
    # Only those that the run used, since another may have taken one of its built-in names.
    used = Registry({key: p for key, p in registry.plugins.items() if key in places.values()})
    absent = {place for place, key in places.items() if key not in used.plugins}
    for place in absent - record.settings.keys():  # a layer names it
        raise _absent(record, *places[place])
    known = set(setting_names(used)) - absent
    recipe = default_recipe(used).with_settings(
        {name: value for name, value in record.settings.items() if name in known}
    )
    for place in places.keys() - {*_TRAINING_ONLY, *inert_settings(recipe)}:
        kind, name = places[place]
        if place in absent:
            raise _absent(record, kind, name)
        if used.plugins[kind, name].digest != digests[place]:
            warn(f'the plugin with {kind} "{name}" has changed since run {record.id} was trained')
    return recipe


def _absent(record: Record, kind: str, name: str) -> InputError:
    return InputError(
        f'run {record.id} uses {kind} "{name}", from a plugin; name its file with --plugin, or '
        "in Python with plugins=[...]"
    )
