"""Atari games on ale-py's vector env, which preprocesses in C++.

As with a Gymnasium env, every game starts from a seed of its own and is restored by replaying its actions.
"""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from rlx.plugins.envs.copies import next_seed

from rlx.core import (
    Arrays,
    Env,
    EnvConfig,
    EnvStep,
    Fraction,
    InputError,
    Layout,
    Range,
    allowed_threads,
    register,
    require,
    settings,
    suggest,
)

_SCREEN = 210, 160
_FRAMES_A_SECOND = 60
Side = Annotated[int, Range(ge=1, le=1024)]


@settings
class AtariConfig(EnvConfig):
    size: tuple[Side, Side] = (84, 84)
    grayscale: bool = True
    frame_stack: Annotated[int, Range(ge=1, le=64)] = 4
    action_repeat: Annotated[int, Range(ge=1, le=64)] = 4
    sticky_actions: Fraction | None = None
    noop_max: Annotated[int, Range(ge=0, le=10_000)] = 30
    fire_reset: bool = True
    full_action_space: bool = False
    max_episode_steps: Annotated[int, Range(ge=1, le=10**7)] = 27_000
    workers: Annotated[int, Range(ge=0, le=1024)] = 0


@settings
class _FilmedConfig(AtariConfig):
    pass


def _emulators(config: AtariConfig) -> Any:
    require("ale_py", "atari", "env=atari")
    import ale_py

    games = {name: spec for name, spec in gym.registry.items() if spec.entry_point == "ale_py.env:AtariEnv"}
    if config.id not in games:
        hint = suggest(config.id if "/" in config.id else f"ALE/{config.id}", games)
        raise InputError(f"env.id={config.id} is not an Atari game, such as ALE/Pong-v5. {hint:.60}")
    own = games[config.id].kwargs
    sticky = own["repeat_action_probability"] if config.sticky_actions is None else config.sticky_actions
    return ale_py.AtariVectorEnv(
        own["game"],
        config.num_envs,
        num_threads=min(config.workers or allowed_threads(), config.num_envs),
        max_num_frames_per_episode=config.max_episode_steps * config.action_repeat,
        repeat_action_probability=sticky,
        full_action_space=config.full_action_space,
        # A step then gives a game's true last frames, and we reset that copy ourselves, with a seed.
        autoreset_mode=gym.vector.AutoresetMode.NEXT_STEP,
        img_height=config.size[0],
        img_width=config.size[1],
        grayscale=config.grayscale,
        stack_num=config.frame_stack,
        frameskip=config.action_repeat,
        maxpool=config.action_repeat > 1,
        noop_max=config.noop_max,
        reward_clipping=False,
        use_fire_reset=config.fire_reset,
    )


@register("atari")
class Atari(Env):
    """Whole Atari games, with the game's own score as the reward."""

    Config = AtariConfig

    def __init__(self, config: AtariConfig) -> None:
        super().__init__(config)
        self._emulators = _emulators(config)
        self._rate = _FRAMES_A_SECOND / config.action_repeat
        channels = config.frame_stack * (1 if config.grayscale else 3)
        self.observations = Layout(gym.spaces.Box(0, 255, (channels, *config.size), np.uint8), "obs")
        self.actions = Layout(self._emulators.single_action_space, "action")
        self.time_limit = config.max_episode_steps
        self.stacked = {"obs": config.frame_stack} if config.frame_stack > 1 else {}
        self._seeds = np.zeros(config.num_envs, np.int64)
        self._taken = [bytearray() for _ in range(config.num_envs)]
        self._frames = self.observations.zeros(config.num_envs)["obs"]
        # The vector env draws nothing else, so a twin plays the first copy's game at full size, in colour.
        self._twin = None
        if isinstance(config, _FilmedConfig):
            screen: dict[str, Any] = {"num_envs": 1, "size": _SCREEN, "grayscale": False, "frame_stack": 1}
            self._twin = Atari(AtariConfig(**dataclasses.asdict(config) | screen))

    def _see(self, frames: np.ndarray) -> Arrays:
        if frames.ndim == 5:
            frames = frames.transpose(0, 1, 4, 2, 3).reshape(self._frames.shape)
        self._frames = frames
        return {"obs": frames}

    def _begin(self, which: np.ndarray, seeds: Sequence[int]) -> Arrays:
        self._seeds[which] = seeds
        for index in np.flatnonzero(which):
            self._taken[index].clear()
        frames, _ = self._emulators.reset(seed=self._seeds[which] % 2**31, options={"reset_mask": which})
        return self._see(frames)

    def _begin_next(self, which: np.ndarray) -> Arrays:
        return self._begin(which, [next_seed(seed) for seed in self._seeds[which].tolist()])

    def reset(self, seeds: Sequence[int]) -> Arrays:
        if self._twin:
            self._twin.reset(seeds[:1])
        return self._begin(np.ones(self.num_envs, bool), seeds)

    def step(self, actions: Arrays, active: np.ndarray | None = None) -> EnvStep:
        chosen = np.ascontiguousarray(actions["action"], np.int64)
        if self._twin:
            self._twin.step({"action": chosen[:1]})
        frames, reward, terminated, truncated, info = self._emulators.step(chosen)
        for taken, action in zip(self._taken, chosen.tolist(), strict=True):
            taken.append(action)
        obs = next_obs = self._see(frames)
        over = terminated | truncated
        ended = {index: {"lives": float(info["lives"][index])} for index in over.nonzero()[0].tolist()}
        if ended:
            obs = self._begin_next(over)
        return EnvStep(obs, next_obs, reward.astype(float), terminated, truncated, ended)

    def state_dict(self) -> dict[str, Any]:
        actions = [np.array(taken, np.uint8) for taken in self._taken]
        return {"seeds": self._seeds.copy(), "actions": actions, "obs": self._frames}

    def restore(self, state: dict[str, Any]) -> tuple[Arrays, list[int]]:
        # The copies can only step together. So each starts just in time to arrive with the others.
        lengths = np.array([len(taken) for taken in state["actions"]])
        longest = lengths.max()
        script = np.stack([np.pad(taken, (longest - len(taken), 0)) for taken in state["actions"]], 1)
        self.reset(state["seeds"])
        for time in range(1, longest + 1):
            self._see(self._emulators.step(script[time - 1].astype(np.int64))[0])
            if (due := lengths == longest - time).any():
                self._begin(due, state["seeds"][due])
        self._taken = [bytearray(taken.tobytes()) for taken in state["actions"]]
        lost = (self._frames != state["obs"]).any(axis=(1, 2, 3))
        return self._begin_next(lost) if lost.any() else {"obs": self._frames}, np.flatnonzero(lost).tolist()

    @classmethod
    def filmed(cls, config: AtariConfig) -> AtariConfig:
        return _FilmedConfig(**dataclasses.asdict(config))

    def picture(self) -> tuple[np.ndarray, float]:
        assert self._twin is not None
        return self._twin._frames[0].transpose(1, 2, 0).copy(), self._rate

    def close(self) -> None:
        self._emulators = self._twin = None  # Their threads end with them.
