"""Plugins by kind and name.

Plugins come from packages with an `rlx.plugins` entry point, ours included, and from folders added with
`add_folder`. Looking up a name imports only the files that seem to register it.
"""

import functools
import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from rlx.core.errors import InputError, describe, suggest

KINDS = ("env", "agent", "network", "memory", "source")
"""A run has one plugin of each of these kinds, and any number of callbacks."""
EVERY_KIND = (*KINDS, "callback")
LOCAL_PACKAGE = "rlx_local_plugins"
T = TypeVar("T", bound=type)


@dataclass(frozen=True)
class Source:
    """A file that may register plugins."""

    module: str
    path: Path
    origin: str


@dataclass(frozen=True)
class Choice:
    """A selected plugin with its checked config."""

    kind: str
    target: str
    config: Any

    @functools.cached_property
    def cls(self) -> Any:
        return lookup(self.kind, self.target)

    def build(self, *arguments: Any) -> Any:
        return self.cls(self.config, *arguments)


_registered: dict[tuple[str, str], dict[str, type]] = {}
_folders: list[Path] = []
broken: dict[Source, str] = {}
"""The files that failed to import, with the reason."""


def register(name: str) -> Callable[[T], T]:
    """Class decorator that makes a plugin selectable as `_target_: name`."""

    def add(cls: T) -> T:
        kind = getattr(cls, "kind", None)
        if kind not in EVERY_KIND:
            raise TypeError(f"{cls.__name__} must subclass Env, Agent, Network, Memory, Source or Callback")
        _registered.setdefault((kind, name), {})[cls.__module__] = cls
        return cls

    return add


def add_folder(folder: Path) -> None:
    """Look for plugins in the Python files under `folder` too."""
    importlib.invalidate_caches()  # A notebook may have written a file since the last look.
    if folder.is_dir() and folder not in _folders:
        _folders.append(folder)


def folders() -> list[Path]:
    return list(_folders)


def _files(root: Path, package: str) -> Iterator[tuple[str, Path]]:
    for path in sorted(filter(Path.is_file, root.rglob("*.py"))):
        parts = path.relative_to(root).with_suffix("").parts
        yield ".".join((package, *parts)).removesuffix(".__init__"), path


@functools.cache
def _installed() -> list[Source]:
    found = []
    for point in importlib.metadata.entry_points(group="rlx.plugins"):
        origin = point.dist.name if point.dist else point.name
        try:
            spec = importlib.util.find_spec(point.module)  # This imports the packages above it.
            if spec is None or spec.origin is None:
                raise ModuleNotFoundError(f"No module named '{point.module}'")
        except (Exception, SystemExit) as error:
            broken[Source(point.module, Path(point.module), origin)] = describe(error)
            continue
        path = Path(spec.origin).resolve()
        files = _files(path.parent, point.module) if path.stem == "__init__" else [(point.module, path)]
        found += [Source(module, file, origin) for module, file in files]
    return list(dict.fromkeys(found))


@functools.cache
def config_folders() -> dict[Path, str]:
    """The `conf` folder of each other installed package that has plugins, with that package's name."""
    found = {}
    for top, origin in sorted({(each.module.partition(".")[0], each.origin) for each in _installed()}):
        spec = importlib.util.find_spec(top)
        for place in (spec and top != "rlx" and spec.submodule_search_locations) or ():
            if Path(place, "conf").is_dir():
                found[Path(place, "conf")] = origin
    return found


def _sources() -> list[Source]:
    return _installed() + [
        Source(module, path, str(path.relative_to(folder.parent)))
        for folder in _folders
        for module, path in _files(folder, LOCAL_PACKAGE)
    ]


def make_local_package() -> None:
    """One package over the user's folders, so that their files can import each other relatively."""
    if _folders:
        spec = importlib.machinery.ModuleSpec(LOCAL_PACKAGE, None, is_package=True)
        package = sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec))
        package.__path__ = [str(folder) for folder in _folders]


def _load(source: Source) -> None:
    make_local_package()
    try:
        importlib.import_module(source.module)
    except (Exception, SystemExit) as error:
        broken[source] = describe(error)


def preload(modules: Sequence[str]) -> None:
    """Import these installed plugin files, and those in these packages, before they are asked for."""
    for source in _installed():
        if source.module.startswith(tuple(modules)):
            _load(source)


def available(kind: str) -> dict[str, tuple[Any, str]]:
    """Every plugin of a kind, with where it came from. This imports them all."""
    origins = {}
    for source in _sources():
        _load(source)
        origins[source.module] = source.origin
    return {
        name: (cls, origins.get(module, module))
        for (found_kind, name), classes in sorted(_registered.items())
        if found_kind == kind
        for module, cls in classes.items()
    }


def _words(path: Path) -> tuple[set[str], set[str]]:
    """The names that a file seems to register, and all that it has in quotes."""
    found = re.findall(r"""(register\()?["']([^"'\n]+)(?=["'])""", path.read_text("utf-8", "replace"))
    return {word for call, word in found if call}, {word for _, word in found}


_installed_words = functools.cache(_words)


def mentioning(name: str) -> list[Source]:
    """The files that may register `name`."""
    words = [
        (source, (_words if source.module.startswith(LOCAL_PACKAGE) else _installed_words)(source.path))
        for source in _sources()
    ]
    # A name such as "auto" is also a word in other files, and importing those takes time.
    plain = [source for source, (registered, _) in words if name in registered]
    return plain or [source for source, (_, quoted) in words if name in quoted]


def lookup(kind: str, target: str) -> Any:
    """The plugin class for a registered name or a dotted path."""
    if "." in target:
        return _import_dotted(kind, target)
    likely = mentioning(target)
    for source in likely:
        _load(source)
    if (kind, target) not in _registered:
        for source in broken.keys() & likely:
            raise InputError(f"The plugin file {source.path} failed to load: {broken[source]}")
        if target not in (names := available(kind)):
            raise InputError(f"There is no {kind} called '{target}'. {suggest(target, names)}")
    classes = _registered[kind, target]
    if len(classes) > 1:
        raise InputError(_clash(kind, target))
    return next(iter(classes.values()))


def _clash(kind: str, name: str) -> str:
    return f"The {kind} '{name}' is registered by {' and '.join(_registered[kind, name])}. Rename one."


def clashes() -> list[str]:
    """A sentence for each name that several of the loaded files register."""
    return [_clash(*key) for key, classes in _registered.items() if len(classes) > 1]


def _import_dotted(kind: str, target: str) -> type:
    module, _, name = target.rpartition(".")
    refusal = f"_target_ '{target}' is not an rlx {kind} plugin"
    if "__main__" in module:
        raise InputError(f"{refusal}.")
    try:
        cls = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise InputError(f"{refusal}: {describe(error)}") from error
    ours = isinstance(cls, type) and any(base.__module__.startswith("rlx.") for base in cls.__mro__)
    if not ours or getattr(cls, "kind", None) != kind:
        raise InputError(f"{refusal}. It must subclass rlx's {kind.title()}; see `rlx list`.")
    return cls
