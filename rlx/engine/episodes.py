"""The training episodes that are in progress, and those that have ended."""

from collections import deque

import numpy as np

from rlx.core.state import Stateful
from rlx.engine.tally import Tally

Endings = dict[int, dict[int, dict[str, float]]]
"""By step, in order, the copies whose episode ended there, each with the numbers of its last `info`."""


class Episodes(Stateful):
    """The raw returns and lengths of training episodes."""

    def __init__(self, num_envs: int) -> None:
        self.returns = np.zeros(num_envs)
        self.lengths = np.zeros(num_envs, np.int64)
        self.count = 0
        self.recent: deque[float] = deque(maxlen=100)
        self.tally = Tally()

    def add(self, rewards: np.ndarray, endings: Endings) -> None:
        """Take some steps' rewards, `[time, env]`."""
        begun = 0
        for t, ended in endings.items():
            self._earn(rewards[begun : t + 1])
            begun = t + 1
            for copy, numbers in ended.items():
                self.record(
                    numbers | {"return": float(self.returns[copy]), "length": int(self.lengths[copy])}
                )
                self.forget(copy)
        self._earn(rewards[begun:])

    def record(self, numbers: dict[str, float]) -> None:
        """Count an episode that has ended, here or on an actor."""
        self.count += 1
        self.recent.append(numbers["return"])
        self.tally.add(numbers)

    def _earn(self, rewards: np.ndarray) -> None:
        # One after the other, so that a sum does not depend on where a run was stopped.
        self.returns = np.add.accumulate(np.concatenate([self.returns[None], rewards]))[-1]
        self.lengths += len(rewards)

    def forget(self, copy: int) -> None:
        self.returns[copy] = self.lengths[copy] = 0

    def drain_metrics(self) -> dict[str, float]:
        """Means over the episodes that ended since the last call, if any did."""
        tally, self.tally = self.tally, Tally()
        return {f"train/{name}": mean for name, mean in tally.means().items()}
