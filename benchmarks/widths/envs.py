"""Envs that cost next to nothing, with the observations that the usual ones lack."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Shown(gym.Env):
    """Shows samples of its space, drawn beforehand."""

    def __init__(self, space: spaces.Space) -> None:
        self.observation_space, self.action_space = space, spaces.Discrete(4)
        space.seed(0)
        self.samples = [space.sample() for _ in range(16)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = int(self.np_random.integers(16))
        return self.samples[self.at], {}

    def step(self, action):
        self.at = (self.at + 1 + int(action)) % 16
        return self.samples[self.at], float(self.at == 0), False, False, {}


def _dict(keys: int) -> Shown:
    kinds = spaces.Box(-1, 1, (5,)), spaces.Discrete(7), spaces.MultiDiscrete([3, 4, 5])
    return Shown(spaces.Dict({f"key{number}": kinds[number % 3] for number in range(keys)}))


def _image(side: int) -> Shown:
    return Shown(spaces.Box(0, 255, (side, side, 3), np.uint8))


class Goals(Shown):
    def __init__(self) -> None:
        keys = "observation", "achieved_goal", "desired_goal"
        super().__init__(spaces.Dict({key: spaces.Box(-1, 1, (3,)) for key in keys}))

    def compute_reward(self, achieved, desired, info):
        return -(np.linalg.norm(achieved - desired, axis=-1) > 0.1).astype(np.float32)


for name, make in {"Dict": _dict, "Image": _image, "Goals": Goals}.items():
    gym.register(f"{name}-v0", make, max_episode_steps=100)
