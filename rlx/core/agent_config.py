"""The settings that every agent has, which the Learner reads."""

import math
from typing import Annotated, ClassVar, Literal

from rlx.core.schedules import Scheduled
from rlx.core.settings import Count, Fraction, NonNegative, Positive, Range, Whole, settings

Beta = Annotated[float, Range(ge=0, lt=1)]
# A round of updates cannot be stopped partway, so a slip of the exponent must not start one.
Epochs = Annotated[int, Range(ge=1, le=10**5)]
Updates = Annotated[int, Range(ge=1, le=10**7)]


@settings
class AgentConfig(Scheduled):
    """Subclass `OnPolicyConfig` or `OffPolicyConfig`. Float settings reach the losses as tensors."""

    replays: ClassVar[bool]
    allows_lag: ClassVar[bool] = False
    """Whether it can learn from a policy that is some updates old, as asynchronous actors have."""

    lr: NonNegative
    gamma: Fraction
    batch_size: Count
    rollout_steps: Annotated[int, Range(ge=1, le=10**8)]
    max_grad_norm: Positive | None = None
    optimizer: Literal["adam", "adamw", "rmsprop", "sgd"] = "adam"
    adam_beta1: Beta = 0.9
    adam_beta2: Beta = 0.999
    adam_eps: Positive = 1e-8
    rmsprop_decay: Beta = 0.99
    rmsprop_eps: Positive = 1e-5
    momentum: Beta = 0.0
    weight_decay: NonNegative = 0.0
    normalize_obs: bool = False
    normalize_reward: bool = False
    clip_reward: Positive | None = None
    exploration: Literal["own", "epsilon", "gaussian", "ou", "gsde", "parameter"] = "own"
    noise_every: Count = 16

    def plan(self, rows: int) -> tuple[int, int]:
        """The batch size, and the number of updates, after a rollout of `rows` transitions."""
        raise NotImplementedError


@settings
class OnPolicyConfig(AgentConfig):
    replays: ClassVar[bool] = False

    batch_size: Literal["all"] | Count  # type: ignore[assignment]
    epochs: Epochs

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.exploration not in ("own", "gsde"):
            raise ValueError(
                f"exploration={self.exploration} needs an agent that replays, as this one learns only from "
                "its own distribution. Use own or gsde"
            )

    def plan(self, rows: int) -> tuple[int, int]:
        size = rows if self.batch_size == "all" else min(self.batch_size, rows)
        return size, self.epochs * math.ceil(rows / size)


@settings
class OffPolicyConfig(AgentConfig):
    replays: ClassVar[bool] = True
    allows_lag: ClassVar[bool] = True

    updates: Updates
    warmup: Whole
    n_step: Annotated[int, Range(ge=1, le=1000)] = 1
    tau: Annotated[float, Range(gt=0, le=1)]
    target_every: Count | None = None
    offline: bool = False
    epsilon: Fraction = 0.1
    exploit: Literal["greedy", "sample", "random"] = "greedy"
    noise: NonNegative = 0.1
    noise_theta: Fraction = 0.15

    def plan(self, rows: int) -> tuple[int, int]:
        return self.batch_size, self.updates
