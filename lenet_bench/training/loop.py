"""The epoch loop that every network goes through, whichever engine does the arithmetic."""

from collections.abc import Callable, Sequence
from math import ceil, isfinite
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.splits import Examples, Splits
from lenet_bench.engines.choice import make_engine, network_counts
from lenet_bench.engines.protocol import Engine, Evaluation, Member
from lenet_bench.networks.build import build_network
from lenet_bench.networks.layers import Convolution, Dense, Network
from lenet_bench.networks.weights import initial_weights
from lenet_bench.randomness import Stream, generator
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.training.outcome import Outcome, Status, error_percent, predictions
from lenet_bench.training.schedules import epoch_rates

Curve = list[dict[str, float]]


def train(
    runs: Sequence[tuple[Recipe, int]],
    data: Splits,
    *,
    engine: str = "native",
    device: str = "cpu",
    should_prune: Callable[[int, Curve], bool] | None = None,
    on_epoch: Callable[[int], None] | None = None,
) -> list[Outcome]:
    """Train a stack of (recipe, seed) that have one `stack_key`.

    After each epoch but the last, `should_prune(run's place in the stack, its curve)` may stop a
    run. `on_epoch` is told how many epochs are done.
    """
    recipe = runs[0][0]
    network = build_network(recipe, data.train.images.shape[1:], len(data.classes))
    members = [Member(r, seed, initial_weights(network, r, seed)) for r, seed in runs]
    trainer = make_engine(engine, device, network, members, data.train)
    count = len(data.train)
    updates = ceil(count / recipe.batch_size)
    held_out = {"validation": data.validation, "test": data.test}
    statuses: list[Status] = ["finished"] * len(runs)
    curves: list[Curve] = [[] for _ in runs]
    alive = np.ones(len(runs), bool)
    train_seconds = 0.0
    began = perf_counter()

    for epoch in range(recipe.epochs):
        start = perf_counter()
        if recipe.optimizer == "sdlm":
            drawn = [_curvature_examples(m, epoch, count) for m in members]
            trainer.estimate_curvature(np.stack(drawn))
        order = np.stack([epoch_order(m, epoch, count) for m in members])
        rates = np.stack([epoch_rates(m.recipe, epoch, updates) for m in members])
        tally = trainer.train_epoch(epoch, order, rates, alive)
        train_seconds += (perf_counter() - start) / len(runs)

        passes = {name: (part, trainer.evaluate(part)) for name, part in held_out.items() if part}
        for run in map(int, np.flatnonzero(alive)):
            point = {
                "epoch": epoch + 1,
                "samples": (epoch + 1) * count,
                "train_seconds": train_seconds,
                "lr": float(rates[run, 0]),
                "running_loss": float(tally.loss[run]),
                "running_error": 100 * int(tally.mistakes[run]) / count,
                **_measures(passes, run),
            }
            if recipe.optimizer == "sdlm":
                point |= _step_range(trainer, network, run, point["lr"], members[run].recipe.mu)
            curves[run].append(point)
            if not isfinite(point["running_loss"]):
                statuses[run] = "diverged"
            elif should_prune and epoch + 1 < recipe.epochs and should_prune(run, curves[run]):
                statuses[run] = "pruned"
            alive[run] = statuses[run] == "finished"
        if on_epoch:
            on_epoch(epoch + 1)
        if not alive.any():
            break

    clean = {**passes, "train": (data.train, trainer.evaluate(data.train))}
    evaluation_seconds = (perf_counter() - began) / len(runs) - train_seconds
    parameters, connections = network_counts(network, recipe)
    outcomes = []
    for run, curve in enumerate(curves):
        metrics = {
            **_measures(clean, run),
            "parameters": parameters,
            "connections": connections,
            "updates": len(curve) * updates,
            "samples": curve[-1]["samples"],
            "train_seconds": curve[-1]["train_seconds"],
            "evaluation_seconds": evaluation_seconds,
        }
        status = statuses[run] if isfinite(metrics["train_loss"]) else "diverged"
        outcomes.append(Outcome(status, metrics, curve, _arrays(passes, run), trainer.weights(run)))
    return outcomes


def epoch_order(member: Member, epoch: int, count: int) -> NDArray[np.int64]:
    """The order in which one epoch presents the training examples."""
    if member.recipe.order == "stored":
        return np.arange(count)
    draw = {"shuffled": epoch, "shuffled-once": 0}[member.recipe.order]
    return generator(member.seed, Stream.ORDER, draw).permutation(count)


def _curvature_examples(member: Member, epoch: int, count: int) -> NDArray[np.int64]:
    """The examples on which SDLM estimates curvature before one epoch."""
    size = min(member.recipe.curvature_samples, count)
    return generator(member.seed, Stream.CURVATURE, epoch).choice(count, size, replace=False)


def _measures(passes: dict[str, tuple[Examples, Evaluation]], run: int) -> dict[str, float]:
    measures = {}
    for name, (part, result) in passes.items():
        measures[f"{name}_error"] = error_percent(result.scores[run], part.labels)
        with np.errstate(invalid="ignore"):
            measures[f"{name}_loss"] = float(result.losses[run].mean(dtype=np.float64))
    return measures


def _arrays(passes: dict[str, tuple[Examples, Evaluation]], run: int) -> dict[str, NDArray]:
    arrays: dict[str, NDArray] = {}
    for name, (part, result) in passes.items():
        arrays[f"{name}_labels"] = part.labels.astype(np.int16)
        arrays[f"{name}_predictions"] = predictions(result.scores[run]).astype(np.int16)
        arrays[f"{name}_scores"] = result.scores[run]
        arrays[f"{name}_losses"] = result.losses[run]
    return arrays


def _step_range(
    trainer: Engine, network: Network, run: int, rate: float, mu: float
) -> dict[str, float]:
    """The extremes of equation 21's step sizes, over the weights that exist."""
    curvature = trainer.curvature(run)
    for layer in network.layers:
        if isinstance(layer, Convolution | Dense):
            curvature[f"{layer.name}.weight"] = curvature[f"{layer.name}.weight"][layer.mask]
    h = np.concatenate([values.ravel() for values in curvature.values()])
    return {
        "smallest_step": rate / (mu + float(h.max())),
        "largest_step": rate / (mu + float(h.min())),
    }
