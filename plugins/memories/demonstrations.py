"""A dataset, mixed with the agent's own replay."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from rlx.plugins.memories.prioritized import Prioritized, PrioritizedConfig
from rlx.plugins.memories.replay import Replay
from rlx.plugins.memories.sequences import as_batches

from rlx.core import Arrays, Fraction, Memory, MemorySpec, register, settings


@settings
class DemonstrationsConfig(PrioritizedConfig):
    share: Fraction
    prioritized: bool = False


@register("demonstrations")
class Demonstrations(Memory):
    """Each batch has a share of rows from the dataset, which are never overwritten, and `demonstrated` says
    which. Until the agent has experience of its own, they all are."""

    Config = DemonstrationsConfig
    replays = True
    demonstrates = True

    def __init__(self, config: DemonstrationsConfig, spec: MemorySpec, rng: np.random.Generator) -> None:
        super().__init__(config, spec, rng)
        assert spec.demonstrations is not None
        self.config = config
        kind: Any = Prioritized if config.prioritized else Replay
        rows = len(spec.demonstrations["reward"])
        whole = replace(spec, chunk=spec.demonstrations, total_steps=rows)
        changes: dict[str, Any] = {"capacity": rows}
        self.shown = kind(replace(config, **changes), whole, rng)
        self.shown.add(spec.demonstrations)
        mixes = config.share < 1 or config.schedules.get("share")
        self.own = kind(config, spec, rng) if mixes else None
        self.schedule(0.0)

    def schedule(self, progress: float) -> None:
        self.share = self.config.scheduled(progress).get("share", self.config.share)
        for memory in filter(None, (self.shown, self.own)):
            memory.schedule(progress)

    def add(self, chunk: Arrays) -> None:
        if self.own:
            self.own.add(chunk)

    def _split(self) -> list[tuple[Any, int]]:
        """The memories to draw from, each with its number of sequences."""
        sequences = self.spec.batch_size // self.shown.length
        if not (self.own and self.own.added):
            return [(self.shown, sequences)]
        shown = round(sequences * self.share)
        return [(memory, n) for memory, n in ((self.shown, shown), (self.own, sequences - shown)) if n]

    def batches(self, count: int) -> Iterator[Arrays]:
        self._parts, together = self._split(), self.shown.together
        for done in range(0, count, together):
            drawn = []
            for memory, sequences in self._parts:
                part = memory.draw(min(together, count - done), sequences)
                drawn.append(part | {"demonstrated": np.full(part["steps"].shape, memory is self.shown)})
            yield from as_batches(
                {name: np.concatenate([each[name] for each in drawn], 2) for name in drawn[0]}
            )

    def prioritize(self, errors: np.ndarray) -> None:
        by_time = errors.reshape(self.shown.length, -1)
        for memory, sequences in self._parts:
            memory.prioritize(by_time[:, :sequences].ravel())
            by_time = by_time[:, sequences:]

    def cut_episodes(self, copies: list[int]) -> None:
        if self.own:
            self.own.cut_episodes(copies)

    def full_bytes(self) -> int:
        return self.own.full_bytes() if self.own else 0

    def state_dict(self) -> dict[str, Any]:
        # The dataset is read again on resuming.
        priorities = self.shown.priorities if self.config.prioritized else None
        return {"rng": self.rng, "own": self.own, "priorities": priorities}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        if self.own:
            self.own.load_state_dict(state["own"])
        if self.config.prioritized and len(state["priorities"]["leaves"]) == self.shown.added:
            self.shown.priorities.load_state_dict(state["priorities"])
