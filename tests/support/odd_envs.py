"""Envs with unusual spaces and unusual faults."""

import contextlib
import ctypes
import os
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

SPACES = {
    "vector": lambda: Box(-1, 1, (3,)),
    "discrete": lambda: Discrete(2),
    "offset": lambda: Discrete(3, start=-1),
    "large": lambda: Discrete(5000),
    "grid": lambda: MultiDiscrete([[2], [2]]),
    "uneven": lambda: MultiDiscrete([2, 5, 3], start=[1, -2, 0], dtype=np.int32),
    "bits": lambda: MultiBinary([2, 2]),
    "double": lambda: Box(0.1, 0.3, (2,), np.float64),
    "scalar": lambda: Box(-1, 3, ()),
    "integer": lambda: Box(-3, 3, (2,), np.int32),
    "unbounded": lambda: Box(-np.inf, np.inf, (2,)),
    "hwc": lambda: Box(0, 255, (40, 44, 3), np.uint8),
    "chw": lambda: Box(0, 255, (3, 40, 44), np.uint8),
    "deep": lambda: Box(0, 1, (7, 7, 20)),
    "text": lambda: Text(5),
    "nested": lambda: Dict(
        goal=Tuple([Discrete(3, start=-1), Box(0, 5, (2, 2))]),
        more=Dict(bits=MultiBinary(3), uneven=MultiDiscrete([2, 4])),
    ),
    "camera": lambda: Dict(camera=Box(0, 255, (16, 16, 1), np.uint8), speed=Box(-5, 5, (2,))),
}


class Spaces(gym.Env):
    """Random observations from any space. It fails on an action outside its own."""

    def __init__(self, obs="vector", action="discrete"):
        self.observation_space, self.action_space = SPACES[obs](), SPACES[action]()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = gym.spaces.flatten(self.action_space, action)[0]
        return self.observation_space.sample(), reward, False, False, {}


class Faulty(gym.Env):
    """Goes wrong at its step `at`, counted over all its episodes."""

    observation_space = Dict(level=Box(-1, 1, (3,)), mode=Discrete(2))
    action_space = Discrete(2)

    def __init__(self, fault, at=40, simulator=False):
        self.fault, self.at, self.steps = fault, at, 0
        self.simulator = simulator and subprocess.Popen(["sleep", "600"], close_fds=False)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {"level": np.zeros(3, np.float32), "mode": 0}, {}

    def step(self, action):
        self.steps += 1
        fault = self.fault if self.steps == self.at else None
        if fault == "raises":
            raise ZeroDivisionError("the tank is empty")
        if fault == "dies":
            os._exit(7)
        if fault == "hangs":
            time.sleep(600)
        while fault == "retries":
            with contextlib.suppress(Exception):
                time.sleep(600)
        if fault == "deadlocks":  # In native code, which no signal interrupts.
            mutex = ctypes.create_string_buffer(64)
            for _ in range(2):
                ctypes.CDLL(None).pthread_mutex_lock(mutex)
        if fault == "exits":
            sys.exit(0)
        level = np.full(1 if fault == "shape" else 3, {"obs": np.nan, "high": 3}.get(fault, 0.5), np.float32)
        reward = {"reward": np.nan, "huge": 1e30}.get(fault, 1.0)
        return {"level": level, "mode": {"mode": 2, "fraction": 0.7}.get(fault, 1)}, reward, False, False, {}


class Drifting(gym.Env):
    """Its episodes depend on those before, which a replay of one episode cannot know."""

    observation_space = Box(0, np.inf, (1,))
    action_space = Discrete(2)
    episodes = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes += 1
        return np.float32([self.episodes]), {}

    def step(self, action):
        return np.float32([self.episodes]), np.float32([action]), np.False_, False, {}


class Saved(Drifting):
    def state_dict(self):
        return {"episodes": self.episodes}

    def load_state_dict(self, state):
        self.episodes = state["episodes"]


class SharedRandom(Drifting):
    def step(self, action):
        return np.float32([np.random.rand()]), float(action), False, False, {}


class Remote(Spaces):
    """Needs the right credentials, and shows them when it fails, as careless clients do."""

    def __init__(self, token, database=None, fails=False):
        super().__init__()
        self.token, self.fails = token, fails
        assert token == os.environ["PLANT"]
        assert database in (None, f"db://me:{os.environ.get('DB')}@host")

    def step(self, action):
        if self.fails:
            raise ConnectionError(f"refused {self.token}")
        return super().step(action)


class Heavy(Spaces):
    def __init__(self):
        super().__init__()
        self.ballast = np.ones(50_000_000, np.uint8)


for cls in (Spaces, Faulty, Drifting, Saved, SharedRandom, Remote, Heavy):
    gym.register(f"{cls.__name__}-v0", cls, max_episode_steps=5)
gym.register("Endless-v0", Drifting)
gym.register("Normalised-v0", lambda: gym.wrappers.NormalizeObservation(Spaces()))
