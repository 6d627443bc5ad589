"""Samples a second on one core: the native engine beside its peers.

Run it on an idle machine. `--presets` times every preset against plain PyTorch instead, and
`--against` times the native engine against that of another checkout.
"""

import argparse
import os
from collections.abc import Callable
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import median

# Before any library starts its threads: XLA has no setting that holds it to one.
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import numpy as np
import torch
from llvmlite import binding
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.command import CHECKOUT
from benchmarks.jax_peer import jax_loop
from benchmarks.ours import apart, evaluating, native, set_up
from benchmarks.peers import plain_pytorch, tuned_pytorch
from benchmarks.timing import Loop, interleaved_rates
from lenet_bench.networks.layers import Convolution, Dense, Network
from lenet_bench.recipes.presets import PRESETS, make_recipe
from lenet_bench.recipes.recipe import Recipe

WIDE = "conv 32 3x3, conv 64 3x3, pool, full 128"
RESNET = """conv 16 3x3 pad 1
    add(conv 16 3x3 pad 1 no-bias, norm, conv 16 3x3 pad 1 no-bias, norm none | same)
    add(conv 32 3x3 pad 1 stride 2 no-bias, norm, conv 32 3x3 pad 1 no-bias, norm none
        | conv 32 1x1 stride 2 no-bias none)
    pool global average"""
MOBILENET = """conv 16 3x3 pad 1 no-bias, norm
    conv 16 3x3 pad 1 groups 16 no-bias, norm, conv 32 1x1 no-bias, norm
    conv 32 3x3 pad 1 stride 2 groups 32 no-bias, norm, conv 64 1x1 no-bias, norm
    conv 64 3x3 pad 1 groups 64 no-bias, norm, conv 64 1x1 no-bias, norm
    pool global average"""
CHAINS = {
    "LeNet-5, per-sample, SDLM": make_recipe("lenet5"),
    "1989 net, per-sample, SDLM": make_recipe("lenet1989"),
    "`lenet5-modern`, batch 32": make_recipe("lenet5-modern", batch_size=32),
    "`lenet5-modern`, batch 128": make_recipe("lenet5-modern"),
    f"`{WIDE}`, batch 64": make_recipe("lenet5-modern", layers=WIDE, image_size=28, batch_size=64),
    "`caffe`, batch 64": make_recipe("caffe"),
    "784-300-10, per-sample, SDLM": make_recipe("lenet5", architecture="mlp", head="squashed"),
    "784-300-10, batch 128, Adam": make_recipe("lenet5-modern", architecture="mlp"),
}
GRAPHS = {
    f"{name}, batch 32": make_recipe("lenet5-modern", layers=layers, image_size=28, batch_size=32)
    for name, layers in {"ResNet of two blocks": RESNET, "MobileNet of three": MOBILENET}.items()
}
"""These have no peer in JAX, and releases up to 1.1 cannot run them."""
TRIAL = (3, 0.1)
"""Repeats and seconds in which a peer's fastest form is found."""


def gemm() -> Loop:
    a, b, c = (np.ones((1024, 1024), np.float32) for _ in range(3))
    return lambda: 2.0 * np.matmul(a, b, out=c).size * len(a)


def flops(network: Network, training: bool = True) -> int:
    """Of one sample, in convolutions and full layers alone and without their biases.

    Training passes each connection three times, but the first layer's twice.
    """
    weighted = (layer for layer in network.layers if isinstance(layer, Convolution | Dense))
    counts = [layer.connections - layer.biased * layer.units for layer in weighted]
    return 2 * (3 * sum(counts) - counts[0] if training else sum(counts))


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def fastest(
    peer: Callable[..., Loop], forms: list[dict[str, bool]], *arguments: object
) -> tuple[str, Loop]:
    loops = {
        ", ".join(k for k, on in form.items() if on): peer(*arguments, **form) for form in forms
    }
    rates = interleaved_rates(loops, *TRIAL)
    best = max(rates, key=rates.get)
    return best, loops[best]


def best_peers(recipe: Recipe) -> dict[str, tuple[str, Loop]]:
    """Forms that are known to lose are left out: `torch.compile` is far behind JAX per-sample, and
    in a scan XLA convolves a batch far more slowly."""
    network, data = set_up(recipe)
    single = recipe.batch_size == 1
    convolves = any(isinstance(layer, Convolution) for layer in network.layers)
    either = (False, True) if convolves else (False,)
    forms = [{"channels_last": last, "onednn": True} for last in either]
    if single:
        forms += [form | {"onednn": False} for form in forms]
    else:
        forms.append(forms[-1] | {"compiled": True})
    scans = (True,) if single else (False,) if convolves else (False, True)
    jax_forms = [{"scan": scan, "unfolded": flat} for scan, flat in product(scans, either)]
    few = 128 if convolves and not single else 1024
    torch.compiler.reset()
    peers = {"torch": fastest(tuned_pytorch, forms, network, recipe, data.images, data.labels)}
    if recipe not in GRAPHS.values():
        some = data.images[:few], data.labels[:few]
        peers["jax"] = fastest(jax_loop, jax_forms, network, recipe, *some)
    return peers


def against_peers(repeats: int, seconds: float, only: str) -> None:
    features = binding.get_host_cpu_features().flatten()
    narrow = features.replace("+avx512", "-avx512")
    heads = ("Plain PyTorch", "Tuned PyTorch", "JAX")
    row("Work", "Ours", *heads, "Share of GEMM rate", *["Without AVX-512"] * (narrow != features))
    row("---", *["---:"] * (5 + (narrow != features)))
    notes = []
    for work, recipe in (CHAINS | GRAPHS).items():
        if only not in work:
            continue
        network, data = set_up(recipe)
        peers = best_peers(recipe)
        notes.append(f"{work}: " + "; ".join(f"{k} ({form})" for k, (form, _) in peers.items()))
        with ExitStack() as others:
            loops = {name: loop for name, (_, loop) in peers.items()} | {"ours": native(recipe)}
            loops |= {
                "plain": plain_pytorch(network, recipe, data.images, data.labels),
                "gemm": gemm(),
            }
            if narrow != features:
                turn = others.enter_context(
                    apart(native, recipe, CHECKOUT, NUMBA_CPU_FEATURES=narrow)
                )
                loops["narrow"] = lambda turn=turn: turn()[0]
            rates = interleaved_rates(loops, repeats, seconds)
        ours = rates["ours"]
        row(
            work,
            f"{ours:,.0f}",
            *(
                f"{rates[k]:,.0f} ({ours / rates[k]:.{2 if ours < 4 * rates[k] else 1}f}×)"
                if k in rates
                else ""
                for k in ("plain", "torch", "jax")
            ),
            share(ours * flops(network), rates["gemm"]),
            *([f"{rates['narrow'] / ours:.0%}"] if "narrow" in rates else []),
        )
    print("\nThe peers' fastest forms:", *notes, sep="\n- ")


def against_checkout(other: Path, turns: int, only: str) -> None:
    """A turn is one pass over the data on each side, in processor time."""
    work = {name: (native, recipe) for name, recipe in CHAINS.items()}
    work |= {f"Evaluating `{p}`": (evaluating, make_recipe(p)) for p in ("lenet5", "lenet5-modern")}
    row("Work", "Ours", "Theirs", "Median ratio", "Middle half of the ratios")
    row("---", *["---:"] * 4)
    for name in (name for name in work if only in name):
        with apart(*work[name], CHECKOUT) as ours, apart(*work[name], other) as theirs:
            samples, seconds = np.array([[ours(), theirs()] for _ in range(turns + 1)])[1:].T
        rates = samples / seconds
        low, middle, high = np.quantile(rates[0] / rates[1], [0.25, 0.5, 0.75])
        row(
            name,
            *(f"{median(r):,.0f}" for r in rates),
            f"{middle:.2f}×",
            f"{low:.2f} to {high:.2f}",
        )


def share(ours: float, peak: float) -> str:
    return f"{ours / peak:.0%} of {peak / 1e9:.0f} GFLOP/s"


def beside_training(repeats: int, seconds: float) -> None:
    recipe = make_recipe("lenet5")
    loops = {
        kind: native(make_recipe("lenet5", augment=kind)) for kind in ("none", "affine", "elastic")
    }
    rates = interleaved_rates(
        loops | {"clean": evaluating(recipe), "gemm": gemm()}, repeats, seconds
    )
    work = rates["clean"] * flops(set_up(recipe)[0], training=False)
    print(f"\nEvaluating `lenet5`: {rates['clean']:,.0f} a second, {share(work, rates['gemm'])}")
    costs = (f"{kind} {rates['none'] / rates[kind]:.2f}×" for kind in ("affine", "elastic"))
    print("Cost of training it on distortions:", ", ".join(costs))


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
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--only", default="", help="the rows whose names contain this")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.3, help="the least that a repeat lasts")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        print(f"One {binding.get_host_cpu_name()} core, torch {torch.__version__}")
        kernels = {blas.get("architecture") for blas in threadpool_info()} - {None}
        print(f"GEMM by NumPy's BLAS, with its kernels for {', '.join(kernels) or 'this core'}\n")
        if options.presets:
            every_preset(options.repeats, options.seconds)
        elif options.against:
            against_checkout(options.against, 5 * options.repeats, options.only)
        else:
            against_peers(options.repeats, options.seconds, options.only)
            if not options.only:
                beside_training(options.repeats, options.seconds)


if __name__ == "__main__":
    main()
