"""Tuning against a made-up objective, so that the best rate is known and nothing trains."""

from collections import deque
from types import SimpleNamespace

import numpy as np

from lenet_bench.studies.tuning import Tuning

PROVENANCE = {
    "started": "2020-02-02T10:00:00.000+00:00",
    "ended": "2020-02-02T10:00:07.500+00:00",
    "examples": {"validation": 400},
}
_LABELS = np.arange(400) % 10


def result(errors=(), loss=0, status="finished"):
    """What tuning reads of a record. `errors` has one for each epoch."""
    wrong = np.arange(400) < 4 * (errors[-1] if errors else 0)
    arrays = {"validation_labels": _LABELS, "validation_predictions": _LABELS + wrong}
    return SimpleNamespace(
        status=status,
        metrics={"validation_error": errors[-1], "validation_loss": loss} if errors else {},
        curves=[{"validation_error": error} for error in errors],
        provenance=PROVENANCE,
        arrays=lambda *names: arrays,
    )


class Trainer:
    """Keeps records, and trains no more than `budget` runs, the last that was due first."""

    def __init__(self, outcome, budget=10**6):
        self.outcome, self.records, self.budget = outcome, {}, budget

    def __call__(self, runs, title, sequel):
        due = deque(runs)
        while due:
            run = due.pop()
            if run.id not in self.records and len(self.records) < self.budget:
                self.records[run.id] = self.outcome(run)
                vars(self.records[run.id])["id"] = run.id
            if run.id in self.records:
                due += sequel.after(self.records[run.id])


def tune(plan, train, points=None):
    tuning = Tuning(train, points)
    return tuning.tune(plan), tuning.trials
