"""Is an imported net's error its module's? `python -m benchmarks.imported [FILE.py:NAME ...]`.

Each module trains on mnist-5k in a plain PyTorch loop, and as a study's `base`. The two sides share
no random draws, so their errors are compared as independent samples, by Welch's interval.
"""

import argparse
import runpy
from collections.abc import Callable
from tempfile import TemporaryDirectory

import numpy as np
import torch
import torch.nn.functional as F
from scipy.stats import ttest_ind
from torch import nn

from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.execution.runner import Runner, RunnerOptions
from lenet_bench.studies.planning import plan_study

EPOCHS, BATCH_SIZE, RATE = 3, 32, 1e-3


def normalised() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 8, 3, 2, 1, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout2d(0.1)),
        *(nn.Conv2d(8, 16, 3), nn.AvgPool2d(3, 2), nn.Tanh(), nn.Flatten()),
        *(nn.Linear(400, 32), nn.ReLU(), nn.BatchNorm1d(32), nn.Linear(32, 10)),
    )


def plain_error(make: Callable[[], nn.Module], seed: int) -> float:
    data = load_dataset("mnist-5k", DataOptions())
    images, labels = torch.tensor(data.train.images) / 255, torch.tensor(data.train.labels)
    torch.manual_seed(seed)
    module = make()
    optimizer = torch.optim.Adam(module.parameters(), RATE)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(labels)).split(BATCH_SIZE):
            optimizer.zero_grad()
            F.cross_entropy(module(images[batch]), labels[batch].long()).backward()
            optimizer.step()
    with torch.no_grad():
        scores = module.eval()(torch.tensor(data.test.images) / 255)
    return 100 * float(np.mean(scores.argmax(1).numpy() != data.test.labels))


def imported_errors(make: Callable[[], nn.Module], seeds: int) -> tuple[list[float], str]:
    study = {"base": make, "set": {"epochs": EPOCHS, "batch_size": BATCH_SIZE, "lr": RATE}}
    (variant,) = plan_study(study, data=DataOptions()).variants
    options = RunnerOptions(workers=1, device="cpu")
    with TemporaryDirectory() as folder, Runner(folder, options) as runner:
        records = [*runner.run([variant.run(seed) for seed in range(seeds)], "imported").values()]
    return [record.metrics["test_error"] for record in records], records[0].provenance["engine"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    nets = ["examples/my_net.py:Net", "benchmarks/imported.py:normalised"]
    nets.append("examples/residual.py:ResNet")
    parser.add_argument("nets", nargs="*", default=nets, help="for 28×28, with no arguments")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("| Module | Engine | Imported (%) | Plain loop (%) | Difference, 95% interval |")
    print("|---|---|--:|--:|--:|")
    for net in options.nets:
        file, name = net.rsplit(":", 1)
        make = runpy.run_path(file)[name]
        ours, engine = imported_errors(make, options.seeds)
        plain = [plain_error(make, seed) for seed in range(options.seeds)]
        low, high = ttest_ind(ours, plain, equal_var=False).confidence_interval()
        means = (
            f"{np.mean(errors):.2f} ± {np.std(errors, ddof=1):.2f}" for errors in (ours, plain)
        )
        difference = f"{(low + high) / 2:+.2f} ({low:+.2f} to {high:+.2f})"
        print("|", " | ".join((f"`{net}`", engine, *means, difference)), "|", flush=True)


if __name__ == "__main__":
    main()
