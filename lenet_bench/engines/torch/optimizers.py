"""The update rules on a (runs, weights) buffer, with the semantics of `torch.optim`.

Whatever changes from one update to the next is worked out on the host beforehand and arrives as a
tensor of `factors`, so a step is the same operations every time and can be replayed.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lenet_bench.engines.protocol import RMSPROP_DECAY, RMSPROP_EPSILON
from lenet_bench.engines.torch.stacks import Stack
from lenet_bench.errors import InputError
from lenet_bench.networks.effective import own_decay
from lenet_bench.recipes.recipe import Recipe


class SGD:
    """Plain gradient descent, which the other rules extend."""

    def __init__(self, stack: Stack, recipes: Sequence[Recipe]) -> None:
        self.weights = stack.flat
        self.recipes = recipes
        self.state: list[Tensor] = []
        """What a step changes besides the weights, each with the run axis first."""
        decays = any(recipe.weight_decay for recipe in recipes)
        self.decay = self._per_run("weight_decay") if decays else None

    def factors(self, rates: NDArray, done: NDArray) -> list[NDArray]:
        """The (runs, updates) arrays that `step` needs, after `done` earlier updates a run."""
        return [rates]

    def step(self, gradient: Tensor, *factors: Tensor) -> None:
        """Each factor is (runs, 1). The gradient is used up."""
        direction = self._direction(self._penalised(gradient))
        self.weights.addcmul_(direction, factors[0], value=-1)

    def _direction(self, gradient: Tensor) -> Tensor:
        return gradient

    def _penalised(self, gradient: Tensor) -> Tensor:
        return gradient if self.decay is None else gradient.addcmul_(self.weights, self.decay)

    def _per_run(self, setting: str) -> Tensor:
        return self.weights.new_tensor([[getattr(recipe, setting)] for recipe in self.recipes])


class Momentum(SGD):
    def __init__(self, stack: Stack, recipes: Sequence[Recipe]) -> None:
        super().__init__(stack, recipes)
        self.momentum = self._per_run("momentum")
        self.state = [torch.zeros_like(self.weights)]

    def _direction(self, gradient: Tensor) -> Tensor:
        (velocity,) = self.state
        torch.addcmul(gradient, velocity, self.momentum, out=velocity)
        return gradient.addcmul_(velocity, self.momentum) if self.recipes[0].nesterov else velocity


class RMSprop(SGD):
    def __init__(self, stack: Stack, recipes: Sequence[Recipe]) -> None:
        super().__init__(stack, recipes)
        self.state = [torch.zeros_like(self.weights)]

    def _direction(self, gradient: Tensor) -> Tensor:
        (square,) = self.state
        square.mul_(RMSPROP_DECAY).addcmul_(gradient, gradient, value=1 - RMSPROP_DECAY)
        return gradient.div_(square.sqrt().add_(RMSPROP_EPSILON))


class SDLM(SGD):
    """Equation 21: each weight's step is η / (μ + h)."""

    def __init__(self, stack: Stack, recipes: Sequence[Recipe]) -> None:
        super().__init__(stack, recipes)
        self.mu = self._per_run("mu")
        self.h = torch.zeros_like(self.weights)
        self.divisor = self.mu + self.h

    def set_curvature(self, h: Tensor) -> None:
        self.h = h
        torch.add(self.mu, h, out=self.divisor)  # in place: a captured graph reads it

    def _direction(self, gradient: Tensor) -> Tensor:
        return gradient.div_(self.divisor)


class Adam(SGD):
    def __init__(self, stack: Stack, recipes: Sequence[Recipe]) -> None:
        super().__init__(stack, recipes)
        self.betas = recipes[0].adam_beta1, recipes[0].adam_beta2
        self.state = [torch.zeros_like(self.weights), torch.zeros_like(self.weights)]

    def factors(self, rates: NDArray, done: NDArray) -> list[NDArray]:
        """Both bias corrections, folded into the rate and ε."""
        count = done[:, None] + 1 + np.arange(rates.shape[1])
        first, second = 1 - self.betas[0] ** count, np.sqrt(1 - self.betas[1] ** count)
        return [rates * second / first, self.recipes[0].adam_epsilon * second]

    def step(self, gradient: Tensor, *factors: Tensor) -> None:
        self._adapt(self._penalised(gradient), *factors)

    def _adapt(self, gradient: Tensor, rate: Tensor, epsilon: Tensor) -> None:
        mean, square = self.state
        mean.lerp_(gradient, 1 - self.betas[0])
        square.mul_(self.betas[1]).addcmul_(gradient, gradient, value=1 - self.betas[1])
        root = torch.sqrt(square, out=gradient).add_(epsilon)
        self.weights.addcmul_(torch.div(mean, root, out=root), rate, value=-1)


class AdamW(Adam):
    def factors(self, rates: NDArray, done: NDArray) -> list[NDArray]:
        decay = np.array([[recipe.weight_decay] for recipe in self.recipes])
        return [*super().factors(rates, done), 1 - rates * decay]

    def step(self, gradient: Tensor, *factors: Tensor) -> None:
        rate, epsilon, shrinkage = factors
        self.weights.mul_(shrinkage)
        self._adapt(gradient, rate, epsilon)


class PluginOptimizer(SGD):
    """A plugin's `torch.optim.Optimizer`, which sees one run's weights in their own shapes."""

    def __init__(self, stack: Stack, recipes: Sequence[Recipe]) -> None:
        super().__init__(stack, recipes)
        (recipe,) = recipes
        self.stack = stack
        self.parameters = [torch.nn.Parameter(v.detach()[0]) for v in stack.trained.values()]
        make = recipe.plugin_choices()["optimizer"].implementation
        arguments = recipe.arguments("optimizer", recipe.optimizer)
        if own_decay(recipe) is not None:
            arguments["weight_decay"], self.decay = recipe.weight_decay, None
        self.optimizer = make(self.parameters, lr=recipe.lr, **arguments)
        if not isinstance(self.optimizer, torch.optim.Optimizer):
            raise InputError(
                f'optimizer "{recipe.optimizer}" must give a torch.optim.Optimizer, '
                f"not {type(self.optimizer).__name__}"
            )
        self.relative_rates = [group["lr"] / recipe.lr for group in self.optimizer.param_groups]

    def step(self, gradient: Tensor, *factors: Tensor) -> None:
        gradients = self.stack.named(self._penalised(gradient)).values()
        for parameter, values in zip(self.parameters, gradients, strict=True):
            parameter.grad = values[0]
        for group, relative in zip(self.optimizer.param_groups, self.relative_rates, strict=True):
            group["lr"] = relative * factors[0].item()
        self.optimizer.step()
        self.stack.connected(self.weights)


def make_optimizer(stack: Stack, recipes: Sequence[Recipe]) -> SGD:
    if "optimizer" in recipes[0].plugin_choices():
        return PluginOptimizer(stack, recipes)
    rules = {rule.__name__.lower(): rule for rule in (SGD, Momentum, RMSprop, SDLM, Adam, AdamW)}
    return rules[recipes[0].optimizer](stack, recipes)
