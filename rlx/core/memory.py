"""What a memory plugin provides: it takes chunks of experience and gives batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from rlx.core.env import Judge
from rlx.core.settings import Settings
from rlx.core.spaces import Arrays
from rlx.core.state import Stateful


@dataclass(frozen=True)
class MemorySpec:
    """What the run will ask of its memory."""

    chunk: Arrays
    """An example of what `add` gets. Every field is `[time, env, ...]`: the raw observation leaves and any
    recurrent `state.*`, the same with `next_` in front, `action`, `reward`, `terminated`, `truncated`, and
    the agent's extras."""
    batch_size: int
    n_step: int
    total_steps: int | None
    """The run's budget, if it is known: the most that the memory can be given."""
    stacked: Mapping[str, int] = field(default_factory=dict)
    judge: Judge | None = None
    """These two are the env's."""
    demonstrations: Arrays | None = None
    """The run's dataset, as the chunk of a single env copy."""


class Memory(Stateful, ABC):
    """Attributes are checkpointed automatically. Draw random numbers from `self.rng` alone.

    A batch of sequences has time as the outer part of its rows, and the flags `carry` and `next_carry`,
    `[time, sequence]`, which say where `obs` and `next_obs` follow from the row before.
    """

    kind: ClassVar[str] = "memory"
    Config: ClassVar[type[Settings]] = Settings
    replays: ClassVar[bool]
    """Whether batches may come from older policies. Those of a replaying memory have `reward` as
    `[batch, n_step]`, zero past the `steps` that lie between `obs` and `next_obs`."""
    demonstrates: ClassVar[bool] = False
    """Whether it draws from `spec.demonstrations`."""

    def __init__(self, config: Settings, spec: MemorySpec, rng: np.random.Generator) -> None:
        self.spec = spec
        self.rng = rng

    @abstractmethod
    def add(self, chunk: Arrays) -> None:
        """Store a copy of `chunk`."""

    @abstractmethod
    def batches(self, count: int) -> Iterator[Arrays]:
        """Draw `count` batches of `spec.batch_size` rows."""

    def schedule(self, progress: float) -> None:
        """Take the share of the run that is done, before each round's `add`."""

    def prioritize(self, errors: np.ndarray) -> None:
        """Take the agent's error for each row of the latest batch. Called if batches have a `weight`."""

    def cut_episodes(self, copies: list[int]) -> None:
        """Note that the next transitions of these env copies do not follow from the stored ones."""

    def full_bytes(self) -> int:
        """The most that it will add to a checkpoint. A sweep checks this against the disk first."""
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))
