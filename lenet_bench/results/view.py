"""The saved view with which MLflow's UI opens: by default it shows no result at all.

The UI prints a metric to its last digit, so the view's figures are tags, rounded copies of them.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from math import isfinite

_DETAILS = ("_n", "_median", "_ci_low", "_ci_high")
_MOST_COLUMNS = 24
_WIDEST_NAME = 306
"""In pixels. At 1280, beside the UI's own panels, it leaves room for a seed, mean and verdict."""


def rounded(metrics: Mapping[str, float]) -> dict[str, str]:
    """The tags that stand for those of these metrics that are worth a column."""
    return {name: _text(value) for name, value in metrics.items() if not name.endswith(_DETAILS)}


def _text(value: float) -> str:
    if not isfinite(value) or not 1 <= abs(value) < 1e9:
        return f"{value:.3g}"
    return f"{value:.2f}" if abs(value) < 1000 else f"{value:,.0f}"


def saved_view(labels: Iterable[str], tags: Counter[str]) -> str:
    """For parent runs with these labels, and with how many runs each tag is to be shown."""
    names = [name for name, _ in tags.most_common()]
    first = [n for end in ("_mean", "verdict") for n in [n for n in names if n.endswith(end)][:1]]
    shown = list(dict.fromkeys(first + names))[:_MOST_COLUMNS]
    columns = {"params.`seed`": 55} | {f"tags.`{n}`": max(100, 22 + 7 * len(n)) for n in shown}
    longest = max(map(len, labels), default=0) + len(", seed 100")
    widths = {"attributes.`Run Name`": min(90 + 7 * longest, _WIDEST_NAME)}
    widths |= {"runDateAndNestInfo": 40} | columns  # the date cannot be hidden, so its icon stays
    view = {"selectedColumns": list(columns), "columnOrder": list(widths), "columnWidths": widths}
    return json.dumps(view)
