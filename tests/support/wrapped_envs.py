"""Envs with pictures, masks and goals, and a user's wrappers."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple


class Ramp(gym.Env):
    """Its pixels and numbers tell the time. It reuses its arrays, as some envs do."""

    observation_space = Dict(
        camera=Box(0, 255, (8, 12, 3), np.uint8),
        level=Box(-100, 100, (3,)),
        note=Text(5),
        pair=Tuple([Discrete(2), Discrete(20, start=-1)]),
    )
    action_space = Discrete(2)

    def __init__(self):
        self.camera, self.level = np.zeros((8, 12, 3), np.uint8), np.zeros(3, np.float32)

    def observe(self):
        self.camera[:] = 10 * np.arange(12)[:, None] + [100 - self.t, 0, 50]
        self.level[:] = self.t, self.t**2, -self.t
        return {"camera": self.camera, "level": self.level, "note": "hi", "pair": (0, self.t)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        return self.observe(), float(self.t), False, False, {}


class Rules(gym.Env):
    """Forbids the move `t % 3` and the last choice of `parts`, and fails if that move is made."""

    action_space = Dict(force=Box(-1, 1, (1,)), move=Discrete(3, start=-1), parts=MultiDiscrete([2, 2]))

    def __init__(self, where="info", key="action_mask", width=7):
        self.where, self.key, self.width = where, key, width
        self.observation_space = Dict(
            {"x": Box(0, 9, (1,))} | ({key: MultiBinary(width)} if where == "obs" else {})
        )
        if where == "method":
            self.action_masks = lambda: self.mask().astype(bool).tolist()

    def mask(self):
        return np.int8([*(np.arange(3) != self.t % 3), 1, 1, 1, 0])[: self.width]

    def observe(self):
        obs, mask = {"x": np.float32([self.t])}, self.mask()
        info = {"info": mask, "nested": {"parts": (mask[3:5], mask[5:]), "move": mask[:3]}}.get(self.where)
        if self.where == "obs":
            obs[self.key] = mask
        return obs, {} if info is None or self.t == 7 else {self.key: info}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe()

    def step(self, action):
        assert action["move"] + 1 != self.t % 3
        self.t += 1
        obs, info = self.observe()
        return obs, 1.0, False, False, info


REWARDS = {
    "batched": lambda a, b: -np.abs(a - b).sum(-1),
    "summed": lambda a, b: -np.abs(a - b).sum(),
    "indexed": lambda a, b: -abs(a[0] - b[0]) - abs(a[1] - b[1]),
    "raising": lambda a, b: -sum(abs(float(x - y)) for x, y in zip(a, b, strict=True)),
    "mixed": lambda a, b: -np.abs(a - b)[..., 0] - np.abs(a - b)[..., 1].sum(),
}


class Goal(gym.Env):
    """The reward is minus the distance in blocks, written in a way that may not suit a batch."""

    observation_space = Dict(
        {key: Box(-9, 9, (2,)) for key in ("observation", "achieved_goal", "desired_goal")}
    )
    action_space = Box(-1, 1, (2,))

    def __init__(self, style="batched"):
        self.style, self.calls = style, 0

    def compute_reward(self, achieved_goal, desired_goal, info):
        self.calls += 1
        return REWARDS[self.style](achieved_goal, desired_goal)


class EndingGoal(Goal):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return bool((achieved_goal == desired_goal).all())


class Shifted(gym.ObservationWrapper):
    def __init__(self, env, by):
        super().__init__(env)
        self.by = by
        self.observation_space = Box(-np.inf, np.inf, env.observation_space.shape)

    def observation(self, observation):
        return observation + np.float32(self.by)


for cls in (Ramp, Rules, Goal, EndingGoal):
    gym.register(f"{cls.__name__}-v0", cls, max_episode_steps=7)
