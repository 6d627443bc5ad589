"""From a run that is no network to its outcome: what the runner's workers call."""

from collections.abc import Sequence
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from lenet_bench.data.splits import Splits
from lenet_bench.methods.classifier import Classifier, ParentResult
from lenet_bench.methods.least_squares import linear, pairwise, pca_quadratic, rbf_network
from lenet_bench.methods.neighbours import local_linear, nearest_neighbours
from lenet_bench.methods.networks import boosted, trained, with_head
from lenet_bench.methods.reduced_set import reduced_svm
from lenet_bench.methods.svm import svm, virtual_svm
from lenet_bench.methods.tangent import tangent_neighbours
from lenet_bench.results.run import Run
from lenet_bench.training.outcome import Outcome, error_percent, predictions


def compute(run: Run, data: Splits, parents: Sequence[ParentResult]) -> Outcome:
    """Fit and evaluate. As for a network, `connections` counts the multiply-adds for one image
    and `parameters` the stored variables."""
    start = perf_counter()
    classifier = _fit(run, data, parents)
    fitted = perf_counter()
    metrics: dict[str, float] = {}
    arrays: dict[str, NDArray] = {}
    for name, part in (("validation", data.validation), ("test", data.test)):
        if part:
            scores = classifier.scores(part.images).astype(np.float32)
            metrics[f"{name}_error"] = error_percent(scores, part.labels)
            arrays[f"{name}_labels"] = part.labels.astype(np.int16)
            arrays[f"{name}_predictions"] = predictions(scores).astype(np.int16)
            arrays[f"{name}_scores"] = scores
    metrics |= {
        "parameters": int(classifier.memory),
        "connections": round(classifier.multiply_adds),
        "train_seconds": fitted - start,
        "evaluation_seconds": perf_counter() - fitted,
    }
    return Outcome("finished", metrics, arrays=arrays, weights=classifier.weights)


def _fit(run: Run, data: Splits, parents: Sequence[ParentResult]) -> Classifier:
    constants = dict(run.method or {})
    match constants.pop("name"), parents:
        case "linear", []:
            return linear(data, **constants)
        case "pairwise", []:
            return pairwise(data, **constants)
        case "pca-quadratic", []:
            return pca_quadratic(data, **constants)
        case "rbf-network", []:
            return rbf_network(data, seed=run.seed, **constants)
        case "knn", []:
            return nearest_neighbours(data, **constants)
        case "tangent", []:
            return tangent_neighbours(data, **constants)
        case "svm", []:
            return svm(data, **constants)
        case "virtual-svm", [machine]:
            return virtual_svm(data, weights=machine.weights, **constants)
        case "reduced-svm", [machine]:
            return reduced_svm(data, weights=machine.weights, **constants)
        case "knn-head", [net]:
            return with_head(trained(net, data), nearest_neighbours, **constants)
        case "local-head", [net]:
            return with_head(trained(net, data), local_linear, **constants)
        case "boosting", [net]:
            return boosted(trained(net, data), **constants)
    raise LookupError(f"no method {run.method} on {len(parents)} parents")
