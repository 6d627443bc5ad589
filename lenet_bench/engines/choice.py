"""Which engine trains a recipe, and which runs can train as one stack."""

import json
from collections.abc import Sequence

from lenet_bench.data.splits import Examples
from lenet_bench.engines.protocol import Engine, Member
from lenet_bench.networks.effective import inert_settings
from lenet_bench.networks.layers import Network
from lenet_bench.recipes.recipe import Recipe

# Settings that reach an engine only through initial weights, order, rates or a per-run scalar.
PER_RUN = frozenset(
    {"init", "init_sd", "bias_init", "output_bias", "subsample_init", "order"}
    | {"lr", "schedule", "final_lr_ratio", "step_factor", "step_epochs"}
    | {"momentum", "mu", "weight_decay"}
)


def without_kernel(recipe: Recipe) -> list[str]:
    """The recipe's plugin choices that only the PyTorch engine can run, as `setting: value`."""
    ignored = {"init", "dataset", *inert_settings(recipe)}
    return [f"{s}: {getattr(recipe, s)}" for s in recipe.plugin_choices() if s not in ignored]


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
    from lenet_bench.engines.torch.engine import TorchEngine

    return TorchEngine(network, members, train, device)
