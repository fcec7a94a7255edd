"""Tell when the source of a user's function has changed, without importing it."""

import ast
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from fairgate.assertions.assertion import Assertion, Inherited
from fairgate.model.values import fingerprint

_ROOTS = ("", "src/")
_EVERYTHING = "*"
_FUNCTION_FIELDS = {"python": "value", "similar": "model"}
_LONGEST_NAME = 20
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)

_Name = tuple[str, str]
"""A module, and a dotted name in it."""


def source_digest(target: str, suite: Inherited) -> str | None:
    """A digest of a function and of what it uses from its own module.

    The whole file would not do: the agent may live there too, and an edit to the agent would
    then pass for an edit to the evals. Comments and layout do not count.
    Baselines store this digest, so what it covers cannot change.
    """
    module, _, name = target.partition(":")
    source = next(filter(None, map(suite.read_file, _places(module, _ROOTS))), None)
    if source is None:
        return None
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError):
        return fingerprint(source.decode(errors="replace"))
    wanted, used = [name.partition(".")[0]], set[int]()
    for needed in wanted:
        for index, statement in enumerate(statements):
            if index not in used and needed in _defined_by(statement):
                used.add(index)
                names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
                wanted += sorted(names.difference(wanted))
    return fingerprint([_shape(statements[index]) for index in sorted(used)])


def code_digest(assertion: Assertion, suite: Inherited) -> str | None:
    """A digest of the user's function or script, and of what it uses from the project's modules.

    It is compared between two commits, and never stored.
    """
    kind, value = assertion.kind, assertion.value
    function = getattr(assertion, _FUNCTION_FIELDS[kind]) if kind in _FUNCTION_FIELDS else None
    if isinstance(function, str):
        module, _, name = function.partition(":")
        return _digest_of_used((module, name), suite.read_file, _ROOTS)
    if kind != "verify" or not isinstance(value, list):
        return None
    if script := _script(value):
        folder, module = posixpath.split(script.removesuffix(".py"))
        roots = posixpath.join(folder, ""), *_ROOTS
        return _digest_of_used((module, _EVERYTHING), suite.read_file, roots)
    if "-m" in value[:-1]:
        module = value[value.index("-m") + 1]
        return _digest_of_used((module, _EVERYTHING), suite.read_file, _ROOTS)
    return None


def _script(argv: Sequence[str]) -> str | None:
    """Not any `.py` argument: one may name a file that the agent writes."""
    for before, word in zip(["python", *argv], argv, strict=False):
        if word.endswith(".py") and (before == "run" or "python" in posixpath.basename(before)):
            return word
    return None


def _places(module: str, roots: Sequence[str]) -> list[str]:
    stem = module.replace(".", "/")
    return [f"{root}{stem}{end}" for root in roots for end in (".py", "/__init__.py")]


class _Module:
    """The statements and the imports behind each of a module's names."""

    def __init__(self, name: str, path: str, source: bytes) -> None:
        self.is_package = path.endswith("__init__.py")
        self.unparsed = ""
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError, RecursionError):
            tree, self.unparsed = ast.Module([], []), source.decode(errors="replace")
        self.statements: dict[str, list[ast.stmt]] = defaultdict(list)
        self.imports: dict[str, list[_Name]] = defaultdict(list)
        for statement in tree.body:
            if not isinstance(statement, ast.Import | ast.ImportFrom):
                for each in {_EVERYTHING, *_bound_or_altered(statement)}:
                    self.statements[each].append(statement)
        package = name.split(".")[: None if self.is_package else -1]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    module = alias.name if alias.asname else alias.name.partition(".")[0]
                    self.imports[alias.asname or module].append((module, ""))
            elif isinstance(node, ast.ImportFrom):
                above = package[: len(package) + 1 - node.level] if node.level else []
                module = ".".join(filter(None, [*above, node.module]))
                for alias in node.names:
                    self.imports[alias.asname or alias.name].append((module, alias.name))

    def origins(self, dotted: str) -> Iterator[_Name]:
        """Where an imported name comes from."""
        name, _, rest = dotted.partition(".")
        if name == _EVERYTHING:
            return
        for module, attribute in self.imports.get(name, ()):
            yield module, ".".join(filter(None, [attribute, rest])) or _EVERYTHING
        if name not in self.imports and name not in self.statements:
            yield from ((module, dotted) for module, _ in self.imports.get(_EVERYTHING, ()))


@lru_cache(maxsize=64)  # Each case may give one script arguments of its own.
def _digest_of_used(
    start: _Name, read: Callable[[str], bytes | None], roots: tuple[str, ...]
) -> str:
    sources: dict[str, bytes | None] = {}
    try:
        used = _used(start, lambda path: sources.setdefault(path, read(path)), roots)
    except RecursionError:  # An expression is too deep to walk, so all that was read counts.
        return fingerprint(sources)
    return fingerprint(sorted(used))


def _used(start: _Name, read: Callable[[str], bytes | None], roots: Sequence[str]) -> set[str]:
    """A digest of each statement and import that a name leads to, from module to module."""
    modules: dict[str, _Module | None] = {}
    digests: dict[object, str] = {}
    waiting, seen = [start], {start}
    while waiting:
        module, dotted = waiting.pop()
        name, _, rest = dotted.partition(".")
        if module not in modules:
            present = (
                _Module(module, at, text) for at in _places(module, roots) if (text := read(at))
            )
            modules[module] = next(present, None)
        found = modules[module]
        further: list[_Name] = []
        if found:
            digests[module] = fingerprint(found.unparsed)
            further += found.origins(dotted)
            digests |= {origin: fingerprint(origin) for origin in further}
            for statement in found.statements.get(name, ()):
                if statement not in digests:
                    digests[statement] = fingerprint(_shape(statement))
                    further += [(module, each) for each in _free_names(statement)]
        if (not found or found.is_package) and name != _EVERYTHING:
            further.append((f"{module}.{name}", rest or _EVERYTHING))
        # A circle of imports can make a name longer each time round.
        waiting += [at for at in set(further) - seen if ".".join(at).count(".") < _LONGEST_NAME]
        seen.update(further)
    return set(digests.values())


def _bound_or_altered(node: ast.AST) -> Iterator[str]:
    """The module's names that a statement sets, as `RULES = {}`, `RULES[1] = 2` and
    `RULES.update()` do, also inside an `if` or a `try`."""
    if isinstance(node, _DEFINITIONS):
        yield node.name
    elif isinstance(node, ast.If) and "__name__" in _free_names(node.test):
        return
    elif isinstance(getattr(node, "ctx", None), ast.Store):
        yield from (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        if isinstance(node.value.func, ast.Attribute) and (dotted := _dotted(node.value.func)):
            yield dotted.partition(".")[0]
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _bound_or_altered(child)


def _free_names(node: ast.AST) -> set[str]:
    """The dotted names that code reads, without its functions' own variables."""
    if dotted := _dotted(node):
        return {dotted}
    names = set[str]().union(*map(_free_names, ast.iter_child_nodes(node)))
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return names
    own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    own.update(name for each in node.body for name in _defined_by(each))
    own.difference_update(*(each.names for each in ast.walk(node) if isinstance(each, ast.Global)))
    return {name for name in names if name.partition(".")[0] not in own} | _free_names(node.args)


def _dotted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        return (holder := _dotted(node.value)) and f"{holder}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
        return set()
    nodes = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
    return {node.id for node in nodes if isinstance(node.ctx, ast.Store)}


def _shape(node: Any) -> Any:
    """Unlike `ast.dump`, the same in every Python version, since empty fields are left out."""
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        fields = {name: _shape(value) for name, value in ast.iter_fields(node) if value}
        return [type(node).__name__, fields]
    return [_shape(item) for item in node] if isinstance(node, list) else node
