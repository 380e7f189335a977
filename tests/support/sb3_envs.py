"""Envs with awkward spaces, and a features extractor, for the SB3 adapter and `rlx import`."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

OBSERVATIONS = {
    "vector": lambda: Box(-20, 60, (3,), np.float64),
    "image": lambda: Box(0, 255, (36, 40, 3), np.uint8),
    "dict": lambda: Dict(
        [("where", Box(5, 9, (2,))), ("cell", Discrete(3)), ("camera", Box(0, 255, (36, 36, 1), np.uint8))]
    ),
    "nested": lambda: Tuple(
        [Discrete(3, start=-1), Dict({"a.b": MultiDiscrete([2, 3]), "c": Box(0, 1, ())})]
    ),
}
ACTIONS = {
    "lopsided": lambda: Box(np.float32([-0.2, 1]), np.float32([3, 7])),
    "discrete": lambda: Discrete(3),
    "shifted": lambda: Discrete(3, start=5),
    "several": lambda: MultiDiscrete([2, 4]),
    "bits": lambda: MultiBinary(3),
}


class Drawn(gym.Env):
    """Random observations. It pays 5 a step, and fails at an action outside its space."""

    def __init__(self, sees="vector", does="lopsided"):
        self.observation_space, self.action_space = OBSERVATIONS[sees](), ACTIONS[does]()

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(np.asarray(action, self.action_space.dtype)[()]), action
        return self.observation_space.sample(), 5.0, False, False, {}


class Narrow(BaseFeaturesExtractor):
    def __init__(self, observation_space, features_dim):
        super().__init__(observation_space, features_dim)
        self.layer = nn.Linear(observation_space.shape[0], features_dim)

    def forward(self, observations):
        return self.layer(observations)


gym.register("Drawn-v0", f"{__name__}:Drawn", max_episode_steps=6)
