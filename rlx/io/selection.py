"""Which metrics `tracking.metrics` sends on from the run folder."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase


def as_list(patterns: str | Sequence[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def selected(names: Iterable[str], patterns: str | Sequence[str]) -> list[str]:
    wanted = as_list(patterns)
    return [name for name in names if name != "step" and any(fnmatchcase(name, each) for each in wanted)]
