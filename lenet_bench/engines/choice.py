"""Which engine trains a recipe, and which runs can train as one stack."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lenet_bench.data.splits import Examples
from lenet_bench.engines.native.support import SUPPORTED
from lenet_bench.engines.protocol import Engine, Member
from lenet_bench.errors import InputError
from lenet_bench.networks.effective import inert_settings
from lenet_bench.networks.layers import Network
from lenet_bench.recipes.recipe import Recipe

# Settings that reach an engine only through initial weights, order, rates or a per-run scalar.
PER_RUN = frozenset(
    {"init", "init_sd", "bias_init", "output_bias", "subsample_init", "order"}
    | {"lr", "schedule", "warmup", "final_lr_ratio", "step_factor", "step_epochs"}
    | {"momentum", "mu", "weight_decay"}
)


def _load_kernels(recipes: Sequence[Recipe], announce: Callable[[str], None]) -> None:
    from lenet_bench.engines.native.kernels import ensure_compiled

    ensure_compiled(announce)
    if any(recipe.augment != "none" for recipe in recipes):
        from lenet_bench.data.distortions import warm_up

        warm_up()


@dataclass(frozen=True)
class Abilities:
    libraries: tuple[str, ...]
    """Those whose versions bear on its results."""
    networks: bool = True
    plugins: bool = False
    """Whether it runs the choices that have no native kernel."""
    gpus: bool = False
    threads: bool = False
    """Whether several of its runs can compute in one process at once."""
    most_at_once: int | None = None
    """On one machine, however many workers that has."""
    load: Callable[[Sequence[Recipe], Callable[[str], None]], None] = lambda recipes, announce: None
    """Compiles what it needs for these recipes, or reads that from a cache."""


METHODS = "method"
ENGINES = {
    "native": Abilities(("numba",), threads=True, load=_load_kernels),
    "torch": Abilities(("torch",), plugins=True, gpus=True),
    METHODS: Abilities(("scipy", "scikit-learn"), networks=False, most_at_once=2),  # of gigabytes
}
"""The fastest first."""


def engine_for(recipe: Recipe, asked: str, device: str) -> str:
    """The engine that was `asked` for, or under `auto` the first that can train this network."""
    missing = without_kernel(recipe)
    for name, can in ENGINES.items():
        able = can.networks and (can.plugins or not missing) and (can.gpus or device == "cpu")
        if able and asked in ("auto", name):
            return name
    raise InputError(f"no {asked} kernel for {', '.join(missing)}; leave out --engine")


def without_kernel(recipe: Recipe) -> list[str]:
    """The recipe's choices that only the PyTorch engine can run, as `setting: value`."""
    inert, plugins = inert_settings(recipe), recipe.plugin_choices()
    return [
        f"{place.split()[0]}: {name}"
        for place, (kind, name) in recipe.choices().items()
        if place not in inert
        and kind in ("architecture", *SUPPORTED)
        and (place in plugins or name not in SUPPORTED.get(kind, [name]))
    ]


def network_counts(network: Network, recipe: Recipe) -> tuple[int, int]:
    """Trainable parameters and multiply-adds, with those that only a plugin's code can tell."""
    if not without_kernel(recipe):
        return network.parameters, network.connections
    from lenet_bench.engines.torch.user_modules import plugged_counts

    return plugged_counts(network, recipe)


def stack_key(recipe: Recipe) -> str:
    """Equal for recipes whose runs can train as one stack."""
    return json.dumps({k: v for k, v in recipe.settings().items() if k not in PER_RUN})


def make_engine(
    name: str, device: str, network: Network, members: Sequence[Member], train: Examples
) -> Engine:
    """The `native` or `torch` engine. Only the one asked for is imported."""
    if name == "native":
        from lenet_bench.engines.native.engine import NativeEngine

        return NativeEngine(network, members, train)
    if name != "torch":
        raise NotImplementedError(f"engine {name}")
    from lenet_bench.engines.torch.engine import TorchEngine

    return TorchEngine(network, members, train, device)
