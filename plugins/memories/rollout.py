"""The memory of on-policy agents."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlx.core import Arrays, Memory, MemorySpec, Settings, register


@register("rollout")
class Rollout(Memory):
    """The latest rollout, in shuffled passes."""

    replays = False

    def __init__(self, config: Settings, spec: MemorySpec, rng: np.random.Generator) -> None:
        super().__init__(config, spec, rng)
        self.rows: Arrays = {}

    def add(self, chunk: Arrays) -> None:
        self.rows = {name: values.reshape(-1, *values.shape[2:]).copy() for name, values in chunk.items()}

    def batches(self, count: int) -> Iterator[Arrays]:
        if self.spec.batch_size == len(self.rows["reward"]):  # One batch is the same in any order.
            yield from itertools.repeat(self.rows, count)
            return
        for picked in itertools.islice(self._passes(), count):
            yield {name: values.take(picked, 0) for name, values in self.rows.items()}

    def _passes(self) -> Iterator[np.ndarray]:
        rows, size = len(self.rows["reward"]), self.spec.batch_size
        while True:
            order = self.rng.permutation(rows)
            # A short last batch is topped up from the first, so all have one shape and no row is left out.
            yield from np.concatenate([order, order[: -rows % size]]).reshape(-1, size)

    def state_dict(self) -> dict[str, Any]:
        # The rows are used up before any checkpoint is taken.
        return {"rng": self.rng.bit_generator.state}
