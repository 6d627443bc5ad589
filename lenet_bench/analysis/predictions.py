"""What every run said of every image."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lenet_bench.data.prepare import prepare, seed_split, unused_examples
from lenet_bench.results.record import Record
from lenet_bench.studies.plan import Plan, Variant

_ARRAYS = ("labels", "predictions", "losses")
_COLUMNS = (
    *("variant", "seed", "run_id", "part", "example", "label", "prediction", "correct", "loss"),
    *("fold", "source"),
)


def predictions(plan: Plan, records: Mapping[str, Record]) -> pd.DataFrame:
    """A row for each variant, seed and image that the run did not train on.

    `part` is `validation`, `test` or, under `test_images: all`, `unused`; `example` counts within
    it. `label` and `prediction` are class names, and a diverged run may have no prediction.
    `source` says where an image is in the user's own data.
    """
    sources = []
    for variant in plan.folds:
        places = _places(plan, variant)
        for seed in plan.seeds:
            run, unused = variant.run(seed), plan.evaluation(variant, seed)
            held = [("validation", "validation", run), ("test", "test", run)]
            for part, prefix, source in [*held, ("unused", "test", unused)]:
                if source and (record := records.get(source.id)) and record.status != "failed":
                    where = variant.recipe.fold, places(part, seed)
                    sources.append(((variant.label, run.id, part), seed, where, record, prefix))

    # One set of categories for all frames keeps a row small.
    names = zip(*(source[0] for source in sources), strict=True)
    kinds = [pd.CategoricalDtype(list(dict.fromkeys(values))) for values in names]
    classes = pd.Index(list(dict.fromkeys(c for *_, record, _ in sources for c in record.classes)))
    frames = []
    for keys, seed, where, record, prefix in sources:
        arrays = record.arrays(*(f"{prefix}_{name}" for name in _ARRAYS))
        if f"{prefix}_labels" not in arrays:
            continue
        labels, guesses, losses = (arrays[f"{prefix}_{name}"] for name in _ARRAYS)
        codes = np.append(classes.get_indexer(list(record.classes)), -1)
        variant_of, run_of, part_of = (
            pd.Categorical([key], dtype=kind).repeat(len(labels))
            for key, kind in zip(keys, kinds, strict=True)
        )
        named = [pd.Categorical.from_codes(codes[x], classes) for x in (labels, guesses)]
        examples = np.arange(len(labels), dtype=np.int32)
        columns = (variant_of, seed, run_of, part_of, examples, *named, labels == guesses, losses)
        frames.append(pd.DataFrame(dict(zip(_COLUMNS, (*columns, *where), strict=True))))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=_COLUMNS)


def _places(plan: Plan, variant: Variant) -> Callable[[str, int], NDArray | None]:
    """From a part and a seed to the sources of its images. Built-in data sets have none."""
    dataset = plan.dataset(variant)
    if not dataset.own:
        return lambda part, seed: None
    data = prepare(dataset, variant.recipe)

    def places(part: str, seed: int) -> NDArray | None:
        if part == "unused":
            unused = unused_examples(dataset, plan.unused[variant.fingerprint].outside)
            return np.asarray(dataset.train.sources)[unused]
        if examples := getattr(data, part):
            return examples.sources
        return np.asarray(data.train.sources)[seed_split(data.train, variant.recipe, seed)[1]]

    return places
