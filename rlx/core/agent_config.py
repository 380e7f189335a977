"""The settings that every agent has, which the Learner reads."""

import math
from dataclasses import field
from typing import Annotated, ClassVar

from rlx.core.errors import suggest
from rlx.core.schedules import Schedule
from rlx.core.settings import Count, Fraction, NonNegative, Positive, Range, Settings, Whole, settings

Beta = Annotated[float, Range(ge=0, lt=1)]


@settings
class AgentConfig(Settings):
    """Subclass `OnPolicyConfig` or `OffPolicyConfig`."""

    replays: ClassVar[bool]

    lr: NonNegative
    gamma: Fraction
    batch_size: Count
    rollout_steps: Count
    max_grad_norm: Positive | None = None
    adam_beta1: Beta = 0.9
    adam_beta2: Beta = 0.999
    adam_eps: Positive = 1e-8
    normalize_obs: bool = False
    normalize_reward: bool = False
    schedules: dict[str, Schedule | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        floats = self.floats()
        for name in self.schedules.keys() - floats.keys():
            raise ValueError(
                f"schedules.{name} is not a float setting of this agent. {suggest(name, floats)}"
            )

    def floats(self) -> dict[str, float]:
        """The settings that reach the losses as tensors, and so can have a schedule."""
        return {name: value for name, value in vars(self).items() if isinstance(value, float)}

    def plan(self, rows: int) -> tuple[int, int]:
        """The batch size, and the number of updates, after a rollout of `rows` transitions."""
        raise NotImplementedError


@settings
class OnPolicyConfig(AgentConfig):
    replays: ClassVar[bool] = False

    epochs: Count

    def plan(self, rows: int) -> tuple[int, int]:
        return min(self.batch_size, rows), self.epochs * math.ceil(rows / self.batch_size)


@settings
class OffPolicyConfig(AgentConfig):
    replays: ClassVar[bool] = True

    updates: Count
    warmup: Whole
    n_step: Annotated[int, Range(ge=1, le=1000)] = 1
    tau: Annotated[float, Range(gt=0, le=1)]
    target_every: Count | None = None

    def plan(self, rows: int) -> tuple[int, int]:
        return self.batch_size, self.updates
