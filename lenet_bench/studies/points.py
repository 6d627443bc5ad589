"""The points that searches have proposed, kept so that their trials are found again.

Another version of Optuna proposes other points, so replaying its sampler is not enough.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lenet_bench.studies.plan import Range, Search, Space

Params = dict[str, Any]
"""A point as Optuna holds it, in plain JSON values."""
Reported = Mapping[tuple[str, ...], Params]
"""The points in a report's journal, by the variant's label and the run ids of the trials before."""


@dataclass(frozen=True)
class Points:
    folder: Path | None = None
    """It has a small file for each trial. Without it nothing is kept."""
    writable: bool = True
    reported: Reported = field(default_factory=dict)
    """Release 1.1 kept its points nowhere else."""

    def get(self, key: str) -> Params | None:
        if self.folder:
            with suppress(OSError, ValueError):
                return json.loads((self.folder / key).read_bytes())
        return None

    def put(self, key: str, params: Params) -> None:
        if self.folder and self.writable and self.get(key) != params:
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / key).write_text(json.dumps(params))


def point_key(search: Search, space: Space, earlier: Sequence[str]) -> str:
    """Hashes what a proposal depends on. It names stored files, so it must never change."""
    values = {name: vars(x) if isinstance(x, Range) else x for name, x in space.items()}
    how = [search.sampler, search.pruner, search.batch, search.seed, search.settings]
    return hashlib.sha256(json.dumps([how, values, earlier]).encode()).hexdigest()[:20]
