"""Action masks, from wherever an env gives them, as one more part of the observation."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlx.core import MASK, InputError, Layout, RunError, describe, flat_mask

_METHOD = "action_masks"
Place = tuple[Literal["obs", "info", "method"], str]


def find(env: gym.Env, setting: str, name: str) -> Place | None:
    """Where the mask is. This resets `env`, since nothing else says what its `info` holds."""
    key = MASK if setting == "auto" else setting
    if not any(leaf.categorical for leaf in Layout(env.action_space, "action")):
        if setting == "auto":
            return None
        raise InputError(f"env.action_mask needs Discrete or MultiDiscrete actions, not {env.action_space}.")
    try:
        obs, info = env.reset(seed=0)
    except Exception as error:
        raise RunError(f"At step 0 the env {name} failed: {describe(error)}") from error
    place: Place
    if isinstance(env.observation_space, spaces.Dict) and key in env.observation_space.spaces:
        place = "obs", key
    elif key in info:
        place = "info", key
    elif setting in ("auto", _METHOD) and env.has_wrapper_attr(_METHOD):
        place = "method", _METHOD
    elif setting == "auto":
        return None
    else:
        raise InputError(
            f"env.action_mask={setting} is a key of neither the observation of {name} nor its first info. "
            "Name the key that holds the mask."
        )
    Masked(env, place).observation(obs, info, ended=False)
    return place


class Masked(gym.Wrapper):
    """Observations become `{"obs": ..., "action_mask": ...}`."""

    def __init__(self, env: gym.Env, place: Place) -> None:
        super().__init__(env)
        self._where, self._key = place
        self._leaves = [leaf for leaf in Layout(env.action_space, "action") if leaf.categorical]
        choices = [count for leaf in self._leaves for count in leaf.choices]
        *starts, self._width = itertools.accumulate(choices, initial=0)
        self._offsets = np.array(starts) - np.concatenate([leaf.low.ravel() for leaf in self._leaves])
        rest: Any = env.observation_space
        if self._where == "obs":
            rest = spaces.Dict([(key, child) for key, child in rest.items() if key != self._key])
        self.observation_space = spaces.Dict([("obs", rest), (MASK, spaces.MultiBinary(self._width))])
        if self._where == "method":
            self._method: Callable[[], Any] = env.get_wrapper_attr(_METHOD)

    def observation(self, obs: Any, info: dict[str, Any], ended: bool) -> dict[str, Any]:
        if self._where == "obs":
            given, obs = obs[self._key], {key: value for key, value in obs.items() if key != self._key}
        else:
            given = self._method() if self._where == "method" else info.get(self._key)
        if given is None and not ended:
            raise RunError(f"its {self._where} gave no '{self._key}', which it must at every step")
        self._mask = np.ones(self._width, np.int8) if given is None else flat_mask(given, self.action_space)
        if len(self._mask) != self._width:
            raise InputError(
                f"The mask '{self._key}' of the env's {self._where} has {len(self._mask)} entries, but "
                f"{self.action_space} has {self._width} choices. Give one entry for each, or set "
                "env.action_mask=null."
            )
        return {"obs": obs, MASK: self._mask}

    def allows(self, action: Any) -> bool:
        chosen = [np.ravel(functools.reduce(operator.getitem, leaf.path, action)) for leaf in self._leaves]
        return bool(self._mask[np.concatenate(chosen) + self._offsets].all())

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        return self.observation(obs, info, ended=False), info

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self.observation(obs, info, bool(terminated or truncated)), reward, terminated, truncated, info
