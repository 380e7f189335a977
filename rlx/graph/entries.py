"""The entries of a graph file as text, numbers, lists and mappings, with a message for each wrong one."""

import difflib
import logging
import math
from collections.abc import Collection
from typing import Any

import yaml

from rlx.core.errors import InputError, suggest

log = logging.getLogger(__name__)
TRUTHS = {"true": 1.0, "false": 0.0}
_FLAGS = TRUTHS | {"yes": 1.0, "no": 0.0, "on": 1.0, "off": 0.0, "1": 1.0, "0": 0.0}


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text: YAML would read a category `ON` as true, and `1e-3` as no number."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def parse(source: str) -> Any:
    return yaml.load(source, _TextLoader)


def as_number(word: str) -> float | None:
    try:
        return float(word)
    except ValueError:
        return TRUTHS.get(word.lower())


def text(value: Any, where: str) -> str:
    if not isinstance(value, str | int | float) or value == "":
        raise InputError(f"{where} must be one name or value, not {'empty' if not value else repr(value)}.")
    return str(value)


def texts(value: Any, where: str) -> tuple[str, ...]:
    """A list, or one entry in place of it."""
    entries = value if isinstance(value, list) else [] if value is None else [value]
    return tuple(text(each, f"Each entry of {where}") for each in entries)


def number(value: Any, where: str) -> float:
    found = as_number(text(value, where))
    if found is None or math.isnan(found):
        raise InputError(f"{where} must be a number such as 1.5, not '{value}'.")
    return found


def count(value: Any, where: str, least: int, most: int) -> int:
    found = number(value, where)
    if not (least <= found <= most and found.is_integer()):
        raise InputError(f"{where} must be a whole number from {least} to {most:,}, not {value}.")
    return int(found)


def flag(value: Any, where: str) -> bool:
    if (word := text(value, where).lower()) not in _FLAGS:
        raise InputError(f"{where} must be true or false, not '{value}'.")
    return bool(_FLAGS[word])


def choice(value: Any, where: str, choices: Collection[str]) -> str:
    if (word := text(value, where).lower()) not in choices:
        raise InputError(f"{where} cannot be '{value}'. {suggest(word, choices)}")
    return word


def mapping(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{where} must hold `key: value` entries.")
    return {text(key, f"Each key of {where}"): entry for key, entry in (value or {}).items()}


def options(value: Any, where: str, known: Collection[str]) -> dict[str, Any]:
    """The known keys that have a value. Other tools' keys are passed over, but a likely typo is refused."""
    given = mapping(value, where)
    for key in [key for key in given if key not in known]:
        swapped = [each for each in known if sorted(each) == sorted(key)]
        if near := swapped or difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.75):
            raise InputError(f"{where} has no key '{key}'. Did you mean '{near[0]}'?")
        log.warning("The key '%s' of %s is not one that rlx uses, so it is ignored.", key, where)
    return {key: entry for key, entry in given.items() if key in known and entry is not None}
