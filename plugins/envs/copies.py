"""Copies of a Gymnasium env, stepped in turn in one process.

Pickling an env can silently lose its state (MuJoCo's and Atari's do). So every episode starts from a seed
of its own, and is restored by replaying its actions.
"""

import copy
import math
import numbers
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlx.core import Arrays, EnvStep, InputError, Layout
from rlx.core.errors import describe
from rlx.core.state import capture

# Longer episodes are not recorded, which keeps memory flat for an env that never ends.
MAX_REPLAYED_STEPS = 200_000
_LEARNING_WRAPPERS = {
    gym.wrappers.NormalizeObservation: "agent.normalize_obs",
    gym.wrappers.NormalizeReward: "agent.normalize_reward",
}


def _make(arguments: dict[str, Any]) -> gym.Env:
    name = arguments["id"]
    try:
        env = gym.make(**{"disable_env_checker": True} | arguments)
    except Exception as error:
        cause = str(error) if isinstance(error, gym.error.Error) else describe(error)
        if isinstance(error, gym.error.NameNotFound) and ":" not in name:
            cause += f" For an env of your own, name its module too: env.id=my_envs:{name}"
        raise InputError(f"env.id={name} cannot be made. {cause}") from error
    layer: Any = env
    while isinstance(layer, gym.Wrapper):
        for wrapper, setting in _LEARNING_WRAPPERS.items():
            if isinstance(layer, wrapper):
                raise InputError(
                    f"{name} is wrapped in {wrapper.__name__}, whose statistics would be missing from "
                    f"checkpoints and the exported policy. Remove it and set {setting}=true."
                )
        layer = layer.env
    return env


def _next_seed(seed: int) -> int:
    """A full-period generator over [2^30, 2^31), which evaluation seeds stay below."""
    return 2**30 + (seed * 1_664_525 + 1_013_904_223) % 2**30


def _numbers(info: dict[Any, Any]) -> dict[str, float]:
    scalars = {str(key): float(v) for key, v in info.items() if isinstance(v, numbers.Real | np.bool_)}
    return {key: value for key, value in scalars.items() if math.isfinite(value)}


class _Episode:
    """All that is needed to rebuild one copy's episode, and to check the result."""

    __slots__ = ("actions", "carried", "reward", "seed")

    def __init__(self, seed: int, carried: Any) -> None:
        self.seed = seed
        self.carried = carried
        self.actions: list[tuple[Any, ...]] = []
        self.reward = 0.0


class Copies:
    def __init__(self, arguments: dict[str, Any], count: int) -> None:
        self.envs = [_make(arguments) for _ in range(count)]
        first = self.envs[0]
        self.observations = Layout(first.observation_space, "obs")
        self.actions = Layout(first.action_space, "action")
        # An env can carry state from one episode to the next by having these two methods.
        self._carries = all(hasattr(first.unwrapped, name) for name in ("state_dict", "load_state_dict"))
        self._episodes = [_Episode(0, None)] * count
        self._obs, self._last_obs = self.observations.zeros(count), self.observations.zeros(count)
        self._reward = np.zeros(count)
        self._terminated, self._truncated = np.zeros(count, bool), np.zeros(count, bool)

    def facts(self) -> tuple[Layout, Layout, int | None]:
        spec = self.envs[0].spec
        return self.observations, self.actions, spec.max_episode_steps if spec else None

    def _begin(self, index: int, seed: int) -> None:
        env = self.envs[index]
        self._episodes[index] = _Episode(
            seed, copy.deepcopy(capture(env.unwrapped)) if self._carries else None
        )
        obs, _ = env.reset(seed=seed)
        self.observations.write(obs, self._obs, index)

    def _advance(self, index: int, action: tuple[Any, ...]) -> tuple[bool, bool, dict[Any, Any]]:
        obs, reward, terminated, truncated, info = self.envs[index].step(self.actions.assemble(action))
        self.observations.write(obs, self._obs, index)
        self._reward[index] = reward = reward if type(reward) is float else np.asarray(reward, float).item()
        episode = self._episodes[index]
        episode.reward += reward
        if len(episode.actions) < MAX_REPLAYED_STEPS:
            episode.actions.append(action)
        return bool(terminated), bool(truncated), info

    def reset(self, seeds: Sequence[int]) -> Arrays:
        for index, seed in enumerate(seeds):
            self._begin(index, seed)
        return self._obs

    def step(self, actions: Arrays, active: np.ndarray | None) -> EnvStep:
        ended = {}
        self._terminated.fill(False)
        self._truncated.fill(False)
        for index, action in enumerate(zip(*[values.tolist() for values in actions.values()], strict=True)):
            if active is None or active[index]:
                terminated, truncated, info = self._advance(index, action)
                if terminated or truncated:
                    self._terminated[index], self._truncated[index] = terminated, truncated
                    ended[index] = _numbers(info)
        next_obs = self._obs
        if ended:
            next_obs = self._last_obs
            for name, values in self._obs.items():
                next_obs[name][...] = values
            for index in ended:
                self._begin(index, _next_seed(self._episodes[index].seed))
        return EnvStep(self._obs, next_obs, self._reward, self._terminated, self._truncated, ended)

    def episodes(self) -> list[dict[str, Any]]:
        return [
            {
                "seed": episode.seed,
                "carried": episode.carried,
                "actions": [
                    np.array([action[position] for action in episode.actions], leaf.dtype)
                    for position, leaf in enumerate(self.actions)
                ],
                "reward": episode.reward,
                "obs": {name: np.array(values[index]) for name, values in self._obs.items()},
            }
            for index, episode in enumerate(self._episodes)
        ]

    def restore(self, episodes: Sequence[dict[str, Any]]) -> tuple[Arrays, np.ndarray]:
        """The observations, and which copies came back exactly."""
        exact = np.array([self._replay(index, episode) for index, episode in enumerate(episodes)])
        for index in np.flatnonzero(~exact).tolist():
            self._begin(index, _next_seed(episodes[index]["seed"]))
        return self._obs, exact

    def _replay(self, index: int, saved: dict[str, Any]) -> bool:
        if self._carries and saved["carried"] is not None:
            self.envs[index].unwrapped.load_state_dict(saved["carried"])  # type: ignore[attr-defined]
        if len(saved["actions"][0]) >= MAX_REPLAYED_STEPS:
            return False
        self._begin(index, saved["seed"])
        for action in zip(*[values.tolist() for values in saved["actions"]], strict=True):
            terminated, truncated, _ = self._advance(index, action)
            if terminated or truncated:
                return False
        same_obs = all(
            np.array_equal(self._obs[name][index], values) for name, values in saved["obs"].items()
        )
        return same_obs and self._episodes[index].reward == saved["reward"]

    def close(self) -> None:
        for env in self.envs:
            env.close()
