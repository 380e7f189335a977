"""Reading a plugin's config class without importing the plugin.

Importing torch takes seconds, and a mistake in a value should be reported before that. So only the
statements that the config class depends on are run. A real check follows once the plugin is imported.
"""

import ast
import contextlib
import functools

from rlx.core import registry


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _config_expression(tree: ast.Module, target: str) -> ast.expr | None:
    """The value of `Config` in the class that is registered as `target`."""
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and f"register({target!r})" in map(
            ast.unparse, node.decorator_list
        ):
            for line in node.body:
                if isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) == "Config":
                    return line.value
    return None


def _needed(tree: ast.Module, names: set[str]) -> list[ast.stmt]:
    """The top-level statements that define `names`, and those that they depend on in turn."""
    kept: list[ast.stmt] = []
    for node in reversed(tree.body):
        if isinstance(node, ast.Import | ast.ImportFrom):
            node.names = [
                alias for alias in node.names if (alias.asname or alias.name.split(".")[0]) in names
            ]
            wanted = bool(node.names)
        elif isinstance(node, ast.ClassDef | ast.FunctionDef):
            wanted = node.name in names
        else:
            wanted = isinstance(node, ast.Assign) and bool(_names(node.targets[0]) & names)
        if wanted:
            kept.insert(0, node)
            names = names | _names(node)
    return kept


@functools.cache
def config_class(target: str) -> type | None:
    """A copy of the config class of the plugin called `target`, if its file makes that plain."""
    found = []
    for source in registry.mentioning(target):
        with contextlib.suppress(Exception):  # The real import reports it.
            tree = ast.parse(source.path.read_bytes())
            if expression := _config_expression(tree, target):
                scope = {"__name__": __name__}
                exec(compile(ast.Module(_needed(tree, _names(expression)), []), source.path, "exec"), scope)
                found.append(eval(ast.unparse(expression), scope))
    return found[0] if len(found) == 1 else None
