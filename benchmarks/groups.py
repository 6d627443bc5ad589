"""What finding groups costs, and how well it does: `python -m benchmarks.groups`.

Each data set is treated as a user's own. The first table times the search against one default run
on the same images, on one core. The second counts the ordinary images that are grouped, and the
spoilt copies that are put with their originals.
"""

from collections.abc import Callable
from io import BytesIO
from time import process_time

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.groups import find_groups
from lenet_bench.data.own.arrays import from_arrays
from lenet_bench.data.prepare import prepare
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.data.splits import Examples
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.training.loop import train

COPIES = 1000


def _noisy(images: NDArray, deviation: float) -> NDArray:
    noise = np.random.default_rng(0).normal(0, deviation, images.shape)
    return np.rint(images + noise).clip(0, 255).astype(np.uint8)


def _recompressed(images: NDArray, quality: int) -> NDArray:
    def again(plane: NDArray) -> NDArray:
        Image.fromarray(plane).save(file := BytesIO(), "JPEG", quality=quality)
        return np.asarray(Image.open(file))

    return np.array([again(image[0]) for image in images])[:, None]


SPOILERS: dict[str, Callable[[NDArray], NDArray]] = {
    "Noise of 5": lambda images: _noisy(images, 5),
    "Noise of 10": lambda images: _noisy(images, 10),
    "Noise of 20": lambda images: _noisy(images, 20),
    "JPEG 75": lambda images: _recompressed(images, 75),
    "JPEG 30": lambda images: _recompressed(images, 30),
}


def _examples(name: str, count: int) -> Examples:
    if name == "digits":
        digits = load_digits()
        return Examples(np.rint(digits.images[:, None] * 255 / 16).astype(np.uint8), digits.target)
    part = load_dataset(name, DataOptions()).train
    return Examples(part.images[:count], part.labels[:count])


def _groups(examples: Examples) -> NDArray:
    groups = find_groups("sample", examples, "auto")[0]
    return np.arange(len(examples)) if groups is None else groups


def _run(dataset: Dataset, **settings: int) -> None:
    recipe = make_recipe("lenet5-modern", **settings)
    train([(recipe, 0)], prepare(dataset, recipe))


def _seconds(work: Callable[..., object], argument: object) -> float:
    start = process_time()
    work(argument)
    return process_time() - start


def _time_row(count: int) -> str:
    examples = _examples("mnist", count)
    dataset = from_arrays("sample", {"images": examples.images, "labels": examples.labels})
    _run(dataset, epochs=1, train_size=128)  # loads the compiled kernels
    search, run = _seconds(_groups, examples), _seconds(_run, dataset)
    return f"| {count:,} | {search:.2f} s | {run:.1f} s | {search / run:.0%} |"


def _accuracy_row(name: str, count: int) -> str:
    examples = _examples(name, count)
    groups = _groups(examples)
    cells = [f"{len(examples):,}", f"{np.mean(np.bincount(groups)[groups] > 1):.2%}"]
    labels = np.concatenate([examples.labels, examples.labels[:COPIES]])
    for spoilt in SPOILERS.values():
        images = np.concatenate([examples.images, spoilt(examples.images[:COPIES])])
        groups = _groups(Examples(images, labels))
        cells.append(f"{np.mean(groups[:COPIES] == groups[-COPIES:]):.1%}")
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    print("| Images | Finding groups | One run | Share |\n|--:|--:|--:|--:|")
    for count in (6_000, 60_000):
        print(_time_row(count), flush=True)
    print(f"\n| Data | Images | Grouped | {' | '.join(SPOILERS)} |")
    print("|---|" + "--:|" * (2 + len(SPOILERS)))
    larger = [(name, count) for name in ("mnist", "fashion-mnist") for count in (6_000, 60_000)]
    for name, count in (*larger, ("usps", 7_291), ("digits", 1_797)):
        print(_accuracy_row(name, count), flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
