"""Tasks that only an agent with memory, masks or hindsight can do."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete


class Recall(gym.Env):
    """A cue shows at the first step and pays at the fourth. Action 2 would pay more, but is always masked.

    With `masked`, the mask is in the observation or in `info`, and it fails on an action that is forbidden.
    """

    action_space = Discrete(4)

    def __init__(self, masked=None):
        self.masked = masked
        parts = {"cue": Box(-1, 1, (1,)), "clock": Discrete(5)}
        self.observation_space = Dict(parts | ({"action_mask": MultiBinary(4)} if masked == "obs" else {}))

    def _observe(self):
        self.mask = np.array([1, 1, 0, self.np_random.integers(2)], np.int8) * (self.clock < 4)
        obs = {"cue": np.float32([(2 * self.cue - 1) * (self.clock == 0)]), "clock": self.clock}
        given = {"action_mask": self.mask}
        return obs | (given if self.masked == "obs" else {}), given if self.masked == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.clock = int(self.np_random.integers(2)), 0
        return self._observe()

    def step(self, action):
        assert not self.masked or self.mask[action], f"{action} is masked"
        self.clock += 1
        obs, info = self._observe()
        return obs, float(self.clock == 4 and action == self.cue), self.clock == 4, False, info


class Dials(gym.Env):
    """Pays for each element of a container action that copies the observation."""

    observation_space = action_space = Dict(dials=MultiDiscrete([2, 3], start=[-1, 4]), switch=MultiBinary(1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted = {
            "dials": self.np_random.integers([-1, 4], [1, 7]),
            "switch": self.np_random.integers(2, size=1),
        }
        return self.wanted, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.wanted, sum((action[key] == v).sum() for key, v in self.wanted.items()), True, False, {}


class Panel(gym.Env):
    """A container action whose nested mask allows one choice of each element. It fails on any other."""

    observation_space = Box(-1, 1, (1,))
    action_space = Dict(
        a=Discrete(3, start=1), bits=MultiBinary(2), dials=MultiDiscrete([2, 4], start=[0, -1])
    )

    def _observe(self):
        self.allowed = self.np_random.integers([3, 2, 4])
        a, *dials = (np.eye(n, dtype=np.int8)[i] for n, i in zip((3, 2, 4), self.allowed, strict=True))
        return np.zeros(1, np.float32), {"action_mask": {"dials": tuple(dials), "a": a}}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe()

    def step(self, action):
        assert [action["a"] - 1, *(action["dials"] - [0, -1])] == self.allowed.tolist(), action
        obs, info = self._observe()
        return obs, 0.0, False, False, info


class Bits(gym.Env):
    """Flip bits until they match the goal (Andrychowicz et al. 2017). Chance seldom gets there."""

    observation_space = Dict(achieved_goal=MultiBinary(10), desired_goal=MultiBinary(10))
    action_space = Discrete(10)

    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(-1) - 1.0

    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired).all(-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, 10), dtype=np.int8)
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}, {}

    def step(self, action):
        self.bits[action] ^= 1
        done = bool((self.bits == self.goal).all())
        obs = {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}
        return obs, done - 1.0, done, False, {"is_success": done}


gym.register("Recall-v0", Recall)
gym.register("Dials-v0", Dials)
gym.register("Panel-v0", Panel, max_episode_steps=5)
gym.register("Bits-v0", Bits, max_episode_steps=10)
