"""Networks as ordinary `nn.Module`s: fresh from a preset, or trained, from a run's record."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lenet_bench.engines.torch.module import LeNet
from lenet_bench.errors import InputError
from lenet_bench.networks.build import build_network
from lenet_bench.networks.effective import inert_settings
from lenet_bench.networks.weights import initial_weights
from lenet_bench.notices import warn
from lenet_bench.recipes.plugins import load_entry_points, load_plugin, refresh_registered
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.recipes.registry import CHOICES
from lenet_bench.results.former_ids import recognise_plugins
from lenet_bench.results.record import Record
from lenet_bench.results.store import Store

_MNIST_SIDE, _MNIST_MARGIN = 28, 4


def build_model(
    preset: str, *, seed: int = 0, channels: int = 1, classes: int = 10, **settings: Any
) -> LeNet:
    """A preset's untrained network, with the weights that a run of this `seed` starts from.

    `settings` are those of a study file. Raises `InputError`.
    """
    for name, value, least in (
        ("seed", seed, 0),
        ("channels", channels, 1),
        ("classes", classes, 2),
    ):
        if not isinstance(value, int) or value < least:
            raise InputError(f"{name} must be a whole number from {least}, not {value!r}")
    load_entry_points()
    recipe = make_recipe(preset, **settings)
    margin = _MNIST_MARGIN if recipe.crop else 0
    side = _MNIST_SIDE - 2 * margin
    network = build_network(recipe, (channels, side, side), classes)
    weights = initial_weights(network, recipe, seed)
    return LeNet(network, recipe, weights, list(map(str, range(classes))), seed, margin)


def load_model(
    run: str, out: Path | str = ".", *, plugins: Iterable[Path | str] | Path | str = ()
) -> LeNet:
    """The trained network of a run in the workspace `out`, in evaluation mode.

    `run` is a run id or a unique prefix. Records hold no code, so a network that uses a plugin
    needs its file among `plugins`, unless it is registered already. Raises `InputError`.
    """
    record = Store(out).find(run)
    load_entry_points()
    refresh_registered()
    for path in [plugins] if isinstance(plugins, Path | str) else plugins:
        load_plugin(path)
    return model_of(record)


def model_of(record: Record) -> LeNet:
    """The network in a record, whichever engine trained it."""
    if record.method:
        raise InputError(f"run {record.id} is {record.method['name']}, not a single network")
    if record.status == "failed":
        raise InputError(f"run {record.id} crashed, so it has no network: {record.reason}")
    if record.folder:
        recognise_plugins(Store(record.folder.parent.parent))
    recipe = _recipe_of(record)
    channels, height, width = record.input_shape
    network = build_network(recipe, (channels, height, width), len(record.classes))
    margin = record.provenance["data_profile"]["margin"]
    try:
        return LeNet(network, recipe, record.weights(), record.classes, record.seed, margin).eval()
    except RuntimeError as error:
        reason = " ".join(str(error).split())
        raise InputError(
            f'the weights of run {record.id} do not fit "{recipe.architecture}" as it is now: '
            f"{reason}"
        ) from None


def _recipe_of(record: Record) -> Recipe:
    """The record's recipe, with defaults for absent plugins that a trained network does not use."""
    digests = record.provenance["plugins"]
    settings = record.settings
    absent = [name for name in digests if settings[name] not in CHOICES[name]]
    recipe = Recipe().with_settings({k: v for k, v in settings.items() if k not in absent})
    unused = {"init", "optimizer", "dataset", *inert_settings(recipe)}
    for name in digests.keys() - unused:
        choice = f'{name} "{settings[name]}"'
        if name in absent:
            raise InputError(
                f"run {record.id} uses {choice}, from a plugin; name its file with --plugin, or "
                "in Python with plugins=[...]"
            )
        if CHOICES[name][settings[name]].digest != digests[name]:
            warn(f"the plugin with {choice} has changed since run {record.id} was trained")
    return recipe
