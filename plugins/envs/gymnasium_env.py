"""Any Gymnasium env, by its id."""

import importlib
from collections.abc import Sequence
from dataclasses import field
from typing import Annotated, Any

import numpy as np
from rlx.plugins.envs.copies import Copies
from rlx.plugins.envs.workers import Workers

from rlx.core import Arrays, Count, Env, EnvConfig, EnvStep, Positive, Range, register, settings


@settings
class GymnasiumConfig(EnvConfig):
    kwargs: dict[str, Any] = field(default_factory=dict)
    max_episode_steps: Count | None = None
    workers: Annotated[int, Range(ge=0, le=1024)] = 0
    timeout: Positive | None = None


@register("gymnasium")
class Gymnasium(Env):
    """Copies of a Gymnasium env, in this process or in subprocesses."""

    Config = GymnasiumConfig

    def __init__(self, config: GymnasiumConfig) -> None:
        super().__init__(config)
        make = {"id": config.id, "max_episode_steps": config.max_episode_steps, "disable_env_checker": True}
        make |= config.kwargs
        self.copies: Copies | Workers
        if config.workers:
            self.copies = Workers(make, config.num_envs, config.workers, config.timeout)
            if ":" in config.id:
                # Imported here too, so that the run records the user's file.
                importlib.import_module(config.id.partition(":")[0])
        else:
            self.copies = Copies(make, config.num_envs)
        self.observations, self.actions, self.time_limit = self.copies.facts()

    def reset(self, seeds: Sequence[int]) -> Arrays:
        return self.copies.reset(seeds)

    def step(self, actions: Arrays, active: np.ndarray | None = None) -> EnvStep:
        return self.copies.step(actions, active)

    def state_dict(self) -> dict[str, Any]:
        return {"episodes": self.copies.episodes()}

    def restore(self, state: dict[str, Any]) -> tuple[Arrays, list[int]]:
        obs, exact = self.copies.restore(state["episodes"])
        return obs, np.flatnonzero(~exact).tolist()

    def close(self) -> None:
        self.copies.close()
