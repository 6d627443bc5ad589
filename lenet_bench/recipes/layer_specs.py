"""Hidden layers as they are written, before the settings and the input's shape are applied.

They form a sequence, in which an `add` or a `join` holds further sequences: its branches.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

ConnectionTable = tuple[tuple[int, ...], ...]
"""For each map or unit, the maps below that it reads."""
Sides = tuple[int, int]
"""Rows, then columns."""

ACTIVATED = "activated"
"""In place of an activation's name: the one that the settings give."""
DROPOUTS = ("dropout", "dropout-maps")
NORM_EPSILON, NORM_MOMENTUM = 1e-5, 0.1


@dataclass(frozen=True)
class LayerSpec:
    word: str
    count: int = 0
    """Maps or units."""
    size: Sides | None = None
    """Of a kernel or a pooling window."""
    padding: Sides = (0, 0)
    stride: Sides = (1, 1)
    dilation: Sides = (1, 1)
    groups: int = 1
    biased: bool = True
    to: Sides | None = None
    """The size of a pooling's output, where its window follows from that."""
    rate: float = 0.0
    epsilon: float = NORM_EPSILON
    momentum: float = NORM_MOMENTUM
    branches: tuple["Specs", ...] = ()
    """An empty one hands on its input."""
    pooling: str | None = None
    activation: str | None = None
    """This and `pooling` are None where the layer leaves the choice to the settings."""
    dense: bool = False
    """Whether it is a full layer or follows one, and so takes `dense_activation`."""
    name: str = ""

    # Only the papers' own networks have the rest.
    table: ConnectionTable | None = None
    shared: bool = True
    copies: int = 1
    """Subsampling maps on each map below."""

    def __str__(self) -> str:
        pool = self.word == "pool"
        branches = " | ".join(as_text(branch) or "same" for branch in self.branches)
        parts = (
            f"{self.word}({branches})" if branches else self.word,
            self.count,
            self.size and not (pool and self.size == (2, 2)) and "{}x{}".format(*self.size),
            self.to and ("global" if self.to == (1, 1) else "to {}x{}".format(*self.to)),
            any(self.padding) and f"pad {sides_text(self.padding)}",
            self.stride != ((pool and self.size) or (1, 1)) and f"stride {sides_text(self.stride)}",
            self.dilation != (1, 1) and f"dilation {sides_text(self.dilation)}",
            self.groups > 1 and f"groups {self.groups}",
            not self.biased and "no-bias",
            self.word in DROPOUTS and repr(self.rate).removesuffix(".0"),
            self.epsilon != NORM_EPSILON and f"epsilon {self.epsilon!r}",
            self.momentum != NORM_MOMENTUM and f"momentum {self.momentum!r}",
            self.pooling,
            self.activation,
        )
        return " ".join(str(part) for part in parts if part)

    @property
    def numbered(self) -> bool:
        return self.word in ("conv", "pool", "full")

    def follows_setting(self, pooling: str) -> bool:
        """Whether the settings choose an activation for this layer, given their `pooling`."""
        if self.activation:
            return self.activation == ACTIVATED
        subsamples = self.word == "pool" and (self.pooling or pooling) == "subsample"
        return subsamples or self.word in ("conv", "full", "add", "activation")


Specs = tuple[LayerSpec, ...]


def as_text(specs: Iterable[LayerSpec]) -> str:
    return ", ".join(map(str, specs))


def sides_text(sides: Sides, times: str = "x") -> str:
    """One number, unless the two differ."""
    return times.join(map(str, dict.fromkeys(sides)))


def flattened(specs: Iterable[LayerSpec]) -> Iterator[LayerSpec]:
    """Every layer in the order in which it computes, so a merge after its branches."""
    for spec in specs:
        for branch in spec.branches:
            yield from flattened(branch)
        yield spec


def each_layer(specs: Specs, change: Callable[[LayerSpec], LayerSpec]) -> Specs:
    """With every layer changed, in the order of `flattened`."""
    return tuple(
        change(replace(spec, branches=tuple(each_layer(b, change) for b in spec.branches)))
        for spec in specs
    )


def each_sequence(specs: Specs, change: Callable[[Specs], Iterable[LayerSpec]]) -> Specs:
    """With every branch changed, and then the sequence itself."""
    inner = (
        replace(spec, branches=tuple(each_sequence(b, change) for b in spec.branches))
        for spec in specs
    )
    return tuple(change(tuple(inner)))


def with_dense_marked(specs: Specs) -> Specs:
    dense = False

    def marked(spec: LayerSpec) -> LayerSpec:
        nonlocal dense
        dense = spec.word == "full" if spec.numbered else dense
        return replace(spec, dense=dense)

    return each_layer(specs, marked)
