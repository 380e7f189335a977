"""Making a Gymnasium env, with all that its config puts around it."""

import importlib
import math
from collections.abc import Iterator
from dataclasses import field
from typing import Annotated, Any, NamedTuple

import gymnasium as gym
import numpy as np
from rlx.plugins.envs import extras, masks
from rlx.plugins.envs.goals import GOALS
from rlx.plugins.envs.preprocess import Entry, Preprocess, name_and_argument

from rlx.core import Count, EnvConfig, InputError, Layout, Positive, Range, describe, settings, suggest

_LEARNING_WRAPPERS = {
    gym.wrappers.NormalizeObservation: "agent.normalize_obs",
    gym.wrappers.NormalizeReward: "agent.normalize_reward",
}
# They pass on each observation as it is, one for each step.
_TRANSPARENT_WRAPPERS = (
    gym.ActionWrapper,
    gym.RewardWrapper,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.TimeLimit,
    masks.Masked,
)


def _by_name(tree: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, list[Entry]]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _by_name(value, f"{prefix}{key}.")
        elif value is None or (isinstance(value, list) and all(isinstance(v, str | dict) for v in value)):
            yield f"{prefix}{key}", value or []
        else:
            raise ValueError(
                f"preprocess.{prefix}{key} should be a list of steps, as in "
                "env.preprocess={obs: [grayscale, {resize: [84, 84]}]}."
            )


@settings
class GymnasiumConfig(EnvConfig):
    kwargs: dict[str, Any] = field(default_factory=dict)
    max_episode_steps: Count | None = None
    workers: Annotated[int, Range(ge=0, le=1024)] = 0
    timeout: Positive | None = None
    wrappers: tuple[Entry, ...] = ()
    action_mask: str | None = "auto"
    action_repeat: Annotated[int, Range(ge=1, le=10_000)] = 1
    preprocess: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # The command line nests `obs.camera`, and a file may not.
        object.__setattr__(self, "preprocess", dict(_by_name(self.preprocess)))


class Facts(NamedTuple):
    observations: Layout
    actions: Layout
    time_limit: int | None
    stacked: dict[str, int]
    has_goals: bool


class _Repeat(gym.Wrapper):
    """Takes an action several times, unless the episode ends or the mask forbids it first."""

    def __init__(self, env: gym.Env, times: int) -> None:
        super().__init__(env)
        self._times = times

    def step(self, action: Any) -> Any:
        env, total = self.env, 0.0
        for _ in range(self._times):
            obs, reward, terminated, truncated, info = env.step(action)
            total += np.asarray(reward).item()
            if terminated or truncated or (isinstance(env, masks.Masked) and not env.allows(action)):
                break
        return obs, total, terminated, truncated, info


def wrapper_class(entry: Entry) -> type[gym.Wrapper]:
    """A config may be a stranger's, so nothing but a wrapper is ever called."""
    path, _ = name_and_argument(entry, "env.wrappers")
    module, _, name = path.rpartition(".")
    if not module and name not in gym.wrappers.__all__:
        raise InputError(
            f"env.wrappers: Gymnasium has no wrapper '{name}'. {suggest(name, gym.wrappers.__all__)} "
            f"For one of your own, name its module too: my_wrappers.{name}"
        )
    try:
        cls = (
            None
            if "__main__" in module
            else getattr(importlib.import_module(module or "gymnasium.wrappers"), name)
        )
    except Exception as error:
        raise InputError(f"env.wrappers: '{path}' cannot be loaded. {describe(error)}") from error
    if not (isinstance(cls, type) and issubclass(cls, gym.Wrapper)):
        raise InputError(f"env.wrappers: '{path}' is not a subclass of gymnasium.Wrapper.")
    return cls


def _layers(env: gym.Env) -> Iterator[gym.Env]:
    """From the outside in."""
    yield env
    if isinstance(env, gym.Wrapper):
        yield from _layers(env.env)


def _bare(config: GymnasiumConfig) -> gym.Env:
    name = config.id
    extras.load(name)
    arguments: dict[str, Any] = {"max_episode_steps": config.max_episode_steps, "disable_env_checker": True}
    try:
        return extras.adapt(gym.make(name, **arguments | config.kwargs))
    except Exception as error:
        cause = str(error) if isinstance(error, gym.error.Error) else describe(error)
        if isinstance(error, gym.error.NameNotFound) and ":" not in name:
            cause += f" For an env of your own, name its module too: env.id=my_envs:{name}"
        raise InputError(f"env.id={name} cannot be made. {cause}") from error


def make(config: GymnasiumConfig) -> gym.Env:
    """One copy, in the user's wrappers."""
    env = _bare(config)
    for entry in config.wrappers:
        cls, (name, arguments) = wrapper_class(entry), name_and_argument(entry, "env.wrappers")
        if not isinstance(arguments, dict | None):
            raise InputError(f"env.wrappers: name the arguments of {name}, as in {{{name}: {{key: value}}}}.")
        # YAML has no tuples, and Gymnasium's wrappers insist on one for a shape.
        shapes = {k: tuple(v) for k, v in (arguments or {}).items() if k == "shape" and isinstance(v, list)}
        try:
            env = cls(env, **(arguments or {}) | shapes)
        except Exception as error:
            raise InputError(f"env.wrappers: {name} cannot wrap {config.id}. {describe(error)}") from error
    for layer in _layers(env):
        for wrapper, setting in _LEARNING_WRAPPERS.items():
            if isinstance(layer, wrapper):
                raise InputError(
                    f"{config.id} is wrapped in {wrapper.__name__}, whose statistics would be missing from "
                    f"checkpoints and the exported policy. Remove it and set {setting}=true."
                )
    return env


def _stacked(env: gym.Env) -> dict[str, int]:
    layer = next(layer for layer in _layers(env) if not isinstance(layer, _TRANSPARENT_WRAPPERS))
    if isinstance(layer, Preprocess):
        return layer.stacked
    if isinstance(layer, gym.wrappers.FrameStackObservation) and layer.stack_size > 1:
        return {leaf.name: layer.stack_size for leaf in Layout(layer.observation_space, "obs")}
    return {}


def _facts(env: gym.Env, root: str, repeat: int) -> Facts:
    observations, stacked = Layout(env.observation_space, root), _stacked(env)
    limit = env.spec.max_episode_steps if env.spec else None
    changed = env.changed if isinstance(env, Preprocess) else set()
    # compute_reward knows only the env's own goals, and the reward of one of its own steps.
    has_goals = (
        env.has_wrapper_attr("compute_reward")
        and ({leaf.name for leaf in observations} - changed - stacked.keys()).issuperset(GOALS)
        and not any(isinstance(layer, _Repeat | gym.RewardWrapper) for layer in _layers(env))
    )
    actions = Layout(env.action_space, "action")
    return Facts(observations, actions, limit and math.ceil(limit / repeat), stacked, has_goals)


def finish(envs: list[gym.Env], config: GymnasiumConfig) -> tuple[list[gym.Env], Facts]:
    """Add the mask, the repeat and the preprocessing. Looking for a mask may reset the first copy."""
    place = masks.find(envs[0], config.action_mask, config.id) if config.action_mask else None
    root = "" if place else "obs"
    if place:
        envs = [masks.Masked(env, place) for env in envs]
    if config.action_repeat > 1:
        envs = [_Repeat(env, config.action_repeat) for env in envs]
    if config.preprocess:
        envs = [Preprocess(env, config.preprocess, root, _stacked(env)) for env in envs]
    # A mask may cut every repeat short, so the time limit stays as it is.
    return envs, _facts(envs[0], root, 1 if place else config.action_repeat)
