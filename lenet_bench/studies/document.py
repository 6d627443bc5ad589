"""A study as a tree of text, with the line of every key and value.

Scalars stay as they were typed, and each key later reads its own. So `"10"` equals `10`, while a
label `1.10` or `no` is never taken for a number or a truth value.
"""

import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, ReusedAnchorWarning
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from lenet_bench.errors import InputError
from lenet_bench.inference.modules import resolve_base
from lenet_bench.recipes.registry import Registry

MAX_BYTES = 128 * 1024
MAX_VALUES = 200_000
MAX_DEPTH = 12

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""

NUMBER_ADVICE = "write numbers with a decimal point and no thousands separator, as in 0.01 or 10000"

_NO_BREAK_SPACE = re.compile(rb"^[ -]*+(\w++:)?\xc2\xa0", re.MULTILINE)
_TAG = "tag:yaml.org,2002:"
_PLAIN = {"map", "seq", "str", "int", "float", "bool", "null", "timestamp", "value", "merge"}


@dataclass
class Document:
    file: str = ""
    """Empty for a study given as a mapping, whose errors name the keys instead of a line."""
    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    folder: Path = Path()
    """Where its paths start."""
    registry: Registry = field(default_factory=Registry)
    """The plugins and modules that it may name."""
    _values: int = 0

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            with path.open("rb") as stream:
                content = stream.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        if len(content) > MAX_BYTES:
            raise InputError(f"{path}: a study file may have at most {MAX_BYTES // 1024} KiB")
        return replace(cls.parse(content, str(path)), folder=path.absolute().parent)

    @classmethod
    def parse(cls, content: bytes, file: str) -> "Document":
        document = cls(file)
        root = _compose(content, file)
        document.data = root and document._from_node(root, ())
        return document

    @classmethod
    def of(cls, values: Mapping[str, Any], folder: Path, registry: Registry) -> "Document":
        document = cls(folder=folder, registry=registry)
        document.data = document._from_python(values, ())
        return document

    def error(self, place: Place, message: str) -> InputError:
        """An error that says where `place` is. A place under `--set` is not in the file."""
        if place[:1] == ("--set",) or not self.file:
            keys = [key for key in place if isinstance(key, str)]
            where = (" " if keys[:1] == ["--set"] else ".").join(keys)
        else:
            known = (self.lines.get(place[:n]) for n in range(len(place), 0, -1))
            where = f"{self.file}:{next(filter(None, known), 1)}"
        return InputError(f"{where}: {message}" if where else message)

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Blame `place` for an `InputError` raised inside."""
        try:
            yield
        except InputError as error:
            raise self.error(place, str(error)) from None

    def _count(self, place: Place) -> None:
        self._values += 1
        if self._values > MAX_VALUES:
            raise self.error(place, f"a study may hold {MAX_VALUES:,} values, aliases expanded")
        if len(place) > MAX_DEPTH:
            raise self.error(place, f"a study may be nested at most {MAX_DEPTH} deep")

    def _from_python(self, value: Any, place: Place) -> Any:
        self._count(place)
        if callable(value) and "base" in place[-2:]:
            with self.at(*place):
                return resolve_base(value, self.folder, self.registry)
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, Mapping):
            return {str(k): self._from_python(v, (*place, str(k))) for k, v in value.items()}
        if isinstance(value, Collection) and not isinstance(value, str | bytes):
            items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
            return [self._from_python(item, (*place, i)) for i, item in enumerate(items)]
        return None if value is None else str(value)

    def _from_node(self, node: Node, place: Place) -> Any:
        self.lines.setdefault(place, node.start_mark.line + 1)
        self._count(place)
        kind = str(node.tag).removeprefix(_TAG)
        if kind not in _PLAIN:
            raise self.error(place, f"a study holds plain values only, not the tag {kind}")
        if isinstance(node, ScalarNode):
            return None if kind == "null" else _text(node.value)
        if line := _decimal_comma(node):
            raise InputError(f"{self.file}:{line}: a comma splits a number; {NUMBER_ADVICE}")
        if isinstance(node, SequenceNode):
            return [self._from_node(item, (*place, i)) for i, item in enumerate(node.value)]
        return self._from_mapping(node, place)

    def _from_mapping(self, node: Node, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, ScalarNode):
                raise InputError(f"{self.file}:{line}: a key must be plain text")
            name = _text(key.value)
            if name in own:
                first = self.lines[(*place, name)]
                raise InputError(f'{self.file}:{line}: duplicate key "{name}", as on line {first}')
            self.lines[(*place, name)] = line
            own[name] = self._from_node(value, (*place, name))
        merged = own.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise self.error((*place, "<<"), "<< can merge only mappings")
            own = other | own
        return own


def _text(scalar: str) -> str:
    """JSON, which is YAML too, escapes an emoji as two halves that the parser leaves apart."""
    return scalar.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()


def _compose(content: bytes, file: str) -> Node | None:
    if pasted := _NO_BREAK_SPACE.search(content):
        line = content.count(b"\n", 0, pasted.start()) + 1
        raise InputError(f"{file}:{line}: a no-break space, as web pages have; type a plain one")
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = 2 * MAX_DEPTH
    try:
        with warnings.catch_warnings(action="ignore", category=ReusedAnchorWarning):
            return yaml.compose(content)
    except ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        raise InputError(f"{file}:{line}: {error.reason}; save it as plain UTF-8 text") from None
    except MarkedYAMLError as error:
        line = (error.problem_mark or error.context_mark).line + 1
        raise InputError(f"{file}:{line}: {_explain(error)}") from None
    except (ValueError, OverflowError, AssertionError) as error:
        # ruamel.yaml lets these through for a bad escape or %YAML version.
        raise InputError(f"{file}:{yaml.reader.line + 1}: not valid YAML: {error}") from None


def _explain(error: MarkedYAMLError) -> str:
    problem = str(error.problem)
    if "'\\t'" in problem:
        return "YAML allows no tab here; use spaces"
    if "maximum depth" in problem:
        return f"a study may be nested at most {MAX_DEPTH} deep"
    if "mapping values are not allowed" in problem:
        return "unexpected colon; check the indentation, and put quotes round text that has a colon"
    if error.context and error.context_mark:
        problem += f" {error.context} from line {error.context_mark.line + 1}"
    return f"not valid YAML: {problem}"


def _decimal_comma(node: Node) -> int | None:
    """The line on which `{lr: 0,1}` or `[0,1, 0,2]` has a number that YAML would cut in two.

    `[1,32]` is two numbers, since nothing in it says otherwise.
    """
    mapping = isinstance(node, MappingNode)
    items = [item for pair in node.value for item in pair] if mapping else node.value
    gaps = [(a, b, b.start_mark.index - a.end_mark.index) for a, b in pairwise(items)]
    spaced = mapping or any(gap > 1 for *_, gap in gaps)
    for left, right, gap in gaps:
        if gap == 1 and isinstance(left, ScalarNode) and isinstance(right, ScalarNode):
            split = re.fullmatch(
                r"-?\d+,(0\d)?\d*(?<=\d)([eE]-?\d+)?", f"{left.value},{right.value}"
            )
            if split and (spaced or split[1]) and not (left.style or right.style):
                return left.start_mark.line + 1
    return None
