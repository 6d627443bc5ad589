"""A trained network judged on other images, from its stored weights."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from lenet_bench.data.arrangement import arranged, arrangement_key
from lenet_bench.data.dataset import Dataset, take
from lenet_bench.data.prepare import Subsets, imaging_key, prepare_images, unused_examples
from lenet_bench.data.probes import Probe, probed
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.data.splits import Examples, Splits
from lenet_bench.engines.choice import make_engine
from lenet_bench.engines.protocol import Member
from lenet_bench.errors import InputError
from lenet_bench.methods.classifier import ParentResult
from lenet_bench.methods.run import MethodRun
from lenet_bench.networks.build import build_network
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.results.run import Run
from lenet_bench.training.outcome import Outcome, error_percent, predictions


@dataclass(frozen=True, eq=False)
class EvaluationRun(MethodRun):
    """Its record has a network's `test_*` metrics and arrays."""

    trains = False

    images: Probe | Subsets = ()
    """A probe's, or the training images that are in none of these subsets."""

    @classmethod
    def of(cls, parent: Run, images: Probe | Subsets) -> "EvaluationRun":
        named = {"probe": images.identity()} if isinstance(images, Probe) else {"outside": images}
        return cls(
            *(parent.recipe, parent.seed, parent.fingerprint, "evaluation"),
            method={"name": "evaluation", **named},
            parents=(parent.id,),
            images=images,
        )

    def data_key(self) -> Hashable:
        return self.fingerprint, arrangement_key(self.recipe), imaging_key(self.recipe), self.images

    def data(self, dataset: Dataset, options: DataOptions) -> Splits:
        dataset = arranged(dataset, self.recipe)
        if isinstance(self.images, Probe):
            examples = probe_examples(self.images, dataset, options)
        else:
            examples = take(dataset.train, unused_examples(dataset, self.images))
        images = prepare_images(examples.images, self.recipe, dataset.margin)
        test = replace(examples, images=images, columns={})
        return Splits(take(test, np.arange(0)), None, test, dataset.classes)

    def compute(self, data: Splits, parents: Sequence[ParentResult], engine: str) -> Outcome:
        start, test = perf_counter(), data.test
        assert test is not None
        network = build_network(self.recipe, test.images.shape[1:], len(data.classes))
        member = Member(self.recipe, self.seed, parents[0].weights)
        few = take(test, np.arange(min(len(test), 2)))  # an engine wants images to train on
        (scores,), (losses,) = make_engine(engine, "cpu", network, [member], few).evaluate(test)
        with np.errstate(invalid="ignore"):
            loss = float(losses.mean(dtype=np.float64))
        metrics = {"test_error": error_percent(scores, test.labels), "test_loss": loss}
        arrays = {
            "test_labels": test.labels.astype(np.int16),
            "test_predictions": predictions(scores).astype(np.int16),
            "test_scores": scores,
            "test_losses": losses,
        }
        metrics["evaluation_seconds"] = perf_counter() - start
        return Outcome("finished", metrics, arrays=arrays)


def probe_examples(
    probe: Probe, dataset: Dataset, options: DataOptions, count: int | None = None
) -> Examples:
    """`dataset` is what the networks learn from, already `arranged`."""
    source = load_dataset(probe.dataset, options) if probe.dataset else dataset
    if probe.dataset and source.fingerprint != probe.fingerprint:
        raise InputError(f"{probe.dataset} has changed since planning; run again")
    if probe.by_columns:
        source = arranged(source, Recipe(by_columns=True))
    return probed(probe, dataset, source, count)
