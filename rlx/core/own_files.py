"""Finding the user's own Python files, as opposed to those of installed libraries."""

import ast
import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from rlx.core import registry

_OURS = ("rlx", "hydra_plugins")


def roots() -> list[Path]:
    """The folders on the import path that hold no installed library."""
    folders = (Path(entry).absolute() for entry in sys.path)
    installed = (Path(os.__file__).parent, Path(sys.prefix) / "bin")
    return [
        folder
        for folder in folders
        if not {"site-packages", "dist-packages"} & set(folder.parts)
        and not any(map(folder.is_relative_to, installed))
    ]


def imported() -> dict[str, bytes]:
    """The content of each of the user's own files that has been imported, by its path from its root."""
    folders, files = roots(), {}
    starts = tuple(map(os.fspath, folders))  # Strings, since there are thousands of modules.
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        if (
            name.partition(".")[0] in _OURS
            or not isinstance(file, str)
            or not (file.endswith(".py") and file.startswith(starts))
        ):
            continue
        stem = name.replace(registry.LOCAL_PACKAGE, "plugins").replace(".", "/")
        relative = f"{stem}/__init__.py" if file.endswith("__init__.py") else f"{stem}.py"
        if file.replace(os.sep, "/").endswith(relative) and any(
            root / relative == Path(file) for root in folders
        ):
            files[relative] = Path(file).read_bytes()
    return dict(sorted(files.items()))


def _files_of(module: str) -> Iterator[tuple[str, bytes]]:
    """The user's own files that importing `module` would run. This runs none."""
    parts = module.replace(registry.LOCAL_PACKAGE, "plugins").split(".")
    if parts[0] in _OURS or not all(part.replace("-", "_").isidentifier() for part in parts):
        return
    try:
        spec = importlib.util.find_spec(parts[0])
    except ValueError:  # A module that was made by hand.
        return
    places = [] if spec is None else spec.submodule_search_locations or [spec.origin or ""]
    for root in {Path(place).parent for place in places} & set(roots()):
        for depth in range(1, len(parts) + 1):
            stem = "/".join(parts[:depth])
            for relative in (f"{stem}.py", f"{stem}/__init__.py"):
                if (root / relative).is_file():
                    yield relative, (root / relative).read_bytes()


def _imports(relative: str, content: bytes) -> Iterator[str]:
    with contextlib.suppress(SyntaxError, ValueError):  # Whoever imports the file reports it.
        for node in ast.walk(ast.parse(content)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                above = relative.split("/")[: -node.level] if node.level else []
                package = ".".join(filter(None, (*above, node.module)))
                yield from (package, *(f"{package}.{alias.name}" for alias in node.names))


def needed(modules: Iterable[str] = ()) -> dict[str, bytes]:
    """What another machine needs: the files imported so far, the plugins, `modules`, and all they import.

    An import inside a function counts, although it may not have run yet.
    """
    files = imported()
    for folder in registry.folders():
        plugins = filter(Path.is_file, folder.rglob("*.py"))
        files |= {f"plugins/{path.relative_to(folder).as_posix()}": path.read_bytes() for path in plugins}
    waiting = {*modules, *(name for each in files.items() for name in _imports(*each))}
    seen: set[str] = set()
    while waiting := waiting - seen:
        seen.add(module := waiting.pop())
        for relative, content in _files_of(module):
            if relative not in files:
                files[relative] = content
                waiting.update(_imports(relative, content))
    return dict(sorted(files.items()))
