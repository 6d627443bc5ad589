"""Training samples a second on one core: the native engine beside its peers.

Run it on an idle machine. `--presets` times every preset against plain PyTorch instead.
"""

import argparse
import os
from math import prod

# Before any library starts its threads: XLA has no setting that holds it to one.
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import numpy as np
import torch
from llvmlite import binding
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.ours import native, set_up, without_avx512
from benchmarks.peers import jax_scan, plain_pytorch
from benchmarks.timing import Loop, interleaved_rates
from lenet_bench.networks.layers import Convolution, Dense, Network
from lenet_bench.recipes.presets import PRESETS, make_recipe

WORK = {
    "LeNet-5, per-sample, SDLM": make_recipe("lenet5"),
    "1989 net, per-sample, SDLM": make_recipe("lenet1989"),
    "`lenet5-modern`, batch 128": make_recipe("lenet5-modern"),
    "784-300-10, per-sample, SDLM": make_recipe("lenet5", architecture="mlp", head="squashed"),
    "784-300-10, batch 128, Adam": make_recipe("lenet5-modern", architecture="mlp"),
}
JAX_EPOCH = 512


def gemm() -> Loop:
    a, b, c = (np.ones((1024, 1024), np.float32) for _ in range(3))
    return lambda: 2.0 * np.matmul(a, b, out=c).size * len(a)


def flops(network: Network) -> int:
    """Of one sample's step, in convolutions and full layers alone and without their biases.

    Each connection is passed three times, but the first layer's twice.
    """
    weighted = (layer for layer in network.layers if isinstance(layer, Convolution | Dense))
    counts = [layer.connections - prod(layer.output) for layer in weighted]
    return 2 * (3 * sum(counts) - counts[0])


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def against_peers(repeats: int, seconds: float) -> None:
    peers = ("Plain PyTorch", "`torch.compile`", "JAX scan")
    row("Work", "Ours", *peers, "Share of GEMM rate", "Without AVX-512")
    row("---", *["---:"] * 6)
    for work, recipe in WORK.items():
        network, data = set_up(recipe)
        arguments = network, recipe, data.images, data.labels
        torch.compiler.reset()
        loops = {
            "ours": native(recipe),
            peers[0]: plain_pytorch(*arguments),
            peers[1]: plain_pytorch(*arguments, compiled=True),
            peers[2]: jax_scan(network, recipe, data.images[:JAX_EPOCH], data.labels[:JAX_EPOCH]),
            "gemm": gemm(),
        }
        if binding.get_host_cpu_features().get("avx512f"):
            loops["narrow"] = without_avx512(recipe)
        rates = interleaved_rates(loops, repeats, seconds)
        ours, narrow = rates["ours"], rates.get("narrow")
        row(
            work,
            f"{ours:,.0f}",
            *(f"{rates[peer]:,.0f} ({ours / rates[peer]:.1f}×)" for peer in peers),
            f"{ours * flops(network) / rates['gemm']:.0%} of {rates['gemm'] / 1e9:.0f} GFLOP/s",
            f"{narrow / ours:.0%}" if narrow else "not on this core",
        )
    recipes = {kind: make_recipe("lenet5", augment=kind) for kind in ("none", "affine", "elastic")}
    rates = interleaved_rates({k: native(r) for k, r in recipes.items()}, repeats, seconds)
    costs = (f"{kind} {rates['none'] / rates[kind]:.2f}×" for kind in ("affine", "elastic"))
    print("\nCost of training `lenet5` on distortions:", ", ".join(costs))


def every_preset(repeats: int, seconds: float) -> None:
    row("Preset", "Ours", "Plain PyTorch", "Ratio")
    row("---", *["---:"] * 3)
    for name in PRESETS:
        recipe = make_recipe(name)
        network, data = set_up(recipe)
        peer = plain_pytorch(network, recipe, data.images, data.labels)
        ours, plain = interleaved_rates(
            {"ours": native(recipe), "peer": peer}, repeats, seconds
        ).values()
        row(f"`{name}`", f"{ours:,.0f}", f"{plain:,.0f}", f"{ours / plain:.1f}×")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presets", action="store_true")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.3, help="the least that a repeat lasts")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        print(f"One {binding.get_host_cpu_name()} core, torch {torch.__version__}")
        kernels = {blas.get("architecture") for blas in threadpool_info()} - {None}
        print(f"GEMM by NumPy's BLAS, with its kernels for {', '.join(kernels) or 'this core'}\n")
        (every_preset if options.presets else against_peers)(options.repeats, options.seconds)


if __name__ == "__main__":
    main()
