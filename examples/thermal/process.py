"""The true process: a room, its radiator and the weather. Run this file to write logs.csv beside it."""

import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium import spaces

ROWS, STEPS, STEPS_A_DAY = 2000, 100, 96
SENSOR_NOISE = (0.05, 0.2)


def logging_controller(obs, rng):
    """A weak proportional controller that ignores the weather and the radiator."""
    power = 0.45 + 0.05 * (21 - obs["temperature"][0]) + rng.normal(0, 0.2)
    return {"heater": np.clip([power], 0, 1).astype(np.float32)}


class Process(gym.Env):
    """A step is 15 minutes. The controller reads no history, so `history` changes nothing."""

    def __init__(self, history=False):
        self.observation_space = spaces.Dict(
            temperature=spaces.Box(-np.inf, np.inf, (2,)), outside=spaces.Box(-np.inf, np.inf, (1,))
        )
        self.action_space = spaces.Dict(heater=spaces.Box(0, 1, (1,)))

    def _observe(self):
        self.outside = 5 + 4 * math.sin(2 * math.pi * self.clock / STEPS_A_DAY) + self.weather
        read = (self.room, self.radiator) + self.np_random.standard_normal(2) * SENSOR_NOISE
        return {"temperature": read.astype(np.float32), "outside": np.array([self.outside], np.float32)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock, self.weather = self.np_random.integers(STEPS_A_DAY), self.np_random.normal(0, 2.1)
        self.room, self.radiator = 20.5, 36.0
        obs = self._observe()
        # An episode takes over from the logging controller, so it starts as the logged rows do.
        for _ in range(40):
            obs, *_ = self.step(logging_controller(obs, self.np_random))
        return obs, {}

    def step(self, action):
        power = min(max(float(action["heater"][0]), 0), 1)
        # A radiator gives off more than in proportion to how much hotter it is.
        excess = self.radiator - self.room
        heat = excess * abs(excess / 16) ** 0.3
        self.radiator += 9 * power - 0.25 * heat
        self.room += 0.05 * heat - 0.055 * (self.room - self.outside)
        self.clock += 1
        self.weather = 0.98 * self.weather + self.np_random.normal(0, 0.42)
        obs = self._observe()
        return obs, -((float(obs["temperature"][0]) - 21) ** 2) - 0.2 * power, False, False, {}


gym.register("True-v0", Process, max_episode_steps=STEPS)


def main(path=None, seed=0):
    env, rng, rows = Process(), np.random.default_rng(seed), []
    obs, _ = env.reset(seed=int(rng.integers(2**31)))
    for _ in range(ROWS):
        action = logging_controller(obs, rng)
        rows.append([*obs["temperature"], *obs["outside"], *action["heater"]])
        obs, *_ = env.step(action)
    times = pd.date_range("2024-01-08", periods=ROWS, freq="15min", name="time")
    path = path or Path(__file__).with_name("logs.csv")
    pd.DataFrame(rows, times, ["room_c", "radiator_c", "outside_c", "power"]).to_csv(
        path, float_format="%.3f"
    )
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
