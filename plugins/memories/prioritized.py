"""Prioritized replay, in proportion to the error (Schaul et al. 2016)."""

from typing import Any

import numpy as np
from rlx.plugins.memories.replay import Replay, ReplayConfig
from rlx.plugins.memories.sum_tree import SumTree

from rlx.core import Arrays, Fraction, MemorySpec, Positive, Scheduled, register, settings

# A sequence's error is this much its worst row's, and the rest its mean (Kapturowski et al. 2019).
_WORST_SHARE = 0.9


@settings
class PrioritizedConfig(ReplayConfig, Scheduled):
    alpha: Fraction = 0.6
    beta: Fraction = 0.4
    floor: Positive = 1e-3


class Priorities:
    """Those of a memory's places. New transitions get the highest so far, so each is soon drawn."""

    def __init__(self, size: int) -> None:
        self.tree = SumTree(size)
        self.highest = 1.0
        self.filled = 0

    def add(self, places: np.ndarray) -> None:
        self.tree.set(places, self.highest)
        self.filled = max(self.filled, int(places.max()) + 1)

    def draw(self, count: int, rng: np.random.Generator, beta: float) -> tuple[np.ndarray, np.ndarray]:
        """One place from each of `count` equal parts of the total, and importance weights of at most 1."""
        places = np.minimum(self.tree.find((np.arange(count) + rng.random(count)) / count), self.filled - 1)
        chances = self.tree.leaves[places]
        return places, (chances.min() / chances).astype(np.float32) ** np.float32(beta)

    def set(self, places: np.ndarray, priorities: np.ndarray) -> None:
        self.tree.set(places, priorities)
        self.highest = max(self.highest, float(priorities.max()))

    def state_dict(self) -> dict[str, Any]:
        return {"leaves": self.tree.leaves[: self.filled], "highest": self.highest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        leaves, self.highest = state["leaves"][: len(self.tree.leaves)], state["highest"]
        self.tree.set(np.arange(len(leaves)), leaves)
        self.filled = max(self.filled, len(leaves))


@register("prioritized")
class Prioritized(Replay):
    """Replay that draws surprising transitions more often, with importance weights."""

    Config = PrioritizedConfig

    def __init__(self, config: PrioritizedConfig, spec: MemorySpec, rng: np.random.Generator) -> None:
        super().__init__(config, spec, rng)
        self.config = config
        self.together = 1  # Each batch's errors change the next draw.
        self.priorities = Priorities(self.size)
        self.schedule(0.0)

    def schedule(self, progress: float) -> None:
        self.now = self.config.floats() | self.config.scheduled(progress)

    def add(self, chunk: Arrays) -> None:
        self.priorities.add(np.arange(self.added, self.added + chunk["reward"].size) % self.capacity)
        super().add(chunk)

    def draw(self, count: int, sequences: int) -> Arrays:
        self._drawn, weights = self.priorities.draw(sequences, self.rng, self.now["beta"])
        numbers = self.oldest + (self._drawn - self.oldest) % self.capacity
        return self.gather(numbers[None, None]) | {"weight": weights[None, None].repeat(self.length, 1)}

    def prioritize(self, errors: np.ndarray) -> None:
        sizes = np.abs(errors, dtype=np.float64)
        if self.length > 1:
            sizes = sizes.reshape(self.length, -1)
            sizes = _WORST_SHARE * sizes.max(0) + (1 - _WORST_SHARE) * sizes.mean(0)
        if np.isfinite(sizes.sum()):  # Otherwise the Learner is about to stop the run.
            self.priorities.set(self._drawn, (sizes + self.now["floor"]) ** self.now["alpha"])

    def full_bytes(self) -> int:
        return super().full_bytes() + 8 * self.size

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"priorities": self.priorities}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if len(self.priorities.tree.leaves) < (filled := len(self.rows["reward"])):
            self.priorities = Priorities(filled)
        self.priorities.load_state_dict(state["priorities"])
