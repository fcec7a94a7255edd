"""Tell when the source of a user's function has changed, without importing it."""

import ast
from typing import Any

from fairgate.assertions.base import Inherited
from fairgate.model.values import fingerprint


def source_digest(target: str, suite: Inherited) -> str | None:
    """A digest of a function and of what it uses from its own module.

    The whole file would not do: the agent may live there too, and an edit to the agent would
    then pass for an edit to the evals. Comments and layout do not count.
    """
    module, _, name = target.partition(":")
    stem = module.replace(".", "/")
    places = (f"{root}{stem}{end}" for root in ("", "src/") for end in (".py", "/__init__.py"))
    source = next((text for place in places if (text := suite.read_file(place))), None)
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


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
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
