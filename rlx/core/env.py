"""What an env plugin provides: a batch of copies that reset themselves."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from rlx.core.errors import InputError
from rlx.core.settings import Range, Settings, settings
from rlx.core.spaces import Arrays, Layout

ImageLayout = Literal["auto", "hwc", "chw", "hw", "flat"]
Copies = Annotated[int, Range(ge=1, le=65_536)]


@settings
class EnvConfig(Settings):
    id: str
    num_envs: Copies = 1
    image_layout: ImageLayout | dict[str, ImageLayout] = "auto"


class EnvStep(NamedTuple):
    """One step of every copy. The env may reuse these arrays at its next step."""

    obs: Arrays
    """What to act on next: a new episode's first observation where one has ended."""
    next_obs: Arrays
    """What the action really led to: an episode's last observation where one has ended."""
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    ended: dict[int, dict[str, float]]
    """The copies whose episode has ended, each with the numbers in its last `info`."""


Judge = Callable[[Arrays], tuple[np.ndarray, np.ndarray | None]]
"""From a batch of a goal env's observations: the reward for arriving at each, and whether that ends the
episode, if the env can tell."""


class Env(ABC):
    kind: ClassVar[str] = "env"
    Config: ClassVar[type[EnvConfig]] = EnvConfig

    observations: Layout
    actions: Layout
    time_limit: int | None = None
    stacked: Mapping[str, int] = MappingProxyType({})
    """The leaves that hold several frames along their first axis, oldest first, and how many."""
    judge: Judge | None = None
    files: Sequence[Path] = ()
    """Those that it was built from. A sweep redoes a job once one of them has changed."""

    def __init__(self, config: EnvConfig) -> None:
        self.id = config.id
        self.num_envs = config.num_envs

    @abstractmethod
    def reset(self, seeds: Sequence[int]) -> Arrays:
        """Start an episode in each copy, from its own seed."""

    @abstractmethod
    def step(self, actions: Arrays, active: np.ndarray | None = None) -> EnvStep:
        """Step the copies. Those where `active` is false may be skipped: their results are not read."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Arrays and JSON values from which the episodes in progress can be rebuilt."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> tuple[Arrays, list[int]]:
        """Go back to `state`. Gives the observations, and the copies that had to start a new episode."""

    @classmethod
    def for_evaluation(cls, config: Any) -> EnvConfig:
        """The config of the env that scores a policy which trains in `config`."""
        return config

    def store(self, run: Path) -> None:  # noqa: B027  (optional)
        """Copy the files that it was built from into a new run's folder."""

    @classmethod
    def reopened(cls, config: Any, run: Path, given: dict[str, Any]) -> EnvConfig:
        """`config`, changed to read what `store` wrote. `given` is the run's own, before any overrides."""
        return config

    def demonstrations(self) -> Arrays | None:
        """Transitions of its own, in a dataset's form, for a run that needs some and names no dataset."""
        return None

    @classmethod
    def filmed(cls, config: Any) -> EnvConfig:
        """`config`, changed so that `picture` works."""
        raise InputError(f"{config.id} cannot be filmed: its plugin draws no pictures.")

    def picture(self) -> tuple[np.ndarray, float]:
        """The first copy as RGB bytes, `[height, width, 3]`, and how many steps it takes in a second."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027  (optional)
        """Release processes and other resources."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
