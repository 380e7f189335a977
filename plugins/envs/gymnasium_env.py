"""Any Gymnasium env, by its id."""

import dataclasses
import functools
import importlib
import inspect
import logging
import os
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from rlx.plugins.envs.copies import Copies
from rlx.plugins.envs.making import GymnasiumConfig, wrapper_class
from rlx.plugins.envs.watchdog import Watchdog
from rlx.plugins.envs.workers import Workers

from rlx.core import Arrays, Env, EnvStep, InputError, RunError, describe, register, require

log = logging.getLogger(__name__)

_USUAL_FPS = 30


@register("gymnasium")
class Gymnasium(Env):
    """Copies of a Gymnasium env, in this process or in subprocesses."""

    Config = GymnasiumConfig

    def __init__(self, config: GymnasiumConfig) -> None:
        super().__init__(config)
        self._repeat = config.action_repeat
        # With workers the user's modules are imported here too, so that the run records their files.
        for entry in config.wrappers:
            wrapper_class(entry)
        self.copies = (Workers if config.workers else Copies)(config, config.num_envs)
        if ":" in config.id:
            importlib.import_module(config.id.partition(":")[0])
        self.observations, self.actions, self.time_limit, self.stacked, has_goals = self.copies.facts()
        timeout = None if config.workers else config.timeout
        watchdog = Watchdog(config.id, inspect.getfile(Copies), timeout)
        self._watched, self._stop_watching = watchdog.run, weakref.finalize(self, watchdog.close)
        self.judge = functools.partial(self._watched, self.copies.judge) if has_goals else None

    @classmethod
    def filmed(cls, config: GymnasiumConfig) -> GymnasiumConfig:
        for variable in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
            os.environ.setdefault(variable, "dummy")
        if sys.platform == "linux" and "DISPLAY" not in os.environ:
            os.environ.setdefault("MUJOCO_GL", "egl")
        config = dataclasses.replace(config, kwargs=config.kwargs | {"render_mode": "rgb_array"})
        # Tried now, so that an env that cannot draw is refused before any episode is played.
        try:
            with cls(dataclasses.replace(config, num_envs=1, workers=0)) as env:
                env.reset([0])
                env.picture()
        except Exception as error:
            if isinstance(error, gym.error.DependencyNotInstalled):
                require("pygame", "video", f"Filming {config.id}")
            raise InputError(
                f"{config.id} cannot be filmed, which takes render_mode='rgb_array'. {describe(error)}"
            ) from error
        return config

    def picture(self) -> tuple[np.ndarray, float]:
        frame, fps = self._watched(self.copies.picture)
        if np.ndim(frame) != 3 or frame.shape[2] not in (3, 4) or frame.dtype != np.uint8:
            raise InputError("Its render() must give RGB bytes, of shape [height, width, 3].")
        return frame[..., :3].copy(), (fps or _USUAL_FPS) / self._repeat

    def reset(self, seeds: Sequence[int]) -> Arrays:
        return self._watched(self.copies.reset, seeds)

    def step(self, actions: Arrays, active: np.ndarray | None = None) -> EnvStep:
        return self._watched(self.copies.step, actions, active)

    def state_dict(self) -> dict[str, Any]:
        return {"episodes": self.copies.episodes()}

    def restore(self, state: dict[str, Any]) -> tuple[Arrays, list[int]]:
        try:
            obs, exact = self._watched(self.copies.restore, state["episodes"])
        except Exception as error:
            raise RunError(
                f"In replaying its episodes the env {self.id} failed: {describe(error)}"
            ) from error
        return obs, np.flatnonzero(~exact).tolist()

    def close(self) -> None:
        try:
            self._watched(self.copies.close)
        except Exception as error:  # It must not hide the run's own result or failure.
            log.warning("The env %s failed to close: %s", self.id, describe(error))
        finally:
            self._stop_watching()
