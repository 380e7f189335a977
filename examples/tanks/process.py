"""The true process: a pump, a store, a valve and a supply tank. Run this file to write logs.h5 beside it."""

import math
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
from gymnasium import spaces

DAYS, STEPS, TARIFF_STEPS = 30, 120, 20


class Process(gym.Env):
    """The controller reads no history, so `history` changes nothing."""

    def __init__(self, history=False):
        widths = {"levels": 2, "demand": 1, "price": 1}
        self.observation_space = spaces.Dict({k: spaces.Box(0, 3, (width,)) for k, width in widths.items()})
        self.action_space = spaces.Dict(pump=spaces.Box(0, 1, (1,)), valve=spaces.Box(0, 1, (1,)))

    def _observe(self):
        self.price = self.clock // TARIFF_STEPS % 2
        read = {"levels": self.levels, "demand": [self.demand], "price": [self.price]}
        return {name: np.array(values, np.float32) for name, values in read.items()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.levels = self.np_random.uniform((0.5, 0.6), (2.5, 1.4))
        self.demand, self.clock = self.np_random.uniform(0.04, 0.1), self.np_random.integers(2 * TARIFF_STEPS)
        return self._observe(), {}

    def step(self, action):
        pump, valve = float(action["pump"][0]), round(4 * float(action["valve"][0])) / 4
        upper, lower = self.levels
        transfer = min(0.15 * valve * math.sqrt(upper), upper)
        # The pump is weak when slow, and loses flow as the store rises.
        flows = 0.25 * pump**1.5 * (1 - 0.15 * upper) - transfer, transfer - self.demand * min(2 * lower, 1)
        self.levels = np.clip(self.levels + flows + self.np_random.normal(0, 0.004, 2), 0, (3, 2))
        reward = -10 * (self.levels[1] - 1) ** 2 - (0.1 + 0.5 * self.price) * pump
        self.demand = min(max(0.07 + 0.9 * (self.demand - 0.07) + self.np_random.normal(0, 0.01), 0.01), 0.14)
        self.clock += 1
        return self._observe(), reward, False, False, {"transfer": transfer}


gym.register("True-v0", Process, max_episode_steps=STEPS)


def logging_controller(obs, rng):
    """Two weak proportional loops that ignore the demand and the tariff."""
    upper, lower = obs["levels"]
    pump = 0.5 + 0.25 * (1.5 - upper) + rng.normal(0, 0.2)
    valve = round(4 * (0.4 + 0.3 * (0.9 - lower) + rng.normal(0, 0.25))) / 4
    return {
        name: np.clip([value], 0, 1).astype(np.float32) for name, value in (("pump", pump), ("valve", valve))
    }


def main(path=None, seed=0):
    env, rng, rows = Process(), np.random.default_rng(seed), []
    for _ in range(DAYS):
        obs, _ = env.reset(seed=int(rng.integers(2**31)))
        for _ in range(STEPS):
            row = obs | (action := logging_controller(obs, rng))
            obs, *_, info = env.step(action)
            rows.append(row | {"transfer": [info["transfer"]], "next_levels": obs["levels"]})
    path = path or Path(__file__).with_name("logs.h5")
    with h5py.File(path, "w") as file:
        file.update({name: np.array([row[name] for row in rows]) for name in rows[0]})
        file["index"] = STEPS * np.arange(1, DAYS + 1)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
