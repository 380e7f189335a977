"""Copies of a Gymnasium env, stepped in turn in one process.

Pickling an env can silently lose its state (MuJoCo's and Atari's do). So every episode starts from a seed
of its own, and is restored by replaying its actions.
"""

import copy
import math
import numbers
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
from rlx.plugins.envs import goals
from rlx.plugins.envs.making import Facts, GymnasiumConfig, finish, make

from rlx.core import Arrays, EnvStep, InputError, capture, usable_ram

# Longer episodes are not recorded, which keeps memory flat for an env that never ends.
MAX_REPLAYED_STEPS = 200_000
_WEIGHED_COPIES = 8


def next_seed(seed: int) -> int:
    """A full-period generator over [2^30, 2^31), which evaluation seeds stay below."""
    return 2**30 + (seed * 1_664_525 + 1_013_904_223) % 2**30


def _column(values: Sequence[Any], dtype: type) -> np.ndarray:
    """One number from each copy. Envs give them bare or in arrays of one element, and some mix the two."""
    try:
        return np.fromiter(values, dtype, len(values))
    except (TypeError, ValueError):
        return np.array([np.asarray(value).item() for value in values], dtype)


def _numbers(info: dict[Any, Any]) -> dict[str, float]:
    scalars = {str(key): float(v) for key, v in info.items() if isinstance(v, numbers.Real | np.bool_)}
    return {key: value for key, value in scalars.items() if math.isfinite(value)}


def _own_bytes() -> int:
    """Without mapped files, which copies share. Only Linux tells them apart."""
    memory = psutil.Process().memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def _made(config: GymnasiumConfig, count: int) -> list[gym.Env]:
    """The first few are weighed, so that too many are refused before they fill the memory."""
    envs, sizes = [], [_own_bytes()]
    for _ in range(min(count, _WEIGHED_COPIES)):
        envs.append(make(config))
        sizes.append(_own_bytes())
    # The median leaves out what only the first copy loads.
    if len(envs) < count and config.num_envs * (each := np.median(np.diff(sizes))) > usable_ram():
        for env in envs:
            env.close()
        raise InputError(
            f"{config.num_envs:,} copies of {config.id} do not fit in this machine's memory, as each takes "
            f"{each / 1e6:,.1f} MB. Lower env.num_envs or eval.num_envs."
        )
    return envs + [make(config) for _ in range(count - len(envs))]


@dataclass(slots=True)
class _Episode:
    """All that is needed to rebuild one copy's episode."""

    seed: int
    carried: Any
    total: float = 0.0
    actions: deque[tuple[Any, ...]] = field(default_factory=lambda: deque(maxlen=MAX_REPLAYED_STEPS))


class Copies:
    def __init__(self, config: GymnasiumConfig, count: int) -> None:
        envs = _made(config, count)
        # An env can carry state from one episode to the next by having these two methods.
        self._carries = all(hasattr(envs[0].unwrapped, name) for name in ("state_dict", "load_state_dict"))
        self._first_carried = [self._carried(env) for env in envs]
        self.envs: list[gym.Env]
        try:
            self.envs, self._facts = finish(envs, config)
        except BaseException:
            for env in envs:
                env.close()
            raise
        self.observations, self.actions = self._facts.observations, self._facts.actions
        self._episodes = [_Episode(0, None)] * count
        self._unended = np.zeros(count, bool)
        self._latest: list[Any] = [None] * count

    def facts(self) -> Facts:
        return self._facts

    def judge(self, obs: Arrays) -> tuple[np.ndarray, np.ndarray | None]:
        return goals.judge(self.envs[0], obs)

    def picture(self) -> tuple[Any, float | None]:
        return self.envs[0].render(), self.envs[0].metadata.get("render_fps")

    def _carried(self, env: gym.Env) -> Any:
        return copy.deepcopy(capture(env.unwrapped)) if self._carries else None

    def _carry_in(self, index: int, carried: Any) -> None:
        if self._carries and carried is not None:
            self.envs[index].unwrapped.load_state_dict(copy.deepcopy(carried))  # type: ignore[attr-defined]

    def _begin(self, index: int, seed: int) -> None:
        env = self.envs[index]
        self._episodes[index] = _Episode(seed, self._carried(env))
        self._latest[index], _ = env.reset(seed=seed)

    def reset(self, seeds: Sequence[int]) -> Arrays:
        for index, seed in enumerate(seeds):
            # So that an evaluation does not depend on those before it.
            self._carry_in(index, self._first_carried[index])
            self._begin(index, seed)
        return self.observations.stack(self._latest)

    def step(self, actions: Arrays, active: np.ndarray | None) -> EnvStep:
        # NumPy is called as seldom as can be: for a quick env, its cost per call would outweigh the env's.
        work = zip(self.envs, self.actions.unstack(actions), strict=True)
        if active is None:
            results = [env.step(action) for env, action in work]
        else:
            results = [
                env.step(action) if on else (obs, 0.0, False, False, {})
                for (env, action), on, obs in zip(work, active.tolist(), self._latest, strict=True)
            ]
        latest, rewards, terminated, truncated, infos = zip(*results, strict=True)
        self._latest = list(latest)
        next_obs, reward = self.observations.stack(latest), _column(rewards, float)
        taken = zip(*[values.tolist() for values in actions.values()], strict=True)
        for episode, action, earned in zip(self._episodes, taken, reward.tolist(), strict=True):
            episode.actions.append(action)
            episode.total += earned
        if not (any(terminated) or any(truncated)):
            return EnvStep(next_obs, next_obs, reward, self._unended, self._unended, {})

        flags, ended = (_column(terminated, bool), _column(truncated, bool)), {}
        for index in np.logical_or(*flags).nonzero()[0].tolist():
            ended[index] = _numbers(infos[index])
            self._begin(index, next_seed(self._episodes[index].seed))
        return EnvStep(self.observations.stack(self._latest), next_obs, reward, *flags, ended)

    def episodes(self) -> list[dict[str, Any]]:
        return [
            {
                "seed": episode.seed,
                "carried": episode.carried,
                "actions": {
                    leaf.name: np.array([action[position] for action in episode.actions], leaf.dtype)
                    for position, leaf in enumerate(self.actions)
                },
                "return": episode.total,
                "obs": self.observations.stack([self._latest[index]]),
            }
            for index, episode in enumerate(self._episodes)
        ]

    def restore(self, episodes: Sequence[dict[str, Any]]) -> tuple[Arrays, np.ndarray]:
        """The observations, and which copies came back exactly."""
        exact = np.array([self._replay(index, episode) for index, episode in enumerate(episodes)])
        for index in np.flatnonzero(~exact).tolist():
            self._begin(index, next_seed(episodes[index]["seed"]))
        return self.observations.stack(self._latest), exact

    def _replay(self, index: int, saved: dict[str, Any]) -> bool:
        env = self.envs[index]
        self._carry_in(index, saved["carried"])
        actions = self.actions.unstack(saved["actions"])
        if len(actions) >= MAX_REPLAYED_STEPS:
            return False
        self._begin(index, saved["seed"])
        for action in actions:
            self._latest[index], reward, terminated, truncated, _ = env.step(action)
            self._episodes[index].total += _column([reward], float).item()
            if terminated or truncated:
                return False
        taken = zip(*[values.tolist() for values in saved["actions"].values()], strict=True)
        self._episodes[index].actions.extend(taken)
        reached = self.observations.stack([self._latest[index]])
        same_obs = all(np.array_equal(reached[name], values) for name, values in saved["obs"].items())
        return same_obs and self._episodes[index].total == saved["return"]

    def close(self) -> None:
        for env in self.envs:
            env.close()
