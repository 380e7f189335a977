"""The keys of a config class in words: each one's type, range, default and meaning."""

import dataclasses
import functools
import types
import typing
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import yaml

from rlx.core.settings import Range

NO_DEFAULT = dataclasses.MISSING
_WORDS = {int: "whole number", float: "number", str: "text", bool: "true or false", Any: "anything"}
_WORDS[types.NoneType] = "`null`"
_BOUNDS = {"ge": "from", "gt": "above", "le": "up to", "lt": "below"}


class Key(NamedTuple):
    name: str
    """Dotted. `NAME` stands for a key of your own, and `N` for a place in a list."""
    type: str
    default: Any


def _bound(value: float) -> str:
    return (
        f"{value:.0e}".replace("+0", "").replace("+", "")
        if value >= 1e7 and str(value)[1:].strip("0") == ""
        else f"{value:,}"
    )


def type_text(hint: Any) -> str:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        ranges = (vars(each) for each in parts[1:] if isinstance(each, Range))
        ends = (
            f"{_BOUNDS[end]} {_bound(at)}" for each in ranges for end, at in each.items() if at is not None
        )
        return " ".join([type_text(parts[0]), *ends])
    if origin is Literal:
        return ", ".join(f"`{each}`" for each in parts)
    if origin in (typing.Union, types.UnionType):
        return "; or ".join(map(type_text, parts))
    if origin is dict:
        return f"mapping to ({type_text(parts[1])})"
    if origin is list or parts[-1:] == (...,):
        return f"list of ({type_text(parts[0])})"
    if origin is tuple:
        return f"list of {len(parts)} ({'; '.join(dict.fromkeys(map(type_text, parts)))})"
    return _WORDS.get(hint, "mapping")


def _held(hint: Any, path: str) -> Iterator[tuple[Any, str]]:
    """The config classes within a type, each with its key."""
    if dataclasses.is_dataclass(hint):
        yield hint, path
    origin = typing.get_origin(hint)
    step = ".NAME" if origin is dict else ".N" if origin in (tuple, list) else ""
    for part in () if origin in (Annotated, Literal) else typing.get_args(hint):
        yield from _held(part, path + step)


def keys(cls: Any, prefix: str = "", within: tuple[type, ...] = ()) -> Iterator[Key]:
    """A class's keys, and those of the classes that it holds, with the defaults that the classes have."""
    hints = typing.get_type_hints(cls, include_extras=True)
    for field in dataclasses.fields(cls):
        name, hint = prefix + field.name.removesuffix("_"), hints[field.name]
        if not dataclasses.is_dataclass(hint):
            default = field.default if field.default_factory is NO_DEFAULT else field.default_factory()
            yield Key(name, type_text(hint), default)
        for inner, path in _held(hint, name):
            if inner is not cls and inner not in within:
                yield from keys(inner, f"{path}.", (*within, cls))


@functools.cache
def _comments(file: Path) -> dict[str, str]:
    """The comment at the end of each line of a config file, by its dotted key."""
    text = file.read_text(encoding="utf-8")
    lines = text.splitlines()

    def walk(node: yaml.Node | None, prefix: str) -> Iterator[tuple[str, str]]:
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if comment := lines[key.start_mark.line].partition("  # ")[2]:
                yield prefix + key.value, comment
            yield from walk(value, f"{prefix}{key.value}.")

    return dict(walk(yaml.compose(text, yaml.CSafeLoader), ""))


@functools.cache
def _glossary() -> dict[str, dict[str, str]]:
    return yaml.load(Path(__file__).with_name("meanings.yaml").read_bytes(), yaml.CSafeLoader)


def meaning(key: str, group: str, plugin: str, files: Iterable[Path]) -> str:
    """What meanings.yaml says of a key within its group, or else its first comment in `files`."""
    sections = (_glossary().get(name, {}) for name in (f"{group}={plugin}", group, "any"))
    last = key.partition(".N.")[2] and f"N.{key.partition('.N.')[2]}"
    said = (section.get(key) or section.get(last) for section in sections)
    places = key, f"{group}.{key}", f"{plugin}.{key}"
    commented = (_comments(file).get(place) for file in files for place in places)
    return next(filter(None, said), None) or next(filter(None, commented), "")
