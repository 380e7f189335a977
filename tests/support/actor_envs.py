"""Envs that misbehave in an actor's process alone. Files in `folder` carry word between processes."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class Stream(gym.Env):
    """Never ends. It shows its seed and its step."""

    observation_space = Box(0, np.inf, (2,), np.float64)
    action_space = Discrete(2)

    def __init__(self, learner=0, fault=None, at=20, once=True, folder=".", wait=0.0, noisy=False):
        self.is_actors, self.learner = os.getpid() != learner, learner
        self.noisy = noisy
        self.fault, self.at, self.once, self.folder, self.wait = fault, at, once, Path(folder), wait

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed, self.steps = seed % 10**6, 0
        return np.float64([self.seed / 1e6, 0]), {}

    def _first_to_fail(self):
        try:
            (self.folder / "failed").touch(exist_ok=not self.once)
        except FileExistsError:
            return False
        return True

    def step(self, action):
        self.steps += 1
        due = self.is_actors and self.fault and self.steps == self.at and self._first_to_fail()
        fault = self.fault if due else None
        if fault == "raises":
            raise ZeroDivisionError("the tank is empty")
        if fault == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "hangs":
            time.sleep(600)
        if fault in ("SIGINT", "SIGKILL"):
            os.kill(self.learner, signal.Signals[fault])
            time.sleep(1.1)  # So long that the call ends partway through the rollout.
        if self.is_actors and self.wait:
            time.sleep(self.wait)
        reward = {"poison": np.nan}.get(fault, float(action)) + (np.random.rand() if self.noisy else 0)
        return np.float64([self.seed / 1e6, self.steps]), reward, False, False, {}


gym.register("Stream-v0", Stream)
