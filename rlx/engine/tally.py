"""Means over episodes, of numbers that not every episode reports."""

from collections.abc import Mapping

from rlx.core.state import Stateful


class Tally(Stateful):
    """A flag such as `is_success` counts as 0 where it is missing. Others count where they are given."""

    def __init__(self) -> None:
        self.episodes = 0
        self.sums: dict[str, float] = {}
        self.counts: dict[str, int] = {}
        self.is_flag: dict[str, bool] = {}

    def add(self, numbers: Mapping[str, float]) -> None:
        self.episodes += 1
        for name, value in numbers.items():
            self.sums[name] = self.sums.get(name, 0.0) + value
            self.counts[name] = self.counts.get(name, 0) + 1
            self.is_flag[name] = self.is_flag.get(name, True) and value in (0, 1)

    def means(self) -> dict[str, float]:
        counts = {name: self.episodes if flag else self.counts[name] for name, flag in self.is_flag.items()}
        return {name: total / counts[name] for name, total in self.sums.items()}
