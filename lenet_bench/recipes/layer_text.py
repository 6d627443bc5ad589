"""The text of the `layers` setting, read into specs."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from lenet_bench.errors import unknown
from lenet_bench.recipes.layer_specs import ACTIVATED, LayerSpec, Sides, Specs, with_dense_marked
from lenet_bench.recipes.registry import NO_PLUGINS, Registry

MAX_LAYERS = 512
MAX_NESTING = 8
MAX_SIDE = 64
"""Of a kernel, a pooling window, a padding, a stride or a dilation."""

FORMS = {
    "conv": "conv MAPS KxK [pad P] [stride S] [dilation D] [groups G] [no-bias] [ACTIVATION]",
    "pool": "pool [KxK | global | to KxK] [pad P] [stride S] [POOLING] [ACTIVATION]",
    "full": "full UNITS [no-bias] [ACTIVATION]",
    "norm": "norm [epsilon E] [momentum M] [ACTIVATION]",
    "dropout": "dropout P",
    "dropout-maps": "dropout-maps P",
    "activation": "activation [ACTIVATION]",
    "add": "add(LAYERS | LAYERS ...) [ACTIVATION]",
    "join": "join(LAYERS | LAYERS ...) [ACTIVATION]",
}

_OTHER_WORDS = dict.fromkeys(("identity", "input", "skip", "x"), "same")
_OTHER_WORDS |= dict.fromkeys(("cat", "concat"), "join") | {"sum": "add"}
_COUNT, _NUMBER = r"[1-9]\d{0,8}", r"(\d+\.?\d*|\.\d+)(e-\d+)?"
_WINDOW, _SIDES = r"\d{1,9}x\d{1,9}", r"\d{1,9}(x\d{1,9})?"
_OPTIONS = {
    "conv": {"pad": _SIDES, "stride": _SIDES, "dilation": _SIDES, "groups": _COUNT},
    "pool": {"pad": _SIDES, "stride": _SIDES, "to": _SIDES},
    "norm": {"epsilon": _NUMBER, "momentum": _NUMBER},
}
"""The words that are followed by a value, with the form of that."""
_FLAGS: dict[str, dict[str, dict[str, Any]]] = {
    "conv": {"no-bias": {"biased": False}},
    "full": {"no-bias": {"biased": False}},
    "pool": {"global": {"to": (1, 1)}},
}


def parse_layers(text: str, registry: Registry = NO_PLUGINS) -> Specs:
    """The layers that `text` lists. Raises `ValueError`, naming the one at fault."""
    return _parsed(text, tuple(registry.names("pooling")), tuple(registry.names("activation")))


@lru_cache(maxsize=1024)
def _parsed(text: str, poolings: tuple[str, ...], activations: tuple[str, ...]) -> Specs:
    if comma := re.search(r"\d+,\d+", text):
        raise ValueError(f'"{comma[0]}" in layers is ambiguous; write numbers as 0.5 and 1000')
    parser = _Parser(text, poolings, activations)
    specs = parser.sequence(0)
    if parser.tokens:
        raise ValueError(f'layers has a "{parser.tokens[0]}" outside any add(...) or join(...)')
    if not specs:
        raise ValueError("layers is empty; for no hidden layer use architecture: mlp, hidden: []")
    return with_dense_marked(specs)


class _Parser:
    """Its tokens are the layers' texts, the brackets and bars, and a comma for each separator."""

    def __init__(self, text: str, poolings: tuple[str, ...], activations: tuple[str, ...]) -> None:
        pieces = re.split(r"([,()|])", re.sub(r"[;\n]", ",", text.lower()))
        self.tokens = [" ".join(piece.split()) for piece in pieces if piece.strip()]
        self._poolings, self._activations, self._place = poolings, activations, 0
        if (count := sum(token.split()[0] in FORMS for token in self.tokens)) > MAX_LAYERS:
            raise ValueError(f"layers lists {count:,} layers; the limit is {MAX_LAYERS}")

    def sequence(self, depth: int) -> Specs:
        """The layers up to the end of the text or of a branch."""
        specs: list[LayerSpec] = []
        while self.tokens and self.tokens[0] not in "|)":
            item = self.tokens.pop(0)
            if item == "," or (item == "same" and depth):
                continue
            self._place += 1
            where, branches = f'layer {self._place} of layers, "{item[:60]}"', None
            if item in ("add", "join") and self.tokens[:1] == ["("]:
                branches = self._branches(where, depth + 1)
                item += f" {self.tokens.pop(0)}" if self._at_words() else ""
            try:
                specs.append(self._spec(item, branches))
                if specs[-1].word in ("conv", "pool") and any(s.word == "full" for s in specs):
                    raise ValueError("a full layer below it has left no maps to work on")
            except ValueError as error:
                raise ValueError(f"{where}: {error}") from None
        return tuple(specs)

    def _at_words(self) -> bool:
        return bool(self.tokens) and self.tokens[0] not in ",()|"

    def _branches(self, where: str, depth: int) -> tuple[Specs, ...]:
        if depth > MAX_NESTING:
            raise ValueError(f"{where}: branches go at most {MAX_NESTING} deep")
        branches = []
        while self.tokens and self.tokens.pop(0) != ")":
            written = len(self.tokens) - self.tokens.count(",")
            branches.append(self.sequence(depth))
            if not self.tokens:
                raise ValueError(f"{where}: its bracket is not closed")
            if written == len(self.tokens) - self.tokens.count(","):
                raise ValueError(f'{where}: a branch is empty; for the input itself write "same"')
        if not 2 <= len(branches) <= MAX_SIDE:
            raise ValueError(f'{where}: it needs 2 to {MAX_SIDE} branches, parted by "|"')
        return tuple(branches)

    def _spec(self, item: str, branches: tuple[Specs, ...] | None) -> LayerSpec:
        word, *rest = re.sub(r"(?<=\d) ?[x×*] ?(?=\d)", "x", item).split()
        if word not in FORMS:
            meant = f"activation {word}" if word in self._activations else _OTHER_WORDS.get(word)
            raise ValueError(f'write "{meant}"' if meant else unknown("layer", word, FORMS))
        misread = ValueError(f'write it as "{FORMS[word]}"')
        if self.tokens[:1] == ["("] or (word in ("add", "join") and not branches):
            raise misread

        def take(pattern: str) -> str:
            if not rest or not re.fullmatch(pattern, rest[0]):
                raise misread
            return rest.pop(0)

        if word.startswith("dropout"):
            rate = float(take(_NUMBER))
            if rest:
                raise misread
            if rate >= 1:
                raise ValueError("the share to drop must be below 1")
            return LayerSpec(word, rate=rate)

        given: dict[str, Any] = {"count": int(take(_COUNT))} if word in ("conv", "full") else {}
        if word == "conv" or (word == "pool" and rest and rest[0][0].isdigit()):
            given["size"] = _sides("size", take(_WINDOW))
        options, flags = _OPTIONS.get(word, {}), _FLAGS.get(word, {})
        poolings = self._poolings if word == "pool" else ()
        while rest:
            name = rest.pop(0)
            if name in options and rest and not rest[0][0].isalpha():
                field, value = name.replace("pad", "padding"), take(options[name])
                kind = {_COUNT: int, _NUMBER: float}.get(options[name])
                new = {field: kind(value) if kind else _sides(field, value)}
            elif name in flags:
                new = flags[name]
            elif name in poolings and "pooling" not in given:
                new = {"pooling": name}
            elif name in (*self._activations, ACTIVATED):
                new = {"activation": name}
            elif name[0].isalpha() and name not in (*options, "pad", "stride", *self._poolings):
                known = (*options, *flags, *poolings, *self._activations)
                raise ValueError(unknown("word", name, known))
            else:
                raise misread
            if new.keys() & given.keys():
                raise misread
            given |= new
        return _checked(LayerSpec(word, branches=branches or (), **given), set(given))


def _sides(name: str, text: str) -> Sides:
    rows, columns = map(int, (text.split("x") * 2)[:2])
    least = 0 if name == "padding" else 1
    if min(rows, columns) < least or max(rows, columns) > MAX_SIDE:
        raise ValueError(f"its {name} must be from {least} to {MAX_SIDE}")
    return rows, columns


def _checked(spec: LayerSpec, given: set[str]) -> LayerSpec:
    """With a pooling's window and stride filled in."""
    if spec.count % spec.groups:
        raise ValueError(f"its {spec.count} maps do not divide into {spec.groups} groups")
    if not (0 < spec.epsilon <= 1 and 0 < spec.momentum <= 1):
        raise ValueError("its epsilon and momentum must be above 0, and at most 1")
    if spec.to and given & {"size", "padding", "stride"}:
        raise ValueError("its window follows from its input, so it takes no size, pad or stride")
    if spec.word != "pool" or spec.to:
        return spec
    size = spec.size or (2, 2)
    if any(2 * padding > side for padding, side in zip(spec.padding, size, strict=True)):
        raise ValueError("its padding can be half its window at most")
    return replace(spec, size=size, stride=spec.stride if "stride" in given else size)
