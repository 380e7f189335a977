"""What a memory plugin provides: it takes chunks of experience and gives batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rlx.core.settings import Settings
from rlx.core.spaces import Arrays
from rlx.core.state import Stateful


@dataclass(frozen=True)
class MemorySpec:
    """What the run will ask of its memory."""

    chunk: Arrays
    """An example of what `add` gets. Every field is `[time, env, ...]`: the raw observation leaves, the
    same with `next_` in front, `action`, `reward`, `terminated`, `truncated`, and the agent's extras."""
    batch_size: int
    n_step: int
    total_steps: int | None
    """The run's budget, if it is known: the most that the memory can be given."""


class Memory(Stateful, ABC):
    """Attributes are checkpointed automatically. Draw random numbers from `self.rng` alone."""

    kind: ClassVar[str] = "memory"
    Config: ClassVar[type[Settings]] = Settings
    replays: ClassVar[bool]
    """Whether batches may come from older policies. Those of a replaying memory have `reward` as
    `[batch, n_step]`, zero past the `steps` that lie between `obs` and `next_obs`."""

    def __init__(self, config: Settings, spec: MemorySpec, rng: np.random.Generator) -> None:
        self.spec = spec
        self.rng = rng

    @abstractmethod
    def add(self, chunk: Arrays) -> None:
        """Store a copy of `chunk`."""

    @abstractmethod
    def batches(self, count: int) -> Iterator[Arrays]:
        """Draw `count` batches of `spec.batch_size` rows."""

    def cut_episodes(self, copies: list[int]) -> None:
        """Note that the next transitions of these env copies do not follow from the stored ones."""

    def full_bytes(self) -> int:
        """The most that it will add to a checkpoint. A sweep checks this against the disk first."""
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))
