"""The true process: a grinding mill that chokes when it is too full. Run this file to write logs.csv."""

import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium import spaces

SHIFTS, STEPS = 40, 100


class Process(gym.Env):
    """The controller reads no history, so `history` changes nothing."""

    def __init__(self, history=False):
        names = "load", "fineness", "hardness"
        self.observation_space = spaces.Dict({name: spaces.Box(0, np.inf, (1,)) for name in names})
        self.action_space = spaces.Dict(feed=spaces.Box(0, 4, (1,)), speed=spaces.Discrete(2))

    def _observe(self):
        return {name: np.array([getattr(self, name)], np.float32) for name in self.observation_space}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.load, self.fineness, self.hardness = self.np_random.uniform((5, 65, 0.85), (12, 80, 1.15))
        return self._observe(), {}

    def step(self, action):
        feed, fast = float(action["feed"][0]), int(action["speed"])
        power = (1 + 0.3 * fast) / self.hardness
        # The discharge peaks at a load of 20 t, and a fuller mill grinds more coarsely.
        discharge = 0.33 * power * self.load * math.exp(-self.load / 20)
        self.fineness += 0.3 * (70 + 15 * power - 1.5 * self.load - self.fineness) + self.np_random.normal(
            0, 0.3
        )
        self.load = max(self.load + feed - discharge + self.np_random.normal(0, 0.05), 0)
        self.hardness = 1 + 0.95 * (self.hardness - 1) + self.np_random.normal(0, 0.03)
        return self._observe(), feed - 0.05 * max(70 - self.fineness, 0) ** 2 - 0.4 * fast, False, False, {}


gym.register("True-v0", Process, max_episode_steps=STEPS)


def logging_controller(obs, rng):
    """An operator who holds the load loosely, and picks the gear with no eye on the ore."""
    feed = 2 + 0.08 * (11 - obs["load"][0]) + rng.normal(0, 0.9)
    return {"feed": np.clip([feed], 0, 4).astype(np.float32), "speed": int(rng.random() < 0.4)}


def main(path=None, seed=0):
    env, rng, rows = Process(), np.random.default_rng(seed), []
    for shift in range(SHIFTS):
        obs, _ = env.reset(seed=int(rng.integers(2**31)))
        for _ in range(STEPS):
            action = logging_controller(obs, rng)
            rows.append(
                [shift, *obs["load"], *obs["fineness"], *obs["hardness"], *action["feed"], action["speed"]]
            )
            obs, *_ = env.step(action)
    path = path or Path(__file__).with_name("logs.csv")
    columns = ["shift", "load_t", "fineness_pct", "work_index", "feed_t", "gear"]
    pd.DataFrame(rows, columns=columns).to_csv(path, index=False, float_format="%.4f")
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
