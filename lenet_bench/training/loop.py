"""The epoch loop that every network goes through, whichever engine does the arithmetic."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import ceil, inf, isfinite
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.prepare import seed_split
from lenet_bench.data.splits import Examples, Splits
from lenet_bench.engines.choice import make_engine, network_counts
from lenet_bench.engines.protocol import Engine, Evaluation, Member
from lenet_bench.networks.build import build_network
from lenet_bench.networks.layers import Convolution, Dense, Network, Weights
from lenet_bench.networks.weights import initial_weights
from lenet_bench.randomness import Stream, generator
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.training.outcome import Outcome, Status, error_percent, predictions
from lenet_bench.training.schedules import epoch_rates

Curve = list[dict[str, float]]
Passes = dict[str, tuple[NDArray[np.int64], Evaluation]]
"""For each part of the data, the labels of each run's examples and what the run made of them."""

MOST_POINTS = 20
"""In the curve of a run under `presentations`, whose few images may make thousands of epochs."""


class _Kept(NamedTuple):
    """A run's best epoch so far."""

    score: tuple[float, float]
    epoch: int
    weights: Weights


def train(
    runs: Sequence[tuple[Recipe, int]],
    data: Splits,
    *,
    engine: str = "native",
    device: str = "cpu",
    should_prune: Callable[[int, Curve], bool] | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> list[Outcome]:
    """Train a stack of (recipe, seed) that have one `stack_key`.

    At each point of a curve but the last, `should_prune(run's place in the stack, its curve)` may
    stop a run. `on_progress` is told what share of the training is done.
    """
    splits = [seed_split(data.train, recipe, seed) for recipe, seed in runs]
    # Seeds that hold out whole groups may keep different numbers of images. A stack's cannot.
    stacks = defaultdict(list)
    for place, (trained, _) in enumerate(splits):
        stacks[len(trained)].append(place)
    outcomes: dict[int, Outcome] = {}

    def train_together(places: list[int]) -> list[Outcome]:
        def prune(run: int, curve: Curve) -> bool:
            return bool(should_prune and should_prune(places[run], curve))

        def advance(share: float) -> None:
            if on_progress:
                on_progress((len(outcomes) + share * len(places)) / len(runs))

        trained, held = map(np.stack, zip(*(splits[place] for place in places), strict=True))
        stack = [runs[place] for place in places]
        return _train_stack(stack, data, trained, held, engine, device, prune, advance)

    for places in stacks.values():
        outcomes |= dict(zip(places, train_together(places), strict=True))
    return [outcomes[place] for place in range(len(runs))]


def _train_stack(
    runs: Sequence[tuple[Recipe, int]],
    data: Splits,
    trained: NDArray[np.int64],
    held: NDArray[np.int64],
    engine: str,
    device: str,
    should_prune: Callable[[int, Curve], bool],
    on_progress: Callable[[float], None],
) -> list[Outcome]:
    """`trained` and `held` are (runs, count) indices of `data.train`."""
    recipe = runs[0][0]
    network = build_network(recipe, data.train.images.shape[1:], len(data.classes))
    members = [Member(r, seed, initial_weights(network, r, seed)) for r, seed in runs]
    trainer = make_engine(engine, device, network, members, data.train)
    labels = data.train.labels[trained]
    count = trained.shape[1]
    samples = recipe.presentations or recipe.epochs * count
    epochs, updates = ceil(samples / count), ceil(count / recipe.batch_size)
    total = samples // count * updates + ceil(samples % count / recipe.batch_size)
    every = ceil(epochs / MOST_POINTS) if recipe.presentations else 1
    statuses: list[Status] = ["finished"] * len(runs)
    curves: list[Curve] = [[] for _ in runs]
    alive = np.ones(len(runs), bool)
    keeps_best = {"last": False, "best": True}[recipe.keep_epoch]
    best: dict[int, _Kept] = {}
    train_seconds = 0.0
    began = perf_counter()

    for epoch in range(epochs):
        start, last = perf_counter(), epoch + 1 == epochs
        if recipe.optimizer == "sdlm":
            drawn = np.stack([_curvature_examples(m, epoch, count) for m in members])
            trainer.estimate_curvature(np.take_along_axis(trained, drawn, 1))
        orders = [epoch_order(m, epoch, own) for m, own in zip(members, labels, strict=True)]
        order = np.stack(orders)[:, : samples - epoch * count]
        rates = np.stack([epoch_rates(m.recipe, epoch, updates, total) for m in members])
        tally = trainer.train_epoch(epoch, np.take_along_axis(trained, order, 1), rates, alive)
        train_seconds += (perf_counter() - start) / len(runs)
        if (epoch + 1) % every and not last:
            continue

        passes = _held_out_passes(trainer, recipe, data, held)
        for run in map(int, np.flatnonzero(alive)):
            point = {
                "epoch": epoch + 1,
                "samples": min((epoch + 1) * count, samples),
                "train_seconds": train_seconds,
                "lr": float(rates[run, 0]),
                "running_loss": float(tally.loss[run]),
                "running_error": 100 * int(tally.mistakes[run]) / order.shape[1],
                **_measures(passes, run),
            }
            if recipe.optimizer == "sdlm":
                point |= _step_range(trainer, network, run, point["lr"], members[run].recipe.mu)
            curves[run].append(point)
            if keeps_best:
                score = point[f"{recipe.tuned_on}_error"], point[f"{recipe.tuned_on}_loss"]
                if isfinite(score[1]) and score < (best[run].score if run in best else (inf, inf)):
                    best[run] = _Kept(score, epoch + 1, trainer.weights(run))
            if not isfinite(point["running_loss"]):
                statuses[run] = "diverged"
            elif not last and should_prune(run, curves[run]):
                statuses[run] = "pruned"
            alive[run] = statuses[run] == "finished"
        on_progress((epoch + 1) / epochs)
        if not alive.any():
            break

    if best:
        last_weights = {run: trainer.weights(run) for run in range(len(runs)) if run not in best}
        weights_of = last_weights | {run: kept.weights for run, kept in best.items()}
        members = [replace(m, weights=weights_of[run]) for run, m in enumerate(members)]
        trainer = make_engine(engine, device, network, members, data.train)
        passes = _held_out_passes(trainer, recipe, data, held)
    clean = {**passes, "train": _clean_pass(trainer, data.train, trained if held.size else None)}
    evaluation_seconds = (perf_counter() - began) / len(runs) - train_seconds
    parameters, connections = network_counts(network, recipe)
    provenance = {"examples": {name: labels.shape[1] for name, (labels, _) in clean.items()}}
    outcomes = []
    for run, curve in enumerate(curves):
        metrics = {
            **_measures(clean, run),
            "parameters": parameters,
            "connections": connections,
            "updates": min(curve[-1]["epoch"] * updates, total),
            "samples": curve[-1]["samples"],
            "train_seconds": curve[-1]["train_seconds"],
            "evaluation_seconds": evaluation_seconds,
        }
        if run in best:  # whatever came after it
            metrics["kept_epoch"] = best[run].epoch
            statuses[run] = "pruned" if statuses[run] == "pruned" else "finished"
        status = statuses[run] if isfinite(metrics["train_loss"]) else "diverged"
        arrays, weights = _arrays(passes, run), trainer.weights(run)
        outcomes.append(Outcome(status, metrics, curve, arrays, weights, provenance))
    return outcomes


def epoch_order(member: Member, epoch: int, labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """The order in which one epoch presents the training examples that have these labels."""
    order, count = member.recipe.order, len(labels)
    if order == "stored":
        return np.arange(count)
    draw = {"shuffled": epoch, "shuffled-once": 0, "balanced": epoch}[order]
    rng = generator(member.seed, Stream.ORDER, draw)
    if order != "balanced":
        return rng.permutation(count)
    # The classes take turns, and each goes through all its examples before it repeats one.
    classes = rng.permutation(np.unique(labels))
    presented = np.empty(count, np.int64)
    for turn, label in enumerate(classes):
        places = presented[turn :: len(classes)]
        places[:] = np.resize(rng.permutation(np.flatnonzero(labels == label)), len(places))
    return rng.permutation(presented)


def _curvature_examples(member: Member, epoch: int, count: int) -> NDArray[np.int64]:
    """The examples on which SDLM estimates curvature before one epoch."""
    size = min(member.recipe.curvature_samples, count)
    return generator(member.seed, Stream.CURVATURE, epoch).choice(count, size, replace=False)


def _held_out_passes(
    trainer: Engine, recipe: Recipe, data: Splits, held: NDArray[np.int64]
) -> Passes:
    parts = {"validation": data.validation, "test": data.test}
    passes = {name: _clean_pass(trainer, part) for name, part in parts.items() if part}
    if held.size:
        passes[recipe.tuned_on] = _clean_pass(trainer, data.train, held)
    return passes


def _clean_pass(
    trainer: Engine, part: Examples, chosen: NDArray[np.int64] | None = None
) -> tuple[NDArray[np.int64], Evaluation]:
    result = trainer.evaluate(part, chosen)
    labels = part.labels if chosen is None else part.labels[chosen]
    return np.broadcast_to(labels, result.losses.shape), result


def _measures(passes: Passes, run: int) -> dict[str, float]:
    measures = {}
    for name, (labels, result) in passes.items():
        measures[f"{name}_error"] = error_percent(result.scores[run], labels[run])
        with np.errstate(invalid="ignore"):
            measures[f"{name}_loss"] = float(result.losses[run].mean(dtype=np.float64))
    return measures


def _arrays(passes: Passes, run: int) -> dict[str, NDArray]:
    arrays: dict[str, NDArray] = {}
    for name, (labels, result) in passes.items():
        arrays[f"{name}_labels"] = labels[run].astype(np.int16)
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
