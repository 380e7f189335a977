"""Tiny envs with a known answer. Select one as `env.id=rlx.testing.probes:Match-v0`."""

import os
import signal
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

Outcome = tuple[np.ndarray, float, bool, bool, dict[str, Any]]
MATCH_STEPS = 7


class Match(gym.Env):
    """The observation shows which of two actions pays 1. Guessing earns about half of that.

    With `RLX_PROBE_SIGNAL=KILL:100` in the environment, a copy signals its process at its 100th step.
    """

    def __init__(self, continuous: bool = False) -> None:
        self.observation_space = Box(2, 4, (2,))
        self.action_space = Box(0, 4, (1,)) if continuous else Discrete(2)
        self._steps = 0
        self._signal, _, at = os.environ.get("RLX_PROBE_SIGNAL", ":0").partition(":")
        self._signal_at = int(at)

    def _observe(self) -> np.ndarray:
        self._side = int(self.np_random.integers(2))
        return np.array([2 + 2 * self._side, self.np_random.uniform(2, 4)], np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return self._observe(), {}

    def best_action(self) -> Any:
        return (
            np.array([1 + 2 * self._side], np.float32) if isinstance(self.action_space, Box) else self._side
        )

    def step(self, action: Any) -> Outcome:
        self._steps += 1
        if self._steps == self._signal_at:
            os.kill(os.getpid(), signal.Signals[f"SIG{self._signal}"])
        if isinstance(self.action_space, Box):
            reward = 1 - abs(float(action[0]) - (1 + 2 * self._side)) / 2
        else:
            reward = float(action == self._side)
        return self._observe(), reward, False, False, {"is_success": reward > 0.8}


class Constant(gym.Env):
    """Reward 1 at every step, and nothing to see. Its value is 1 / (1 - gamma) if time limits bootstrap."""

    def __init__(self, continuous: bool = False, ends: bool = False) -> None:
        self.observation_space = Box(-1, 1, (1,))
        self.action_space = Box(-1, 1, (1,)) if continuous else Discrete(2)
        self._ends = ends

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action: Any) -> Outcome:
        return np.ones(1, np.float32), 1.0, self._ends, False, {}


class Counting(gym.Env):
    """Shows its step number and its episode's length, which is from 1 to 9. The reward is the step number."""

    observation_space = Box(0, 9, (2,))
    action_space = Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = np.array([0, self.np_random.integers(1, 10)], np.float32)
        return self._state, {}

    def step(self, action: Any) -> Outcome:
        self._state[0] += 1  # In place, as careless envs do.
        count, length = self._state.tolist()
        return (
            self._state,
            count,
            count == length and length % 2 == 0,
            count == length and length % 2 == 1,
            {},
        )


gym.register("Match-v0", f"{__name__}:Match", max_episode_steps=MATCH_STEPS)
gym.register("Constant-v0", f"{__name__}:Constant", max_episode_steps=5)
gym.register("Counting-v0", f"{__name__}:Counting")
