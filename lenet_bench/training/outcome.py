"""What a run produces, whether it is a network or a classical method."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lenet_bench.networks.layers import Weights

Status = Literal["finished", "diverged", "pruned", "failed"]

NUMERICS_REVISION = 1
"""Raised by a fix that changes results, so that older records are trained again."""


@dataclass(frozen=True, eq=False)
class Outcome:
    status: Status
    metrics: dict[str, float]
    """`{train,validation,test}_{error,loss}` from a clean pass, for the parts that there are, with
    errors in percent; `parameters`, `connections`, `updates`, `samples`, `train_seconds` and
    `evaluation_seconds`. A run may also have the part `tuning`: see `Recipe.tuned_on`.
    A run that is not tested has neither `train` nor `test`."""
    curves: list[dict[str, float]] = field(default_factory=list)
    """For each epoch: `epoch` (from 1), `samples` and `train_seconds` so far, the first update's
    `lr`, `running_{error,loss}` counted on the fly, `{validation,test}_{error,loss}`, and under
    SDLM `smallest_step` and `largest_step`."""
    arrays: dict[str, NDArray] = field(default_factory=dict)
    """`{validation,test}_{labels,predictions,scores,losses}`. The largest score wins."""
    weights: Weights = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    """On how many examples; and where and when it was computed, which the worker adds."""
    error: str | None = None
    """Why a run failed, then its traceback."""
    snapshots: list[Weights] = field(default_factory=list)
    """Of a candidate that is not tested yet: its weights at each point of `curves`. No record
    holds them."""


def predictions(scores: NDArray) -> NDArray[np.int64]:
    """The winning class of each example, or −1, always a mistake, where a score is not finite."""
    return np.where(np.isfinite(scores).all(axis=-1), scores.argmax(axis=-1), -1)


def error_percent(scores: NDArray, labels: NDArray) -> float:
    return 100 * int((predictions(scores) != labels).sum()) / len(labels)
