"""The settings of the two envs that decision graphs bring. This file imports no torch."""

from dataclasses import field
from typing import Annotated, Literal

from rlx.core.env import EnvConfig
from rlx.core.settings import NonNegative, Positive, Range, settings


def listed(names: str | tuple[str, ...]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names


@settings
class LogsConfig(EnvConfig):
    graph: str
    data: str | tuple[str, ...]


@settings
class GraphConfig(EnvConfig):
    model: str
    control: str | tuple[str, ...]
    reward: str
    graph: str | None = None
    horizon: Literal["auto"] | Annotated[int, Range(ge=1, le=1_000_000)] = "auto"
    starts: Literal["auto", "first", "any"] = "auto"
    members: Literal["first", "second", "all"] = "first"
    penalty: NonNegative = 1.0
    rate_limit: Positive | dict[str, Positive | tuple[Positive, ...]] | None = None
    tunable: dict[str, float | tuple[float, ...]] = field(default_factory=dict)
    allow_unexplored: bool = False
    training: bool = True
