"""The true process, Gymnasium's Pendulum-v1. Run this file to write logs.npz beside it."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import PendulumEnv

EPISODES, STEPS = 100, 200


class Process(PendulumEnv):
    """Pendulum with its observation and action named after the graph's nodes, which have no history."""

    def __init__(self, history=False, render_mode=None):
        super().__init__(render_mode)
        self.observation_space = spaces.Dict(states=self.observation_space)
        self.action_space = spaces.Dict(action=self.action_space)

    def reset(self, *, seed=None, options=None):
        states, info = super().reset(seed=seed, options=options)
        return {"states": states}, info

    def step(self, action):
        states, *rest = super().step(action["action"])
        return {"states": states}, *rest


gym.register("True-v0", Process, max_episode_steps=STEPS)


def logging_controller(obs, rng):
    """Pushes weakly along the swing, and hardly tries to balance."""
    cos, sin, speed = obs["states"]
    torque = -2 * sin - 0.3 * speed if cos > 0.5 else 0.2 * speed
    return {"action": np.clip([torque + rng.normal(0, 1.0)], -2, 2).astype(np.float32)}


def main(path=None, seed=0):
    env, rng, rows = Process(), np.random.default_rng(seed), []
    for _ in range(EPISODES):
        obs, _ = env.reset(seed=int(rng.integers(2**31)))
        for _ in range(STEPS):
            action = logging_controller(obs, rng)
            following, *_ = env.step(action)
            rows.append(obs | action | {"next_states": following["states"]})
            obs = following
    arrays = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    path = path or Path(__file__).with_name("logs.npz")
    np.savez(path, index=STEPS * np.arange(1, EPISODES + 1), **arrays)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
