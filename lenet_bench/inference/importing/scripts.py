"""A Python file that was written with no thought of us, and may train or download as it runs."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from symtable import symtable

_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_CHANGES = re.compile(
    r"(add|append|clear|extend|insert|merge|pop|register|remove|reverse|set|sort|update)(_.+)?"
    r"|apply|setdefault|[a-z]\w*_"
)
"""Methods that change the object that they are called on."""
_INITS = re.compile(r"(.+\.)?init\.\w+|(kaiming|xavier|orthogonal|constant|zeros|ones)\w*_")
_TRAINING = re.compile(
    r"(.+\.)?(optim\.[A-Z]\w+|Adam\w*|SGD|\w+LR|\w+Loss|Normalize|Random[A-Z]\w+)"
)


def defined_names(tree: ast.Module) -> set[str]:
    return {name for statement in _on_import(tree) for name in _bound(statement)}


def needed_for(name: str, tree: ast.Module) -> ast.Module:
    """The top-level statements that make or change `name`, and those that these need."""
    body = _on_import(tree)
    functions = {s.name: s for s in body if isinstance(s, ast.FunctionDef)}
    owners, changes, trained = _owners(body), [], False
    for statement in body:
        trained |= _trains(statement, functions)
        parts = {part for node in _run_at_once(statement) for part in _mutated(node)}
        parts |= {*_changed_by_calls(statement, functions)}
        # What a script does to a module from its training on is no part of the net.
        changes.append({*_bound(statement), *(() if trained else _with_owners(parts, owners))})
    needed, kept = {name, "*", "sys"}, set[int]()
    while new := {at for at, names in enumerate(changes) if names & needed} - kept:
        kept |= new
        needed |= {used for at in new for used in _globals_used(body[at])}
    return ast.Module([body[at] for at in sorted(kept)], [])


def training_calls(tree: ast.Module) -> list[str]:
    """Its optimizers, schedules, losses and transforms, as they are written."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    found = [call for call in calls if _TRAINING.fullmatch(ast.unparse(call.func))]
    return list(dict.fromkeys(ast.unparse(c) for c in sorted(found, key=lambda c: c.lineno)))


def _on_import(tree: ast.Module) -> list[ast.stmt]:
    return [
        statement
        for statement in tree.body
        if not isinstance(statement, ast.If)
        or ast.unparse(statement.test) != "__name__ == '__main__'"
        or statement.orelse
    ]


def _globals_used(statement: ast.AST) -> set[str]:
    """A function's own variables are left out: a script may well have an `x` too."""
    used, scopes = set(), [symtable(ast.unparse(statement), "", "exec")]
    for scope in scopes:
        scopes += scope.get_children()
        inner = scope.get_type() == "function"
        for symbol in scope.get_symbols():
            if symbol.is_global() if inner else symbol.is_referenced():
                used.add(symbol.get_name())
    return used


def _bound(statement: ast.AST) -> Iterator[str]:
    for node in _run_at_once(statement):
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield node.name
            case ast.ImportFrom(module="__future__"):
                yield "*"
            case ast.alias():
                yield (node.asname or node.name).partition(".")[0]
            case ast.Name(ctx=ast.Store() | ast.Del()):
                yield node.id


def _mutated(node: ast.AST) -> Iterator[str]:
    """The names whose objects it changes."""
    match node:
        case (
            ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del())
        ):
            yield from _root(node)
        case ast.Expr(ast.Call(ast.Name("setattr"), [target, *_])):
            yield from _root(target)
        case ast.Expr(ast.Call(function, [target, *_])) if _INITS.fullmatch(ast.unparse(function)):
            yield from _root(target)
        case ast.Expr(ast.Call(ast.Attribute(target, method))) if _CHANGES.fullmatch(method):
            yield from _root(target)
        case ast.Global(names):
            yield from names


def _changed_by_calls(statement: ast.AST, functions: dict[str, ast.FunctionDef]) -> Iterator[str]:
    """What the file's own functions change, where a statement calls them."""
    for call in _run_at_once(statement):
        if isinstance(call, ast.Call) and (function := functions.get(ast.unparse(call.func))):
            others = {name: f for name, f in functions.items() if f is not function}
            changed = {name for node in ast.walk(function) for name in _mutated(node)}
            changed = _with_owners(changed, _owners(function.body))
            changed |= {name for part in function.body for name in _changed_by_calls(part, others)}
            yield from changed & _globals_used(function)
            given = {word.arg: word.value for word in call.keywords}
            given |= zip((a.arg for a in function.args.args), call.args, strict=False)
            yield from (name for word in changed & given.keys() for name in _root(given[word]))


def _trains(code: ast.AST, functions: dict[str, ast.FunctionDef]) -> bool:
    """Whether it calls `backward`, itself or through the file's own functions."""
    for call in (node for node in _run_at_once(code) if isinstance(node, ast.Call)):
        others = dict(functions)
        body = getattr(others.pop(name := ast.unparse(call.func), None), "body", ())
        if name.endswith(".backward") or any(_trains(statement, others) for statement in body):
            return True
    return False


def _owners(body: list[ast.stmt]) -> dict[str, set[str]]:
    """For each name that stands for a part of something else, that thing's name.

    `layer` is a part of `model` after `layer = model[0]`, or `for layer in model.modules()`.
    """
    nodes = [node for statement in body for node in _run_at_once(statement)]
    libraries = {name for node in nodes if isinstance(node, ast.alias) for name in _bound(node)}
    owners: dict[str, set[str]] = defaultdict(set)
    for node in nodes:
        match node:
            case ast.For(target, whole) | ast.comprehension(target, whole):
                wholes = {name.id for name in ast.walk(whole) if isinstance(name, ast.Name)}
            case ast.Assign([target], ast.Attribute() | ast.Subscript() | ast.Name() as whole):
                wholes = set(_root(whole))
            case _:
                continue

        for name in (part.id for part in ast.walk(target) if isinstance(part, ast.Name)):
            owners[name] |= wholes - libraries
    return owners


def _with_owners(names: set[str], owners: dict[str, set[str]]) -> set[str]:
    more = {owner for name in names for owner in owners.get(name, ())} - names
    return _with_owners(names | more, owners) if more else names


def _run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    """A node and its parts, but not the insides of definitions."""
    yield node
    if not isinstance(node, _DEFINITIONS | ast.Lambda):
        for field, value in ast.iter_fields(node):
            if not (isinstance(node, ast.comprehension) and field == "target"):
                for child in value if isinstance(value, list) else [value]:
                    yield from _run_at_once(child) if isinstance(child, ast.AST) else ()


def _root(node: ast.AST) -> Iterator[str]:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    # A library's settings shape no layer, and would outlast the reading.
    if isinstance(node, ast.Name) and node.id not in ("torch", "np", "numpy"):
        yield node.id
