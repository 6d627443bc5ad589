"""The `layers` setting: its words, read into specs and written back."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from lenet_bench.errors import unknown
from lenet_bench.recipes.registry import NO_PLUGINS, Registry

ConnectionTable = tuple[tuple[int, ...], ...]
"""For each map or unit, the maps below that it reads."""

MAX_LAYERS = 64
MAX_SIDE = 64
"""Of a kernel, a pooling window, a padding or a stride."""
ACTIVATED = "activated"
"""In place of an activation's name: the one that the settings give."""

FORMS = {
    "conv": "conv MAPS KxK [pad P] [stride S] [ACTIVATION]",
    "pool": "pool [KxK] [stride S] [POOLING] [ACTIVATION]",
    "full": "full UNITS [ACTIVATION]",
    "norm": "norm [ACTIVATION]",
    "dropout": "dropout P",
    "dropout-maps": "dropout-maps P",
}


@dataclass(frozen=True)
class LayerSpec:
    """A hidden layer, before the settings and the input's shape are applied to it."""

    word: str
    count: int = 0
    """Maps or units."""
    size: int = 0
    """The side of a kernel or a pooling window."""
    padding: int = 0
    stride: int = 1
    rate: float = 0.0
    pooling: str | None = None
    activation: str | None = None
    """This and `pooling` are None where the layer leaves the choice to the settings."""

    # Only the papers' own networks have the rest.
    name: str = ""
    table: ConnectionTable | None = None
    shared: bool = True
    copies: int = 1
    """Subsampling maps on each map below."""

    def __str__(self) -> str:
        pool = self.word == "pool"
        parts = (
            self.word,
            self.count,
            self.size and not (pool and self.size == 2) and f"{self.size}x{self.size}",
            self.padding and f"pad {self.padding}",
            self.stride != (self.size if pool else 1) and f"stride {self.stride}",
            self.word.startswith("dropout") and repr(self.rate).removesuffix(".0"),
            self.pooling,
            self.activation,
        )
        return " ".join(str(part) for part in parts if part)

    def follows_setting(self, pooling: str) -> bool:
        """Whether the settings choose an activation for this layer, given their `pooling`."""
        if self.activation:
            return self.activation == ACTIVATED
        subsamples = self.word == "pool" and (self.pooling or pooling) == "subsample"
        return subsamples or self.word in ("conv", "full")


def parse_layers(text: str, registry: Registry = NO_PLUGINS) -> tuple[LayerSpec, ...]:
    """The layers that `text` lists. Raises `ValueError`, naming the one at fault."""
    return _parsed(text, tuple(registry.names("pooling")), tuple(registry.names("activation")))


@lru_cache(maxsize=1024)
def _parsed(
    text: str, poolings: tuple[str, ...], activations: tuple[str, ...]
) -> tuple[LayerSpec, ...]:
    if comma := re.search(r"\d+,\d+", text):
        raise ValueError(f'"{comma[0]}" in layers is ambiguous; write numbers as 0.5 and 1000')
    items = [" ".join(item.split()) for item in re.split(r"[,;\n]", text.lower()) if item.strip()]
    if not items:
        raise ValueError("layers is empty; for no hidden layer use architecture: mlp, hidden: []")
    if len(items) > MAX_LAYERS:
        raise ValueError(f"layers lists {len(items):,} layers; the limit is {MAX_LAYERS}")
    specs: list[LayerSpec] = []
    for place, item in enumerate(items, 1):
        try:
            specs.append(_spec(item, poolings, activations))
            if specs[-1].size and any(spec.word == "full" for spec in specs):
                raise ValueError("a full layer below it has left no maps to work on")
        except ValueError as error:
            raise ValueError(f'layer {place} of layers, "{item[:60]}": {error}') from None
    return tuple(specs)


def _spec(item: str, poolings: tuple[str, ...], activations: tuple[str, ...]) -> LayerSpec:
    word, *rest = re.sub(r"(?<=\d) ?[x×*] ?(?=\d)", "x", item).split()
    if word not in FORMS:
        raise ValueError(unknown("layer", word, FORMS))
    misread = ValueError(f'write it as "{FORMS[word]}"')

    def take(pattern: str) -> str:
        if not rest or not re.fullmatch(pattern, rest[0]):
            raise misread
        return rest.pop(0)

    if word.startswith("dropout"):
        rate = float(take(r"(\d+\.?\d*|\.\d+)(e-\d+)?"))
        if rest:
            raise misread
        if rate >= 1:
            raise ValueError("the share to drop must be below 1")
        return LayerSpec(word, rate=rate)

    spec = LayerSpec(word, int(take(r"[1-9]\d{0,8}")) if word in ("conv", "full") else 0)
    sizes = {"size": 2} if word == "pool" else {}
    if word == "conv" or (word == "pool" and rest and rest[0][0].isdigit()):
        height, width = map(int, take(r"\d{1,9}x\d{1,9}").split("x"))
        if height != width:
            raise ValueError("kernels and windows must be square")
        sizes["size"] = height
    options = {"conv": {"pad": "padding", "stride": "stride"}, "pool": {"stride": "stride"}}
    free = options.get(word, {})
    while rest:
        name = rest.pop(0)
        if name in free and rest and rest[0].isdigit():
            sizes[free.pop(name)] = int(take(r"\d{1,9}"))
        elif word == "pool" and name in poolings and not spec.pooling:
            spec = replace(spec, pooling=name)
        elif name in (*activations, ACTIVATED) and not spec.activation:
            spec = replace(spec, activation=name)
        elif name[0].isalpha() and name not in ("pad", "stride", *poolings, *activations):
            known = (*free, *(poolings if word == "pool" else ()), *activations)
            raise ValueError(unknown("word", name, known))
        else:
            raise misread
    for name, value in sizes.items():
        least = 0 if name == "padding" else 1
        if not least <= value <= MAX_SIDE:
            raise ValueError(f"its {name} must be from {least} to {MAX_SIDE}")
    size = sizes.get("size", 0)
    stride = sizes.get("stride", size if word == "pool" else 1)
    return replace(spec, size=size, padding=sizes.get("padding", 0), stride=stride)
