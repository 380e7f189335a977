"""The base of an agent that brings its own collecting and learning, as one from another library does."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
import torch

from rlx.core.agent_config import AgentConfig
from rlx.core.env import EnvStep, ImageLayout
from rlx.core.registry import Choice
from rlx.core.spaces import Arrays, Layout
from rlx.nn.agent import Agent, Task


@dataclass(frozen=True)
class Blueprint:
    """What rlx would have built the inputs and the networks from."""

    observations: Layout
    layouts: Mapping[str, ImageLayout]
    network: Choice


@dataclass(frozen=True)
class Lesson:
    """What a run gives the agent to learn with."""

    num_envs: int
    observe: Callable[[], Arrays]
    """The observations to act on next."""
    step: Callable[[Arrays], EnvStep]
    """Steps every env copy. To stop the run it may raise instead, with no step taken."""
    memory: Choice
    total_steps: int | None
    device: torch.device
    rng: np.random.Generator


class SelfTaught(Agent):
    """It has no objectives and is not compiled. The loop, evaluation, checkpoints and export are rlx's."""

    exempt: ClassVar[Mapping[str, str]] = MappingProxyType({"compiles": "its own code does the updates"})

    def __init__(self, config: AgentConfig, task: Task, blueprint: Blueprint) -> None:
        super().__init__(config, task)

    def begin(self, lesson: Lesson) -> None:
        """Get ready to train. Weights may still be loaded after this."""
        raise NotImplementedError

    def schedule(self, values: dict[str, float]) -> None:
        """Take the current values of the settings that have a schedule."""
        raise NotImplementedError

    def collect(self) -> None:
        """Take `rollout_steps` steps of every env copy."""
        raise NotImplementedError

    def learn(self) -> dict[str, float]:
        """Do one round of updates, and give the numbers to log as `loss/<name>`."""
        raise NotImplementedError

    def cut_episodes(self, copies: list[int]) -> None:
        """Note that these env copies have started a new episode without ending the last."""
        raise NotImplementedError

    def full_bytes(self) -> int:
        """The most that its experience will add to a checkpoint."""
        raise NotImplementedError

    def training_state(self) -> dict[str, Any]:
        """All that resuming needs besides the weights, as arrays, tensors and JSON values."""
        raise NotImplementedError

    def load_training_state(self, state: dict[str, Any]) -> None:
        raise NotImplementedError
