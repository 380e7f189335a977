"""A simulator as a plain Gymnasium env."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlx.graph.config import GraphConfig
from rlx.graph.simulated import Simulated
from rlx.graph.simulator import Simulator


class PlainEnv(gym.Env):
    """One copy of `env=graph`, with no penalty; and with every member unless `settings` differ."""

    def __init__(
        self, simulator: Simulator, control: str | Sequence[str], reward: str | Path, settings: dict[str, Any]
    ) -> None:
        given: dict[str, Any] = {"members": "all", "training": False} | settings
        names = control if isinstance(control, str) else tuple(control)
        self.env = Simulated(
            GraphConfig(id="graph", model="", control=names, reward=str(reward), **given), simulator
        )
        self.observation_space, self.action_space = self.env.observations.space, self.env.actions.space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self.env.observations.unstack(self.env.reset([int(self.np_random.integers(2**31))]))[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self.env.step(self.env.actions.stack([action]))
        [obs] = self.env.observations.unstack(step.next_obs)
        return (
            obs,
            float(step.reward[0]),
            bool(step.terminated[0]),
            bool(step.truncated[0]),
            step.ended.get(0, {}),
        )
