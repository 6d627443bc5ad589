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
from lenet_bench.engines.torch.devices import stackable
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
SNAPSHOT_BYTES = 20e6
"""The most that one candidate's snapshots take. `lenet5-modern` needs 0.25 MB an epoch."""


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
    kind: str = "network",
    candidates: Sequence[Outcome | None] = (),
    should_prune: Callable[[int, Curve], bool] | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> list[Outcome]:
    """Train a stack of (recipe, seed) that have one `stack_key`.

    A run of the `kind` `trial` is judged on its held-out images alone. So is a `candidate`, which
    keeps snapshots of its weights if it `can_be_tested_later`, and is otherwise tested at once.
    A run that has an outcome in `candidates` is not trained again, but tested from those snapshots.

    At each point of a curve but the last, `should_prune(run's place in the stack, its curve)` may
    stop a run. `on_progress` is told what share of the training is done.
    """
    splits = [seed_split(data.train, recipe, seed) for recipe, seed in runs]
    trained_before = {place: outcome for place, outcome in enumerate(candidates) if outcome}
    outcomes = {place: x for place, x in trained_before.items() if not x.snapshots}
    # Seeds that hold out whole groups may keep different numbers of images. A stack's cannot.
    stacks = defaultdict(list)
    for place, (trained, _) in enumerate(splits):
        if place not in outcomes:
            stacks[len(trained), place in trained_before].append(place)

    def train_together(places: list[int]) -> list[Outcome]:
        def prune(run: int, curve: Curve) -> bool:
            return bool(should_prune and should_prune(places[run], curve))

        def advance(share: float) -> None:
            if on_progress:
                on_progress((len(outcomes) + share * len(places)) / len(runs))

        trained, held = map(np.stack, zip(*(splits[place] for place in places), strict=True))
        stack = [runs[place] for place in places]
        network = build_network(stack[0][0], data.train.images.shape[1:], len(data.classes))

        def engine_with(weights: Sequence[Weights]) -> Engine:
            members = [Member(*run, own) for run, own in zip(stack, weights, strict=True)]
            return make_engine(engine, device, network, members, data.train)

        if places[0] in trained_before:
            return _test_stack([trained_before[p] for p in places], data, trained, engine_with)
        return _train_stack(stack, network, kind, data, trained, held, engine_with, prune, advance)

    for places in stacks.values():
        outcomes |= dict(zip(places, train_together(places), strict=True))
    return [outcomes[place] for place in range(len(runs))]


def can_be_tested_later(recipe: Recipe, weights: Weights, points: float) -> bool:
    """Whether its snapshots are small enough, and no plugin may keep a state that they lack."""
    size = sum(values.nbytes for values in weights.values())
    return points * size <= SNAPSHOT_BYTES and stackable(recipe)


def _train_stack(
    runs: Sequence[tuple[Recipe, int]],
    network: Network,
    kind: str,
    data: Splits,
    trained: NDArray[np.int64],
    held: NDArray[np.int64],
    engine_with: Callable[[Sequence[Weights]], Engine],
    should_prune: Callable[[int, Curve], bool],
    on_progress: Callable[[float], None],
) -> list[Outcome]:
    """`trained` and `held` are (runs, count) indices of `data.train`."""
    recipe = runs[0][0]
    members = [Member(r, seed, initial_weights(network, r, seed)) for r, seed in runs]
    trainer = engine_with([member.weights for member in members])
    labels = data.train.labels[trained]
    count = trained.shape[1]
    samples = recipe.presentations or recipe.epochs * count
    epochs, updates = ceil(samples / count), ceil(count / recipe.batch_size)
    total = samples // count * updates + ceil(samples % count / recipe.batch_size)
    every = ceil(epochs / MOST_POINTS) if recipe.presentations else 1
    later = kind == "candidate" and can_be_tested_later(recipe, members[0].weights, epochs / every)
    tests_now = kind != "trial" and not later
    data = data if tests_now else replace(data, test=None)
    snapshots: list[list[Weights]] = [[] for _ in runs]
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
            if later:
                snapshots[run].append(trainer.weights(run))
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
        trainer = engine_with(
            [best[run].weights if run in best else trainer.weights(run) for run in range(len(runs))]
        )
        passes = _held_out_passes(trainer, recipe, data, held)
    clean = dict(passes)
    if tests_now:
        clean["train"] = _clean_pass(trainer, data.train, trained if held.size else None)
    evaluation_seconds = (perf_counter() - began) / len(runs) - train_seconds
    parameters, connections = network_counts(network, recipe)
    provenance = {"examples": _sizes(clean)}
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
        status = "diverged" if _has_diverged(clean, run) else statuses[run]
        results = metrics, curve, _arrays(passes, run), trainer.weights(run), provenance
        outcomes.append(Outcome(status, *results, snapshots=snapshots[run]))
    return outcomes


def _test_stack(
    candidates: Sequence[Outcome],
    data: Splits,
    trained: NDArray[np.int64],
    engine_with: Callable[[Sequence[Weights]], Engine],
) -> list[Outcome]:
    """The outcomes that these candidates would have had if they were tested as they trained."""
    assert data.test
    began, points = perf_counter(), []
    for point in range(max(len(x.snapshots) for x in candidates)):
        trainer = engine_with([x.snapshots[min(point, len(x.snapshots) - 1)] for x in candidates])
        passes = {"test": _clean_pass(trainer, data.test)}
        points.append([_measures(passes, run) for run in range(len(candidates))])
    if any("kept_epoch" in x.metrics for x in candidates):
        trainer = engine_with([x.weights for x in candidates])
        passes = {"test": _clean_pass(trainer, data.test)}
    clean = {**passes, "train": _clean_pass(trainer, data.train, trained)}
    seconds = (perf_counter() - began) / len(candidates)
    return [
        Outcome(
            "diverged" if _has_diverged(clean, run) else x.status,
            x.metrics
            | _measures(clean, run)
            | {"evaluation_seconds": x.metrics["evaluation_seconds"] + seconds},
            [point | tested[run] for point, tested in zip(x.curves, points, strict=False)],
            x.arrays | _arrays(passes, run),
            x.weights,
            x.provenance | {"examples": x.provenance["examples"] | _sizes(clean)},
        )
        for run, x in enumerate(candidates)
    ]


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
    passes = {"validation": _clean_pass(trainer, data.validation)} if data.validation else {}
    if held.size:
        passes[recipe.tuned_on] = _clean_pass(trainer, data.train, held)
    if data.test:
        passes["test"] = _clean_pass(trainer, data.test)
    return passes


def _clean_pass(
    trainer: Engine, part: Examples, chosen: NDArray[np.int64] | None = None
) -> tuple[NDArray[np.int64], Evaluation]:
    result = trainer.evaluate(part, chosen)
    labels = part.labels if chosen is None else part.labels[chosen]
    return np.broadcast_to(labels, result.losses.shape), result


def _sizes(passes: Passes) -> dict[str, int]:
    return {name: labels.shape[1] for name, (labels, _) in passes.items()}


def _has_diverged(passes: Passes, run: int) -> bool:
    """By the loss on its training images, or else if no held-out image has a finite one."""
    if "train" in passes:
        return not np.isfinite(passes["train"][1].losses[run]).all()
    return not any(np.isfinite(result.losses[run]).any() for _, result in passes.values())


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
