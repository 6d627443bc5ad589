"""Training samples a second on a GPU: a stack of runs beside plain PyTorch and the native engine.

Then the time of a whole tuned study, whose trials stack. None of this has yet run on a GPU.
Run it on an idle machine, as `python -m benchmarks.gpu`.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from loky import cpu_count
from threadpoolctl import threadpool_limits

from benchmarks.command import CHECKOUT, seconds
from benchmarks.peers import plain_pytorch
from benchmarks.timing import Loop, interleaved_rates
from lenet_bench.data.splits import Examples
from lenet_bench.engines.choice import make_engine
from lenet_bench.engines.protocol import Member
from lenet_bench.engines.torch.devices import check_device
from lenet_bench.errors import InputError
from lenet_bench.networks.build import build_network
from lenet_bench.networks.weights import initial_weights
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.results.provenance import processor

# Each with its target on an H100, for 64 runs, as a multiple of plain PyTorch.
WORK = {
    "LeNet-5, per-sample, SDLM": (make_recipe("lenet5"), 200),
    "`lenet5-modern`, batch 128": (make_recipe("lenet5-modern"), 15),
}
MNIST_EPOCH = 60_000


def ours(engine: str, device: str, recipe: Recipe, data: Examples, runs: int) -> Loop:
    """One epoch, with as large a share of curvature estimation as an epoch of MNIST has."""
    network = build_network(recipe)
    members = [Member(recipe, seed, initial_weights(network, recipe, seed)) for seed in range(runs)]
    trainer = make_engine(engine, device, network, members, data)
    order = np.stack([np.random.default_rng(seed).permutation(len(data)) for seed in range(runs)])
    probes = order[:, : max(1, recipe.curvature_samples * len(data) // MNIST_EPOCH)]
    rates = np.full((runs, len(data) // recipe.batch_size), recipe.lr)
    epochs = count()

    def loop() -> float:
        if recipe.optimizer == "sdlm":
            trainer.estimate_curvature(probes)
        trainer.train_epoch(next(epochs), order, rates, np.ones(runs, bool))
        return order.size

    return loop


def on_all_cores(recipe: Recipe, data: Examples, threads: ThreadPoolExecutor) -> Loop:
    """A native run on each core. The kernels release the GIL."""
    loops = [ours("native", "cpu", recipe, data, 1) for _ in range(cpu_count())]
    return lambda: sum(threads.map(lambda loop: loop(), loops))


def tuned_study(device: str, seeds: int) -> tuple[float, int]:
    """The seconds that the demo's command takes, and the most runs that trained as one stack."""
    command = ["-m", "lenet_bench", "run", "pooling", "--no-tracking", "--seeds", str(seeds)]
    with TemporaryDirectory() as folder:
        clock, _ = seconds(CHECKOUT, Path(folder), [*command, "--device", device])
        records = [json.loads(x.read_bytes()) for x in Path(folder).glob("runs/*/record.json")]
    return clock, max(record["provenance"]["stack"] for record in records)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--runs", type=int, default=64)
    parser.add_argument("--images", type=int, default=3840, help="of an epoch; they are random")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="of each repeat")
    parser.add_argument("--seeds", type=int, default=20, help="of the study; 0 leaves it out")
    parser.add_argument("--profile", action="store_true", help="also list the costliest kernels")
    options = parser.parse_args(arguments)
    try:
        device = check_device(options.device)[0]
    except InputError as error:
        parser.error(str(error))

    hardware = torch.cuda.get_device_name(device) if device.startswith("cuda") else processor()
    print(
        f"{hardware} ({device}); {cpu_count()} cores of {processor()}; PyTorch "
        f"{torch.__version__}. Samples a second, medians of {options.repeats} repeats.\n\n"
        f"| Work | {options.runs} runs stacked | Plain PyTorch | Ratio | H100 target "
        "| Native, all cores | Ratio |\n|---|---|---|---|---|---|---|"
    )
    profiles = []
    for name, (recipe, target) in WORK.items():
        network, rng = build_network(recipe), np.random.default_rng(0)
        size = max(1, options.images // recipe.batch_size) * recipe.batch_size
        images = rng.integers(0, 256, (size, *network.input), np.uint8)
        data = Examples(images, rng.integers(0, network.classes, size))
        with ThreadPoolExecutor(cpu_count()) as threads, threadpool_limits(1):
            loops = {
                "stack": ours("torch", device, recipe, data, options.runs),
                "plain": plain_pytorch(network, recipe, data.images, data.labels, device),
                "native": on_all_cores(recipe, data, threads),
            }
            rates = interleaved_rates(loops, options.repeats, options.seconds)
        stack, plain, native = rates.values()
        print(
            f"| {name} | {stack:,.0f} | {plain:,.0f} | {stack / plain:.1f}× | {target}× "
            f"| {native:,.0f} | {stack / native:.2f}× |"
        )
        if options.profile:
            with torch.profiler.profile() as profile:
                loops["stack"]()
            order = "self_cpu_time_total" if device == "cpu" else "self_device_time_total"
            profiles.append(f"\n{name}\n{profile.key_averages().table(order, row_limit=20)}")
    if options.seeds:
        (stacked, largest), (alone, _) = (tuned_study(x, options.seeds) for x in (device, "cpu"))
        print(
            "\n| Tuned study | Stacked | Largest stack | Native, all cores | Ratio |\n"
            f"|---|---|---|---|---|\n| `pooling`, {options.seeds} seeds | {stacked:.0f} s "
            f"| {largest} | {alone:.0f} s | {alone / stacked:.2f}× |"
        )
    print(*profiles, sep="\n", end="")


if __name__ == "__main__":
    main()
