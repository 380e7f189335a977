"""The memory of on-policy agents."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, cast

import numpy as np
from rlx.plugins.memories.sequences import carried, sequence_length

from rlx.core import Arrays, Memory, MemorySpec, Range, Settings, register, settings


@settings
class RolloutConfig(Settings):
    sequence: Literal["auto"] | Annotated[int, Range(ge=1, le=256)] = "auto"


class _Batch(Mapping[str, np.ndarray]):
    """Gathers a field only when it is read. A compiled update reads few, and PPO's never `next_obs`."""

    def __init__(self, rows: Arrays, numbers: np.ndarray, flags: Arrays) -> None:
        self.rows, self.numbers, self.flags = rows, numbers, flags

    def __getitem__(self, name: str) -> np.ndarray:
        return self.flags[name] if name in self.flags else self.rows[name].take(self.numbers, 0)

    def __iter__(self) -> Iterator[str]:
        return itertools.chain(self.rows, self.flags)

    def __len__(self) -> int:
        return len(self.rows) + len(self.flags)

    def __or__(self, more: Arrays) -> Arrays:
        return dict(self) | more


@register("rollout")
class Rollout(Memory):
    """The latest rollout, in shuffled passes."""

    Config = RolloutConfig
    replays = False

    def __init__(self, config: RolloutConfig, spec: MemorySpec, rng: np.random.Generator) -> None:
        super().__init__(config, spec, rng)
        self.length = sequence_length(config.sequence, spec)
        steps, self.envs = spec.chunk["reward"].shape
        # Each copy's steps in turn, cut into sequences, `[time, sequence]`. One may span two copies.
        order = np.arange(steps * self.envs).reshape(steps, self.envs).T.ravel()
        self.sequences = np.resize(order, (math.ceil(len(order) / self.length), self.length)).T
        self.rows: Arrays = {}

    def add(self, chunk: Arrays) -> None:
        self.rows = {name: values.reshape(-1, *values.shape[2:]).copy() for name, values in chunk.items()}

    def batches(self, count: int) -> Iterator[Arrays]:
        if self.length == 1 and self.spec.batch_size == len(self.rows["reward"]):
            return itertools.repeat(self.rows, count)  # One batch is the same in any order.
        return map(self._take, itertools.islice(self._passes(), count))

    def _take(self, picked: np.ndarray) -> Arrays:
        numbers = self.sequences[:, picked] if self.length > 1 else picked
        flags: Arrays = {}
        if self.length > 1:
            ended = self.rows["terminated"][numbers] | self.rows["truncated"][numbers]
            flags = dict.fromkeys(("carry", "next_carry"), carried(numbers, ended, self.envs))
        return cast(Arrays, _Batch(self.rows, numbers.ravel(), flags))

    def _passes(self) -> Iterator[np.ndarray]:
        count, size = self.sequences.shape[1], self.spec.batch_size // self.length
        while True:
            order = self.rng.permutation(count)
            # A short last batch is topped up from the first, so all have one shape and no row is left out.
            yield from np.concatenate([order, order[: -count % size]]).reshape(-1, size)

    def full_bytes(self) -> int:
        return 0

    def state_dict(self) -> dict[str, Any]:
        # The rows are used up before any checkpoint is taken.
        return {"rng": self.rng.bit_generator.state}
