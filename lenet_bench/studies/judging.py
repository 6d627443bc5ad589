"""What a study's networks are judged on besides the test set: unused images, and probes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lenet_bench.data.arrangement import arranged
from lenet_bench.data.prepare import Subsets, unused_examples
from lenet_bench.data.probes import Probe, class_numbers
from lenet_bench.studies.checks import Checker
from lenet_bench.studies.document import Document
from lenet_bench.studies.plan import Unused, Variant
from lenet_bench.studies.study_file import Study


def unused_images(variants: Sequence[Variant], checker: Checker) -> dict[str, Unused]:
    """By data fingerprint, the training images that no variant uses.

    Data sets that share their test images get none: they can be paired on those images alone.
    Nor does cross-validation, which judges every image already.
    """
    by_data, by_test = defaultdict(list), defaultdict(set)
    for variant in (variant for variant in variants if not variant.other_folds):
        by_data[variant.fingerprint].append(variant.recipe)
        by_test[variant.test_fingerprint].add(variant.fingerprint)
    found = {}
    for fingerprint, recipes in by_data.items():
        dataset = checker.datasets[recipes[0].dataset]
        dataset = dataset and arranged(dataset, recipes[0])
        if dataset is None or len(by_test[dataset.test_fingerprint]) > 1:
            continue
        largest: dict[int, int] = defaultdict(int)
        for recipe in recipes:
            size = recipe.train_size or len(dataset.train)
            largest[recipe.split_seed] = max(largest[recipe.split_seed], size)
        subsets: Subsets = tuple(sorted(largest.items()))
        if count := len(unused_examples(dataset, subsets)):
            found[fingerprint] = Unused(subsets, count)
    return found


def planned_probes(
    study: Study, variants: Sequence[Variant], checker: Checker, document: Document, folder: Path
) -> Mapping[str, Probe]:
    """Each probe, with its data set found and checked. Paths start from the study's `folder`."""
    trained_on = [checker.datasets[name] for name in {v.recipe.dataset: None for v in variants}]
    probes = {}
    for name, keys in study.probes.items():
        probe = probes[name] = Probe(**keys.model_dump())
        if not probe.dataset:
            continue
        with document.at("probes", name, "dataset"):
            path = checker.named(probe.dataset, folder)
            source = checker.load(path)
            for dataset in trained_on:
                if source and dataset:
                    class_numbers(dataset, source)
        fingerprint = source.fingerprint if source else f"absent {path}"
        by_columns = bool(source and source.from_matlab and not checker.former)
        probes[name] = replace(probe, dataset=path, fingerprint=fingerprint, by_columns=by_columns)
    return probes
