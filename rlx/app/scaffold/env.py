"""An env plugin steps a whole batch of copies at once. (A Gymnasium env needs no plugin.)"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from rlx.core import Arrays, Count, Env, EnvConfig, EnvStep, Layout, register, settings


@settings
class TemplateNameEnvConfig(EnvConfig):
    length: Count
    max_episode_steps: Count


@register("template_name")
class TemplateNameEnv(Env):
    """A corridor: walk left or right to the goal in its middle, at a cost for each step."""

    Config = TemplateNameEnvConfig

    def __init__(self, config: TemplateNameEnvConfig) -> None:
        super().__init__(config)
        self.observations = Layout(Box(-1, 1, (1,)), "obs")
        self.actions = Layout(Discrete(2), "action")
        self.time_limit = self.limit = config.max_episode_steps
        self.length = config.length
        self.place = np.zeros(self.num_envs, np.int64)
        self.age = np.zeros(self.num_envs, np.int64)

    def _begin(self, copy: int) -> None:
        rng = self.rngs[copy]
        self.place[copy], self.age[copy] = rng.choice([-1, 1]) * rng.integers(1, self.length + 1), 0

    def _observe(self) -> Arrays:
        return {"obs": (self.place[:, None] / self.length).astype(np.float32)}

    def reset(self, seeds: Sequence[int]) -> Arrays:
        self.rngs = [np.random.default_rng(seed) for seed in seeds]
        for copy in range(self.num_envs):
            self._begin(copy)
        return self._observe()

    def step(self, actions: Arrays, active: np.ndarray | None = None) -> EnvStep:
        self.place = np.clip(self.place + 2 * actions["action"] - 1, -self.length, self.length)
        self.age += 1
        terminated, truncated = self.place == 0, self.age >= self.limit
        reward = np.where(terminated, 1, -0.01).astype(np.float32)
        last = self._observe()
        # A copy whose episode has ended starts the next at once. These numbers are logged.
        over = np.flatnonzero(terminated | truncated).tolist()
        ended = {copy: {"is_success": float(terminated[copy])} for copy in over}
        for copy in over:
            self._begin(copy)
        return EnvStep(self._observe(), last, reward, terminated, truncated, ended)

    def state_dict(self) -> dict[str, Any]:
        return {"place": self.place, "age": self.age, "rngs": [rng.bit_generator.state for rng in self.rngs]}

    def restore(self, state: dict[str, Any]) -> tuple[Arrays, list[int]]:
        self.reset(range(self.num_envs))
        self.place[:], self.age[:] = state["place"], state["age"]
        for rng, saved in zip(self.rngs, state["rngs"], strict=True):
            rng.bit_generator.state = saved
        return self._observe(), []
