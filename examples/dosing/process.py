"""The true process: a tank dosed through a long pipe. Run this file to write logs.parquet beside it."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium import spaces

BATCHES, STEPS, DELAY = 60, 100, 3


class Process(gym.Env):
    """A weak stock cannot keep up with a high flow, and a strong one doses too coarsely.

    `strength` fixes the stock's strength, which is otherwise drawn for each episode. The controller reads
    the pump's earlier speeds, `ts_pump`, which are its own actions: `history` adds them to the observation.
    """

    def __init__(self, history=False, strength=None):
        self.history, self.fixed_strength = history, strength
        read = {name: spaces.Box(0, np.inf, (1,)) for name in ("chlorine", "flow", "strength")}
        self.observation_space = spaces.Dict(
            read | ({"ts_pump": spaces.Box(0, 2, (DELAY,))} if history else {})
        )
        self.action_space = spaces.Dict(pump=spaces.Discrete(3))

    def _observe(self):
        read = {"chlorine": [self.chlorine], "flow": [self.flow], "strength": [self.strength]}
        read["ts_pump"] = self.pipe or [0] * DELAY
        return {name: np.array(read[name], np.float32) for name in self.observation_space}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.chlorine, self.flow, drawn = self.np_random.uniform((0.5, 40, 0.5), (1.5, 60, 2))
        self.strength, self.pipe = self.fixed_strength or drawn, []
        return self._observe(), {}

    def step(self, action):
        speed = int(action["pump"])
        # The line is primed at the first speed, just as a history is padded with its first value.
        arriving, *self.pipe = [*(self.pipe or [speed] * DELAY), speed]
        dose = 10 * arriving * self.strength / self.flow
        used = 0.003 * self.flow * self.chlorine + 0.06 * self.chlorine**2
        self.chlorine = max(self.chlorine + 0.8 * dose - used + self.np_random.normal(0, 0.01), 0)
        self.flow = min(max(50 + 0.95 * (self.flow - 50) + self.np_random.normal(0, 2.5), 25), 75)
        reward = -10 * (self.chlorine - 1) ** 2 - 0.05 * speed * self.strength
        return self._observe(), reward, False, False, {}


gym.register("True-v0", Process, max_episode_steps=STEPS)


def logging_controller(obs, rng):
    """Switches on the reading, blind to what is in the pipe, and is overridden three times in ten."""
    chlorine = obs["chlorine"][0]
    speed = 2 if chlorine < 0.9 else 1 if chlorine < 1.1 else 0
    return {"pump": int(rng.integers(3)) if rng.random() < 0.3 else speed}


def main(path=None, seed=0):
    env, rng, rows = Process(), np.random.default_rng(seed), []
    for batch in range(BATCHES):
        obs, _ = env.reset(seed=int(rng.integers(2**31)))
        for _ in range(STEPS):
            action = logging_controller(obs, rng)
            rows.append([batch, *obs["chlorine"], *obs["flow"], *obs["strength"], action["pump"]])
            obs, *_ = env.step(action)
    path = path or Path(__file__).with_name("logs.parquet")
    pd.DataFrame(
        rows, columns=["batch", "chlorine_mg_l", "flow_m3_h", "stock_strength", "pump_speed"]
    ).to_parquet(path)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
