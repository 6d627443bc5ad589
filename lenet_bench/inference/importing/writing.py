"""A reading as settings. What most layers do becomes a setting, so that it can be ablated."""

from collections import Counter
from dataclasses import replace
from typing import Any

from lenet_bench.inference.importing.reading import Reading
from lenet_bench.inference.importing.watching import Unreadable
from lenet_bench.recipes.choices import SIGMOIDAL
from lenet_bench.recipes.layer_specs import (
    ACTIVATED,
    LayerSpec,
    Specs,
    as_text,
    flattened,
    with_dense_marked,
)


def settings_of(reading: Reading, largest_pixel: int) -> dict[str, Any]:
    """A layer that departs from the commonest activation or pooling names its own."""
    specs = with_dense_marked(reading.specs)
    output = next((spec for spec in reversed(specs) if spec.count), None)
    if not output:
        raise Unreadable("its scores come from several branches, not from one last layer")
    has_head = output is specs[-1] and output.word == "full" and output.biased
    specs = specs[:-1] if has_head else specs
    on_maps, dense = (
        [spec for spec in flattened(specs) if spec.dense == kind and spec is not output]
        for kind in (False, True)
    )
    below, above = _commonest(on_maps), _commonest(dense)
    below = below or (above if not any(spec.count for spec in on_maps) else "none")
    below = below or (output.activation if not specs else None) or "none"
    above = above or ("none" if dense else below)
    settings: dict[str, Any] = {"activation": below}
    if above != below:
        settings["dense_activation"] = above
    if kinds := Counter(spec.pooling for spec in on_maps if spec.pooling and not spec.to):
        settings["pooling"] = kinds.most_common(1)[0][0]
    if not has_head:
        settings["head"] = "none"
    elif output.activation != "none":
        if output.activation not in SIGMOIDAL or output.activation != above:
            raise Unreadable(f"it ends in {output.activation}, unlike its other layers")
        settings["head"] = "squashed"
    if (ends := (reading.offset, largest_pixel * reading.scale + reading.offset)) != (0, 1):
        settings |= {"background": ends[0], "ink": ends[1]}
    if any(any(spec.padding) for spec in on_maps):
        settings["padding_value"] = 0

    def written(specs: Specs, in_sum: bool = False) -> Specs:
        """Without what the settings give them."""
        done = []
        for at, spec in enumerate(specs):
            activation = _activation(specs, at, above if spec.dense else below, in_sum, output)
            pooling = (
                None if spec.pooling == settings.get("pooling") and spec.size else spec.pooling
            )
            branches = tuple(written(branch, spec.word == "add") for branch in spec.branches)
            done.append(replace(spec, activation=activation, pooling=pooling, branches=branches))
        return tuple(done)

    if not specs:
        return settings | {"hidden": (), "architecture": "mlp"}
    return {"layers": as_text(written(specs))} | settings


def _commonest(specs: list[LayerSpec]) -> str | None:
    counts = Counter(spec.activation for spec in specs if spec.activation != "none")
    return counts.most_common(1)[0][0] if counts else None


def _activation(specs: Specs, at: int, setting: str, in_sum: bool, output: LayerSpec) -> str | None:
    """The word for one layer's activation, if it needs any. `in_sum`: these are an add's branch."""

    def norm_between(at: int) -> bool:
        if not 0 <= at < len(specs) - 1 or specs[at] is output:
            return False
        below, above = specs[at], specs[at + 1]
        bare = bool(below.count) and below.activation == "none"
        return bare and above.word == "norm" and above.activation == setting

    spec, own = specs[at], specs[at].activation
    if norm_between(at - 1) or norm_between(at):
        return None
    rest = [(other.word, other.activation) for other in specs[at + 1 :]]
    bare_means_none = spec is output or (in_sum and spec.count and rest == [("norm", "none")])
    if (spec.count or spec.word in ("add", "activation")) and not bare_means_none:
        return None if own == setting else own
    if own == "none":
        return own if spec.word == "norm" else None
    return ACTIVATED if own == setting else own
