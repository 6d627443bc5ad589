"""The native engine: runs of a stack train one after the other, each in its own memory."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.distortions import distort
from lenet_bench.data.splits import Examples
from lenet_bench.engines.native.kernels import run_program
from lenet_bench.engines.native.lowering import GROUP, Lowered
from lenet_bench.engines.protocol import Evaluation, Member, Tally
from lenet_bench.networks.layers import Network, Weights
from lenet_bench.randomness import Stream, noise_key

_CHUNK = 256
"""Images made ready for one call of the kernels; between calls, Python can be interrupted."""


class _Learner:
    """One run's memory and optimizer state."""

    def __init__(self, network: Network, member: Member, train: Examples) -> None:
        self.recipe, self.seed = member.recipe, member.seed
        some = train.images[:: len(train) // _CHUNK + 1]
        ink = np.count_nonzero(some) / max(some.size, 1)
        self.lowered = Lowered(network, self.recipe, min(self.recipe.batch_size, len(train)), ink)
        self.parameters = self.lowered.memory.parameters
        self.trained = {name: p for name, p in self.parameters.items() if p.trained}
        self.block = self.lowered.memory.block()
        self.updates = 0
        self.curvature: Weights = {}
        self.write("value", member.weights)
        self.write("steps", {name: np.ones((), np.float32) for name in self.trained})

    def write(self, part: str, arrays: Weights) -> None:
        for name, values in arrays.items():
            p = self.parameters[name]
            self.block[getattr(p, part).offset :][p.index] = np.where(p.mask, values, 0)

    def read(self, part: str, name: str) -> NDArray[np.float32]:
        p = self.parameters[name]
        return np.where(p.mask, self.block[getattr(p, part).offset :][p.index], 0)

    def take_gradients(self) -> Weights:
        gradients = {name: self.read("gradient", name) for name in self.trained}
        for p in self.trained.values():
            self.block[p.gradient.offset :][: p.size] = 0
        return gradients

    def present(
        self,
        task: str,
        data: Examples,
        order: NDArray[np.int64],
        batch: int,
        *,
        epoch: int = 0,
        rates: NDArray[np.float64] | None = None,
    ) -> Evaluation:
        """Run a task over batches. Training distorts images, and drops units, as in `epoch`."""
        recipe, count = self.recipe, len(order)
        self._refuse_misfits(data, order)
        scores = np.empty((count, self.lowered.classes), np.float32)
        losses = np.empty(count, np.float32)
        rates = np.zeros(-(-count // batch)) if rates is None else np.array(rates, np.float64)
        if rates.shape != (-(-count // batch),):
            raise ValueError(f"{count} examples in batches of {batch} got {rates.shape} rates")
        distortion_key = noise_key(self.seed, Stream.DISTORTION, epoch)
        dropout_key = noise_key(self.seed, Stream.DROPOUT, epoch)
        whole = count - count % batch
        bounds = sorted({*range(0, whole, max(_CHUNK // batch, 1) * batch), whole, count})
        for start, stop in pairwise(bounds):
            examples = np.array(order[start:stop], np.int64)
            pixels: NDArray = (
                distort(data.images, examples, recipe.augment, recipe.distortion, distortion_key)
                if self.lowered.distorts(task)
                else data.images[examples].astype(np.uint8, "C", "safe", copy=False)
            )
            chunk_rates = rates[start // batch : -(-stop // batch)]
            run_program(
                *self.lowered.program(task, min(batch, stop - start)),
                self.block,
                pixels.reshape(len(pixels), -1).view(np.uint8),
                data.labels[examples].astype(np.int64),
                examples,
                chunk_rates,
                self.updates,
                dropout_key,
                scores[start:stop],
                losses[start:stop],
            )
            if task in ("train", "update"):
                self.updates += len(chunk_rates)
        return Evaluation(scores, losses)

    def _refuse_misfits(self, data: Examples, order: NDArray[np.int64]) -> None:
        """The kernels check no index."""
        shape, classes = self.lowered.image.layout.index.shape, self.lowered.classes
        if data.images.shape[1:] != shape:
            raise ValueError(f"the network takes images of {shape}, not {data.images.shape[1:]}")
        for name, values, limit in ("example", order, len(data)), ("label", data.labels, classes):
            if values.ndim != 1 or (values < 0).any() or (values >= limit).any():
                raise ValueError(f"each {name} must be one number from 0 to {limit - 1}")


class NativeEngine:
    """See `engines.protocol.Engine`."""

    def __init__(self, network: Network, members: Sequence[Member], train: Examples) -> None:
        self._train = train
        self._learners = [_Learner(network, member, train) for member in members]

    def estimate_curvature(self, examples: NDArray[np.int64]) -> None:
        for learner, drawn in zip(self._learners, examples, strict=True):
            learner.present("curvature", self._train, drawn, GROUP)
            count = np.float32(len(drawn))
            h = {name: sums / count for name, sums in learner.take_gradients().items()}
            learner.curvature = h
            mu = np.float32(learner.recipe.mu)
            learner.write("steps", {name: np.reciprocal(mu + h[name]) for name in h})

    def train_epoch(
        self, epoch: int, order: NDArray[np.int64], rates: NDArray[np.float64], alive: NDArray
    ) -> Tally:
        tally = Tally(np.zeros(len(alive)), np.zeros(len(alive), np.int64))
        for run in np.flatnonzero(alive):
            learner = self._learners[run]
            batch = learner.recipe.batch_size
            scores, losses = learner.present(
                "train", self._train, order[run], batch, epoch=epoch, rates=rates[run]
            )
            right = scores.argmax(axis=1) == self._train.labels[order[run]]
            tally.loss[run] = losses.mean(dtype=np.float64)
            tally.mistakes[run] = np.sum(~(right & np.isfinite(scores).all(axis=1)))
        return tally

    def evaluate(self, examples: Examples, chosen: NDArray[np.int64] | None = None) -> Evaluation:
        orders = [np.arange(len(examples))] * len(self._learners) if chosen is None else chosen
        results = [
            learner.present("evaluate", examples, order, GROUP)
            for learner, order in zip(self._learners, orders, strict=True)
        ]
        return Evaluation(*map(np.stack, zip(*results, strict=True)))

    def gradients(self, run: int, examples: NDArray[np.int64]) -> Weights:
        learner, before = self._learners[run], self.weights(run)
        learner.present("gradient", self._train, examples, len(examples))
        learner.write("value", before)  # the running statistics have moved
        return learner.take_gradients()

    def apply_gradients(self, run: int, gradients: Weights, rate: float) -> None:
        learner = self._learners[run]
        learner.write("gradient", gradients)
        learner.present("update", self._train, np.arange(1), 1, rates=np.array([rate]))

    def curvature(self, run: int) -> Weights:
        return dict(self._learners[run].curvature)

    def weights(self, run: int) -> Weights:
        learner = self._learners[run]
        return {name: learner.read("value", name) for name in learner.parameters}
