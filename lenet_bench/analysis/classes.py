"""Each variant's error on each class: the rows of classes.csv."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from lenet_bench.analysis.measurements import Sample
from lenet_bench.analysis.metrics import joined

_COLUMNS = ("variant", "class", "images", "error", "never_chosen")


def class_table(samples: Mapping[str, Sample]) -> pd.DataFrame:
    """On the seeds and images of `samples`. A class with no image there has no error."""
    rows = []
    for label, sample in samples.items():
        part, judged = sample.metric.part, sample.judged
        if not judged:
            continue
        names, labels = judged[0][0].classes, joined(judged[0], f"{part}_labels")
        wrong, unchosen = np.zeros((2, len(names)), int)
        for own in judged:
            guesses = joined(own, f"{part}_predictions")
            wrong += np.bincount(labels[guesses != labels], minlength=len(names))
            unchosen += np.bincount(guesses[guesses >= 0], minlength=len(names)) == 0
        images = np.bincount(labels, minlength=len(names))
        errors = 100 * wrong / np.where(images, images * len(judged), np.nan)
        rows += [(label, *row) for row in zip(names, images, errors, unchosen, strict=True)]
    return pd.DataFrame(rows, columns=_COLUMNS)
