"""The PyTorch engine: a stack of runs on any device, differentiated by autograd."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from math import ceil
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lenet_bench.data.splits import Examples
from lenet_bench.engines.protocol import Evaluation, Member, Tally
from lenet_bench.engines.torch.curvature import summed_curvature
from lenet_bench.engines.torch.devices import CHUNK, GRAPHS, stackable
from lenet_bench.engines.torch.losses import example_losses
from lenet_bench.engines.torch.optimizers import SDLM, make_optimizer
from lenet_bench.engines.torch.replay import Capture, Replay, capture_cuda_graph
from lenet_bench.engines.torch.stacks import Kept, LayerStack, ModuleStack, Stack
from lenet_bench.engines.torch.user_code import called, plugin_function, seeded
from lenet_bench.networks.layers import Dropout, Network, UserModule, Weights
from lenet_bench.randomness import NOISE_RANGE, Stream, noise, noise_key


def block_steps(batch_size: int) -> int:
    """Steps whose inputs are prepared together, and which make one graph."""
    return max(1, min(16, 256 // batch_size))


class TorchEngine:
    """See `engines.protocol.Engine`. Arrays come back in `dtype`.

    `capture` records a block of steps for replay; on CUDA the default is a CUDA graph.
    """

    def __init__(
        self,
        network: Network,
        members: Sequence[Member],
        train: Examples,
        device: str = "cpu",
        dtype: torch.dtype = torch.float32,
        capture: Capture | None = None,
    ) -> None:
        self.network, self.device, self.dtype = network, torch.device(device), dtype
        self.recipe = members[0].recipe
        self._seeds = [member.seed for member in members]
        self._head = network.layers[-1]
        self._dropouts = {
            layer: self._tensor(layer.elements[:, :1, :1] if layer.whole_maps else layer.elements)
            for layer in network.layers
            if isinstance(layer, Dropout)
        }
        if len(members) > 1 and not stackable(self.recipe):
            raise ValueError("this recipe's plugins train one run at a time")

        self.stack: Stack
        with self._repeatable():
            if isinstance(self._head, UserModule):
                self.stack = ModuleStack(self._head, members[0], self.device, dtype)
            else:
                self.stack = LayerStack(network, members, self.device, dtype)
            self._optimizer = make_optimizer(self.stack, [member.recipe for member in members])
            self._augment = plugin_function(self.recipe, "augment", self.recipe.augment)
            if isinstance(self._augment, nn.Module):
                self._augment.to(self.device, dtype)
        self._updates = np.zeros(len(members), np.int64)
        self._resident: dict[Examples, tuple[Tensor, Tensor]] = {}
        self._images, self._labels = self._on_device(train)
        self._loss = torch.zeros(len(members), dtype=dtype, device=self.device)
        self._mistakes = torch.zeros(len(members), dtype=torch.int64, device=self.device)
        if self.device.type != "mps":  # which has no float64
            self._loss = self._loss.double()

        if not capture and self.device.type == "cuda" and GRAPHS.allowed and not GRAPHS.failed:
            capture = capture_cuda_graph
        self.replay = None
        if capture and stackable(self.recipe):
            self.replay = Replay([*self._state(), self._loss, self._mistakes], capture)

    def estimate_curvature(self, examples: NDArray[np.int64]) -> None:
        stack = self.stack
        assert isinstance(stack, LayerStack) and isinstance(self._optimizer, SDLM)
        total = torch.zeros_like(stack.flat)
        stack.set_training(False)
        with self._repeatable():
            for chunk in self._tensor(examples).split(CHUNK, 1):
                x, labels = self._scaled(self._images[chunk]), self._labels[chunk]
                h = summed_curvature(self.network, self.recipe, stack.by_layer, x, labels)
                total += stack.joined(h)
        self._optimizer.set_curvature(stack.connected(total / examples.shape[1]))

    def train_epoch(
        self, epoch: int, order: NDArray[np.int64], rates: NDArray[np.float64], alive: NDArray
    ) -> Tally:
        steps = block_steps(self.recipe.batch_size)
        size = steps * self.recipe.batch_size
        keys = self._keys(epoch)
        blocks = self._tensor(order).split(size, 1)
        self._loss.zero_()
        self._mistakes.zero_()
        with self._repeatable(epoch), self._only(alive):
            for examples, factors in zip(blocks, self._factors(rates).split(steps), strict=True):
                if self.replay and examples.shape[1] == size:
                    self.replay.run(self.train_block, examples, factors, keys)
                else:
                    self.train_block(examples, factors, keys)
            self._updates += rates.shape[1] * alive.astype(bool)
        return Tally(_array(self._loss).astype(float) / order.shape[1], _array(self._mistakes))

    def train_block(self, examples: Tensor, factors: Tensor, keys: Tensor) -> None:
        """A few steps, all on the device: this is what a graph replays.

        `examples` is (runs, count), `factors` is (steps, the optimizer's factors, runs, 1) and
        `keys` is (distortion and dropout, runs).
        """
        x, labels, kept = self._presented(examples, keys)
        size = self.recipe.batch_size
        shares = x.new_full((1, 1), 1 / size)
        seen, losses = [], []
        for step, step_factors in enumerate(factors):
            batch = slice(step * size, (step + 1) * size)
            scores = self.stack.scores(x[:, batch], {name: k[:, batch] for name, k in kept.items()})
            loss = example_losses(self.recipe, self._head, scores, labels[:, batch])
            if loss.shape[1] < size:
                shares = x.new_full((1, 1), 1 / loss.shape[1])
            seen.append(scores.detach())
            losses.append(loss.detach())
            self._optimizer.step(self.stack.gradient(loss, shares.expand_as(loss)), *step_factors)
        scores = torch.cat(seen, 1)
        self._mistakes += ((scores.argmax(2) != labels) | ~scores.isfinite().all(2)).sum(1)
        self._loss += torch.cat(losses, 1).sum(1, dtype=self._loss.dtype)

    def evaluate(self, examples: Examples, chosen: NDArray[np.int64] | None = None) -> Evaluation:
        images, labels = self._on_device(examples)
        runs = len(self._seeds)
        with self._repeatable(), torch.no_grad():
            if chosen is None:
                chunks = (self._scaled(c).expand(runs, *c.shape) for c in images.split(CHUNK))
            else:
                indices = self._tensor(chosen)
                chunks = (self._scaled(images[c]) for c in indices.split(CHUNK, 1))
                labels = labels[indices]
            scores = torch.cat([self.stack.scores(chunk) for chunk in chunks], 1)
            losses = example_losses(self.recipe, self._head, scores, labels.expand(runs, -1))
        return Evaluation(_array(scores), _array(losses))

    def gradients(self, run: int, examples: NDArray[np.int64]) -> Weights:
        runs = len(self._seeds)
        with self._repeatable(), self._only(np.zeros(runs, bool)):
            x, labels, kept = self._presented(self._tensor(examples).repeat(runs, 1), self._keys(0))
            loss = example_losses(self.recipe, self._head, self.stack.scores(x, kept), labels)
            gradient = self.stack.gradient(loss, torch.full_like(loss, 1 / len(examples)))
        return _of_run(self.stack.named(gradient), run)

    def apply_gradients(self, run: int, gradients: Weights, rate: float) -> None:
        runs = len(self._seeds)
        named = {name: self._tensor(g, self.dtype)[None] for name, g in gradients.items()}
        gradient = self.stack.connected(self.stack.joined(named).repeat(runs, 1))
        with self._repeatable(), self._only(np.arange(runs) == run):
            self._optimizer.step(gradient, *self._factors(np.full((runs, 1), rate))[0])
        self._updates[run] += 1

    def curvature(self, run: int) -> Weights:
        assert isinstance(self._optimizer, SDLM)
        return _of_run(self.stack.named(self._optimizer.h), run)

    def weights(self, run: int) -> Weights:
        return _of_run(self.stack.trained | self.stack.fixed, run)

    def _presented(self, examples: Tensor, keys: Tensor) -> tuple[Tensor, Tensor, Kept]:
        """Training inputs, their labels, and what dropout multiplies by."""
        pixels = self._images[examples].to(self.dtype)
        if self._augment is not None:
            # One image at a time, since torchvision's transforms draw once for all that they see.
            label, shape = f'augment "{self.recipe.augment}"', self.network.input
            images = (pixels / 255).split(1, 1)
            pixels = 255 * torch.cat([called(self._augment, label, shape, x) for x in images], 1)
        elif self.recipe.augment != "none":
            from lenet_bench.engines.torch.distortions import distort

            pixels = distort(pixels, examples, self.recipe.augment, self.recipe.distortion, keys[0])
        kept = {}
        for layer, elements in self._dropouts.items():
            draws = noise(keys[1].view(-1, 1, 1, 1, 1), examples[..., None, None, None], elements)
            chosen = draws >= ceil(layer.rate * NOISE_RANGE)
            kept[layer.name] = chosen.to(self.dtype) / (1 - layer.rate)
        return self._scaled(pixels), self._labels[examples], kept

    def _scaled(self, pixels: Tensor) -> Tensor:
        background, ink = self.recipe.background, self.recipe.ink
        return background + (ink - background) / 255 * pixels.to(self.dtype)

    def _keys(self, epoch: int) -> Tensor:
        streams = (Stream.DISTORTION, Stream.DROPOUT)
        keys = [[noise_key(seed, stream, epoch) for seed in self._seeds] for stream in streams]
        return self._tensor(np.array(keys, np.int64))

    def _factors(self, rates: NDArray[np.float64]) -> Tensor:
        factors = np.stack(self._optimizer.factors(rates, self._updates))
        return self._tensor(factors.transpose(2, 0, 1)[..., None], self.dtype)

    def _tensor(self, values: NDArray, dtype: torch.dtype | None = None) -> Tensor:
        return torch.tensor(np.ascontiguousarray(values), dtype=dtype, device=self.device)

    def _on_device(self, examples: Examples) -> tuple[Tensor, Tensor]:
        if examples not in self._resident:
            self._resident[examples] = self._tensor(examples.images), self._tensor(examples.labels)
        return self._resident[examples]

    def _state(self) -> list[Tensor]:
        return [self.stack.flat, *self.stack.fixed.values(), *self._optimizer.state]

    @contextmanager
    def _only(self, runs: NDArray) -> Iterator[None]:
        """The other runs go along, which keeps a step's shapes, and are then put back."""
        others = self._tensor(np.flatnonzero(np.logical_not(runs)))
        saved = [(state, state[others]) for state in self._state()]
        yield
        for state, rows in saved:
            state[others] = rows

    @contextmanager
    def _repeatable(self, epoch: int = 0) -> Iterator[None]:
        """One thread, no TF32, and plugins' random draws from the seed; all undone afterwards."""
        with ExitStack() as undo:
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
            undo.enter_context(torch.enable_grad())
            seed = noise_key(self._seeds[0], Stream.DROPOUT, epoch)
            undo.enter_context(seeded(seed))
            undo.enter_context(seeded_device(self.device, seed))
            if self.device.type == "cuda":
                undo.enter_context(full_precision())
            yield


@contextmanager
def seeded_device(device: torch.device, seed: int) -> Iterator[None]:
    """Seed the generator that dropout uses on a GPU of any make, and put it back afterwards."""
    backend = getattr(torch, device.type, None)
    with ExitStack() as undo:
        if backend and hasattr(backend, "manual_seed"):  # `torch.cpu` has none: see `seeded`
            undo.enter_context(torch.random.fork_rng([device], device_type=device.type))
            if hasattr(backend, "device"):  # `manual_seed` seeds the current one of several
                undo.enter_context(backend.device(device))
            backend.manual_seed(seed)
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """Real float32 on CUDA, where convolutions default to TF32's ten-bit fractions.

    From 2.9, PyTorch has new `fp32_precision` switches beside its old ones. Reading an old one, as
    `cudnn.flags()` does, raises if the two kinds disagree, so both are set.
    """
    backends: Any = torch.backends
    cudnn = backends.cudnn
    with ExitStack() as undo:

        def restore(owner: object, name: str) -> None:
            undo.callback(setattr, owner, name, getattr(owner, name))

        # The old switches overwrite the new ones, which are therefore put back last.
        if hasattr(backends, "fp32_precision"):
            for kind in cudnn.conv, cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul, cudnn:
                restore(kind, "fp32_precision")
        with suppress(RuntimeError):  # the user's own switches disagree
            restore(cudnn, "allow_tf32")
        with suppress(RuntimeError):
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        restore(cudnn, "deterministic")
        restore(cudnn, "benchmark")

        cudnn.deterministic, cudnn.benchmark, cudnn.allow_tf32 = True, False, False
        torch.set_float32_matmul_precision("highest")
        if hasattr(backends, "fp32_precision"):
            cudnn.fp32_precision = "ieee"
        yield


def _array(values: Tensor) -> NDArray:
    return values.detach().cpu().numpy().copy()


def _of_run(named: dict[str, Tensor], run: int) -> Weights:
    return {name: _array(values[run]) for name, values in named.items()}
