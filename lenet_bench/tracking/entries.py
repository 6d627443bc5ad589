"""What one MLflow run should hold, as plain data. This module does not import MLflow."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import isfinite, isnan
from typing import Any

from lenet_bench.results.record import Record

SUMMARY_NAME = re.compile(
    r"verdict|baseline|difference|all_error|(best|probe)\..+"
    r"|.+_(n|mean|mean_curve|median|sd|ci_low|ci_high|paper|verdict)"
)
"""The metrics and tags that come from a study's analysis, and can therefore go out of date."""

_NOT_SHOWN = ("_n", "_median", "_ci_low", "_ci_high")
_STATUS = {"failed": "FAILED", "pruned": "KILLED"}

Curves = dict[str, dict[int, float]]
"""For each metric, its value at each epoch."""


@dataclass(frozen=True, eq=False)
class Entry:
    """A parent run, such as a variant, or a child run, which mirrors a record."""

    key: str
    """Finds the run again in MLflow. It is a hash, since MLflow's filters cannot quote a label."""
    name: str
    params: dict[str, str]
    tags: dict[str, str]
    curves: Curves = field(default_factory=dict)
    parent: "Entry | None" = None
    record: Record | None = None

    @property
    def status(self) -> str:
        return _STATUS.get(self.record.status if self.record else "", "FINISHED")

    @property
    def metrics(self) -> dict[str, float]:
        """The last value of each curve, which is the one that MLflow lists."""
        return {name: curve[max(curve)] for name, curve in self.curves.items()}

    def with_summary(
        self, figures: Mapping[str, float], tags: Mapping[str, str] | None = None
    ) -> "Entry":
        """Add figures as metrics, and rounded as tags, since the UI prints a metric in full."""
        curves = {legal_name(name): {0: float(value)} for name, value in figures.items()}
        rounded = {
            name: _rounded(value)
            for name, value in figures.items()
            if not isnan(value) and not name.endswith(_NOT_SHOWN)
        }
        new_tags = _as_text({**rounded, **(tags or {})})
        return replace(self, curves=curves | self.curves, tags=self.tags | new_tags)


def parent_entry(label: str, identity: str, params: Mapping[str, Any]) -> Entry:
    """`identity` tells this parent from one that had the same label before an edit."""
    key = _digest("parent", label, identity)
    return Entry(key, label, _as_text(params), _as_text({"variant": label}))


def child_entry(
    parent: Entry, record: Record, name: str = "", tags: Mapping[str, str] | None = None
) -> Entry:
    facts = record.provenance
    method = {f"method.{name}": value for name, value in (record.method or {}).items()}
    params = _as_text(record.settings) | parent.params | _as_text({"seed": record.seed, **method})
    tags = {**(tags or {}), "variant": parent.name, "run_id": record.id, "kind": record.kind}
    tags |= {"status": record.status, "error": record.error or ""}
    tags |= {"parents": " ".join(record.parents)}
    tags |= {name: facts.get(name, "") for name in ("engine", "device", "hardware", "platform")}
    tags |= {f"version.{name}": number for name, number in facts.get("versions", {}).items()}
    return Entry(
        key=_digest(parent.name, record.id),
        name=name or f"{parent.name}, seed {record.seed}",
        params=params,
        tags=_as_text({name: value for name, value in tags.items() if value}),
        curves=_curves(record),
        parent=parent,
        record=record,
    )


def _curves(record: Record) -> Curves:
    """The record's curves, with its final figures at the last epoch."""
    points = {int(point["epoch"]): point for point in record.curves}
    last = max(points, default=0)
    points[last] = points.get(last, {}) | record.metrics
    curves: Curves = {}
    for epoch, point in points.items():
        for name in point.keys() - {"epoch"}:
            curves.setdefault(legal_name(name), {})[epoch] = float(point[name])
    return curves


def _digest(*parts: str) -> str:
    """Runs that are in MLflow already are found by these, so it must never change."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


def legal_name(name: str) -> str:
    """A name that MLflow takes on every system. Names that differ stay different."""
    plain = re.sub(r"[^\w.\- ]", "_", name)[:200]
    return name if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:4]}"


def _as_text(values: Mapping[str, Any]) -> dict[str, str]:
    return {legal_name(name): str(value)[:5000] for name, value in values.items()}


def _rounded(value: float) -> str:
    if not isfinite(value) or not 1 <= abs(value) < 1e9:
        return f"{value:.3g}"
    return f"{value:.2f}" if abs(value) < 1000 else f"{value:,.0f}"
