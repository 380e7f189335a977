"""What one side's process is asked to do. Every side's environment imports this, so it needs no library."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, Protocol

JAX_SIDES = "sbx", "rejax"


@dataclass(frozen=True)
class Job:
    side: str
    overrides: list[str]
    config: dict
    """What the overrides resolve to."""
    mode: Literal["bare", "steady", "race"] = "bare"
    cores: list[int] | None = None
    """A peer has a thread for each of these."""
    lap: int = 0
    seeds: list[int] = field(default_factory=lambda: [0])
    reference: float | None = None

    def command(self, python: str | Path) -> list[str]:
        return [os.fspath(python), os.fspath(Path(__file__).with_name("worker.py")), json.dumps(asdict(self))]


class Side(Protocol):
    """One library, set up for a job and a seed."""

    def train(self, on_lap: Callable[[int], None] | None) -> None:
        """Use up the budget. `on_lap` gets the step between rounds, at least every `lap` steps."""

    def facts(self) -> dict:
        """What must be the same on every side, as the library itself has it."""

    def updates(self) -> int:
        """How often the critic's optimiser has stepped."""

    def score(self) -> float:
        """The mean return of `eval.episodes` greedy episodes."""


def scheduled(agent: dict, name: str) -> Callable:
    """One of the agent's settings, as a function of the share of the budget that is left."""
    start, schedule = agent[name], agent["schedules"].get(name, {})
    if schedule.keys() - {"to"}:
        raise ValueError(f"The peers follow only a straight line over the whole run, not {name}: {schedule}")
    end = schedule.get("to", start)
    return lambda left: end + (start - end) * left * (left > 0)
