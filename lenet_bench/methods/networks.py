"""Methods built on a trained network: other heads on its hidden states, and boosting."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.dataset import take
from lenet_bench.data.distortions import distort
from lenet_bench.data.splits import Examples, Splits
from lenet_bench.engines.choice import make_engine
from lenet_bench.engines.protocol import Engine, Member
from lenet_bench.methods.classifier import Classifier, Images, Matrix, ParentResult, blockwise
from lenet_bench.networks.build import build_network
from lenet_bench.networks.layers import Network
from lenet_bench.randomness import Stream, noise_key
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.training.loop import train


@dataclass(frozen=True, eq=False)
class Trained:
    """A network with its weights, as a function from images to its last layer's states."""

    network: Network
    member: Member
    data: Splits

    def __call__(self, images: Images) -> Matrix:
        unlabelled = Examples(images, np.zeros(len(images), np.int64))
        return self._engine.evaluate(unlabelled).scores[0]

    @cached_property
    def _engine(self) -> Engine:
        return make_engine("native", "cpu", self.network, [self.member], self.data.train)


def trained(run: ParentResult, data: Splits) -> Trained:
    recipe = Recipe(**run.settings)
    network = build_network(recipe, data.train.images.shape[1:], len(data.classes))
    return Trained(network, Member(recipe, run.seed, run.weights), data)


def with_head(net: Trained, method: Callable[..., Classifier], **constants: Any) -> Classifier:
    """The network with its output layer swapped for `method` on the last hidden states."""
    kept = {name: w for name, w in net.member.weights.items() if not name.startswith("output.")}
    body = Trained(Network(net.network.layers[:-1]), replace(net.member, weights=kept), net.data)
    head = method(net.data, features=body, **constants)
    return Classifier(
        head.scores,
        head.multiply_adds + body.network.connections,
        head.memory + body.network.parameters,
    )


def boosted(first: Trained, *, stream_passes: int, overruled: float) -> Classifier:
    """Three networks whose outputs are added, as Drucker, Schapire and Simard boost them.

    Net 2 learns from patterns of which net 1 gets half wrong, and net 3 from patterns on which
    those two disagree. They are skipped where net 1's lead is above the `overruled` quantile of
    its leads on the distorted training patterns where they change its answer.
    """
    recipe, seed, data = first.member.recipe, first.member.seed, first.data
    size = len(data.train)

    def stream(number: int) -> Iterator[Examples]:
        """Distortions that no earlier net has seen."""
        start = recipe.epochs + number * stream_passes
        return (_distorted(first, epoch) for epoch in range(start, start + stream_passes))

    def learn(number: int, patterns: Examples) -> Trained:
        plain = recipe.with_settings({"augment": "none"})
        own_seed = int(np.random.default_rng([seed, number]).integers(2**31))
        (outcome,) = train([(plain, own_seed)], Splits(patterns, None, None, data.classes))
        return replace(first, member=Member(plain, own_seed, outcome.weights))

    second = learn(2, half_wrong(stream(0), first, size))
    third = learn(3, disputed(stream(1), first, second, size))

    def together(images: Images) -> Matrix:
        return np.mean([net(images) for net in (first, second, third)], axis=0)

    probes = next(stream(2)).images
    alone = first(probes)
    changed = _lead(alone)[alone.argmax(axis=1) != together(probes).argmax(axis=1)]
    threshold = np.quantile(changed, overruled) if len(changed) else 0

    def scores(images: Images) -> Matrix:
        result = first(images)
        doubtful = _lead(result) <= threshold
        if doubtful.any():
            result[doubtful] = together(images[doubtful])
        return result

    nets = 1 + 2 * float(np.mean(_lead(first(data.train.images)) <= threshold))
    return Classifier(scores, nets * first.network.connections, 3 * first.network.parameters)


Net = Callable[[Images], NDArray]


def half_wrong(stream: Iterator[Examples], net: Net, size: int) -> Examples:
    """Up to `size` patterns, of which `net` gets exactly half wrong."""
    right: list[Examples] = []

    def mistakes() -> Iterator[Examples]:
        for part in stream:
            correct = net(part.images).argmax(axis=1) == part.labels
            # As many right ones as wrong, spread over the pass so that any image may be drawn.
            rng = np.random.default_rng(len(right))
            right.append(take(part, rng.permutation(np.flatnonzero(correct))[: (~correct).sum()]))
            yield take(part, np.flatnonzero(~correct)[: correct.sum()])

    wrong = _gather(mistakes(), size // 2)
    return _gather(iter([wrong, *right]), 2 * len(wrong))


def disputed(stream: Iterator[Examples], one: Net, other: Net, size: int) -> Examples:
    """Up to `size` patterns on which two nets disagree."""
    parts = (
        take(part, one(part.images).argmax(axis=1) != other(part.images).argmax(axis=1))
        for part in stream
    )
    return _gather(parts, size)


def _distorted(net: Trained, epoch: int) -> Examples:
    recipe, examples = net.member.recipe, net.data.train
    key = noise_key(net.member.seed, Stream.DISTORTION, epoch)

    def block(chosen: NDArray) -> Images:
        images = distort(examples.images, chosen, recipe.augment, recipe.distortion, key)
        return np.rint(images).astype(np.uint8)

    return Examples(blockwise(block, np.arange(len(examples)), 1024), examples.labels)


def _gather(parts: Iterator[Examples], size: int) -> Examples:
    """The first `size` patterns, reading no more parts than that takes."""
    kept = []
    for part in parts:
        kept.append(part)
        if sum(map(len, kept)) >= size:
            break
    images = np.concatenate([part.images for part in kept])
    return Examples(images[:size], np.concatenate([part.labels for part in kept])[:size])


def _lead(scores: NDArray) -> NDArray:
    ordered = np.sort(scores, axis=1)
    return ordered[:, -1] - ordered[:, -2]
