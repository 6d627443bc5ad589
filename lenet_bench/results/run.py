"""A run: what is to be computed, and the id that names it."""

import hashlib
import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.prepare import preparation_key, prepare
from lenet_bench.data.sources import DataOptions
from lenet_bench.data.splits import Splits
from lenet_bench.networks.effective import effective_settings, inert_settings
from lenet_bench.recipes.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Run:
    """A network's training. Other kinds of run are subclasses."""

    trains: ClassVar[bool] = True
    """If not, it only runs its parent's network, which even `report` may do."""
    libraries: ClassVar[tuple[str, ...]] = ()
    """Those that chose the run, whose versions its record keeps."""

    recipe: Recipe
    """A network's settings. Other kinds use its data settings alone."""
    seed: int
    fingerprint: str
    """The data set's content hash, which stands for its name or path in the id."""
    kind: str = "network"
    """`network`; `trial`, a network that never sees the test set; `candidate`, a trial that is
    `tested` if it wins; a classical `method`, which is a `combination` if it has parents; or an
    `evaluation` of its parent on other images."""
    method: Mapping[str, Any] | None = None
    """A method's or combination's `name` and constants."""
    parents: tuple[str, ...] = ()
    pruning: tuple[float | None, ...] = ()
    """A trial stops after an epoch whose validation error is above that epoch's entry."""

    @cached_property
    def tested(self) -> "Run":
        """A candidate's network as a seed's result. Any other run is its own."""
        return replace(self, kind="network") if self.kind == "candidate" else self

    def data_key(self) -> Hashable:
        """Equal for runs that have the same `data`."""
        return self.fingerprint, preparation_key(self.recipe), self.kind == "trial"

    def data(self, dataset: Dataset, options: DataOptions) -> Splits:
        """What a worker is given."""
        data = prepare(dataset, self.recipe)
        return replace(data, test=None) if self.kind == "trial" else data

    @cached_property
    def id(self) -> str:
        settings = effective_settings(self.recipe)
        settings.pop("dataset", None)
        ignored = {"dataset", *inert_settings(self.recipe)}
        plugins = {s: c.digest for s, c in self.recipe.plugin_choices().items() if s not in ignored}
        identity = {
            "kind": self.kind,
            "settings": settings,
            "seed": self.seed,
            "data": self.fingerprint,
        }
        extras = {
            "method": dict(self.method or {}),
            "parents": self.parents,
            "plugins": plugins,
            "pruning": self.pruning,
        }
        identity |= {name: value for name, value in extras.items() if value}
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]
