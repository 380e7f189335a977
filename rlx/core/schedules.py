"""Hyperparameters that change as a run goes on."""

import itertools
from dataclasses import field
from typing import Annotated, Literal

from rlx.core.errors import suggest
from rlx.core.settings import Fraction, Positive, Range, Settings, settings

Number = Annotated[float, Range()]


@settings
class Schedule(Settings):
    """Holds the configured value for the share `after` of the run, then reaches `to` within the share `over`.

    `points`, as `[share, value]` pairs, replace those three. `shape` is the way from one value to the next.
    """

    to: Number | None = None
    over: Annotated[float, Range(gt=0, le=1)] = 1.0
    after: Annotated[float, Range(ge=0, lt=1)] = 0.0
    points: tuple[tuple[Fraction, Number], ...] = ()
    shape: Literal["linear", "polynomial", "exponential", "constant"] = "linear"
    power: Positive = 2.0

    def __post_init__(self) -> None:
        if self.to is None and not self.points and self.shape != "constant":
            raise ValueError("give `to`, or `points` as [[share of the run, value], ...]")
        if any(late[0] <= early[0] for early, late in itertools.pairwise(self.points)):
            raise ValueError("the shares of the run in `points` must rise")

    def knots(self, start: float) -> list[tuple[float, float]]:
        end = min(self.after + self.over, 1.0), start if self.to is None else self.to
        return [(0.0, start), *(self.points or [(self.after, start), end])]

    def value(self, start: float, progress: float) -> float:
        for (began, old), (ends, new) in itertools.pairwise(self.knots(start)):
            if progress < ends:
                share = (progress - began) / (ends - began)
                if self.shape == "exponential":
                    return old * (new / old) ** share
                if self.shape == "polynomial":
                    share = 1 - (1 - share) ** self.power
                return old if self.shape == "constant" else old + (new - old) * share
        return new


@settings
class Scheduled(Settings):
    """A config whose float settings can each have a schedule."""

    schedules: dict[str, Schedule | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        floats = self.floats()
        for name, schedule in self.schedules.items():
            if name not in floats:
                raise ValueError(f"schedules.{name} is not a float setting here. {suggest(name, floats)}")
            if schedule and schedule.shape == "exponential":
                values = [value for _, value in schedule.knots(floats[name])]
                if min(values) <= 0 <= max(values):
                    raise ValueError(f"schedules.{name} is exponential, so it cannot touch or cross zero")

    def floats(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if isinstance(value, float)}

    def scheduled(self, progress: float) -> dict[str, float]:
        """The values that have a schedule, at this share of the run."""
        return {
            name: schedule.value(getattr(self, name), progress)
            for name, schedule in self.schedules.items()
            if schedule
        }
