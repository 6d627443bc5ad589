"""The columns with which MLflow's UI opens an experiment. By default it shows no result at all."""

import json
from collections.abc import Sequence

from lenet_bench.tracking.entries import Entry, legal_name

VIEW_TAG = "mlflow.sharedViewState.results"
"""The experiment's tag that holds the view. The UI opens it for `viewStateShareKey=results`."""

_MOST_COLUMNS = 24
_LETTER = 7  # pixels
_WIDEST_NAME = 600
"""In pixels. On a screen of 1280 it leaves room for the seed, the mean and the verdict."""


def saved_view(entries: Sequence[Entry], columns: Sequence[str]) -> str:
    """A view of those of the tags `columns` that any run has."""
    names = dict.fromkeys(map(legal_name, columns))
    tags = [name for name in names if any(name in entry.tags for entry in entries)]
    shown = tags[:_MOST_COLUMNS]
    name_width = 20 + _width([entry.name for entry in entries if not entry.parent])
    if name_width > _WIDEST_NAME:
        shown.append("variant")  # the whole label
    selected = {"params.`seed`": 60}
    for tag in shown:
        selected[f"tags.`{tag}`"] = _width([tag, *(entry.tags.get(tag, "") for entry in entries)])
    widths = {
        "attributes.`Run Name`": min(name_width + len(", seed 100") * _LETTER, _WIDEST_NAME),
        "runDateAndNestInfo": 40,  # the date cannot be hidden, so its icon stays
        **selected,
    }
    view = {"selectedColumns": list(selected), "columnOrder": list(widths), "columnWidths": widths}
    return json.dumps(view)


def _width(texts: Sequence[str]) -> int:
    return 30 + _LETTER * max(map(len, texts), default=0)
