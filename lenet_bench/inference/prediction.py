"""A trained run's answers for the user's own pictures, and a figure of how it reached one."""

import re
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from lenet_bench.data.photos import images_in_photo
from lenet_bench.data.profile import Profile
from lenet_bench.engines.protocol import OFF_TARGETS
from lenet_bench.errors import InputError
from lenet_bench.inference.models import model_of
from lenet_bench.networks.effective import inert_settings
from lenet_bench.recipes.registry import NO_PLUGINS, Registry
from lenet_bench.results.record import Record


@dataclass(frozen=True, eq=False)
class Prediction:
    label: str
    confidence: float
    probabilities: dict[str, float]
    seen: NDArray[np.float32]
    """The network's input: (channels, height, width) in 0 to 1."""
    digits: tuple["Prediction", ...] = ()
    """Each digit's own, in reading order. `label` joins their labels, `confidence` multiplies
    their confidences, and `probabilities` and `seen` are the first one's."""


class Predictor:
    def __init__(self, record: Record, registry: Registry = NO_PLUGINS) -> None:
        """Raises `InputError` if the record holds no network that can answer."""
        if record.status == "diverged":
            raise InputError(f"run {record.id} diverged, so its network gives no answers")
        self._model = model_of(record, registry)
        self._profile = Profile(**record.provenance["data_profile"])
        self._prototypes = record.weights().get("output.prototypes")

    def predict(self, path: Path) -> Prediction:
        """Raises `InputError` for a file that is no picture, or a blank one."""
        classes = self._model.classes
        # A kana or a drawing may be of pieces side by side, as a digit or a Latin letter is not.
        several = all(re.fullmatch("[0-9]+|[A-Za-z]", name) for name in classes)
        inputs = self._model.prepare(images_in_photo(path, self._profile, several))
        with torch.no_grad():
            outputs = self._model(inputs).double().numpy()
        if not np.isfinite(outputs).all():
            raise InputError(f"the network's outputs for {path} are not finite")
        digits = []
        for scores, seen in zip(outputs, inputs.numpy(), strict=True):
            shares, best = self._probabilities(scores).clip(0, 1).tolist(), int(scores.argmax())
            probabilities = dict(zip(classes, shares, strict=True))
            digits.append(Prediction(classes[best], shares[best], probabilities, seen))
        joint = "" if all(len(name) == 1 for name in classes) else " "
        label = joint.join(digit.label for digit in digits)
        confidence = prod(digit.confidence for digit in digits)
        return replace(digits[0], label=label, confidence=confidence, digits=tuple(digits))

    def _probabilities(self, scores: NDArray) -> NDArray:
        """Each class's probability, from one image's scores.

        Under squared error a network learns the mean of its targets, so its outputs need only be
        rescaled. A softmax of them would be no probability: 0.45 at best for ±1 targets, and nearly
        always 1 for the RBF head's distances.
        """
        recipe = self._model.recipe
        if recipe.loss == "cross-entropy" or "loss" in recipe.plugin_choices():
            return torch.from_numpy(scores).softmax(0).numpy()
        if recipe.loss not in ("mse", "map"):
            raise NotImplementedError(f"confidence under loss {recipe.loss}")
        if "prototypes" not in inert_settings(recipe):
            assert self._prototypes is not None
            return prototype_shares(-scores, self._prototypes)
        off = OFF_TARGETS[recipe.targets]
        return (scores - off) / (1 - off)

    def maps(self, prediction: Prediction) -> dict[str, NDArray]:
        """Each layer's states on the way to a prediction."""
        with torch.no_grad():
            states = self._model.maps(torch.from_numpy(prediction.seen[None]))
        return {name: maps[0].numpy() for name, maps in states.items() if name != "dropout"}


def prototype_shares(distances: NDArray, prototypes: NDArray) -> NDArray:
    """The mixture of prototypes, with shares that sum to 1, nearest to a state at these distances.

    For a state x = Σ p w and the prototypes' Gram matrix G, |x − w_c|² = |x|² − 2 (G p)_c + G_cc,
    which is linear in p and |x|².
    """
    gram = prototypes.astype(np.float64) @ prototypes.T
    ones = np.ones((len(gram), 1))
    system = np.block([[2 * gram, -ones], [ones.T, np.zeros((1, 1))]])
    return np.linalg.lstsq(system, np.append(gram.diagonal() - distances, 1))[0][:-1]
