"""The families of envs that come with one of our extras."""

import importlib
import re
import warnings
from typing import Any

import gymnasium as gym
from rlx.plugins.envs.doom import Doom

from rlx.core import require

# An id's pattern, the extra, and the module that registers it.
_REGISTERED_ELSEWHERE = (
    (r"ALE/.*|ale_py:.*|\w+NoFrameskip-v[04]", "atari", "ale_py"),
    (r"Vizdoom[^:]*|vizdoom[.:].*", "vizdoom", "vizdoom.gymnasium_wrapper"),
)
# The package of a Gymnasium env's entry point, which is also the extra, and what it imports.
_BUILT_IN = {"box2d": ("Box2D", "pygame"), "mujoco": ("mujoco", "imageio")}
_KEEP_THEIR_WORLD = "gymnasium.envs.box2d.bipedal_walker", "gymnasium.envs.box2d.car_racing"


class _NewWorld(gym.Wrapper):
    """A used Box2D world solves contacts in another order, so an episode would depend on those before it."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        env: Any = self.env.unwrapped
        env._destroy()
        env.world = type(env.world)(gravity=tuple(env.world.gravity))
        return self.env.reset(seed=seed, options=options)


def load(name: str) -> None:
    """Make the id `name` known to Gymnasium, or say what to install."""
    for pattern, extra, module in _REGISTERED_ELSEWHERE:
        if re.fullmatch(pattern, name):
            require(module.partition(".")[0], extra, f"env.id={name}")
            importlib.import_module(module)
    entry_points = [str(spec.entry_point) for spec in gym.registry.values() if name in (spec.id, spec.name)]
    for extra, modules in _BUILT_IN.items():
        if any(point.startswith(f"gymnasium.envs.{extra}") for point in entry_points):
            for module in modules:
                require(module, extra, f"env.id={name}")
            if extra == "mujoco":
                # Or else it repeats each warning for every copy, and logs it in the working directory.
                importlib.import_module("mujoco").set_mju_user_warning(warnings.warn)


def adapt(env: gym.Env) -> gym.Env:
    if type(env.unwrapped).__module__ in _KEEP_THEIR_WORLD:
        return _NewWorld(env)
    is_doom = any(base.__module__.startswith("vizdoom.") for base in type(env.unwrapped).__mro__)
    return Doom(env) if is_doom else env
