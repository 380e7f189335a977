"""CartPole as a slow simulator, for `cluster.py`."""

import time

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv


class Waiting(CartPoleEnv):
    def step(self, action):
        time.sleep(0.005)
        return super().step(action)


gym.register("Waiting-v0", Waiting, max_episode_steps=500)
