"""Which devices there are, and how many runs fit on one. PyTorch is imported only if need be."""

import ctypes
import gc
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, prod
from typing import TypeVar

from lenet_bench.data.splits import Splits
from lenet_bench.errors import InputError, unknown
from lenet_bench.networks.build import build_network
from lenet_bench.networks.layers import RBF, Convolution, Dense, Network
from lenet_bench.notices import counted, warn
from lenet_bench.recipes.recipe import Recipe

CHUNK = 128
"""Examples at a time in evaluation and in SDLM's curvature pass."""
MEMORY_SHARE = 0.8
"""Of a GPU's free memory, what a stack may plan to take."""

Trained = TypeVar("Trained")


@dataclass
class Graphs:
    allowed: bool = True
    failed: bool = False
    """A capture that fails can leave the allocator and the generator unusable."""


GRAPHS = Graphs()
"""How this process stands with CUDA graphs."""


def cuda_devices() -> list[str]:
    """Every usable NVIDIA GPU, as `cuda:0`, `cuda:1` and so on."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not _has_driver():
        return []
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [f"cuda:{index}" for index in range(count)]


def check_device(name: str) -> list[str]:
    """The devices that `--device` names: all GPUs for `cuda`, else one. Raises `InputError`."""
    if name == "cpu":
        return [name]
    if name.partition(":")[0] == "cuda":
        gpus = cuda_devices()
        if not gpus:
            reason = (
                "PyTorch sees none; check its CUDA build and CUDA_VISIBLE_DEVICES"
                if _has_driver()
                else "this machine has no NVIDIA driver"
            )
            raise InputError(
                f"--device {name} needs a CUDA GPU, but {reason}. Leave out --device to use the CPU"
            )
        if name != "cuda" and name not in gpus:
            raise InputError(f"no GPU {name}; this machine has {', '.join(gpus)}")
        return gpus if name == "cuda" else [name]
    import torch

    try:
        torch.device(name)
    except RuntimeError:
        if name == "gpu":
            raise InputError('unknown device "gpu"; did you mean "cuda"?') from None
        raise InputError(unknown("device", name, ("auto", "cpu", "cuda", "mps"))) from None
    if device_fault(name):
        raise InputError(
            f"PyTorch cannot use --device {name} on this machine. Leave it out to use the CPU"
        )
    return [name]


def device_fault(device: str) -> str | None:
    """Why this process cannot compute on the device, if it cannot.

    After some CUDA errors every later call fails too, and only a new process helps.
    """
    import torch

    try:
        x = torch.ones(1, 1, 4, 4, device=device)
        (torch.conv2d(x, x) @ x[:, :, :1]).sum().item()
    except (RuntimeError, AssertionError, ImportError) as error:
        return str(error).partition("\n")[0]
    return None


def stackable(recipe: Recipe) -> bool:
    """Whether runs can share a stack and a graph: of plugins, only stateless layers can."""
    plugins = [recipe.choices()[place] for place in recipe.plugin_choices()]
    if any(kind in ("architecture", "optimizer", "loss", "augment") for kind, _ in plugins):
        return False
    return not any(_has_state(recipe, *p) for p in plugins if p[0] in ("activation", "pooling"))


def _has_state(recipe: Recipe, kind: str, name: str) -> bool:
    from lenet_bench.engines.torch.user_code import plugin_function, seeded

    with seeded(0):
        function = plugin_function(recipe, kind, name)
    return bool(getattr(function, "state_dict", dict)())


def stack_size(recipe: Recipe, data: Splits, free_bytes: float) -> int:
    """How many runs of this recipe fit in that much memory: an estimate, and at least one."""
    if not stackable(recipe):
        return 1
    parts = [part for part in (data.train, data.validation, data.test) if part]
    network = build_network(recipe, data.train.images.shape[1:], len(data.classes))
    shared = sum(part.images.nbytes + part.labels.nbytes for part in parts)
    # Weights, gradients, moments and the copies that check a graph; states and their gradients,
    # both in a graph's own memory and outside it; then each example's scores, order and rates.
    floats = 16 * _weights(network)
    floats += 3 * (max(recipe.batch_size, CHUNK) + recipe.batch_size) * _states(network)
    floats += max(map(len, parts)) * (4 * network.classes + 8)
    return max(1, int((MEMORY_SHARE * free_bytes - shared) // (4 * floats)))


def free_memory(device: str) -> float:
    """In bytes. Only CUDA says, so other devices are given 2 GB."""
    if not device.startswith("cuda"):
        return 2e9
    import torch

    gc.collect()
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def in_stacks(
    recipe: Recipe, count: int, data: Splits, device: str, train: Callable[[range], list[Trained]]
) -> list[Trained]:
    """Have `train(places)` train `count` runs of one `stack_key`, as many at a time as fit.

    A stack that runs out of memory starts again at half the size.
    """
    results: list[Trained] = []
    limit = count
    while left := count - len(results):
        size = min(limit, stack_size(recipe, data, free_memory(device)))
        size = ceil(left / ceil(left / size))  # even stacks, with no small one at the end
        try:
            results += train(range(len(results), len(results) + size))
        except RuntimeError as error:
            if size == 1 or not out_of_memory(error):
                raise
            limit = ceil(size / 2)
            warn(f"{device} ran out of memory with {counted(size, 'run')} at once; trying {limit}")
    return results


def out_of_memory(error: Exception) -> bool:
    """PyTorch's allocator, the driver, cuBLAS and cuDNN each say it in their own way."""
    return any(words in str(error) for words in ("out of memory", "_ALLOC_FAILED"))


def _has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _weights(network: Network) -> int:
    """As stored, with the zeros that tables leave."""
    connected = [layer for layer in network.layers if isinstance(layer, Convolution | Dense)]
    return network.parameters + sum(int((~layer.mask).sum()) for layer in connected)


def _states(network: Network) -> int:
    """Numbers that one example's forward pass makes."""
    total = 8 * prod(network.input)  # distortions take several copies
    for layer in network.layers:
        total += 3 * layer.units
        if isinstance(layer, Convolution):
            total += layer.input[0] * prod(layer.kernel) * prod(layer.output[1:]) + layer.mask.size
        elif isinstance(layer, RBF):
            total += 2 * layer.connections
    return total
